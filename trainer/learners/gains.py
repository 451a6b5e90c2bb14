"""Tuning the gains of a loop with integrals and rates, such as a PID's.

Such gains differ by orders of magnitude, and past some size they all give the same chatter
between the limits, a plateau that a search by equal steps does not leave. So they are drawn on a
logarithmic scale, and each is moved in proportion to its size.
"""

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.learners.evolution import evolve
from inkloop.trainer.learners.space import bounded
from inkloop.trainer.learners.tournament import Entry, Tournament, best_of

GAINS = (0.1, 10.0)
DRAWS, STARTS = (32, 1024), 3
SCALES = 2.0 ** np.arange(-4, 2)
STEP, SMALLEST = 0.4, 0.25
"""A first step as a share of each gain, and the size that a gain near zero is taken to have."""
AUTHORITY, MOST_WIDENING = 2.5, 30.0
"""The action that an integral should reach by itself; 2 spans the whole output."""


def tune_gains(
    tournament: Tournament, zero_policy: FloatController, span: Matrix, end: float
) -> Entry:
    """Tune the best few of many random loops briefly, and then the best of those at length.

    `span` turns a row of gains, for the constant and then each feature, into the policy's values.
    """
    job, outputs, others = tournament.job, len(zero_policy.chain.outputs), list(tournament.entries)
    basis, budget = np.kron(span.T, np.eye(outputs)).astype(np.float64), end - job.steps
    count = int(np.clip(0.15 * budget / job.plant.horizon, *DRAWS))
    sizes = GAINS[0] * (GAINS[1] / GAINS[0]) ** job.rng.random((count, len(basis)))
    draws = sizes * job.rng.choice([-1, 1], sizes.shape)
    draws[:, :outputs] = 0.0
    for episodes, survivors in ((1, count // 10), (4, STARTS)):
        draws = draws[_ranked(tournament, zero_policy, draws @ basis, episodes)[:survivors]]
    tuned = [
        _tuned(tournament, zero_policy, basis, row, job.steps + 0.13 * budget) for row in draws
    ]
    best = _authorised(tournament, best_of(tuned), basis, others)
    while job.steps < end:
        earlier, best = best, _tuned(tournament, best.controller, basis, _gains(best, basis), end)
        if not tournament.beats(best, earlier):
            best = best_of([best, earlier])
            break
    return _authorised(tournament, best, basis, others)


def _authorised(tournament: Tournament, entry: Entry, basis: Matrix, others: list[Entry]) -> Entry:
    """The same loop with each integral's range so wide that it can take its output to either
    limit. Training meets only some loads, and a larger one must not leave a steady error.

    It replaces this search's other entries, which would tie with it.
    """
    chain, policy = entry.controller.chain, entry.controller.policy
    gains = _gains(entry, basis).reshape(-1, len(chain.outputs))
    features = list(chain.derived)
    for f, feature in enumerate(features):
        if feature.kind == "integral" and not feature.signal.centre:
            wider = np.clip(AUTHORITY / (np.abs(gains[1 + f]).max() + 1e-9), 1, MOST_WIDENING)
            reach = float(f"{wider * feature.signal.high:.3g}")
            gains[1 + f] *= reach / feature.signal.high
            features[f] = feature.model_copy(update={"signal": feature.signal.over(-reach, reach)})
    chain = chain.model_copy(update={"derived": tuple(features)})
    tournament.entries = list(others)
    return tournament.enter(FloatController(chain, policy).with_values(gains.ravel() @ basis))


def _gains(entry: Entry, basis: Matrix) -> Matrix:
    return np.asarray(np.linalg.lstsq(basis.T, entry.controller.policy.values.ravel())[0])


def _tuned(
    tournament: Tournament, zero_policy: FloatController, basis: Matrix, gains: Matrix, end: float
) -> Entry:
    scaled = np.outer(SCALES, gains)
    gains = scaled[_ranked(tournament, zero_policy, scaled @ basis, 6)[0]]
    start = zero_policy.with_values(bounded(gains @ basis))
    moves = np.maximum(np.abs(gains), SMALLEST)[:, None] * basis
    return evolve(tournament, start, moves, STEP * len(moves) ** 0.5, end, patience=2)


def _ranked(
    tournament: Tournament, zero_policy: FloatController, values: Matrix, episodes: int
) -> list[int]:
    outcomes = tournament.runner.compare(
        zero_policy, bounded(values), tournament.job.seeds(episodes)
    )
    return list(np.argsort(-outcomes.returns.mean(axis=1), kind="stable"))
