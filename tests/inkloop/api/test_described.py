"""Training on a description, judged by SciPy, and what the commands do with its verdict."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

import inkloop
from inkloop import InkloopError
from inkloop.trainer.learners.laws import following_models
from inkloop.trainer.learners.selection import Result
from inkloop.trainer.plants import open_plant

BATH = """
period = {period}
[inputs.level]
unit = "C"
range = [{low}, {high}]
counts = [0, 1023]
rest = {rest}
[outputs.heater]
range = [0, 100]
counts = [0, 255]
delay = {delay}
[set_points.level]
range = [{least}, {most}]
[dynamics.transfer]
numerator = [{gain}]
denominator = [90000, 1000, 1]
[pins]
level = "A0"
heater = 3
"""


def bath(path, period=5, scale=1, offset=0, most=55, delay=60, more=""):
    levels = {"low": 0, "high": 128, "rest": 20, "least": 30, "most": most}
    levels = {name: offset + scale * value for name, value in levels.items()}
    text = BATH.format(period=period, gain=0.7 * scale, delay=delay, **levels)
    Path(path).write_text(text + more)
    return path


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bath")
    return inkloop.train(bath(folder / "bath.toml"), folder / "bath.json", workers=1)


def heated(model, period, target):
    """The true temperatures of a bath with a fifth more gain than was described."""
    controller = inkloop.load(model)
    controller.set_point("level", target)
    a, b, c, *_ = signal.cont2discrete(signal.tf2ss([0.84], [90000, 1000, 1]), 5)
    state, drives, seen = np.zeros(2), [0.0] * 12, []
    for _ in range(1600):
        seen.append(20 + float(c[0] @ state))
        drives.append(controller.step(np.full((round(5 / period), 1), seen[-1])).mean())
        state = a @ state + b[:, 0] * drives.pop(0)
    return np.array(seen)


def test_a_pass_holds_the_rig_and_is_no_worse_than_the_pid(good):
    assert good.goal_met and good.control.program.cost <= 1.02 * good.control.pid.cost
    assert np.abs(heated(good.model, 5, 45)[-500:] - 45).max() < 0.3


@pytest.mark.parametrize("delay", [0, 60])
def test_a_restart_at_the_set_point_does_not_drive_the_rig_away(tmp_path, delay):
    """A bath that is a little too cool must be heated."""
    trained = inkloop.train(bath(tmp_path / "r.toml", delay=delay), workers=1)
    controller = inkloop.load(trained.model)
    controller.set_point("level", 55)
    assert controller.step(np.full((3, 1), 54.5)).min() > 0


def test_a_fast_period_changes_neither_the_control_nor_the_work(good, tmp_path):
    fast = inkloop.train(bath(tmp_path / "fast.toml", period=0.01), workers=1)
    errors = [np.abs(heated(r.model, t, 45) - 45).mean() for r, t in ((good, 5), (fast, 0.01))]
    assert fast.goal_met and fast.steps < 2 * good.steps
    assert errors[1] == pytest.approx(errors[0], rel=0.1)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1000, 0), (1, 1e7)])
def test_units_and_offsets_do_not_matter(good, tmp_path, scale, offset):
    other = inkloop.train(bath(tmp_path / "r.toml", scale=scale, offset=offset), workers=1)
    assert other.goal_met
    assert other.control.program.cost == pytest.approx(good.control.program.cost, rel=0.08)


def test_a_narrow_range_of_set_points_is_held_too(tmp_path):
    narrow = inkloop.train(bath(tmp_path / "r.toml", most=30.3), workers=1)
    assert narrow.goal_met and np.abs(heated(narrow.model, 5, 30)[-500:] - 30).max() < 0.3


def test_every_command_gives_the_same_verdict(good, cli):
    rig, row = good.plant, f"{good.control.program.cost:.4g}"
    assert inkloop.eval(good.path).control == good.control
    (run,) = inkloop.sweep(rig, seeds=1, workers=1).runs
    assert (run.goal_met, run.success_rate) == (True, good.success_rate)
    inkloop.report(good.path, "r.html")
    shown = cli("eval", good.path)
    for text in (shown.stdout, Path("r.html").read_text("utf-8")):
        assert row in text and "holds level within ±0.5 C" in text
    assert shown.exit_code == 0


def test_a_miss_replaces_nothing_and_ships_only_by_force(good, cli):
    Path("m.json").write_bytes(before := good.path.read_bytes())
    done = cli("train", bath("hot.toml", most=110), "-o", "m.json", "--workers", 1)
    assert done.exit_code == 1 and "are out of reach" in done.stdout
    assert "--steps" not in done.stdout and Path("m.json").read_bytes() == before
    missed = "m.missed.json"
    assert cli("eval", missed, "--no-margins").exit_code == 1
    inkloop.compile(missed, "again.json")
    for model in (missed, "again.json"):
        for ship in (
            lambda m: inkloop.export(m, "out"),
            lambda m: inkloop.flash(m, "sim-uno", firmware="app", upload=False),
            lambda m: inkloop.run(m, "sim-uno", seconds=1),
        ):
            with pytest.raises(InkloopError, match=r"out of reach.*--force"):
                ship(model)
    assert not Path("out").exists()
    assert json.loads(cli("export", missed, "-o", "out", "--force", "--json").stdout)["files"]


def test_an_output_that_slews_slowly_follows_no_model(good, tmp_path):
    path = bath(tmp_path / "r.toml")
    path.write_text(path.read_text().replace("delay =", "slew = 0.1\ndelay ="))
    fast, slow = (open_plant(str(rig)).problem for rig in (good.plant, path))
    assert following_models(fast, 2) and not following_models(slow, 2)


def test_a_limit_on_rules_that_the_pid_would_pass_is_refused(good):
    with pytest.raises(InkloopError, match="has 4; raise it"):
        inkloop.train(good.plant, max_rules=3)


def test_a_controller_that_passes_limits_loses_to_one_that_only_misses():
    crashing, idle = Result(None, 0.0, 0.1, 0.3), Result(None, 0.0, 3.0, 0.0)
    assert idle.beats(crashing, 0.03) and not crashing.beats(idle, 0.0)


def test_a_plant_that_its_drive_does_not_move_misses(tmp_path):
    path = bath(tmp_path / "r.toml")
    path.write_text(path.read_text().replace("[0.7]", "[0.0]"))
    assert re.search("can move it|out of reach", inkloop.train(path, workers=1).miss)


def test_an_interrupted_training_does_not_ship(tmp_path):
    def interrupt(status):
        if "reference model" in str(status):
            raise KeyboardInterrupt

    cut = inkloop.train(bath(tmp_path / "r.toml"), workers=1, progress=interrupt)
    with pytest.raises(InkloopError, match="--force"):
        inkloop.export(cut.model, tmp_path / "out")
