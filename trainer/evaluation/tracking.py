"""How a described plant's tracked signals answered each step of a set point or a load."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.trainer.evaluation.record import Tracking
from inkloop.trainer.evaluation.response import figures
from inkloop.trainer.kernel import Kernel
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.goal import Watched
from inkloop.trainer.rigs.plant import STRETCHES
from inkloop.trainer.rigs.simulation import HELD_FROM
from inkloop.trainer.rollout import Trace, trace

TRACED = 4, 40
"""The bounds on the number of episodes that are traced."""
LARGE_STEP = 5
"""In tolerances. A smaller step has no rise or overshoot to speak of."""


@dataclass(frozen=True, eq=False)
class Stretch:
    """One signal's true values, from a step of the set points or the loads until the next."""

    signal: Watched
    is_load: bool
    errors: Vector
    values: Vector
    drives: Matrix
    interval: float
    step: float
    """The error just before the controller could answer."""

    @property
    def settling(self) -> float:
        """The seconds until it was within its tolerance for good."""
        outside = np.flatnonzero(np.abs(self.errors) > self.signal.tolerance)
        return float(outside.max(initial=-1) + 1) * self.interval

    @property
    def held(self) -> slice:
        return slice(int(HELD_FROM * len(self.errors)), None)

    @property
    def is_held(self) -> bool:
        return bool(self.settling <= self.held.start * self.interval)


def steady_error(parts: Sequence[Stretch]) -> float:
    """The largest error at any time when the signal should have been held."""
    return max(float(np.abs(part.errors[part.held]).max()) for part in parts)


def trace_some(plant: Plant, controller: Kernel, seeds: Integers, steps: int) -> Trace:
    """The first episodes, as many as fit in about that many steps."""
    count = min(max(steps // plant.horizon, TRACED[0]), TRACED[1 if plant.compiled else 0])
    return trace(plant, controller, seeds[:count])


def stretches(seen: Trace, plant: Plant, tracked: Sequence[Watched]) -> Iterator[Stretch]:
    """Those that were not cut short."""
    length, first = plant.horizon // STRETCHES, 0
    for steps in seen.outcomes.steps.tolist():
        for number in range(steps // length):
            rows = slice(first + number * length, first + (number + 1) * length)
            for g, signal in enumerate(tracked):
                errors, values = seen.truths[rows, 1 + 2 * g], seen.truths[rows, 2 + 2 * g]
                known = number and not signal.turn
                moved = values[0] - seen.truths[rows.start - 1, 2 + 2 * g] if known else 0.0
                drives, interval = seen.actions[rows], plant.period or 1.0
                yield Stretch(
                    signal, number % 2 == 1, errors, values, drives, interval, errors[0] + moved
                )
        first += steps


def tracking(seen: Trace, plant: Plant, tracked: Sequence[Watched]) -> tuple[Tracking, ...]:
    parts = list(stretches(seen, plant, tracked))
    return tuple(_summary(s, [part for part in parts if part.signal is s]) for s in tracked)


def _summary(signal: Watched, parts: list[Stretch]) -> Tracking:
    named = signal.name, signal.unit, signal.tolerance
    if not parts:
        return Tracking(*named)
    steps = [p for p in parts if not p.is_load and abs(p.step) > LARGE_STEP * signal.tolerance]
    # A swing from the far side of a circle may go either way, so it has no rise or overshoot.
    opposite = signal.turn and signal.set_point is None and signal.scale > 0.45 * signal.turn
    direct = [] if opposite else steps
    each = [figures(np.r_[part.step, part.errors], part.interval) for part in direct]
    rises = [np.inf if found.rise_s is None else found.rise_s for found in each]
    past = [f.overshoot_pct / 100 * abs(p.step) for f, p in zip(each, direct, strict=True)]
    times = [part.settling if part.is_held else np.inf for part in steps or parts]
    steady = steady_error(parts)
    return Tracking(
        *named, _median(rises), _median(past), _median(times), steady, max(past, default=None)
    )


def _median(values: list[float]) -> float | None:
    return float(median(values)) if values and np.isfinite(median(values)) else None
