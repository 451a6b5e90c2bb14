import json
import re
import shlex
from itertools import islice
from xml.etree import ElementTree

import hil_mutations
import numpy as np
import pytest
from hil_support import QUICK, altered, model_of, pendulum_model
from random_chains import linear_controller
from random_models import plain_chain, random_controller

import inkloop
from inkloop import CheckFailed, InkloopError
from inkloop.base.replacing import write_output
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.model import write_model
from inkloop.hil.boards import EMULATED
from inkloop.hil.checks.checks import CHECKS, Result
from inkloop.hil.checks.closed_loop import Episode
from inkloop.hil.checks.golden import read_golden, write_golden
from inkloop.hil.checks.junit import JUNIT, junit_xml
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.planes import Planes

HEADER = "include/model.h"
GOLDEN = '{"golden": 1, "model": "", "inputs": ["a\\n"], "outputs": ["b"], "episodes": %s}'


def one_entry_changed(text):
    """The last entry of the first table's first row, which only the far end of the range reads."""
    row = r"(INKLOOP_FLASH = \{\n(?: */\*.*\n)?.*?)(-?\d+),\n"
    return re.sub(row, lambda found: f"{found[1]}{int(found[2]) + 1},\n", text, count=1)


def with_step_fault(text):
    """Wrong for one value of one reading."""
    fault = "    return model_step(state, in, out) | (in[1] == 12345);"
    return text.replace("    return model_step(state, in, out);", fault)


@pytest.mark.parametrize("board", EMULATED)
def test_every_board_equals_python_in_open_and_closed_loop(model, board):
    result = inkloop.hil(model, board, floats=True)
    assert (result.passed, result.mismatches) == (True, 0)
    counts = {check.name: check.vectors for check in result.checks}
    assert list(counts) == [name for name in CHECKS if name != "guard"]  # it has no monitor
    assert counts["policy-random"] + counts["step-random"] >= 10_000
    assert counts["closed-loop"] >= 200
    tables = sum(table.flash_bytes for table in model.program.tables)
    assert tables < result.flash_bytes < 1500
    assert all(20 < ticks < 2000 for ticks in (result.worst_policy_cycles, result.worst_cycles))
    assert result.cycle_unit == ("cycles" if board == "sim-uno" else "instructions")


@pytest.mark.parametrize("seed", range(6))
def test_random_models_of_both_families_pass(seed):
    assert inkloop.hil(model_of(random_controller(seed)), **QUICK).passed


def test_the_widest_model_passes_although_a_row_outgrows_the_serial_buffer():
    planes = Planes(sets=(1,) * 32, knots=(2, 2, *[0] * 29, 2))
    values = np.random.default_rng(0).uniform(-1, 1, (planes.size, 16))
    wide = model_of(FloatController(plain_chain(32, 16), Policy(planes, values)))
    assert inkloop.hil(wide, **QUICK).passed


@pytest.mark.parametrize("board", ["sim-m0", "sim-uno"])
def test_one_changed_table_entry_fails(model, board):
    with altered(model, HEADER, one_entry_changed, board) as running:
        result = inkloop.hil(model, port=running.port, vectors=2000, sweep=0)
    assert not result.passed
    first = next(check.first for check in result.checks if check.first)
    assert first.expected == tuple(Reference(model.program).policy(first.inputs)) != first.got


def test_a_sweep_finds_the_one_bad_input_and_prints_a_command_that_repeats_it(
    cli, model, model_file
):
    with altered(model, "src/controller.c", with_step_fault) as running:
        first = cli("hil", model_file, "--port", running.port, "--seed", 3, "--plant", "pendulum")
        assert first.exit_code == 1
        *_, shown, command = re.search(
            r"step-sweep.*FAILED\n(.*)\n.*with: (.*)", first.stdout
        ).groups()
        assert re.search(r"step\(\[-?\d+, 12345\]\) gave (\S+) with fault 1 .* expected \1$", shown)
        again = cli(*shlex.split(command)[1:])
    assert again.exit_code == 1
    assert shown in again.stdout
    assert "--plant pendulum" in command  # its pins, if it had any, would be held safe again


def test_a_wrong_conversion_in_step_float_fails(model):
    def change(text):
        return text.replace("memcpy(out, drives,", "memcpy(out, (drives[0] *= 1.0000002f, drives),")

    with altered(model, "src/controller_float.c", change) as running:
        result = inkloop.hil(model, port=running.port, **QUICK)
    (failed,) = [check for check in result.checks if check.failure]
    assert (failed.name, failed.first.function) == ("step-float", "step_float")
    assert failed.first.got == pytest.approx(failed.first.expected, rel=1e-6)


def test_a_chip_that_answers_differently_each_time_neither_passes_nor_mismatches(model):
    def change(text):
        once = "model_policy(in, out); static int calls; out[0] ^= ++calls == 9;"
        return text.replace("model_policy(in, out);", once)

    with (
        altered(model, "src/controller.c", change) as running,
        pytest.raises(InkloopError, match="two different answers") as raised,
    ):
        inkloop.hil(model, port=running.port, **QUICK)
    assert raised.value.exit_status == 2


def test_seeded_changes_that_alter_an_output_are_caught(model, tmp_path):
    verdicts = []
    for mutant in islice(hil_mutations.mutants(model.program, 0, tmp_path), 6):
        verdicts.append(hil_mutations.hil_verdict(model.program, mutant))
        if verdicts[-1] == "pass":
            assert not hil_mutations.alters_output(model.program, mutant, tmp_path), mutant.change
    assert "mismatch" in verdicts


