"""Swing-ups and costs from a description, judged in the benchmark's own simulator."""

import math
import os
import shutil
from pathlib import Path

import beyond_pid
import numpy as np
import pytest
from identify import published

import inkloop
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.model_plant import as_plant
from inkloop.trainer.rigs.swing_up import SwingProblem

CART_POLE = beyond_pid.EXAMPLES / "cart_pole.toml"
LOGS = Path(os.environ.get("INKLOOP_LOGS", "no such folder"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return inkloop.train(CART_POLE, tmp_path_factory.mktemp("swung") / "cart.json", workers=1)


def test_the_cart_pole_swings_up_where_its_balancer_cannot(trained):
    assert trained.goal_met and trained.linear_success_rate == 0
    success, up, trips = beyond_pid.swings("cart_pole", trained.path, 100)
    assert success >= 0.97 and up < 3 and trips == 0


def test_its_rules_go_round_the_circle_and_fit_on_a_page(trained, cli):
    rows = np.random.default_rng(0).integers(-(2**15), 2**15, (200, 4))
    ends = []
    for end in (-(2**15), 2**15 - 1):
        rows[:, 0] = end
        ends.append(Reference(trained.model.program).policy(rows))
    assert np.median(np.abs(np.subtract(*ends))) <= 64
    assert np.ptp(ends[0]) > 60_000
    assert len(cli("explain", trained.path).stdout.splitlines()) <= 60


def test_it_swings_up_on_an_emulated_uno(trained):
    with (
        inkloop.simulate(CART_POLE) as rig,
        inkloop.connect(trained.path, "sim-uno", rig.port, plant=CART_POLE) as chip,
    ):
        chip.arm()
        rig.wait(5)
        now = chip.read()
    assert (now.fault, now.overruns) == (None, 0)
    assert abs(rig.readings["pole"] % math.tau - math.pi) < 0.2


@pytest.mark.parametrize(
    ("old", "new", "swung"),
    [
        ("wraps = true", "", True),
        ("pole = 3.1416", "pole = 3.14", True),
        ("pole = 3.1416", "pole = 0", False),
    ],
)
def test_a_swing_up_is_told_from_its_equations(tmp_path, old, new, swung):
    shutil.copy(CART_POLE.with_suffix(".py"), tmp_path)
    (tmp_path / "rig.toml").write_text(CART_POLE.read_text().replace(old, new))
    assert isinstance(as_plant(tmp_path / "rig.toml").problem, SwingProblem) == swung


@pytest.mark.skipif(not LOGS.is_dir(), reason="set INKLOOP_LOGS to the published logs")
def test_a_real_pendulum_swings_up_with_under_half_of_the_torque_that_would_lift_it(tmp_path):
    found = published(LOGS, tmp_path, "pendulum_ident.csv")
    text = (tmp_path / "found.toml").read_text()
    edited = text.replace("[-4, 4]", "[-1.5, 1.5]\ngoal.target.position = 3.1416")
    (tmp_path / "weak.toml").write_text(edited)
    controller = inkloop.load(inkloop.train(tmp_path / "weak.toml", workers=1).model)
    p = {name: each.value for name, each in found.rig.dynamics.parameters.items()}
    angle = speed = 0.0
    for _ in range(2000):
        torque = controller.step([angle, speed])[0] - p["damping"] * speed
        for _ in range(10):
            speed += 0.0005 * (torque - p["weight"] * math.sin(angle)) / p["inertia"]
            angle += 0.0005 * speed
    assert p["weight"] > 3 and angle == pytest.approx(math.pi, abs=0.06)


def test_the_tracker_gathers_about_as_much_as_perturb_and_observe():
    done = inkloop.train(beyond_pid.EXAMPLES / "solar.toml", workers=1)
    assert done.goal_met and done.control.program.cost < done.control.idle_cost
    rule = beyond_pid.harvest(beyond_pid.perturb_and_observe, 40)
    assert beyond_pid.harvest(beyond_pid.tracker(done.model), 40) > rule - 1.5
