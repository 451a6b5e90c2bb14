"""The default learner on a described plant. It starts from the tuned PID, so nothing worse ships.

It then tries what a PID lacks, and keeps each addition only if it pays for its cycles.
"""

from collections.abc import Callable
from contextlib import suppress

from inkloop.base.progress import Status
from inkloop.trainer.controller.chain import FeatureKind
from inkloop.trainer.controller.controller import FloatController, idle_controller
from inkloop.trainer.evaluation.linear_margins import float_policy, linear_margins
from inkloop.trainer.feedback.law import LinearLaw
from inkloop.trainer.learners import swing_up
from inkloop.trainer.learners.baselines import tuned_pid
from inkloop.trainer.learners.hardening import SAFELY, hardened
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.laws import following_models, with_every_feature, without
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.learners.selection import CHANCE, Result, Selection
from inkloop.trainer.learners.tuning import Tuner
from inkloop.trainer.rigs.problem import ControlProblem
from inkloop.trainer.rigs.swing_up import SwingProblem

TERM_PAYS, MODEL_PAYS, RULES_PAY = 0.015, 0.04, 0.03
"""The share of the cost that each must save."""
CLEAR_GAIN = 0.1
"""Once a reference model saves this much, past outputs are not tried in its place."""
GENERATIONS, RETUNING = 35, 12
OPTIONAL: tuple[FeatureKind, ...] = "previous", "travel", "rate", "value"
ROBUSTNESS = 1.05
"""How far past the design's peak sensitivity fuzzy rules may take a loop that passes already."""


def learn(job: Job, search: Callable[[Runner, FloatController | None], None]) -> None:
    """`search` looks for nonlinear rules, from a controller or afresh, for the job to keep."""
    problem = job.plant.problem
    assert problem is not None
    if isinstance(problem, SwingProblem):
        swing_up.learn(job, problem)
        return
    if not problem.simulator.tracked:
        with Runner(job) as runner, suppress(BudgetExhausted):
            search(runner, job.resume.controller if job.resume else None)
        return
    job.progress(Status("tuning a PID"))
    pid, constrained = tuned_pid(problem)
    selection = Selection(problem, job)
    best = selection.of_law(pid)
    job.linear = best.controller
    with Runner(job) as runner:
        _keep(job, best)
        if problem.simulator.cost:
            best = _for_own_cost(job, selection, pid, best, constrained)
        else:
            best = _linear(Tuner(runner, problem, constrained), selection, pid, best)
        resumed = job.resume and selection.of(job.resume.controller)
        best = resumed if resumed and not best.beats(resumed, 0.0) else best
        _keep(job, best)
        asked = problem.simulator.cost or (job.has_budget and not job.over and job.used < 0.5)
        if (asked or not problem.is_linear) and best.controller.chain.every == problem.every:
            with suppress(BudgetExhausted):
                search(runner, best.controller if best.success > 0.5 or problem.is_linear else None)
            assert job.best is not None
            found = selection.of(job.best.controller)
            if found.beats(best, RULES_PAY) and (
                not best.passes or _is_robust(problem, found, constrained)
            ):
                best = found
    if best.crashes and best.success <= CHANCE:
        idle = selection.of(
            idle_controller(best.controller.chain, best.controller.policy.structure)
        )
        best = best if idle.crashes else idle
    _keep(job, best)


def _for_own_cost(
    job: Job, selection: Selection, law: LinearLaw, best: Result, constrained: bool
) -> Result:
    """On episodes like the verdict's, since such a cost need not care whether a target is held."""
    problem = job.plant.problem
    assert problem is not None
    with job.on(problem.judged()), Runner(job) as runner:
        runner.stage, tuner = "tuning for your cost", Tuner(runner, problem, constrained)
        for sigma in (0.5, 0.25, 0.25):
            tuned = tuner.tuned(law, GENERATIONS, sigma)
            tuned = hardened(tuner, selection, tuned)
            if (result := selection.of_law(tuned)).beats(best, 0.0):
                best, law = result, tuned
    return best


def _linear(tuner: Tuner, selection: Selection, pid: LinearLaw, best: Result) -> Result:
    job, problem, law, first = tuner.job, tuner.problem, pid, best

    def tried(start: LinearLaw | None, generations: int, margin: float) -> None:
        nonlocal best, law
        if start is not None and job.allows(job.family.simplest(len(start.terms))):
            tuned = tuner.tuned(start, generations)
            result = selection.of_law(tuned)
            if result.beats(best, margin):
                best, law = result, tuned
                _keep(job, best)

    if not problem.rig.features and problem.design.stable:
        tuner.runner.stage = "following a reference model"
        starts = filter(None, (following_models(problem, order) for order in (1, 2)))
        begun = [tuner.tuned(start, RETUNING) for start in starts]
        results = [selection.of_law(each) for each in begun]
        second = len(begun) > 1 and results[1].beats(results[0], TERM_PAYS)
        tried(begun[second] if begun else None, GENERATIONS, MODEL_PAYS)
    if not (best.passes and best.beats(first, CLEAR_GAIN)):
        tuner.runner.stage = "tuning filters and anti-windup"
        tried(
            with_every_feature(problem, pid),
            GENERATIONS,
            0.0 if problem.rig.features else TERM_PAYS,
        )
    if law is not pid and best.success < SAFELY:
        harder = hardened(tuner, selection, law)
        result = selection.of_law(harder)
        if result.success > best.success and (result.cost < first.cost or not first.passes):
            best, law = result, harder
            _keep(job, best)
    tuner.runner.stage = "dropping what does not pay"
    for kind in () if problem.rig.features or job.over else OPTIONAL:
        fewer = without(law, kind)
        if fewer and selection.of_law(fewer).beats(best, -10 * TERM_PAYS):
            # The PID's own cost is never passed, however many terms go.
            tried(fewer, RETUNING, max(-TERM_PAYS, 1 - first.cost / best.cost))
    return best


def _is_robust(problem: ControlProblem, result: Result, constrained: bool) -> bool:
    controller = result.controller
    margins = linear_margins(problem, controller.chain, float_policy(controller))
    limit = ROBUSTNESS * problem.design.limits[0]
    return not constrained or bool(margins and margins.gain and margins.peak_sensitivity <= limit)


def _keep(job: Job, result: Result) -> None:
    job.keep(Learned(result.controller), (1 - result.cost) * job.plant.horizon)
