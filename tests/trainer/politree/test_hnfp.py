"""RL-HNFP as a whole: what it learns, its switches, and the job's limits."""

import json
import math
import time
from dataclasses import replace

import numpy as np
import pytest

import inkloop
from inkloop.base.errors import InkloopError
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import RUNNING, Callback, Kernel
from inkloop.trainer.learners.job import Job
from inkloop.trainer.plants import open_plant
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.politree.hnfp import action_set, learn
from inkloop.trainer.politree.hnfp_options import read_options
from inkloop.trainer.politree.tree import Politree
from inkloop.trainer.rollout import run


def new_job(plant="khepera", seed=0, job=None, **options):
    found = open_plant(plant) if isinstance(plant, str) else plant
    rng = np.random.default_rng(seed)
    return Job(found, Politree, rng, options={"cycles": 200, **options}, **(job or {}))


def trained(*args, **options):
    job = new_job(*args, **options)
    learn(job)
    return job


def tree_of(job):
    return job.best.controller.policy.structure


def python_plant(trouble=lambda: 0.0, inputs=1, outputs=1):
    """Earns most when every action equals the first reading, which is drawn afresh each step."""
    rng = np.random.default_rng(0)

    def reset(data, state, start, out):
        for i in range(inputs):
            out[i] = rng.uniform(-1, 1)
        state[1] = out[0]
        return RUNNING

    def step(data, state, action, out):
        out[inputs] = trouble() - sum((action[o] - state[1]) ** 2 for o in range(outputs))
        return reset(data, state, action, out)

    def signals(prefix, count):
        return tuple(Signal(name=f"{prefix}{i}", low=-1, high=1) for i in range(count))

    kernels = Kernel(Callback(reset)), Kernel(Callback(step))
    return Plant("echo", signals("x", inputs), signals("y", outputs), *kernels, horizon=10)


def after(calls, event):
    count = iter(range(10**9))
    return lambda: event() if next(count) == calls else 0.0


def test_the_integer_program_reaches_the_goal_within_the_papers_budget():
    scores = []
    for seed in range(3):
        made = inkloop.train(
            "khepera", learner="hnfp", seed=seed, max_cells=19, options={"cycles": 1000}, workers=1
        )
        assert made.episodes == 1000
        assert 1 < made.cells <= 19
        scores.append(inkloop.eval(made.model, episodes=200).success_rate)
    assert np.median(scores) >= 0.97


def test_it_holds_a_pendulum_whose_reward_comes_late():
    job = trained("pendulum", cycles=2000)
    outcomes = run(job.plant, control_kernel(job.best.controller), range(100))
    assert outcomes.success_rate(job.plant) >= 0.9


def test_it_learns_a_python_plant_with_many_inputs():
    job = trained(python_plant(inputs=6), cycles=400, discount=0)
    assert run(job.plant, control_kernel(job.best.controller), range(50)).returns.mean() > -2.5


def test_a_seed_gives_one_result_and_every_switch_changes_it():
    def learned(**options):
        # The best tree may date from before a switch first matters; the steps cover the whole run.
        job = trained(growth=1, **options)
        return job.steps, json.dumps(job.best.memory)

    switches = {"decrease": "no", "min-domain": 0.5, "cut": 0, "adaptive": "off", "redraw": False}
    results = [learned(**{key: value}) for key, value in (switches | {"traces": 0.9}).items()]
    assert learned() == learned()
    assert len({learned(), learned(seed=1), learned(original=True), *results}) == 9


def test_original_turns_off_only_what_is_not_named():
    options = read_options({"original": "true", "cut": "0.05"})
    assert (options.decrease, options.adaptive, options.redraw) == (False, False, False)
    assert (options.cut, options.min_domain) == (0.05, 1 / 128)


@pytest.mark.parametrize("share", [1, 1 / 2, 1 / 8])
def test_no_cell_is_narrower_than_the_minimum_domain(share):
    tree = tree_of(trained(growth=0.1, min_domain=share))
    assert min(min(domain.half_width) for domain in tree.domains) == share


@pytest.mark.parametrize(("kind", "limit"), [("cells", 3), ("rules", 10)])
def test_growth_stops_at_the_jobs_limits(kind, limit):
    assert tree_of(trained(growth=0.1, job={"limits": {kind: limit}})).counts[kind] == limit


@pytest.mark.parametrize("steps", [1, 5000, 40_000])
def test_it_stops_at_the_step_budget_with_a_result(steps):
    job = trained(cycles=5000, job={"max_steps": steps})
    assert steps * 0.6 - 1 <= job.steps <= steps
    assert job.best is not None
    assert bool(job.curve) == (steps > 1)


def test_it_stops_once_the_time_is_up():
    job = new_job(cycles=10**9, job={"seconds": 1000})

    def hurry(status):
        job.began = time.monotonic() - job.episodes

    job.progress = hurry
    learn(job)
    assert job.curve
    assert job.episodes < 2000


def test_ctrl_c_leaves_the_best_so_far():
    def interrupt():
        raise KeyboardInterrupt

    job = new_job(python_plant(after(1030, interrupt)))
    with pytest.raises(KeyboardInterrupt):
        learn(job)
    assert job.best.facts["cycles"] > 0


@pytest.mark.parametrize(
    ("event", "message"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: math.nan, "reward=nan")]
)
def test_a_plant_that_fails_while_learning_is_named(event, message):
    with pytest.raises(InkloopError, match=f"echo .*{message}.* from readings x0="):
        trained(python_plant(after(230, event)), cycles=2000)


def test_resuming_goes_on_from_the_stored_q_values():
    first = trained().best
    assert trained(seed=1, job={"resume": first, "max_steps": 1}).best.memory == first.memory
    # A good tree may stay the best, so go on from one that anything learned will beat.
    blank = {"q": np.zeros_like(first.memory["q"]).tolist()}
    old = replace(first, memory=blank, facts=first.facts | {"cycles": 10_000})
    second = trained(seed=1, job={"resume": old})
    cells = first.controller.policy.structure.cells
    assert tree_of(second).cells[: len(cells)] == cells
    assert second.best.facts["cycles"] > 10_000
    for earlier, options in [(replace(first, memory={}), {}), (first, {"levels": 5})]:
        with pytest.raises(InkloopError, match="no Q values"):
            trained(job={"resume": earlier}, **options)


def test_many_outputs_move_one_at_a_time():
    motor, gear = Signal(name="m", low=0, high=9), Signal(name="g", low=0, high=1, discrete=True)
    assert action_set((gear, motor), 3).tolist() == [[g, m] for g in (-1, 1) for m in (-1, 0, 1)]
    assert np.count_nonzero(action_set((motor,) * 16, 3), axis=1).tolist().count(1) == 32


@pytest.mark.parametrize("options", [{"cutt": 1}, {"cut": 2}, {"redraw": "maybe"}, {"cycles": 0}])
def test_a_bad_option_is_named(options):
    with pytest.raises(InkloopError, match=f"hnfp option '?{next(iter(options))}"):
        trained(**options)
