"""An output with a score for each level takes the highest, wherever the model goes."""

import numpy as np
import pytest
from scored_models import PLACE, mixed_controller, mixed_outputs, walker
from stored_models import FOLDER, run_in_c

import inkloop
from inkloop.base.errors import InkloopError
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model
from inkloop.trainer.controller.chain import Chain, with_scores
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import FloatController, Policy, idle_controller
from inkloop.trainer.controller.regression import unclamped
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.politree.tree import Politree
from inkloop.trainer.rollout import trace

STORED = FOLDER / "format-2/chain-scored.json"
POINTS = np.random.default_rng(1).uniform(-1, 1, (2000, 2))
both_families = pytest.mark.parametrize("structure", [Planes.rich(2), Politree.rich(2)])


def model_of(controller):
    return make_model(controller, lower(controller), Origin(learner="test"))


def levels(count, name="y"):
    return Signal(name=name, low=0, high=count - 1, discrete=True)


@both_families
def test_python_and_c_take_the_highest_of_scores_of_any_size(structure, tmp_path):
    controller, rows = mixed_controller(structure), POINTS[:100]
    wanted, model = mixed_outputs(unclamped(controller.policy, rows)), model_of(controller)
    assert inkloop.load(model).step(rows) == pytest.approx(wanted, abs=1e-3)
    case = {"set_point_counts": 0, "readings": rows.tolist(), "counts": []}
    assert np.array(run_in_c(model, case, tmp_path)[0])[:, 1:] == pytest.approx(wanted, abs=1e-3)


def test_a_tie_goes_to_the_lower_level_in_floats_and_in_integers():
    plant, structure = walker(), Planes.simplest(2)
    values = np.tile([0.0, 0.5, -0.5, 0.5, 0.5], (structure.size, 1))
    controller = FloatController(with_scores(plant.chain), Policy(structure, values))
    for kernel in control_kernel(controller), Reference(lower(controller)).kernel:
        assert set(trace(plant, kernel, [0]).actions.ravel()) == {1}


def test_noise_draws_each_level_from_the_softmax():
    plant, structure, chances = walker(), Planes.simplest(2), np.array([0.05, 0.1, 0.15, 0.3, 0.4])
    values = np.tile(2 * np.log(chances), (structure.size, 1))
    controller = FloatController(with_scores(plant.chain), Policy(structure, values))
    taken = trace(plant, control_kernel(controller, 2.0), range(1000)).actions.astype(int)
    assert np.bincount(taken.ravel()) / len(taken) == pytest.approx(chances, abs=0.01)


def test_the_idle_controller_takes_each_safe_level():
    idle = idle_controller(mixed_controller(Planes.simplest(2)).chain, Planes.simplest(2))
    assert inkloop.load(model_of(idle)).step([0.3, -0.7]).tolist() == [0, 0, 6]


def test_the_error_of_compile_counts_the_decisions_that_change():
    """The scores differ by so little that any program is within the error of each."""
    structure = Planes(sets=(5, 1), knots=(0, 5))
    rng = np.random.default_rng(0)
    values = rng.uniform(-0.9, 0.9, (25, 1)) + rng.uniform(-0.004, 0.004, (25, 3))
    chain = Chain(inputs=PLACE, outputs=[levels(3)], scored=["y"])
    controller = FloatController(chain, Policy(structure, values))
    result = inkloop.compile(model_of(controller), max_error=2)
    taken = inkloop.load(result.model).step(POINTS)[:, 0]
    changed = 100 * np.mean(taken != unclamped(controller.policy, POINTS).argmax(axis=1))
    assert changed < 3 and result.error_pct == pytest.approx(changed, abs=1)


@pytest.mark.parametrize(
    ("outputs", "more", "cause"),
    [
        ([levels(2)], {}, "three or more levels"),
        ([Signal(name="y", low=0, high=5)], {}, "three or more levels"),
        ([levels(17)], {}, "the limit is 16"),
        ([levels(3)], {"every": 2, "period": 1.0}, "no scored output"),
    ],
)
def test_what_cannot_be_scored_is_refused_and_never_tried(outputs, more, cause):
    with pytest.raises(ValueError, match=cause):
        Chain(inputs=PLACE, outputs=outputs, scored=["y"], **more)
    assert with_scores(Chain(inputs=PLACE, outputs=outputs, **more)) is None


def test_explain_gives_the_scores_and_the_level_that_wins(cli):
    """The stored model walks to the origin, and level 3 is down."""
    text = cli("explain", STORED, "--at", "observation_0=0", "observation_1=0.5").stdout
    assert "linear scores" in text and "action_4_score = " in text
    assert "action = 3; the integer program gives 3" in text


def test_rlids_refuses_to_resume_from_scores():
    with pytest.raises(InkloopError, match="only ordered levels"):
        inkloop.train(walker(), learner="rlids", resume=STORED, steps=100, workers=1)


def test_the_chip_takes_the_same_levels():
    result = inkloop.hil(STORED, "sim-uno", plant=walker(), vectors=200, episodes=2)
    assert {"policy-random", "closed-loop"} <= {c.name for c in result.checks if c.vectors}
    assert (result.passed, result.mismatches) == (True, 0)
