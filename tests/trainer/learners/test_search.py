import numpy as np
import pytest
from random_models import plain_chain
from scipy.optimize import rosen

from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import least_squares, unclamped
from inkloop.trainer.families import FAMILIES
from inkloop.trainer.learners.cma_es import CMAES
from inkloop.trainer.learners.space import directions, linear_span, transferred
from inkloop.trainer.learners.symmetry import Mirror
from inkloop.trainer.politree.tree import Politree

both_families = pytest.mark.parametrize("family", FAMILIES.values())


def points(count, features, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, features))


def test_the_strategy_follows_rosenbrocks_valley_to_its_minimum():
    strategy = CMAES(6, 0.5, 16, np.random.default_rng(0))
    for _ in range(400):
        strategy.tell(np.argsort(rosen(strategy.ask().T)))
    np.testing.assert_allclose(strategy.mean, 1, atol=1e-4)


@both_families
@pytest.mark.parametrize("features", [1, 3, 5, 9, 32])
def test_the_simplest_structure_holds_any_linear_controller(family, features):
    structure, x = family.simplest(features), points(50, features)
    got = unclamped(Policy(structure, linear_span(structure)), x)
    np.testing.assert_allclose(got, np.c_[np.ones(50), x], atol=1e-6)


@pytest.mark.parametrize("features", [2, 7])
def test_a_tree_that_grows_keeps_its_output(features):
    tree, x = Politree.simplest(features), points(500, features)
    chain = plain_chain(features)
    old = FloatController(chain, Policy(tree, points(tree.size, 1, seed=1)))
    for larger in tree.finer(x, x[:, :1] ** 2):
        grown = transferred(old, chain, larger, x, None).policy
        np.testing.assert_allclose(unclamped(grown, x), unclamped(old.policy, x), atol=1e-4)


@both_families
def test_growth_goes_to_the_input_along_which_the_need_bends(family):
    x = points(4000, 2)
    need = np.abs(x[:, 1:] - 0.5) * (x[:, 1:] > 0) + 0.1 * points(4000, 1, seed=1)
    old = family.simplest(2)
    new = old.finer(x, need)[0]
    errors = [np.mean((unclamped(least_squares(s, x, need), x) - need) ** 2) for s in (old, new)]
    assert errors[1] < errors[0]


@both_families
def test_every_search_direction_keeps_the_mirror(family):
    mirror = Mirror(np.array([1.0, -1.0, -1.0]), np.array([-1.0, 1.0]))
    structure, x = family.rich(3).symmetric(mirror.features), points(800, 3)
    moves = directions(Policy(structure, np.zeros((structure.size, 2))), x, mirror)
    policy = Policy(structure, (points(1, len(moves)) @ moves).reshape(-1, 2))
    assert np.abs(unclamped(policy, x)).mean() > 0.1
    np.testing.assert_allclose(
        unclamped(policy, x * mirror.features), unclamped(policy, x) * mirror.actions, atol=1e-6
    )


def test_the_search_hardly_moves_the_knots_that_no_visited_state_uses():
    structure = FAMILIES["ids"](sets=(1,), knots=(9,))
    moves = directions(Policy(structure, np.zeros((9, 1))), 0.2 * points(500, 1), None)
    assert np.abs(moves[:, [0, 1, 7, 8]]).max() < 0.1 * np.abs(moves[:, 3:6]).max()
