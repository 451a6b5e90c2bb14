"""Where a described plant rests with its tracked signals on target, and how it behaves there."""

import ctypes
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.kernel import ENTRY, Kernel, reraising
from inkloop.trainer.rigs.equations import Equations, nominal_values
from inkloop.trainer.rigs.linear import Linear, channels, linear
from inkloop.trainer.rigs.schema import Rig

NEWTON_STEPS, NUDGE, BALANCED, NEARLY = 30, 1e-4, 1e-6, 0.005


@dataclass(frozen=True)
class Truth:
    """Where a quantity is among the states and then the true inputs, or that it is their rate."""

    place: int
    is_rate: bool = False


@dataclass(frozen=True, eq=False)
class OperatingPoint:
    system: Linear
    """The dynamics, linearised."""
    values: Vector
    """The states, and then the inputs."""
    drives: Vector
    """What the dynamics receive, after any dead band."""
    found: bool
    """If not, there may be no equilibrium, and `system` is only a guess."""


class NominalDynamics:
    """The nominal plant as one function: from states and drives to rates and true inputs."""

    def __init__(self, rig: Rig, functions: Equations | None) -> None:
        assert rig.dynamics is not None
        self._rig, self._functions = rig, functions
        self._parameters, start, safe = nominal_values(rig, rig.dynamics)
        self._system = None if functions else linear(rig, rig.dynamics)
        self.states = self._system.states if self._system else len(start)
        rests = np.array([actuator.rest for actuator in rig.outputs.values()])
        self._start = np.r_[np.resize(np.r_[start, np.zeros(self.states)], self.states), safe]
        if self._system:
            merge = np.eye(len(safe))[[output for output, _ in channels(rig)]]
            states, drives = np.hsplit(self._system.matrix[0], [self.states])
            self._matrix = np.hstack([states, drives @ merge])
            self._offset = np.r_[np.zeros(self.states), [s.rest for s in rig.inputs.values()]]
            self._offset -= drives @ merge @ rests
            self._start[self.states :] = rests

    @property
    def start(self) -> Vector:
        """The states and the true inputs in the middle of the starts."""
        return np.append(self._start[: self.states], self._evaluate(self._start)[self.states :])

    def repeats(self, state: int, turn: float) -> bool:
        """Whether its rates are the same a turn further on in that state."""
        later = self._start + turn * (np.arange(len(self._start)) == state)
        with np.errstate(all="ignore"):
            here, there = (self._around(each)[:, : self.states] for each in (self._start, later))
            return bool(np.all(np.abs(there - here) <= 1e-3 * np.abs(here).max(axis=0)))

    def is_odd_about(self, point: OperatingPoint) -> bool:
        """Whether it behaves alike with every state and drive mirrored in that point."""
        middle = np.r_[point.values[: self.states], point.drives]
        with np.errstate(all="ignore"):
            ahead, behind = (self._around(middle, s) - self._evaluate(middle) for s in (1, -1))
            return bool(np.all(np.abs(ahead + behind) <= 0.02 * np.abs(ahead).max(axis=0)))

    def _around(self, point: Vector, sign: int = 1) -> Matrix:
        """What the dynamics give after each of some moves from there, which are always the same."""
        moves = np.random.default_rng(0).uniform(-0.3, 0.3, (8, len(point))) * (self._sizes / NUDGE)
        return np.array([self._evaluate(point + sign * move) for move in moves])

    def equilibrium(self, targets: Mapping[Truth, float]) -> OperatingPoint:
        """From the start, or else with some drive: a propeller at rest has no slope to follow."""
        found = self._solved(self._start.copy(), targets)
        low, high = np.array([actuator.range for actuator in self._rig.outputs.values()]).T
        for share in () if found.found else (0.6, 0.3, 0.9):
            point = np.r_[self._start[: self.states], low + share * (high - low)]
            if (other := self._solved(self._relaxed(point), targets)).found:
                return other
        return found

    def _relaxed(self, point: Vector) -> Vector:
        """With each state that decays by itself, such as a motor's speed, where it would settle."""
        n = self.states
        with np.errstate(all="ignore"):
            decay = np.diagonal(self._slopes(point))[:n]
            moves = np.where(decay < 0, self._evaluate(point)[:n] / decay, 0.0)
        return np.append(point[:n] - np.nan_to_num(moves, posinf=0, neginf=0), point[n:])

    def _solved(self, point: Vector, targets: Mapping[Truth, float]) -> OperatingPoint:
        """By Gauss-Newton, each step as short as it can be."""
        n = self.states
        size, wanted = len(point), np.array(list(targets.values()))
        # Into the point, followed by what the dynamics give for it.
        rows = [truth.place + size * (truth.place >= n) for truth in targets]
        if any(truth.is_rate for truth in targets):  # It does not rest, but runs at a steady speed.
            return self._at(point, self._system is not None)
        for truth, value in targets.items():
            # An input that is a state is put on target at once, as the nearest rest may be another.
            if (state := self._state_at(truth.place)) is not None:
                point[state] = value
        for _ in range(NEWTON_STEPS):
            slopes = np.vstack([np.eye(size), self._slopes(point)])
            # A state that nothing depends on may move for ever, as a wheel does at a steady speed.
            used = np.abs(slopes[[*range(size, size + n), *rows], :n]).any(axis=0)
            resting = [size + i for i in range(n) if used[i]]
            now = np.r_[point, self._evaluate(point)]
            misses = now[[*resting, *rows]] - np.r_[np.zeros(len(resting)), wanted]
            if not (np.isfinite(misses).all() and np.isfinite(slopes).all()):
                break
            jacobian = slopes[[*resting, *rows]]
            room = np.abs(jacobian) @ (np.abs(point) + self._sizes)
            if np.all(np.abs(misses) <= BALANCED * room):
                return self._at(point, True)
            point = point - _least_step(jacobian, misses)
        # An upright pole rests at π, and its target may be written as 3.14.
        if targets and np.isfinite(point).all() and (near := self._solved(point, {})).found:
            places = [truth.place for truth in targets]
            if np.all(
                np.abs(near.values[places] - wanted) <= NEARLY * np.abs(wanted) + self._sizes.max()
            ):
                return near
        return self._at(self._start, self._system is not None)

    def _state_at(self, place: int) -> int | None:
        states = list(self._rig.dynamics.states if self._rig.dynamics else ())
        if place < self.states:
            return place
        name = list(self._rig.inputs)[place - self.states]
        return states.index(name) if self._functions and name in states else None

    def _at(self, point: Vector, found: bool) -> OperatingPoint:
        n = self.states
        system = self._system or Linear(
            np.nan_to_num(self._slopes(point), posinf=0, neginf=0)[None], n
        )
        return OperatingPoint(system, np.r_[point[:n], self._evaluate(point)[n:]], point[n:], found)

    @property
    def _sizes(self) -> Vector:
        """A small change of each state and drive."""
        rig = self._rig
        names = list(rig.dynamics.states if rig.dynamics and self._functions else ())
        states = [np.ptp(rig.inputs[n].range) if n in rig.inputs else 1.0 for n in names]
        drives = [np.ptp(actuator.range) for actuator in rig.outputs.values()]
        return np.array([NUDGE * size for size in (*(states or [0.0] * self.states), *drives)])

    def _evaluate(self, point: Vector) -> Vector:
        if self._functions is None:
            return np.asarray(self._matrix @ point + self._offset)
        n, out = self.states, np.zeros(self.states + len(self._rig.inputs))
        for code, part in ((self._functions.slope, out[:n]), (self._functions.measure, out[n:])):
            arrays = self._parameters, point[:n].copy(), point[n:].copy(), part
            with reraising(Kernel(code)):
                ENTRY(code.address)(*(a.ctypes.data_as(_DOUBLES) for a in arrays))
        return out

    def _slopes(self, point: Vector) -> Matrix:
        if self._functions is None:
            return np.asarray(self._matrix)
        return _differences(self._evaluate, point, self._sizes)


_DOUBLES = ctypes.POINTER(ctypes.c_double)


def _differences(function: Callable[[Vector], Vector], point: Vector, steps: Vector) -> Matrix:
    with np.errstate(all="ignore"):
        rises = [function(point + step) - function(point - step) for step in np.diag(steps)]
        return np.asarray(np.array(rises).T / (2 * steps))


def _least_step(jacobian: Matrix, misses: Vector) -> Vector:
    """Rows and columns are in any units, so both are scaled first."""
    rows, columns = np.ones(len(jacobian)), np.ones(jacobian.shape[1])
    for _ in range(20):
        scaled = np.abs(jacobian / rows[:, None] / columns)
        rows *= np.sqrt(np.where(scaled.any(axis=1), scaled.max(axis=1, initial=0), 1.0))
        columns *= np.sqrt(np.where(scaled.any(axis=0), scaled.max(axis=0, initial=0), 1.0))
    step = np.linalg.lstsq(jacobian / rows[:, None] / columns, misses / rows, rcond=1e-9)[0]
    return np.asarray(step / columns)
