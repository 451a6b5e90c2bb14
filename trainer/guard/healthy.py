"""Simulated runs of a rig that is not broken, but is as far from its description as is allowed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from inkloop.base.arrays import Integers, Matrix
from inkloop.base.seeds import TRAINING_SEEDS
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import (
    RUNNING,
    CompiledKernel,
    Kernel,
    Pointer,
    at,
    call,
    uniform,
)
from inkloop.trainer.rigs.linear import is_stable
from inkloop.trainer.rigs.plant import STRETCHES, Schedule, largest_load
from inkloop.trainer.rigs.problem import TRAINING_STRETCH, ControlProblem
from inkloop.trainer.rigs.schema import Actuator, Rig, Sensor
from inkloop.trainer.rollout import trace

SPREAD, MORE_SPREAD = 0.2, 0.1
"""The least that parameters are off by, and how much more than the description says."""
LOADS, PUSHES, NOISE = 3.0, 1.5, 1.25
"""Times the description's."""
WIDENING = 3.0
"""So two draws in three are at an extreme."""
EPISODES, STEPS = (16, 160), 250_000
"""The fewest and the most episodes with each kind of sensor, and the steps that they may take."""
EXCITATION, GENTLE_EXCITATION = 0.6, 0.25
"""The most that is added to a drive, as a share of its range: on a stable plant, and on others."""
UNKNOWN_COUNTS = 1024
"""A sensor whose counts are not stated may resolve no more than this many in its range."""


