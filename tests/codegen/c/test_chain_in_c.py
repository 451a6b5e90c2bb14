"""The whole chain in C equals the reference, through faults and changes of set point."""

import json
import subprocess

import numpy as np
import pytest
from chip_batch import count_steps
from random_chains import random_chained, random_held
from stored_models import MODELS

from inkloop.base.files import write_files
from inkloop.codegen.c.emit import headers
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.optimize.costs import cost
from inkloop.hil.boards import find_board
from inkloop.hil.checks import vectors

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]
BURSTS, ROWS = 20, 100
CALM_BURSTS = 8
"""The first bursts have no faults, so that a long delay line is filled and read."""
SANITIZED = ["gcc", "-std=c99", "-fsanitize=undefined,address", "-fno-sanitize-recover=all"]
FAST = ["g++", "-std=c++11", "-O2", "-march=native", "-ffast-math", "-ffp-contract=fast"]
DRIVER = """
#include <stdio.h>
#define PASS(type, NAME, step) for (int row = 0; row < ROWS; row++) { \\
    type in[NAME##_INPUTS], out[NAME##_OUTPUTS + 1]; \\
    if (fread(in, sizeof in, 1, stdin) != 1) return 1; \\
    out[NAME##_OUTPUTS] = (type)step(&state, in, out); fwrite(out, sizeof out, 1, stdout); }
#define RUN(name, NAME) name##_state_t state; name##_init(&state); \\
    for (int burst = 0; burst < BURSTS; burst++) { int16_t aim[2]; \\
        PASS(int16_t, NAME, name##_step) PASS(float, NAME, name##_step_float) \\
        if (fread(aim, sizeof aim, 1, stdin) != 1) return 1; \\
        name##_set_point(&state, (uint8_t)aim[0], aim[1]); }
"""


def exchange(rng, program):
    """What the driver is sent, and what it should answer."""
    reference, given, wanted = Reference(program), [], []
    low, high = np.array([sorted(signal.count_range) for signal in program.inputs]).T
    usual = np.array([vectors.usual_counts(signal) for signal in program.inputs]).T
    for burst in range(BURSTS):
        counts = vectors.wandering(low, high, ROWS, rng).astype(np.int16)
        readings = np.column_stack([vectors.readings(s, ROWS, rng) for s in program.inputs])
        if burst < CALM_BURSTS:
            counts = vectors.wandering(*usual, ROWS, rng).clip(*usual).astype(np.int16)
            units = [
                [*map(s.to_units, c.tolist())]
                for s, c in zip(program.inputs, counts.T, strict=True)
            ]
            readings = np.column_stack(units).astype(np.float32)
        with np.errstate(invalid="ignore"):
            answers = reference.steps(counts), reference.steps_float(readings)
        for (faults, out), rows in zip(answers, (counts, readings), strict=True):
            wanted.append(np.column_stack([out, faults]).astype(rows.dtype).tobytes())
        aim = rng.integers(3), rng.choice([rng.integers(-32768, 32768), rng.integers(1000)])
        reference.set_point(*map(int, aim))
        given += [counts.tobytes(), readings.tobytes(), np.array(aim, np.int16).tobytes()]
    return b"".join(given), b"".join(wanted)


def compare(folder, seeds, compiler, controller=random_chained):
    rng, source, streams = np.random.default_rng(0), DRIVER, []
    for seed in seeds:
        program = lower(controller(seed))
        write_files({folder / n: text for n, text in headers(program, f"m{seed}").items()})
        source += f'#include "m{seed}.h"\nstatic int run{seed}(void) '
        source += f"{{ RUN(m{seed}, M{seed}) return 0; }}\n"
        streams.append(exchange(rng, program))
    calls = " || ".join(f"run{seed}()" for seed in seeds)
    (folder / "main.c").write_text(f"{source}int main(void) {{ return {calls}; }}\n")
    sizes = f"-DROWS={ROWS}", f"-DBURSTS={BURSTS}"
    subprocess.run([*compiler, *STRICT, *sizes, "main.c", "-o", "main"], cwd=folder, check=True)
    sent = b"".join(given for given, _ in streams)
    got = subprocess.run([folder / "main"], input=sent, stdout=subprocess.PIPE, check=True).stdout
    for seed, (_, wanted) in zip(seeds, streams, strict=True):
        same, got = got[: len(wanted)] == wanted, got[len(wanted) :]
        assert same, f"chain {seed}"


