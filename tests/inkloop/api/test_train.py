import json
import os
import signal
import threading
import time
from concurrent.futures import wait
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gym_envs import Drift
from scipy import stats

import inkloop
from inkloop.codegen.model import read_model
from inkloop.trainer.controller.controller import idle_controller
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.learners import auto, baselines, runner
from inkloop.trainer.learners.job import Job
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.plants import open_plant

DRIFT = "gym:gym_envs:Drift-v0"


def drive(model, env_id, seeds):
    """The mean return of `inkloop.load` in a plain Gymnasium loop."""
    env, controller, total = gymnasium.make(env_id), inkloop.load(model), 0.0
    for seed in seeds:
        (seen, _), over = env.reset(seed=seed), False
        controller.reset()
        while not over:
            action = controller.step(seen)
            action = action.reshape(env.action_space.shape).astype(env.action_space.dtype)
            seen, reward, ended, cut, _ = env.step(action[()])
            total, over = total + reward, ended or cut
    return total / len(seeds)


def test_the_trained_pendulum_holds_for_fifty_thousand_steps(pendulum_file):
    result = inkloop.eval(pendulum_file, episodes=10, horizon=50_000)
    assert (result.success_rate, result.steps) == (1.0, 500_000)


@pytest.mark.parametrize("policy", ["ids", "politree"])
def test_a_sparse_reward_is_found_and_the_linear_controller_beaten(policy):
    result = inkloop.train("mountain-car", policy=policy, workers=1)
    assert result.learned and result.goal_met
    assert result.return_mean > result.linear_return_mean + 1
    assert drive(result.model, "MountainCar-v0", range(10_000, 10_020)) > -108


def test_a_swing_up_is_learned_in_few_steps_of_the_real_environment():
    result = inkloop.train("gym:Pendulum-v1", steps=150_000, workers=1)
    assert result.steps <= 150_000
    assert drive(result.model, "Pendulum-v1", range(10_000, 10_030)) > -200


def test_cart_pole_with_its_unbounded_readings_is_solved_by_the_smallest_policy():
    result = inkloop.train("gym:CartPole-v1", steps=150_000, workers=1)
    assert drive(result.model, "CartPole-v1", range(10_000, 10_010)) == 500
    assert result.rules <= 4


@pytest.mark.parametrize("name", ["Tiny", "Kelvin", "Levels", "Grid"])
def test_units_offsets_and_action_shapes_do_not_matter(name):
    result = inkloop.train(f"gym:gym_envs:{name}-v0", steps=30_000, workers=1)
    # At full speed the point takes |start| / 0.1 steps, which costs about 1.5; idle costs 17.
    assert drive(result.model, f"{name}-v0", range(40)) > -3.5


@pytest.fixture
def sharing(monkeypatch):
    """Start the other processes at once and wait for them. Lists into how many parts work fell."""
    ways, undelayed = [], Runner._ways

    def waiting(self, episodes):
        undelayed(self, episodes)
        wait(self._started)
        ways.append(undelayed(self, episodes))
        return ways[-1]

    monkeypatch.setattr(runner, "WORTH_STARTING", -1)
    monkeypatch.setattr(Runner, "_ways", waiting)
    return ways


@pytest.mark.parametrize(
    ("plant", "steps", "workers"), [("pendulum", 900_000, 3), (DRIFT, 30_000, 2)]
)
def test_the_same_seed_and_steps_give_the_same_file_on_any_number_of_cores(
    tmp_path, sharing, monkeypatch, plant, steps, workers
):
    def trained(seed, workers):
        inkloop.train(plant, tmp_path / "m.json", steps=steps, seed=seed, workers=workers)
        return (tmp_path / "m.json").read_bytes()

    monkeypatch.setattr(runner, "WORTH_A_THREAD", 2000)
    alone = trained(1, 1)
    assert trained(1, workers) == alone and max(sharing) == workers
    assert plant == DRIFT or trained(2, 1) != alone


