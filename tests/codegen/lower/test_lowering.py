"""The integer program follows the floating-point controller that it came from."""

import numpy as np
import pytest
from random_models import controller_of, made_odd, plain_chain, random_controller, random_tree

from inkloop.base.errors import InkloopError
from inkloop.codegen.ir.interpreter import interpret
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.forms import FORMS
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.lower.style import Style
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import evaluate
from inkloop.trainer.ids.planes import Planes


@pytest.mark.parametrize("seed", range(120))
def test_the_faithful_form_matches_the_float_policy(seed):
    controller = random_controller(seed)
    policy = controller.policy
    features = np.random.default_rng(seed).integers(
        -32768, 32768, (2000, policy.structure.features)
    )
    error = Reference(lower(controller)).policy(features) / 32768 - evaluate(
        policy, features / 32768
    )
    # An alpha-cut is a step, which rounding moves; so a few points may be further off.
    assert np.quantile(np.abs(error), 0.98) < 1.5e-3 * max(1, np.abs(policy.values).max())


@pytest.mark.parametrize("seed", range(30))
def test_every_style_follows_a_gentle_policy(seed):
    controller = random_controller(seed)
    structure = controller.policy.structure
    controller = controller_of(structure, 2, seed=seed)
    features = np.random.default_rng(seed).integers(-32768, 32768, (1000, structure.features))
    wanted = evaluate(controller.policy, features / 32768)
    for style in FORMS[type(structure)].styles(structure):
        found = Reference(lower(controller, style)).policy(features) / 32768
        assert np.sqrt(np.mean((found - wanted) ** 2)) < 0.012, style


@pytest.mark.parametrize("sets, knots", [((1,), (9,)), ((5, 1), (0, 4)), ((3, 2, 1), (0, 0, 3))])
def test_half_of_an_odd_table_gives_the_whole(sets, knots):
    controller = made_odd(controller_of(Planes(sets=sets, knots=knots), size=2))
    half, whole = lower(controller, Style(mirrored=True)), lower(controller)
    features = np.random.default_rng(0).integers(-32768, 32768, (2000, len(sets)))
    assert np.abs(Reference(half).policy(features) - Reference(whole).policy(features)).max() < 24
    assert half.tables[0].flash_bytes < 0.7 * whole.tables[0].flash_bytes


@pytest.mark.parametrize("seed", range(20))
def test_an_odd_policy_gives_exactly_zero_drive_at_zero(seed):
    tree = random_tree(np.random.default_rng(seed), 3, cells=1, splits=3)
    shape = ("triangular", "gaussian")[seed % 2]
    for structure in (tree, Planes(sets=(2 + seed % 3, 2, 1), knots=(0, 0, 4), shape=shape)):
        controller = controller_of(
            structure, 2, 5, seed, counts_in=(-500, 500), counts_out=(-255, 255)
        )
        for style in FORMS[type(structure)].styles(structure):
            reference = Reference(lower(made_odd(controller), style))
            assert not reference.policy([0, 0, 0]).any()
            assert not reference.step_float([0.0, 0.0, 0.0])[1].any()


def test_where_no_rule_has_any_trust_the_action_is_zero():
    planes = Planes(sets=(1,), knots=(3,), trust=(0, 0, 1))
    program = lower(FloatController(plain_chain(1), Policy(planes, np.full((3, 1), 0.5))))
    assert Reference(program).policy([[-9000], [9000]]).tolist() == [[0], [16384]]


@pytest.mark.parametrize("size", [0.0, 1e-12, 1e5, 1e29])
def test_values_of_any_size_keep_their_sign(size):
    controller = FloatController(
        plain_chain(1), Policy(Planes.simplest(1), np.array([[-size], [size]]))
    )
    ends = Reference(lower(controller)).policy([[-20000], [20000]])[:, 0].tolist()
    assert ends == ([-32768, 32767] if size > 1 else [0, 0])


def test_values_that_are_not_finite_are_refused():
    with pytest.raises(InkloopError, match="not finite"):
        lower(
            FloatController(plain_chain(1), Policy(Planes.simplest(1), np.array([[0], [np.nan]])))
        )


@pytest.mark.parametrize("seed", range(10))
def test_the_machine_gives_the_same_uncompiled(seed):
    program = lower(random_controller(seed))
    rows = np.random.default_rng(seed).integers(-32768, 32768, (50, program.features))
    plain = interpret(program.policy, program.features, program.tables, rows)
    assert plain == Reference(program).policy(rows).tolist()
