"""Controllers that decide at one step in many, or follow a delayed model, on the chips."""

import math

import pytest
from application_support import (
    DYNAMICS,
    FAN,
    Fan,
    connected,
    described,
    linear_model,
    stays_safe,
    went_safe_at,
)
from hil_support import altered
from random_chains import following

import inkloop
from inkloop.codegen.model import read_model
from inkloop.codegen.optimize.costs import cost
from inkloop.hil.boards import find_board
from inkloop.trainer.rigs.features import signal_chain
from inkloop.trainer.rigs.toml import read_rig

FEATURES = """
[features]
error = { kind = "error", of = "speed", range = [-200, 200] }
total = { kind = "integral", of = "error", range = [-100, 100] }
"""
SLEWED = FAN.replace("counts = [-255, 255]", "counts = [-255, 255]\nslew = 500")


def fan(folder, every, delay=None, text=FAN):
    path = described(folder, text + FEATURES + DYNAMICS)
    chain = signal_chain(read_rig(path), every)
    if delay is None:
        return linear_model(path, [0.2, 0.3], chain)
    share = 1 - math.exp(-chain.interval / Fan.lag)
    chain = following(chain, delay=delay, stiffness=share, gain=share * Fan.gain)
    return linear_model(path, [0.2, 0.3, 2], chain)


@pytest.mark.parametrize("board", ["sim-uno", "sim-m0"])
def test_a_chip_holds_slews_and_delays_as_python_does_within_the_stated_cost(tmp_path, board):
    model = fan(tmp_path, every=3, delay=100, text=SLEWED)
    result = inkloop.hil(model, board, vectors=400, sweep=1000)
    assert result.passed and "closed-loop" in [check.name for check in result.checks]
    assert 0 < result.worst_cycles <= cost(read_model(model).program, find_board(board).core).ticks
    assert 200 < result.ram_bytes < 250


def test_the_sequence_reaches_the_end_of_a_long_delay_line(tmp_path):
    model = read_model(fan(tmp_path, every=12, delay=100))

    def forgetful(text):
        return text.replace("] = (int16_t)shifted", "] = (int16_t)~shifted")

    with altered(model, "include/model.h", forgetful) as running:
        result = inkloop.hil(model, port=running.port, checks=["step-sequence"], vectors=1000)
    assert result.mismatches


def test_the_app_stops_at_once_on_a_bad_reading_between_decisions(tmp_path):
    model, off = fan(tmp_path, every=500), {9: 0}
    with connected(model, "app", tmp_path / "rig.toml") as (rig, chip):
        chip.set_point("speed", 100)
        assert chip.arm().fault is None
        rig.wait(0.2)
        assert rig.levels[9] == pytest.approx(0.2 * 100 / 200 * 255, abs=1.5)
        rig.force("speed", 299)
        broke = rig.seconds
        rig.wait(0.1)
        assert went_safe_at(rig, off) - broke < 0.03
        rig.force("speed", None)
        assert stays_safe(rig, off) and chip.read().fault == "range"


def test_run_brings_the_fan_to_its_set_point_while_it_holds_its_output(tmp_path):
    model, seen = fan(tmp_path, every=4, delay=0), []
    last = inkloop.run(
        model, "sim-uno", set_points={"speed": 80}, seconds=2, watch=lambda _, now: seen.append(now)
    )
    speeds = [now.inputs["speed"] for now in seen if now.armed]
    assert (last.fault, last.steps) == (None, 100)
    assert speeds[-1] == pytest.approx(80, abs=2)
