"""A first PID for a linearised plant, found by frequency response alone.

It rejects loads as well as it can within a peak sensitivity and a limit on noise. Random gains are
scaled to give a loop gain near one at each of many frequencies, so no unit or time scale matters.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.chain import Feature
from inkloop.trainer.feedback.frequency import ClosedLoop, Loop, Paths
from inkloop.trainer.learners.cma_es import CMAES
from inkloop.trainer.rigs.goal import Watched

PEAK_SENSITIVITY, JITTER = 1.8, 0.08
"""The most that a loop is given, unless its plant allows no less."""
PENALTY, UNSTABLE = 12.0, 1000.0
CROSSOVERS, DRAWS, MOST_ROUNDS = 16, 48, 12
POPULATION, GENERATIONS = 16, 30


@dataclass(frozen=True, eq=False)
class Design:
    gains: Matrix
    steps: Matrix
    """Changes of the gains that matter."""
    filters: Vector
    bandwidth: float
    """In radians a second: where the loop gain last exceeds one, or the sensitivity first does."""
    stable: bool
    limits: tuple[float, float]
    """On peak sensitivity and on jitter."""


def excess(loop: Loop, closed: ClosedLoop, limits: tuple[float, float]) -> Vector:
    """By how much each candidate passes the limits, as the logarithm of a ratio."""
    with np.errstate(all="ignore"):
        over = np.log(np.array([closed.peak_sensitivity, loop.jitter(closed)]).T / limits)
    return np.asarray(np.nan_to_num(over, nan=UNSTABLE).clip(0, UNSTABLE) @ [1.0, 0.5])


def shape_loop(
    loop: Loop, features: Sequence[Feature], free: Sequence[bool], tracked: Sequence[Watched]
) -> Design:
    """`free` says whose filters may be chosen. The same loop always gives the same design."""
    search = _Search(loop, features, np.array(free), tracked)
    starts = search.drawn()
    _, gains, filters, steps = min((search.refined(*start) for start in starts), key=lambda x: x[0])
    return designed(loop, features, gains, steps, filters)


def designed(
    loop: Loop, features: Sequence[Feature], gains: Matrix, steps: Matrix, filters: Vector
) -> Design:
    closed = loop.close(loop.features(features, filters[None]), gains[None])
    sensitivity = np.diagonal(closed.sensitivity[0], 0, 1, 2)
    sizes = np.abs(sensitivity)
    acting = (np.abs(1 - sensitivity) > sizes) | (np.maximum.accumulate(sizes) < 1) & (
        sizes[0] < 0.5
    )
    bandwidth = loop.omega[acting.any(axis=1)].max(initial=loop.slowest)
    peak, jitter = float(closed.peak_sensitivity[0]), float(loop.jitter(closed)[0])
    limits = (
        PEAK_SENSITIVITY if peak < 1.03 * PEAK_SENSITIVITY else 1.1 * peak,
        JITTER if jitter < 1.1 * JITTER else 1.1 * jitter,
    )
    return Design(gains, steps, filters, float(bandwidth), bool(closed.stable[0]), limits)


class _Search:
    def __init__(
        self, loop: Loop, features: Sequence[Feature], free: Vector, tracked: Sequence[Watched]
    ) -> None:
        self.loop, self.features, self.free = loop, features, free.astype(bool)
        self.rng = np.random.default_rng(0)
        self.filters = np.array([feature.filter for feature in features])
        self.halves = np.array([np.ptp(a.range) / 2 for a in loop.rig.outputs.values()])
        self.weights = np.array([signal.weight for signal in tracked])
        self.true = np.stack([loop.true(signal.truth) for signal in tracked], axis=1)
        self.measure = np.gradient(loop.omega) / np.abs(loop.s) ** 2
        # Terms of one input usually share a sign: an error's is that of minus the input.
        roots, signs = {name: name for name in loop.rig.inputs}, dict.fromkeys(loop.rig.inputs, 1.0)
        for f in features:
            roots.setdefault(f.signal.name, roots.get(f.of, f.of))
            signs.setdefault(f.signal.name, signs.get(f.of, 1.0) * (-1 if f.kind == "error" else 1))
        self.roots = np.unique([roots[f.signal.name] for f in features], return_inverse=True)[1]
        self.signs = np.array([signs[feature.signal.name] for feature in features])[:, None]

    def cost(self, paths: Sequence[Paths], gains: Matrix) -> Vector:
        """The logarithm of the root squared error after a step of load, and the penalties."""
        closed = self.loop.close(paths, gains)
        with np.errstate(all="ignore"):
            errors = np.einsum("wto,mwop->mwtp", self.true, closed.sensitivity)
            squares = np.einsum("mwtp,w,p->mt", np.abs(errors) ** 2, self.measure, self.halves**2)
            cost = np.nan_to_num(np.log(squares + 1e-300) @ self.weights / 2, nan=UNSTABLE)
        over = excess(self.loop, closed, (PEAK_SENSITIVITY, JITTER))
        return np.asarray(cost + PENALTY * over + UNSTABLE * ~closed.stable)

    def unit_gains(self, paths: Sequence[Paths], at: int) -> Matrix:
        """Each gives a loop gain of one at that frequency; less for an output with less effect."""
        inputs, outputs = self.loop.sensed.shape[1:]
        moved = np.zeros((len(paths), outputs), complex)
        for f, each in enumerate(paths):
            for n, path in each.items():
                moved[f] += path[0, at] * self.loop.sensed[at, n] if n < inputs else 0.0
        effects = np.abs(moved) * self.halves
        return np.asarray(
            self.halves * effects / (np.sum(effects**2, axis=1, keepdims=True) + 1e-200)
        )

    def drawn(self) -> list[tuple[Matrix, Vector, Matrix]]:
        """The best gains, with their filters and steps, at each of the two best frequencies."""
        loop, rng, found = self.loop, self.rng, []
        outputs = len(self.halves)
        shape = max(DRAWS // outputs, 4), len(self.features), outputs
        for _ in range(max(MOST_ROUNDS // outputs, 1)):
            edges = np.geomspace(loop.slowest / 10, loop.omega[-1] / 3, CROSSOVERS + 1)
            for crossover in edges[:-1] * (edges[1] / edges[0]) ** rng.random(CROSSOVERS):
                filters = np.where(self.free, rng.uniform(0.05, 0.4) / crossover, self.filters)
                paths = loop.features(self.features, filters[None])
                unit = self.unit_gains(paths, int(np.searchsorted(loop.omega, crossover)))
                signs = rng.choice([-1, 1], shape)
                signs[::4], signs[1::4], signs[2::4] = (
                    signs[n::4][:, self.roots] * self.signs for n in range(3)
                )
                # The gains of a slow outer loop are far smaller than those of the inner one.
                spreads = rng.uniform(0.4, 1.5, (shape[0], 1, 1))
                gains = unit * signs * 10 ** (0.2 - spreads * rng.exponential(size=shape))
                costs = self.cost(paths, gains)
                found.append((costs.min(), gains[costs.argmin()], filters, unit / 20))
            if sum(cost < UNSTABLE / 2 for cost, *_ in found) >= 4:
                break
        return [each[1:] for each in sorted(found, key=lambda each: each[0])[:2]]

    def refined(
        self, gains: Matrix, filters: Vector, steps: Matrix
    ) -> tuple[float, Matrix, Vector, Matrix]:
        size, count = gains.size, int(self.free.sum())
        search = CMAES(size + count, 0.5, POPULATION, self.rng)
        best, first = (np.inf, gains, filters), np.arcsinh(gains / (steps + 1e-300))
        for generation in range(GENERATIONS + 3 * min(size, 20)):
            moves = search.ask() if generation else np.zeros((1, size + count))
            tried = steps * np.sinh(
                (first + moves[:, :size].reshape(-1, *gains.shape)).clip(-20, 20)
            )
            times = np.tile(filters, (len(moves), 1))
            times[:, self.free] *= np.exp(moves[:, size:].clip(-4, 4))
            costs = self.cost(self.loop.features(self.features, times), tried)
            if costs.min() < best[0]:
                best = costs.min(), tried[costs.argmin()], times[costs.argmin()]
            if generation:
                search.tell(np.argsort(costs, kind="stable"))
        return *best, steps
