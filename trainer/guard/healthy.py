"""Simulated runs of a rig that is not broken, but is as far from its description as is allowed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inkloop.base.arrays import Flags, Integers, Matrix, Vector
from inkloop.base.seeds import TRAINING_SEEDS
from inkloop.trainer.controller.chain_kernel import clamp
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.guard.saturation import Saturation, saturation
from inkloop.trainer.kernel import (
    RUNNING,
    CompiledKernel,
    Kernel,
    Pointer,
    at,
    call,
    compiled,
    uniform,
)
from inkloop.trainer.plants.errors import PlantError
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.plant import STRETCHES, Schedule, largest_load
from inkloop.trainer.rigs.problem import TRAINING_STRETCH, ControlProblem
from inkloop.trainer.rigs.schema import Actuator, Rig, Sensor
from inkloop.trainer.rollout import Trace, trace

SPREAD, MORE_SPREAD = 0.2, 0.1
"""The least that parameters are off by, and how much more than the description says."""
LOADS, PUSHES, NOISE = 3.0, 1.5, 1.25
"""Times the description's."""
WIDENING = 6.0
"""So five draws in six are at an extreme."""
EPISODES, STEPS = (16, 300), 300_000
"""The fewest and the most episodes with each kind of sensor, and the steps that they may take."""
GENTLE_EXCITATION = 0.5
"""The most that is added to the drive of a plant that is not stable, in halves of its range."""
ORDINARY, OVERRANGE = 20, 0.03
"""Episodes that show where readings usually go, and by what share they may pass their range."""
UNKNOWN_COUNTS = 1024
"""A sensor whose counts are not stated may resolve no more than this many in its range."""


