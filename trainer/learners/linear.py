"""The saturated linear controller: where the search begins, and what it has to beat."""

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.learners.evolution import evolve
from inkloop.trainer.learners.space import bounded, free_directions, linear_span
from inkloop.trainer.learners.survey import Survey
from inkloop.trainer.learners.tournament import Entry, Tournament, ranking

DRAWS, MOST_ROUNDS = 32, 12
GAINS = (0.3, 30.0)
"""The range of a random controller's output on the surveyed states."""


def tune_linear(tournament: Tournament, found: Survey, end: float) -> Entry:
    """Draw controllers at random until the reward tells them apart, then evolve the best."""
    job, zero_policy = tournament.job, found.zero_policy
    span = linear_span(zero_policy.policy.structure)
    moves = free_directions(zero_policy, found.points, found.mirror, span)
    best, size = _drawn(tournament, zero_policy, moves, (job.steps + end) / 2)
    entry = evolve(tournament, best, moves, max(0.5, 0.7 * size), end, patience=3)
    job.linear = entry.controller
    return entry


def _drawn(
    tournament: Tournament, zero_policy: FloatController, moves: Matrix, end: float
) -> tuple[FloatController, float]:
    """The best of some random controllers, by successive halving, and the size of its gains."""
    job, runner = tournament.job, tournament.runner
    kept = np.zeros((0, len(moves)))
    for attempt in range(MOST_ROUNDS):
        sizes = np.geomspace(*GAINS, DRAWS)[:, None] / len(moves) ** 0.5
        draws = np.vstack([kept, sizes * job.rng.standard_normal((DRAWS, len(moves)))])
        for episodes, survivors in ((1, 8), (3, 2)):
            outcomes = runner.compare(zero_policy, bounded(draws @ moves), job.seeds(episodes))
            draws = draws[ranking(outcomes)[:survivors]]
        kept = draws
        if job.steps > end or (attempt >= 1 and np.ptp(outcomes.returns.mean(axis=1)) > 0):
            break
    return zero_policy.with_values(bounded(kept[0] @ moves)), float(np.linalg.norm(kept[0]))
