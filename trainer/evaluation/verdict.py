"""The verdict on a program: whether it controls its plant, beside simpler controllers.

`train`, `eval`, `sweep`, `fit`, `compile` and `report` all show this one record.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.base.progress import Progress, quiet
from inkloop.base.seeds import VERDICT_SEED
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import FloatController, idle_controller
from inkloop.trainer.evaluation.causes import cause_of_failure, forbidden
from inkloop.trainer.evaluation.linear_margins import PolicyFunction, float_policy, linear_margins
from inkloop.trainer.evaluation.record import Comparison, Performance, Verdict
from inkloop.trainer.evaluation.score import margin, score_of, score_until
from inkloop.trainer.evaluation.tracking import trace_some, tracking
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.kernel import FAILED, TIMED_OUT, Kernel
from inkloop.trainer.learners.baselines import tuned_pid
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.plant import STRETCHES
from inkloop.trainer.rigs.problem import ControlProblem
from inkloop.trainer.rollout import Outcomes, run

COMPILED_EPISODES, PYTHON_EPISODES = 500, 100
COMPILED_STEPS, PYTHON_STEPS = 20_000_000, 150_000
"""Past this many steps and episodes, scoring stops."""
HELD_EPISODES, DOUBTFUL, HELD_STEPS = (200, 1000), 0.93, 4_000_000
"""A described plant gets the second many if some of the first fail, but no more than that share.
Its baselines get only the first."""
TRACED_STEPS = 150_000
"""For the episodes from which the step figures are taken."""
PATIENCE = 4
"""How much longer the episodes are made, once, if the plant was still on its way."""


@dataclass(frozen=True, eq=False)
class Judged:
    """A controller as the verdict needs it."""

    kernel: Kernel
    chain: Chain
    policy: PolicyFunction

    @classmethod
    def of(cls, controller: FloatController) -> Self:
        return cls(control_kernel(controller), controller.chain, float_policy(controller))


@dataclass(frozen=True)
class Effort:
    """How much is spent on a verdict."""

    episodes: int | None = None
    seed: int = VERDICT_SEED
    steps: float = math.inf
    """For a plant in Python."""
    deadline: float = math.inf
    baselines: bool = True
    fixed_horizon: bool = False
    progress: Progress = quiet


def judge(
    plant: Plant, program: Judged, effort: Effort, linear: FloatController | None = None
) -> Verdict:
    """`linear` is the baseline of a plant that is not described."""
    if plant.problem is None:
        episodes = effort.episodes or (COMPILED_EPISODES if plant.compiled else PYTHON_EPISODES)
        steps = COMPILED_STEPS if plant.compiled else min(PYTHON_STEPS, effort.steps)
        return _scored(plant, _outcomes(plant, program, linear, episodes, steps, effort))
    verdict, slow = _judge_described(plant, plant.problem, program, effort)
    if slow and not (plant.problem.rig.goal.settle or effort.fixed_horizon):
        longer = plant.problem.judged(
            program.chain.every, PATIENCE * plant.horizon * program.chain.every
        )
        verdict = _judge_described(longer, plant.problem, program, effort)[0]
    return verdict


def _judge_described(
    plant: Plant, problem: ControlProblem, program: Judged, effort: Effort
) -> tuple[Verdict, bool]:
    """Also whether the episodes may have been too short for the plant."""
    tracks = bool(problem.simulator.tracked)
    law = tuned_pid(problem)[0] if effort.baselines and tracks else None
    pid = law and law.controller(Planes)
    steps = math.inf if effort.episodes else HELD_STEPS if plant.compiled else PYTHON_STEPS
    # The PID decides as often as suits the plant, and an older program may not.
    beside = pid if pid and pid.chain.every == program.chain.every else None
    if not tracks:
        beside = idle_controller(program.chain, Planes.simplest(len(program.chain.features)))
    outcomes = _outcomes(plant, program, beside, effort.episodes or HELD_EPISODES[0], steps, effort)
    doubtful = DOUBTFUL < (outcomes[0].success_rate(plant) or 0) < 1
    if doubtful and not effort.episodes and len(outcomes[0].returns) == HELD_EPISODES[0]:
        outcomes[0] = _outcomes(plant, program, None, HELD_EPISODES[1], 2 * steps, effort)[0]
    verdict, seeds = _scored(plant, outcomes), effort.seed + np.arange(len(outcomes[0].returns))
    hold = plant.horizon / STRETCHES * program.chain.interval
    control = Comparison(_performance(plant, problem, program, outcomes[0], seeds), hold)
    if law and pid:
        own = plant if beside else problem.judged(None, plant.horizon * program.chain.every)
        theirs = outcomes[1] if beside else run(own, control_kernel(pid), seeds)
        found = _performance(own, problem, Judged.of(pid), theirs, seeds)
        control = replace(control, pid=found, pid_gains=law.text)
        verdict = replace(
            verdict,
            linear_return_mean=float(theirs.returns.mean()),
            linear_success_rate=found.success_rate,
        )
    miss, slow = forbidden(problem), False
    if miss is None and not verdict.goal_met:
        miss, slow = cause_of_failure(plant, program.kernel, seeds[outcomes[0].status != TIMED_OUT])
    if not tracks:
        verdict = replace(verdict, linear_return_mean=None, linear_success_rate=None)
        control = replace(control, idle_cost=_cost(plant, problem, program.chain, outcomes[-1]))
        if miss is None and not verdict.learned:
            miss = "it costs no less than leaving the plant alone; check cost in [goal]"
    return replace(verdict, goal_met=miss is None, miss=miss, control=control), slow


def _outcomes(
    plant: Plant,
    program: Judged,
    linear: FloatController | None,
    episodes: int,
    steps: float,
    effort: Effort,
) -> list[Outcomes]:
    """The program's; and with a baseline, its own and those of leaving the plant alone."""
    kernels = [program.kernel]
    if linear is not None:
        kernels += map(
            control_kernel, (linear, idle_controller(linear.chain, linear.policy.structure))
        )
    return score_until(
        plant, kernels, episodes, steps, effort.deadline, effort.progress, effort.seed
    )


