"""The saturated linear controller: where the search begins, and what it has to beat."""

from contextlib import suppress

import numpy as np

from inkloop.trainer.arrays import Matrix
from inkloop.trainer.controller import Controller
from inkloop.trainer.job import Job, Learned
from inkloop.trainer.learners.contest import Contest, Entry, ranking
from inkloop.trainer.learners.evolution import evolve
from inkloop.trainer.learners.gains import tune_gains
from inkloop.trainer.learners.space import bounded, directions, linear_span
from inkloop.trainer.learners.survey import Survey, survey
from inkloop.trainer.progress import Status
from inkloop.trainer.runner import Runner, Spent

BASELINE_STEPS = {True: 2_000_000, False: 200_000}
SPARE_TIME = 1 / 16
"""As a share of a job's, for each half of a challenge."""
DRAWS, MOST_ROUNDS = 32, 12
GAINS = (0.3, 30.0)
"""The range of a random controller's output on the surveyed states."""


def tune_linear(contest: Contest, found: Survey, end: float) -> Entry:
    """Draw controllers at random until the reward tells them apart, then evolve the best."""
    job, still = contest.job, found.still
    span = linear_span(still.policy.structure)
    if job.plant.described:
        entry = tune_gains(contest, still, span, end)
    else:
        moves = directions(still.policy, found.points, found.mirror, span)
        best, size = _drawn(contest, still, moves, (job.steps + end) / 2)
        entry = evolve(contest, best, moves, max(0.5, 0.7 * size), end, patience=3)
    job.linear = entry.controller
    return entry


def baseline(job: Job, steps: float, seconds: float) -> Controller:
    """Tune a linear controller for a learner that made none, on a budget of its own."""
    return _tuned_apart(job, steps, seconds)[0]


def challenge(job: Job) -> None:
    """Tune the baseline on half the job's steps again, and keep it if it beats the job's best."""
    assert job.best is not None
    job.progress(Status("tuning a linear controller"))
    steps, seconds = job.steps / 2, SPARE_TIME * job.seconds
    job.linear, spent = _tuned_apart(job, steps, seconds)
    seeds = job.seeds(int(np.clip(steps / 2 / job.plant.horizon, 2, 50)))
    with Runner(Job(job.plant, job.family, job.rng, seconds=seconds)) as runner, suppress(Spent):
        best, linear = (
            runner.score(c, seeds).returns.mean() for c in (job.best.controller, job.linear)
        )
        if linear > best:
            job.keep(Learned(job.linear, {"further_steps_for_linear_gains": spent}), float(linear))


def _tuned_apart(job: Job, steps: float, seconds: float) -> tuple[Controller, int]:
    """The controller, and the steps that it took."""
    steps = max(min(steps, BASELINE_STEPS[job.plant.compiled]), 1)
    own = Job(job.plant, job.family, job.rng, 2 * steps, max(seconds, 1e-3), workers=job.workers)
    episodes = int(np.clip(steps / 10 / job.plant.horizon, 4, 50))
    return tune_alone(own, episodes, steps), own.steps


def tune_alone(job: Job, episodes: int, steps: float) -> Controller:
    """Survey the plant and tune a linear controller, as the whole of a job."""
    with Runner(job) as runner, suppress(Spent):
        found = survey(runner)
        tune_linear(Contest(runner, episodes, found.floor), found, steps)
    assert job.best is not None
    return job.best.controller


def _drawn(
    contest: Contest, still: Controller, moves: Matrix, end: float
) -> tuple[Controller, float]:
    """The best of some random controllers, by successive halving, and the size of its gains."""
    job, runner = contest.job, contest.runner
    kept = np.zeros((0, len(moves)))
    for attempt in range(MOST_ROUNDS):
        sizes = np.geomspace(*GAINS, DRAWS)[:, None] / len(moves) ** 0.5
        draws = np.vstack([kept, sizes * job.rng.standard_normal((DRAWS, len(moves)))])
        for episodes, survivors in ((1, 8), (3, 2)):
            outcomes = runner.compare(still, bounded(draws @ moves), job.seeds(episodes))
            draws = draws[ranking(outcomes)[:survivors]]
        kept = draws
        if job.steps > end or (attempt >= 1 and np.ptp(outcomes.returns.mean(axis=1)) > 0):
            break
    return still.with_values(bounded(kept[0] @ moves)), float(np.linalg.norm(kept[0]))
