"""A described plant against SciPy and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from random_chains import linear_controller
from scipy import signal
from scipy.integrate import solve_ivp

from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.evaluation.margins import margins_of
from inkloop.trainer.kernel import FAILED, python_controller
from inkloop.trainer.plants import open_plant
from inkloop.trainer.rigs.plant import Schedule, open_simulator
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rollout import trace

PERIOD, STEPS = 0.05, 120
TIMES = PERIOD * np.arange(1, STEPS + 1)
LAG = {"transfer": {"numerator": [2], "denominator": [0.5, 1]}}
WIRE = {"transfer": {"numerator": [1], "denominator": [1]}}


def plant_of(dynamics, y=None, u=None, path="rig.toml", stretch=150, **tables):
    rig = {
        "period": PERIOD,
        "spread": 0,
        "inputs": {"y": {"range": [-10, 10], **(y or {})}},
        "outputs": {"u": {"range": [-5, 5], "load": 0, **(u or {})}},
        "dynamics": dynamics,
    }
    simulator = open_simulator(Rig.model_validate(rig | tables), path)
    return simulator.plant(Schedule(stretch=stretch))


def driven(plant, commands, seeds=(0,), horizon=STEPS):
    rest = [iter(())]

    def reset():
        rest[0] = iter(np.broadcast_to(commands, horizon))

    controller = python_controller(lambda _: [next(rest[0])], plant.readings, reset)
    return trace(plant, controller, seeds, horizon=horizon)


def response(plant, commands):
    return driven(plant, commands).next_readings[:, 0]


def scipy_response(system, commands):
    return signal.lsim(system, [*commands, 0], [0, *TIMES], interp=False)[1][1:]


def test_a_transfer_function_and_its_state_space_model_agree_with_scipy():
    above, below = [-0.5, 3], [1, 1.2, 4, 2]
    commands = np.random.default_rng(0).uniform(-5, 5, STEPS)
    matrices = dict(zip("abcd", (m.tolist() for m in signal.tf2ss(above, below)), strict=True))
    for dynamics in ({"transfer": {"numerator": above, "denominator": below}}, matrices):
        found = response(plant_of(dynamics), commands)
        assert found == pytest.approx(scipy_response((above, below), commands), abs=1e-9)


@pytest.mark.parametrize("end", ["u", "y"])
def test_a_delay_between_samples_and_a_lag_follow_their_closed_form(end):
    t = np.maximum(TIMES - 0.13, 0)
    wanted = 2 * (1 - (0.5 * np.exp(-t / 0.5) - 0.2 * np.exp(-t / 0.2)) / 0.3)
    found = response(plant_of(LAG, **{end: {"delay": 0.13, "lag": 0.2}}), 1.0)
    assert found == pytest.approx(wanted, abs=0.008)


def test_a_dead_band_an_operating_point_and_counts():
    plant = plant_of(WIRE, {"rest": 1.0, "counts": [0, 200]}, {"dead_band": 1, "rest": 0.5})
    found = response(plant, np.resize([0.9, -3, 2.04, 9], STEPS))
    assert found[:4] == pytest.approx([0.5, -1.5, 1.5, 4.5])


def test_friction_holds_a_weak_drive_and_slows_a_strong_one():
    plant = plant_of(LAG, u={"friction": 1, "against": "y"})
    assert response(plant, 0.9) == pytest.approx(0, abs=1e-12)
    found = response(plant, np.where(TIMES < 3, -3, 0))
    assert found[:50] == pytest.approx(-4 * (1 - np.exp(-TIMES[:50] / 0.5)))
    assert found[80:] == pytest.approx(0, abs=1e-12)


def test_noise_bias_and_spread_have_their_stated_sizes():
    seen = driven(plant_of(WIRE, {"noise": 0.1, "bias": 1}), 0.0, range(100))
    rows = seen.next_readings.reshape(100, STEPS)
    assert rows.std(axis=1).mean() == pytest.approx(0.1, rel=0.03)
    assert 0.9 < np.abs(rows.mean(axis=1)).max() < 1.04
    gains = driven(plant_of(WIRE, spread=0.1), 1.0, range(400), 3).next_readings[2::3, 0]
    assert 0.8 <= gains.min() < 0.85 and 1.15 < gains.max() <= 1.2
    assert np.mean(np.abs(gains - 1) <= 0.1) == pytest.approx(15 / 16, abs=0.04)


def test_set_points_and_loads_change_in_turn():
    plant = plant_of(WIRE, u={"load": 1}, set_points={"y": {"range": [2, 3]}}, stretch=30)
    loads, aims = driven(plant, 0.0).readings.T
    assert np.flatnonzero(np.diff(aims)).tolist() == [59] and 2 <= aims.min() <= aims.max() <= 3
    assert np.flatnonzero(np.diff(loads)).tolist() == [30, 90] and np.abs(loads).max() <= 1


def test_passing_a_limit_fails_and_costs_more_than_staying():
    plant = plant_of(LAG, goal={"limits": {"y": [-3, 3]}})
    passed, stayed = (driven(plant, u, horizon=plant.horizon).outcomes for u in (1.6, 1.4))
    assert passed.status[0] == FAILED != stayed.status[0]
    assert passed.returns[0] < stayed.returns[0]


SWING = """
import math
import numpy as np
from fractions import Fraction

