"""Count what one C function costs on an emulated chip, call included."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inkloop.codegen.c.emit import headers
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.reference import Reference
from inkloop.hil.probe import Run, run_c

HERE = Path(__file__).parent
BOARDS = ("sim-uno", "sim-m0", "sim-m4", "sim-rv32")
ENTRIES = ("policy", "step", "step_float")


@dataclass(frozen=True)
class Measured:
    """Sizes are beyond those of an image that calls an empty function."""

    ticks: int
    """The worst cycles on sim-uno; elsewhere the worst instructions."""
    flash: int
    ram: int
    stack: int
    outputs: NDArray[Any]
    symbols: tuple[str, ...]


def measure(
    board: str,
    optimise: str,
    files: Mapping[str, str],
    function: str,
    rows: NDArray[Any],
    outputs: int,
    state: bool = False,
) -> Measured:
    """`files` define `function(in, out)`, or `function(state, in, out)`, on the type of `rows`."""
    shape = (rows.dtype == np.float32, rows.shape[1], outputs, state)
    run = _run(board, optimise, files, function, rows.tobytes(), *shape)
    empty = _empty(board, optimise, *shape)
    ticks, stack = np.frombuffer(run.output[-8:], "<u4").tolist()
    return Measured(
        ticks,
        run.flash_bytes - empty.flash_bytes,
        run.ram_bytes - empty.ram_bytes,
        stack,
        np.frombuffer(run.output[:-8], rows.dtype).reshape(len(rows), outputs),
        tuple(symbol.name for symbol in run.symbols),
    )


def measure_program(
    program: Program, entry: str, board: str = "sim-uno", optimise: str = "-Os", count: int = 600
) -> Measured:
    """One entry point on trying inputs. Raises unless every output equals the reference's."""
    reference = Reference(program)
    features = trying_rows(program.features, count)
    ends = np.array([signal.count_range for signal in program.inputs])
    share = 1.1 * features / 65536 + 0.5
    rows: NDArray[Any] = features
    if entry == "policy":
        wanted: NDArray[Any] = reference.policy(rows)
    elif entry == "step":
        rows = (ends[:, 0] + share * np.diff(ends)[:, 0]).clip(-32768, 32767).astype(np.int16)
        wanted = reference.steps(rows)[1]
    else:
        rows = ([s.low for s in program.inputs] + share * _widths(program)).astype(np.float32)
        rows[-4:, 0] = np.nan, np.inf, -np.inf, 1e-40
        wanted = reference.steps_float(rows)[1]
    state = entry != "policy"
    number = "float" if entry == "step_float" else "int16_t"
    parameters = "void *state, " * state + f"const {number} in[], {number} out[]"
    call = f"model_{entry}({'(model_state_t *)state, ' * state}in, out)"
    body = f"uint8_t subject({parameters}) {{ return {call}; }}"
    if not state:
        body = f"void subject({parameters}) {{ {call}; }}"
    files = {**headers(program, "model"), "subject.c": f'#include "model.h"\n{body}\n'}
    measured = measure(board, optimise, files, "subject", rows, wanted.shape[1], state)
    if measured.outputs.tobytes() != wanted.astype(rows.dtype).tobytes():
        raise AssertionError(f"{entry} on {board} at {optimise} differs from the reference")
    return measured


def trying_rows(width: int, count: int) -> NDArray[np.int16]:
    """Uniform rows, rows near the centre (where most rules fire), and the corners."""
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (count, width))
    rows[::4] *= rng.uniform(0, 0.5, (len(rows[::4]), 1))
    rows[1::8] = np.sign(rows[1::8])
    return np.asarray((rows * 32768).clip(-32768, 32767), dtype=np.int16)


def _widths(program: Program) -> list[float]:
    return [signal.high - signal.low for signal in program.inputs]


@cache
def _empty(board: str, optimise: str, floats: bool, inputs: int, outputs: int, state: bool) -> Run:
    number = "float" if floats else "int16_t"
    parameters = "void *state, " * state + f"const {number} in[], {number} out[]"
    files = {"subject.c": f"#include <stdint.h>\nvoid subject({parameters}) {{}}\n"}
    return _run(board, optimise, files, "subject", b"", floats, inputs, outputs, state)


def _run(
    board: str,
    optimise: str,
    files: Mapping[str, str],
    function: str,
    given: bytes,
    floats: bool,
    inputs: int,
    outputs: int,
    state: bool,
) -> Run:
    header = f"""
typedef {"float" if floats else "int16_t"} number_t;
#define INPUTS {inputs}
#define OUTPUTS {outputs}
#define CALL(in, out) {function}({"state, " * state}in, out)
{"static uint32_t state[64];" * state}
{"uint8_t" if state else "void"} {function}({"void *, " * state}const number_t[], number_t[]);
"""
    harness = {"main.c": (HERE / "chip_harness.c").read_text(), "subject.h": header}
    return run_c(board, {**files, **harness}, optimise, given=given)
