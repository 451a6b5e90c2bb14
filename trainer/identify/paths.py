"""Paths from actuators to a sensor: their shapes, and their errors over a whole log.

Numerators and offsets enter linearly, so the search is over the rest (variable projection).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.identify.kernels import respond
from inkloop.trainer.identify.recording import Recording
from inkloop.trainer.identify.solver import (
    Free,
    Key,
    Values,
    free_delay,
    solve,
)
from inkloop.trainer.identify.statistics import is_noise, regress, simplest
from inkloop.trainer.rigs.linear import Linear


@dataclass(frozen=True)
class Shape:
    """A denominator's factors: s, Ts + 1, and a pair T²s² + 2ζTs + 1 that may ring or not."""

    integrators: int = 0
    lags: int = 0
    pair: bool = False
    zeros: int = 0

    @property
    def order(self) -> int:
        return self.integrators + self.lags + 2 * self.pair


USUAL = Shape(lags=1), Shape(1), Shape(1, lags=1), Shape(pair=True), Shape(2)
RICH = (
    Shape(2, lags=1),
    Shape(pair=True, zeros=1),
    Shape(lags=1, pair=True),
    Shape(1, pair=True),
    Shape(lags=1, pair=True, zeros=2),
    Shape(1, pair=True, zeros=2),
)
"""Worth trying only while the errors still have a pattern."""
LAGS = "lag", "second lag", "third lag"
SETTLING = 0.5
"""A modest lag's longest, as a share of the log."""
FEW_STEPS = 10
ENOUGH = 0.05
"""A log of few steps has so few features that a flexible model can follow its draughts and
drifts. There, a plain model within this share of the spread stands, unless a slightly larger one
leaves nothing but noise."""


@dataclass(frozen=True, eq=False)
class Response:
    """The paths to one sensor."""

    sensor: int
    paths: dict[int, Shape]
    """By actuator."""
    moving: bool
    modest: bool = False
    """Whether they are lags short enough to settle in the log, behind one delay."""

    def key(self, kind: str, source: int) -> Key:
        return kind, self.sensor, 0 if self.modest and kind == "delay" else source

    @property
    def size(self) -> int:
        return (1 if self.modest else len(self.paths)) + sum(
            1 + s.lags + 2 * s.pair + s.zeros + bool(s.integrators) + self.moving * s.order
            for s in self.paths.values()
        )

    def among(self, shapes: Sequence[Shape]) -> bool:
        return all(shape in shapes for shape in self.paths.values())