def pull(y):
    return {pull}

def swing(y, rate, u, g, damping=0.3):
    return np.array([rate, u - g * pull(y) - damping * rate])
"""
PENDULUM = {"function": "p.py:swing", "states": {"y": 2.0, "rate": 0}, "parameters": {"g": 9.0}}


@pytest.mark.parametrize("pull", ["math.sin(y)", "float(Fraction(math.sin(y)))"])
def test_a_function_agrees_with_scipy_whether_or_not_it_compiles(tmp_path, pull):
    (tmp_path / "p.py").write_text(SWING.format(pull=pull))
    plant = plant_of(PENDULUM, path=tmp_path / "rig.toml")
    wanted = solve_ivp(
        lambda _, x: [x[1], 1 - 9 * np.sin(x[0]) - 0.3 * x[1]],
        (0, 6),
        [2, 0],
        t_eval=TIMES,
        rtol=1e-9,
    )
    assert response(plant, 1.0) == pytest.approx(wanted.y[0], abs=3e-4)
    assert plant.compiled == ("Fraction" not in pull)
    assert plant.slow is None if plant.compiled else "Fraction" in plant.slow


def test_a_built_in_plant_is_delayed_from_outside():
    plant = replace(open_plant("pendulum"), horizon=400)
    found = margins_of(
        plant, control_kernel(linear_controller(plant.chain, [[0], [0.5], [0.3]])), 0
    )
    # 54 N/rad against the 10.8 N/rad of gravity: a fifth of the gain cannot hold it.
    assert 0.2 < found.gain[0] < 0.5 and found.gain[1] > 2 and 1 <= found.delay_steps <= 4


def test_an_integral_watches_the_output_that_moves_its_input_most():
    gains = {("a", "x"): 0.1, ("a", "y"): 1, ("b", "x"): 1}
    paths = [
        {"from": u, "to": y, "numerator": [gain], "denominator": [1, 1]}
        for (u, y), gain in gains.items()
    ]
    signals = [{name: {"range": [-1, 1]} for name in names} for names in ("xy", "ab")]
    plant = plant_of(
        {"transfer": paths}, inputs=signals[0], outputs=signals[1], goal={"track": ["x", "y"]}
    )
    assert [f.output for f in plant.chain.derived if f.kind == "integral"] == ["b", "a"]


def test_a_speed_that_is_the_rate_of_an_encoder_follows_its_set_point():
    features = {
        "speed": {"kind": "rate", "of": "y", "range": [-8, 8]},
        "slow": {"kind": "error", "of": "speed", "range": [-5, 5]},
        "behind": {"kind": "integral", "of": "slow", "range": [-1, 1]},
    }
    plant = plant_of(
        {"transfer": {"numerator": [2], "denominator": [0.5, 1, 0]}},
        {"per_count": 1e-4},
        {"friction": 0.5, "against": "speed"},
        features=features,
        set_points={"speed": {"range": [4, 6]}},
    )
    program = lower(linear_controller(plant.chain, [[0], [0], [1], [1]]))
    seen = trace(plant, Reference(program).kernel, [0], horizon=140)
    (before, _), (after, aim) = seen.readings[[-21, -1]]
    assert after > 10 and after - before == pytest.approx(aim, abs=0.01)
