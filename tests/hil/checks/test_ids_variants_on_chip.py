"""Each variant of the IDS method, learned and then run on an emulated chip in its own form."""

import numpy as np
import pytest

import inkloop
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.ids.rlids import learn
from inkloop.trainer.learners.job import Job
from inkloop.trainer.plants import open_plant

VARIANTS = {
    "episodic, by bisector": {"mode": "episodic", "path": "bisector"},
    "trusted, on a reward alone": {"trust": True, "critic": "reward"},
    "scaled, with uneven sets": {"scaling": True, "sets": "3,4"},
    "gaussian": {"shape": "gaussian", "sets": 3},
    "gaussian, trusted and scaled": {"shape": "gaussian", "trust": True, "scaling": True},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_of_rlids_balances_and_passes_hil(variant):
    rng, options = np.random.default_rng(0), VARIANTS[variant] | {"hold": 3000}
    job = Job(open_plant("pendulum"), Planes, rng, max_steps=80_000, options=options)
    learn(job)
    controller = job.best.controller
    model = make_model(controller, lower(controller), Origin(learner="rlids", plant="pendulum"))
    assert inkloop.eval(model).success_rate >= 0.95
    result = inkloop.hil(model, vectors=1000)
    assert (result.passed, result.mismatches) == (True, 0)


def test_alm_passes_hil():
    x = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    fitted = inkloop.fit((x, x[:, 0] * x[:, 1]), learner="alm", max_rules=8, form="native")
    result = inkloop.hil(fitted.model, vectors=1000)
    assert (result.passed, result.mismatches) == (True, 0)
