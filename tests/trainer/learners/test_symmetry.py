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
    for seed in range(15 if plant.compiled else 3):
        mirror = surveyed(Job(plant, Planes, np.random.default_rng(seed))).mirror
        assert (mirror and mirror.features.tolist()) == signs
        assert mirror is None or mirror.actions.tolist() == [-1]
