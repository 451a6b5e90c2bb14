"""Grids that a policy of any family can be folded into, and how well each is likely to do.

A table is IDS planes with paths over one input only, so it is fitted and lowered as planes are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.codegen.optimize.approximation import ApproximationError
from inkloop.trainer.controller.regression import unclamped
from inkloop.trainer.ids.planes import MAX_KNOTS, Planes

COUNTS = (*range(1, 24), 25, 27, 29, 33, 37, 41, 49, 57, 65, 81, 97, MAX_KNOTS)
QUICK_COUNTS = (1, 2, 3, 17)
"""Knots among which an input is located without a multiply. One knot ignores the input."""
MAX_STORED, MAX_AXES = 2048, 6
LINES, SAMPLES = 32, 199
REFIT_GAIN = 0.45
"""A least-squares fit of a smooth curve has about this share of the error of sampling it."""


@dataclass(frozen=True)
class Grid:
    counts: tuple[int, ...]
    stored: int
    """Knots in flash, for each output."""
    error: float
    """An estimate, in percent."""

    @property
    def planes(self) -> Planes:
        last = max(i for i, count in enumerate(self.counts) if count > 1)
        return Planes(
            sets=tuple(1 if i == last else count for i, count in enumerate(self.counts)),
            knots=tuple(count if i == last else 0 for i, count in enumerate(self.counts)),
        )


@dataclass(frozen=True)
class Axis:
    """How a policy varies along one input, in percent of the span."""

    errors: dict[int, float]
    """For each number of knots, the error of interpolating along this input alone."""
    slope: float
    """RMS, over the input's whole range."""

    def error(self, knots: int, bits: int) -> float:
        truncation = self.slope / (knots - 1) / 2**bits / math.sqrt(3) if knots > 1 else 0
        return math.hypot(self.errors[knots], truncation)


def survey(approximation: ApproximationError) -> list[Axis]:
    """Sample the policy on lines along each input, through points that matter."""
    bases, axes = approximation.points[:: len(approximation.points) // LINES][:LINES], []
    for axis in range(bases.shape[1]):
        points = np.repeat(bases[None], SAMPLES, axis=0)
        points[..., axis] = np.linspace(-1, 1, SAMPLES)[:, None]
        lines = unclamped(approximation.policy, points.reshape(-1, bases.shape[1])).reshape(
            SAMPLES, -1
        )
        clamped = np.clip(lines, -1, 1)
        misses = {n: _percent(np.clip(_resampler(n) @ lines, -1, 1) - clamped) for n in COUNTS}
        slope = _percent(np.diff(clamped, axis=0)) * SAMPLES
        axes.append(Axis({n: REFIT_GAIN * miss for n, miss in misses.items()}, slope))
    return axes


def _percent(misses: Matrix) -> float:
    return 50 * math.sqrt(np.mean(misses**2))


@cache
def _resampler(knots: int) -> Matrix:
    """Takes a line's samples to its knots and back."""

    def hats(places: int, among: int) -> Matrix:
        positions = np.linspace(0, among - 1, places) if places > 1 else np.array([among // 2])
        return np.asarray(np.maximum(1 - np.abs(positions[:, None] - np.arange(among)), 0))

    return hats(SAMPLES, knots) @ hats(knots, SAMPLES)


def ladder(axes: list[Axis], counts: Sequence[int], bits: int, mirrored: bool) -> list[Grid]:
    """Grids from small to large, each more accurate than any smaller one."""
    front = [Grid((), 1, 0.0)]
    for number, axis in enumerate(axes):
        sizes = {n: n for n in counts}
        if mirrored and number == 0:
            sizes = {n: n // 2 + 1 for n in counts if n % 2 and n > 1}
        options = [(n, stored, axis.error(n, bits)) for n, stored in sizes.items()]
        grown = sorted(
            (grid.stored * stored, math.hypot(grid.error, error), (*grid.counts, n))
            for grid in front
            for n, stored, error in options
            if grid.stored * stored <= MAX_STORED
        )
        front = []
        for stored, estimate, chosen in grown:
            # The margin keeps rounding noise from passing for accuracy.
            better = len(front) < 2 or estimate < 0.97 * front[-1].error - 1e-4
            if better and sum(n > 1 for n in chosen) <= MAX_AXES:
                front.append(Grid(chosen, stored, estimate))
    return [grid for grid in front if grid.stored > 1]
