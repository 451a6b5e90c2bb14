"""Choosing a monitor for each input that some output moves."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.controller.signals import INT16
from inkloop.trainer.guard.envelope import Envelope, Samples, narrowest, worst_windows
from inkloop.trainer.guard.healthy import Runs, coarseness, dead_counts, healthy_runs
from inkloop.trainer.guard.monitor import BEND, CHANGE, LEVEL, Cusum, Lag, Monitor, Term
from inkloop.trainer.kernel import compiled
from inkloop.trainer.rigs.features import dead_time
from inkloop.trainer.rigs.linear import response_time, step_sizes
from inkloop.trainer.rigs.plant import largest_load
from inkloop.trainer.rigs.problem import ControlProblem

CLEAR = 16
"""A movement of this many of a sensor's smallest steps cannot be taken for noise."""
SAMPLINGS = 12, 6, 3
"""The samples that may be taken in the time that the drive needs for such a movement."""
MOST_DELAY, MOST_NEIGHBOURS = 4, 3
"""Samples of dead time, and other inputs that one monitor may read."""
LEAST_EFFECT = 0.03
"""Of the strongest output's. A smaller coupling is left to the allowance."""
WORTH, SECOND_ORDER = 1.03, 1.1
"""A term costs cycles, and a second difference more, so it must narrow the envelope this much."""
WIDER, HIGHER, SPARE_STEPS = 1.05, 1.5, 3
"""Margins beyond the worst healthy run: on allowances, on thresholds, and in the sensor's steps."""
STILLER = 8
"""Likewise, on the longest time for which a reading stays the same."""


def design_guard(
    problem: ControlProblem, controller: FloatController, steps: float = math.inf
) -> tuple[Monitor, ...]:
    """`steps` is the most that should be simulated."""
    runs = healthy_runs(problem, controller, steps)
    sensors = (_Sensor(problem, controller, runs, i) for i in range(len(problem.rig.inputs)))
    return tuple(sensor.monitor() for sensor in sensors if sensor.is_driven)


@dataclass(frozen=True, eq=False)
class _Fit:
    """One form of monitor, and its envelope. Times are in samples."""

    every: int
    runs: Runs
    lag: Lag
    terms: tuple[Term, ...]
    drives: Vector
    warm_up: tuple[int, int]
    envelope: Envelope
    cost: float


