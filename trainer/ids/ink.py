"""Ink on IDS planes, and what is read off it (Sagha et al., eq. 7-10).

Ink has the shape (knots of all planes, outputs, LEVELS): a column over [-1, 1] for each value of
the policy. Every plane has the same number of knots.
"""

import math

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.kernel import Pointer, compiled

LEVELS = 41
SPREAD = 0.15
"""A drop's deviation, as a share of its width."""
TRUST_GAIN = 0.085 * LEVELS
"""The α of eq. 10."""


@compiled
def drop(position: float, width: float, profile: Vector) -> tuple[int, int]:
    """Write one axis of a Gaussian drop with peak 1, and return the cells that it wets.

    `position` is in [-1, 1], and `width` is a share of that range.
    """
    last = len(profile) - 1
    centre, reach = (position + 1.0) * 0.5 * last, max(0.5 * width * last, 1.0)
    first, end = max(math.ceil(centre - reach), 0), min(math.floor(centre + reach), last) + 1
    for cell in range(first, end):
        profile[cell] = math.exp(-0.5 * ((cell - centre) / (2.0 * reach * SPREAD)) ** 2)
    return first, end


@compiled
def spread_ink(
    ink: Matrix,
    pairs: Pointer,
    count: int,
    actions: Pointer,
    amount: float,
    width: float,
    across: Vector,
    up: Vector,
    wet: Vector,
) -> None:
    """Eq. 15: a drop at (input, action) on each plane that fires, as strongly as it fires.

    `pairs` is the policy's basis at the inputs, without trust or scaling. Ink cannot go below
    none. The columns that change are marked in `wet`.
    """
    knots = len(across)
    for o in range(ink.shape[1]):
        bottom, top = drop(actions[o], width, up)
        for p in range(0, 2 * count, 4):
            firing = pairs[p + 1] + pairs[p + 3]
            if firing < 1e-9:
                continue
            plane, knot = divmod(int(pairs[p]), knots)
            position = 2.0 * (knot + pairs[p + 3] / firing) / (knots - 1) - 1.0
            first, end = drop(position, width, across)
            for k in range(first, end):
                column, strength = plane * knots + k, amount * firing * across[k]
                wet[column] = 1.0
                for y in range(bottom, top):
                    ink[column, o, y] = max(ink[column, o, y] + strength * up[y], 0.0)


@compiled
def read_paths(
    ink: Matrix, wet: Vector, bisector: bool, paths: Matrix, trust: Pointer, trusted: bool
) -> None:
    """The narrow path (eq. 7 or 8) and trust (eq. 9-10) of each wet column, which then dries.

    Eq. 9 takes the distance unsigned and at least one cell. Outputs share the mean of their
    trusts. Where no ink fell, path and trust are zero.
    """
    outputs = ink.shape[1]
    for column in range(len(ink)):
        if not wet[column]:
            continue
        wet[column] = belief = 0.0
        for o in range(outputs):
            total = moment = paths[column, o] = 0.0
            for y in range(LEVELS):
                total += ink[column, o, y]
                moment += ink[column, o, y] * y
            if total <= 0.0:
                continue
            level = _bisector(ink[column, o], total) if bisector else moment / total
            paths[column, o] = 2.0 * level / (LEVELS - 1) - 1.0
            if trusted:
                nearness = 0.0
                for y in range(LEVELS):
                    nearness += ink[column, o, y] / max(abs(y - level), 1.0)
                belief += 1.0 - math.exp(-TRUST_GAIN * nearness / total)
        if trusted:
            trust[column] = belief / outputs


@compiled
def _bisector(column: Vector, total: float) -> float:
    """Eq. 8: move in from both ends until half the ink is passed, and meet in the middle."""
    half, meeting = total * (0.5 - 1e-12), 0.0
    for direction in (1, -1):
        y, passed = (0 if direction == 1 else LEVELS - 1), 0.0
        while passed + column[y] < half:
            passed += column[y]
            y += direction
        meeting += y + direction * ((half - passed) / column[y] - 0.5)
    return meeting / 2


def paths_and_trust(ink: Matrix, bisector: bool = False) -> tuple[Matrix, Vector]:
    """The narrow paths and trusts of whole planes."""
    paths, trust = np.zeros(ink.shape[:2]), np.zeros(len(ink))
    read_paths(ink, np.ones(len(ink)), bisector, paths, trust, True)
    return paths, trust
