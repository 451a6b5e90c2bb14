"""Choosing among controllers for a described plant: one that passes, and then the cheapest."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.evaluation.score import HELD_SUCCESS
from inkloop.trainer.kernel import FAILED, Kernel
from inkloop.trainer.learners.job import Job
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.problem import ControlProblem
from inkloop.trainer.rollout import Outcomes, run

STEPS, EPISODES = {True: 300_000, False: 20_000}, (8, 200)
"""For a controller on each kind of episode, by whether the plant is compiled; and the bounds."""
MORE_STEPS = 3_000_000
CHANCE = 0.02
"""A difference in the success rate that is put down to luck."""


@dataclass(frozen=True, eq=False)
class Result:
    controller: FloatController
    success: float
    """On episodes like the verdict's."""
    cost: float
    """On those of training."""
    crashes: float
    """The share of the former that passed a limit."""

    @property
    def passes(self) -> bool:
        return self.success >= HELD_SUCCESS

    @property
    def rank(self) -> tuple[float, float]:
        return min(self.success, HELD_SUCCESS), -self.cost

    def beats(self, other: "Result", margin: float) -> bool:
        """Whether it fails less often, or as often and costs less by that share."""
        if self.passes != other.passes or abs(self.success - other.success) > CHANCE:
            return self.success > other.success
        if abs(self.crashes - other.crashes) > CHANCE:
            return self.crashes < other.crashes
        slips = self.success < min(other.success, 0.99)
        return self.cost < other.cost - margin * abs(other.cost) and not (self.passes and slips)


class Selection:
    """Every controller meets the same starts, which are among those of training."""

    def __init__(self, problem: ControlProblem, job: Job) -> None:
        self._problem, self._seeds = problem, job.seeds(EPISODES[1])
        self.of_law = cache(lambda law: self.of(law.controller(job.family)))

    def of(self, controller: FloatController) -> Result:
        kernel, every = control_kernel(controller), controller.chain.every
        judged, training = self._problem.judged(every), self._problem.training(every)
        linear, steps = self._problem.is_linear, STEPS[judged.compiled]
        held = self._run(judged, kernel, steps)
        # Off a linear plant, failures are rare events that a few long episodes do not show.
        doubtful = not linear or held.success_rate(judged) != 1
        if doubtful and judged.compiled and np.mean(held.status == FAILED) < 0.5:
            held = self._run(judged, kernel, MORE_STEPS)
        more = judged.compiled and not linear
        scored = self._run(training, kernel, MORE_STEPS // 4 if more else steps // 2)
        cost = 1 - float(scored.returns.mean()) / training.horizon
        crashes = float(np.mean(held.status == FAILED))
        return Result(controller, held.success_rate(judged) or 0.0, cost, crashes)

    def _run(self, plant: Plant, kernel: Kernel, steps: int) -> Outcomes:
        return run(plant, kernel, self._seeds[: max(steps // plant.horizon, EPISODES[0])])
