"""Sweeps: long runs of inputs that the chip works out for itself from a few numbers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from inkloop.base.arrays import Integers


@dataclass(frozen=True, eq=False)
class Sweep:
    """Each input begins at `start`, moves by `stride`, and wraps from `high` to `low`."""

    count: int
    start: Integers
    stride: Integers
    low: Integers
    high: Integers

    def rows(self) -> Integers:
        travelled = self.start - self.low + np.arange(self.count)[:, None] * self.stride
        return np.asarray(self.low + travelled % (self.high - self.low + 1))

    def head(self, count: int) -> "Sweep":
        return replace(self, count=count)

    def payload(self) -> bytes:
        rules = np.column_stack([self.stride, self.low, self.high]).ravel()
        return np.concatenate([[self.count], self.start, rules]).astype("<u2").tobytes()


def covering(
    low: Integers, high: Integers, total: int, length: int, random: np.random.Generator
) -> list[Sweep]:
    """About `total` rows in sweeps of `length`. No input repeats a value until it has had all.

    Each input goes round its own cycle and takes that cycle's pieces in its own order, so the
    rows do not all lie on one lattice.
    """
    sizes = high - low + 1
    count = math.ceil(total / length)
    stride = np.array([_generator(int(size), random) for size in sizes])
    pieces = np.column_stack([random.permutation(count) for _ in sizes])
    starts = low + (random.integers(sizes) + pieces * length * stride) % sizes
    return [Sweep(length, start, stride, low, high) for start in starts]


def _generator(size: int, random: np.random.Generator) -> int:
    while math.gcd(stride := int(random.integers(size)), size) != 1:
        pass
    return stride
