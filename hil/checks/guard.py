"""Sequences that take the guard from `init` to each kind of trip, in Python and on a chip."""

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.codegen.ir.guard import GuardReference
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.ir.units import conversion
from inkloop.hil.checks.device import Device
from inkloop.hil.checks.vectors import usual_counts
from inkloop.trainer.controller.signals import INT16

LENGTH, MOST_CALLS = 60, 8_000
"""The rows of a sequence, and the calls that a row may stand for."""


def guard_sequences(
    program: Program, count: int, random: np.random.Generator
) -> tuple[list[Integers], Integers]:
    """About `count` rows for `Device.guard`, and their results. A sequence ends once it has
    shown that its fault stays."""
    guard, sequences = GuardReference(Reference(program)), []
    results: list[list[int]] = []
    safe = [conversion(signal).rest for signal in program.outputs]
    while len(results) < count:
        rows, tripped = _sequence(program, random), 0
        guard.reset()
        for length, row in enumerate(rows, 1):
            fault = guard.faults(np.tile(row[1:], (row[0], 1)))[-1]
            total = guard.slots @ (2 * np.arange(len(guard.slots)) + 1)
            outputs = safe if fault else row[1 + len(program.inputs) :]
            results.append([*outputs, int(total.astype(np.int16)), fault])
            if (tripped := tripped + bool(fault)) == 2 or length == LENGTH:
                sequences.append(rows[:length])
                break
    return sequences, np.array(results, dtype=np.int64)


def guard_on_chip(device: Device, sequences: list[Integers]) -> Integers:
    results = []
    for rows in sequences:
        device.reset()
        results += [device.guard(row) for row in rows]
    return np.array(results)


def _sequence(program: Program, random: np.random.Generator) -> Integers:
    """Each signal rests, creeps or races. A few values are anywhere at all."""
    bounds = [*map(usual_counts, program.inputs), *(sorted(s.count_range) for s in program.outputs)]
    low, high = np.array(bounds).T
    speeds = random.choice([0, 0.001, 0.004, 0.03, 0.3], len(low)) * (high - low)
    path = random.uniform(low, high) + np.cumsum(speeds * random.normal(size=(LENGTH, len(low))), 0)
    wild = random.integers(INT16[0], INT16[1] + 1, path.shape)
    values = np.where(random.random(path.shape) < 0.005, wild, np.rint(path).clip(low, high))
    every = program.guard[random.integers(len(program.guard))].every
    calls = np.minimum(random.integers(1, every + 1, LENGTH), MOST_CALLS)
    return np.column_stack([calls, values]).astype(np.int64)
