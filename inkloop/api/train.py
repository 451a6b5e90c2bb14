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
from inkloop.codegen.ir.program import Program
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import (
    Model,
    ModelSource,
    Origin,
    check_model_destination,
    make_model,
    read_model,
    save_model,
)
from inkloop.codegen.model_description import require_same_signals
from inkloop.codegen.model_guard import guarded
from inkloop.codegen.model_plant import PlantSource, as_plant, plant_for, plant_origin
from inkloop.codegen.model_verdict import judge_model, with_verdict
from inkloop.codegen.optimize.choice import Choice, best_program
from inkloop.codegen.optimize.search import Budget
from inkloop.trainer.evaluation.causes import forbidden
from inkloop.trainer.evaluation.record import Verdict
from inkloop.trainer.evaluation.score import HELD_SUCCESS
from inkloop.trainer.evaluation.verdict import Effort
from inkloop.trainer.families import FAMILIES, size_limits
from inkloop.trainer.learners import LEARNERS
from inkloop.trainer.learners.baselines import baseline, tuned_pid
from inkloop.trainer.learners.budget import default_steps
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.laws import weighted_pid
from inkloop.trainer.learners.runner import cores

LEARNING_SHARE = 0.8
"""Of `seconds`; the rest is for lowering and scoring."""
UNJUDGED = "its training was interrupted before it was judged; inkloop compile judges it"
TIE = 0.02
"""Costs within this share of each other count as equal."""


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
    advice: str | None
    """After a miss: that a larger budget may help, if it may."""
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
    if earlier and found.problem:
        require_same_signals(earlier, found.problem.rig, found.name)
    if found.slow:
        progress(Status(f"running the plant slowly, as {found.slow}"))
    job = Job(
        plant=found.problem.training() if found.problem else found,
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

    def made(learned: Learned, program: Program) -> Model:
        origin = Origin(
            learner=learner,
            seed=seed,
            steps=job.steps,
            episodes=job.episodes,
            facts=learned.facts,
            curve=tuple(job.curve),
            memory=learned.memory,
            miss=UNJUDGED if found.problem else None,
            **of_plant,
        )
        return make_model(learned.controller, program, origin)

    def judged(learned: Learned) -> tuple[Model, Choice | None, Verdict | None]:
        controller, spare = learned.controller, _spare_steps(job, deadline)
        chosen = best_program(controller, Budget(), found, None, seed, progress, spare)
        program = guarded(chosen.program, controller, found, _spare_steps(job, deadline))
        model, spare = made(learned, program), _spare_steps(job, deadline)
        linear = job.linear
        if linear is None and not found.problem:
            linear = baseline(job, spare, (deadline - time.monotonic()) / 2)
        effort = Effort(steps=spare, deadline=deadline, progress=progress)
        plant = found.problem.judged(controller.chain.every) if found.problem else found
        verdict = judge_model(model, plant, effort, linear)
        return with_verdict(model, verdict), chosen, verdict

    with threadpool_limits(1):
        try:
            LEARNERS[learner].learn(job)
            model, chosen, verdict = judged(_best(job))
            if found.problem and verdict and _loses_to_pid(model, verdict):
                pid = tuned_pid(found.problem)[0].controller(job.family)
                other = judged(Learned(pid))
                if other[2] and _rank(other[0], other[2]) > _rank(model, verdict):
                    model, chosen, verdict = other
        except KeyboardInterrupt:
            # A constant policy is only the stand-in, and must not replace an earlier model.
            if job.best is None or not np.ptp(job.best.controller.policy.values, axis=0).any():
                raise
            model, chosen, verdict = made(job.best, lower(job.best.controller)), None, None
    return Trained(
        **vars(verdict or Verdict()),
        model=model,
        path=save_model(model, output, base=resume),
        advice=_advice(job) if verdict and verdict.goal_met is False else None,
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
        facts=model.origin.facts,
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
    problem = job.plant.problem
    features = (
        weighted_pid(problem).terms
        if problem and problem.simulator.tracked
        else job.plant.chain.features
    )
    least = job.family.simplest(len(features)).counts
    if job.resume and not job.allows(job.resume.controller.policy.structure):
        raise InkloopError("the resumed model is over --max-rules or --max-cells; raise the limit")
    for kind, limit in job.limits.items():
        if limit < least[kind]:
            raise InkloopError(
                f"--max-{kind} is {limit}, but the smallest {family} policy for "
                f"{job.plant.name} has {least[kind]}; raise it"
            )


def _spare_steps(job: Job, deadline: float) -> float:
    """The steps that one task after learning may take: it should not outweigh the learning on a
    slow plant, nor take over a third of the time that is left."""
    now = time.monotonic()
    in_time = max(deadline - now, 0) / 3 * max(job.steps, 1) / (now - job.began)
    return in_time if job.plant.compiled else min(in_time, job.steps / 2)


def _rank(model: Model, verdict: Verdict) -> tuple[float, float]:
    """A reference model takes cycles, so it loses a tie. Only the return counts limits passed."""
    assert verdict.control is not None and verdict.return_mean is not None
    ours, handicap = verdict.control.program, 1.5 * TIE * bool(model.chain.models)
    if ours.success_rate < HELD_SUCCESS:
        return ours.success_rate, verdict.return_mean
    return HELD_SUCCESS, -ours.cost - abs(ours.cost) * handicap


def _loses_to_pid(model: Model, verdict: Verdict) -> bool:
    """Rounding to integers, or luck in training, can undo a small gain."""
    if not (pid := verdict.control and verdict.control.pid):
        return False
    if pid.success_rate < HELD_SUCCESS:
        return _rank(model, verdict)[0] < pid.success_rate
    return _rank(model, verdict) < (HELD_SUCCESS, -pid.cost - TIE * abs(pid.cost))


def _advice(job: Job) -> str | None:
    """Only if the search was still gaining when it ended, and the goal is not ruled out."""
    problem = job.plant.problem
    if problem and (forbidden(problem) or (problem.is_linear and problem.design.stable)):
        return None
    scores = [score for _, score in job.curve]
    early = max((score for steps, score in job.curve if steps < 0.7 * job.steps), default=None)
    gaining = early is None or max(scores) - early > 0.01 * (max(scores) - min(scores))
    short = job.has_budget and (job.cut_short or job.steps < default_steps(job.plant) / 2)
    if short or (gaining and not problem):
        return f"the search ended at {job.steps:,} steps; more --steps or --seconds may help"
    return None


def _learned(model: Model) -> Learned:
    return Learned(model.controller, model.origin.facts, model.origin.memory)


def _best(job: Job) -> Learned:
    if job.best is None:
        raise InkloopError("the budget ran out before any learning; raise --steps or --seconds")
    return job.best
