"""Inputs chosen to show up a wrong controller."""

import math
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from inkloop.base.arrays import Integers
from inkloop.codegen.ir.units import valid_counts
from inkloop.trainer.controller.signals import INT16, Signal

MOST_CROSSINGS = 2048
LANDMARKS = (INT16[0], 0, INT16[1])


def both_sides(points: Iterable[int]) -> Integers:
    """The points, zero and the int16 extremes, each with its two neighbours."""
    centres = np.array([*points, *LANDMARKS], dtype=np.int64)
    return np.unique(np.clip(centres[:, None] + [-1, 0, 1], *INT16))


def crossings(axes: Sequence[Integers], most: int, random: np.random.Generator) -> Integers:
    """Every combination of the axes' values, or else a sample that has each value in it."""
    if math.prod(len(axis) for axis in axes) <= most:
        return np.array(list(product(*axes)), dtype=np.int64)
    count = max(most, *(len(axis) for axis in axes))
    return np.column_stack([random.permutation(np.resize(axis, count)) for axis in axes])


def edges(points: Sequence[Iterable[int]], random: np.random.Generator) -> Integers:
    """The corners of the int16 cube, and both sides of each input's `points`."""
    corners = crossings([np.array(INT16)] * len(points), 256, random)
    return np.vstack([corners, crossings([both_sides(p) for p in points], MOST_CROSSINGS, random)])


def uniform(low: Integers, high: Integers, count: int, random: np.random.Generator) -> Integers:
    return np.asarray(random.integers(low, high + 1, (count, len(low))))


def usual_counts(signal: Signal) -> tuple[int, int]:
    """The counts that let a step run, so that random inputs are not spent on faults."""
    low, high = sorted(signal.count_range)
    least, most = valid_counts(signal) if signal.valid else INT16
    # An encoder is valid within a distance of wherever it started.
    reach = min(-least, most) // 2
    return (
        (-max(reach, 1), max(reach, 1))
        if signal.per_count and 0 < reach < -INT16[0] // 2
        else (max(low, least), min(high, most))
    )


def set_points(signal: Signal, count: int, random: np.random.Generator) -> Integers:
    """Counts that are each held for a while, a few of them beyond the range."""
    shares = np.repeat(random.uniform(-0.2, 1.2, count), random.integers(1, 150, count))[:count]
    first, last = signal.count_range
    return np.asarray(np.rint(first + shares * (last - first)).clip(*INT16), dtype=np.int64)


def readings(signal: Signal, count: int, random: np.random.Generator) -> NDArray[np.float32]:
    """Floats in and just beyond the range, on the line between two counts, or of any kind."""
    first, last = signal.count_range
    spans = abs(last - first)
    anywhere = random.uniform(-0.05, 1.05, count)
    between = (random.integers(-1, spans + 1, count) + 0.5) / spans
    shares = np.where(random.random(count) < 0.3, anywhere, between)
    values = (signal.low + shares * (signal.high - signal.low)).astype(np.float32)
    special = [0.0, -0.0, np.nan, np.inf, -np.inf, 1e-45, 3.4e38, signal.low, signal.high]
    bits = np.choose(
        random.choice(3, count, p=[0.94, 0.03, 0.03]),
        [
            values.view(np.uint32) + random.integers(-1, 2, count),
            random.choice(np.array(special, np.float32).view(np.uint32), count),
            random.integers(2**32, size=count),
        ],
    )
    return np.asarray(bits).astype(np.uint32).view(np.float32)


def wandering(low: Integers, high: Integers, count: int, random: np.random.Generator) -> Integers:
    """Readings that drift, rest and jump, as filters and integrals need; some are out of range."""
    lengths = random.integers(1, 40, count)
    scales = np.repeat(random.choice([0, 0.001, 0.02, 0.5], count), lengths)[:count, None]
    path = random.random(len(low)) + np.cumsum(scales * random.normal(size=(count, len(low))), 0)
    rows = low + np.rint(np.abs(path % 2 - 1) * (high - low)).astype(np.int64)
    wild = random.random(rows.shape) < 0.01
    return np.asarray(np.where(wild, random.integers(INT16[0], INT16[1] + 1, rows.shape), rows))
