"""What passes and what misses on a described plant, with controllers whose faults are known."""

import control
import numpy as np
import pytest
from random_chains import linear_controller

from inkloop.trainer.evaluation.linear_margins import float_policy, linear_margins
from inkloop.trainer.evaluation.verdict import Effort, Judged, judge
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.kernel import FAILED, python_controller
from inkloop.trainer.learners.baselines import tuned_pid
from inkloop.trainer.rigs.opening import rig_plant
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rollout import run

PERIOD = 0.05
PI = {
    "e": {"kind": "error", "of": "y", "range": [-10, 10]},
    "i": {"kind": "integral", "of": "e", "range": [-50, 50]},
}


def plant_of(denominator=(1, 1), y=None, u=None, numerator=(2,), **tables):
    rig = {
        "period": PERIOD,
        "inputs": {"y": {"range": [-10, 10], **(y or {})}},
        "outputs": {"u": {"range": [-5, 5], **(u or {})}},
        "set_points": {"y": {"range": [-4, 4]}},
        "features": PI,
        "dynamics": {"transfer": {"numerator": numerator, "denominator": denominator}},
    }
    return rig_plant(Rig.model_validate(rig | tables), "rig.toml")


def pi(plant, kp, ki):
    return linear_controller(plant.chain, [[0], [kp * 10 / 5], [ki * 50 / 5]])


def verdict(plant, kp, ki):
    return judge(plant, Judged.of(pi(plant, kp, ki)), Effort(baselines=False))


def test_a_well_tuned_loop_passes_with_the_figures_of_its_closed_form():
    """The PI cancels the lag, which leaves a first-order loop with a time constant of 1 s."""
    found = verdict(plant_of(spread=0, u={"load": 0}, goal={"settle": 6}), 0.5, 0.5)
    (step,) = found.control.program.tracking
    assert (found.goal_met, found.miss, step.tolerance) == (True, None, 0.16)
    assert step.rise_s == pytest.approx(np.log(9), rel=0.06) and step.overshoot < 0.01


@pytest.mark.parametrize(
    ("changes", "gains", "words"),
    [
        ({}, (1, 0), "y is not held within 0.16"),
        ({}, (0, 0), "y is not held within"),
        ({"u": {"delay": 0.5}}, (3, 1), "y keeps oscillating"),
        ({"denominator": [50, 1], "y": {"noise": 0.05}}, (80, 8), "u keeps swinging"),
        ({"numerator": [0.5]}, (4, 4), "out of reach, with u at its limit"),
        ({"goal": {"limits": {"y": [-4.3, 4.3]}}}, (0.3, 3), "passes its limits of -4.3 to 4.3"),
        ({"y": {"valid": [-4.3, 4.3]}}, (0.3, 3), "y leaves its valid range"),
        ({"goal": {"limits": {"y": [-3, 5]}}}, (1, 1), "must stay from -3 to 5"),
        ({"u": {"delay": 0.5}, "goal": {"settle": 0.4}}, (0.3, 0.3), "answers the drive for 0.5 s"),
        ({"u": {"delay": 0.5}, "goal": {"settle": 0.6}}, (0.4, 0.4), "raise settle in [goal]"),
        ({"y": {"bias": 0.5}, "goal": {"tolerance": 0.1}}, (1, 1), "lower bias in [inputs.y]"),
        ({"y": {"noise": 0.1}, "goal": {"tolerance": 0.02}}, (1, 1), "write tolerance = { y = "),
        ({"u": {"counts": [0, 7]}}, (0.2, 0.3), "give it more counts in [outputs.u]"),
    ],
)
def test_a_loop_that_does_not_do_its_job_misses_and_the_cause_is_named(changes, gains, words):
    found = verdict(plant_of(**changes), *gains)
    assert found.goal_met is False and words in found.miss


def test_a_step_that_takes_one_sample_has_a_rise_time():
    found = verdict(plant_of([1], spread=0, u={"load": 0}), 0, 0.5 / PERIOD)
    (step,) = found.control.program.tracking
    assert step.rise_s == pytest.approx(0.8 * PERIOD, rel=0.05) and step.worst_overshoot < 0.01