@dataclass(frozen=True, eq=False)
class _Sensor:
    """Times are in the controller's decisions, which are the steps of `runs`."""

    problem: ControlProblem
    controller: FloatController
    runs: Runs
    input: int

    @property
    def name(self) -> str:
        return self.controller.chain.inputs[self.input].name

    @cached_property
    def step(self) -> float:
        """The smallest change that stands out from its noise, in its unit."""
        sensor = self.problem.rig.inputs[self.name]
        return max(coarseness(sensor), 2 * sensor.noise)

    @cached_property
    def count(self) -> float:
        return abs(self.controller.chain.inputs[self.input].resolution)

    @cached_property
    def harm(self) -> float:
        """How far it may be wrong before that does harm."""
        watched = next(s for s in self.problem.simulator.watched if s.name == self.name)
        (low, high), half_width = (
            watched.bounds,
            self.controller.chain.inputs[self.input].half_width,
        )
        first, last = watched.targets if watched.weight else (watched.start, watched.start)
        return max(min(first - low, high - last, half_width), CLEAR * self.step)

    def time_to_move(self, distance: float) -> float:
        rig, settle = self.problem.rig, self.problem.settle
        seconds = response_time(rig, self.problem.point.system, self.name, distance)
        seconds = min(max(seconds + dead_time(rig), settle / 50), settle / 2)
        return max(seconds / self.controller.chain.interval, 3.0)

    @cached_property
    def quick(self) -> float:
        return self.time_to_move(CLEAR * self.step)

    @cached_property
    def horizon(self) -> float:
        return self.time_to_move(self.harm)

    @cached_property
    def effects(self) -> Vector:
        problem = self.problem
        moved = step_sizes(problem.rig, problem.point.system, self.name, problem.settle)
        return np.asarray(np.minimum(moved, 1e30))

    @property
    def is_driven(self) -> bool:
        return bool(self.effects.max() > self.step)

    @cached_property
    def outputs(self) -> list[int]:
        """Those that move it, the strongest first."""
        order = np.argsort(-self.effects, kind="stable")
        return [int(o) for o in order if self.effects[o] >= LEAST_EFFECT * self.effects.max()]

    @cached_property
    def weights(self) -> Vector:
        """Of a count of each output. A one-sided output has a positive drive."""
        ends = [
            np.array(signal.count_range) - signal.to_counts(signal.safe)
            for signal in self.controller.chain.outputs
        ]
        return np.array([math.copysign(1 / np.ptp(each), each.sum()) for each in ends])

    def monitor(self) -> Monitor:
        # An encoder or an angle must not seem to go the other way round between two samples.
        signal, runs = self.controller.chain.inputs[self.input], self.runs
        turn = min(2 * signal.half_width / self.count if signal.wraps else math.inf, np.ptp(INT16))
        fastest = np.abs(np.diff(runs.readings[:, self.input]))[runs.ages[1:] > 0].max(initial=1)
        most = turn / 5 / fastest if signal.wraps or signal.per_count else math.inf
        everies = sorted(
            {max(int(min(self.quick / samples + 0.5, most)), 1) for samples in SAMPLINGS}
        )
        fits = [
            self.fit(every, sampled, self.terms(sampled, order))
            for every, sampled in zip(everies, map(runs.sampled, everies), strict=True)
            for order in (CHANGE, BEND)
        ]
        best = min(fits, key=lambda fit: fit.cost)
        for term in sorted(best.terms, key=lambda term: abs(term.gain) * term.reach)[:-1]:
            others = [t for t in best.terms if (t.input, t.order) != (term.input, term.order)]
            fewer = self.fit(best.every, best.runs, others, best.lag)
            if fewer.cost < WORTH * best.cost and any(t.input == self.input for t in others):
                best = fewer
        drive = _lagged(
            best.runs.drives @ best.drives, best.runs.ages, best.lag.delay, best.lag.share
        )
        still = _still_ages(best.runs.readings[:, self.input], best.runs.ages)
        chain = self.controller.chain
        return Monitor(
            input=self.input,
            every=best.every * chain.every,
            drives=tuple(best.drives.tolist()),
            dead_bands=tuple(map(dead_counts, chain.outputs, self.problem.rig.outputs.values())),
            lag=best.lag,
            terms=tuple(replace(term, spread=WIDER * term.spread) for term in best.terms),
            offset=best.envelope.offset,
            balance=Cusum(
                WIDER * best.envelope.allowance, self.threshold(best.terms, best.envelope)
            ),
            warm_up=best.warm_up,
            frozen=self.frozen(best, drive, still),
            longest_still=self.longest_still(best.runs, still),
        )

    def terms(self, runs: Runs, order: int) -> list[Term]:
        """Its own level and differences, and the levels of the nearest inputs that do not wrap."""
        inputs, start = self.controller.chain.inputs, self.problem.simulator.nominal.start
        others = [
            i for i, s in enumerate(inputs) if not (i == self.input or s.wraps or s.per_count)
        ]
        others = sorted(others, key=lambda i: abs(i - self.input))[:MOST_NEIGHBOURS]
        own = [(self.input, n) for n in range(inputs[self.input].wraps, order + 1)]
        terms = []
        for i, n in (*own, *((other, LEVEL) for other in others)):
            origin = (
                0.0 if n or inputs[i].per_count else inputs[i].to_counts(start[i - len(inputs)])
            )
            term = Term(i, n, round(np.clip(origin, *INT16)), 0.0, 0.0, 0.0)
            terms.append(replace(term, reach=max(np.abs(_column(runs, term)).max(), 1.0)))
        # An encoder that runs on has no place to come back to.
        return [
            t for t in terms if t.order or t.reach < INT16[1] / 2 or not inputs[t.input].per_count
        ]

    def fit(self, every: int, runs: Runs, terms: list[Term], lag: Lag | None = None) -> _Fit:
        columns = np.column_stack([_column(runs, term) / term.reach for term in terms])
        drives = runs.drives[:, self.outputs] * self.weights[self.outputs]
        lag, gains = _best_lag(runs, columns, drives, self.quick / every, lag)
        lagged = [_lagged(drive, runs.ages, lag.delay, lag.share) for drive in drives.T]
        order = max(CHANGE, *(term.order for term in terms))
        one_sided = drives.min() >= 0 and np.all(gains[len(terms) + 1 :] <= 0)
        warm_up = order + lag.memory, order + lag.memory * (not one_sided)
        samples = Samples(
            np.column_stack([columns, *lagged[1:]]),
            lagged[0],
            (runs.ages >= warm_up[0], runs.ages >= warm_up[1]),
        )
        prices = [
            max(np.abs(c).mean(), 0.1 * bool(t.order))
            for t, c in zip(terms, columns.T, strict=True)
        ]
        rest = np.zeros(len(lagged) - 1)
        horizon = self.horizon / every
        found = narrowest(
            samples, np.r_[np.sign(gains[: len(terms)]), rest], np.r_[prices, rest], horizon
        )
        fitted = tuple(
            replace(term, gain=gain / term.reach, spread=spread / term.reach)
            for term, gain, spread in zip(terms, found.gains, found.spreads, strict=False)
        )
        weights = np.zeros(len(self.weights))
        weights[self.outputs] = np.r_[1.0, -found.gains[len(terms) :]] * self.weights[self.outputs]
        # A fault is seen only after the lag, and must show at two samples.
        late = self.threshold(fitted, found) - found.threshold + (lag.memory / 3 + 1.5) / 2
        cost = (found.cost + late / horizon) * (SECOND_ORDER if order == BEND else 1)
        return _Fit(every, runs, lag, fitted, weights, warm_up, found, cost)

    def per_step(self, terms: tuple[Term, ...]) -> Vector:
        """The drive that one of the sensor's steps stands for, in its level and each difference."""
        own = [term for term in terms if term.input == self.input]
        gains = np.bincount([t.order for t in own], [abs(t.gain) for t in own], BEND + 1)
        return np.asarray(gains * self.step / self.count)

    def threshold(self, terms: tuple[Term, ...], envelope: Envelope) -> float:
        return float(HIGHER * envelope.threshold + SPARE_STEPS * self.per_step(terms).sum())

    def frozen(self, fit: _Fit, drive: Vector, still: Integers) -> Cusum:
        """Once a reading has rested, the drive is that of an equilibrium, and should stay there."""
        rested = fit.lag.memory + 1
        moved = drive - drive[np.arange(len(drive)) - np.maximum(still - rested, 0)]
        level, change, bend = self.per_step(fit.terms)
        least = 2 * level + (change + bend / rested) / rested
        for signal, weight in zip(self.controller.chain.outputs, fit.drives, strict=True):
            actuator = self.problem.rig.outputs[signal.name]
            # Whatever holds a shaft still also holds its load.
            stuck = 2.5 * actuator.friction + actuator.dead_band / 2
            stuck += largest_load(actuator) * bool(stuck)
            least += abs(weight) * (stuck / abs(signal.resolution) + 2 * (not signal.discrete))
        checked, horizon = still > rested, 4 * self.horizon / fit.every
        options = [
            (
                allowance,
                max(worst_windows(s * moved - allowance, checked)[0].max() for s in (1, -1)),
            )
            for allowance in least * 1.4 ** np.arange(8)
        ]
        allowance, threshold = min(options, key=lambda each: each[0] + each[1] / horizon)
        spare = max(SPARE_STEPS, self.harm / self.step / 8) * (level + change) + SPARE_STEPS * bend
        return Cusum(float(allowance), float(2 * threshold + spare))

    def longest_still(self, runs: Runs, still: Integers) -> int:
        """Only a plant that never comes to rest by itself is in danger while its drive is steady.

        Its reading must then flicker, with noise or because the plant is unstable.
        """
        rig, system = self.problem.rig, self.problem.point.system
        poles = np.linalg.eigvals(system.matrix[0, : system.states, : system.states])
        growth = poles.real.max(initial=-math.inf) * self.problem.settle
        sensor = rig.inputs[self.name]
        noisy = sensor.noise >= coarseness(sensor) / 4
        if any(a.friction or a.dead_band for a in rig.outputs.values()) and not sensor.noise:
            return 0
        if not (growth > 1 or (noisy and growth > -0.01)):
            return 0
        longest = int(still[runs.quiet == (not noisy)].max())
        return STILLER * (longest + 1) if longest < runs.ages.max() / 8 else 0


