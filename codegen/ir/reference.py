"""The Python reference: a program run exactly as the chip runs it."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable
from numpy.typing import ArrayLike

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.base.errors import InkloopError
from inkloop.codegen.ir.interpreter import COMPILED, clamp, execute, pack
from inkloop.codegen.ir.ops import FAULT_NAN, FAULT_RANGE, HIGHEST, LOWEST, WAITING
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.units import conversion, set_point_conversion
from inkloop.trainer.controller.signals import MAX_INPUTS
from inkloop.trainer.kernel import (
    RESERVED,
    RUNNING,
    CompiledKernel,
    Kernel,
    Pointer,
    at,
    short_loops,
)

# A row passes through these stages, or a run of them.
TO_COUNTS, SENSE, POLICY, DRIVE, TO_UNITS = range(5)
# The data: the width of a row before each stage and after the last, then each block's bounds,
# where the conversions lie, how many set points and slots there are, where a program that waits
# lists its slots, whether it skips the waiting, and which slots a fault clears.
# It is integers, but for the conversions.
WIDTHS, BOUNDS, CONVERSIONS, SET_POINTS, SLOT_COUNT, HOLD, SKIPS, HEADER = 0, 6, *range(12, 18)
LOW, HIGH, REST, ORIGIN, GAIN, STEP, TURN, LEAST, MOST, COARSE, CONVERSION = range(11)
# The state opens with the features, as a float controller's does. Zeros after them ask for one
# row through every stage, with the set points after the readings, which is what a rollout needs.
BY_HAND = RESERVED + MAX_INPUTS
FIRST, SKIPPED, ROWS, FAULT, LATCH, WIRES = range(BY_HAND + 1, BY_HAND + 7)
SLOTS = WIRES + MAX_INPUTS
"""The last slot comes first, and the registers follow the first."""

ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 4)


class Reference:
    """One running copy of a program."""

    def __init__(self, program: Program, *, every_step: bool = False) -> None:
        """`kernel` makes a decision at each call, unless it is to be called at `every_step`."""
        self.program, self._every_step = program, every_step
        self._widths = [len(program.inputs), *(n for _, _, n in program.blocks)]
        self._widths += [len(program.outputs)] * 2
        words, registers = [*self._widths, *[0] * (SET_POINTS - BOUNDS)], 0
        cleared = [slot.cleared for slot in program.slots for _ in range(slot.length)]
        self._slots, hold = len(cleared), program.hold
        words += [len(program.set_points), self._slots, 0, not every_step, *cleared]
        if hold is not None:
            words[HOLD] = len(words)
            words += [hold.countdown, *hold.sent, *hold.decided]
        for number, (_, block, arguments) in enumerate(program.blocks):
            start, end, needed = pack(block, arguments, program.tables, words)
            words[BOUNDS + 2 * number : BOUNDS + 2 * number + 2] = start, end
            registers = max(registers, needed)
        words[CONVERSIONS] = len(words)
        scales = [*map(conversion, (*program.inputs, *program.outputs))]
        scales += map(set_point_conversion, program.set_points)
        floats = [number for scale in scales for number in vars(scale).values()]
        data = np.concatenate([np.array(words, dtype=np.int64).view(np.float64), floats])
        self.kernel = Kernel(_run, data, SLOTS + self._slots + registers)
        """`step_float`, for rollouts."""
        self._state = np.zeros(self.kernel.memory)
        self.reset()
        self._readings, self._drives = np.zeros(self._widths[0]), np.zeros(self._widths[-1])
        self._entry = ENTRY(_run.address)
        self._addresses = [a.ctypes.data for a in (data, self._state, self._readings, self._drives)]

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing to a copy.
        return partial(Reference, every_step=self._every_step), (self.program,), self._state.copy()

    def __setstate__(self, state: Vector) -> None:
        self._state[:] = state

    def reset(self) -> None:
        self._state[:] = 0.0
        self._state[BY_HAND] = 1.0

    def latch(self, fault: int = 0) -> int:
        """The first fault since the reset, of a step or of those given here."""
        self._state[LATCH] = self._state[LATCH] or fault
        return int(self._state[LATCH])

    def set_point(self, index: int, counts: int) -> None:
        """Clamped to the set point's range. As on the chip, an index that has none is ignored."""
        if 0 <= index < len(self.program.set_points):
            scale, slot = (
                conversion(self.program.set_points[index]),
                self._slots - 1 - index,
            )
            self._state.view(np.int64)[SLOTS + slot] = (
                clamp(counts, scale.low, scale.high) - scale.rest
            )

    def set_point_counts(self, index: int, value: float) -> int:
        """The counts of a set point that is given in its units."""
        with np.errstate(over="ignore"):
            return to_count(
                value, [*vars(set_point_conversion(self.program.set_points[index])).values()]
            )

    def step(self, counts: ArrayLike) -> tuple[int, Integers]:
        """The fault code and the output counts, for one row of input counts."""
        faults, outputs = self.steps(np.asarray(counts)[None])
        return int(faults[0]), outputs[0]

    def steps(self, counts: ArrayLike) -> tuple[Integers, Integers]:
        """`step` on each row in turn."""
        rows = self._through(counts, SENSE, DRIVE).astype(np.int64)
        return rows[..., -1], rows[..., :-1]

    def policy(self, features: ArrayLike) -> Integers:
        """Q15 actions for each row of Q15 features."""
        return self._through(features, POLICY, POLICY)[..., :-1].astype(np.int64)

    def to_counts(self, readings: ArrayLike) -> Integers:
        """The counts that `step_float` makes of a row, or rows, of readings."""
        rows = self._through(readings, TO_COUNTS, TO_COUNTS)
        if rows[..., -1].any():
            raise InkloopError("a reading is NaN, which has no counts; give a number")
        return rows[..., :-1].astype(np.int64)

    def to_units(self, counts: ArrayLike) -> Matrix:
        """What `step_float` makes of a row, or rows, of output counts."""
        return self._through(counts, TO_UNITS, TO_UNITS)[..., :-1]

    def step_float(self, readings: Any) -> tuple[int, Vector]:
        """The fault code and the outputs, in the user's units. Readings are rounded to float32."""
        if len(readings) != len(self._readings):
            raise self._misshapen((len(readings),), TO_COUNTS)
        self._readings[:] = readings
        self._entry(*self._addresses)
        return int(self._state[FAULT]), self._drives.copy()

    def steps_float(self, readings: ArrayLike) -> tuple[Integers, Matrix]:
        """`step_float` on each row in turn."""
        rows = self._through(readings, TO_COUNTS, TO_UNITS)
        return rows[..., -1].astype(np.int64), rows[..., :-1]

    def _through(self, rows: ArrayLike, first: int, last: int) -> Matrix:
        """Each row of the result ends with its fault code."""
        given = np.ascontiguousarray(rows, dtype=np.float64)
        if given.shape[-1] != self._widths[first]:
            raise self._misshapen(given.shape, first)
        out = np.empty((*given.shape[:-1], self._widths[last + 1] + 1))
        if out.size:
            self._state[FIRST:FAULT] = first, TO_UNITS - last, out.size // out.shape[-1]
            try:
                self._entry(*self._addresses[:2], given.ctypes.data, out.ctypes.data)
            finally:
                self._state[FIRST:FAULT] = 0.0
        return out

    def _misshapen(self, shape: tuple[int, ...], stage: int) -> InkloopError:
        return InkloopError(f"got values of shape {shape}; give {self._widths[stage]} to a row")