def test_a_propeller_that_starts_at_rest_is_linearised_where_it_hovers(tmp_path):
    (tmp_path / "p.py").write_text(
        "def f(y, w, n, u):\n    return w, n * n - 9 * (1 + y / 20) - w, (u - n) / 0.1"
    )
    rig = {
        "period": PERIOD,
        "inputs": {"y": {"range": [-10, 10]}},
        "outputs": {"u": {"range": [0, 5]}},
        "dynamics": {"function": "p.py:f", "states": ["y", "w", "n"]},
    }
    point = rig_plant(Rig.model_validate(rig), tmp_path / "rig.toml").problem.point
    assert point.found and point.drives == pytest.approx([3], rel=1e-3)


def test_a_pendulum_that_spins_or_hangs_is_not_held(tmp_path):
    (tmp_path / "p.py").write_text(
        "import math\ndef f(y, w, u):\n    return w, u + 9 * math.sin(y) - 0.5 * w"
    )
    rig = {
        "period": PERIOD,
        "inputs": {"y": {"range": [-np.pi, np.pi], "wraps": True}},
        "outputs": {"u": {"range": [-12, 12]}},
        "dynamics": {"function": "p.py:f", "states": {"y": np.pi, "w": 0}},
        "features": {"y": {}},
    }
    plant = rig_plant(Rig.model_validate(rig), tmp_path / "rig.toml")
    for torque in (0, 1):
        controller = Judged.of(linear_controller(plant.chain, [[torque], [0]]))
        assert judge(plant, controller, Effort(baselines=False)).success_rate == 0


@pytest.mark.parametrize("seed", range(5))
def test_failing_at_any_time_costs_more_than_the_worst_survival(seed):
    plant = plant_of([0.01, 1], goal={"limits": {"y": [-9, 9]}}, spread=0).problem.training()

    def outcome(failing_from):
        clock = iter(range(plant.horizon))

        def act(readings):
            now, wrong = next(clock), -np.sign(readings[1])
            return [5 * wrong if now >= failing_from else wrong * (3.9 if now % 2 else -3.9)]

        return run(plant, python_controller(act, plant.readings, lambda: None), [seed])

    survived, *failed = map(outcome, (plant.horizon, 0, plant.horizon // 2, plant.horizon - 2))
    assert [each.status[0] == FAILED for each in (survived, *failed)] == [False, True, True, True]
    assert np.all(np.diff([each.returns[0] for each in (*failed, survived)]) > 0)


@pytest.mark.parametrize(
    ("denominator", "delay", "kp", "ki"),
    [
        ([1, 1], 10, 0.5, 0.4),
        ([2, 3, 1], 2, 1.5, 0.6),
        ([1, 0.6, 1], 0, 0.1, 0.1),
        ([1, 1, 0], 1, 0.3, 0.02),
        ([1, -1], 1, 2, 1),
    ],
)
def test_linear_margins_agree_with_python_control(denominator, delay, kp, ki):
    plant = plant_of(denominator, u={"delay": delay * PERIOD})
    plant = plant.problem.judged(1)
    controller = pi(plant, kp, ki)
    found = linear_margins(plant.problem, plant.chain, float_policy(controller))

    z = control.tf([1, 0], [1], PERIOD)
    loop = control.c2d(control.tf([2], denominator), PERIOD) * (kp + ki * PERIOD * z / (z - 1))
    omega = np.geomspace(1e-3, np.pi / PERIOD, 4000)
    response = loop(np.exp(1j * omega * PERIOD)) * np.exp(-1j * omega * PERIOD * delay)
    gains, phases, distances, _, crossovers, _ = control.stability_margins(
        control.frd(response, omega), returnall=True
    )
    assert found.peak_sensitivity == pytest.approx(1 / min(distances), rel=0.005)
    assert found.gain[1] == pytest.approx(min(gains[gains > 1]), rel=0.005)
    assert found.gain[0] == pytest.approx(max(gains[gains < 1], default=0), abs=0.003)
    assert found.phase_deg == pytest.approx(min(abs(phases)), abs=0.2)
    assert found.delay_s == pytest.approx(min(np.radians(phases % 360) / crossovers), rel=0.01)


def test_an_unstable_loop_has_no_margins():
    plant = plant_of(u={"delay": 0.5})
    assert linear_margins(plant.problem, plant.chain, float_policy(pi(plant, 3, 1))).gain is None


def test_the_tuned_pid_keeps_to_its_peak_sensitivity():
    problem = plant_of([2, 3, 1], u={"delay": 0.4}, features={}).problem
    pid = tuned_pid(problem)[0].controller(Planes)
    assert 1.3 < linear_margins(problem, pid.chain, float_policy(pid)).peak_sensitivity < 1.85
