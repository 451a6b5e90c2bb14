"""Improving a policy from every step, not only from whole episodes."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, decisions
from inkloop.trainer.controller.regression import moments, normal_equations
from inkloop.trainer.learners.critic import Critic
from inkloop.trainer.learners.runner import Runner
from inkloop.trainer.learners.space import VALUE_LIMIT, linear_span, reflected
from inkloop.trainer.learners.survey import thinned
from inkloop.trainer.learners.symmetry import Mirror
from inkloop.trainer.learners.tournament import Entry, Tournament, best_of

BATCH, BATCHES = 2000, 30
"""Steps in a batch of the first round, and batches in a round."""
GROWTH, NOISE_DECAY = 1.5, 0.88
"""From one round to the next."""
AVERAGED = 6
"""The steps whose mean is entered in the contest: it is steadier than the last one."""
RATE, TRUST = 2.0, 0.25
"""The size of a step, and the most that one may move the actions, as a share of the noise."""
RIDGE, LOCAL, LINEAR = 0.05, 0.01, 0.04
"""Damping for every value alike, and for each by its use. Linear changes get only a share of it:
a feature that varies little may still matter much."""
NOISE, SWITCHED_NOISE = 0.8, 8.0
"""Outputs of two or three levels get so much that they explore by switching between extremes."""
SCORE_RATE, SCORE_DAMPING = 4.0, 0.15
"""Factors on the rate and the damping for scores. A softmax's gradient is smaller than a
Gaussian's, and has no noise where one level is sure to win."""
REACH, PULL = 12.0, 0.02
"""An output this many first noises out is drawn back, or noise could never again change it."""
PATIENCE, OUTLOOK = 3, 4
"""Rounds that may gain nothing, and rounds for which the latest gain is assumed to go on."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Explored states, and the change of action that each one's advantage asks for."""

    points: Matrix
    actions: Matrix
    need: Matrix
    returns: Vector


class ActorCritic:
    """Adds noise to the actions, and moves the policy towards the noise that paid."""

    def __init__(self, runner: Runner, controller: FloatController, mirror: Mirror | None) -> None:
        self.controller, self.round = controller, 0
        self.explored = -np.inf
        """The mean return of the latest round, with its noise."""
        self._runner, self._mirror = runner, mirror
        features, job = controller.policy.structure.features, runner.job
        self._critic = Critic(features, job.plant.horizon, mirror, job.rng)
        switched = all(signal.levels in (2, 3) for signal in controller.chain.actions)
        self._noise = SWITCHED_NOISE if switched else NOISE
        self._gram: Matrix | None = None
        self._linear = np.linalg.qr(linear_span(controller.policy.structure))[0]
        self._recent: deque[Matrix] = deque([controller.policy.values], maxlen=AVERAGED)

    def explore(self, steps: float, noise: float) -> Batch:
        runner, chain, policy = self._runner, self.controller.chain, self.controller.policy
        seeds = runner.job.seeds(max(2, int(steps / runner.length)))
        seen = runner.explore(self.controller, seeds, noise)
        features, outputs = policy.structure.features, policy.values.shape[1]
        points, actions, noises = np.hsplit(seen.watched, [features, features + outputs])
        need = self._critic.advantages(seen)[:, None] * _tried(chain, actions, noises, noise)
        return Batch(points, actions, need, seen.outcomes.returns)

    def improve(self, batches: int, end: float) -> Vector:
        """Take natural-gradient steps, each the least-squares fit to what one batch asks for.

        Returns the returns of the explored episodes.
        """
        returns: list[Vector] = []
        while len(returns) < batches and (not returns or self._runner.job.steps < end):
            batch = self.explore(BATCH * GROWTH**self.round, self._noise * NOISE_DECAY**self.round)
            returns.append(batch.returns)
            reach, policy = REACH * self._noise, self.controller.policy
            excess = batch.actions - np.clip(batch.actions, -reach, reach)
            wanted = RATE * batch.need - PULL * excess
            points, wanted = reflected(batch.points, wanted, self._mirror)
            pull, few = moments(policy.structure, points, wanted) / len(points), thinned(points)
            gram = normal_equations(policy.structure, few, few[:, :1]).gram / len(few)
            self._gram = gram = gram if self._gram is None else 0.7 * self._gram + 0.3 * gram
            step = np.linalg.solve(gram + self._damping(gram), pull)
            moved = np.sqrt(np.sum(step * (gram @ step))) / (self._noise * NOISE_DECAY**self.round)
            step *= min(1.0, TRUST / max(moved, 1e-12))
            values = np.clip(policy.values + step, -VALUE_LIMIT, VALUE_LIMIT)
            self.controller = self.controller.with_values(values)
            self._recent.append(values)
        self.explored = float(np.concatenate(returns).mean())
        return np.concatenate(returns)

    def _damping(self, gram: Matrix) -> Matrix:
        """SᵀDS, where D is diagonal and S shrinks the linear part of a change."""
        diagonal = RIDGE * np.trace(gram) / len(gram) + LOCAL * gram.sum(axis=1)
        diagonal *= SCORE_DAMPING if self.controller.chain.scored else 1.0
        linear, cut = self._linear, 1 - LINEAR**0.5
        damping = np.diag(diagonal) - cut * (diagonal[:, None] * linear) @ linear.T
        return np.asarray(damping - cut * linear @ (linear.T @ damping))

    @property
    def averaged(self) -> FloatController:
        return self.controller.with_values(np.mean(self._recent, axis=0))


def _tried(chain: Chain, actions: Matrix, noises: Matrix, noise: float) -> Matrix:
    """The change of each action that would make what was done more likely.

    For scores it is the gradient of the softmax's logarithm: of their noise, only the level that
    it picked reached the plant.
    """
    tried, taken = noises.copy(), decisions(chain, actions + noises)
    for columns in chain.score_columns:
        scores = actions[:, columns]
        odds = np.exp((scores - scores.max(axis=1, keepdims=True)) / noise)
        chances = odds / odds.sum(axis=1, keepdims=True)
        tried[:, columns] = SCORE_RATE * noise * (taken[:, columns] - chances)
    return tried


def first_rounds(tournament: Tournament, learner: ActorCritic, rounds: int, end: float) -> Entry:
    """A quick try, given up early if no episode differs from another."""
    hopeful = np.ptp(learner.improve(BATCHES // 3, end)) > 0
    entries = [tournament.enter(learner.controller)]
    while hopeful and learner.round < rounds and tournament.job.steps < end:
        learner.improve(BATCHES - BATCHES // 3, end)
        learner.round += 1
        entries.append(tournament.enter(learner.averaged))
    return best_of(entries)


def later_rounds(tournament: Tournament, learner: ActorCritic, end: float) -> None:
    """Ever larger batches with less noise, while that pays and may still overtake the leader."""
    rival, entries, explored, stale = tournament.best, list[Entry](), list[float](), 0
    while stale < PATIENCE and tournament.job.steps < end:
        returns = learner.improve(BATCHES, end)
        learner.round += 1
        entries.append(tournament.enter(learner.averaged))
        explored.append(learner.explored)
        if len(entries) == 1:
            continue
        # The many explored episodes can show a rise that the contest's few cannot.
        rise, error = explored[-1] - explored[-2], returns.std() / len(returns) ** 0.5
        before = best_of(entries[:-1])
        stale = 0 if rise > 2 * error or tournament.beats(entries[-1], before) else stale + 1
        hope = OUTLOOK * max(entries[-1].score - before.score, rise, 0.0)
        if tournament.gains(rival.returns, entries[-1].returns + hope):
            return
