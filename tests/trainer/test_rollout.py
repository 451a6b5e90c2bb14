import gymnasium
import numpy as np
import pytest
from scipy import stats

from inkloop.trainer.controller.control_kernel import control_kernel, population
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.controller.regression import least_squares
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.kernel import FAILED, TIMED_OUT, python_controller
from inkloop.trainer.plants import open_plant
from inkloop.trainer.rollout import SLICE, run, trace


def linear(plant, gains):
    points = np.random.default_rng(0).uniform(-1, 1, (100, len(gains)))
    policy = least_squares(Planes.simplest(len(gains)), points, points @ np.c_[gains], ridge=1e-14)
    return FloatController(plant.chain, policy)


def test_a_gymnasium_rollout_earns_what_a_plain_gymnasium_loop_earns():
    plant, env = open_plant("gym:Pendulum-v1"), gymnasium.make("Pendulum-v1")
    outcomes = run(plant, control_kernel(linear(plant, [0.0, 0.5, -3.0])), [3, 4])
    for seed, got in zip([3, 4], outcomes.returns, strict=True):
        (seen, _), total, over = env.reset(seed=seed), 0.0, False
        while not over:
            torque = 2 * np.clip(0.5 * seen[1] - 3 * seen[2] / 8, -1, 1)
            seen, reward, _, over, _ = env.step(np.float32([torque]))
            total += reward
        assert got == pytest.approx(total, rel=1e-5)


def test_an_episode_can_outlast_gymnasiums_time_limit():
    plant = open_plant("gym:Pendulum-v1")
    outcomes = run(plant, control_kernel(linear(plant, [0, 0, 0])), [0], horizon=333)
    assert (outcomes.steps[0], outcomes.status[0]) == (333, TIMED_OUT)


def test_a_python_controller_and_the_compiled_one_give_the_same_trace():
    plant, resets = open_plant("pendulum"), []

    def by_hand(readings):
        return [25 * np.clip(readings[0] / 0.23 + 0.5 * readings[1] / 0.98, -1, 1)]

    ours = trace(plant, control_kernel(linear(plant, [1, 0.5])), range(3))
    theirs = trace(plant, python_controller(by_hand, 2, lambda: resets.append(1)), range(3))
    np.testing.assert_allclose(ours.actions, theirs.actions, atol=1e-7)
    assert len(resets) == 3


def test_interleaved_episodes_of_unequal_length_equal_those_run_one_by_one():
    plant = open_plant("pendulum")
    members = [linear(plant, gains) for gains in ([1, 0.5], [0, 0], [0.05, 0], [3, 1])]
    kernel = control_kernel(members[0], noise=0.1)
    values = np.array([member.policy.values.ravel() for member in members])
    together = run(plant, kernel, range(7), members=population(kernel, values))
    assert {FAILED, TIMED_OUT} == set(together.status.ravel())
    for member, row in zip(members, together.table, strict=True):
        alone = trace(plant, control_kernel(member, noise=0.1), range(7)).outcomes
        np.testing.assert_array_equal(alone.table, row)


def test_starts_are_uniform_and_noise_is_normal_and_neither_follows_the_other():
    plant = open_plant("pendulum")
    seen = trace(plant, control_kernel(linear(plant, [0, 0]), 1.0), range(3000), horizon=1, watch=4)
    draws = np.column_stack([seen.readings / [0.23, 0.98] + 0.5, seen.watched[:, 3]])
    for column, law in zip(draws.T, ["uniform", "uniform", "norm"], strict=True):
        assert stats.kstest(column, law).pvalue > 0.01
    assert np.abs(np.corrcoef(np.c_[draws, draws[:, 2] ** 2].T) - np.eye(4)).max() < 0.07


def test_a_trace_takes_memory_for_its_steps_and_not_for_its_horizon():
    plant = open_plant("pendulum")
    falling = control_kernel(linear(plant, [0, 0]))
    whole = trace(plant, falling, range(100_000), horizon=10**7)
    assert len(whole.rewards) == whole.outcomes.steps.sum() > SLICE
    last = trace(plant, falling, [99_999]).readings
    assert np.array_equal(whole.readings[-len(last) :], last)
