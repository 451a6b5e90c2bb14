"""The balance between the drive and what a reading does: choosing its form, and fitting it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.trainer.controller.signals import INT16
from inkloop.trainer.guard.envelope import Envelope, Samples, narrowest, peaks
from inkloop.trainer.guard.healthy import LOADS, Runs
from inkloop.trainer.guard.monitor import BEND, CHANGE, LEVEL, Cusum, Lag, Term
from inkloop.trainer.guard.sensed import Sensed
from inkloop.trainer.kernel import compiled

SAMPLINGS = 12, 5.5, 3
"""The samples that may be taken in the time that the drive needs to move a reading clearly."""
MOST_DELAY, MOST_NEIGHBOURS = 5, 3
"""Samples of dead time, and other inputs that one monitor may read."""
WORTH, SECOND_ORDER, CROWDED = 1.03, 1.1, {1: 1.7, 2: 1.35}
"""By how much a term must narrow the envelope to be worth its cycles; a second difference; and
samples so few periods apart that their work cannot be shared among steps."""
WIDER, HIGHER, SPARE_STEPS = 1.06, 1.3, 3
"""Margins beyond the worst healthy run: on allowances, on thresholds, and in the sensor's steps."""
UNSTABLE = 1.3, 2.0
"""More margin on the first two, for a plant that falls if the guard trips."""
MISFIT, FLOOR = 0.3, 0.4
"""How much worse than the best a form may fit, and the share of its main gain that it must keep."""
CHOOSING = 0.2
"""The share of the episodes on which forms are compared."""


