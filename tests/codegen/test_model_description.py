"""Nothing stale is used: not a description, a model's values, or a module that a plant imports."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from application_support import DYNAMICS, FAN
from stored_models import MODELS

import inkloop
from inkloop import InkloopError
from inkloop.hil.boards import find_board
from inkloop.hil.target import open_target
from inkloop.trainer.plants import open_plant
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rigs.writing import rig_text
from inkloop.trainer.rollout import trace

RIG, MODEL = Path("lab/rigs/fan.toml"), Path("lab/models/fan.json")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    (folder / RIG).parent.mkdir(parents=True)
    (folder / RIG).write_text(FAN + DYNAMICS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder / "lab")
        inkloop.train("rigs/fan.toml", "models/fan.json", steps=1_000_000, workers=1)
    return folder / "lab"


@pytest.fixture(autouse=True)
def in_the_folder_above_a_moved_lab(lab, tmp_path, monkeypatch):
    shutil.copytree(lab, tmp_path / "lab")
    monkeypatch.chdir(tmp_path)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def shipping(model=MODEL):
    yield lambda: inkloop.export(model, "out")
    yield lambda: inkloop.flash(model, "sim-uno", firmware="app", upload=False)
    yield lambda: inkloop.run(model, "sim-uno", seconds=1)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("pwm = 9", "pwm = 5", "have changed since"),
        ("counts = [-255, 255]", "counts = [255, -255]", "and the model differ in .* of drive"),
        ("period = 0.02", "period = 0.01", "and the model differ in their periods"),
        ("[0.3, 1]", "[3, 1]", "have changed since"),
    ],
)
def test_nothing_ships_once_the_description_has_changed(old, new, said):
    edit(RIG, old, new)
    for ship in shipping():
        with pytest.raises(
            InkloopError, match=r"lab/rigs/fan\.toml (have changed|and the model differ)"
        ):
            ship()
    assert not Path("out").exists()


def test_naming_the_changed_description_accepts_new_pins_but_not_a_new_polarity():
    edit(RIG, "pwm = 9", "pwm = 5")
    assert inkloop.export(MODEL, "out", plant=RIG).files
    edit(RIG, "counts = [-255, 255]", "counts = [255, -255]")
    for use in (lambda: inkloop.export(MODEL, "out", plant=RIG), lambda: inkloop.eval(MODEL)):
        with pytest.raises(InkloopError, match="counts or safe value of drive; train again"):
            use()


def test_a_description_is_known_by_its_content_and_not_by_its_name():
    edit(RIG, "period = 0.02", "# a comment\nperiod = 2e-2")
    RIG.rename(RIG.with_name("renamed.toml"))
    inkloop.init("rigs/fan.toml")  # Another rig, at the path that was typed.
    assert inkloop.eval(MODEL, episodes=2, margins=False).plant == "lab/rigs/renamed.toml"
    assert inkloop.export(MODEL, "out").files


def test_a_released_model_finds_its_description_from_another_folder():
    (stored,) = (path for path in MODELS if path.stem == "chain-motor")
    model, rig = shutil.copy(stored, "lab/models"), Path("lab/motor.toml")
    rig.write_text(rig_text(Rig.model_validate(json.loads(stored.read_text())["origin"]["rig"])))
    assert inkloop.export(model, "out").files
    edit(rig, "pwm = 9", "pwm = 5")
    for ship in shipping(model):
        with pytest.raises(InkloopError, match=r"lab/motor\.toml have changed since"):
            ship()


def test_a_released_model_finds_its_description_from_a_folder_above():
    (stored,) = (path for path in MODELS if path.stem == "chain-motor")
    origin = json.loads(stored.read_text())["origin"]
    (rig := Path("lab", origin["plant"])).parent.mkdir(exist_ok=True)
    rig.write_text(rig_text(Rig.model_validate(origin["rig"])).replace("pwm = 9", "pwm = 5"))
    Path("lab/models/old").mkdir()
    with pytest.raises(InkloopError, match="have changed since"):
        inkloop.export(shutil.copy(stored, "lab/models/old"), "out")


def test_the_pins_are_announced_when_the_description_is_lost():
    RIG.unlink()
    said = []
    open_target(MODEL).announce(said.append)
    assert "was not found" in str(said[0]) and "drive on 9 and 8" in str(said[0])


def test_an_edit_to_the_equations_is_a_change_to_the_description():
    RIG.write_text(FAN + '[dynamics]\nfunction = "f.py:f"\nstates = ["speed"]\n')
    code = RIG.with_name("f.py")
    code.write_text("def f(speed, drive):\n    return (1.1 * drive - speed) / 0.3")
    inkloop.train(RIG, MODEL, steps=100_000, workers=1)
    assert inkloop.export(MODEL, "out").files
    edit(code, "1.1", "-1.1")
    with pytest.raises(InkloopError, match=r"f\.py have changed since"):
        inkloop.export(MODEL, "out")


def test_a_report_keeps_its_scores_under_another_path_and_scores_an_edited_plant_again():
    kept = inkloop.load(MODEL).model.origin.scores.return_mean
    copy = shutil.copy(RIG, "copy.toml")
    assert inkloop.report(MODEL, "r.html", plant=copy).return_mean == kept
    edit(RIG, "[1.1]", "[-1.1]")
    again = inkloop.report(MODEL, "r.html")
    assert again.return_mean < kept and "has changed since" in again.notes[0]


@pytest.mark.parametrize("source", [MODEL, MODELS[1]], ids=["new", "released"])
def test_a_model_with_edited_values_is_refused_until_it_is_compiled(cli, source):
    content = json.loads(source.read_text())
    content["values"] = np.zeros_like(content["values"]).tolist()
    Path("edited.json").write_text(json.dumps(content))
    for command in ("explain", "eval", "export -o out", "hil", "report -o r.html"):
        result = cli(*command.split(), "edited.json")
        assert (result.exit_code, "run compile" in result.stderr) == (2, True)
    assert "has been edited" in cli("compile", source, "-o", "edited.json").stderr
    inkloop.compile("edited.json", "edited.json")
    assert not inkloop.load("edited.json").step(np.full((5, 1), 0.1)).any()


def test_the_agent_of_a_fitted_model_holds_the_plants_pins_safe():
    count = len(open_plant(str(RIG)).chain.features)
    rows = np.random.default_rng(0).uniform(-9, 9, (50, count))
    inkloop.fit((rows, rows[:, 0]), "fitted.json", plant=RIG)
    RIG.unlink()
    files = open_target("fitted.json").project("agent", find_board("uno"))
    assert "analogWrite(9," in files["src/pins.cpp"]


def first_reading(name):
    plant = open_plant(name)
    kernel = inkloop.load(MODEL)._reference.kernel
    return round(trace(plant, kernel, [0], horizon=1).readings[0, 0]), plant.fingerprint


def test_a_module_that_equations_import_is_read_afresh(monkeypatch):
    equations = '[dynamics]\nfunction = "f.py:f"\nmeasure = "f.py:g"\nstates = ["x"]\n'
    for folder, level in (("a", 10), ("b", 20)):
        Path(folder).mkdir()
        Path(folder, "r.toml").write_text(FAN + equations)
        Path(folder, "f.py").write_text("from helper import g\ndef f(x):\n    return -x")
        Path(folder, "helper.py").write_text(f"def g():\n    return {level}.0")
    # As a notebook might have, and with bytecode whose time and size still match after the edit.
    monkeypatch.syspath_prepend("a")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    __import__("helper")
    before, other = first_reading("a/r.toml"), first_reading("b/r.toml")
    status = (helper := Path("a/helper.py")).stat()
    edit(helper, "10", "30")
    os.utime(helper, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = first_reading("a/r.toml")
    assert (before[0], other[0], after[0]) == (10, 20, 30) and before[1] != after[1]


def test_an_edited_gymnasium_module_is_read_afresh(monkeypatch):
    module = Path("my_envs.py")
    module.write_text(
        "import gymnasium\n"
        "gymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:PendulumEnv', "
        "max_episode_steps=11)"
    )
    monkeypatch.syspath_prepend(".")
    before = open_plant("gym:my_envs:Mine-v0")
    edit(module, "11", "22")
    after = open_plant("gym:my_envs:Mine-v0")
    assert (before.horizon, after.horizon) == (11, 22) and before.fingerprint != after.fingerprint
