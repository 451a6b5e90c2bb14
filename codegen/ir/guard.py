"""The Python reference of the guard."""

from copy import deepcopy

import numpy as np
from numpy.typing import ArrayLike

from inkloop.base.arrays import Integers, Matrix
from inkloop.codegen.ir.interpreter import clamp, execute, pack
from inkloop.codegen.ir.ops import FAULT_NAN, HIGHEST, LOWEST
from inkloop.codegen.ir.reference import CONVERSION, ENTRY, Reference, as_words, to_count
from inkloop.codegen.ir.units import conversion
from inkloop.trainer.kernel import CompiledKernel, Pointer, at, short_loops

# The data: these, and then a row for each stage of each monitor.
WIDTH, CONVERSIONS, STAGES, HEADER = range(4)
START, END, REGISTERS, EVERY, PHASE, STAGE = range(6)
# The state: these, the arguments, and each monitor's slots (last first) and registers.
ROWS, IN_UNITS, CALLS, ARGUMENTS = range(4)


class GuardReference:
    """Follows a `Reference`, and keeps its fault there. A row is the inputs, then the outputs."""

    def __init__(self, reference: Reference) -> None:
        program, self._reference = reference.program, reference
        signals = (*program.inputs, *program.outputs)
        count = sum(len(watch.stages) for watch in program.guard)
        words, rows = [len(signals), 0, count, *[0] * (STAGE * count)], []
        size, self._slots = ARGUMENTS + len(signals), []
        for watch in program.guard:
            size, most = size + len(watch.slots), 0
            self._slots += [size + ~n for n in range(len(watch.slots))]
            for stage in watch.stages:
                start, end, registers = pack(stage.block, len(signals), (), words)
                timing = (1, 0) if stage.phase is None else (watch.every, stage.phase)
                rows += [start, end, size, *timing]
                most = max(most, registers)
            size += most
        words[HEADER : HEADER + len(rows)] = rows
        words[CONVERSIONS] = len(words)
        floats = [number for signal in signals for number in vars(conversion(signal)).values()]
        self._data = np.concatenate([np.array(words, dtype=np.int64).view(np.float64), floats])
        self._state = np.zeros(size, np.int64)
        self._checker: Reference | None = None

    def reset(self) -> None:
        """Of the reference too."""
        self._reference.reset()
        self._state[:], self._checker = 0, None

    @property
    def slots(self) -> Integers:
        """What each monitor keeps, one after another."""
        return self._state[self._slots]

    def faults(self, rows: ArrayLike, *, in_units: bool = False) -> Integers:
        """What `guard`, or `guard_float`, returns for each row in turn."""
        return self._faults(rows, self._reference, in_units)

    def replay(self, rows: Matrix) -> Integers:
        """As if a step had come before each row, in units, whatever steps were really taken."""
        self._checker = checker = self._checker or Reference(self._reference.program)
        width = len(checker.program.inputs)
        invalid = deepcopy(checker).steps_float(rows[:, :width])[0]
        first = int(np.argmax(np.append(invalid, 1) > 0))
        before = self._faults(rows[:first], checker, True)
        checker.steps_float(rows[: first + 1, :width])
        self._reference.latch(checker.latch())
        return np.append(before, np.full(len(rows) - first, checker.latch()))

    def _faults(self, rows: ArrayLike, steps: Reference, in_units: bool) -> Integers:
        given = np.ascontiguousarray(rows, dtype=np.float64)
        faults = np.full(len(given), steps.latch(), np.int64)
        if len(given) and not faults[0]:
            self._state[:CALLS] = len(given), in_units
            ENTRY(_run.address)(*(a.ctypes.data for a in (self._data, self._state, given, faults)))
            steps.latch(int(faults[-1]))
        return faults


@CompiledKernel
def _run(data: Pointer, state: Pointer, given: Pointer, out: Pointer) -> int:
    short_loops()
    words, kept, faults, fault = as_words(data), as_words(state), as_words(out), 0
    width = words[WIDTH]
    for row in range(kept[ROWS]):
        for i in range(width):
            x, scale = given[row * width + i], at(data, words[CONVERSIONS] + CONVERSION * i)
            fault = fault or (FAULT_NAN if x != x else 0)
            kept[ARGUMENTS + i] = (
                to_count(x, scale) if kept[IN_UNITS] else clamp(int(x), LOWEST, HIGHEST)
            )
        for stage in range(HEADER, HEADER + STAGE * words[STAGES], STAGE):
            if not fault and kept[CALLS] % words[stage + EVERY] == words[stage + PHASE]:
                r = as_words(at(state, words[stage + REGISTERS]))
                for i in range(width):
                    r[i] = kept[ARGUMENTS + i]
                fault = execute(words, words[stage + START], words[stage + END], r)
        kept[CALLS] += 1
        faults[row] = fault
    return 0
