"""The values of one structure that best fit some examples."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.controller import Policy
from inkloop.trainer.controller.regression import NormalEquations, normal_equations, unclamped
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.fit.examples import Examples

ANCHOR_WEIGHT = 0.1
"""At the anchors a fit is drawn towards the earlier one, by this many rows for each value."""
RIDGES, LARGEST_VALUE = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1), 16.0
"""The least ridge is taken that keeps the values small, since large ones cost the chip bits."""
NEWTON_STEPS, STEPS = 8, (1.0, 0.5, 0.25, 0.1, 0.0)
SATURATED = 1 - 1e-9


def solve(
    structure: Structure, examples: Examples, anchors: Matrix, earlier: Policy | None
) -> Policy:
    """Least squares, in which overshooting a saturated target costs nothing.

    That lets the values run past ±1, so that a sharp corner needs no knot of its own.
    """
    points, targets = examples.points, examples.targets
    if earlier is None:
        guide = np.tile(targets.mean(axis=0), (len(anchors), 1))
    else:
        guide = np.clip(unclamped(earlier, anchors), -4, 4)
    weight = ANCHOR_WEIGHT * structure.size / len(anchors) if earlier else 1e-3 / len(anchors)
    saturated = np.abs(targets) >= SATURATED
    # A switch has only a sign to learn, so it may be as steep as it likes until it is `scaled`.
    switch = bool(saturated.all())
    prior = normal_equations(
        structure, anchors, guide, np.full(len(anchors), weight / (1e4 if switch else 1))
    )
    saturated &= saturated.sum(axis=0) > 2
    firm = normal_equations(structure, points, targets, np.where(saturated.any(axis=1), 0.0, 1.0))
    base = NormalEquations(prior.gram + firm.gram, prior.moments + firm.moments)
    if not saturated.any():
        return Policy(structure, _modest(base))
    rows = saturated.any(axis=1)
    points, targets, saturated = points[rows], targets[rows], saturated[rows]
    guess = np.zeros_like(targets) if earlier is None else unclamped(earlier, points)
    columns = [
        _hinged(
            structure,
            NormalEquations(base.gram, base.moments[:, [o]]),
            Examples(points, targets[:, [o]]),
            saturated[:, [o]],
            guess[:, [o]],
            NormalEquations.solve if switch else _modest,
        )
        for o in range(targets.shape[1])
    ]
    return Policy(structure, np.hstack(columns))


def _hinged(
    structure: Structure,
    base: NormalEquations,
    rows: Examples,
    saturated: NDArray[np.bool_],
    reached: Matrix,
    solver: Callable[[NormalEquations], Matrix],
) -> Matrix:
    """Newton's method for one output: count only the rows that fall short, solve, and repeat."""

    def short(reached: Matrix) -> NDArray[np.bool_]:
        return ~saturated | (reached * rows.targets < 1)

    def loss(trial: tuple[Matrix, Matrix]) -> float:
        values, reached = trial
        firm = np.sum(values * (base.gram @ values - 2 * base.moments))
        return float(firm + np.sum((reached - rows.targets)[short(reached)] ** 2))

    values = None
    for _ in range(NEWTON_STEPS):
        counted = short(reached)[:, 0]
        more = normal_equations(structure, rows.points[counted], rows.targets[counted])
        found = solver(NormalEquations(base.gram + more.gram, base.moments + more.moments))
        there = unclamped(Policy(structure, found), rows.points)
        if values is not None:
            # A full step can overshoot, because the rows that were left out come back.
            trials = [
                (values + t * (found - values), reached + t * (there - reached)) for t in STEPS
            ]
            found, there = min(trials, key=loss)
        values, reached = found, there
        if np.count_nonzero(short(reached)[:, 0] != counted) <= len(counted) // 500:
            break
    return found


def _modest(equations: NormalEquations) -> Matrix:
    for ridge in RIDGES:
        values = equations.solve(ridge)
        if np.abs(values).max() <= LARGEST_VALUE:
            break
    return np.clip(values, -LARGEST_VALUE, LARGEST_VALUE)


def scaled(policy: Policy) -> Policy:
    excess = np.maximum(np.abs(policy.values).max(axis=0) / LARGEST_VALUE, 1.0)
    return Policy(policy.structure, policy.values / excess)
