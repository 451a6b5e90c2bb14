"""How many steps the default learner may still spend."""

import math
import time

from inkloop.trainer.controller.chain import with_scores
from inkloop.trainer.learners.runner import Runner
from inkloop.trainer.plants.plant import Plant

COMPILED_EPISODES, COMPILED_STEPS = 40_000, (8_000_000, 80_000_000)
"""A compiled plant gets that many full episodes, within those bounds."""
PYTHON_STEPS, PYTHON_SECONDS = (3_000_000, 8_000_000), (45.0, 500.0)
"""The least and the most, for a plant written in Python."""
STEPS_A_GAIN, SECONDS_A_GAIN = 200_000, 15.0
"""Between those, for each pair of an input and an action."""
FEWEST_STEPS = 200_000
"""A slow plant is given the time for these, up to the most seconds."""


class StepBudget:
    """The job's own limits if it has any, and otherwise ones that suit the plant.

    Time enters only where it would run out before the steps, so a job that has only `max_steps`
    does the same thing on every machine.
    """

    def __init__(self, runner: Runner, afresh: bool = True) -> None:
        self._runner, job = runner, runner.job
        self._steps = job.max_steps
        if math.isinf(job.max_steps) and math.isinf(job.seconds):
            self._steps = default_steps(job.plant)
            if job.plant.problem:  # Most of the way has been made by the linear law.
                self._steps = job.steps + self._steps // (2 if afresh else 10)
            if not job.plant.compiled:
                seconds = max(SECONDS_A_GAIN * _gains(job.plant), FEWEST_STEPS / runner.rate)
                job.seconds = time.monotonic() - job.began + _within(seconds, PYTHON_SECONDS)

    @property
    def left(self) -> float:
        job = self._runner.job
        seconds = max(job.began + job.seconds - time.monotonic(), 1e-9)
        return max(0.0, min(self._steps - job.steps, seconds * self._runner.rate, 1e10))

    def until(self, share: float, most: float = math.inf) -> float:
        """The job's step count at which that share of what is left will have been spent."""
        return self._runner.job.steps + min(share * self.left, most)


def default_steps(plant: Plant) -> int:
    if plant.compiled:
        return int(_within(COMPILED_EPISODES * plant.horizon, COMPILED_STEPS))
    return int(_within(STEPS_A_GAIN * _gains(plant), PYTHON_STEPS))


def _gains(plant: Plant) -> int:
    """Of an output's scores, only the differences matter."""
    chain = with_scores(plant.chain) or plant.chain
    return len(plant.inputs) * (len(chain.actions) - len(chain.scored))


def _within(value: float, bounds: tuple[float, float]) -> float:
    return min(max(value, bounds[0]), bounds[1])