def test_c_equals_the_reference_on_random_chains_under_sanitizers(tmp_path):
    compare(tmp_path, range(40), SANITIZED)


def test_fast_math_changes_no_wrap_and_no_fault(tmp_path):
    compare(tmp_path, range(40, 48), FAST)


@pytest.mark.parametrize("compiler", [SANITIZED, FAST], ids=["c", "c++"])
def test_c_equals_the_reference_with_held_outputs_and_reference_models(tmp_path, compiler):
    compare(tmp_path, range(20) if compiler is SANITIZED else range(20, 28), compiler, random_held)


@pytest.mark.parametrize("board", ["sim-uno", "sim-m0", "sim-m4", "sim-rv32"])
def test_each_chip_gives_the_same_bits_within_the_promised_cost(board):
    programs = [lower(random_chained(seed)) for seed in range(50, 64 if board == "sim-uno" else 56)]
    programs += [lower(random_held(seed)) for seed in (8, 13, 15, 42)]
    for program, found in zip(programs, count_steps(programs, board), strict=True):
        promised = cost(program, find_board(board).core)
        assert found.ticks <= promised.ticks and found.flash <= promised.flash


@pytest.mark.parametrize("damage", ["narrower slot", "no limit", "wider set point"])
def test_the_proof_refuses_state_that_could_overflow(damage):
    program = next(p for seed in range(50) if (p := lower(random_chained(seed))).set_points
                   and any(slot.stem == "integral" for slot in p.slots))  # fmt: skip
    content = program.model_dump(mode="json")
    if damage == "narrower slot":
        next(slot for slot in content["slots"] if slot["stem"] == "integral")["high"] -= 1
    elif damage == "no limit":
        ops = content["sense"]["ops"]
        store = next(n for n, op in enumerate(ops) if op[:2] == ["store", "integral"])
        ops[store - 1][3][1] += 1
    else:
        content["set_points"][0]["counts"] = [-32768, 32767]
    with pytest.raises(ValueError, match="overflow proof"):
        Program.model_validate(content)


def first(content, code):
    return next(op for op in content["sense"]["ops"] if op[0] == code)


def slot(content, stem):
    return next(each for each in content["slots"] if each["stem"] == stem)


def index_by_a_reading(content):
    first(content, "exchange")[2][0] = 0


def lengthen_the_exchange(content):
    first(content, "exchange")[3][3] += 1


def recall_the_array(content):
    _, stem, _, constants, _ = first(content, "exchange")
    content["drive"]["ops"].append(["recall", stem, [], constants[:3], ""])


def wait_in(block):
    return lambda content: content[block]["ops"].append(["wait", "waiting", [0], [], ""])


def never_wait(content):
    wait = first(content, "wait")
    wait[0], wait[3] = "limit", [0, 1000]


DAMAGE = {
    "an index outside the array": (index_by_a_reading, "reach outside its array"),
    "a longer exchange": (lengthen_the_exchange, "misuses a slot"),
    "a shorter array": (lambda c: slot(c, "past").update(length=4), "misuses a slot"),
    "a narrower array": (lambda c: slot(c, "past").update(high=9), "misuses a slot"),
    "a recall of an array": (recall_the_array, "misuses a slot"),
    "a cleared array": (lambda c: slot(c, "past").update(cleared=True), "nor cleared"),
    "no hold": (lambda c: c.pop("hold"), "holds its outputs can wait"),
    "a wait in the drive": (wait_in("drive"), "holds its outputs can wait"),
    "two waits": (wait_in("sense"), "waits once"),
    "no wait": (never_wait, "waits once"),
    "another rate": (lambda c: c["hold"].update(every=9), "counts its steps"),
    "no countdown": (lambda c: c["hold"].update(countdown=-1), "counts its steps"),
    "no held output": (lambda c: c["hold"].update(sent=[]), "held output"),
    "a set point as an output": (lambda c: c["hold"].update(sent=[0]), "held output"),
    "an output past the state": (lambda c: c["hold"].update(decided=[999]), "held output"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_proof_refuses_a_damaged_delay_line_or_hold(damage):
    (path,) = (path for path in MODELS if path.stem == "chain-held")
    content, (change, said) = json.loads(path.read_text())["program"], DAMAGE[damage]
    change(content)
    with pytest.raises(ValueError, match=said):
        Program.model_validate(content)
