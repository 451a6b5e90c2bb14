import numpy as np
import pytest

from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.learners.job import Job
from inkloop.trainer.learners.survey import surveyed
from inkloop.trainer.plants import open_plant


@pytest.mark.parametrize(
    ("name", "signs"),
    [
        ("pendulum", [-1, -1]),
        ("gym:CartPole-v1", [-1, -1, -1, -1]),
        ("gym:Pendulum-v1", [1, -1, -1]),
        ("mountain-car", None),
        ("khepera", None),
    ],
)
def test_the_mirror_that_the_equations_have_is_found_and_no_other(name, signs):
    plant = open_plant(name)
    jobs = [Job(plant, Planes, np.random.default_rng(seed)) for seed in range(20)]
    found = [mirror for job in jobs if (mirror := surveyed(job).mirror)]
    assert all((m.features.tolist(), m.actions.tolist()) == (signs, [-1]) for m in found)
    # A wrong mirror would spoil learning. A missed one, about one survey in fifty, only slows it.
    assert signs is None or len(found) >= 16
