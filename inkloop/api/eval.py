"""`eval`: score a model's integer program on a plant."""

from dataclasses import dataclass

from inkloop.base.errors import InkloopError, check_range
from inkloop.base.seeds import EVAL_SEED, TRAINING_SEEDS
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.model import ModelSource, read_model
from inkloop.codegen.model_plant import PlantSource, plant_for
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.evaluation.margins import Margins, has_margins, margins_of
from inkloop.trainer.evaluation.response import Response, step_response
from inkloop.trainer.evaluation.score import Score, score_of
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import run

MAX_EPISODES, MAX_HORIZON = 1_000_000, 10_000_000


@dataclass(frozen=True)
class Baseline:
    """A PID that is tuned on the same goal, in floating point, on the same episodes."""

    return_mean: float
    success_rate: float | None
    cost: float | None
    margins: Margins


@dataclass(frozen=True)
class Evaluation(Score):
    plant: str
    hash: str
    response: Response | None
    """Step-response figures, if the plant declares a nominal start."""
    cost: float | None
    """For a described plant, what its goal charges for each step."""
    margins: Margins | None
    pid: Baseline | None
    rules: int
    cells: int | None = None


def eval(
    model: ModelSource,
    plant: PlantSource | None = None,
    *,
    episodes: int = 100,
    seed: int = EVAL_SEED,
    horizon: int | None = None,
    margins: bool | None = None,
) -> Evaluation:
    """Run episodes with the seeds `seed`, `seed + 1` and so on, which training never uses.

    `horizon` replaces the plant's limit on the steps of an episode. `margins` finds how much
    more delay and what gain error the controller survives, and tunes a PID to set beside it. That
    takes seconds, so by default it is done only for a described plant that is compiled.
    """
    check_range("episodes", episodes, 1, MAX_EPISODES)
    check_range("seed", seed, 0, TRAINING_SEEDS[0] - episodes)
    check_range("horizon", horizon, 1, MAX_HORIZON)
    stored = read_model(model)
    found = plant_for(stored, plant)
    kernel = Reference(stored.program).kernel
    outcomes = run(found, kernel, range(seed, seed + episodes), horizon=horizon)
    score = score_of(found, outcomes)
    if margins is None:
        margins = found.signal_chain is not None and found.compiled
    if margins and not has_margins(found):
        raise InkloopError(
            f"{found.name} does not say what it is to hold steady, so it has no margins; "
            "leave out --margins"
        )
    return Evaluation(
        **vars(score),
        plant=found.name,
        hash=stored.hash,
        response=step_response(found, kernel),
        cost=_cost(found, score.return_mean, horizon),
        margins=margins_of(found, kernel, seed) if margins else None,
        pid=_baseline(found, range(seed, seed + episodes), horizon) if margins else None,
        rules=stored.structure.counts["rules"],
        cells=stored.structure.counts.get("cells"),
    )


def _baseline(plant: Plant, seeds: range, horizon: int | None) -> Baseline:
    from threadpoolctl import threadpool_limits

    from inkloop.trainer.learners.baselines import tuned_pid
    from inkloop.trainer.learners.runner import cores

    with threadpool_limits(1):
        kernel = control_kernel(tuned_pid(plant, workers=cores()))
    score = score_of(plant, run(plant, kernel, seeds, horizon=horizon))
    cost = _cost(plant, score.return_mean, horizon)
    return Baseline(
        score.return_mean, score.success_rate, cost, margins_of(plant, kernel, seeds[0])
    )


def _cost(plant: Plant, mean: float, horizon: int | None) -> float | None:
    return 1 - mean / (horizon or plant.horizon) if plant.signal_chain else None