def test_a_fault_or_a_crash_in_another_process_is_reported(sharing):
    plant = open_plant("gym:gym_envs:Raises-v0")
    idle = idle_controller(plant.chain, Planes.simplest(1))
    before = psutil.Process().children()
    with Runner(Job(plant, Planes, np.random.default_rng(0), workers=2)) as shared:
        # Seed 2 starts below zero, and seed 4 where the plant raises.
        with pytest.raises(inkloop.InkloopError, match=r"gave up.* step 1 .* seed 4, from"):
            shared.score(idle, np.repeat([2, 4], 20))
        for child in set(psutil.Process().children()) - set(before):
            if "popen_loky" in " ".join(child.cmdline()):
                child.kill()
        with pytest.raises(inkloop.InkloopError, match="crashed or was killed"):
            shared.score(idle, np.repeat(2, 40))
    assert sharing == [2, 2]


def test_leaving_just_after_work_was_handed_out_is_silent(sharing, monkeypatch):
    errors = []
    monkeypatch.setattr(threading, "excepthook", errors.append)
    with Runner(Job(open_plant(DRIFT), Planes, np.random.default_rng(0), workers=2)) as shared:
        shared._ways(400)
        for _ in range(3):
            shared._pool.submit(int)
    assert (sharing, errors) == ([2], [])


def cut_short(monkeypatch, *found):
    """Train with a search that spends every step before the linear stage, and finds only these."""

    def search(tournament, budget, survey):
        for controller in found:
            tournament.enter(controller)
        tournament.job.spend(int(budget.left), 0, "searching")
        raise BudgetExhausted

    monkeypatch.setattr(auto, "_best_opening", search)
    return inkloop.train("pendulum", steps=200_000, workers=1)


def test_a_budget_that_ends_early_ships_nothing_worse_than_the_linear_baseline(monkeypatch):
    tuned, tune = [], baselines.tune_alone

    def noting(*arguments):
        tuned.append(tune(*arguments))
        return tuned[-1]

    monkeypatch.setattr(baselines, "tune_alone", noting)
    result = cut_short(monkeypatch)
    (linear,) = tuned
    assert result.model.controller.policy.values == pytest.approx(linear.policy.values, abs=1e-4)
    assert 0 < result.facts["further_steps_for_linear_gains"] <= result.steps == 200_000
    assert result.return_mean == pytest.approx(result.linear_return_mean, rel=0.03)
    assert result.learned


def test_a_worse_baseline_does_not_replace_what_was_found(monkeypatch, pendulum_file):
    good = read_model(pendulum_file)
    idle = idle_controller(good.chain, Planes.simplest(2))
    monkeypatch.setattr(baselines, "tune_alone", lambda *_: idle)
    result = cut_short(monkeypatch, good.controller)
    assert result.model.values == good.values
    assert "further_steps_for_linear_gains" not in result.facts


def test_mountain_car_left_alone_does_not_push():
    assert open_plant("mountain-car").outputs[0].safe == 1


def test_limits_on_size_are_kept():
    assert inkloop.train("ball-beam", max_rules=3, steps=2_000_000).rules <= 3
    assert inkloop.train("khepera", policy="politree", max_cells=2, steps=700_000).cells <= 2


def test_resuming_keeps_the_stored_controller_if_it_finds_only_worse(pendulum_file, monkeypatch):
    stored = read_model(pendulum_file)
    idle = idle_controller(stored.chain, Planes.simplest(2))

    def astray(tournament, *_):
        tournament.enter(idle)
        raise BudgetExhausted

    monkeypatch.setattr(auto, "grow", astray)
    monkeypatch.setattr(baselines, "tune_alone", lambda *_: idle)
    again = inkloop.train("pendulum", resume=pendulum_file, steps=300_000, workers=1)
    assert again.model.values == stored.values