def test_another_models_firmware_exits_1_and_is_a_failure_in_junit(cli, model, m0, tmp_path):
    other = pendulum_model(gain=0.9)
    write_model(other, tmp_path / "other.json")
    run = cli("hil", "other.json", "--port", m0, "--junit", "out.xml")
    assert run.exit_code == 1
    assert run.stderr == (
        f"error: {m0} runs model {model.hash}, not other.json ({other.hash}); run inkloop flash\n"
    )
    assert ElementTree.parse(tmp_path / "out.xml").find("testsuite").get("failures") == "1"


def test_the_uno_with_another_model_fails_too(model):
    with inkloop.emulate(model, "sim-uno") as running, pytest.raises(CheckFailed):
        inkloop.hil(pendulum_model(gain=0.9), port=running.port)


def test_budgets_pass_at_the_measured_figure_and_fail_one_below(model):
    free = inkloop.hil(model, min_return=-1e9, **QUICK)
    assert free.return_mean == inkloop.eval(model, episodes=1).return_mean
    for slack, failures in ((0, []), (1, ["cycle-budget", "flash-budget", "return-budget"])):
        result = inkloop.hil(
            model,
            max_cycles=free.worst_cycles - slack,
            max_flash=free.flash_bytes - slack,
            min_return=free.return_mean + slack,
            **QUICK,
        )
        assert [check.name for check in result.checks if check.failure] == failures
        assert result.passed == (not failures)


def test_a_budget_that_cannot_be_measured_is_an_error_not_a_pass(model, m0):
    with pytest.raises(InkloopError, match="flash is measured only"):
        inkloop.hil(model, port=m0, max_flash=10**6, **QUICK)


def test_a_golden_trace_replays_and_shows_a_retuned_model(model, m0, tmp_path):
    path, only = tmp_path / "golden.json", {"checks": ["policy-edges"]}
    assert inkloop.hil(model, port=m0, record=path, episodes=2, **only).passed
    episodes = json.loads(path.read_text())["episodes"]
    steps = np.array(episodes[1])
    assert np.array_equal(Reference(model.program).steps(steps[:, :2])[1], steps[:, 2:3])

    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert inkloop.hil(model, port=m0, golden=path, **only).passed
    with inkloop.emulate(pendulum_model(gain=0.9)) as running:
        retuned = {"model": pendulum_model(gain=0.9), "port": running.port, "golden": path, **only}
        assert "--golden" in inkloop.hil(**retuned).checks[-1].failure
        assert inkloop.hil(**retuned, tolerance=4000).passed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a golden trace"),
        ("[]", "not a golden trace"),
        (GOLDEN % "[[[1, 1, 1, 1]]]", "each step must have 3 numbers"),
        (GOLDEN % "[[[1, 1, 1]]]", r"from \['a\\n'\] to \['b'\], not from this model's"),
    ],
)
def test_a_bad_golden_file_is_named(model, tmp_path, text, cause):
    (tmp_path / "g.json").write_text(text)
    with pytest.raises(InkloopError, match=cause):
        inkloop.hil(model, golden=tmp_path / "g.json")


def test_json_and_junit_describe_the_same_run(cli, model_file, m0, tmp_path):
    run = cli("hil", model_file, "--port", m0, "--json", "--junit", tmp_path / "ci" / "hil.xml")
    result = json.loads(run.stdout)
    assert (run.exit_code, result["passed"], result["mismatches"]) == (0, True, 0)
    assert result["vectors"] > 10_000
    cases = ElementTree.parse(tmp_path / "ci" / "hil.xml").iter("testcase")
    assert [case.get("name") for case in cases] == [check["name"] for check in result["checks"]]


def test_an_error_replaces_an_earlier_junit_pass(model, tmp_path):
    write_output(
        tmp_path / "hil.xml", JUNIT, junit_xml("inkloop hil m", [Result("step-edges", 1, 0)])
    )
    with pytest.raises(InkloopError):
        inkloop.hil(model, port=str(tmp_path / "absent"), junit=tmp_path / "hil.xml")
    assert "absent" in ElementTree.parse(tmp_path / "hil.xml").find(".//error").get("message")


def test_any_text_stays_text_in_junit():
    text, read = 'a"<&]]>\n角\x00\x1b\udcff\uffff', 'a"<&]]>\n角' + "\ufffd" * 4
    tree = ElementTree.fromstring(junit_xml(text, [Result(text, 1, 1, None, text)], text).encode())
    found = tree[0].get("name"), tree[0][0].get("name"), tree.find(".//failure").text
    assert (*found, tree.find(".//error").get("message")) == (read,) * 4


def test_any_names_survive_a_golden_trace(tmp_path):
    names = ['"]], \\', "two\nlines", "角度", "set point of 角度"]
    signals = [Signal(name=name, low=0, high=1) for name in names]
    chain = Chain(inputs=signals[:3], outputs=signals[3:])
    program = model_of(linear_controller(chain, np.ones((4, 1)))).program
    write_golden(tmp_path / "g", program, [Episode(np.array([[1, 2, 3]]), np.array([[4, 0]]))])
    stored = json.loads((tmp_path / "g").read_bytes())
    assert stored["inputs"] + stored["outputs"] == names
    assert read_golden(tmp_path / "g", program)[0].results.tolist() == [[4, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"board": "sim-m1"}, "did you mean sim-m"),
        ({"checks": ["step-swep"]}, "did you mean step-sweep"),
        ({"vectors": 0}, "vectors is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"board": "sim-m0", "port": "COM3"}, "takes no uploads"),
        ({"port": __file__}, "not a serial port"),
        ({"port": "socket://127.0.0.1"}, "no port number"),
        ({"port": "carrier://pigeon"}, "cannot open"),
        ({"port": "loop://", "baud": 0}, "baud is 0"),
    ],
)
def test_bad_options_are_refused_with_the_fix(model, options, message):
    with pytest.raises(InkloopError, match=message):
        inkloop.hil(model, **options)
