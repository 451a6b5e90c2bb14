"""Tuning a linear law on simulated episodes, within the peak sensitivity of its first design.

Gains, filters, the anti-windup's band and any reference model are all tuned together by CMA-ES.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from inkloop.base.arrays import Integers, Vector
from inkloop.trainer.controller.chain import MAX_FILTER, MAX_MODEL_DELAY, ReferenceModel
from inkloop.trainer.feedback.law import LinearLaw
from inkloop.trainer.feedback.loop_shaping import excess
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.kernel import ENDED
from inkloop.trainer.learners.cma_es import CMAES
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.rigs.problem import ControlProblem

POPULATION, SIGMA = 12, 0.25
STEPS, MOST_EPISODES = 5000, 8
"""For each member of a generation."""
PENALTY, LENIENT, UNSTABLE = 5.0, 0.3, 3.0
"""All are added to the logarithm of the cost."""
UNHELD = 2.0
"""Added likewise, times the share of episodes that are judged and not held."""
MODEL_MOVES = "speed", "damping", "inertia", "delay", "filter", "overdrive"
CHECKED_EPISODES = 24
DRAWS, GAINS = 300, (0.1, 10.0)
"""Random laws for a plant that cannot be linearised. Each gain is in spans of output per span."""


class Tuner:
    """Without `constrained`, episodes count for more than the linear model, which can mislead."""

    def __init__(self, runner: Runner, problem: ControlProblem, constrained: bool) -> None:
        self.runner, self.problem, self.constrained = runner, problem, constrained
        self.job = runner.job

    def tuned(
        self, law: LinearLaw, generations: int, sigma: float = SIGMA, hard: Sequence[int] = ()
    ) -> LinearLaw:
        """The law itself if nothing better is found, or the budget has run out.

        Each generation also meets two of the episodes in `hard`.
        """
        size, plant = sum(_sizes(law, self.problem)), self.job.plant
        if not size:
            return law
        search = CMAES(size, sigma, POPULATION + size // 4, self.job.rng)
        episodes = min(max(STEPS // plant.horizon, 1), MOST_EPISODES) if plant.compiled else 1
        generations += 2 * min(max(size - 8, 0), 20)
        means = [search.mean]
        with suppress(BudgetExhausted):
            for _ in range(generations if plant.compiled else generations // 3):
                laws = [_moved(law, self.problem, row) for row in search.ask()]
                seeds = np.append(self.job.seeds(episodes), self.job.rng.permutation(hard)[:2])
                search.tell(np.argsort(self.costs(laws, seeds.astype(int)), kind="stable"))
                means.append(search.mean)
        late = np.mean(means[-len(means) // 4 :], axis=0)
        laws = [_moved(law, self.problem, row) for row in (late, means[-1], means[0])]
        with suppress(BudgetExhausted):
            seeds = np.append(self.job.seeds(CHECKED_EPISODES if plant.compiled else 4), hard)
            return laws[int(np.argmin(self.costs(laws, seeds.astype(int))))]
        return law

    def drawn(self, law: LinearLaw) -> LinearLaw:
        """The best of many random gains. They differ by orders of magnitude, so their sizes are
        drawn on a logarithmic scale."""
        rng, chain = self.job.rng, self.job.plant.chain
        widths = {feature.name: feature.half_width for feature in chain.features}
        halves = np.array([signal.half_width for signal in chain.outputs])
        laws = [law]
        for _ in range(DRAWS if self.job.plant.compiled else DRAWS // 10):
            terms = []
            for term in law.terms:
                unit = halves / widths.get(term.feature.signal.name, term.feature.signal.half_width)
                sizes = GAINS[0] * (GAINS[1] / GAINS[0]) ** rng.random(len(halves))
                gains = unit * sizes * rng.choice([-1, 1], len(halves))
                terms.append(replace(term, gains=gains, steps=unit / 4))
            laws.append(replace(law, terms=tuple(terms)))
        with suppress(BudgetExhausted):
            for episodes, kept in ((1, len(laws) // 10), (6, 1)):
                order = np.argsort(self.costs(laws, self.job.seeds(episodes)), kind="stable")
                laws = [laws[n] for n in order[:kept]]
        return laws[0]

    def costs(self, laws: Sequence[LinearLaw], seeds: Integers) -> Vector:
        """Logarithms, with the penalties. The laws must differ only in their numbers."""
        outcomes = self.runner.race([law.controller(Planes) for law in laws], seeds)
        costs = 1 - outcomes.returns.mean(axis=1) / self.job.plant.horizon
        unheld = UNHELD * np.mean(outcomes.status == ENDED, axis=1)
        simulator = self.problem.simulator
        # The user's cost may have either sign, and this is like a logarithm on both sides.
        logs = (
            np.arcsinh(1e6 * costs / simulator.failure)
            if simulator.cost
            else np.log(costs.clip(1e-12))
        )
        return np.asarray(logs + unheld + self.penalties(laws))

    def penalties(self, laws: Sequence[LinearLaw]) -> Vector:
        if not (self.constrained or self.problem.is_linearised):
            return np.zeros(len(laws))
        loop, features = self.problem.loop, [term.feature for term in laws[0].terms]
        filters = np.array([[term.feature.filter for term in law.terms] for law in laws])
        closed = loop.close(loop.features(features, filters), np.array([law.gains for law in laws]))
        over = excess(loop, closed, self.problem.design.limits)
        strict = PENALTY * over + UNSTABLE * ~closed.stable
        return np.asarray(strict if self.constrained else np.minimum(LENIENT * over, 1.0))


def _sizes(law: LinearLaw, problem: ControlProblem) -> list[int]:
    """How many numbers of each kind are tuned: gains, filters, bands, biases and the models'."""
    features = [term.feature for term in law.terms]
    biased = not any(feature.kind == "integral" for feature in features)
    return [
        sum(int(np.count_nonzero(term.steps)) for term in law.terms),
        sum(map(problem.is_free, features)),
        sum(bool(feature.band) and not problem.rig.features for feature in features),
        len(law.bias) * biased,
        len(MODEL_MOVES) * len(law.chain.models),
    ]


