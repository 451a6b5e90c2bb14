"""Tuning a law again on the episodes that it fails, which a small generation seldom meets."""

from contextlib import suppress

import numpy as np

from inkloop.trainer.feedback.law import LinearLaw
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.kernel import TIMED_OUT
from inkloop.trainer.learners.job import Job
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.learners.selection import Selection
from inkloop.trainer.learners.tuning import Tuner

ROUNDS, GENERATIONS = 3, 20
NEARLY, SAFELY = 0.4, 0.99
"""The success rates between which a law is hardened."""
SEARCHED, KEPT = {True: 150, False: 16}, 12
"""Episodes that are searched for failures, by whether the plant is compiled; and those kept."""


def hardened(tuner: Tuner, selection: Selection, law: LinearLaw) -> LinearLaw:
    """On episodes like the verdict's, from what is left of the tuner's budget."""
    outer, best = tuner.job, selection.of_law(law)
    left = max(outer.max_steps - outer.steps, 1)
    job = Job(tuner.problem.judged(), Planes, outer.rng, left, outer.seconds, began=outer.began)
    with Runner(job) as runner, suppress(BudgetExhausted):
        judged, hard = Tuner(runner, tuner.problem, tuner.constrained), list[int]()
        for _ in range(ROUNDS):
            if not NEARLY < best.success < SAFELY:
                break
            seeds = job.seeds(SEARCHED[job.plant.compiled])
            status = runner.race([law.controller(Planes)], seeds).status[0]
            hard += seeds[np.flatnonzero(status != TIMED_OUT)[:KEPT]].tolist()
            tried = judged.tuned(law, GENERATIONS, hard=hard)
            result = selection.of_law(tried)
            if (result.success, -result.cost) > (best.success, -best.cost):
                law, best = tried, result
    outer.spend(job.steps, job.episodes, "tuning on the episodes that failed")
    return law
