"""The honest end of training: the integer program on fresh starts, beside simpler controllers."""

import time
from dataclasses import dataclass
from typing import Self

from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import idle_controller
from inkloop.trainer.evaluation.score import margin, score_of, score_until
from inkloop.trainer.kernel import Kernel
from inkloop.trainer.learners.baselines import baseline
from inkloop.trainer.learners.job import Job

COMPILED_EPISODES, PYTHON_EPISODES = 500, 100
COMPILED_STEPS, PYTHON_STEPS = 20_000_000, 150_000
"""Past this many steps and episodes, scoring stops."""


@dataclass(frozen=True)
class Verdict:
    """All on the same starts. The linear controller is saturated, tuned, and in floating point."""

    scored_episodes: int
    return_mean: float | None
    return_interval: tuple[float, float] | None
    success_rate: float | None
    goal_met: bool | None
    linear_return_mean: float | None
    linear_success_rate: float | None
    idle_return_mean: float | None
    learned: bool | None
    """Whether the program is measurably better than leaving the plant alone."""

    @classmethod
    def unscored(cls) -> Self:
        return cls(0, None, None, None, None, None, None, None, None)


def spare_steps(job: Job, deadline: float) -> float:
    """The steps that one task after learning may take: it should not outweigh the learning on a
    slow plant, nor take over a third of the time that is left."""
    now = time.monotonic()
    in_time = max(deadline - now, 0) / 3 * max(job.steps, 1) / (now - job.began)
    return in_time if job.plant.compiled else min(in_time, job.steps / 2)


def judge(job: Job, program: Kernel, deadline: float) -> Verdict:
    """Score in rounds until there are enough episodes or the deadline is near."""
    plant, spare = job.plant, spare_steps(job, deadline)
    linear = job.linear or baseline(job, spare, (deadline - time.monotonic()) / 2)
    left_alone = idle_controller(linear.chain, linear.policy.structure)
    kernels = [program, control_kernel(linear), control_kernel(left_alone)]
    episodes = COMPILED_EPISODES if plant.compiled else PYTHON_EPISODES
    steps = COMPILED_STEPS if plant.compiled else min(PYTHON_STEPS, spare)
    ours, plain, idle = score_until(plant, kernels, episodes, steps, deadline, job.progress)
    score, gain = score_of(plant, ours), ours.returns - idle.returns
    return Verdict(
        scored_episodes=score.episodes,
        return_mean=score.return_mean,
        return_interval=score.return_interval,
        success_rate=score.success_rate,
        goal_met=score.goal_met,
        linear_return_mean=float(plain.returns.mean()),
        linear_success_rate=plain.success_rate(plant),
        idle_return_mean=float(idle.returns.mean()),
        learned=bool(gain.mean() > margin(gain)),
    )
