"""`fit`: learn a policy from examples, lower it to integers, and report its held-out error."""

import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from inkloop.api.compiling import best_program, check_budget
from inkloop.api.plants import PlantSource, as_plant
from inkloop.codegen.chain import lower_chain
from inkloop.codegen.files import FilePath
from inkloop.codegen.program import Program
from inkloop.codegen.reference import Reference
from inkloop.model import Model, Origin, check_model_destination, make_model, write_model
from inkloop.trainer.chain import normalise
from inkloop.trainer.controller import Controller
from inkloop.trainer.errors import InkloopError, check_range, unknown
from inkloop.trainer.families import FAMILIES, size_limits
from inkloop.trainer.learners.examples import examples_of, hold_out
from inkloop.trainer.learners.imitation import Supervised, imitate, teacher_kernel
from inkloop.trainer.learners.sources import (
    Ranges,
    Table,
    Teacher,
    from_arrays,
    from_log,
    from_teacher,
)
from inkloop.trainer.learners.supervised import Lesson
from inkloop.trainer.logs import Columns
from inkloop.trainer.plant import Plant
from inkloop.trainer.progress import Progress, quiet
from inkloop.trainer.records import parse_options
from inkloop.trainer.rollout import run

Source: TypeAlias = FilePath | tuple[ArrayLike, ArrayLike] | Teacher

LEARNERS = {
    "auto": ("inkloop.trainer.learners.supervised", None),
    "alm": ("inkloop.trainer.ids.alm", "ids"),
}
"""Each one's module, which has `learn` and `Options`, and the one family that it suits, if any."""
TOLERANCE = 0.05
"""Percent RMS of the output's span at which refining stops, unless `max_error` allows more."""
MAX_SAMPLES, LOWERING_ROWS, SCORED_SEEDS = 1_000_000, 20_000, range(1_000_000, 1_000_050)


@dataclass(frozen=True)
class Miss:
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
    errors: tuple[Miss, ...]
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


def fit(
    examples: Source,
    output: FilePath | None = None,
    *,
    inputs: Columns | None = None,
    outputs: Columns | None = None,
    ranges: Ranges | None = None,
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
    """
    cpu = time.process_time()
    check_range("seed", seed, 0)
    check_range("samples", samples, 10, MAX_SAMPLES)
    check_budget(form, board, max_error, max_flash)
    learn = _learner(learner, policy, options or {})
    limits = size_limits(policy, max_rules, max_cells)
    check_model_destination(output, examples)
    found = None if plant is None else as_plant(plant)
    tolerance = max(TOLERANCE, (max_error or 0) / 3) / 100
    rng = np.random.default_rng(seed)
    lesson = Lesson(FAMILIES[policy], rng, tolerance, limits, options or {}, progress)

    with threadpool_limits(1):
        if callable(examples) and found is not None:
            if inputs or outputs or ranges:
                raise InkloopError("the plant names the signals; leave out inputs, outputs, ranges")
            controller, learned, held = imitate(learn, lesson, examples, found, samples)
        else:
            table = _table(examples, inputs, outputs, ranges or {}, found, samples, rng)
            learned, held = (table[rows] for rows in hold_out(len(table.readings), rng))
            taught = examples_of(table.chain, learned.readings, learned.actions)
            controller = Controller(table.chain, learn(lesson, taught))
        points = np.clip(normalise(learned.chain.features, learned.readings[:LOWERING_ROWS]), -1, 1)
        choice = best_program(
            controller, found, points, seed, form, board, max_error, max_flash, progress
        )
    errors, rows = _errors(choice.program, held), len(learned.readings) + len(held.readings)
    worst = max(miss.rms_pct for miss in errors)
    facts: dict[str, Any] = {"rows": rows, "holdout_rms_pct": float(f"{worst:.4g}")}
    origin = Origin(learner=learner, plant=found.name if found else None, seed=seed, facts=facts)
    model = make_model(controller, choice.program, origin)
    if output is not None:
        write_model(model, output)
    student = teacher = None
    if found is not None:
        student = float(run(found, Reference(model.program).kernel, SCORED_SEEDS).returns.mean())
        if callable(examples):
            teacher = float(
                run(found, teacher_kernel(examples, found), SCORED_SEEDS).returns.mean()
            )
    return Fitted(
        model=model,
        path=None if output is None else Path(output),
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


def _learner(name: str, policy: str, options: Mapping[str, object]) -> Supervised:
    if policy not in FAMILIES:
        raise unknown("policy", policy, FAMILIES)
    if name not in LEARNERS:
        raise unknown("learner", name, LEARNERS)
    source, family = LEARNERS[name]
    if family not in (None, policy):
        raise InkloopError(f"{name} learns only {family} policies; leave out --policy {policy}")
    module = import_module(source)
    parse_options(module.Options, options, name)  # To refuse them before a long log is read.
    learn: Supervised = module.learn
    return learn


def _table(
    examples: Source,
    inputs: Columns | None,
    outputs: Columns | None,
    ranges: Ranges,
    plant: Plant | None,
    samples: int,
    rng: np.random.Generator,
) -> Table:
    if isinstance(examples, str | os.PathLike):
        return from_log(examples, inputs, outputs, ranges, plant)
    if callable(examples):
        return from_teacher(examples, inputs, outputs, ranges, samples, rng)
    return from_arrays(examples, inputs, outputs, ranges, plant)


def _errors(program: Program, held: Table) -> tuple[Miss, ...]:
    """Those of the policy alone, as the examples are of its features."""
    bare = lower_chain(held.chain.bare)
    parts = {"inputs": held.chain.features, "set_points": (), **vars(bare)}
    gaps = Reference(program.model_copy(update=parts)).steps_float(held.readings)[1] - held.actions
    misses = []
    for signal, gap, wanted in zip(program.outputs, gaps.T, held.actions.T, strict=True):
        rms, variance = math.sqrt(np.mean(gap**2)), float(wanted.var())
        explained = 1 - rms**2 / variance if variance else None
        worst, share = float(np.abs(gap).max()), 50 * rms / signal.half_width
        misses.append(Miss(signal.name, signal.unit, rms, worst, share, explained))
    return tuple(misses)