@dataclass(frozen=True, eq=False)
class Balance:
    """One form, on runs that are sampled once in `every` decisions. Times are in samples."""

    sensed: Sensed
    every: int
    runs: Runs
    terms: tuple[Term, ...]
    lag: Lag
    signs: Vector
    """Of each term's gain, and then of the other outputs'. A term's own `gain` is the least that
    it may be given."""
    misfit: float
    """The share of the drive's variance that least squares left."""

    @cached_property
    def warm_up(self) -> tuple[int, int]:
        """An earlier drive that was one-sided can only have added to the effect."""
        order, drives = (
            max(CHANGE, *(term.order for term in self.terms)),
            _drives(self.sensed, self.runs),
        )
        one_sided = drives.min() >= 0 and np.all(self.signs[len(self.terms) :] <= 0)
        first = order + 1  # The first reading may be a wrong one.
        return max(order + self.lag.memory, first), max(
            order + self.lag.memory * (not one_sided), first
        )

    @cached_property
    def samples(self) -> Samples:
        ages, lag, drives = self.runs.ages, self.lag, _drives(self.sensed, self.runs)
        main, *others = (lagged(x, ages, lag.delay, lag.share) for x in drives.T)
        columns = np.column_stack([_columns(self.runs, self.terms), *others])
        clear = self.sensed.ages(self.runs)
        return Samples(columns, main, (clear >= self.warm_up[0], clear >= self.warm_up[1]))

    @cached_property
    def envelope(self) -> Envelope:
        """A spread costs what it adds to the allowance: for a level, between where the rig
        starts and where it usually is, and for a difference, in a brisk move."""
        own = np.arange(len(self.signs)) < len(self.terms)
        brisk = np.resize([0.1 * bool(term.order) for term in self.terms], len(own))
        prices = np.maximum(np.abs(self.samples.columns).mean(axis=0) * 0.65, brisk)
        floors = np.resize([term.gain * term.reach for term in self.terms], len(own)) * own
        least = self.sensed.load * LOADS
        return narrowest(self.samples, self.signs * own, floors, prices * own, self.horizon, least)

    @property
    def horizon(self) -> float:
        return self.sensed.horizon / self.every

    @cached_property
    def fitted(self) -> tuple[Term, ...]:
        found = self.envelope
        return tuple(
            replace(term, gain=gain / term.reach, spread=WIDER * spread / term.reach)
            for term, gain, spread in zip(self.terms, found.gains, found.spreads, strict=False)
        )

    @property
    def drives(self) -> Vector:
        """The weight of a count of each output."""
        shares = np.zeros(len(self.sensed.weights))
        shares[self.sensed.outputs] = np.r_[1.0, -self.envelope.gains[len(self.terms) :]]
        return np.asarray(shares * self.sensed.weights)

    @property
    def spare(self) -> float:
        """For a sensor's steps, and for a level that moves far within one period."""
        levels = (t for t in self.fitted if (t.input, t.order) == (self.sensed.input, LEVEL))
        change = _measured(Term(self.sensed.input, CHANGE, 0, 0.0, 0.0, 0.0), self.runs).reach
        late = sum(abs(term.gain) for term in levels) * change / self.every
        return float(SPARE_STEPS * self.sensed.per_step(self.fitted).sum() + late)

    @cached_property
    def cost(self) -> float:
        """A fault is seen only after the lag, and at a sample."""
        sensed, extra = self.sensed, self.spare + (HIGHER - 1) * self.envelope.threshold
        late = (self.lag.memory / 3 + 1.0) / 2 * self.every / sensed.leeway
        cycles = CROWDED.get(self.every * sensed.chain.every, 1.0) ** (
            len(sensed.chain.inputs) == 1
        )
        cycles *= SECOND_ORDER if any(term.order == BEND for term in self.terms) else 1.0
        return (self.envelope.cost + extra / self.horizon + late) * cycles

    def cusum(self, runs: Runs) -> Cusum:
        """For runs of which some were not fitted. The margin grows with the tail of their peaks."""
        worst = np.sort(peaks(replace(self, runs=runs).samples, self.envelope))
        tail = worst[-1] - worst[-1 - len(worst) // 50]
        wider, higher = UNSTABLE if self.sensed.growth > 1 else (1.0, 1.0)
        threshold = HIGHER * worst[-1] + tail / 2 + self.spare
        loads = LOADS * np.abs(self.drives / self.sensed.weights) @ self.sensed.loads
        allowance = max(self.envelope.allowance, float(loads))
        return Cusum(wider * WIDER * allowance, float(higher * threshold))


def best_balance(sensed: Sensed, runs: Runs) -> Balance:
    """Its form is chosen on a few of the episodes, and it is fitted to two thirds."""
    few = runs.where(runs.episodes < max(CHOOSING * runs.episodes.max(), 16))
    forms = [
        _form(sensed, every, sampled, order)
        for every in _intervals(sensed, runs)
        for sampled in [few.sampled(every)]
        for order in (CHANGE, BEND)
    ]
    closest = min(form.misfit for form in forms)
    best = min((f for f in forms if f.misfit < closest + MISFIT), key=lambda form: form.cost)
    for _ in range(2):
        best = min(
            [best, *(replace(best, lag=lag) for lag in _near(best.lag))], key=lambda form: form.cost
        )
    for term in sorted(best.fitted, key=lambda term: abs(term.gain) * term.reach)[:-1]:
        kept = [(t.input, t.order) != (term.input, term.order) for t in best.terms]
        terms = tuple(t for t, keep in zip(best.terms, kept, strict=True) if keep)
        fewer = replace(best, terms=terms, signs=np.delete(best.signs, kept.index(False)))
        if any(t.gain for t in terms) and fewer.cost < WORTH * best.cost:
            best = fewer
    most = runs.where(runs.episodes % 3 > 0).sampled(best.every)
    return replace(best, runs=most, terms=tuple(_measured(term, most) for term in best.terms))


def _intervals(sensed: Sensed, runs: Runs) -> set[int]:
    """An encoder or an angle must not seem to go the other way round between two samples."""
    signal, most = sensed.signal, math.inf
    if signal.wraps or signal.per_count:
        turn = 2 * signal.half_width / abs(signal.resolution)
        turn = min(turn, 2**16) if sensed.chain.goes_short_way(signal) else 2**16
        most = (
            turn
            / 5
            / np.abs(np.diff(runs.readings[:, sensed.input]))[runs.ages[1:] > 0].max(initial=1)
        )
    wanted = [sensed.quick / samples + 0.5 for samples in SAMPLINGS]
    wanted[-1] = max(wanted[-1], math.ceil(3 / sensed.chain.every))
    wanted[-2] = max(wanted[-2], math.ceil(2 / sensed.chain.every))
    return {max(int(min(every, most)), 1) for every in wanted}


def _form(sensed: Sensed, every: int, runs: Runs, order: int) -> Balance:
    """The input's own level and differences, and the levels of the nearest others."""
    inputs, start = sensed.chain.inputs, sensed.problem.simulator.nominal.start
    others = [i for i, s in enumerate(inputs) if not (i == sensed.input or s.wraps or s.per_count)]
    others = [i for i in others if not any(sensed.saturations[i].ends)]
    others = sorted(others, key=lambda i: abs(i - sensed.input))[:MOST_NEIGHBOURS]
    own = [(sensed.input, n) for n in range(sensed.signal.wraps, order + 1)]
    terms = []
    for i, n in (*own, *((other, LEVEL) for other in others)):
        origin = 0 if n or inputs[i].per_count else inputs[i].to_counts(start[i - len(inputs)])
        term = _measured(Term(i, n, round(np.clip(origin, *INT16)), 0.0, 0.0, 0.0), runs)
        # An encoder that runs on has no place to come back to.
        if n or not inputs[i].per_count or term.reach < INT16[1] / 4:
            terms.append(term)
    misfit, lag, gains = _least_squares(sensed, runs, tuple(terms), sensed.quick / every)
    # Left alone, the linear program may learn what the controller does in place of the plant.
    effects = np.abs(gains[: len(terms)]) * _columns(runs, tuple(terms)).std(axis=0)
    main = int(np.argmax(effects * [term.input == sensed.input for term in terms]))
    terms[main] = replace(terms[main], gain=FLOOR * gains[main] / terms[main].reach)
    return Balance(sensed, every, runs, tuple(terms), lag, np.where(gains < 0, -1.0, 1.0), misfit)


def _least_squares(
    sensed: Sensed, runs: Runs, terms: tuple[Term, ...], quick: float
) -> tuple[float, Lag, Vector]:
    """The misfit of the lag that fits best before any load, that lag, and the gains."""
    runs = runs.where((runs.ages < runs.ages.max() / 4) & runs.quiet & (runs.episodes % 2 == 0))
    ages, smoothing, drives = runs.ages, 1 / (1 + quick / 4), _drives(sensed, runs)

    clear = sensed.ages(runs) >= np.minimum(ages, quick)
    clear |= not clear[ages > quick].any()

    def smoothed(table: Matrix, lag: Lag) -> list[Vector]:
        return [lagged(lagged(x, ages, lag.delay, lag.share), ages, 0, smoothing) for x in table.T]

    given = smoothed(np.column_stack([np.ones(len(ages)), _columns(runs, terms)]), Lag(0, 1.0))

    def fit(lag: Lag) -> tuple[float, Lag, Vector]:
        drive, *others = smoothed(drives, lag)
        table, drive = np.array([*given, *others])[:, clear], drive[clear]
        gains = np.linalg.lstsq(table @ table.T, table @ drive)[0]
        return np.var(gains @ table - drive) / (np.var(drive) or 1.0), lag, gains[1:]

    times = product(range(MOST_DELAY + 1), np.r_[0, np.geomspace(0.25, max(quick, 1), 7)].tolist())
    lags = [_lag(delay, time) for delay, time in times if delay + time <= max(quick, 1)]
    return min(map(fit, lags), key=lambda each: each[0])


def _lag(delay: int, time: float) -> Lag:
    """Its share is a whole number of 256ths."""
    return Lag(delay, max(round(256 / (1 + time)), 4) / 256)


def _near(lag: Lag) -> set[Lag]:
    time = 1 / lag.share - 1
    pairs = (
        (lag.delay, 1.5 * time + 0.3),
        (lag.delay, max(time / 1.5 - 0.2, 0)),
        (lag.delay - 1, time + 1),
    )
    return {_lag(*pair) for pair in pairs if pair[0] >= 0} - {lag}


def _measured(term: Term, runs: Runs) -> Term:
    return replace(term, reach=float(np.abs(_column(runs, term)).max(initial=1.0)))


def _column(runs: Runs, term: Term) -> Vector:
    if term.order == LEVEL:
        return np.asarray(runs.steady[:, term.input] - term.origin)
    differences = np.diff(runs.steady[:, term.input], term.order, prepend=[0] * term.order)
    return np.asarray(differences * (runs.ages >= term.order))


def _columns(runs: Runs, terms: tuple[Term, ...]) -> Matrix:
    return np.column_stack([_column(runs, term) / term.reach for term in terms])


def _drives(sensed: Sensed, runs: Runs) -> Matrix:
    return np.asarray(runs.drives[:, sensed.outputs] * sensed.weights[sensed.outputs])


@compiled
def lagged(x: Vector, ages: Integers, delay: int, share: float) -> Vector:
    y = np.zeros(len(x))
    for k in range(len(x)):
        if ages[k] >= delay:
            y[k] = share * x[k - delay] + (1 - share) * (y[k - 1] if ages[k] else 0.0)
    return y
