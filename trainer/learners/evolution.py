"""Tuning a policy's values by evolution, on whole episodes."""

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.learners.cma_es import CMAES
from inkloop.trainer.learners.space import bounded
from inkloop.trainer.learners.tournament import Entry, Tournament, best_of, ranking
from inkloop.trainer.rollout import Outcomes

POPULATION = 16
EPISODES = (2, 6, 32)
"""For each member: the fewest, the fewest if steps are plentiful, and the most."""
SIGNAL = 2.0
"""How much the members' true scores should vary, against the error of their measured ones."""
WINDOW = 10
"""Generations between two looks at the progress."""
COOLING = 0.65
"""After a window without gain, the step shrinks by this."""
CHECKS_APART = 10
"""The steps between two entries in the contest, in the cost of an entry."""


def evolve(
    tournament: Tournament,
    start: FloatController,
    moves: Matrix,
    sigma: float,
    end: float,
    patience: int,
) -> Entry:
    """Search along the rows of `moves` until step `end`, or `patience` windows without gain.

    Every generation has fresh starts. It also runs the search's centre and the best centre so
    far, so progress is measured in pairs and cannot be fitted to any set of starts.
    """
    job, origin = tournament.job, start.policy.values
    population = POPULATION + len(moves) // 4
    strategy = CMAES(len(moves), sigma / len(moves) ** 0.5, population, job.rng)
    affordable = (end - job.steps) / (6 * WINDOW * population * tournament.runner.length)
    fewest = float(np.clip(affordable, *EPISODES[:2]))
    most = float(np.clip(3 * affordable, *EPISODES[1:]))

    def values_at(places: Matrix) -> Matrix:
        return bounded(origin.ravel() + places @ moves)

    episodes, stale, checked = fewest, 0, job.steps
    mark, entries = strategy.mean, []
    while True:
        pairs, centres = list[Matrix](), list[Matrix]()
        while len(centres) < WINDOW and (not centres or job.steps < end):
            members = values_at(np.vstack([strategy.mean, mark, strategy.ask()]))
            outcomes = tournament.runner.compare(start, members, job.seeds(round(episodes)))
            strategy.tell(ranking(Outcomes(outcomes.table[2:])))
            episodes *= 1.15 if _noisy(outcomes.returns[2:]) else 0.87
            episodes = min(max(episodes, fewest), most)
            pairs.append(outcomes.returns[:2])
            centres.append(strategy.mean)
        now, before = np.hstack(pairs[len(pairs) // 2 :])
        if not tournament.gains(before, now):
            mark = np.mean(centres[len(centres) // 2 :], axis=0)
        stale = 0 if tournament.gains(now, before) else stale + 1
        if stale:
            strategy.mean, strategy.sigma = mark, COOLING * strategy.sigma
        last = stale >= patience or job.steps >= end
        if last or job.steps - checked >= CHECKS_APART * tournament.cost:
            entries.append(tournament.enter(start.with_values(values_at(mark))))
            checked = job.steps
        if last:
            return best_of(entries)


def _noisy(returns: Matrix) -> bool:
    """Whether the order of the members owes too much to the starts that they happened to get."""
    relative = returns - returns.mean(axis=0)
    error = relative.var(axis=1, ddof=1).mean() / returns.shape[1]
    return bool(relative.mean(axis=1).var(ddof=1) < (1 + SIGNAL) * error)
