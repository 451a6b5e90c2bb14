"""Bounded least squares over named unknowns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.optimize import least_squares

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.identify.recording import Recording
from inkloop.trainer.identify.statistics import EXACT, simplest

Key: TypeAlias = tuple[str | int, ...]
Values: TypeAlias = dict[Key, float]
Errors: TypeAlias = Callable[[Values], Matrix]
"""A column for each sensor, as shares of its spread."""


@dataclass(frozen=True)
class Free:
    """An unknown's bounds, and the size of a large change in it."""

    low: float
    high: float
    scale: float = 1.0


Unknowns: TypeAlias = Mapping[Key, Free]


def solve(errors: Errors, start: Values, unknowns: Unknowns, rounds: int = 25) -> Values:
    """Each sensor counts by how closely the start explains it, so a noisy one counts for less."""
    if not unknowns:
        return start
    low, high, scale = np.array([(f.low, f.high, f.scale) for f in unknowns.values()]).T
    # The solver barely moves from a start that lies on a bound.
    margin = 0.01 * np.minimum(scale, high - low)
    origin = np.clip([start[key] for key in unknowns], low + margin, high - margin)
    first = errors(start)
    sizes = np.sqrt(np.mean(first**2, axis=0) + EXACT**2)

    def values(x: Vector) -> Values:
        found = np.clip(origin + (x - 1) * scale, low, high)
        return start | dict(zip(unknowns, found.tolist(), strict=True))

    found = least_squares(
        lambda x: (errors(values(x)) / sizes).ravel(),
        np.ones(len(origin)),
        bounds=(1 + (low - origin) / scale, 1 + (high - origin) / scale),
        diff_step=1e-5,
        ftol=min(1e-4, 0.1 / len(first)),
        xtol=1e-5,
        max_nfev=rounds,
    )
    return values(found.x) if 2 * found.cost <= np.sum((first / sizes) ** 2) else start


def best_of(errors: Errors, starts: Iterable[Values]) -> Values:
    return min(starts, key=lambda start: np.log(np.mean(errors(start) ** 2, axis=0) + 1e-30).sum())


def prune(
    errors: Errors, values: Values, unknowns: Unknowns, defaults: Values
) -> tuple[Values, Unknowns]:
    """Put each of these unknowns back to its default, unless the log shows that it differs."""
    for key in [key for key in defaults if key in unknowns]:
        fewer = {other: free for other, free in unknowns.items() if other != key}
        without = solve(errors, values | {key: defaults[key]}, fewer)
        # A false dead band makes a controller chatter, so these pay for two parameters.
        if simplest([(errors(without), 0), (errors(values), 2)]) == 0:
            values, unknowns = without, fewer
    return values, unknowns


def free_delay(log: Recording) -> Free:
    return Free(0.0, log.duration / 4, max(2 * log.step, log.duration / 500))


def trial_delays(log: Recording) -> list[float]:
    return [0.0, *np.geomspace(log.step, log.duration / 5, 14).tolist()]


def free_dead_bands(log: Recording) -> dict[Key, Free]:
    """A command of one size cannot tell a dead band from a smaller gain."""
    found: dict[Key, Free] = {}
    for j, command in enumerate(np.abs(log.commands.T)):
        if np.ptp(command[command > 0]) > 0.05 * command.max():
            found["dead band", j] = Free(0.0, 0.9 * command.max(), 0.2 * command.max())
    return found
