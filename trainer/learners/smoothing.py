"""Refitting a policy with less curvature, and monotone wherever it nearly is."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import NormalEquations, design, unclamped
from inkloop.trainer.learners.space import RIDGE, everywhere, refitted
from inkloop.trainer.learners.symmetry import Mirror

STRENGTHS = (10.0, 0.3, 0.003)
"""Weights of the curvature against the fit. The last does little but make it monotone."""
LINES, SAMPLES = 24, 33
"""Along each feature, for measuring slopes."""
NEARLY_MONOTONE = 0.25
"""The most of an action's rise and fall along a feature that may run against its trend."""
MONOTONE, PASSES = 1000.0, 4
"""The weight of such slopes against the fit, and how often they are sought."""


def smoothed(
    controller: FloatController, visited: Matrix, mirror: Mirror | None
) -> Iterator[FloatController]:
    """Copies with the same structure, the smoothest first. There are none if it has no bend."""
    policy, structure = controller.policy, controller.policy.structure
    if mirror is not None and not _keeps(policy, mirror, visited):
        mirror = None
    slopes = _slopes(policy, mirror)
    bends = np.diff(slopes, axis=2).reshape(-1, structure.size)
    if np.abs(bends @ policy.values).max() <= 1e-6 * np.abs(policy.values).max():
        return
    slopes, curvature = slopes.reshape(structure.features, -1, structure.size), bends.T @ bends
    rises = slopes @ policy.values
    net, total = rises.sum(axis=1), np.abs(rises).sum(axis=1)
    trends = np.sign(net) * (np.abs(net) > (1 - 2 * NEARLY_MONOTONE) * total)
    for strength in STRENGTHS:
        solve = partial(_solve, strength * curvature / np.trace(curvature), slopes, trends)
        yield refitted(controller, controller.chain, structure, visited, mirror, solve)


def _keeps(policy: Policy, mirror: Mirror, points: Matrix) -> bool:
    images = unclamped(policy, points * mirror.features) * mirror.actions
    return np.allclose(images, unclamped(policy, points), atol=1e-3)


def _slopes(policy: Policy, mirror: Mirror | None) -> Matrix:
    """What each value adds to the rise of an action, by feature, line, place on it and value."""
    structure, starts = policy.structure, everywhere(policy.structure)[:LINES]
    if mirror is not None:
        starts = np.vstack([starts, starts * mirror.features])
    slopes = []
    for feature in range(structure.features):
        lines = np.repeat(starts[:, None], SAMPLES, axis=1)
        lines[..., feature] = np.linspace(-1, 1, SAMPLES)
        weights = design(structure, lines.reshape(-1, structure.features))
        slopes.append(np.diff(weights.reshape(len(starts), SAMPLES, -1), axis=1))
    return np.array(slopes)


def _solve(penalty: Matrix, slopes: Matrix, trends: Matrix, fit: NormalEquations) -> Matrix:
    """Penalised least squares. Slopes that run against a trend are found and then held flat."""
    size, columns = np.trace(fit.gram), []
    weight = MONOTONE * size / np.sum(slopes**2)
    for trend, moments in zip(trends.T, fit.moments.T, strict=True):
        against = np.zeros(slopes.shape[:2], bool)
        for _ in range(PASSES):
            gram = fit.gram + size * penalty + weight * slopes[against].T @ slopes[against]
            values = NormalEquations(gram, moments).solve(RIDGE)
            against |= slopes @ values * trend[:, None] < 0
        columns.append(values)
    return np.column_stack(columns)
