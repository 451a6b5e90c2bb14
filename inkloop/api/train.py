"""`train`: learn a controller on a plant, lower it to integers, and score what would ship."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from inkloop.base.errors import InkloopError, check_range, unknown
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, Status, quiet
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import (
    Model,
    ModelSource,
    Origin,
    Scores,
    check_model_destination,
    make_model,
    read_model,
    write_model,
)
from inkloop.codegen.model_plant import PlantSource, as_plant, plant_for, plant_origin
from inkloop.codegen.optimize.choice import best_program
from inkloop.codegen.optimize.search import Budget
from inkloop.trainer.evaluation.verdict import Verdict, judge, spare_steps
from inkloop.trainer.families import FAMILIES, size_limits
from inkloop.trainer.learners import LEARNERS
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.runner import cores

LEARNING_SHARE = 0.8
"""Of `seconds`; the rest is for lowering and scoring."""


@dataclass(frozen=True)
class Trained(Verdict):
    """`steps` and `episodes` are those of training; the scores are the integer program's."""

    model: Model = field(repr=False)
    path: Path | None
    hash: str
    plant: str
    policy: str
    learner: str
    steps: int
    episodes: int
    cpu_seconds: float
    interrupted: bool
    slow: str | None
    """Why the plant ran in the interpreter, if it was meant to be compiled."""
    flash_bytes: int | None
    worst_cycles: int | None
    facts: dict[str, Any]
    rules: int
    cells: int | None = None


def train(
    plant: PlantSource,
    output: FilePath | None = None,
    *,
    policy: str | None = None,
    learner: str = "auto",
    seed: int = 0,
    seconds: float | None = None,
    steps: int | None = None,
    max_rules: int | None = None,
    max_cells: int | None = None,
    options: Mapping[str, object] | None = None,
    resume: ModelSource | None = None,
    workers: int | None = None,
    progress: Progress = quiet,
) -> Trained:
    """Train, and write the model to `output` if given. Ctrl-C keeps the best so far.

    `policy` defaults to the resumed model's family, or the learner's own, or IDS planes.
    """
    began, cpu = time.monotonic(), time.process_time()
    check_range("seed", seed, 0)
    check_range("seconds", seconds, 0.01)
    check_range("steps", steps, 1)
    check_workers(workers)
    earlier = None if resume is None else read_model(resume, to_compile=True)
    family = choose_family(policy, learner, earlier)
    limits = size_limits(family, max_rules, max_cells)
    check_model_destination(output, base=resume)
    found = as_plant(plant) if earlier is None else plant_for(earlier, plant)
    if found.signal_chain and not LEARNERS[learner].chains:
        raise InkloopError(
            f"{learner} learns from bare readings, and {found.name} has a signal chain; "
            f"use the default learner, with --policy {family}"
        )
    of_plant = plant_origin(found)
    if found.slow:
        progress(Status(f"running the plant slowly, as {found.slow}"))
    job = Job(
        plant=found,
        family=FAMILIES[family],
        rng=np.random.default_rng(seed),
        max_steps=steps or math.inf,
        seconds=LEARNING_SHARE * (seconds or math.inf),
        limits=limits,
        options=options or {},
        resume=None if earlier is None else _learned(earlier),
        workers=workers or cores(),
        progress=progress,
        began=began,
    )
    _check_limits(job, family)
    deadline = began + (seconds or math.inf)
    chosen, verdict = None, None
    with threadpool_limits(1):
        try:
            LEARNERS[learner].learn(job)
            best = _best(job)
            chosen = best_program(
                best.controller, Budget(), found, None, seed, progress, spare_steps(job, deadline)
            )
            verdict = judge(job, Reference(chosen.program).kernel, deadline)
        except KeyboardInterrupt:
            # A constant policy is only the stand-in, and must not replace an earlier model.
            if job.best is None or not np.ptp(job.best.controller.policy.values, axis=0).any():
                raise
    best = _best(job)
    origin = Origin(
        learner=learner,
        seed=seed,
        steps=job.steps,
        episodes=job.episodes,
        facts=best.facts,
        scores=_scores(chosen.program.hash, verdict) if chosen and verdict else None,
        curve=tuple(job.curve),
        memory=best.memory,
        **of_plant,
    )
    model = make_model(
        best.controller, chosen.program if chosen else lower(best.controller), origin
    )
    if output is not None:
        write_model(model, output, base=resume)
    return Trained(
        **vars(verdict or Verdict.unscored()),
        model=model,
        path=None if output is None else Path(output),
        hash=model.hash,
        plant=found.name,
        policy=family,
        learner=learner,
        steps=job.steps,
        episodes=job.episodes,
        cpu_seconds=time.process_time() - cpu + job.worker_seconds,
        interrupted=verdict is None,
        slow=found.slow,
        flash_bytes=chosen.flash_bytes if chosen else None,
        worst_cycles=chosen.worst_cycles if chosen else None,
        facts=best.facts,
        rules=model.structure.counts["rules"],
        cells=model.structure.counts.get("cells"),
    )


def check_workers(workers: int | None) -> None:
    """Each may be a process of 200 MB."""
    check_range("workers", workers, 1, 4 * cores())


def choose_family(policy: str | None, learner: str, earlier: Model | None) -> str:
    if learner not in LEARNERS:
        raise unknown("learner", learner, LEARNERS)
    if policy is not None and policy not in FAMILIES:
        raise unknown("policy", policy, FAMILIES)
    wishes = {
        f"--policy {policy}": policy,
        f"--learner {learner}": LEARNERS[learner].family,
        "the resumed model": earlier.structure.family if earlier else None,
    }
    named = {source: family for source, family in wishes.items() if family}
    if len(set(named.values())) > 1:
        clash = " but ".join(f"{source} means {family}" for source, family in named.items())
        raise InkloopError(f"{clash}; choose one policy family")
    return next(iter(named.values()), next(iter(FAMILIES)))


def _check_limits(job: Job, family: str) -> None:
    least = job.family.simplest(len(job.plant.chain.features)).counts
    if job.resume and not job.allows(job.resume.controller.policy.structure):
        raise InkloopError("the resumed model is over --max-rules or --max-cells; raise the limit")
    for kind, limit in job.limits.items():
        if limit < least[kind]:
            raise InkloopError(
                f"--max-{kind} is {limit}, but the smallest {family} policy for "
                f"{job.plant.name} has {least[kind]}; raise it"
            )


def _scores(scored: str, verdict: Verdict) -> Scores:
    kept = {name: value for name, value in vars(verdict).items() if name in Scores.model_fields}
    return Scores(hash=scored, **kept)


def _learned(model: Model) -> Learned:
    return Learned(model.controller, model.origin.facts, model.origin.memory)


def _best(job: Job) -> Learned:
    if job.best is None:
        raise InkloopError("the budget ran out before any learning; raise --steps or --seconds")
    return job.best
