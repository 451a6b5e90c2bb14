"""`eval`: score a model's integer program on a plant."""

from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from inkloop.base.errors import InkloopError, check_range
from inkloop.base.seeds import EVAL_SEED, TRAINING_SEEDS, VERDICT_SEED
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.model import Model, ModelSource, read_model
from inkloop.codegen.model_plant import PlantSource, plant_for
from inkloop.codegen.model_verdict import judge_model
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.evaluation.margins import Margins, has_margins, margins_of
from inkloop.trainer.evaluation.record import Comparison, LinearMargins
from inkloop.trainer.evaluation.response import Response, step_response
from inkloop.trainer.evaluation.score import Score, score_of
from inkloop.trainer.evaluation.verdict import Effort
from inkloop.trainer.learners.baselines import tuned_state_feedback
from inkloop.trainer.learners.runner import cores
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import run

EPISODES, MAX_EPISODES, MAX_HORIZON = 100, 1_000_000, 10_000_000


@dataclass(frozen=True)
class Baseline:
    """A PID that is tuned on the same goal, in floating point, on the same episodes."""

    return_mean: float
    success_rate: float | None
    cost: float | None
    margins: Margins | LinearMargins | None


@dataclass(frozen=True, kw_only=True)
class Evaluation(Score):
    plant: str
    hash: str
    response: Response | None = None
    """Step-response figures, if a built-in plant declares a nominal start."""
    cost: float | None = None
    """For a described plant, what its goal charges for each step."""
    margins: Margins | LinearMargins | None = None
    pid: Baseline | None = None
    miss: str | None = None
    control: Comparison | None = None
    """These two are as in the verdict of `train`."""
    rules: int
    cells: int | None = None


def eval(
    model: ModelSource,
    plant: PlantSource | None = None,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    horizon: int | None = None,
    margins: bool | None = None,
) -> Evaluation:
    """Run episodes with the seeds `seed`, `seed + 1` and so on, which training never uses.

    By default a described plant gets the episodes of `train`'s verdict, and any other plant 100
    from seed 10,000. `horizon` replaces the steps of an episode. `margins` tunes a PID to set
    beside the model, and finds the margins of both. That takes seconds, so by default it is done
    only for a described plant that is compiled.
    """
    check_range("episodes", episodes, 1, MAX_EPISODES)
    check_range("seed", seed, 0, TRAINING_SEEDS[0] - (episodes or MAX_EPISODES))
    check_range("horizon", horizon, 1, MAX_HORIZON)
    stored = read_model(model)
    found = plant_for(stored, plant)
    with threadpool_limits(1):
        if found.problem is None:
            first = EVAL_SEED if seed is None else seed
            return _built_in(
                stored, found, range(first, first + (episodes or EPISODES)), horizon, margins
            )
        effort = Effort(
            episodes,
            VERDICT_SEED if seed is None else seed,
            baselines=found.compiled if margins is None else margins,
            fixed_horizon=horizon is not None,
        )
        return _described(stored, found.problem.judged(stored.chain.every, horizon), effort)


def _described(model: Model, plant: Plant, effort: Effort) -> Evaluation:
    verdict = judge_model(model, plant, effort)
    assert verdict.control is not None and verdict.return_mean is not None
    ours, pid = verdict.control.program, verdict.control.pid
    theirs = verdict.linear_return_mean or 0.0
    return Evaluation(
        verdict.scored_episodes,
        verdict.scored_steps,
        verdict.return_mean,
        verdict.return_interval,
        verdict.success_rate,
        verdict.goal_met,
        plant=plant.name,
        hash=model.hash,
        cost=ours.cost,
        margins=ours.margins if effort.baselines else None,
        pid=Baseline(theirs, pid.success_rate, pid.cost, pid.margins) if pid else None,
        miss=verdict.miss,
        control=verdict.control,
        rules=model.structure.counts["rules"],
        cells=model.structure.counts.get("cells"),
    )


def _built_in(
    model: Model, plant: Plant, seeds: range, horizon: int | None, margins: bool | None
) -> Evaluation:
    if margins and not has_margins(plant):
        raise InkloopError(
            f"{plant.name} does not say what it is to hold steady, so it has no margins; "
            "leave out --margins"
        )
    kernel = Reference(model.program).kernel
    return Evaluation(
        **vars(score_of(plant, run(plant, kernel, seeds, horizon=horizon))),
        plant=plant.name,
        hash=model.hash,
        response=step_response(plant, kernel),
        margins=margins_of(plant, kernel, seeds[0]) if margins else None,
        pid=_state_feedback(plant, seeds, horizon) if margins else None,
        rules=model.structure.counts["rules"],
        cells=model.structure.counts.get("cells"),
    )


def _state_feedback(plant: Plant, seeds: range, horizon: int | None) -> Baseline:
    kernel = control_kernel(tuned_state_feedback(plant, cores()))
    score = score_of(plant, run(plant, kernel, seeds, horizon=horizon))
    return Baseline(
        score.return_mean, score.success_rate, None, margins_of(plant, kernel, seeds[0])
    )