def to_count(reading: float, scale: Pointer) -> int:
    """See `units.Conversion`. NaN gives some count or other."""
    past = np.float32(
        (reading if scale[COARSE] else np.float64(np.float32(reading))) - scale[ORIGIN]
    )
    number = np.float64(past * np.float32(scale[GAIN]))
    number += 0.5 if number > 0.0 else -0.5
    if scale[TURN]:
        share = int(number) & 0xFFFF if abs(number) < 2.0**62 else 0
        counts = int(scale[REST]) + (share * int(scale[TURN]) + 0x8000 >> 16)
        return (counts - LOWEST & 0xFFFF) + LOWEST
    low, high = scale[LOW] - scale[REST], scale[HIGH] - scale[REST]
    return int(high if number > high else number if number > low else low) + int(scale[REST])


def _as_words(context: Any, doubles: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(doubles), generate


as_words: Callable[[Pointer], Pointer] = intrinsic(_as_words)
for _function in (*COMPILED, to_count):
    register_jitable(_nrt=False, error_model="numpy", forceinline=True)(_function)


@CompiledKernel
def _run(data: Pointer, state: Pointer, given: Pointer, out: Pointer) -> int:
    """One entry point serves rollouts and every method above, so it is compiled only once."""
    short_loops()
    words, wires = as_words(data), as_words(at(state, WIRES))
    r, scales = as_words(at(state, SLOTS + words[SLOT_COUNT])), at(data, words[CONVERSIONS])
    first, last, rows = int(state[FIRST]), TO_UNITS - int(state[SKIPPED]), int(state[ROWS])
    width, results = words[WIDTHS + first], words[WIDTHS + last + 1]
    for k in range(0 if rows or state[BY_HAND] else words[SET_POINTS]):
        scale = at(scales, CONVERSION * (width + results + k))
        r[~k] = to_count(given[width + k], scale) - int(scale[REST])
    hold, skips = words[HOLD], words[HOLD] and words[SKIPS] and not state[BY_HAND]
    for _ in range(rows or 1):
        fault = 0
        if skips:
            r[~words[hold]] = 0
        for i in range(width):
            if first == TO_COUNTS:
                scale = at(scales, CONVERSION * i)
                wires[i] = to_count(given[i], scale)
                if given[i] != given[i]:
                    fault = FAULT_NAN
                elif not scale[LEAST] <= np.float32(given[i]) <= scale[MOST] and last:
                    fault = fault or FAULT_RANGE
            else:
                wires[i] = int(min(max(given[i], LOWEST), HIGHEST))
        for stage in range(clamp(first, SENSE, TO_UNITS), clamp(last + 1, SENSE, TO_UNITS)):
            if fault:
                break
            for i in range(words[WIDTHS + stage]):
                r[i] = wires[i]
                if stage == POLICY:
                    state[RESERVED + i] = wires[i] / -LOWEST
            end = words[BOUNDS + 2 * stage - 1]
            fault = execute(words, words[BOUNDS + 2 * stage - 2], end, r)
            for i in range(words[WIDTHS + stage + 1]):
                wires[i] = r[words[end + i]]
        if fault == WAITING or (skips and not fault):
            for i in range(results):
                rest = scales[CONVERSION * (words[WIDTHS] + i) + REST]
                wires[i] = r[~words[hold + 1 + i + (results if skips else 0)]] + int(rest)
            fault = 0
        for slot in range(words[SLOT_COUNT] if fault and last else 0):
            r[~slot] *= not words[HEADER + slot]
        for i in range(results):
            out[i] = wires[i]
            if last >= DRIVE:
                scale = at(scales, CONVERSION * (words[WIDTHS] + i))
                out[i] = scale[REST] if fault else wires[i]
                if last == TO_UNITS:
                    past = np.float32(out[i] - scale[REST])
                    out[i] = np.float32(scale[ORIGIN]) + past * np.float32(scale[STEP])
        state[FAULT] = fault
        if fault and last:
            state[LATCH] = state[LATCH] or fault
        if rows:
            out[results] = fault
        given, out = at(given, width), at(out, results + 1)
    return RUNNING
