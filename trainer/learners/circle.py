"""The policies that go round a circle, as directions in which to search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import design, unclamped
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.learners.space import bounded

ROUGHNESS = 0.4
"""How much a rough direction is shortened."""
NEAR = 0.1
"""The share of a sector, and of each other range, in which the balancer is hardly changed."""


@dataclass(frozen=True)
class Circle:
    features: int
    angle: int
    """The feature that goes round. It is zero on target."""
    rate: int
    sectors: int
    closed: bool
    """Whether the ends of its range are one place. If not, that range is two turns."""
    odd: bool
    """Whether the plant has a mirror image."""

    def structure(self, family: type[Structure]) -> Structure:
        return family.round(self.features, self.angle, self.rate, self.sectors)


@dataclass(frozen=True, eq=False)
class Space:
    """Policies that are `start` plus a weighted sum of `directions`."""

    start: FloatController
    directions: Matrix

    def values(self, weights: Matrix) -> Matrix:
        return bounded(self.start.policy.values.ravel() + weights @ self.directions)


def about_balancer(balancer: FloatController, circle: Circle, family: type[Structure]) -> Space:
    """From the balancer in the sectors beside the target, and the middle of the drive elsewhere."""
    basis = _Basis(circle, circle.structure(family))
    wanted = unclamped(balancer.policy, basis.points) * np.clip(2 - basis.sectors, 0, 1)
    return basis.space(balancer, basis.weights, wanted)


def about_teacher(
    teacher: FloatController, visited: Matrix, circle: Circle, family: type[Structure]
) -> Space:
    """From the nearest to the teacher: above all where it went, and its drive was not saturated."""
    basis = _Basis(circle, circle.structure(family))
    points = np.vstack([visited[:: 1 + len(visited) // 5000], basis.points])
    wanted = unclamped(teacher.policy, points)
    trust = np.where(np.arange(len(points)) < len(points) - len(basis.points), 1.0, 0.1)
    trust = (trust / np.sqrt(np.maximum(np.abs(wanted).max(axis=1), 1)))[:, None]
    return basis.space(teacher, design(basis.structure, points) * trust, wanted * trust)


@dataclass(frozen=True, eq=False)
class _Basis:
    circle: Circle
    structure: Structure

    @cached_property
    def points(self) -> Matrix:
        return np.random.default_rng(0).uniform(
            -1, 1, (12 * self.structure.size, self.circle.features)
        )

    @cached_property
    def weights(self) -> Matrix:
        return design(self.structure, self.points)

    @cached_property
    def sectors(self) -> Matrix:
        """How many lie between each point and the target."""
        return np.asarray(np.abs(self.points[:, [self.circle.angle]]) * self.circle.sectors / 2)

    @cached_property
    def free(self) -> Matrix:
        """Changes of the values that keep the circle closed. Their effects are orthonormal."""
        seam = self._at(self.circle.angle, 1.0) - self._at(self.circle.angle, -1.0)
        span = _null_space(seam * self.circle.closed)
        effects = self.weights @ span
        sizes, axes = np.linalg.eigh(effects.T @ effects / len(effects))
        real = sizes > 1e-9 * sizes[-1]
        return np.asarray(span @ axes[:, real] / np.sqrt(sizes[real]))

    def space(self, model: FloatController, weights: Matrix, wanted: Matrix) -> Space:
        """It starts from a least-squares fit, which follows `model` closely near the target."""
        circle, axes, free = self.circle, self.free, self.free
        scale = circle.sectors / NEAR
        near = NEAR * self.points
        near[:, circle.angle] /= circle.sectors
        local, held = scale * design(self.structure, near), scale * unclamped(model.policy, near)
        rows = []
        if circle.odd:
            axes = free @ _null_space((self.weights + design(self.structure, -self.points)) @ free)
            # An odd policy gives no drive while the pole hangs still, so nothing would ever start.
            kick = np.clip(self.sectors + 1 - circle.sectors / 2, 0, 1)
            rows = [(free @ (self.weights @ free).T @ kick).T / len(kick)]
        directions = np.vstack([(axes @ self._smooth(axes, local @ axes)).T, *rows])
        table = np.vstack([weights, local]) @ directions.T
        values = directions.T @ np.linalg.lstsq(table, np.vstack([wanted, held]))[0]
        start = FloatController(model.chain, Policy(self.structure, values))
        return Space(start, np.kron(directions, np.eye(values.shape[1])))

    def _smooth(self, axes: Matrix, local: Matrix) -> Matrix:
        """Mixtures of the axes. Each is the shorter the rougher it is, round the circle or along
        the rate, and the more it changes the balancer. So a search tries smooth rules first."""
        circle, here = self.circle, self.weights
        angles, rates = (
            self.points[:, circle.angle] + 2 / circle.sectors,
            self.points[:, circle.rate],
        )
        turns = self._at(circle.angle, (angles + 1) % 2 - 1 if circle.closed else angles) - here
        bends = self._at(circle.rate, rates + 0.5) - 2 * here + self._at(circle.rate, rates - 0.5)
        parts = turns @ axes, bends[np.abs(rates) <= 0.5] @ axes, local
        sizes, mixtures = np.linalg.eigh(np.sum([x.T @ x / len(x) for x in parts], axis=0))
        return np.asarray(mixtures / np.sqrt(1 + ROUGHNESS * sizes))

    def _at(self, feature: int, value: float | Vector) -> Matrix:
        """The weights with one feature of each point moved."""
        moved = self.points.copy()
        moved[:, feature] = value
        return design(self.structure, moved)


def _null_space(rows: Matrix) -> Matrix:
    effect, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    return np.asarray(axes[:, effect < 1e-10])
