"""Khepera's motion, sensors and options, against plane geometry."""

import math

import numpy as np
import pytest

from inkloop.base.errors import InkloopError
from inkloop.trainer.kernel import python_controller
from inkloop.trainer.plants import open_plant
from inkloop.trainer.plants.khepera import khepera
from inkloop.trainer.rollout import run, trace

POSE = "readings=x/y/heading"
SENSORS = "readings=front/left/right/rear"


def drive(name, start, motors=(0, 0), steps=1):
    plant = open_plant(name)
    controller = python_controller(lambda _: motors, len(plant.inputs), lambda: None)
    return trace(plant, controller, [0], starts=np.array([start], dtype=float), horizon=steps)


def homing(speed):
    def step(readings):
        turn = np.clip(2 * readings[0], -1, 1)
        return speed * (1 - abs(turn) - turn), speed * (1 - abs(turn) + turn)

    return python_controller(step, 1, lambda: None)


@pytest.mark.parametrize(
    ("motors", "pose"),
    [
        ((20, 20), (0.2, 0, 0)),
        ((-99, -99), (-0.2, 0, 0)),
        ((-20, 20), (0, 0, 0.5)),
        ((20, 0), (0.1 * math.cos(0.25), -0.1 * math.sin(0.25), -0.25)),
    ],
)
def test_a_step_turns_and_then_advances(motors, pose):
    assert drive(f"khepera:{POSE}", (0, 0, 0), motors).next_readings[0] == pytest.approx(pose)


def test_the_bearing_is_positive_when_the_goal_is_to_the_left():
    assert drive("khepera", (2, 1, 0)).readings[0] == pytest.approx([math.atan2(4, 3), 5])
    assert drive("khepera", (5, 0, 3 * math.pi)).readings[0] == pytest.approx([-math.pi / 2, 5])


@pytest.mark.parametrize("view", [0, 30, 100])
def test_each_sensor_group_reads_its_nearer_ray(view):
    # Facing the square's west side from 0.5 away, with 0.7 to its north edge.
    readings = drive(f"khepera-obstacle:view={view},{SENSORS}", (-2, 0.8, 0)).readings[0]
    slant = 1 / math.cos(math.radians(view / 2))
    rays = [0.5 * slant, 0.5 * math.sqrt(2), 0.5 * math.sqrt(2), 5 / math.cos(math.radians(15))]
    assert readings == pytest.approx(np.exp(0.25 - np.array(rays)))
    beside = drive(f"khepera:{SENSORS}", (0, 6, 0)).readings[0]
    assert beside[1:3] == pytest.approx(np.exp(0.25 - np.array([1, 7 * math.sqrt(2)])))


def test_walls_and_obstacles_stop_the_robot_but_let_it_turn():
    assert drive(f"khepera:{POSE}", (6, 0, 0), (20, 20), 9).next_readings[-1, 0] == pytest.approx(
        6.6
    )
    stuck = drive(f"khepera-obstacle:{POSE}", (-1.8, 0, 0), (20, 19), 3).next_readings[-1]
    assert stuck == pytest.approx([-1.8, 0, -0.0375])


def test_no_start_or_path_overlaps_a_wall_or_a_polygon():
    # Two overlapping boxes, whose corners are given in opposite directions.
    boxes = "-1:-1/1:-1/1:1/-1:1;0:-2/0:0.5/2:0.5/2:-2"
    plant, rng = open_plant(f"khepera:arena=4,obstacles={boxes},{POSE}"), np.random.default_rng(1)
    wander = python_controller(lambda _: rng.uniform(0, 20, 2), 3, lambda: None)
    places = trace(plant, wander, range(200), horizon=40).readings[:, :2]
    assert 3.7 < np.abs(places).max() <= 3.75
    for centre, half in [((0, 0), (1, 1)), ((1, -0.75), (1, 1.25))]:
        clearance = np.hypot(*np.maximum(np.abs(places - centre) - half, 0).T)
        assert 0.25 <= clearance.min() < 0.26


def test_among_successes_the_return_falls_by_one_for_each_step():
    plant = open_plant("khepera")
    fast, slow = (run(plant, homing(speed), range(50)) for speed in (20, 10))
    assert fast.success_rate(plant) == slow.success_rate(plant) == 1
    assert fast.returns - slow.returns == pytest.approx(slow.steps - fast.steps)


def test_fixed_starts_are_the_only_ones_drawn():
    plant = open_plant(f"khepera:starts=-5:-5:0/1:2:-90,{POSE}")
    starts = np.unique(trace(plant, homing(0), range(30), horizon=1).readings, axis=0)
    assert starts == pytest.approx(np.array([[-5, -5, 0], [1, 2, -math.pi / 2]]))


def test_a_plant_made_from_python_values_opens_again_by_name():
    made = khepera("khepera", {"arena": 21, "obstacles": [[(0, 0), (2.5, 0), (0, 1e-3)]]})
    again = open_plant(made.name)
    assert made.name == again.name == "khepera:arena=21,obstacles=0:0/2.5:0/0:0.001"
    assert np.array_equal(made.step.data, again.step.data)
    assert [s.name for s in again.inputs] == ["bearing", "front", "left", "right"]
    assert drive("khepera:arena=21", (15, 11, 0)).readings[0, 1] == pytest.approx(4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("arena=0", "arena"),
        ("arena=nan", "arena"),
        ("areena=9", "did you mean arena"),
        ("view=400", "view"),
        ("obstacles=0:0/1:1", "at least 3"),
        ("obstacles=0:0/1:1/2:2", "no area"),
        ("obstacles=0:0/1:0/one:1", "number"),
        ("obstacles=4:4/6:4/6:6/4:6", r"does not fit at \(5, 5\)"),
        ("goal=9:0", "does not fit"),
        ("starts=7:0:0", "does not fit"),
        ("readings=front/front", "once"),
        ("readings=sonar", "bearing"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(InkloopError, match=message):
        open_plant(f"khepera:{options}")