@dataclass(frozen=True, eq=False)
class Runs:
    """A row for each step of some episodes, one after another."""

    readings: Matrix
    """In counts. They do not wrap."""
    steady: Matrix
    """The readings of one period before; once sampled, the median of those, the readings, and the
    last such median. One wrong reading cannot move that."""
    drives: Matrix
    """In counts beyond the dead band, from the safe value. The median is a period late, and so
    are these."""
    ages: Integers
    """The steps since the episode began."""
    episodes: Integers
    """An even one begins without a load."""
    quiet: Flags
    """Whether its sensors have no noise, and so stay still for longest."""

    def where(self, kept: Flags | Integers) -> "Runs":
        return Runs(*(column[kept] for column in vars(self).values()))

    def sampled(self, every: int) -> "Runs":
        """One step in `every`, each with the mean drive of the steps that led to it."""
        kept = np.flatnonzero(self.ages % every == 0)
        before, runs = np.cumsum(self.drives, axis=0) - self.drives, self.where(kept)
        means = np.diff(before[kept], axis=0, prepend=0) / every * (runs.ages[:, None] > 0)
        steady = np.empty_like(runs.readings)
        _medians(runs.readings, runs.steady, runs.ages, steady)
        return replace(runs, steady=steady, drives=means, ages=runs.ages // every)


@compiled
def _medians(readings: Matrix, earlier: Matrix, ages: Integers, out: Matrix) -> None:
    for k in range(len(ages)):
        for i in range(readings.shape[1]):
            x, before = readings[k, i], earlier[k, i]
            out[k, i] = clamp(out[k - 1, i], min(x, before), max(x, before)) if ages[k] else x


def healthy_runs(
    problem: ControlProblem, controller: FloatController, ends: Sequence[Saturation], steps: float
) -> Runs | None:
    """Under the controller, with test signals added in some episodes, as `record` adds them.

    None if the user's equations fail in most of them.
    """
    rig, chain = problem.rig, controller.chain
    stretch = math.ceil(TRAINING_STRETCH * problem.settle / chain.interval)
    growth = problem.point.system.growth
    stable = growth * problem.settle < -1e-3
    # A loop can settle long before the plant's slowest mode has.
    longer = math.ceil(
        np.clip(-2 / growth / chain.interval, stretch, 3 * stretch) if stable else stretch
    )
    kernel = _excited(control_kernel(controller), chain.outputs, stable, stretch / 3)
    parts, (low, high) = [], np.transpose([*map(_followed, chain.inputs, ends)])
    for quiet, length in ((True, stretch), (False, longer)):
        count = int(np.clip(min(steps / 2, STEPS) / (STRETCHES * length), *EPISODES))
        simulator = replace(problem.simulator, rig=_extreme(rig, quiet), widening=WIDENING)
        simulator = replace(simulator, dynamics=simulator.rig.dynamics or simulator.dynamics)
        plant = simulator.plant(Schedule(chain.every, length))
        traced = list(_traces(plant, kernel, np.arange(count), 2 * EPISODES[1] * quiet))
        if 2 * sum(len(numbers) for numbers, _ in traced) < count:
            return None
        for numbers, seen in traced:
            ages = np.concatenate([np.arange(length) for length in seen.outcomes.steps])
            columns = [_readings(s, seen.readings[:, i], ages) for i, s in enumerate(chain.inputs)]
            readings, places = np.column_stack(columns), np.arange(len(ages))
            levels = readings[places - (ages > 0)] if chain.every == 1 else readings
            drives = np.column_stack(
                [*map(_drives, chain.outputs, rig.outputs.values(), seen.actions.T)]
            )
            if chain.every == 1:
                drives = drives[places - 1] * (ages[:, None] > 0)
            episodes = np.repeat(numbers, seen.outcomes.steps)
            part = readings, levels, drives, ages, episodes, np.full(len(ages), quiet)
            values = seen.readings[:, : len(chain.inputs)]
            beyond = np.cumsum(np.any((values < low) | (values > high), axis=1))
            parts.append([column[beyond == beyond[places - ages]] for column in part])
    return Runs(*map(np.concatenate, zip(*parts, strict=True)))


def saturations(problem: ControlProblem, controller: FloatController) -> list[Saturation]:
    chain, kernel = controller.chain, control_kernel(controller)
    episodes = [
        episode
        for _, seen in _traces(problem.training(chain.every), kernel, np.arange(ORDINARY), 0)
        for episode in np.split(seen.readings, seen.outcomes.steps.cumsum()[:-1])
    ]
    return [saturation(s, [rows[:, i] for rows in episodes]) for i, s in enumerate(chain.inputs)]


def _followed(signal: Signal, saturated: Saturation) -> Vector:
    """A run is lost once a reading is beyond these."""
    endless = np.logical_or(saturated.ends, bool(signal.wraps or signal.per_count))
    margins = np.where(endless, math.inf, OVERRANGE * 2 * signal.half_width)
    return np.array([signal.low - margins[0], signal.high + margins[1]])


def _traces(
    plant: Plant, kernel: Kernel, numbers: Integers, first: int
) -> Iterator[tuple[Integers, Trace]]:
    """The equations need not hold this far from the description, so an episode may be left out."""
    try:
        yield numbers, trace(plant, kernel, TRAINING_SEEDS[0] + first + numbers)
    except PlantError:
        for half in np.array_split(numbers, 2) if len(numbers) > 1 else ():
            yield from _traces(plant, kernel, half, first)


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
    return np.asarray(counts.clip(min(signal.count_range), max(signal.count_range)))


def _drives(signal: Signal, actuator: Actuator, actions: Matrix) -> Matrix:
    middle, band = dead_counts(signal, actuator)
    values = np.append(actions.clip(signal.low, signal.high), signal.safe)
    counts = np.rint(signal.to_counts(0.0) + values / signal.resolution) - middle
    counts -= counts.clip(-band, band)
    return np.asarray(counts[:-1] - counts[-1])


INNER, INNER_MEMORY, OUTPUTS, HOLD, STABLE, RANGES = range(6)


def _excited(inner: Kernel, outputs: Sequence[Signal], stable: bool, hold: float) -> Kernel:
    ranges = [number for signal in outputs for number in (signal.centre, signal.half_width)]
    header = [inner.code.address, inner.memory, len(outputs), hold, stable]
    data = np.concatenate([header, ranges, inner.data])
    return Kernel(_excite, data, inner.memory + 1 + 2 * len(outputs), (inner,))


@CompiledKernel
def _excite(data: Pointer, state: Pointer, readings: Pointer, drives: Pointer) -> int:
    """Half of the episodes have a test signal. On a stable plant, some have no controller."""
    outputs, own = int(data[OUTPUTS]), at(state, int(data[INNER_MEMORY]))
    call(int(data[INNER]), at(data, RANGES + 2 * outputs), state, readings, drives)
    own[0] = own[0] or uniform(state, -1.0, 1.0)
    alone = data[STABLE] and own[0] > 0.6
    size = own[0] * (2.0 if data[STABLE] else GENTLE_EXCITATION)
    for o in range(outputs if own[0] > 0 else 0):
        level, centre, half_width = (
            at(own, 1 + 2 * o),
            data[RANGES + 2 * o],
            data[RANGES + 2 * o + 1],
        )
        if level[1] <= 0:
            level[0] = size * half_width * uniform(state, -1.0, 1.0)
            level[1] = data[HOLD] * 30.0 ** uniform(state, -1.0, 0.5 if alone else 0.0)
        level[1] -= 1
        drives[o] = level[0] + (centre if alone else drives[o])
    return RUNNING
