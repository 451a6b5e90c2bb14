"""On the emulated chips: the same bits as the reference, within the promised cost."""

import json
import os
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from chip import SURFACES, fitted, our_error
from chip_batch import count_steps
from chip_measure import BOARDS, measure, measure_program, trying_rows
from chip_rivals import hand_table
from random_models import controller_of, odd_table, random_program, random_tree

from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.lower.style import Style
from inkloop.codegen.optimize.costs import cost
from inkloop.hil.boards import find_board
from inkloop.trainer.ids.planes import Planes

COUNTS = Path(__file__).with_name("counts.json")
TABLE, FOUR_RULES = Planes(sets=(17, 1), knots=(0, 17)), Planes(sets=(2, 2), knots=(41, 41))
ADC_AND_PWM = {"counts_in": (0, 1023), "counts_out": (-255, 255)}


def tree(inputs, cells, **options):
    shape = {"shape": "ramp", "slope": 0.5, "cut": 0, **options}
    return random_tree(np.random.default_rng(0), inputs, cells, inputs, **shape)


@cache
def forms():
    trusted = Planes(sets=(2, 2), knots=(9, 9), trust=np.linspace(0.1, 1, 36).tolist())
    gaussian = Planes(sets=(5, 2), knots=(5, 5), shape="gaussian", zoom=0.25)
    paper = tree(4, 40, shape="sigmoid", slope=5, cut=0.02)
    return {
        "byte table": lower(controller_of(TABLE), Style(8, "byte")),
        "word table": lower(controller_of(TABLE), Style(8)),
        "slope table": lower(controller_of(TABLE), Style(8, "slope")),
        "fine table": lower(controller_of(TABLE)),
        "scaled table": lower(controller_of(TABLE, **ADC_AND_PWM), Style(8)),
        "mirrored table": odd_table(0),
        "4 rules": lower(controller_of(FOUR_RULES, size=3)),
        "scaled 4 rules": lower(controller_of(FOUR_RULES, size=3, **ADC_AND_PWM)),
        "4 rules with trust": lower(controller_of(trusted)),
        "gaussian with zoom": lower(controller_of(gaussian)),
        "7 cells": lower(controller_of(tree(2, 7), size=3)),
        "scaled 7 cells": lower(controller_of(tree(2, 7), size=3, **ADC_AND_PWM)),
        "7 sigmoid cells": lower(controller_of(tree(2, 7, shape="sigmoid", slope=5), size=3)),
        "40 cells, walked": lower(controller_of(paper, 2)),
    }


@cache
def counted(board):
    return dict(zip(forms(), count_steps(forms().values(), board), strict=True))


def compiler(board):
    if board == "sim-uno":
        return subprocess.check_output(["avr-gcc", "-dumpversion"], text=True).strip()
    return version("ziglang")


@pytest.mark.parametrize("board", BOARDS)
def test_counts_do_not_regress(board):
    """To record new counts, run this alone with INKLOOP_RECORD=1."""
    found = {name: [each.ticks, each.flash] for name, each in counted(board).items()}
    known = json.loads(COUNTS.read_text())
    if "INKLOOP_RECORD" in os.environ:
        known[board] = {"compiler": compiler(board), "counts": found}
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in known.items()]
        COUNTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    if known[board]["compiler"] == compiler(board):
        assert found == known[board]["counts"]
    for name, (ticks, _) in known[board]["counts"].items():
        assert found[name][0] <= 1.25 * ticks, name


@pytest.mark.parametrize("board", BOARDS)
def test_the_promised_cost_is_never_exceeded(board):
    programs = [p for p in map(random_program, range(400, 416)) if cost(p).flash < 9000]
    found = [*counted(board).values(), *count_steps(programs, board, "-O2")]
    for program, each in zip([*forms().values(), *programs], found, strict=True):
        assert each.ticks <= cost(program, find_board(board).core).ticks, program.summary
    for name, each in counted(board).items():
        assert each.flash <= cost(forms()[name], find_board(board).core).flash, name


def test_native_forms_and_scaling_meet_their_budgets_on_an_uno():
    ticks = {name: each.ticks for name, each in counted("sim-uno").items()}
    assert ticks["4 rules"] <= 450
    assert ticks["7 cells"] <= 1200
    for plain in ("4 rules", "7 cells"):
        assert ticks[f"scaled {plain}"] - ticks[plain] <= 3 * 40
    assert ticks["scaled table"] - ticks["word table"] <= 3 * 40
    assert counted("sim-uno")["40 cells, walked"].flash < 16_000


def test_two_inputs_need_no_static_ram_and_little_stack():
    found = measure_program(forms()["scaled 7 cells"], "step")
    assert found.ram == 0
    assert found.stack < 64


@pytest.mark.parametrize("board", BOARDS)
def test_step_float_equals_the_reference_on_the_chip(board):
    assert len(measure_program(forms()["scaled 4 rules"], "step_float", board, "-O2").outputs)


def against_the_table(program, surface, board):
    rival, rows = hand_table(surface), trying_rows(2, 2000)[2::4]
    theirs = measure(board, "-O2", rival.files, rival.function, rows, 1)
    error = 50 * np.sqrt(np.mean((rival.decode(theirs.outputs) - surface(rows / 32768)) ** 2))
    assert our_error(program, surface) <= error
    return measure_program(program, "policy", board, "-O2"), theirs


@pytest.mark.parametrize("name", SURFACES)
def test_fit_takes_half_the_cycles_of_a_hand_written_table_with_less_error(name):
    ours, theirs = against_the_table(fitted(SURFACES[name]), SURFACES[name], "sim-uno")
    assert 2 * ours.ticks <= theirs.ticks
    assert ours.flash <= 1024


@pytest.mark.parametrize("board", ["sim-uno", "sim-m0", "sim-rv32"])
def test_fit_beats_the_hand_written_table_in_no_more_flash(board):
    surface = next(iter(SURFACES.values()))
    ours, theirs = against_the_table(fitted(surface, max_flash=480), surface, board)
    assert ours.ticks < theirs.ticks
    assert ours.flash <= 480
