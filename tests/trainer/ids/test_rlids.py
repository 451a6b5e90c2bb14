import dataclasses
import json
import math

import numpy as np
import pytest

from inkloop import InkloopError
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import evaluate
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.packing import unpack
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.ids.rlids import learn
from inkloop.trainer.kernel import RUNNING, Callback, Kernel
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.symmetry import Mirror
from inkloop.trainer.plants import open_plant
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import run

PENDULUM = open_plant("pendulum")
POINTS = np.random.default_rng(0).uniform(-0.5, 0.5, (50, 2))


def trained(plant=PENDULUM, seed=0, options=None, **settings):
    job = Job(plant, Planes, np.random.default_rng(seed), options=options or {}, **settings)
    learn(job)
    return job


def success(job, horizon=2000):
    kernel = control_kernel(job.best.controller)
    return run(job.plant, kernel, range(20), horizon=horizon).success_rate(job.plant)


def guessing(count, reward):
    """A plant written in Python: random readings, two actions, and a reward for the pair."""
    rng, x = np.random.default_rng(0), np.zeros(count)

    def reset(data, state, start, out):
        x[:] = rng.uniform(-1, 1, count)
        for i in range(count):
            out[i] = x[i]
        return RUNNING

    def step(data, state, action, out):
        out[count] = reward(x, action)
        return reset(data, state, None, out)

    signals = [Signal(name=f"s{i}", low=-1, high=1) for i in range(count + 2)]
    kernels = Kernel(Callback(reset)), Kernel(Callback(step))
    return Plant("guessing", tuple(signals[:count]), tuple(signals[count:]), *kernels, horizon=20)


def test_four_rules_balance_the_pendulum_within_a_few_trials():
    jobs = [trained(seed=seed, options={"hold": 5000}, max_steps=60_000) for seed in range(9)]
    assert all(job.best.facts["lasted"] for job in jobs)
    rates = [success(job) for job in jobs]
    assert np.median(rates) == 1 and np.mean(rates) >= 0.95
    assert np.mean([job.best.facts["trials"] for job in jobs]) <= 5
    assert jobs[0].best.controller.policy.structure.counts == {"rules": 4}


def test_the_mirror_makes_the_policy_odd_and_can_be_turned_off(monkeypatch):
    # A survey now and then misses the pendulum's mirror.
    odd = Mirror(-np.ones(2), -np.ones(1))
    monkeypatch.setattr("inkloop.trainer.learners.survey.mirror_in", lambda *_: odd)
    for mirror in (True, False):
        best = trained(options={"mirror": mirror}, max_steps=20_000).best
        gap = evaluate(best.controller.policy, POINTS) + evaluate(best.controller.policy, -POINTS)
        assert best.facts["mirror"] == mirror == (np.abs(gap).max() < 1e-6)


@pytest.mark.parametrize("count", [1, 3])
def test_a_reward_alone_teaches_two_outputs_with_no_mirror_assumed(count):
    def reward(x, action):
        return -1000 * ((action[0] - 0.4) ** 2 + (action[1] + 0.5 * x[0] + 0.3) ** 2)

    best = trained(guessing(count, reward), options={"knots": 9}, max_steps=40_000).best
    points = np.random.default_rng(1).uniform(-0.8, 0.8, (50, count))
    wanted = np.column_stack([np.full(50, 0.4), -0.5 * points[:, 0] - 0.3])
    assert not best.facts["mirror"]
    assert np.abs(evaluate(best.controller.policy, points) - wanted).mean() < 0.15


def test_episodic_trials_end_in_either_area_and_rewards_take_over():
    jobs = [trained(seed=seed, options={"mode": "episodic"}, max_steps=60_000) for seed in range(9)]
    ends = [job.best.memory["history"][-1][1:] for job in jobs]
    rewards, penalties = np.sum(ends, axis=0)
    assert 0 < penalties < rewards / 5
    for job, counts in zip(jobs, ends, strict=True):
        assert sum(counts) <= job.best.facts["trials"]
        assert len(json.dumps(job.best.memory)) < 30_000
    critics = [unpack(job.best.memory["moments"][-1]["critic"], (41, 41)) for job in jobs]
    critic = np.median(critics, axis=0)
    assert critic[20, 20] > 0.5 > critic[36, 36]


def test_the_same_seed_gives_the_same_planes_within_the_budget():
    first, second = (trained(seed=3, max_steps=12_345) for _ in range(2))
    assert first.steps <= 12_345
    assert first.best.memory == second.best.memory


def test_resuming_starts_from_the_stored_ink_and_options():
    earlier = trained(options={"sets": "3,2", "hold": 3000}, max_steps=60_000).best
    earlier = dataclasses.replace(earlier, memory=json.loads(json.dumps(earlier.memory)))
    resumed = trained(seed=1, resume=earlier, max_steps=30_000)
    assert resumed.best.controller.policy.structure.sets == (3, 2)
    assert (resumed.best.facts["trials"], resumed.best.facts["lasted"]) == (1, True)
    with pytest.raises(InkloopError, match="options that it was trained with"):
        trained(resume=earlier, options={"sets": 4})


def test_resuming_another_learners_model_inks_its_policy():
    linear = Policy(Planes.simplest(2), np.array([[-1.5], [1.5], [-1.0], [1.0]]))
    earlier = Learned(FloatController(PENDULUM.chain, linear))
    job = trained(resume=earlier, options={"hold": 3000}, max_steps=30_000)
    assert (job.best.facts["trials"], success(job)) == (1, 1)


def test_a_limit_on_rules_takes_sets_away():
    job = trained(limits={"rules": 3}, max_steps=8000)
    assert job.best.controller.policy.structure.sets == (2, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"sets": 3}, "limits": {"rules": 4}}, "6 rules"),
        ({"options": {"sets": "2,2,2"}}, "give one, or 2"),
        ({"options": {"sets": 129, "knots": 129}}, "the limit is 16,384"),
        ({"options": {"path": "median"}}, "'gravity' or 'bisector'"),
        ({"options": {"trsut": 1}}, "did you mean trust"),
        ({"options": {"critic": "reward", "scaling": "true"}}, "need a reward area"),
        ({"plant": guessing(13, lambda x, a: 0)}, "rlids takes 12"),
        ({"plant": guessing(1, lambda x, a: math.nan), "options": {"mirror": 0}}, "reward=nan"),
        ({"plant": guessing(1, lambda x, a: 1 / 0), "options": {"mirror": 0}}, "ZeroDivision"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(InkloopError, match=message):
        trained(**settings)


def test_ctrl_c_inside_the_plant_leaves_a_result():
    calls = iter(range(700))

    def reward(x, action):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return action[0]

    job = Job(guessing(2, reward), Planes, np.random.default_rng(0), options={"mirror": False})
    with pytest.raises(KeyboardInterrupt):
        learn(job)
    assert job.best.controller.policy.values.any()
