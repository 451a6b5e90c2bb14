"""The PID that a learned controller is held against."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from inkloop.base.progress import Status
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.linear import tune_linear
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.learners.survey import survey
from inkloop.trainer.learners.tournament import Tournament
from inkloop.trainer.plants.plant import Plant

EPISODES, STEPS = 5000, (2_000_000, 10_000_000)
"""The search gets that many episodes, within those bounds."""


def pid_chain(chain: Chain) -> Chain:
    """The chain without what a PID lacks: past outputs, feed-forward, and a band on an integral.

    It keeps the anti-windup, the filters and the dead-band compensation.
    """
    signals, kept = {s.name: s for s in (*chain.inputs, *chain.features)}, []
    for feature in chain.derived:
        if feature.band:
            wider, signal = math.sqrt(signals[feature.of].half_width / feature.band), feature.signal
            signal = signal.over(signal.low * wider, signal.high * wider)
            kept.append(feature.model_copy(update={"band": None, "signal": signal}))
        elif feature.kind not in ("previous", "set_point"):
            kept.append(feature)
    with suppress(ValueError):
        return Chain(**{**dict(chain), "derived": tuple(kept)})
    return chain  # Its features lean on those that would go.


def tuned_pid(
    plant: Plant, seed: int = 0, workers: int = 1, steps: int | None = None
) -> FloatController:
    """A gain for each feature and output, by the search that the default learner starts with.

    On a plant that only scales its inputs, this is saturated state feedback.
    """
    if plant.signal_chain:
        plant = replace(plant, signal_chain=pid_chain(plant.signal_chain))
    job = Job(plant, Planes, np.random.default_rng(seed), workers=workers)
    return tune_alone(job, 50, steps or float(np.clip(EPISODES * plant.horizon, *STEPS)))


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
