"""Running a description over a log: freely, or restarted from what was read until then."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.identify import kernels
from inkloop.trainer.identify.recording import Recording
from inkloop.trainer.identify.solver import Free, Unknowns, Values, solve
from inkloop.trainer.identify.statistics import memory, simplest
from inkloop.trainer.kernel import Kernel, reraising
from inkloop.trainer.rigs.equations import Equations
from inkloop.trainer.rigs.linear import channels, linear
from inkloop.trainer.rigs.schema import Dynamics, Rig

SHORTEST = 5
"""The least horizon, in rows."""
PROCESS_NOISES = 0.01, 0.1, 1.0, 10.0
"""Disturbances for the filter to expect, as shares of a drive's spread."""
FAR = 1e3
"""A run that diverges is held this many spreads from the readings."""


@dataclass(frozen=True, eq=False)
class CandidateModel:
    """A description, and how it meets the log that it was fitted to."""

    rig: Rig
    functions: Equations | None = None
    start: Vector | None = None
    """The first state, if it was fitted."""
    moving: bool = False
    """Whether the first commands were already acting when the log began."""
    horizon: int | None = None
    """The most rows that it can be simulated for, if it is unstable."""


@dataclass(frozen=True, eq=False)
class Simulation:
    candidate: CandidateModel
    log: Recording

    def free(self) -> Matrix:
        """The readings that the commands alone predict."""
        return self._forecast(self.start[None], len(self.log))

    def restarted(self, horizon: int, process_noise: float) -> Matrix:
        """Every `horizon` rows, take the state from the readings up to that row."""
        log, sensors = self.log, self.candidate.rig.inputs.values()
        states = np.tile(self.start, (len(log), 1))
        seen = log.readings - self._rests
        for i, sensor in enumerate(sensors):
            if late := sensor.delay + sensor.lag:
                seen[:, i] = np.interp(log.times + late, log.times, seen[:, i])
        initial_std = np.concatenate(
            [self.initial_std, process_noise * self._arguments[3].std(axis=0)]
        )
        with reraising(*self._codes):
            kernels.observe(
                *self._arguments, np.ascontiguousarray(seen), log.noise, initial_std, states
            )
        return self._forecast(states[::horizon].copy(), horizon)

    def errors(self, horizon: int | None = None, process_noise: float = 0.0) -> Matrix:
        """As shares of each spread. The first horizon is left out: its state is only a guess."""
        found = self.restarted(horizon, process_noise) if horizon else self.free()
        return ((self.log.readings - found) / self.log.spreads)[horizon + 1 if horizon else 0 :]

    def process_noise(self, horizon: int) -> float:
        return min(
            PROCESS_NOISES, key=lambda s: np.log(self.errors(horizon, s).var(axis=0) + 1e-30).sum()
        )

    @cached_property
    def start(self) -> Vector:
        """If none was fitted, a state that a sensor is named for starts at its first reading."""
        if self.candidate.start is not None:
            return self.candidate.start
        states = {name: sum(state.start) / 2 for name, state in self._dynamics.states.items()}
        first = dict(zip(self.log.sensors, self.log.readings[0] - self._rests, strict=True))
        named = [first.get(name, value) for name, value in states.items()]
        return np.array(named) if named else np.zeros(self._arguments[0][3].shape[1])

    @cached_property
    def initial_std(self) -> Vector:
        """How far off each state's start may be."""
        spreads = dict(zip(self.log.sensors, self.log.spreads, strict=True))
        named = [spreads.get(name, 1.0) for name in self._dynamics.states]
        return np.array(named) if named else np.zeros(len(self.start))

    @property
    def _dynamics(self) -> Dynamics:
        assert self.candidate.rig.dynamics is not None
        return self.candidate.rig.dynamics

    @property
    def _rests(self) -> Vector:
        rests = np.array([sensor.rest for sensor in self.candidate.rig.inputs.values()])
        return np.zeros_like(rests) if self.candidate.functions else rests

    @property
    def _codes(self) -> list[Kernel]:
        functions = self.candidate.functions
        return [Kernel(functions.slope), Kernel(functions.measure)] if functions else []

    @cached_property
    def _arguments(self) -> tuple[kernels.Packed, np.ndarray, Vector, Matrix, Matrix]:
        log, dynamics, moving = self.log, self._dynamics, self.candidate.moving
        rig, functions = self.candidate.rig, self.candidate.functions
        lengths, which = log.rounded_gaps
        plant: kernels.Packed
        if functions:
            values = np.array([[*(each.value for each in dynamics.parameters.values()), 0.0]])
            substeps = dynamics.substeps * math.ceil(min(log.step / rig.period, 100) - 0.1) or 1
            addresses = functions.slope.address, functions.measure.address
            plant = *addresses, substeps, np.zeros((1, 1, 1)), values
        else:
            system = linear(rig, dynamics)
            steps = np.ascontiguousarray(system.held(lengths))
            plant = 0, 0, 0, steps, system.matrix[0, system.states :].copy()
        drives, friction = [], []
        for j, delay in channels(rig):
            actuator = list(rig.outputs.values())[j]
            drive = log.drive(j, actuator.dead_band, 0.0 if functions else actuator.rest)
            if actuator.lag:
                kernels.lag(drive, actuator.lag / log.gaps, drive[0] * moving)
            drives.append(log.delayed(drive, delay, moving))
            opposed = (
                list(dynamics.states).index(actuator.against or "") if actuator.friction else 0
            )
            friction.append([actuator.friction, float(opposed)])
        return plant, which, log.gaps, np.column_stack(drives), np.array(friction)

    def _forecast(self, states: Matrix, horizon: int) -> Matrix:
        log, found = self.log, np.zeros(self.log.readings.shape)
        with reraising(*self._codes):
            kernels.forecast(*self._arguments, states, horizon, found)
        reach = FAR * log.spreads
        found = np.nan_to_num(found + self._rests, nan=1e300)
        found = np.clip(found, log.readings[0] - reach, log.readings[0] + reach)
        for i, sensor in enumerate(self.candidate.rig.inputs.values()):
            if sensor.lag:
                # A lag's mean over a step centred on a row is its value there.
                column = found[:, i].copy()
                kernels.lag(column, sensor.lag / np.append(log.gaps, log.step), column[0])
                found[:, i] = column
            if sensor.delay:
                found[:, i] = np.interp(log.times - sensor.delay, log.times, found[:, i])
        return found


def started(candidate: CandidateModel, log: Recording) -> CandidateModel:
    """The candidate from rest, or from a fitted state if these rows show that it was moving."""
    resting = Simulation(replace(candidate, start=None, moving=False), log)

    def moving(values: Values) -> CandidateModel:
        return replace(candidate, start=np.array(list(values.values())), moving=True)

    def errors(values: Values) -> Matrix:
        return Simulation(moving(values), log).errors()

    guess: Values = {("start", i): x for i, x in enumerate(resting.start)}
    scales = np.where(resting.initial_std, resting.initial_std, log.spreads.max())
    unknowns: Unknowns = {k: Free(-np.inf, np.inf, s) for k, s in zip(guess, scales, strict=True)}
    found = solve(errors, guess, unknowns, 15)
    keep = simplest([(resting.errors(), 0), (errors(found), len(found))])
    return moving(found) if keep else resting.candidate


def usual_horizon(log: Recording) -> int:
    """Long enough for the quickest reading to change, so that standing still scores nothing."""
    return max(SHORTEST, min(*map(memory, log.readings.T), len(log) // 15))
