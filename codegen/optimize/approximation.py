"""How far a cheaper policy strays from the learned one, and the values that bring it nearest."""

from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.codegen.ir.ops import HIGHEST, LOWEST
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import NEGLIGIBLE
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import design, evaluate, normal_equations, unclamped
from inkloop.trainer.controller.structure import Structure

FITTED, JUDGED = 5000, 2000
"""Points drawn from each region."""
JITTER = 0.02
"""Moves points off the rows they were drawn from, so that a few rows cannot be learned by heart."""
IDLE_WEIGHT = 0.01
"""Of points that only keep a fit sensible: those outside the regions, or beyond saturation."""


@dataclass(frozen=True, eq=False)
class ApproximationError:
    """Errors are RMS, in percent of the span, for the worst action in the worst region.

    A slight error in scores can change which one wins, so a scored output's error is at least the
    percentage of points at which it takes a level that the learned policy scores lower.
    """

    policy: Policy
    score_columns: tuple[slice, ...]
    judged: Matrix
    """Shaped (region, point, feature), and never fitted to."""
    wanted: Matrix
    fitted: Matrix
    weights: Vector
    targets: Matrix
    """Unclamped."""
    extremes: Matrix
    """Points all over [-1, 1]ⁿ, its faces and corners too, at which the worst error is sought."""
    at_extremes: Matrix
    pinned: bool
    """Whether a refit must keep the action at the centre exactly."""

    def error(self, actions: Matrix) -> float:
        actions = actions.reshape(self.wanted.shape)
        errors = [50 * np.sqrt(((actions - self.wanted) ** 2).mean(axis=1).max())]
        for columns in self.score_columns:
            scores, winners = self.wanted[..., columns], actions[..., columns].argmax(axis=-1)
            taken = np.take_along_axis(scores, winners[..., None], axis=-1)[..., 0]
            errors.append(100 * (taken < scores.max(axis=-1)).mean(axis=1).max())
        return float(max(errors))

    def of_policy(self, policy: Policy) -> float:
        return self.error(evaluate(policy, self.points))

    def of_program(self, program: Program) -> tuple[float, float]:
        """The RMS error, and the worst anywhere."""
        policy = Reference(program).policy
        usual, extreme = (policy(rows * -LOWEST) / -LOWEST for rows in (self.points, self.extremes))
        return self.error(usual), 50 * float(np.abs(extreme - self.at_extremes).max())

    @property
    def points(self) -> Matrix:
        return self.judged.reshape(-1, self.judged.shape[-1])


def approximation_error(
    controller: FloatController,
    regions: list[Matrix],
    everywhere: bool,
    pinned: bool,
    rng: np.random.Generator,
) -> ApproximationError:
    """`regions` are sets of points that matter; with `everywhere`, so does all of [-1, 1]ⁿ."""
    policy, scores = controller.policy, controller.chain.score_columns
    features = policy.structure.features

    def draw(count: int, reach: float) -> Matrix:
        near = [rng.normal(rows[rng.integers(len(rows), size=count)], JITTER) for rows in regions]
        return _in_q15(np.stack([*near, rng.uniform(-reach, reach, (count, features))]))

    judged = draw(JUDGED, 1.0)[: len(regions) + everywhere]
    wanted = np.stack([evaluate(policy, points) for points in judged])
    # Some points fall on the faces, where a fit strays most.
    fitted = draw(FITTED, 1.05).reshape(-1, features)
    weights = np.repeat([*[1.0] * len(regions), 1.0 if everywhere else IDLE_WEIGHT], FITTED)
    extremes = _in_q15(np.vstack([rng.uniform(-1.1, 1.1, (2 * JUDGED, features)), judged[0]]))
    targets, at_extremes = unclamped(policy, fitted), evaluate(policy, extremes)
    return ApproximationError(
        policy, scores, judged, wanted, fitted, weights, targets, extremes, at_extremes, pinned
    )


def _in_q15(points: Matrix) -> Matrix:
    return np.asarray(np.clip(np.rint(points * -LOWEST), LOWEST, HIGHEST) / -LOWEST)


def refits(approximation: ApproximationError, structure: Structure) -> list[Policy]:
    """The learned policy in another structure: with values beyond ±1 if that helps, and without,
    which saves the chip a saturating shift."""
    clamped = np.clip(approximation.targets, -1, 1)
    plain = normal_equations(structure, approximation.fitted, clamped, approximation.weights).solve(
        1e-7
    )
    found = [_pinned(approximation, structure, np.clip(plain, -1, 1), 1.0)]
    if np.abs(approximation.targets).max() > 1.01:
        columns = [
            _saturating(approximation, structure, column[:, None])
            for column in approximation.targets.T
        ]
        found.append(_pinned(approximation, structure, np.hstack(columns), np.inf))
    elif np.abs(plain).max() > 1.01:
        found.append(_pinned(approximation, structure, plain, np.inf))
    return found


def levelled(approximation: ApproximationError, policy: Policy, worst: float) -> Policy:
    """Trade RMS error for a worst error below `worst`, by weighing the worst points ever more."""
    structure, values, weights = policy.structure, policy.values, approximation.weights
    limit = 1.0 if np.abs(values).max() <= 1 else np.inf
    clamped = np.clip(approximation.targets, -1, 1)
    for _ in range(5):
        misses = clamped - evaluate(Policy(structure, values), approximation.fitted)
        weights = weights * np.clip(50 * np.abs(misses).max(axis=1) / (worst / 2), 1, 4) ** 2
        # A point that both saturate has no miss, and should not hold the fit back.
        heeded = weights * np.where(misses.any(axis=1), 1.0, IDLE_WEIGHT)
        step = normal_equations(structure, approximation.fitted, misses, heeded).solve(1e-7)
        values = np.clip(values + step, -limit, limit)
    return _pinned(approximation, structure, values, limit)


def _saturating(approximation: ApproximationError, structure: Structure, target: Matrix) -> Matrix:
    """Least squares in which a saturated point counts only once a fit has fallen short of it."""
    clamped, idle = np.clip(target, -1, 1), np.abs(target) > 1
    for _ in range(3):
        weights = approximation.weights * np.where(idle[:, 0], IDLE_WEIGHT**2, 1.0)
        values = normal_equations(
            structure, approximation.fitted, np.where(idle, target, clamped), weights
        ).solve(1e-9)
        idle = idle & (unclamped(Policy(structure, values), approximation.fitted) * clamped >= 1)
    return values


def _pinned(
    approximation: ApproximationError, structure: Structure, values: Matrix, limit: float
) -> Policy:
    """Move the values that the centre uses, so that the fit adds no offset at the set point."""
    centre = np.zeros((1, structure.features))
    wanted = np.clip(unclamped(approximation.policy, centre), -limit, limit)
    missing = wanted - unclamped(Policy(structure, values), centre)
    weights = design(structure, centre).T
    keep = approximation.pinned | (np.abs(wanted) < NEGLIGIBLE)
    moved = values + weights / np.sum(weights**2) * missing * keep
    return Policy(structure, np.clip(moved, -limit, limit))