class Fitter:
    """Holds a log, and the last few paths simulated over it: most trials change only one."""

    def __init__(self, log: Recording) -> None:
        self.log = log
        self.sparse = int(np.count_nonzero(np.diff(log.commands, axis=0), axis=0).min()) < FEW_STEPS
        self._path = lru_cache(2 * len(log.actuators) * len(log.sensors))(self._simulate)

    def _simulate(
        self,
        below: tuple[float, ...],
        zeros: int,
        j: int,
        actuator: tuple[float, float, float],
        moving: bool,
    ) -> Matrix:
        """The responses of 1/D, s/D and so on, and then any free responses. Time is in steps."""
        log, n, (dead_band, rest, delay) = self.log, len(below) - 1, actuator
        matrix = np.eye(n, n + 1, 1)
        matrix[-1, :n] = -np.array(below[:0:-1]) / below[0]
        lengths, which = log.rounded_gaps
        steps = np.ascontiguousarray(Linear(matrix[None], n).held(lengths / log.step))
        found = np.empty((zeros + 1 + n * moving, len(log)))
        drive = log.delayed(log.drive(j, dead_band, rest), delay, moving)
        respond(steps, which, drive, -1, found[: zeros + 1])
        for state in range(n * moving):
            respond(steps, which, 0 * drive, state, found[zeros + 1 + state :][:1])
        return found

    def project(self, response: Response, values: Values) -> tuple[Vector, Vector]:
        """The errors, and the weights: the sensor's rest, and then each path's."""
        i, log, rows = response.sensor, self.log, [np.ones((1, len(self.log)))]
        for j, shape in response.paths.items():
            below = denominator(response, j, values, log.step)
            actuator = values["dead band", j], values["rest", j], values[response.key("delay", j)]
            rows.append(self._path(below, shape.zeros, j, actuator, response.moving))
        columns, offset = np.vstack(rows).T, log.readings[0, i]
        weights = regress(log.readings[:, i] - offset, columns)
        weights[0] += offset
        return (log.readings[:, i] - columns @ weights) / log.spreads[i], weights

    def errors(self, responses: Sequence[Response], values: Values) -> Matrix:
        return np.column_stack([self.project(each, values)[0] for each in responses])

    def unknowns(self, responses: Sequence[Response], shared: dict[Key, Free]) -> dict[Key, Free]:
        """Times and damping are logarithms. A drive's rest only shows through an integrator."""
        log = self.log
        found: dict[Key, Free] = {}
        for each in responses:
            longest = log.duration * (SETTLING if each.modest else 3)
            time = Free(math.log(log.step / 10), math.log(longest))
            for j, shape in each.paths.items():
                own: dict[Key, Free] = {each.key("delay", j): free_delay(log)}
                own |= {each.key(kind, j): time for kind in LAGS[: shape.lags]}
                if shape.pair:
                    own[each.key("pair", j)] = time
                    own[each.key("damping", j)] = Free(math.log(0.005), math.log(30))
                keys = [("dead band", j), *[("rest", j)] * bool(shape.integrators)]
                found |= own | {key: shared[key] for key in keys if key in shared}
        return found

    def solve(
        self, responses: Sequence[Response], start: Values, shared: dict[Key, Free], rounds: int
    ) -> Values:
        unknowns = self.unknowns(responses, shared)
        return solve(lambda values: self.errors(responses, values), start, unknowns, rounds)

    def choose(self, fits: Sequence[tuple[Response, Values]]) -> tuple[Response, Values]:
        scored = [(self.errors([each], values), each.size) for each, values in fits]
        allowed = list(range(len(fits)))
        plain = [n for n in allowed if self.sparse and self._is_plain(fits[n][0])]
        if plain:
            errors, size = scored[plain[simplest([scored[n] for n in plain])]]
            allowed = [
                n
                for n, (left, larger) in enumerate(scored)
                if n in plain
                or errors.std() > ENOUGH * (1 + fits[n][0].among(RICH))
                or (larger <= size + 2 and is_noise(left))
            ]
        return fits[allowed[simplest([scored[n] for n in allowed])]]

    def _is_plain(self, response: Response) -> bool:
        """Under a one-sided drive, an integrator and its rest can pass for any slow lag."""
        commands = self.log.commands
        integrates = response.among([s for s in USUAL if s.integrators]) and commands.min() < 0
        return bool((response.modest or integrates) and (commands[0].any() or not response.moving))


def denominator(response: Response, j: int, values: Values, unit: float) -> tuple[float, ...]:
    """With time in that unit."""
    shape, below = response.paths[j], [1.0]
    if shape.pair:
        time = math.exp(values[response.key("pair", j)]) / unit
        below = [time**2, 2 * math.exp(values[response.key("damping", j)]) * time, 1.0]
    for kind in LAGS[: shape.lags]:
        below = np.convolve(below, [math.exp(values[response.key(kind, j)]) / unit, 1.0]).tolist()
    return *below, *[0.0] * shape.integrators


def polynomials(
    fitter: Fitter, response: Response, values: Values
) -> tuple[float, list[tuple[int, Vector, tuple[float, ...]]]]:
    """The sensor's rest, and each path's actuator, numerator and denominator."""
    weights, paths, first = fitter.project(response, values)[1], [], 1
    for j, shape in response.paths.items():
        below, powers = denominator(response, j, values, 1.0), np.arange(shape.zeros + 1)
        above = weights[first + powers] * below[0] * fitter.log.step ** (powers - shape.order)
        paths.append((j, above[::-1], below))
        first += len(powers) + response.moving * shape.order
    return float(weights[0]), paths