def _column(runs: Runs, term: Term) -> Vector:
    readings = runs.readings[:, term.input] - term.origin
    return np.asarray(
        np.diff(readings, term.order, prepend=[0] * term.order) * (runs.ages >= term.order)
    )


def _best_lag(
    runs: Runs, columns: Matrix, drives: Matrix, quick: float, known: Lag | None
) -> tuple[Lag, Vector]:
    """The lag that fits best by least squares before any load, and the gains that go with it."""
    early = (runs.ages < runs.ages.max() / 4) & (runs.quiet == 1)
    ages, smoothing = runs.ages[early], 1 / (1 + quick / 4)

    def smoothed(table: Matrix, lag: Lag) -> list[Vector]:
        return [
            _lagged(_lagged(x, ages, lag.delay, lag.share), ages, 0, smoothing) for x in table.T
        ]

    given = smoothed(np.column_stack([columns[early], np.ones(len(ages))]), Lag(0, 1.0))

    def fit(lag: Lag) -> tuple[float, Lag, Vector]:
        drive, *others = smoothed(drives[early], lag)
        table = np.array([*given, *others])
        gains = np.linalg.lstsq(table @ table.T, table @ drive)[0]
        return np.var(gains @ table - drive) / (np.var(drive) or 1.0), lag, gains

    times = np.unique(np.r_[0, np.geomspace(0.25, max(quick, 1), 9)])
    lags = [
        Lag(delay, round(256 / (1 + time)) / 256)
        for delay, time in product(range(MOST_DELAY + 1), times.tolist())
        if delay + time <= max(quick, 1) and time < 100
    ]
    return min(map(fit, [known] if known else lags), key=lambda each: each[0])[1:]


@compiled
def _lagged(x: Vector, ages: Integers, delay: int, share: float) -> Vector:
    y = np.zeros(len(x))
    for k in range(len(x)):
        if ages[k] >= delay:
            y[k] = share * x[k - delay] + (1 - share) * (y[k - 1] if ages[k] else 0.0)
    return y


def _still_ages(readings: Vector, ages: Integers) -> Integers:
    """For how many samples each reading has been the same."""
    places = np.arange(len(ages))
    changed = (np.diff(readings, prepend=0) != 0) | (ages == 0)
    return np.asarray(places - np.maximum.accumulate(places * changed))