@dataclass(frozen=True, eq=False)
class Runs:
    """A row for each step of some episodes, one after another."""

    readings: Matrix
    """In counts. They do not wrap."""
    drives: Matrix
    """In counts beyond the dead band, from the safe value."""
    ages: Integers
    """The steps since the episode began."""
    quiet: Integers
    """Whether the episode's sensors have no noise, and so stay still for longest."""

    def sampled(self, every: int) -> "Runs":
        """One step in `every`, each with the mean drive of the steps that led to it."""
        kept = np.flatnonzero(self.ages % every == 0)
        before = np.cumsum(self.drives, axis=0) - self.drives
        means = np.diff(before[kept], axis=0, prepend=0) / every * (self.ages[kept, None] > 0)
        return Runs(self.readings[kept], means, self.ages[kept] // every, self.quiet[kept])


def healthy_runs(problem: ControlProblem, controller: FloatController, steps: float) -> Runs:
    """Under the controller, with test signals added in some episodes, as `record` adds them."""
    rig, chain = problem.rig, controller.chain
    stretch = math.ceil(TRAINING_STRETCH * problem.settle / chain.interval)
    count = int(np.clip(min(steps / 2, STEPS) / (STRETCHES * stretch), *EPISODES))
    share = EXCITATION if is_stable(rig) else GENTLE_EXCITATION
    kernel = _excited(control_kernel(controller), chain.outputs, share, stretch / 3)
    parts = []
    for quiet in (True, False):
        simulator = replace(problem.simulator, rig=_extreme(rig, quiet), widening=WIDENING)
        simulator = replace(simulator, dynamics=simulator.rig.dynamics or simulator.dynamics)
        plant = simulator.plant(Schedule(chain.every, stretch))
        seen = trace(plant, kernel, TRAINING_SEEDS[0] + count * quiet + np.arange(count))
        ages = np.concatenate([np.arange(length) for length in seen.outcomes.steps])
        readings = [_readings(s, seen.readings[:, i], ages) for i, s in enumerate(chain.inputs)]
        drives = [
            _drives(signal, rig.outputs[signal.name], seen.actions[:, o])
            for o, signal in enumerate(chain.outputs)
        ]
        parts.append((np.column_stack(readings), np.column_stack(drives), ages, 0 * ages + quiet))
    return Runs(*map(np.concatenate, zip(*parts, strict=True)))


def coarseness(sensor: Sensor) -> float:
    """The smallest change that it can be trusted to show."""
    signal = sensor.signal("input")
    unknown = not (sensor.counts or sensor.per_count or sensor.resolution)
    step = max(abs(signal.resolution), sensor.resolution)
    return max(step, 2 * signal.half_width / UNKNOWN_COUNTS, 3 * sensor.noise) if unknown else step


def dead_counts(signal: Signal, actuator: Actuator) -> tuple[int, int]:
    """The middle and the half-width of the dead band, and if there is none, the safe value."""
    band = round(actuator.dead_band / abs(signal.resolution))
    return round(signal.to_counts(0.0 if band else signal.safe)), band


def _extreme(rig: Rig, quiet: bool) -> Rig:
    def wider(spread: float) -> float:
        return min(2 * spread, spread + MORE_SPREAD, 0.9)

    def sensed(sensor: Sensor) -> Sensor:
        step = coarseness(sensor)
        noisy = {"noise": math.hypot(NOISE * sensor.noise, step / 4)}
        return sensor.model_copy(update={"noise": 0.0, "resolution": step} if quiet else noisy)

    assert rig.dynamics is not None
    parameters = {
        name: each.model_copy(update={"spread": each.spread and wider(each.spread)})
        for name, each in rig.dynamics.parameters.items()
    }
    states = {
        name: state.model_copy(update={"push": PUSHES * state.push})
        for name, state in rig.dynamics.states.items()
    }
    changes = {
        "spread": max(SPREAD, wider(rig.spread)),
        "inputs": {name: sensed(sensor) for name, sensor in rig.inputs.items()},
        "outputs": {
            name: actuator.model_copy(update={"load": LOADS * largest_load(actuator)})
            for name, actuator in rig.outputs.items()
        },
        "dynamics": rig.dynamics.model_copy(update={"parameters": parameters, "states": states}),
    }
    return rig.model_copy(update=changes)


def _readings(signal: Signal, values: Matrix, ages: Integers) -> Matrix:
    counts = np.rint(signal.to_counts(0.0) + values / signal.resolution)
    if signal.wraps and not signal.per_count:
        counts = np.unwrap(counts, period=round(2 * signal.half_width / abs(signal.resolution)))
    if signal.wraps or signal.per_count:
        return np.asarray(counts - counts[np.arange(len(ages)) - ages])
    return np.asarray(counts.clip(*sorted(signal.count_range)))


def _drives(signal: Signal, actuator: Actuator, actions: Matrix) -> Matrix:
    middle, band = dead_counts(signal, actuator)
    values = np.append(actions.clip(signal.low, signal.high), signal.safe)
    counts = np.rint(signal.to_counts(0.0) + values / signal.resolution) - middle
    counts -= counts.clip(-band, band)
    return np.asarray(counts[:-1] - counts[-1])


INNER, INNER_MEMORY, OUTPUTS, HOLD, AMPLITUDES = range(5)


def _excited(inner: Kernel, outputs: Sequence[Signal], share: float, hold: float) -> Kernel:
    amplitudes = [2 * signal.half_width * share for signal in outputs]
    header = [inner.code.address, inner.memory, len(outputs), hold]
    data = np.concatenate([header, amplitudes, inner.data])
    return Kernel(_excite, data, inner.memory + 1 + 2 * len(outputs), (inner,))


@CompiledKernel
def _excite(data: Pointer, state: Pointer, readings: Pointer, drives: Pointer) -> int:
    """Half of the episodes have no test signal. Levels last from a 30th of HOLD to all of it."""
    outputs, own = int(data[OUTPUTS]), at(state, int(data[INNER_MEMORY]))
    call(int(data[INNER]), at(data, AMPLITUDES + outputs), state, readings, drives)
    own[0] = own[0] or uniform(state, -1.0, 1.0)
    for o in range(outputs if own[0] > 0 else 0):
        level = at(own, 1 + 2 * o)
        if level[1] <= 0:
            level[0] = own[0] * data[AMPLITUDES + o] * uniform(state, -1.0, 1.0)
            level[1] = data[HOLD] * 30.0 ** uniform(state, -1.0, 0.0)
        level[1] -= 1
        drives[o] += level[0]
    return RUNNING
