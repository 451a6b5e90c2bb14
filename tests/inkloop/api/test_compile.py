"""`compile` keeps within its budget, and gives up no control by default."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from random_models import plain_chain, random_controller

import inkloop
from inkloop.api.compile import check_budget
from inkloop.base.seeds import TRAINING_SEEDS
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model, read_model, write_model
from inkloop.codegen.optimize.choice import best_program
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.controller.regression import evaluate, least_squares
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.kernel import RUNNING, Callback, Kernel
from inkloop.trainer.plants import open_plant
from inkloop.trainer.rollout import trace

POINTS = np.random.default_rng(5).uniform(-1, 1, (8000, 2))


def learned(surface, chain=None):
    structure = Planes(sets=(25, 1), knots=(0, 25))
    policy = least_squares(structure, POINTS, surface(*POINTS.T)[:, None])
    return FloatController(chain or plain_chain(2), policy)


def odd():
    return learned(lambda x, y: np.sin(3 * x) * np.cos(3 * y))


def chosen(
    controller, plant=None, seed=0, form="auto", board="uno", max_error=None, max_flash=None
):
    budget = check_budget(form, board, max_error, max_flash)
    return best_program(controller, budget, plant, seed=seed)


def error_pct(program, controller):
    rows = np.random.default_rng(9).integers(-32768, 32768, (5000, program.features))
    misses = Reference(program).policy(rows) / 32768 - evaluate(controller.policy, rows / 32768)
    return 50 * np.sqrt(np.mean(misses**2, axis=0)).max()


@pytest.mark.parametrize("seed", range(24))
def test_the_default_never_fails_and_is_within_half_a_percent(seed):
    controller = random_controller(seed)
    choice = chosen(controller, seed=seed)
    faithful = lower(controller)
    assert error_pct(choice.program, controller) <= max(0.6, error_pct(faithful, controller))
    assert choice.worst_error_pct <= 0.9 or choice.program == faithful
    largest = max(1024, *(o.flash_bytes for o in choice.options if o.summary == faithful.summary))
    assert choice.form == "native" or choice.flash_bytes <= largest


def test_the_same_controller_gives_the_same_program():
    assert chosen(odd()).program == chosen(odd()).program


def test_a_wider_budget_is_never_slower():
    choices = [chosen(odd(), max_error=error) for error in (0.02, 0.2, 1, 5)]
    for choice, error in zip(choices, (0.02, 0.2, 1, 5), strict=True):
        assert error_pct(choice.program, odd()) <= 1.1 * error
    cycles = [choice.worst_cycles for choice in choices]
    assert cycles == sorted(cycles, reverse=True) and cycles[-1] < cycles[0]


@pytest.mark.parametrize("form", ["native", "table"])
def test_the_form_can_be_forced(form):
    assert chosen(odd(), form=form).program.form == form


def test_an_odd_policy_is_mirrored_when_only_that_fits():
    choice = chosen(odd(), form="table", max_error=0.16, max_flash=600)
    assert "mirrored" in choice.summary
    assert error_pct(choice.program, odd()) < 0.18


def test_an_input_that_does_nothing_is_left_out():
    choice = chosen(learned(lambda x, y: np.tanh(2 * y)), max_error=0.5)
    assert choice.summary.startswith("1x")


@pytest.mark.parametrize("budget", [{"max_flash": 200}, {"max_error": 0}, {"max_flash": 10}])
def test_a_budget_that_cannot_be_met_names_one_that_can(budget):
    with pytest.raises(inkloop.InkloopError, match="nearest that can be met") as refusal:
        chosen(odd(), **budget)
    fixes = re.findall(r"--(max-\w+) ([\d.e-]+)", str(refusal.value))
    assert fixes
    for option, value in fixes:
        nearest = {**budget, option.replace("-", "_"): float(value)}
        assert chosen(odd(), **nearest).flash_bytes <= nearest.get("max_flash", np.inf)


def test_the_default_settles_where_coarse_arithmetic_would_not():
    plant = open_plant("pendulum")
    controller = learned(lambda x, y: 0.6 * x + 0.25 * y, plant.chain)

    def wobble(**budget):
        kernel = Reference(chosen(controller, plant, **budget).program).kernel
        return np.abs(trace(plant, kernel, [7], horizon=3000).readings[-500:, 0]).max()

    assert wobble() < 1e-4 < wobble(max_error=2)


def test_a_python_plant_is_run_briefly_and_only_on_training_seeds():
    seeds, steps = set(), []

    def reset(data, state, start, out):
        seeds.add(state[0])
        out[0] = out[1] = state[2] = state[0] % 97 / 200
        return RUNNING

    def step(data, state, action, out):
        steps.append(1)
        out[0] = out[1] = state[2] = state[2] + 0.002 * action[0]
        out[2] = -abs(state[2])
        return RUNNING

    kernels = {"reset": Kernel(Callback(reset)), "step": Kernel(Callback(step), memory=3)}
    plant = replace(open_plant("pendulum"), **kernels)
    chosen(learned(lambda x, y: -0.9 * np.tanh(x + y), plant.chain), plant)
    assert 0 < len(steps) <= 200_000
    assert min(seeds) >= TRAINING_SEEDS[0]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"form": "tabel"}, "did you mean table"),
        ({"board": "sim-m1"}, "unknown emulated board"),
        ({"max_error": -1}, "max-error"),
        ({"max_error": float("nan")}, "max-error"),
        ({"max_flash": 0}, "max-flash"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(inkloop.InkloopError, match=message):
        chosen(odd(), **options)


def test_the_command_writes_a_model_or_nothing(tmp_path):
    write_model(make_model(odd(), lower(odd()), Origin(learner="test")), tmp_path / "in.json")
    command = [sys.executable, "-m", "inkloop", "compile", "in.json", "-o", "out.json"]
    refused = subprocess.run([*command, "--max-flash", "50"], cwd=tmp_path, capture_output=True)
    assert refused.returncode == 2 and b"--max-flash" in refused.stderr
    assert not (tmp_path / "out.json").exists()
    done = subprocess.run([*command, "--json"], cwd=tmp_path, capture_output=True, check=True)
    result, model = json.loads(done.stdout), read_model(tmp_path / "out.json")
    assert result["hash"] == model.hash and result["flash_bytes"] <= 1024
    assert model.values == read_model(tmp_path / "in.json").values
    report = inkloop.hil(model, board="sim-uno", vectors=500)
    assert report.mismatches == 0
    assert 0.7 * result["worst_cycles"] < report.worst_cycles <= result["worst_cycles"]


def test_a_plant_that_breaks_under_every_cheaper_program_gets_the_faithful_one():
    pendulum = open_plant("pendulum")
    controller = learned(lambda x, y: 0.9 * np.tanh(x + y + 0.3), pendulum.chain)
    expected = Reference(lower(controller)).step_float([0.0123, 0.0456])[1][0]

    def reset(data, state, start, out):
        out[0], out[1] = 0.0123, 0.0456
        return RUNNING

    def step(data, state, action, out):
        out[2] = 0.0 if action[0] == expected else np.nan
        return reset(data, state, action, out)

    plant = replace(pendulum, reset=Kernel(Callback(reset)), step=Kernel(Callback(step)), horizon=9)
    choice = chosen(controller, plant)
    assert Reference(choice.program).step_float([0.0123, 0.0456])[1][0] == expected
    assert "breaks the plant" in [option.refused for option in choice.options]


def test_a_peak_is_levelled_so_that_a_small_table_serves():
    controller = learned(lambda x, y: 2 * np.exp(-4 * (x * x + y * y)) - 1)
    choice = chosen(controller)
    rows = np.stack(np.meshgrid(*[np.arange(-32768, 32768, 331)] * 2), axis=-1).reshape(-1, 2)
    misses = Reference(choice.program).policy(rows) / 32768 - evaluate(
        controller.policy, rows / 32768
    )
    assert 50 * np.abs(misses).max() < 1
    assert choice.flash_bytes <= 1024 and choice.worst_cycles < 150
