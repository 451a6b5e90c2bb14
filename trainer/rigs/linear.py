"""Transfer functions and state-space models, in one form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.rigs.schema import Dynamics, Rig

Vary: TypeAlias = Callable[[float], Vector]
"""Gives a parameter's value in each variant of the plant."""


@dataclass(frozen=True, eq=False)
class Linear:
    """[x'; y] = matrix·[x; u], with a matrix for each variant. Each u is a delayed output."""

    matrix: Matrix
    states: int

    @property
    def growth(self) -> float:
        """The greatest real part of a pole of the first variant."""
        poles = np.linalg.eigvals(self.matrix[0, : self.states, : self.states])
        return float(poles.real.max(initial=-np.inf))

    def held(self, seconds: float | Vector) -> Matrix:
        """The matrix that gives x after u has been held for so long."""
        from scipy.linalg import expm

        count, _, size = self.matrix.shape
        square = np.zeros((count, size, size))
        square[:, : self.states] = self.matrix[:, : self.states]
        with np.errstate(all="ignore"):
            return np.asarray(expm(square * np.reshape(seconds, (-1, 1, 1)))[:, : self.states])


def channels(rig: Rig) -> list[tuple[int, float]]:
    """For each u of the dynamics, its output and its delay."""
    names, paths = list(rig.outputs), rig.dynamics.transfer if rig.dynamics else ()
    links = [(rig.ends(path)[0], path.delay) for path in paths] or [(n, 0.0) for n in names]
    return [(names.index(name), rig.outputs[name].delay + more) for name, more in links]


def linear(rig: Rig, dynamics: Dynamics, vary: Vary = np.atleast_1d) -> Linear:
    """A transfer function's gain and each of its time constants vary on their own. A matrix's
    entries are not independent, so only its speed and its gains vary."""
    count = len(vary(1.0))
    if not dynamics.transfer:
        n, direct = len(dynamics.a), dynamics.d or np.zeros((len(rig.inputs), len(rig.outputs)))
        parts = np.hstack([dynamics.a, dynamics.b]), np.hstack([dynamics.c, direct])
        matrix = np.tile(np.vstack(parts), (count, 1, 1))
        matrix[:, :n] *= vary(1.0)[:, None, None]
        matrix[:, :, n:] *= np.column_stack([vary(1.0) for _ in rig.outputs])[:, None]
        return Linear(matrix, n)
    n, first = sum(len(path.denominator) - 1 for path in dynamics.transfer), 0
    matrix = np.zeros((count, n + len(rig.inputs), n + len(dynamics.transfer)))
    for u, path in enumerate(dynamics.transfer, n):
        order, gain = len(path.denominator) - 1, vary(1.0)[:, None]
        above, below = gain * _varied(path.numerator, vary), _varied(path.denominator, vary)
        above = np.pad(above, ((0, 0), (order + 1 - above.shape[1], 0)))
        above, below = above / below[:, :1], below / below[:, :1]
        # The observable canonical form: its first state is the path's output.
        x, y = slice(first, first + order), n + list(rig.inputs).index(rig.ends(path)[1])
        matrix[:, y, u] = above[:, 0]
        if order:
            matrix[:, x, x] = np.eye(order, k=1)
            matrix[:, x, first] = -below[:, 1:]
            matrix[:, x, u] = above[:, 1:] - above[:, :1] * below[:, 1:]
            matrix[:, y, first] = 1.0
        first += order
    return Linear(matrix, n)


def _varied(polynomial: Sequence[float], vary: Vary) -> Matrix:
    """A row for each variant, with the same lowest term. A pair of roots also varies its damping.

    Varying the coefficients themselves would make a long chain of lags ring, or run away.
    """
    rows = np.ones((len(vary(1.0)), 1))
    if not np.ptp(vary(1.0)) or np.count_nonzero(polynomial) < 2:
        return rows * polynomial
    core = np.trim_zeros(np.array(polynomial))
    for root in np.roots(core):
        time = vary(1.0) / abs(root)
        if root.imag < 0:
            continue
        lag = -root.real / abs(root) * time
        factor = [time**2, 2 * lag * vary(1.0), 1.0] if root.imag else [lag, 1.0]
        parts = (
            np.pad(rows * np.reshape(term, (-1, 1)), ((0, 0), (n, len(factor) - 1 - n)))
            for n, term in enumerate(factor)
        )
        rows = np.sum(list(parts), axis=0)
    ends = np.flatnonzero(polynomial)[[0, -1]]
    return np.pad(core[-1] * rows, ((0, 0), (ends[0], len(polynomial) - 1 - ends[1])))


def response_time(rig: Rig, system: Linear, name: str, distance: float) -> float:
    """How long half of each output's range takes to move an input that far, or 63% of the way."""
    times, each = _step_responses(rig, system, name)
    moved = each.sum(axis=1)
    return float(times[np.argmax(moved >= min(distance, 0.63 * moved.max()))])


def strongest_output(rig: Rig, name: str, seconds: float) -> str | None:
    """The output that moves an input most in that time, if the dynamics are linear."""
    if rig.dynamics is None or rig.dynamics.function:
        return None
    moved = step_sizes(rig, linear(rig, rig.dynamics), name, seconds)
    return list(rig.outputs)[int(np.argmax(moved))]


def step_sizes(rig: Rig, system: Linear, name: str, seconds: float) -> Vector:
    """The furthest that half of each output's range moves an input in that time."""
    times, each = _step_responses(rig, system, name)
    furthest = each[times <= max(seconds, times[0])].max(axis=0)
    outputs = [output for output, _ in channels(rig)]
    return np.bincount(outputs, furthest, len(rig.outputs)).astype(np.float64)


def _step_responses(rig: Rig, system: Linear, name: str) -> tuple[Vector, Matrix]:
    """How far an input has moved at some times, with a column for a step on each channel."""
    n, times = (
        system.states,
        rig.period * np.r_[np.geomspace(1, 1e5, 121), np.geomspace(1e5, 1e8, 73)[1:]],
    )
    row = system.matrix[0, n + list(rig.inputs).index(name)]
    halves = [np.ptp(output.range) / 2 for output in rig.outputs.values()]
    with np.errstate(all="ignore"):
        moved = row[:n] @ system.held(times)[:, :, n:] + row[n:]
        moved = np.abs(moved * [halves[output] for output, _ in channels(rig)])
    return times, np.nan_to_num(moved, nan=np.inf, posinf=np.inf)


def is_stable(rig: Rig) -> bool:
    """Whether the plant is known to come to rest under any steady drive."""
    if rig.dynamics is None or rig.dynamics.function:
        return False
    return linear(rig, rig.dynamics).growth * rig.period < -1e-7
