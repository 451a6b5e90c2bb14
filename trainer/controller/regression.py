"""A policy is linear in its values: evaluate it, and solve for them, on many points at once."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.controller import Policy
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.kernel import at, call, compiled, short_loops

S = TypeVar("S", bound=Structure)

MAX_SOLVED = 4096
"""The most values that least squares solves for at once."""
BANDED_FROM = 700
"""Values from which a quicker solver repays the import of SciPy."""
RANKED_POINTS = 6000
MANY_OPTIONS, SHORTLIST = 48, 12
"""Of more structures than the first, only the second many are ranked by fitting them."""


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """The normal equations of a fit: BᵀWB and BᵀWy, B being the weights of each point."""

    gram: Matrix
    moments: Matrix

    def solve(self, ridge: float = 1e-9) -> Matrix:
        """The best values, drawn towards zero where the points say little."""
        pull = ridge * max(float(np.trace(self.gram)) / len(self.gram), 1e-300)
        if len(self.gram) >= BANDED_FROM:
            return _solve_banded(self.gram, pull, self.moments)
        return _solve_dense(self.gram, pull, self.moments)


def _solve_dense(gram: Matrix, pull: float, moments: Matrix) -> Matrix:
    damped = gram.copy()
    damped.flat[:: len(damped) + 1] += pull
    return np.asarray(np.linalg.solve(damped, moments))


def _solve_banded(gram: Matrix, pull: float, moments: Matrix) -> Matrix:
    """In a table, only neighbours share points, so the equations lie near the diagonal."""
    from scipy.linalg import solve_banded

    size = len(gram)
    used = gram != 0
    width = int(np.max((np.arange(size) - used.argmax(axis=1))[used.any(axis=1)], initial=0))
    if 4 * width > size:
        return _solve_dense(gram, pull, moments)
    bands = np.zeros((2 * width + 1, size))
    for k in range(-width, width + 1):
        bands[width - k, max(k, 0) : size + min(k, 0)] = gram.diagonal(k)
    bands[width] += pull
    return np.asarray(solve_banded((width, width), bands, moments, check_finite=False))


def unclamped(policy: Policy, points: Matrix) -> Matrix:
    """The policy's weighted sum at each row of features."""
    out = np.zeros((len(points), policy.values.shape[1]))
    _sweep(*_arguments(policy.structure, points), _NONE, _NO_WEIGHTS, _dense(policy.values), out)
    return out


def evaluate(policy: Policy, points: Matrix) -> Matrix:
    """The policy's actions at each row of features."""
    return np.clip(unclamped(policy, points), -1.0, 1.0)


def design(structure: Structure, points: Matrix) -> Matrix:
    """The weight of every value at each point, as a dense matrix."""
    out = np.zeros((len(points), structure.size))
    _sweep(*_arguments(structure, points), _NONE, _NO_WEIGHTS, _NONE, out)
    return out


def normal_equations(
    structure: Structure, points: Matrix, targets: Matrix, weights: Vector | None = None
) -> NormalEquations:
    """Accumulate the normal equations, in memory that does not grow with the points."""
    size = structure.size
    out = np.zeros((size, size + targets.shape[1]))
    weights = np.ones(len(points)) if weights is None else _dense(weights)
    _sweep(*_arguments(structure, points), _dense(targets), weights, _NONE, out)
    return NormalEquations(out[:, :size], out[:, size:])


def moments(structure: Structure, points: Matrix, targets: Matrix) -> Matrix:
    """Bᵀy alone, which is much cheaper than the whole of `sums`."""
    out = np.zeros((structure.size, targets.shape[1]))
    _sweep(*_arguments(structure, points), _dense(targets), _NO_WEIGHTS, _NONE, out)
    return out


def least_squares(
    structure: Structure,
    points: Matrix,
    targets: Matrix,
    weights: Vector | None = None,
    ridge: float = 1e-9,
) -> Policy:
    """The policy of this structure whose unclamped output is nearest to the targets."""
    return Policy(structure, normal_equations(structure, points, targets, weights).solve(ridge))