def _moved(law: LinearLaw, problem: ControlProblem, moves: Vector) -> LinearLaw:
    """Large gains move in proportion to their size, and small ones can change sign."""
    edges = np.cumsum(_sizes(law, problem))[:-1]
    of_gains, of_filters, of_bands, of_bias, of_models = (
        iter(part.tolist()) for part in np.split(moves.clip(-6, 6), edges)
    )
    terms, interval = [], law.chain.interval
    for term in law.terms:
        gains = [
            step * math.sinh(math.asinh(gain / step) + next(of_gains)) if step else gain
            for gain, step in zip(term.gains.tolist(), term.steps.tolist(), strict=True)
        ]
        feature = term.feature
        if problem.is_free(feature):
            seconds = feature.filter * math.exp(next(of_filters))
            seconds = min(max(seconds, interval / 100), MAX_FILTER * interval / 10)
            feature = feature.model_copy(update={"filter": seconds})
        if feature.band and not problem.rig.features:
            feature = feature.model_copy(
                update={"band": feature.band * math.exp(2 * next(of_bands))}
            )
        terms.append(replace(term, feature=feature, gains=np.array(gains)))
    bias = law.bias + [next(of_bias, 0.0) * signal.half_width / 4 for signal in law.chain.outputs]
    models = tuple(
        _moved_model(model, interval, {name: next(of_models) for name in MODEL_MOVES})
        for model in law.chain.models
    )
    return LinearLaw(law.chain.model_copy(update={"models": models}), tuple(terms), bias)


def _moved_model(model: ReferenceModel, interval: float, move: dict[str, float]) -> ReferenceModel:
    """Its steady gain stays. The steered model's poles stay real or complex, but never negative."""
    pull = min((model.stiffness + model.gain * model.error_gain) * math.exp(3 * move["speed"]), 1.0)
    brake = (model.damping + model.gain * model.rate_gain) * math.exp(
        1.5 * move["speed"] + move["damping"]
    )
    factor = min(math.exp(move["inertia"] / 3), 1.9 / max(model.stiffness, 1e-9))
    stiffness, gain = model.stiffness * factor, model.gain * factor
    own = 1.0 if model.damping == 1 else model.damping * factor
    # The delay and the filter together keep the lag that is asked for; the filter takes the rest.
    lag = model.delay + model.filter / interval
    lag = max(lag + move["delay"] * max(1.0, lag / 5), 0.0)
    steps = min(
        int(lag - min(model.filter / interval * math.exp(2 * move["filter"]), lag)), MAX_MODEL_DELAY
    )
    steps = steps if model.filter else min(round(lag), MAX_MODEL_DELAY)
    return model.model_copy(
        update={
            "damping": own,
            "stiffness": stiffness,
            "gain": gain,
            "delay": steps,
            "filter": max(lag - steps, 1e-3) * interval * bool(model.filter),
            "overdrive": model.overdrive * min(math.exp(3 * move["overdrive"]), 5.0),
            "error_gain": (pull - stiffness) / gain,
            "rate_gain": (min(brake, 1.0) - own) / gain * (own != 1),
        }
    )
