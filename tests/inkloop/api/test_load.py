"""`load` gives a controller that takes one sample, or rows of them."""

import pickle

import numpy as np
import pytest
from random_models import random_controller, random_program
from stored_models import MODELS, expected

import inkloop
from inkloop.api.load import CHUNK
from inkloop.codegen.model import Origin, make_model


def one_by_one(controller, rows):
    return [[*controller.step(row), controller.fault] for row in rows]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_rows_give_what_the_c_gave_step_by_step(path):
    case, controller = expected(path), inkloop.load(path)
    for name, value in case["set_point"].items():
        controller.set_point(name, value)
    outputs = controller.step(np.array(case["readings"], float))
    assert np.column_stack([controller.faults, outputs]).tolist() == case["in_units"]
    assert controller.fault == case["in_units"][-1][0]


def test_rows_equal_single_steps_on_random_models():
    rng = np.random.default_rng(0)
    for seed in range(60):
        model = make_model(random_controller(seed), random_program(seed), Origin(learner="auto"))
        controller = inkloop.load(model)
        low, high = np.array([(s.low, s.high) for s in controller.inputs]).T
        rows = low + (high - low) * rng.uniform(-0.1, 1.1, (150, len(low)))
        rows[rng.integers(150, size=4), 0] = np.nan, np.inf, -np.inf, 1e300
        outputs = controller.step(np.asfortranarray(rows))
        assert np.column_stack([outputs, controller.faults]).tolist() == one_by_one(
            controller, rows
        )


def test_the_state_carries_over_long_arrays_and_into_a_copy():
    (path,) = (path for path in MODELS if path.stem == "chain-motor")
    rows = np.random.default_rng(0).normal(0, 0.002, (CHUNK + 20, 1)).cumsum(axis=0)
    controller = inkloop.load(path)
    first = controller.step(rows[:-10])
    rest = pickle.loads(pickle.dumps(controller)).step(rows[-10:])
    assert np.vstack([first, rest]).tolist() == [
        r[:-1] for r in one_by_one(inkloop.load(path), rows)
    ]


def test_shapes_follow_the_readings(pendulum_file):
    controller = inkloop.load(pendulum_file)
    shapes = {(2,): (1,), (2, 1): (1,), (1, 2): (1, 1), (0, 2): (0, 1), (5, 2): (5, 1)}
    assert {given: controller.step(np.zeros(given)).shape for given in shapes} == shapes
    for wrong in ([0.05], np.zeros((2, 5)), "ab", [[0, 0], [0]], {"angle": 0}):
        with pytest.raises(inkloop.InkloopError, match="angle, rate"):
            controller.step(wrong)


def test_a_nan_reading_gives_the_safe_output_and_the_controller_goes_on(pendulum_file):
    controller = inkloop.load(pendulum_file)
    before = controller.step([0.05, 0.0])
    assert controller.step([float("nan"), 0.0]).tolist() == [0.0] and controller.fault
    assert controller.step([0.05, 0.0]) == before > 0 and not controller.fault