def by_promise(current: S, options: list[S], points: Matrix, need: Matrix) -> list[S]:
    """Order larger structures by how much more of `need` they explain, for what they add.

    Each half of the points is checked against the other's fit, so noise explains nothing; where
    there is only noise, the smallest step comes first.
    """
    stride = 1 + len(points) // RANKED_POINTS
    points, need = points[::stride], need[::stride]
    noise = float(np.mean(need**2))

    def explained(structure: S) -> float:
        first = normal_equations(structure, points[::2], need[::2])
        second = normal_equations(structure, points[1::2], need[1::2])
        return float(
            np.sum(
                NormalEquations(first.gram + second.gram, first.moments).solve(1e-4)
                * second.moments
            )
        )

    def promise(structure: S) -> float:
        added = structure.size - current.size
        return float((max(explained(structure) - base, 0) + noise) / added**0.7)

    base, options = explained(current), [s for s in options if s.size <= MAX_SOLVED]
    if len(options) <= MANY_OPTIONS:
        return sorted(options, key=promise, reverse=True)
    options = _screened(current, options, points, need)
    return sorted(options[:SHORTLIST], key=promise, reverse=True) + options[SHORTLIST:]


def _screened(current: S, options: list[S], points: Matrix, need: Matrix) -> list[S]:
    """A rough order, by what each value alone would explain of what `current` cannot.

    Fitting every option takes the cube of the number of inputs, and this takes the square.
    """
    left = need - unclamped(least_squares(current, points, need, ridge=1e-6), points)
    targets = np.column_stack([np.ones(len(points)), left])

    def promise(structure: S) -> float:
        found = moments(structure, points, targets)
        gain = np.sum(found[:, 1:] ** 2 / (found[:, :1] + 1e-9))
        return float(gain / (structure.size - current.size) ** 0.7)

    return sorted(options, key=promise, reverse=True)


_NONE, _NO_WEIGHTS = np.empty((0, 0)), np.empty(0)


def _dense(array: Matrix) -> Matrix:
    return np.require(array, np.float64, ["C", "W"])


def _arguments(structure: Structure, points: Matrix) -> tuple[int, Vector, Vector, Vector, Matrix]:
    if points.ndim != 2 or points.shape[1] != structure.features:
        raise ValueError(f"points have shape {points.shape}, not (n, {structure.features})")
    basis = structure.basis()
    scratch, pairs = np.zeros(basis.memory), np.empty(2 * structure.active)
    return basis.code.address, basis.data, scratch, pairs, _dense(np.clip(points, -1.0, 1.0))


@compiled
def _sweep(
    basis: int,
    layout: Vector,
    scratch: Vector,
    pairs: Vector,
    points: Matrix,
    targets: Matrix,
    weights: Vector,
    values: Matrix,
    out: Matrix,
) -> None:
    """One pass over the points serves every use, so that it is compiled only once."""
    short_loops()
    columns = np.empty(len(pairs) // 2, np.uint64)
    # With weights of zero and one, the two triangles are equal to the last bit.
    half = len(weights) > 0
    for weight in weights:
        half = half and (weight == 0.0 or weight == 1.0)
    for row in range(len(points)):
        if len(weights) and not weights[row]:
            continue
        point = at(points, row * points.shape[1])
        count = call(basis, at(layout, 0), at(scratch, 0), point, at(pairs, 0))
        for p in range(count):
            columns[p] = np.uint64(pairs[2 * p])
        for p in range(count):
            index, weight = columns[p], pairs[2 * p + 1]
            if len(values):
                for o in range(values.shape[1]):
                    out[row, o] += weight * values[index, o]
            elif not len(targets):
                out[row, index] += weight
            elif not len(weights):
                for o in range(targets.shape[1]):
                    out[index, o] += weight * targets[row, o]
            elif weight:
                weight *= weights[row]
                line, firing = at(out, int(index) * out.shape[1]), at(pairs, 1)
                for q in range(p + 1 if half else count):
                    line[columns[q]] += weight * firing[2 * q]
                for o in range(targets.shape[1]):
                    line[len(out) + o] += weight * targets[row, o]
    for i in range(len(out) if half else 0):
        for j in range(i):
            out[i, j] = out[j, i] = out[i, j] + out[j, i]
