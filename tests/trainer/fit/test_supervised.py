import numpy as np
import pytest

from inkloop.trainer.controller.regression import (
    BANDED_FROM,
    MANY_OPTIONS,
    design,
    evaluate,
    least_squares,
)
from inkloop.trainer.families import FAMILIES
from inkloop.trainer.fit import supervised
from inkloop.trainer.fit.examples import Examples
from inkloop.trainer.fit.supervised import FitConfig
from inkloop.trainer.ids import alm
from inkloop.trainer.ids.planes import Planes

FRESH = np.random.default_rng(9).uniform(-1, 1, (2000, 4))
BOTH = pytest.mark.parametrize("family", FAMILIES)


def wave(x):
    return 0.8 * np.sin(2 * x[:, :1]) * np.cos(1.5 * x[:, 1:2])


def taught(function, family="ids", noise=0.0, inputs=2, learn=supervised.learn, seed=0, **more):
    """The policy, and its RMS error on the true function as a share of the span."""
    rng, rows = np.random.default_rng(seed), 1500
    points = rng.uniform(-1, 1, (rows, inputs))
    targets = np.clip(function(points) + noise * rng.normal(size=(rows, 1)), -1, 1)
    policy = learn(FitConfig(FAMILIES[family], rng, 0.002, **more), Examples(points, targets))
    errors = Examples(FRESH[:, :inputs], function(FRESH)).errors(policy)
    return policy, np.sqrt(errors.mean()) / 2


@BOTH
def test_a_smooth_surface_is_refined_to_the_tolerance(family):
    assert taught(wave, family)[1] < 0.003


@BOTH
def test_noise_is_averaged_away_rather_than_fitted(family):
    fits = [taught(wave, family, noise=0.1, seed=seed) for seed in range(9)]
    assert np.median([error for _, error in fits]) < 0.05 / 3
    assert np.median([policy.structure.size for policy, _ in fits]) < 70


@BOTH
def test_a_saturated_linear_law_needs_only_the_smallest_structure(family):
    def law(x):
        return np.clip(x[:, :2] @ [[3, 0.2], [2, -0.3]], -1, 1)

    policy, error = taught(law, family)
    assert error < 1e-3
    assert policy.structure.size <= 4


def test_inputs_that_do_not_matter_get_no_rules():
    policy, error = taught(wave, inputs=4, noise=0.02)
    assert error < 0.01
    assert (policy.structure.sets[2:], policy.structure.knots[2:]) == ((1, 1), (0, 0))


@BOTH
def test_a_gap_in_the_examples_is_bridged_by_the_coarser_fit(family):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (3000, 2))
    points = points[np.abs(points - 0.2).max(axis=1) > 0.35]

    def bowl(x):
        return 0.4 + 0.25 * np.sum(x**2, axis=1, keepdims=True)

    policy = supervised.learn(
        FitConfig(FAMILIES[family], rng, 0.0005), Examples(points, bowl(points))
    )
    inside = 0.2 + 0.35 * FRESH[:, :2]
    assert np.abs(evaluate(policy, inside) - bowl(inside)).max() < 0.06


@pytest.mark.parametrize(("family", "kind"), [("ids", "rules"), ("politree", "cells")])
def test_limits_are_kept(family, kind):
    assert taught(wave, family, limits={kind: 3})[0].structure.counts[kind] <= 3


def test_alm_partitions_where_the_spread_is_wide():
    whole, coarse = taught(wave, learn=alm.learn, options={"sets": 1})
    parted, fine = taught(wave, learn=alm.learn, limits={"rules": 16})
    assert whole.structure.counts["rules"] == 2 < parted.structure.counts["rules"] <= 16
    assert fine < min(0.025, coarse / 4)


def test_alm_trusts_the_plane_whose_ink_lies_narrow():
    policy, _ = taught(lambda x: 0.8 * x[:, :1], learn=alm.learn, options={"sets": 1})
    matters, idle = np.reshape(policy.structure.trust, (2, -1))
    assert matters.min() > max(idle.max(), 1.5 * idle.mean())


@pytest.mark.parametrize(("sets", "knots"), [((27, 1), (0, 27)), ((19, 19), (19, 19))])
def test_a_large_structure_is_solved_as_numpy_solves_it(sets, knots):
    structure, points = Planes(sets=sets, knots=knots), FRESH[FRESH[:, 0] > -0.8, :2]
    weights = design(structure, points)
    gram = weights.T @ weights
    ridge = 1e-3 * np.trace(gram) / len(gram) * np.eye(len(gram))
    wanted = np.linalg.solve(gram + ridge, weights.T @ wave(points))
    found = least_squares(structure, points, wave(points), ridge=1e-3)
    assert structure.size >= BANDED_FROM and found.values == pytest.approx(wanted, abs=1e-9)


def test_among_many_inputs_the_one_that_bends_is_refined_first():
    points = np.random.default_rng(0).uniform(-1, 1, (600, 14))
    options = Planes.simplest(14).finer(points, np.abs(points[:, [9]]) + points[:, [2]])
    assert len(options) > MANY_OPTIONS and np.argmax(options[0].knots) == 9
