"""A bend has to pay for itself."""

import numpy as np
import pytest
from random_models import plain_chain

import inkloop
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import least_squares, unclamped
from inkloop.trainer.families import FAMILIES
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.learners.job import Job
from inkloop.trainer.learners.runner import Runner
from inkloop.trainer.learners.smoothing import smoothed
from inkloop.trainer.learners.symmetry import Mirror
from inkloop.trainer.learners.tournament import Entry, Tournament
from inkloop.trainer.plants import open_plant

LINE = np.linspace(-1, 1, 201)[:, None]


def copies(knots, mirror=None, visited=LINE):
    policy = Policy(Planes(sets=(1,), knots=(len(knots),)), np.array(knots, float)[:, None])
    found = smoothed(FloatController(plain_chain(1), policy), visited, mirror)
    return [copy.policy.values[:, 0] for copy in found]


def test_a_path_with_a_dip_becomes_monotone_and_stays_odd():
    half = np.array([0.45, 0.35, 0.82, 0.9])
    found = copies([*-half[::-1], 0, *half], Mirror(-np.ones(1), -np.ones(1)), LINE[60:])
    for knots in found:
        assert np.diff(knots).min() > -0.002
        assert knots == pytest.approx(-knots[::-1], abs=1e-6)
    assert found[-1][5:] == pytest.approx([0.4, 0.4, 0.82, 0.9], abs=0.03)


def test_a_path_that_turns_back_keeps_its_hump():
    hump = [0, 0.6, 0.9, 0.6, 0.1]
    assert copies(hump)[-1] == pytest.approx(hump, abs=0.02)


def test_a_straight_path_has_no_smoother_copy():
    assert copies([-0.8, 0, 0.8]) == []


@pytest.mark.parametrize("family", FAMILIES.values())
def test_smoothing_takes_noise_off_a_plane(family):
    rng, structure = np.random.default_rng(0), family.rich(2)
    points = rng.uniform(-1, 1, (2000, 2))
    plane = points @ [[0.4], [-0.3]]
    values = least_squares(structure, points, plane).values
    noisy = Policy(structure, values + rng.normal(0, 0.05, values.shape))
    smoothest = next(smoothed(FloatController(plain_chain(2), noisy), points, None)).policy
    assert np.std(unclamped(smoothest, points) - plane) < 0.6 * np.std(
        unclamped(noisy, points) - plane
    )


@pytest.mark.parametrize(
    ("best", "simpler", "floor", "spread", "successes", "kept"),
    [
        (-100, -100.8, -1000, 1, 1.0, False),
        (-100, -101.2, -1000, 1, 1.0, True),
        (1e6 + 100, 1e6 + 99.2, 1e6, 1, 1.0, False),
        (1e6 + 100, 1e6 + 98.8, 1e6, 1, 1.0, True),
        (500, 498, 20, 1, 0.99, True),
        (500, 498, 20, 0, 1.0, True),
    ],
)
def test_a_bend_is_kept_for_a_hundredth_of_the_cost_or_for_a_failure(
    best, simpler, floor, spread, successes, kept
):
    starts = spread * np.linspace(-1, 1, 50)
    with Runner(Job(open_plant("pendulum"), Planes, np.random.default_rng(0))) as runner:
        rivals = Entry(None, best + starts, 0, 1.0), Entry(None, simpler + starts, 0, successes)
        assert Tournament(runner, 50, floor).outweighs(*rivals) == kept


def test_the_pendulum_gets_straight_paths():
    result = inkloop.train("pendulum", workers=1)
    assert max(result.model.structure.knots) == 2 and result.success_rate == 1
