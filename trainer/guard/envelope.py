"""The narrowest envelope that holds every healthy run, by linear programming.

A CUSUM stays under its threshold exactly if, over every window of samples, the residual less the
allowance sums to no more than that. Each window is one linear constraint on the gains, spreads,
allowance and threshold. The worst windows are added, as cutting planes, until none is broken.
"""

from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Flags, Integers, Matrix, Vector
from inkloop.trainer.kernel import compiled

ROUNDS, CUTS = 30, 24
LARGEST_GAIN = 20.0
"""On columns that are scaled to about one, as the drive is."""
SPREADS = 0.1, 0.6
"""Of a gain. With more, a reading could explain its own jump."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Which drive is wanted for which readings. There is a row for each sample."""

    columns: Matrix
    drive: Vector
    checked: tuple[Flags, Flags]
    """Whether a residual above zero counts at this sample, and one below."""


@dataclass(frozen=True, eq=False)
class Envelope:
    """|columns·gains + offset - drive| is allowed to reach |columns|·spreads + allowance."""

    gains: Vector
    spreads: Vector
    offset: float
    allowance: float
    threshold: float
    cost: float
    """The drive that could go unexplained for the horizon."""


def narrowest(samples: Samples, signs: Vector, prices: Vector, horizon: float) -> Envelope:
    """`signs` are those of the gains. A column whose sign is zero is a drive, and has no spread.

    `prices` are what each spread costs, beside one for the allowance.
    """
    from scipy.optimize import linprog

    count = len(signs)
    columns = np.column_stack([samples.columns, np.ones(len(samples.drive))])
    sizes = np.abs(columns)
    totals = np.cumsum(np.column_stack([columns, sizes, samples.drive]), axis=0)
    own = np.eye(count, count + 1)
    rows = [
        np.c_[side * ratio * signs[:, None] * own, -side * own, np.zeros((count, 2))]
        for side, ratio in zip((1, -1), SPREADS, strict=True)
    ]
    costs = np.r_[np.zeros(count + 1), prices, 1.0, 1 / horizon]
    bounds = [(-LARGEST_GAIN, LARGEST_GAIN)] * (count + 1) + [(0, None)] * (count + 2)
    x, best = np.zeros(len(costs)), None
    for _ in range(ROUNDS):
        residual = columns @ x[: count + 1] - samples.drive
        allowed, worst = sizes @ x[count + 1 : -1], 0.0
        for side, checked in zip((1, -1), samples.checked, strict=True):
            peaks, firsts, lasts = worst_windows(side * residual - allowed, checked)
            chosen = np.argsort(-peaks)[:CUTS]
            sums = totals[lasts[chosen]] - totals[firsts[chosen] - 1]
            cuts = side * sums[:, : count + 1], -sums[:, count + 1 : -1], -np.ones(len(sums))
            rows.append(np.column_stack([*cuts, side * sums[:, -1]]))
            worst = max(worst, peaks.max(initial=0.0))
        bound, feasible = costs @ x, np.r_[x[:-1], worst]
        best = feasible if best is None or costs @ feasible < costs @ best else best
        if costs @ best <= 1.01 * bound:
            break
        table = np.vstack(rows)
        solved = linprog(costs, table[:, :-1], table[:, -1], bounds=bounds)
        if not solved.success:
            break
        x = solved.x
    assert best is not None
    gains, (offset,), spreads, rest = np.split(best, [count, count + 1, 2 * count + 1])
    return Envelope(gains, spreads, float(offset), *rest.tolist(), float(costs @ best))


def worst_windows(excess: Vector, checked: Flags) -> tuple[Vector, Integers, Integers]:
    """The greatest sum within each run of checked samples, and its first and last sample."""
    runs = 1 + np.count_nonzero(checked[1:] > checked[:-1])
    found = np.zeros(runs), np.ones(runs, np.int64), np.zeros(runs, np.int64)
    _kadane(excess, checked, *found)
    return found


@compiled
def _kadane(
    excess: Vector, checked: Flags, peaks: Vector, firsts: Integers, lasts: Integers
) -> None:
    run, total, first = 0, 0.0, 0
    for k in range(1, len(excess)):
        if not checked[k]:
            total = 0.0
            continue
        run += not checked[k - 1]
        if total <= 0:
            total, first = 0.0, k
        total += excess[k]
        if total > peaks[run]:
            peaks[run], firsts[run], lasts[run] = total, first, k
