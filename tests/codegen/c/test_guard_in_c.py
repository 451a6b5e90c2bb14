"""The guard in C equals the reference, and a damaged one is refused."""

import json
import subprocess

import numpy as np
import pytest
from guarded_models import guarded_model
from stored_models import GUARDED, expected, guard_in_c

import inkloop
from inkloop.codegen.c.emit import headers
from inkloop.codegen.ir.guard import GuardReference
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.model import read_model
from inkloop.hil.probe import run_c

SANITIZED = ["-fsanitize=undefined,address", "-fno-sanitize-recover=all"]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]


def wandering(program, seed):
    """Runs of readings and outputs, in units, with a few wild values and a NaN."""
    rng, signals = np.random.default_rng(seed), (*program.inputs, *program.outputs)
    low, high = np.array([(signal.low, signal.high) for signal in signals]).T
    speeds = rng.choice([0, 0.001, 0.01], (60, 1, len(low))) * (high - low)
    runs = rng.uniform(low, high, speeds.shape) + (speeds * rng.normal(size=(60, 150, 1))).cumsum(1)
    runs[rng.random(runs.shape) < 0.002] *= 1e3
    runs[0, 1, -1] = np.nan
    return runs.astype(np.float32).astype(float)


def in_python(model, runs):
    fresh = (GuardReference(Reference(model.program)) for _ in runs)
    return [g.faults(rows, in_units=True).tolist() for g, rows in zip(fresh, runs, strict=True)]


@pytest.mark.parametrize("name", ["hot_end", "two_heaters", "conveyor", "turntable"])
def test_c_equals_python_in_units_under_sanitizers(name, tmp_path):
    model = guarded_model(name)
    runs = wandering(model.program, 0)
    codes = guard_in_c(model, runs, tmp_path, [*SANITIZED, *STRICT])
    assert codes == in_python(model, runs)
    assert {0, 1, 4} <= set(np.ravel(codes) % 8)


def test_the_stored_guard_gives_its_stored_faults(tmp_path):
    case = expected(GUARDED)["guard"]
    assert in_python(read_model(GUARDED), case["runs"]) == case["faults"]
    assert guard_in_c(GUARDED, case["runs"], tmp_path) == case["faults"]
    assert {run[-1] for run in case["faults"]} == {0, 3, 4, 5}


def test_a_guard_that_is_not_called_adds_nothing_to_a_step():
    program, sizes = read_model(GUARDED).program, []
    main = '#include "m.h"\nm_state_t s; int16_t in[1], out[1];\n'
    main += "int main(void) { m_step(&s, in, out); return 0; }\n"
    for each in (program, Program(**{**dict(program), "guard": ()})):
        run = run_c("sim-uno", headers(each, "m") | {"main.c": main}, "-Os")
        sizes.append(sum(symbol.size for symbol in run.symbols if symbol.name != "s"))
    assert sizes[0] == sizes[1] > 200


def test_without_monitors_it_latches_a_steps_fault(tmp_path):
    inkloop.export(GUARDED.parent / "chain-held.json", tmp_path, name="m")
    (tmp_path / "main.c").write_text("""
        #include "m.h"
        int main(void) {
            m_state_t s; float bad = 0.0f / 0.0f, good = 40, out;
            m_init(&s);
            if (m_step_float(&s, &good, &out) || m_guard_float(&s, &good, &out)) return 1;
            m_step_float(&s, &bad, &out);
            if (m_step_float(&s, &good, &out)) return 2;
            out = 50;
            if (m_guard_float(&s, &good, &out) != INKLOOP_FAULT_NAN || out != 0) return 3;
            m_init(&s);
            return m_guard_float(&s, &good, &out);
        }""")
    subprocess.run("gcc main.c -o main && ./main", shell=True, cwd=tmp_path, check=True)


def first(watch, code):
    return next(op for stage in watch["stages"] for op in stage["block"]["ops"] if op[0] == code)


DAMAGE = {
    "a narrower slot": (lambda w: w["slots"][1].update(high=0), "misuses a slot"),
    "an array": (lambda w: w["slots"][0].update(length=2), "no array"),
    "another input": (lambda w: w.update(input=1), "signal that the program lacks"),
    "a late stage": (lambda w: w["stages"][1].update(phase=w["every"]), "never runs"),
    "a stage twice": (lambda w: w["stages"].append(w["stages"][0]), "one name"),
    "no fault": (lambda w: first(w, "trip")[3].__setitem__(2, 0), "not its own"),
    "a huge gain": (lambda w: first(w, "scale")[3].__setitem__(2, 2**30), "overflow proof"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_proof_refuses_a_damaged_monitor(damage):
    content, (change, said) = json.loads(GUARDED.read_text())["program"], DAMAGE[damage]
    change(content["guard"][0])
    with pytest.raises(ValueError, match=said):
        Program.model_validate(content)
