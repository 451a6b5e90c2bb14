"""A plant that raises, returns NaN or diverges is reported with the state at which it did."""

import gc
import itertools
import math
import re
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import inkloop
from inkloop import InkloopError
from inkloop.trainer.evaluation.margins import margins_of
from inkloop.trainer.kernel import (
    RESERVED,
    RUNNING,
    Callback,
    CompiledKernel,
    Kernel,
    python_controller,
)
from inkloop.trainer.plants import open_plant
from inkloop.trainer.rigs.stepper import Stepper
from inkloop.trainer.rigs.toml import read_rig
from inkloop.trainer.rollout import run


def steady(plant, action):
    return python_controller(lambda readings: [action], plant.readings, lambda: None)


def message(function, *arguments, **options):
    with pytest.raises(InkloopError) as caught:
        function(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def counter(fault, when):
    """Its angle is a hundredth of the step's number, until `fault` spoils that step."""

    def step(data, state, action, out):
        out[0], out[1], out[2] = state[RESERVED] / 100, 0.0, 1.0
        if state[RESERVED] == when:
            fault(out)
        state[RESERVED] += 1
        return RUNNING

    kernel = Kernel(Callback(step), memory=RESERVED + 1)
    return replace(open_plant("pendulum"), name="rig", reset=kernel, step=kernel, horizon=9)


def throw(error):
    raise error


FAULTS = {
    "raised ValueError (two lines) at test_errors.py": lambda _: throw(ValueError("two\nlines")),
    "raised SystemExit (0)": lambda _: throw(SystemExit(0)),
    "returned rate=nan": lambda out: out.__setitem__(1, math.nan),
    "diverged to angle=-inf": lambda out: out.__setitem__(0, -math.inf),
    "diverged to rate=1e+200": lambda out: out.__setitem__(1, 1e200),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_cause_the_seed_the_step_and_the_state_are_given(cause):
    plant = counter(FAULTS[cause], 4)
    text = message(run, plant, steady(plant, 2.5), [77])
    assert text.startswith(f"rig {cause}")
    assert "step 4 of the episode with seed 77" in text
    assert "readings angle=0.03, rate=0 and actions force=2.5;" in text
    text = message(run, counter(FAULTS[cause], 0), steady(plant, 2.5), [77])
    assert text.startswith(f"rig {cause}") and "the reset of the episode with seed 77" in text


@pytest.mark.parametrize("learner", ["auto", "rlids", "hnfp"])
@pytest.mark.parametrize("cause", list(FAULTS)[::2])
def test_every_learner_counts_steps_alike(learner, cause):
    for when, place in ((4, r"step 4 of .* from readings angle=0\.03,"), (0, "the reset of")):
        # The first ten episodes of hnfp are a probe, outside its own loop.
        calls, late = itertools.count(), 10 * (learner == "hnfp")
        plant = counter(lambda out, c=calls, n=late: next(c) >= n and FAULTS[cause](out), when)
        options = {"mirror": False} if learner == "rlids" else {}
        text = message(inkloop.train, plant, learner=learner, options=options)
        assert text.startswith(f"rig {cause}") and re.search(place, text)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("Raises", "ZeroDivisionError (the solver gave up) at gym_envs.py"), ("Nan", "_0=nan")],
)
def test_a_gymnasium_fault_can_be_repeated_from_its_message(name, cause):
    plant = open_plant(f"gym:gym_envs:{name}-v0")
    text = message(run, plant, steady(plant, 1.0), [2])
    step, seed, seen = re.search(r"step (\d+) .* seed (\d+), .*_0=(\S+) and", text).groups()
    env = gymnasium.make("Drift-v0")
    places = [env.reset(seed=int(seed))[0]] + [env.step(np.float32([1]))[0] for _ in range(20)]
    assert cause in text and places[int(step) - 1] == pytest.approx(float(seen), rel=1e-5)
    assert places[int(step) - 1] <= 0.5 < places[int(step)]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_compiled_step_that_raises_does_not_pass_for_one_that_ran():
    def step(data, state, action, out):
        raise ValueError

    plant = replace(
        open_plant("pendulum"), step=Kernel(CompiledKernel(step, cache=False), memory=4)
    )
    assert "reward=nan, in step 1 " in message(run, plant, steady(plant, 0.0), [0])


