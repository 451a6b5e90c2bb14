"""The narrowest envelope that holds every healthy run, by linear programming.

A CUSUM stays under its threshold exactly if, over every window of samples, the residual less the
allowance sums to no more than that. Each window is one linear constraint on the gains, spreads,
allowance and threshold. The worst windows are added, as cutting planes, until none is broken.
"""

import math
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Flags, Integers, Matrix, Vector
from inkloop.trainer.kernel import compiled

ROUNDS, CUTS = 30, 24
LARGEST_GAIN = 20.0
"""On columns that are scaled to about one, as the drive is."""
MOST_ALLOWED = 0.3
"""Without a bound, the cheapest envelope may be one that allows every drive and needs no model."""
SPREADS = 0.1, 0.6
"""Of a gain. With more, a reading could explain its own jump."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Which drive goes with which readings. There is a row for each sample."""

    columns: Matrix
    drive: Vector
    checked: tuple[Flags, Flags]
    """Whether a residual above zero counts at this sample, and one below."""


@dataclass(frozen=True, eq=False)
class Envelope:
    """|columns·gains + offset - drive| is allowed to reach |columns|·spreads + allowance."""

    gains: Vector
    offset: float
    spreads: Vector
    allowance: float
    threshold: float
    cost: float
    """The drive that could go unexplained for the horizon."""


def narrowest(
    samples: Samples, signs: Vector, floors: Vector, prices: Vector, horizon: float, least: float
) -> Envelope:
    """`signs` are those of the gains. A column whose sign is zero is a drive, and has no spread.

    A gain is no nearer zero than its floor. `prices` are what each spread costs, beside one for the
    allowance, which is at least `least`.
    """
    from scipy.optimize import linprog

    count, columns = len(signs), np.c_[samples.columns, np.ones(len(samples.drive))]
    sizes = np.abs(columns)
    totals = np.cumsum(np.column_stack([columns, sizes, samples.drive]), axis=0)
    # The unknowns are the fields of an envelope, in order. A row ends with its right-hand side.
    own = np.eye(count, count + 1)
    rows = [
        np.c_[side * ratio * signs[:, None] * own, -side * own, np.zeros((count, 2))]
        for side, ratio in zip((1, -1), SPREADS, strict=True)
    ]
    costs = np.r_[np.zeros(count + 1), prices, 1.0, 1 / horizon]
    floors = np.append(floors.clip(-LARGEST_GAIN, LARGEST_GAIN), 0.0)
    bounds = [(x if x > 0 else -LARGEST_GAIN, x if x < 0 else LARGEST_GAIN) for x in floors]
    bounds += [(0.0, LARGEST_GAIN)] * count
    bounds += [(least, max(least + 0.1, MOST_ALLOWED)), (0.0, math.inf)]
    x, best = np.r_[floors, SPREADS[0] * np.abs(floors[:-1]), least, 0.0], None
    for _ in range(ROUNDS):
        residual = columns @ x[: count + 1] - samples.drive
        allowed, worst = sizes @ x[count + 1 : -1], 0.0
        for side, checked in zip((1, -1), samples.checked, strict=True):
            tops, firsts, lasts = worst_windows(side * residual - allowed, checked)
            chosen = np.argsort(-tops)[:CUTS]
            sums = totals[lasts[chosen]] - totals[firsts[chosen] - 1]
            cuts = side * sums[:, : count + 1], -sums[:, count + 1 : -1], -np.ones(len(sums))
            rows.append(np.column_stack([*cuts, side * sums[:, -1]]))
            worst = max(worst, tops.max(initial=0.0))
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
    offset, allowance, threshold = best[[count, -2, -1]].tolist()
    spreads = best[count + 1 : -2]
    return Envelope(best[:count], offset, spreads, allowance, threshold, float(costs @ best))


def peaks(samples: Samples, envelope: Envelope) -> Vector:
    """The threshold that each run needs, on each side."""
    residual = samples.columns @ envelope.gains + envelope.offset - samples.drive
    allowed = np.abs(samples.columns) @ envelope.spreads + envelope.allowance
    sides = zip((1, -1), samples.checked, strict=True)
    return np.concatenate(
        [worst_windows(s * residual - allowed, checked)[0] for s, checked in sides]
    )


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
