"""Judging the integer program of a model."""

import numpy as np
from threadpoolctl import threadpool_limits

from inkloop.base.arrays import Matrix
from inkloop.base.progress import Progress
from inkloop.codegen.ir.ops import HIGHEST, LOWEST
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.model import Model, Scores, with_origin
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.evaluation.record import Verdict
from inkloop.trainer.evaluation.verdict import Effort, Judged, judge
from inkloop.trainer.plants.plant import Plant


def judge_model(
    model: Model, plant: Plant, effort: Effort, linear: FloatController | None = None
) -> Verdict:
    reference = Reference(model.program)

    def policy(features: Matrix) -> Matrix:
        counts = np.rint(features * -LOWEST).clip(LOWEST, HIGHEST)
        return np.asarray(reference.policy(counts) / -LOWEST)

    with threadpool_limits(1):
        return judge(plant, Judged(reference.kernel, model.chain, policy), effort, linear)


def judged_if_described(
    model: Model, plant: Plant | None, progress: Progress
) -> tuple[Model, Verdict]:
    """A new program for a described plant needs a verdict of its own before it may ship."""
    if plant is None or plant.problem is None:
        return model, Verdict()
    verdict = judge_model(model, plant, Effort(baselines=plant.compiled, progress=progress))
    return with_verdict(model, verdict), verdict


def with_verdict(model: Model, verdict: Verdict) -> Model:
    return with_origin(model, scores=Scores(hash=model.hash, **vars(verdict)), miss=verdict.miss)
