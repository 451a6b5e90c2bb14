"""Reading, writing and checking a plant's file."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import inkloop
from inkloop.trainer.plants import open_plant, runs_user_code
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rigs.toml import read_rig
from inkloop.trainer.rigs.writing import rig_text

EXAMPLES = Path(__file__).parents[3] / "examples"
TRANSFER = "transfer = { numerator = [0.7], denominator = [2820, 161, 1] }"
SIXTEEN_INPUTS = f"a = [[-1]]\nb = [[1]]\nc = {[[1]] * 16}\n" + "".join(
    f"[inputs.s{n}]\nrange = [0, 1]\n" for n in range(15)
)


@pytest.fixture
def start(tmp_path):
    return inkloop.init(tmp_path / "rig.toml").path


def edited(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")
    return str(path)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_a_description_is_written_as_it_was_read(path):
    rig = read_rig(path)
    assert Rig.model_validate(tomllib.loads(rig_text(rig, 'a "comment"\nperiod = 9'))) == rig


def test_init_replaces_nothing(start):
    start.write_text("mine")
    with pytest.raises(inkloop.InkloopError, match="name another file"):
        inkloop.init(start)
    assert start.read_text() == "mine"


def test_every_optional_line_of_the_starting_file_works(start):
    lines = start.read_text("utf-8").splitlines()
    optional = [line for line in lines if line[:2] == "# " and line.split()[2:3] == ["="]]
    optional = [line for line in optional if not line.startswith("#  ")]
    start.write_text("\n".join(line[2:] if line in optional else line for line in lines))
    assert len(optional) > 10
    assert open_plant(str(start)).chain.drives[0].slew == 20


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(start):
    clean = read_rig(start)
    start.write_bytes(b"\xef\xbb\xbf" + start.read_bytes().replace(b"\n", b"\r\n"))
    assert read_rig(start) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0, 150]", "[150, 0]", ", [inputs.temperature]: range is [150, 0]; put the lower bound"),
        ("noise =", "nosie =", ", [inputs.temperature]: unknown key 'nosie'; did you mean noise?"),
        ("[set_points.", "[setpoints.", ": unknown key 'setpoints'; did you mean set_points?"),
        ("period = 1.0", "", ": period is missing"),
        ("period = 1.0", 'period = "1 s"', ": period must be a number"),
        ("period = 1.0", "period = 1,0", " is not valid TOML"),
        ("# delay = 2", "delay = -2", ", [outputs.heater]: delay must be greater than or equal"),
        ("# delay = 2", "delay = 2e6", ", [outputs.heater]: delay is over 1000000 periods"),
        ("[0, 255]", "[0, 65535]", ", [outputs.heater]: counts are [0, 65535]"),
        ("# safe = 0", "safe = 101", ", [outputs.heater]: 101 is outside the range"),
        ("# dead_band = 5", "dead_band = 140", ", [outputs.heater]: a dead band lies about zero"),
        ("points.temperature", "points.temprature", "did you mean temperature?"),
        ("[30, 60]", "[30, 200]", ", [set_points.temperature]: range must lie within [0, 150]"),
        ('# track = ["temperature"]', 'track = "heat"', ", [goal.track]: unknown input, state"),
        ("[goal]", "[features]\nx = { kind = 'rat' }\n[goal]", "did you mean rate?"),
        ("[goal]", "[features]\ntemperature = {}\n[goal]", "no feature reads it"),
        ("[0.7]", "[1, 2, 3, 4]", ", [dynamics.transfer] number 1: the denominator"),
        ("[2820, 161, 1]", "[1, -900]", ", [dynamics]: they run away within one period"),
        (TRANSFER, "a = [[1]]\nb = [[1, 2]]\nc = [[1]]", ", [dynamics]: b must be 1 rows of 1"),
        ("[dynamics]\n" + TRANSFER, "", " has no [dynamics]"),
        ("[goal]", "#" * 250_000, " is over 250 kB"),
        ("[goal]", "[pins]\n" + "a." * 50_000 + "a = 1", "nested over 16 deep"),
        ("[goal]", "[pins]\na = " + "[" * 17 + "]" * 17, "nested over 16 deep"),
        ("[goal]", "[pins]\na = " + "[" * 50_000, "nested over 16 deep"),
        ("period = 1.0", "period = 0x" + "f" * 9000, ": period must be zero, or between"),
        ("2820,", "1e-320,", "denominator must be zero, or between"),
        ("2820,", "1," * 32, "denominator has too many entries; the limit is 33"),
        (TRANSFER, f"transfer = [{'{numerator = [1], denominator = [1]},' * 65}]", "limit is 64"),
        (TRANSFER, SIXTEEN_INPUTS, "would make 34 features and the limit is 32"),
        ("[goal]", '[inputs."a\\nb"]\nrange = [1, 0]', r", [inputs.a\nb]: range is [1, 0]"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_by_file_and_key(start, old, new, message):
    with pytest.raises(inkloop.InkloopError) as caught:
        open_plant(edited(start, old, new))
    text = str(caught.value)
    assert text.startswith(str(start)) and message in text and "\n" not in text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def warm(heater): return heater", "unknown function of heat.py 'warming'"),
        ("def warming(heeter): return 0", "did you mean heater?"),
        ("def warming(heater): return 1, 2", "in place of a number for temperature"),
        (
            "def warming(heater):\n    return hater",
            "NameError (name 'hater' is not defined) at heat.py, line 2",
        ),
        ("def warming(heater: return", "cannot be loaded: SyntaxError"),
    ],
)
def test_a_mistake_in_the_equations_is_named(start, source, message):
    (start.parent / "heat.py").write_text(source)
    name = edited(start, TRANSFER, 'function = "heat.py:warming"\nstates = ["temperature"]')
    with pytest.raises(inkloop.InkloopError) as caught:
        open_plant(name)
    assert message in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["temperature_rate", "temperature_error", "temperature_integral"])
def test_a_default_feature_never_takes_the_name_of_an_input(start, name):
    edited(start, TRANSFER, "a = [[-0.01]]\nb = [[0.01]]\nc = [[1], [1]]")
    edited(start, "[inputs.temperature]", f"[inputs.{name}]\nrange = [0, 9]\n[inputs.temperature]")
    features = {(f.kind, f.of) for f in open_plant(str(start)).chain.derived}
    assert {("value", name), ("error", "temperature")} <= features
    assert "integral" in dict(features)


def test_names_in_a_description_never_become_source_however_many(start):
    names = ["x[0]); raise SystemExit #", "lambda", "out", "found", "a\nb"]
    states = ", ".join(f"{json.dumps(name)} = 1" for name in ["temperature", *names])
    # Python compiles a call of so many keywords in another way.
    many = [f"p{n}" for n in range(20)]
    source = f"def warming(out, found, {', '.join(many)}): return -found, 0, 0, 0, out, p19"
    states += "}\nparameters = {" + ", ".join(f"{name} = 0" for name in many)
    (start.parent / "heat.py").write_text(source)
    plant = open_plant(
        edited(start, TRANSFER, f'function = "heat.py:warming"\nstates = {{{states}}}')
    )
    assert plant.compiled


def test_only_a_description_with_a_function_runs_code():
    assert runs_user_code(str(EXAMPLES / "ball_beam.toml"))
    assert not runs_user_code(str(EXAMPLES / "motor.toml"))


def test_the_walk_through_leads_from_a_log_to_a_plant_in_under_30_lines(tmp_path):
    page = (EXAMPLES.parent / "docs" / "your-rig.md").read_text("utf-8")
    blocks = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    assert sum(bool(line) for block in blocks for line in block.splitlines()) < 30
    (tmp_path / "rig.toml").write_text(blocks[0], "utf-8")
    heater = np.repeat(np.r_[0, np.random.default_rng(0).uniform(0, 80, 15)], 60)
    temperature = 21 + lfilter([0, 0, 0, 0.007], [1, -0.99], heater)
    rows = np.column_stack([np.arange(len(heater)), heater, np.round(temperature, 1)])
    np.savetxt(tmp_path / "log.csv", rows, "%g", ",", header="time,heater,temperature", comments="")
    inkloop.identify(tmp_path / "log.csv", output=tmp_path / "h.toml", plant=tmp_path / "rig.toml")
    chain = open_plant(str(tmp_path / "h.toml")).chain
    assert (chain.inputs[0].valid, chain.outputs[0].counts) == ((0, 120), (0, 255))
    assert read_rig(tmp_path / "h.toml").pins == {"temperature": "A0", "heater": 3}
