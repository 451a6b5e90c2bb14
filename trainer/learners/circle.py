"""The policies that go round a circle, as directions in which to search from a balancer."""

from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import design, unclamped
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.learners.space import bounded

ROUGHNESS = 0.4
"""How much a rough direction is shortened."""


@dataclass(frozen=True)
class Circle:
    angle: int
    """The feature that goes round. It is zero on target."""
    rate: int
    sectors: int
    closed: bool
    """Whether the ends of its range are one place. If not, that range is two turns."""
    odd: bool
    """Whether the plant has a mirror image."""


@dataclass(frozen=True, eq=False)
class Space:
    """Policies that are `start` plus a weighted sum of `directions`."""

    start: FloatController
    directions: Matrix

    def values(self, weights: Matrix) -> Matrix:
        return bounded(self.start.policy.values.ravel() + weights @ self.directions)


def round_space(balancer: FloatController, structure: Structure, circle: Circle) -> Space:
    """The start is the balancer in the sectors beside the target, and the middle of the drive
    elsewhere."""
    points = np.random.default_rng(0).uniform(-1, 1, (12 * structure.size, structure.features))
    weights = design(structure, points)
    low, high = (design(structure, _moved(points, circle.angle, end)) for end in (-1.0, 1.0))
    axes = free = _unit_effects(weights, _null_space((high - low) * circle.closed))
    if circle.odd:
        axes = free @ _null_space((weights + design(structure, -points)) @ free)

    def nearest(axes: Matrix, wanted: Matrix) -> Matrix:
        return np.asarray(axes @ ((weights @ axes).T @ wanted) / len(points))

    sectors = np.abs(points[:, [circle.angle]]) * circle.sectors / 2
    values = nearest(axes, unclamped(balancer.policy, points) * np.clip(2 - sectors, 0, 1))
    rows = (axes @ _smooth(structure, points, axes, circle)).T
    if circle.odd:
        # An odd policy gives no drive while the pole hangs still, so nothing would ever start.
        kick = np.clip(sectors + 1 - circle.sectors / 2, 0, 1)
        rows = np.vstack([rows, nearest(free, kick).T])
    start = FloatController(balancer.chain, Policy(structure, values))
    return Space(start, np.kron(rows, np.eye(values.shape[1])))


def _moved(points: Matrix, feature: int, to: float | Vector) -> Matrix:
    moved = points.copy()
    moved[:, feature] = to
    return moved


def _null_space(rows: Matrix) -> Matrix:
    effect, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    return np.asarray(axes[:, effect < 1e-10])


def _unit_effects(weights: Matrix, span: Matrix) -> Matrix:
    """Changes of the values, within the span, whose changes of the action are orthonormal."""
    effect, axes = np.linalg.eigh(span.T @ (weights.T @ weights / len(weights)) @ span)
    real = effect > 1e-9 * effect[-1]
    return np.asarray(span @ axes[:, real] / np.sqrt(effect[real]))


def _smooth(structure: Structure, points: Matrix, axes: Matrix, circle: Circle) -> Matrix:
    """Mixtures of the axes, each the shorter the rougher it is, round the circle or along the rate.
    A search then tries smooth rules first, and leaves smooth ones where it learns nothing."""

    def at(feature: int, step: float) -> Matrix:
        x = points[:, feature] + step
        x = (x + 1) % 2 - 1 if feature == circle.angle and circle.closed else x
        return np.asarray(design(structure, _moved(points, feature, x)) @ axes)

    here, inside = at(circle.rate, 0.0), np.abs(points[:, circle.rate]) <= 0.5
    turns = at(circle.angle, 2 / circle.sectors) - here
    bends = (at(circle.rate, 0.5) - 2 * here + at(circle.rate, -0.5))[inside]
    sizes, mixtures = np.linalg.eigh(turns.T @ turns / len(turns) + bends.T @ bends / len(bends))
    return np.asarray(mixtures / np.sqrt(1 + ROUGHNESS * sizes))