def test_a_resumed_controller_still_balances(pendulum_file):
    # So small a budget compares on some twenty starts, and can give up a rare, hard one.
    again = [
        inkloop.train("pendulum", resume=pendulum_file, steps=300_000, seed=seed, workers=1)
        for seed in range(5)
    ]
    assert np.median([result.success_rate for result in again]) >= 0.95


def test_a_slow_plant_is_given_up_when_the_seconds_are_over():
    before = Drift.steps
    inkloop.train("gym:gym_envs:Slow-v0", seconds=2)
    # Each step sleeps for 2 ms, so this bounds the time whatever the machine's load.
    assert 0 < Drift.steps - before < 2 / 0.002 + 300


def test_a_few_steps_bound_the_lowering_and_the_scoring_too():
    before = Drift.steps
    inkloop.train("gym:gym_envs:Drift-v0", steps=3000, workers=1)
    assert 1000 < Drift.steps - before < 4 * 3000


def test_ctrl_c_before_any_learning_leaves_the_earlier_model(tmp_path, model_file):
    def interrupt(status):
        raise KeyboardInterrupt

    (tmp_path / "m.json").write_bytes(old := model_file.read_bytes())
    with pytest.raises(KeyboardInterrupt):
        inkloop.train("pendulum", tmp_path / "m.json", progress=interrupt)
    assert (tmp_path / "m.json").read_bytes() == old


def test_training_that_learned_nothing_says_so(cli):
    done = cli("train", "gym:gym_envs:Unpaid-v0", "-o", "m.json", "--steps", 10_000)
    assert "learned nothing" in done.stdout


def test_a_missed_goal_exits_1_and_still_saves_the_model(cli):
    done = cli("train", "gym:gym_envs:Hopeless-v0", "-o", "m.json", "--steps", 10_000, "--json")
    assert (done.exit_code, json.loads(done.stdout)["goal_met"]) == (1, False)
    assert read_model("m.json").hash == json.loads(done.stdout)["hash"]


def test_a_plant_that_prints_does_not_spoil_the_json(cli):
    done = cli("train", "gym:gym_envs:Chatty-v0", "-o", "m.json", "--steps", 6000, "--json")
    assert {"steps", "episodes", "cpu_seconds", "return_mean", "rules"} < set(
        json.loads(done.stdout)
    )


def test_the_reported_interval_is_students(pendulum_file):
    each = [inkloop.eval(pendulum_file, episodes=1, seed=i).return_mean for i in range(8)]
    wanted = stats.ttest_1samp(each, 0).confidence_interval(0.95)
    assert inkloop.eval(pendulum_file, episodes=8, seed=0).return_interval == pytest.approx(wanted)


def has_a_ready_worker(pid):
    """A worker ignores Ctrl-C once it has started."""
    for child in psutil.Process(pid).children():
        if "popen_loky" in " ".join(child.cmdline()):
            ignored = Path(f"/proc/{child.pid}/status").read_text().split("SigIgn:")[1].split()[0]
            return bool(int(ignored, 16) >> (signal.SIGINT - 1) & 1)
    return False


def test_ctrl_c_saves_the_best_so_far_and_leaves_no_process(spawn, tmp_path):
    child = spawn("train", "gym:Pendulum-v1", "-o", "m.json", "--steps", 600_000, "--workers", 2)
    for line in child.stderr:
        if "linear" in line:
            break
    while not has_a_ready_worker(child.pid):
        assert child.poll() is None
        time.sleep(0.02)
    family = psutil.Process(child.pid).children(recursive=True)
    os.killpg(child.pid, signal.SIGINT)
    out, errors = child.communicate(timeout=60)
    assert (child.returncode, "Traceback" in errors) == (130, False), errors
    assert "interrupted" in out
    assert drive(tmp_path / "m.json", "Pendulum-v1", range(20)) > -300
    _, alive = psutil.wait_procs(family, timeout=20)
    assert family and not [p for p in alive if p.status() != psutil.STATUS_ZOMBIE]
