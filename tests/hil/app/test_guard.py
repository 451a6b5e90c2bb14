"""Broken rigs on sim-uno, under the model's guard and under the stall check alone."""

import re
from contextlib import contextmanager

import pytest
from application_support import connected, described, running
from guarded_models import guarded_model, rig_path
from hil_support import altered

import inkloop

each_check = pytest.mark.parametrize("guard", ["true", "false"], ids=["guard", "stall check"])
PINS = '[pins]\ntemperature = "A0"\nheater = 3\n'


@contextmanager
def wired(folder, name, guard, *changes):
    """`changes` make the real rig differ from the description."""
    text = rig_path(name).read_text()
    text += PINS * ("[pins]" not in text) + f"[firmware]\ncutoff = 12\nguard = {guard}\n"
    plant = described(folder, text)
    bench = described(folder, text.replace(*changes) if changes else text, "bench.toml")
    with connected(guarded_model(name), "app", bench, plant) as both:
        yield both


def settled(rig, chip, seconds, **set_points):
    for name, value in set_points.items():
        chip.set_point(name, value)
    assert rig.levels[12] <= 0
    chip.arm()
    rig.wait(seconds)
    assert (chip.read().fault, rig.levels[12]) == (None, 255)


def stopped(rig, chip, seconds, name):
    """The state once it has tripped, and how far the true value goes, also a little after."""
    values = []
    while len(values) < 40 and chip.read().armed:
        rig.wait(seconds / 40)
        values.append(rig.readings[name])
    for _ in range(5):
        rig.wait(seconds / 40)
        values.append(rig.readings[name])
    now = chip.read()
    assert (now.armed, rig.levels[12], set(now.outputs.values())) == (False, 0, {0})
    return now, max(map(abs, values))


@each_check
def test_a_heater_with_a_frozen_sensor_or_a_shorted_transistor(tmp_path, guard):
    with wired(tmp_path, "small_heater", guard) as (rig, chip):
        settled(rig, chip, 20, temperature=45)
        rig.force("temperature", 43)
        now, peak = stopped(rig, chip, 60, "temperature")
        assert now.fault == "stall" and "frozen" in now.problem and peak < 90
        rig.force("temperature", None)
        rig.restore()
        rig.wait(0.3)
        settled(rig, chip, 20, temperature=45)
        rig.stick("heater", 100)
        now, peak = stopped(rig, chip, 60, "temperature")
        assert now.fault == "runaway" and "stuck on" in now.problem
        assert rig.readings["temperature"] < peak - 5  # only the cut-off can have cooled it


@each_check
def test_a_hot_end_whose_sensor_falls_out_stays_inside_valid(tmp_path, guard):
    with wired(tmp_path, "fast_hot_end", guard) as (rig, chip):
        settled(rig, chip, 20, temperature=200)
        rig.force("temperature", 25)
        now, peak = stopped(rig, chip, 10, "temperature")
        assert now.problem.startswith("temperature does not follow heater") and peak < 230


@each_check
def test_of_two_heaters_the_broken_one_is_named(tmp_path, guard):
    with wired(tmp_path, "two_heaters", guard) as (rig, chip):
        settled(rig, chip, 30, bed=50, nozzle=180)
        rig.force("nozzle", 25)
        now, peak = stopped(rig, chip, 40, "nozzle")
        assert now.problem.startswith("nozzle ") and peak < 260


@each_check
def test_a_reversed_speed_loop_does_not_run_away(tmp_path, guard):
    with wired(tmp_path, "conveyor", guard, "[0.2]", "[-0.2]") as (rig, chip):
        chip.set_point("speed", 2)
        chip.arm()
        now, turns = stopped(rig, chip, 1, "position")
        assert now.fault == "stall" and turns < (6 if guard == "true" else 20)


@each_check
def test_a_dead_encoder_near_its_target_does_not_let_the_shaft_spin(tmp_path, guard):
    with wired(tmp_path, "motor", guard) as (rig, chip):
        settled(rig, chip, 1, position=0.1)
        rig.force("position", 0.097)
        now, turns = stopped(rig, chip, 6, "position")
        assert now.fault == "stall" and turns < (3 if guard == "true" else 8)


def test_a_first_recording_stops_for_a_dead_sensor_whichever_output_moves_it(tmp_path):
    bench = rig_path("two_heaters")
    text = re.sub(r"(?s)\[\[dynamics.*(?=\[pins)", "[firmware]\nstall = 5\n", bench.read_text())
    path, log = described(tmp_path, text), tmp_path / "log.csv"
    options = {"seconds": 25, "excite": {"nozzle_heater": (60, 60)}, "hold": 10}
    with running(path, "record", bench) as rig:
        assert inkloop.record(path, log, port=rig.port, **options).passed
        rig.force("nozzle", 25)
        assert inkloop.record(path, log, port=rig.port, **options).fault == "stall"


def test_a_gentle_first_recording_of_a_dead_sensor_does_not_pass(tmp_path):
    bench = rig_path("small_heater")
    text = re.sub(r"(?s)\[dynamics.*(?=\[pins)", "[firmware]\nstall = 2\n", bench.read_text())
    path, options = described(tmp_path, text), {"seconds": 5, "excite": {"heater": (0, 10)}}
    with running(path, "record", bench) as rig:
        rig.force("temperature", 25)
        result = inkloop.record(path, tmp_path / "log.csv", port=rig.port, **options)
    assert not result.passed and result.problem.startswith("temperature never changed")


def test_a_recording_under_a_controller_is_guarded_and_its_rows_match(tmp_path):
    model, path = guarded_model("conveyor"), rig_path("conveyor")
    options = {"seconds": 2, "excite": {"drive": (-80, 80)}, "plant": path}
    with running(model, "record", path, plant=path) as rig:
        assert inkloop.record(model, tmp_path / "a.csv", port=rig.port, **options).passed
        rig.stick("drive", 200)
        result = inkloop.record(model, tmp_path / "b.csv", port=rig.port, **options)
    assert (result.fault, result.mismatches) == ("stall", 0) and result.steps < 50


@pytest.mark.parametrize("board", ["sim-uno", "sim-m0"])
def test_hil_checks_the_guard_and_times_it(board):
    result = inkloop.hil(guarded_model("small_heater"), board, checks=["guard"])
    assert result.passed and result.vectors >= 600
    assert 30 < result.worst_guard_cycles <= 300


def test_hil_finds_a_guard_that_is_off_by_one_count():
    def off_by_one(text):
        return re.sub(r"(state->drive_\d+ = )", r"\g<1>1 + ", text, count=1)

    model = guarded_model("small_heater")
    with altered(model, "include/model.h", off_by_one) as board:
        result = inkloop.hil(model, port=board.port, vectors=600, sweep=0)
    assert [check.name for check in result.checks if check.mismatches] == ["guard"]


def test_a_cut_off_pin_cannot_be_another_signals(tmp_path):
    path = described(tmp_path, rig_path("small_heater").read_text() + "[firmware]\ncutoff = 3\n")
    with pytest.raises(inkloop.InkloopError, match=r"cutoff.*pin 3 is used twice"):
        inkloop.flash(path, "sim-uno", firmware="record")
