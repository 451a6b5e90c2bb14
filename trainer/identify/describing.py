"""From fitted dynamics to a whole description, with what the log shows of everything else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.identify.recording import Recording
from inkloop.trainer.identify.statistics import noise
from inkloop.trainer.rigs.linear import channels, linear, response_time
from inkloop.trainer.rigs.schema import Dynamics, Rig, SetPoint

HEADROOM = 0.6
"""The share of an actuator's range that set points may need. Loads and spread take the rest."""
FINEST, LONGEST_DELAY = 200, 2000
"""The most periods in a response time and in two delays, where the period is ours to choose."""


@dataclass(frozen=True, eq=False)
class Ends:
    """What a fit found for each sensor and for each actuator."""

    sensor_rests: Sequence[float]
    errors: Matrix
    delays: Sequence[float]
    dead_bands: Sequence[float]
    rests: Sequence[float]


def rounded(value: float, digits: int = 6) -> float:
    return float(f"{value:.{digits}g}")


def describe(log: Recording, base: Rig | None, dynamics: Dynamics, ends: Ends) -> Rig:
    """Fitted linear dynamics hold every lag, delay and friction, so those of `base` are dropped."""
    content: dict[str, Any] = base.model_dump() if base else {"inputs": {}, "outputs": {}}
    for i, name in enumerate(log.sensors):
        readings, rest = log.readings[:, i], ends.sensor_rests[i]
        usual = {"unit": log.units[name], "range": _padded(np.append(readings, rest))}
        sensor = content["inputs"].setdefault(name, usual)
        if not dynamics.function:
            sensor |= {"rest": rounded(rest, 8), "delay": 0.0, "lag": 0.0}
        if not any(sensor.get(key) for key in ("resolution", "counts", "per_count")):
            sensor["resolution"] = _resolution(readings)
        step = base.inputs[name].signal(name).resolution if base else 0.0
        # The simulation rounds readings itself, which adds this much.
        rounding = max(abs(step), sensor["resolution"]) ** 2 / 12
        seen = math.sqrt(max(min(noise(ends.errors[:, i]), noise(readings)) ** 2 - rounding, 0.0))
        sensor["noise"] = sensor.get("noise") or rounded(seen, 2)
    for j, name in enumerate(log.actuators):
        low, high = float(log.commands[:, j].min()), float(log.commands[:, j].max())
        span = (min(low, 0.0), max(high, 0.0)) if ends.dead_bands[j] else (low, high)
        actuator = content["outputs"].setdefault(name, {"unit": log.units[name], "range": span})
        actuator |= {"delay": rounded(ends.delays[j]), "dead_band": rounded(ends.dead_bands[j], 4)}
        if not dynamics.function:
            actuator |= {"rest": rounded(ends.rests[j], 8), "lag": 0.0, "friction": 0.0}
            actuator["against"] = None
    longest = max([*ends.delays, *(path.delay for path in dynamics.transfer)])
    content.setdefault("period", rounded(max(log.step, 2 * longest / LONGEST_DELAY), 3))
    return Rig.model_validate(content | {"dynamics": dynamics})


def complete(rig: Rig, log: Recording, base: Rig | None) -> Rig:
    """Add what training needs, and the user has not said: a period and set points."""
    dynamics = rig.dynamics
    assert dynamics is not None
    if dynamics.function:
        return rig
    changes: dict[str, Any] = {}
    if not rig.set_points and not rig.goal.track:
        changes["set_points"] = _set_points(rig, log)
    if base is None:
        spans = zip(log.sensors, np.ptp(log.readings, axis=0), strict=True)
        quickest = min(
            response_time(rig, linear(rig, dynamics), name, span / 2) for name, span in spans
        )
        changes["period"] = max(rig.period, rounded(quickest / FINEST, 1))
    return rig.model_copy(update=changes)


def steady_gains(rig: Rig, seconds: float) -> Matrix:
    """Of each sensor to each actuator, for changes that take so long. An integrator's is large."""
    assert rig.dynamics is not None
    system = linear(rig, rig.dynamics)
    n, matrix = system.states, system.matrix[0]
    states = np.linalg.solve(np.eye(n) / seconds - matrix[:n, :n], matrix[:n, n:])
    merge = np.eye(len(rig.outputs))[[output for output, _ in channels(rig)]]
    return np.asarray((matrix[n:, :n] @ states + matrix[n:, n:]) @ merge)


def drive_ranges(rig: Rig) -> Matrix:
    """The least and the most that each actuator can give linear dynamics."""
    return np.array(
        [
            np.subtract(a.range, np.clip(a.range, -a.dead_band, a.dead_band)) - a.rest
            for a in rig.outputs.values()
        ]
    )


def _set_points(rig: Rig, log: Recording) -> dict[str, SetPoint]:
    """One for each actuator, within what the log visited and the actuators can hold together."""
    drives, gains = drive_ranges(rig), steady_gains(rig, 100 * log.duration)
    middle, half = drives.mean(axis=1), np.ptp(drives, axis=1) / 2
    effects = gains * half / log.spreads[:, None]
    chosen: list[int] = []
    for _ in range(min(gains.shape)):
        sizes = np.linalg.norm(effects, axis=1)
        if chosen and sizes.max() < 0.05:
            break
        # A rate cannot be held anywhere but at zero, while its integral can be held anywhere.
        chosen.append(int(np.argmax(sizes >= 0.1 * sizes.max())))
        along = effects[chosen[-1]] / sizes[chosen[-1]]
        effects = effects - np.outer(effects @ along, along)
    rests = np.array([sensor.rest for sensor in rig.inputs.values()])[chosen]
    limits = np.array([s.valid or s.range for s in rig.inputs.values()])[chosen]
    ranges = np.array([s.range for s in rig.inputs.values()])[chosen]
    low = np.max([log.readings.min(axis=0)[chosen], limits[:, 0], ranges[:, 0]], axis=0)
    high = np.min([log.readings.max(axis=0)[chosen], limits[:, 1], ranges[:, 1]], axis=0)
    inverse, centre, reach = np.linalg.pinv(gains[chosen]), (low + high) / 2, 0.35 * (high - low)
    for _ in range(20):
        needed = np.abs(inverse @ (centre - rests) - middle) + np.abs(inverse) @ reach
        # An integrator holds anywhere at its rest, wherever in the range that lies.
        if np.all(needed <= HEADROOM * half) or np.all(np.abs(inverse) @ reach < 0.02 * half):
            break
        reach = 0.9 * reach
        easiest = np.clip(rests + gains[chosen] @ middle, low + reach, high - reach)
        centre = (centre + easiest) / 2
    return {
        log.sensors[i]: SetPoint(range=_tidy(at - by, at + by))
        for i, at, by in sorted(zip(chosen, centre, reach, strict=True))
    }


def _padded(readings: Vector) -> tuple[float, float]:
    margin = np.ptp(readings) / 2
    return _tidy(readings.min() - margin, readings.max() + margin)


def _tidy(low: float, high: float) -> tuple[float, float]:
    places = 1 - math.floor(math.log10(high - low))
    return round(float(low), places), round(float(high), places)


def _resolution(readings: Vector) -> float:
    """The step between levels, if nearly all that occur are a whole number of steps apart."""
    gaps = np.diff(np.sort(readings))
    gaps = gaps[gaps > 0]
    step = float(np.median(gaps[gaps < 1.5 * gaps.min()]))
    whole = np.abs(gaps / step - np.rint(gaps / step)) < 0.2
    plausible = len(gaps) >= 8 and whole.mean() > 0.95 and step > np.ptp(readings) / 2**14
    return rounded(step, 4) if plausible else 0.0
