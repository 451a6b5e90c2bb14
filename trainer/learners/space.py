"""Moving a policy to another structure, and the directions in which to search from it."""

from collections.abc import Callable

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.chain import Chain, in_units, normalise
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import (
    NormalEquations,
    least_squares,
    moments,
    normal_equations,
    unclamped,
)
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.learners.symmetry import Mirror

VALUE_LIMIT = 120.0
"""How far past the actuator's range a value may go. Steeper policies cost integer precision."""
MAX_DIRECTIONS = 96
RIDGE = 1e-8
RARE = 0.01
"""Directions that the visited states feel less than this are moved ever less. The reward cannot
steer them, so they would drift, and leave nonsense where a larger disturbance may one day go."""


def everywhere(structure: Structure) -> Matrix:
    """Points over the whole feature space, enough to pin down every value. Always the same."""
    shape = (200 + 8 * structure.size, structure.features)
    return np.clip(np.random.default_rng(0).uniform(-1.15, 1.15, shape), -1, 1)


def bounded(values: Matrix) -> Matrix:
    """Scale down each row that exceeds the limit, which keeps where its output changes sign."""
    peak = np.abs(values).max(axis=-1, keepdims=True)
    return np.asarray(values * (VALUE_LIMIT / np.maximum(peak, VALUE_LIMIT)))


def reflected(points: Matrix, actions: Matrix, mirror: Mirror | None) -> tuple[Matrix, Matrix]:
    """Examples together with their mirror images."""
    if mirror is None:
        return points, actions
    both = np.vstack([points, points * mirror.features])
    return both, np.vstack([actions, actions * mirror.actions])


def transferred(
    old: FloatController, chain: Chain, structure: Structure, visited: Matrix, mirror: Mirror | None
) -> FloatController:
    """The nearest controller with another chain or structure; exact if that can hold the policy."""
    return refitted(old, chain, structure, visited, mirror, lambda fit: fit.solve(RIDGE))


def refitted(
    old: FloatController,
    chain: Chain,
    structure: Structure,
    visited: Matrix,
    mirror: Mirror | None,
    solve: Callable[[NormalEquations], Matrix],
) -> FloatController:
    """Fit a controller to another, above all on the visited features.

    The fit favours the states where the output is not deep in saturation, or the highest score
    has a close rival, as only those show in the action.
    """
    spread = everywhere(structure)
    points = np.vstack([visited, spread])
    weights = np.r_[np.ones(len(visited)), np.full(len(spread), 0.003 * len(visited) / len(spread))]
    wanted = unclamped(old.policy, normalise(old.chain.features, in_units(chain.features, points)))
    points, wanted = reflected(points, wanted, mirror)
    depth, saturated = np.abs(wanted), np.abs(wanted) > 1
    for columns in chain.score_columns:
        lead = np.diff(np.sort(wanted[:, columns])[:, -2:])
        depth[:, columns], saturated[:, columns] = lead / (np.median(lead) or 1.0), False
    weights = np.resize(weights, len(points)) / np.maximum(1, depth.min(axis=1))
    side, targets = np.sign(wanted), wanted
    for _ in range(3):
        fitted = Policy(structure, solve(normal_equations(structure, points, targets, weights)))
        got = unclamped(fitted, points)
        if np.abs(got - targets).max() < 1e-3:
            break
        targets = np.where(saturated, side * np.maximum(got * side, 1), wanted)
    values = bounded(fitted.values.ravel()).reshape(fitted.values.shape)
    return FloatController(chain, Policy(structure, values))


def linear_span(structure: Structure) -> Matrix:
    """The values that give the output 1, and then each feature, as columns."""
    points = everywhere(structure)
    terms = np.column_stack([np.ones(len(points)), points])
    return least_squares(structure, points, terms, ridge=1e-12).values


def free_directions(
    controller: FloatController, visited: Matrix, mirror: Mirror | None, span: Matrix | None = None
) -> Matrix:
    """`directions`, less those that raise all of an output's scores alike and so change nothing."""
    policy, width = controller.policy, controller.policy.values.shape[1]
    mixing, common = np.eye(width), []
    for columns in controller.chain.score_columns:
        levels = columns.stop - columns.start
        mixing[columns, columns] = np.linalg.qr(np.ones((levels, 1)), "complete")[0].T
        common.append(columns.start)
    mixing = np.delete(mixing, common, axis=0)
    rows = directions(Policy(policy.structure, policy.values @ mixing.T), visited, mirror, span)
    return (rows.reshape(-1, len(mixing)) @ mixing).reshape(len(rows), policy.values.size)


def directions(
    policy: Policy, visited: Matrix, mirror: Mirror | None, span: Matrix | None = None
) -> Matrix:
    """Rows to add to the flattened values, each moving one output about as much as any other
    on the visited states. They keep the mirror, and stay within the columns of `span`."""
    structure, outputs = policy.structure, policy.values.shape[1]
    spread = everywhere(structure)
    if mirror is not None:
        spread = np.vstack([spread, spread * mirror.features])
    whole = normal_equations(structure, spread, spread[:, :1]).gram / len(spread)
    felt = normal_equations(structure, visited, visited[:, :1]).gram / len(visited)
    rare = RARE if span is None else RARE**2  # A few smooth functions cannot hide nonsense.
    span = np.eye(structure.size) if span is None else span
    # Some changes of the values change no output. Drop those, and give the rest unit effect.
    effect, axes = np.linalg.eigh(span.T @ whole @ span)
    real = effect > 1e-7 * effect[-1]
    unit = span @ axes[:, real] / np.sqrt(effect[real])
    rows = []
    for output in range(outputs):
        axes = unit
        if mirror is not None:
            images = unclamped(Policy(structure, unit), spread * mirror.features)
            overlap = unit.T @ moments(structure, spread, images) / len(spread)
            parity, turn = np.linalg.eigh(overlap)
            axes = unit @ turn[:, parity * mirror.actions[output] > 0.99]
        effect, turn = np.linalg.eigh(axes.T @ felt @ axes)
        effect = np.abs(effect)
        strongest = np.argsort(-effect)[: MAX_DIRECTIONS // outputs]
        strongest = strongest[effect[strongest] >= 1e-3 * min(rare, effect.max(initial=0))]
        block = np.zeros((len(strongest), structure.size, outputs))
        block[:, :, output] = (axes @ turn * np.sqrt(effect) / (effect + rare)).T[strongest]
        rows.append(block.reshape(len(strongest), policy.values.size))
    return np.vstack(rows)
