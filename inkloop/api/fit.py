"""`fit`: learn a policy from examples, lower it to integers, and report its held-out error."""

import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from inkloop.api.compile import check_budget
from inkloop.base.errors import InkloopError, check_range
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, quiet
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.chain import lower_chain
from inkloop.codegen.model import (
    Model,
    Origin,
    check_model_destination,
    make_model,
    save_model,
)
from inkloop.codegen.model_guard import guarded
from inkloop.codegen.model_plant import PlantSource, as_plant, plant_origin
from inkloop.codegen.model_verdict import judged_if_described
from inkloop.codegen.optimize.choice import best_program
from inkloop.trainer.controller.chain import normalise
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.evaluation.record import Comparison
from inkloop.trainer.evaluation.score import score_until
from inkloop.trainer.families import FAMILIES, size_limits
from inkloop.trainer.fit.examples import examples_of, hold_out
from inkloop.trainer.fit.imitation import imitate, teacher_kernel
from inkloop.trainer.fit.learners import find_learner
from inkloop.trainer.fit.sources import (
    Dataset,
    Ranges,
    Source,
    dataset,
    with_safe_values,
)
from inkloop.trainer.fit.supervised import FitConfig
from inkloop.trainer.logs.reader import Columns

TOLERANCE = 0.05
"""Percent RMS of the output's span at which refining stops, unless `max_error` allows more."""
MAX_SAMPLES, LOWERING_ROWS, SCORED_EPISODES = 1_000_000, 20_000, 50


@dataclass(frozen=True)
class FitError:
    """How far one output of the integer program is from the held-out rows, in its own unit."""

    name: str
    unit: str
    rms: float
    worst: float
    rms_pct: float
    """Of the output's span."""
    r_squared: float | None
    """None if the held-out rows do not vary."""


@dataclass(frozen=True)
class Fitted:
    """The returns are given when a teacher was imitated on a plant, both on the same new starts."""

    model: Model = field(repr=False)
    path: Path | None
    hash: str
    policy: str
    learner: str
    rows: int
    holdout_rows: int
    holdout_rms_pct: float
    """Of the worst output."""
    errors: tuple[FitError, ...]
    return_mean: float | None
    teacher_return_mean: float | None
    cpu_seconds: float
    flash_bytes: int
    worst_cycles: int
    unit: str
    """What `worst_cycles` counts on the board."""
    form: str
    rules: int
    cells: int | None = None
    goal_met: bool | None = None
    miss: str | None = None
    control: Comparison | None = None
    """On a described plant, these three are as in the verdict of `train`."""


def fit(
    examples: Source,
    output: FilePath | None = None,
    *,
    inputs: Columns | None = None,
    outputs: Columns | None = None,
    ranges: Ranges | None = None,
    safe: Mapping[str, float] | None = None,
    plant: PlantSource | None = None,
    policy: str = "ids",
    learner: str = "auto",
    options: Mapping[str, object] | None = None,
    seed: int = 0,
    samples: int = 5000,
    max_rules: int | None = None,
    max_cells: int | None = None,
    form: str = "auto",
    board: str = "uno",
    max_error: float | None = None,
    max_flash: int | None = None,
    progress: Progress = quiet,
) -> Fitted:
    """Learn from a log, from a pair of arrays (inputs, outputs), or from a teacher function.

    A teacher takes one row of readings and returns the actions. It is asked at `samples` points
    within `ranges`; or, with a plant, at that many of the student's states in each round.
    With a described plant, examples and teacher deal in its features, in place of its readings.
    `safe` gives outputs their values on a fault, in place of zero.
    """
    cpu = time.process_time()
    check_range("seed", seed, 0)
    check_range("samples", samples, 10, MAX_SAMPLES)
    budget = check_budget(form, board, max_error, max_flash)
    learn = find_learner(learner, policy, options or {})
    limits = size_limits(policy, max_rules, max_cells)
    check_model_destination(output, examples)
    found = None if plant is None else as_plant(plant)
    if found is not None and safe:
        raise InkloopError(f"{found.name} has its own safe values; leave out --safe")
    of_plant = plant_origin(found) if found else {}
    tolerance = max(TOLERANCE, (max_error or 0) / 3) / 100
    rng = np.random.default_rng(seed)
    config = FitConfig(FAMILIES[policy], rng, tolerance, limits, options or {}, progress)

    with threadpool_limits(1):
        if callable(examples) and found is not None:
            if inputs or outputs or ranges:
                raise InkloopError("the plant names the signals; leave out inputs, outputs, ranges")
            controller, learned, held = imitate(learn, config, examples, found, samples)
        else:
            table = dataset(examples, inputs, outputs, ranges or {}, found, samples, rng)
            if found is None:
                logged = isinstance(examples, str | os.PathLike)
                table = with_safe_values(table, safe or {}, (ranges or {}) if logged else None)
            learned, held = (table[rows] for rows in hold_out(len(table.readings), rng))
            taught = examples_of(table.chain, learned.readings, learned.actions)
            controller = FloatController(table.chain, learn(config, taught))
        points = np.clip(normalise(learned.chain.features, learned.readings[:LOWERING_ROWS]), -1, 1)
        choice = best_program(controller, budget, found, points, seed, progress)
    errors, rows = _errors(choice.program, held), len(learned.readings) + len(held.readings)
    worst = max(miss.rms_pct for miss in errors)
    facts: dict[str, Any] = {"rows": rows, "holdout_rms_pct": float(f"{worst:.4g}")}
    origin = Origin(learner=learner, seed=seed, facts=facts, **of_plant)
    model, verdict = judged_if_described(
        make_model(controller, guarded(choice.program, controller, found), origin), found, progress
    )
    path = save_model(model, output)
    student = teacher = None
    if found is not None:
        kernels = [Reference(model.program).kernel]
        kernels += [teacher_kernel(examples, found)] if callable(examples) else []
        scored = score_until(found, kernels, SCORED_EPISODES)
        student, teacher, *_ = *(float(each.returns.mean()) for each in scored), None
    return Fitted(
        model=model,
        path=path,
        goal_met=verdict.goal_met,
        miss=verdict.miss,
        control=verdict.control,
        hash=model.hash,
        policy=policy,
        learner=learner,
        rows=rows,
        holdout_rows=len(held.readings),
        holdout_rms_pct=worst,
        errors=errors,
        return_mean=student,
        teacher_return_mean=teacher,
        cpu_seconds=time.process_time() - cpu,
        flash_bytes=choice.flash_bytes,
        worst_cycles=choice.worst_cycles,
        unit=choice.unit,
        form=choice.form,
        **model.structure.counts,
    )


def _errors(program: Program, held: Dataset) -> tuple[FitError, ...]:
    """Those of the policy alone, as the examples are of its features."""
    bare = lower_chain(held.chain.bare)
    parts = {"inputs": held.chain.features, "set_points": (), **vars(bare)}
    gaps = Reference(program.model_copy(update=parts)).steps_float(held.readings)[1] - held.actions
    misses = []
    for signal, gap, wanted in zip(program.outputs, gaps.T, held.actions.T, strict=True):
        rms, variance = math.sqrt(np.mean(gap**2)), float(wanted.var())
        explained = 1 - rms**2 / variance if variance else None
        worst, share = float(np.abs(gap).max()), 50 * rms / signal.half_width
        misses.append(FitError(signal.name, signal.unit, rms, worst, share, explained))
    return tuple(misses)