def _scored(plant: Plant, outcomes: list[Outcomes]) -> Verdict:
    score = score_of(plant, outcomes[0])
    verdict = Verdict(
        scored_episodes=score.episodes,
        scored_steps=score.steps,
        return_mean=score.return_mean,
        return_interval=score.return_interval,
        success_rate=score.success_rate,
        goal_met=score.goal_met,
    )
    if len(outcomes) == 1:
        return verdict
    ours, linear, idle = outcomes
    both = min(len(ours.returns), len(idle.returns))
    gain = ours.returns[:both] - idle.returns[:both]
    return replace(
        verdict,
        linear_return_mean=float(linear.returns.mean()),
        linear_success_rate=linear.success_rate(plant),
        idle_return_mean=float(idle.returns.mean()),
        learned=bool(gain.mean() > margin(gain)),
    )


def _performance(
    plant: Plant, problem: ControlProblem, controller: Judged, outcomes: Outcomes, seeds: Integers
) -> Performance:
    seen = trace_some(plant, controller.kernel, seeds, TRACED_STEPS)
    return Performance(
        success_rate=outcomes.success_rate(plant) or 0.0,
        cost=_cost(plant, problem, controller.chain, outcomes),
        tracking=tracking(seen, plant, problem.simulator.tracked),
        margins=linear_margins(problem, controller.chain, controller.policy),
    )


def _cost(plant: Plant, problem: ControlProblem, chain: Chain, outcomes: Outcomes) -> float:
    lasted = outcomes.returns[outcomes.status != FAILED]
    most = plant.horizon * chain.every / problem.every
    return 1 - float((lasted if len(lasted) else outcomes.returns).mean()) / most
