"""RLIDS: IDS planes as the actor and a reward-penalty plane as the critic (Sagha et al.)."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from inkloop.base.arrays import Integers, Matrix
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.ids import trials
from inkloop.trainer.ids.ink import LEVELS
from inkloop.trainer.ids.packing import pack
from inkloop.trainer.ids.run import UNSCORED, LearnerState, begin
from inkloop.trainer.ids.trials import AGE, PENALTIES, REWARDS
from inkloop.trainer.kernel import DIVERGED, FAILED, RUNNING, TIMED_OUT, catching
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.plants.errors import plant_error

BIN, MOST_BINS, MOST_MOMENTS = 500, 200, 6
"""Steps in an entry of the history at first, and how many entries and critics are kept."""
PRACTICE, CHECKS = 200_000, 50
"""Steps of learning when no budget is given, and how often the frozen planes are scored in them."""
COMPILED_STARTS, PYTHON_STARTS, PROOF_HORIZONS = 100, 6, 5
PYTHON_SLICE = 50
"""Steps of a plant written in Python between looks at the clock."""


def learn(job: Job) -> None:
    """Learn in trials, and keep the frozen planes that do best without noise or further ink."""
    run = begin(job)
    with suppress(BudgetExhausted), Runner(job) as runner:
        runner.stage = "learning by trials"
        _practise(run, runner)
    if job.best is None:
        job.keep(_learned(run, _frozen(run)))
    if job.best is not None:
        job.best.facts.update(_facts(run))
        job.best.memory.update(_diary(run))


def _practise(run: LearnerState, runner: Runner) -> None:
    """Once a trial has lasted, the rest are short: new starts teach more than standing still."""
    job = run.job
    seeds = job.seeds(COMPILED_STARTS if job.plant.compiled else PYTHON_STARTS)
    budget = PRACTICE if job.max_steps == math.inf else job.max_steps
    interval = due = min(budget, PRACTICE) / CHECKS
    scratch = np.zeros((10, max(2 * run.planes.active, run.planes.size, LEVELS)))
    if job.resume is not None:
        _check(run, runner, seeds, job.resume.controller)
    while not job.over:
        enduring = run.endures and run.lasted is None
        status = _advance(run, scratch)
        if enduring and status == TIMED_OUT:
            run.lasted, run.rules = run.trials, run.rules._replace(lifetime=job.plant.horizon)
        if enduring and status == RUNNING:
            # A trial that is going well is not cut short for a check, but its planes are kept.
            if run.best[0] < 1 and run.agent.tally[AGE] > PROOF_HORIZONS * job.plant.horizon:
                run.best = UNSCORED
        elif run.steps >= min(due, budget) or (enduring and run.lasted):
            due = run.steps + max(interval, run.steps / CHECKS)
            settled = _check(run, runner, seeds, _frozen(run))
            if run.steps >= budget or (settled and run.lasted):
                return
        if run.best == UNSCORED and run.steps % BIN == 0:
            job.keep(_learned(run, _frozen(run)))


def _advance(run: LearnerState, scratch: Matrix) -> int:
    """Learn up to the end of the trial or of the history's bin, whichever comes first."""
    job, world, tally = run.job, run.world, run.agent.tally
    fresh = not tally[AGE]
    if fresh:
        run.trials += 1
        world.state[:] = 0.0
        world.state[0] = job.seeds(1)[0]
    stride = BIN if job.plant.compiled else PYTHON_SLICE
    allowed = int(min(stride - run.steps % stride, job.max_steps - job.steps))
    with catching(job.plant.reset, job.plant.step) as raised:
        taken, status = trials.live(run.rules, world, run.agent, scratch, allowed)
    if raised or status == DIVERGED:
        raise plant_error(job.plant, raised, world.state, world.row, int(tally[AGE]))
    if status != RUNNING:
        tally[AGE] = 0.0
    run.steps += taken
    if run.steps % BIN == 0:
        _note(run)
    job.spend(taken, fresh, "learning by trials")
    return status


def _note(run: LearnerState) -> None:
    """Keep the history evenly thinned, and the critic at doubling times."""
    tally = run.agent.tally
    stride = BIN << max(0, (run.steps - 1) // (BIN * MOST_BINS)).bit_length()
    if run.steps % stride == 0:
        run.history = [entry for entry in run.history if entry[0] % stride == 0]
        run.history.append((run.steps, int(tally[REWARDS]), int(tally[PENALTIES])))
    if not run.moments or run.steps >= 2 * run.moments[-1][0]:
        run.moments.append((run.steps, run.agent.critic[0].copy()))


def _check(run: LearnerState, runner: Runner, seeds: Integers, controller: FloatController) -> bool:
    """Score a controller, keep it if it is the best so far, and say whether it always settled."""
    job = run.job
    horizon = job.plant.horizon * (PROOF_HORIZONS if job.plant.task == "hold" else 1)
    affordable = (job.max_steps / CHECKS) // horizon if job.max_steps < math.inf else len(seeds)
    runner.length = horizon
    # The check uses the plant, so a trial that was under way cannot go on.
    run.agent.tally[AGE] = 0.0
    outcomes = runner.score(controller, seeds[: max(int(affordable), 2)], horizon)
    held = float(np.mean(outcomes.status != FAILED))
    score = float(outcomes.returns.mean()) * job.plant.horizon / horizon
    if (held, score) > run.best:
        run.best = (held, score)
        job.keep(_learned(run, controller), score)
    return held == 1 and bool(outcomes.unrest.max() <= run.rules.reward_area**2)


def _frozen(run: LearnerState) -> FloatController:
    planes = run.planes
    if run.rules.trusted:
        trust = run.agent.acting[len(run.agent.firing) :]
        planes = planes.model_copy(update={"trust": tuple(trust.tolist())})
    return FloatController(run.chain, Policy(planes, run.agent.paths.copy()))


def _learned(run: LearnerState, controller: FloatController) -> Learned:
    memory = {
        "options": run.options.model_dump(exclude_defaults=True),
        "ink": pack(run.agent.ink),
        "critic": pack(run.agent.critic),
    }
    return Learned(controller, _facts(run), memory | _diary(run))


def _facts(run: LearnerState) -> dict[str, Any]:
    facts = {"trials": run.lasted or run.trials, "mirror": len(run.world.images) > 1}
    if run.endures:
        facts |= {"lasted": run.lasted is not None, "trials_in_all": run.trials}
    return facts | {"learning_steps": run.steps}


def _diary(run: LearnerState) -> dict[str, Any]:
    """For drawing: running totals of rewards and penalties, and the first critic plane."""
    picks = np.linspace(0, len(run.moments) - 1, min(len(run.moments), MOST_MOMENTS))
    moments = [run.moments[round(pick)] for pick in picks]
    return {
        "history": [list(entry) for entry in run.history],
        "moments": [{"step": step, "critic": pack(plane)} for step, plane in moments],
    }
