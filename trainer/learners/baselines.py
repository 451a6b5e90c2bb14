"""The linear controllers that a learned one is held against: state feedback, or a tuned PID."""

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np

from inkloop.base.progress import Status
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.feedback.law import LinearLaw
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.learners.hardening import hardened
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.laws import weighted_pid
from inkloop.trainer.learners.linear import tune_linear
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.learners.selection import Selection
from inkloop.trainer.learners.survey import survey
from inkloop.trainer.learners.tournament import Tournament
from inkloop.trainer.learners.tuning import Tuner
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.problem import ControlProblem
from inkloop.trainer.rigs.swing_up import SwingProblem

EPISODES, STEPS = 5000, (2_000_000, 10_000_000)
"""The search gets that many episodes, within those bounds."""
PID_GENERATIONS = 25


@lru_cache(maxsize=4)
def tuned_pid(problem: ControlProblem) -> tuple[LinearLaw, bool]:
    """The PID, and whether it was held to the limits of the linear design.

    It has a seed and a budget of its own, so every command that shows it shows the same one.
    """
    if isinstance(problem, SwingProblem):
        law, constrained = tuned_pid(problem.balancing)
        return problem.on_own_sensors(law), constrained
    if problem.simulator.cost:
        return tuned_pid(problem.standard)
    job = Job(problem.training(), Planes, np.random.default_rng(0))
    start, linear = weighted_pid(problem), problem.is_linear
    constrained = problem.design.stable and problem.point.found
    with Runner(job) as runner:
        law = Tuner(runner, problem, constrained).tuned(start, PID_GENERATIONS)
        selection = Selection(problem, job)
        first = selection.of_law(law)
        if not (first.passes or (linear and constrained)):
            free = Tuner(runner, problem, False)
            others = [free.tuned(each, PID_GENERATIONS, 0.5) for each in (law, free.drawn(start))]
            other = max(others, key=lambda each: selection.of_law(each).rank)
            if selection.of_law(other).beats(first, math.inf if constrained else 0):
                law, constrained = other, False
        return hardened(Tuner(runner, problem, constrained), selection, law), constrained


def tuned_state_feedback(plant: Plant, workers: int = 1) -> FloatController:
    """A saturated gain on each input, by the search that the default learner starts with."""
    job = Job(plant, Planes, np.random.default_rng(0), workers=workers)
    return tune_alone(job, 50, float(np.clip(EPISODES * plant.horizon, *STEPS)))


BASELINE_STEPS = {True: 2_000_000, False: 200_000}
SPARE_TIME = 1 / 16
"""As a share of a job's, for each half of a challenge."""


def baseline(job: Job, steps: float, seconds: float) -> FloatController:
    """Tune a linear controller for a learner that made none, on a budget of its own."""
    return _tuned_apart(job, steps, seconds)[0]


def challenge(job: Job) -> None:
    """Tune the baseline on half the job's steps again, and keep it if it beats the job's best."""
    assert job.best is not None
    job.progress(Status("tuning a linear controller"))
    steps, seconds = job.steps / 2, SPARE_TIME * job.seconds
    job.linear, spent = _tuned_apart(job, steps, seconds)
    seeds = job.seeds(int(np.clip(steps / 2 / job.plant.horizon, 2, 50)))
    with (
        Runner(Job(job.plant, job.family, job.rng, seconds=seconds)) as runner,
        suppress(BudgetExhausted),
    ):
        best, linear = (
            runner.score(c, seeds).returns.mean() for c in (job.best.controller, job.linear)
        )
        if linear > best:
            job.keep(Learned(job.linear, {"further_steps_for_linear_gains": spent}), float(linear))


def _tuned_apart(job: Job, steps: float, seconds: float) -> tuple[FloatController, int]:
    """The controller, and the steps that it took."""
    steps = max(min(steps, BASELINE_STEPS[job.plant.compiled]), 1)
    own = Job(job.plant, job.family, job.rng, 2 * steps, max(seconds, 1e-3), workers=job.workers)
    episodes = int(np.clip(steps / 10 / job.plant.horizon, 4, 50))
    return tune_alone(own, episodes, steps), own.steps


def tune_alone(job: Job, episodes: int, steps: float) -> FloatController:
    """Survey the plant and tune a linear controller, as the whole of a job."""
    with Runner(job) as runner, suppress(BudgetExhausted):
        found = survey(runner)
        tune_linear(Tournament(runner, episodes, found.floor), found, steps)
    assert job.best is not None
    return job.best.controller
