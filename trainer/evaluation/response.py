"""Step-response figures: how a controller brings a plant's first input from a start to zero."""

from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.trainer.kernel import FAILED, Kernel
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import trace

SWEEP = np.linspace(1.0, 0.3, 15)
"""Starts as shares of the nominal one. Each is tried on both sides."""
SETTLED = 0.02
HORIZONS = 2
"""A response is watched for longer than training sees it, so that slow drift shows."""


@dataclass(frozen=True)
class Figures:
    """Times are in seconds, or None if the moment never came. The rest are shares of the start."""

    rise_s: float | None
    """From 10% to 90% of the way, interpolated between samples."""
    overshoot_pct: float
    settling_s: float | None
    """When the error last came within 2%."""
    steady_error_pct: float
    """The largest error in the last tenth of the run."""


@dataclass(frozen=True)
class Response:
    """The figures from the nominal start, and the worst of each over the sweep."""

    signal: str
    unit: str
    start: float
    nominal: Figures
    worst: Figures
    starts: int
    failures: int


def figures(errors: Vector, period: float) -> Figures:
    """The figures of one response, sampled from its start onwards."""
    y = errors / errors[0]
    outside = int(np.flatnonzero(np.abs(y) > SETTLED)[-1])
    settling = None
    if outside + 1 < len(y):
        settling = period * _crossing(y, outside, float(np.copysign(SETTLED, y[outside])))
    rise = None
    if y.min() <= 0.1:
        begun, ended = (_crossing(y, int(np.argmax(y <= at)) - 1, at) for at in (0.9, 0.1))
        rise = period * (ended - begun)
    tail = y[-max(len(y) // 10, 1) :]
    return Figures(rise, 100 * max(0.0, -float(y.min())), settling, 100 * float(np.abs(tail).max()))


def sweep(plant: Plant, controller: Kernel) -> list[tuple[Vector, bool]]:
    """The first input over time from each start, nominal first, and whether the plant failed."""
    starts = np.outer(np.concatenate([SWEEP, -SWEEP]), plant.nominal_start)
    seeds = np.arange(len(starts))
    run = trace(plant, controller, seeds, starts=starts, horizon=HORIZONS * plant.horizon)
    ends = np.cumsum(run.outcomes.steps)
    return [
        (np.append(run.readings[end - steps, 0], run.next_readings[end - steps : end, 0]), failed)
        for end, steps, failed in zip(
            ends, run.outcomes.steps, (run.outcomes.status == FAILED).tolist(), strict=True
        )
    ]


def step_response(plant: Plant, controller: Kernel) -> Response | None:
    """None for a plant that declares no nominal start."""
    if not plant.nominal_start or plant.period is None:
        return None
    runs = sweep(plant, controller)
    each = [figures(errors, plant.period) for errors, _ in runs]
    worst = Figures(
        _latest([f.rise_s for f in each]),
        max(f.overshoot_pct for f in each),
        _latest([f.settling_s for f in each]),
        max(f.steady_error_pct for f in each),
    )
    signal, failures = plant.inputs[0], sum(failed for _, failed in runs)
    start = plant.nominal_start[0]
    return Response(signal.name, signal.unit, start, each[0], worst, len(runs), failures)


def _crossing(y: Vector, before: int, level: float) -> float:
    return float(before + (y[before] - level) / (y[before] - y[before + 1]))


def _latest(times: list[float | None]) -> float | None:
    return None if None in times else max(time for time in times if time is not None)