@pytest.mark.parametrize("plant", ["pendulum", Path(__file__).parents[3] / "examples/motor.toml"])
def test_what_a_teacher_raises_is_not_blamed_on_the_plant(plant):
    # A collection frees whatever code is held only by its address.
    text = message(
        inkloop.fit, lambda readings: 1 / 0, plant=plant, progress=lambda _: gc.collect()
    )
    assert text.startswith("the teacher raised ZeroDivisionError") and "given [" in text


EQUATIONS = """
import math
from fractions import Fraction

import numpy as np

TABLE = np.ones(2)

def slope(y, u, rate):
    if y > 2:
        raise ValueError("too hot")
    return u * TABLE[int(max(-y, 0))] + 0 * math.sqrt(rate + u)

def slow(y, u, rate):
    return float(Fraction(slope(y, u, rate)))

def sensor(y):
    return y if y < 1.5 else math.nan

def quick(y, u):
    return float(Fraction(1)) * 500 * (u - y)
"""
RIG = """
period = 0.1
spread = 0
inputs.y.range = [-9, 9]
outputs.u = { range = [-5, 5], load = 0 }
[dynamics]
"""
FUNCTION = 'states = { y = 0.02 }\nparameters = { rate = 3 }\nfunction = "f.py:'


@pytest.fixture
def described(tmp_path):
    def write(dynamics):
        (tmp_path / "f.py").write_text(EQUATIONS)
        (tmp_path / "rig.toml").write_text(RIG + dynamics)
        return str(tmp_path / "rig.toml")

    return write


@pytest.mark.parametrize("name", ["slope", "slow"])
def test_equations_are_reported_alike_compiled_or_not(described, name):
    plant = open_plant(described(f'{FUNCTION}{name}"'))
    assert plant.compiled == (name == "slope")
    for action, cause, given, step in (
        (1.0, "ValueError (too hot) at f.py, line 11", "y=2.02, u=1, rate=3", 20),
        (-1.0, "IndexError (index 2 is out", "y=-2.03, u=-1, rate=3", 21),
        (-4.0, "ValueError (math domain error) at f.py, line 12", "y=0.02, u=-4, rate=3", 1),
    ):
        text = message(run, plant, steady(plant, action), [5])
        assert f"raised {cause}" in text and f"when {name} was given {given}" in text
        assert f"step {step} of the episode with seed 5" in text


def test_a_measure_that_gives_nan_stops_a_simulated_rig_too(described):
    path = described(f'{FUNCTION}slow"\nmeasure = "f.py:sensor"')
    rig = Stepper(read_rig(path), path, seed=3)
    rig.reset()
    text = message(lambda: [rig.step([1.0], [0.0]) for _ in range(99)])
    assert "returned nan for y, when sensor was given y=1.52, in step 60 of" in text


def test_a_hidden_state_that_runs_away_is_named(described):
    matrices = "a = [[-1, 0], [0, 100]]\nb = [[1], [0]]\nc = [[1, 0]]\nstates = { y = 0, z = 1 }"
    plant = open_plant(described(matrices))
    text = message(run, plant, steady(plant, 0.0), [0])
    assert f"z={math.exp(240):.6g} when its states were y=0, z={math.exp(230):.6g}" in text
    assert "step 24 of" in text


def test_equations_too_quick_for_their_step_are_refused_with_substeps_that_work(described):
    dynamics = 'states = ["y"]\nfunction = "f.py:quick"'
    (advice,) = re.findall(
        r"diverge from y=0, .* set (substeps = \d+)", message(open_plant, described(dynamics))
    )
    plant = open_plant(described(f"{dynamics}\n{advice}"))
    assert run(plant, steady(plant, 2.0), [0], horizon=5).steps == 5


def test_a_fault_under_stress_ends_the_margin_and_not_the_command():
    def step(data, state, action, out):
        out[0], out[1], out[2] = 0.0, 0.0, math.sqrt(2.05 - action[0])
        return RUNNING

    plant = replace(open_plant("pendulum"), horizon=2, step=Kernel(Callback(step), memory=4))
    assert margins_of(plant, steady(plant, 1.0), 0).gain[1] == pytest.approx(2)
