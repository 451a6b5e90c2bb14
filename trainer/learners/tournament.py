"""Comparing controllers on one fixed set of training starts, and keeping the winner."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Integers, Vector
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.learners.job import Learned
from inkloop.trainer.learners.runner import Runner
from inkloop.trainer.rollout import Outcomes

OF_SPREAD, OF_PROGRESS = 0.01, 0.001
"""A difference counts if it exceeds this share of the spread over starts, or of all progress."""
BEND_PAYS = 0.01
"""The share of the cost that a larger or a rougher policy must save."""
FINALISTS = 4
LUCK = 0.7
"""In standard errors."""


@dataclass(frozen=True, eq=False)
class Entry:
    controller: FloatController
    returns: Vector
    unrest: float
    success: float
    """Zero if the plant does not define it."""

    @property
    def score(self) -> float:
        return float(self.returns.mean())

    @property
    def size(self) -> int:
        return self.controller.policy.structure.size

    @property
    def rank(self) -> tuple[float, float]:
        return self.score, float(_tie_break(np.array(self.score), np.array(self.unrest)))


def _tie_break(scores: Vector, unrest: Vector) -> Vector:
    """Where the reward cannot tell controllers apart: if they are being paid, the calmest is the
    likeliest to last; if not, the most restless is the likeliest to find something."""
    return np.where(scores > 0, -unrest, unrest)


def ranking(outcomes: Outcomes) -> Integers:
    """The members of a population, the best first."""
    scores, unrest = outcomes.returns.mean(axis=1), outcomes.unrest.mean(axis=1)
    return np.lexsort((-_tie_break(scores, unrest), -scores))


def best_of(entries: Iterable[Entry]) -> Entry:
    return max(entries, key=lambda entry: entry.rank)


class Tournament:
    """Of the entries that the best does not outweigh, the job keeps the smallest."""

    def __init__(self, runner: Runner, episodes: int, floor: float) -> None:
        self.runner, self.job = runner, runner.job
        self.seeds = self.job.seeds(episodes)
        self.floor = floor
        """The score of a controller chosen at random."""
        self.entries: list[Entry] = []

    @property
    def best(self) -> Entry:
        return best_of(self.entries)

    @property
    def winner(self) -> Entry:
        best = self.best
        equals = [entry for entry in self.entries if not self.outweighs(best, entry)]
        return max(equals, key=lambda entry: (-entry.size, entry.rank))

    @property
    def saturated(self) -> bool:
        """Whether two entries earn the same top reward from every start: there is no more."""
        top = max(entry.returns.max() for entry in self.entries)
        return top > 0 and sum(entry.returns.min() == top for entry in self.entries) > 1

    def enter(self, controller: FloatController) -> Entry:
        self.entries.append(self._scored(controller, self.seeds))
        self._keep()
        return self.entries[-1]

    def withdraw(self, entry: Entry) -> None:
        self.entries.remove(entry)
        self._keep()

    def leaders(self) -> list[Entry]:
        """The winner, the best few, and the smallest."""
        ranked = sorted(self.entries, key=lambda entry: entry.rank, reverse=True)
        smallest = min(ranked, key=lambda entry: entry.size)
        return list(dict.fromkeys([self.winner, *ranked[:FINALISTS], smallest]))

    def restart(self, controllers: list[FloatController], episodes: int) -> list[Entry]:
        """Begin again on fresh starts, as the best of many entries was partly lucky."""
        seeds = self.job.seeds(episodes)
        self.entries, self.seeds = [self._scored(each, seeds) for each in controllers], seeds
        self._keep()
        return list(self.entries)

    def _scored(self, controller: FloatController, seeds: Integers) -> Entry:
        outcomes = self.runner.score(controller, seeds)
        success = outcomes.success_rate(self.job.plant) or 0.0
        return Entry(controller, outcomes.returns, float(outcomes.unrest.mean()), success)

    def _keep(self) -> None:
        winner = self.winner
        self.job.keep(Learned(winner.controller), winner.score)

    def beats(self, entry: Entry, other: Entry) -> bool:
        return self.gains(entry.returns, other.returns)

    def outweighs(self, entry: Entry, simpler: Entry) -> bool:
        """Whether it beats a smaller or smoother entry by enough to be worth its bends.

        The cost is the size of the return, but no more than the gain over random actions, which
        a constant in the reward cannot inflate. Successes and a perfect record are not traded,
        and a described plant's learner has margins of its own.
        """
        cost = min(abs(entry.score), abs(entry.score - self.floor))
        strict = self.job.plant.problem or entry.success > simpler.success
        margin = 0.0 if strict or not np.ptp(entry.returns) else BEND_PAYS * cost
        return self.beats(entry, simpler) and entry.score - simpler.score > margin

    def gains(self, returns: Vector, others: Vector, luck: float = LUCK) -> bool:
        """Whether `returns` are better by more than matters, and by more than luck."""
        gains, progress = returns - others, abs(returns.mean() - self.floor)
        matters = min(OF_PROGRESS * progress, OF_SPREAD * returns.std() + 1e-4 * progress)
        return bool(gains.mean() > max(matters, luck * gains.std() / math.sqrt(len(gains))))

    @property
    def cost(self) -> float:
        """About how many steps an entry takes."""
        return len(self.seeds) * self.runner.length
