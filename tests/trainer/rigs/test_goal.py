"""Targets, homes, the user's own cost, and rates by name."""

import math
from pathlib import Path

import numpy as np
import pytest
from application_support import described, linear_model

import inkloop
from inkloop.codegen.model_plant import as_plant
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.kernel import FAILED
from inkloop.trainer.rigs.stepper import Stepper
from inkloop.trainer.rigs.toml import read_rig
from inkloop.trainer.rollout import trace

TANK = """
period = 0.1
[inputs.level]
range = [0, 10]
valid = [-1, 9]
[outputs.pump]
range = [0, 4]
{more}
[dynamics.transfer]
numerator = [3]
denominator = [2, 1]
"""
SPRING = """
period = 0.01
[inputs.x]
range = [-2, 2]
[outputs.push]
range = [-1, 1]
[dynamics]
function = "own.py:rates"
states = { x = 1, v = 0 }
"""
DIAL = """
period = 0.01
[inputs.angle]
range = [-180, 180]
per_count = 0.25
wraps = true
home = {home}
[outputs.drive]
range = [-1, 1]
[features]
error = {{ kind = "error", of = "angle" }}
[goal]
target = {{ angle = -150 }}
"""


def test_a_constant_target_is_reached_without_a_set_point(tmp_path):
    done = inkloop.train(
        described(tmp_path, TANK.format(more="[goal]\ntarget.level = 6")), workers=1
    )
    controller, level = inkloop.load(done.model), 0.0
    for _ in range(200):
        level += (3 * controller.step([level])[0] - level) * -math.expm1(-0.05)
    assert done.goal_met and not controller.set_points and level == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize("home", [0, 90, 180, -180])
def test_an_encoder_counts_from_its_home_and_the_error_goes_the_short_way(tmp_path, home):
    controller = inkloop.load(linear_model(described(tmp_path, DIAL.format(home=home)), [1]))
    for moved in (0, 40, 133, 290, 415, 250, 90, -70, -231, -395):
        error = math.remainder(-150 - home - moved, 360)
        assert controller.step([77 + moved])[0] == pytest.approx(error / 180, abs=0.002)


@pytest.mark.parametrize(
    "body",
    [
        "return {'v': push - 4 * x, 'x': v}",
        "return dict(v=push - 4 * x, x=v)",
        "found = {'v': push - 4 * x, 'x': v}; return found",
        "return Rates(v=push - 4 * x, x=v)",
    ],
)
def test_rates_by_name_may_come_in_any_order_and_are_compiled(tmp_path, body):
    head = "from collections import namedtuple\nRates = namedtuple('Rates', 'v x')\n"
    (tmp_path / "own.py").write_text(f"{head}def rates(x, v, push):\n    {body}\n")
    path = described(tmp_path, SPRING)
    stepper = Stepper(read_rig(path), str(path))
    stepper.reset()
    last = [stepper.step([0], [0]) for _ in range(400)][-1]
    assert last[0] == pytest.approx(math.cos(2), abs=1e-6) and stepper._plant.compiled


def test_a_tracked_encoder_may_be_given_wrapped_or_not(tmp_path):
    rate = 'rate = { kind = "rate", of = "angle", range = [-4000, 4000] }\n[goal]'
    model = linear_model(described(tmp_path, DIAL.format(home=0).replace("[goal]", rate)), [0, 1])
    angles = np.arange(0, 900, 7.0)[:, None]
    outputs = [inkloop.load(model).step(each) for each in (angles, (angles + 180) % 360 - 180)]
    assert np.array_equal(*outputs) and outputs[0][-1] == pytest.approx(700 / 4000, abs=0.002)


def test_a_cost_beside_a_set_point_changes_the_controller(tmp_path):
    path = costed(tmp_path, "return 1.0 + 100 * max(pump - 2.2, 0.0)")
    done = inkloop.train(path, workers=1)
    assert done.goal_met and done.control.program.cost < 0.8 * done.control.pid.cost


def costed(folder, body):
    (folder / "own.py").write_text(f"def cost(level, pump, level_set_point):\n    {body}\n")
    more = '[set_points.level]\nrange = [2, 5]\n[goal]\ncost = "own.py:cost"'
    return described(folder, TANK.format(more=more))


@pytest.mark.parametrize("size", [1e-6, -1e9])
def test_a_step_earns_one_less_the_users_cost_and_failing_is_dearer(tmp_path, size):
    path = costed(tmp_path, f"return {size} * (level + 10 * pump + 100 * level_set_point)")
    plant = as_plant(path).problem.training()
    controller = inkloop.load(linear_model(path, [2])).model.controller
    held = trace(plant, control_kernel(controller), range(8))
    wanted = held.truths[:, 2] + 10 * held.actions[:, 0] + 100 * held.readings[:, 1]
    np.testing.assert_allclose(1 - held.rewards, size * wanted, rtol=1e-6)
    flooded = controller.with_values(np.ones_like(controller.policy.values))
    lost = trace(plant, control_kernel(flooded), range(8)).outcomes
    assert (lost.status == FAILED).all() and lost.returns.max() < held.outcomes.returns.min()


def test_a_model_with_a_cost_runs_it_only_when_its_plant_is_named(tmp_path):
    model = linear_model(costed(tmp_path, "return abs(level - level_set_point)"), [2])
    with pytest.raises(inkloop.InkloopError, match="runs your own code"):
        inkloop.eval(model)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("return 1 / 0", r"\[goal\]: cost raised ZeroDivisionError"),
        ("return level, pump", "in place of a number for the cost"),
        ("return float('nan') if level > 1 else 0.0", "returned nan for the cost, when cost was"),
    ],
)
def test_a_broken_cost_is_named(tmp_path, body, said):
    with pytest.raises(inkloop.InkloopError, match=said):
        as_plant(costed(tmp_path, body))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TANK.format(more="[goal]\ntarget.levl = 6"), "levl"),
        (TANK.format(more="[goal]\ntarget.level = 6\n[set_points.level]\nrange = [2, 5]"), "too"),
        (TANK.format(more="[goal]\ntarget.level = 16"), "which its sensor cannot show"),
        (TANK.format(more="").replace("valid", "home = 1\nvalid"), "give per_count too"),
        (SPRING.replace("2]", "2]\nper_count = 0.01") + "[goal]\ntarget.x = 0", "write home = 1"),
        (SPRING.replace("v = 0", "v = 0, w = 0"), "returned values for x, v in place of x, v, w"),
    ],
    ids=range(6),
)
def test_a_mistake_is_named(cli, text, said):
    Path("own.py").write_text("def rates(x, v):\n    return {'x': v, 'v': -x}\n")
    Path("rig.toml").write_text(text)
    done = cli("train", "rig.toml", "-o", "m.json")
    assert done.exit_code == 2 and said in done.stderr
