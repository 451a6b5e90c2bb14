import json
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from stored_models import MODELS

import inkloop
from inkloop.codegen.ir.program import Program
from inkloop.reports.layout import rule_lines


def refused(done, *words):
    errors = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert (done.exit_code, len(errors)) == (2, 1), done.output
    assert all(word in errors[0] for word in words), errors


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["pendulm"], ["unknown plant", "did you mean pendulum"]),
        (["pendulum:length=2"], ["no options"]),
        (["gym:CartPol-v1"], ["CartPole"]),
        (["gym:no_such_module:Env-v0"], ["no_such_module"]),
        (["gym:FrozenLake-v1"], ["Discrete", "Box"]),
        (["gym:gym_envs:SeesDict-v0"], ["Dict", "FlattenObservation"]),
        (["gym:gym_envs:SeesImage-v0"], ["192 observations", "32"]),
        (["gym:gym_envs:ActsMulti-v0"], ["MultiDiscrete"]),
        (["gym:gym_envs:ActsFreely-v0"], ["finite bounds"]),
        (["gym:gym_envs:Raises-v0"], ["solver gave up", "observation_0="]),
        (["pendulum", "--policy", "tree"], ["politree"]),
        (["pendulum", "--learner", "ppo"], ["auto", "rlids"]),
        (["pendulum", "--policy", "politree", "--learner", "rlids"], ["one policy family"]),
        (["pendulum", "--max-rules", "1"], ["--max-rules", "2"]),
        (["pendulum", "--max-cells", "3"], ["no cells"]),
        (["pendulum", "--steps", "0"], ["steps", "at least 1"]),
        (["pendulum", "--seconds", "nan"], ["seconds"]),
        (["pendulum", "--workers", "100000"], ["workers", "from 1 to"]),
        (["pendulum", "--seed", "-1"], ["seed"]),
        (["pendulum", "--option", "speed"], ["NAME=VALUE"]),
    ],
)
def test_train_names_the_cause_and_leaves_the_old_model(cli, model_file, arguments, words):
    Path("m.json").write_text(old := model_file.read_text())
    refused(cli("train", *arguments, "-o", "m.json"), *words)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("m.json", old)]


def test_an_output_that_cannot_be_written_is_refused_before_training(cli):
    Path("file").touch()
    done = cli("train", "pendulum", "-o", "file/m.json")
    refused(done, "cannot write")
    assert "surveying" not in done.stderr


def edited(text, change):
    content = json.loads(text)
    change(content)
    return json.dumps(content)


def overflowing(model):
    ops = model["program"]["policy"]["ops"]
    ops.append(["add", "sum", [0, 1]])


@pytest.mark.parametrize(
    ("damage", "word"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "not a model"),
        (lambda text: "[1, 2]", "not a model"),
        (lambda text: "[" * 100_000, "not a model"),
        (lambda text: " " * 2**24 + text, "16 MB"),
        (lambda text: edited(text, lambda m: m.update(values=[[]] * 10**6)), "1,500,000 items"),
        (lambda text: edited(text, lambda m: m.update(values=[{"": 0}] * 10**5)), "100,000 keys"),
        (
            lambda text: text.replace('"facts": {}', '"facts": ' + '{"": ' * 400 + "0" + "}" * 400),
            "depth",
        ),
        (lambda text: edited(text, overflowing), "overflow proof fails at policy operation"),
        (lambda text: edited(text, lambda m: m["values"][0].__setitem__(0, 1e308)), "values.0.0"),
        (lambda text: edited(text, lambda m: m["chain"].update(period=9)), "periods"),
        (lambda text: edited(text, lambda m: m.update(format=99)), "upgrade"),
        (lambda text: edited(text, lambda m: m.update(hash="00000000")), "hashes to"),
        (lambda text: edited(text, lambda m: m["values"].pop()), "rows"),
        (lambda text: edited(text, lambda m: m.pop("program")), "program"),
        (lambda text: edited(text, lambda m: m["chain"]["inputs"][0].update(low=-9)), "signals"),
    ],
)
@pytest.mark.parametrize("command", [["eval"], ["export", "-o", "out"]])
def test_a_damaged_model_is_refused_by_name(cli, pendulum_file, damage, word, command):
    Path("m.json").write_text(damage(pendulum_file.read_text()))
    refused(cli(*command, "m.json"), "m.json", word)
    assert not Path("out").exists()


def test_a_model_saved_by_a_windows_editor_opens(tmp_path, pendulum_file):
    copy = tmp_path / "m.json"
    copy.write_text(pendulum_file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert inkloop.load(copy).model == inkloop.load(pendulum_file).model


def test_a_model_cannot_make_eval_import_a_module(cli, pendulum_file, monkeypatch):
    Path("planted.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(".")
    change = lambda m: m["origin"].update(plant="gym:planted:Env-v0")  # noqa: E731
    Path("m.json").write_text(edited(pendulum_file.read_text(), change))
    refused(cli("eval", "m.json"), "--plant gym:planted:Env-v0")
    assert not Path("ran").exists()


def test_a_plant_of_another_shape_is_refused(cli, pendulum_file):
    refused(cli("eval", pendulum_file, "--plant", "khepera"), "2 outputs")


@pytest.mark.parametrize("name", ["rig.toml", "log.csv", "plant.py", "Sketch.INO"])
def test_a_model_never_takes_the_place_of_a_users_source(cli, pendulum_file, name):
    Path(name).write_text("mine")
    refused(cli("train", "pendulum", "-o", name), name, ".json")
    refused(cli("compile", pendulum_file, "-o", name), name, ".json")
    assert Path(name).read_text() == "mine"


def test_a_file_without_end_is_refused(cli, pendulum_file):
    refused(cli("explain", "/dev/zero"), "16 MB")
    refused(cli("report", pendulum_file, "-o", "r.html", "--hil", "/dev/zero"), "1 MB")


def test_a_terminal_that_lacks_a_character_gets_an_escape(spawn, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    child = spawn("init", "温.toml")
    assert "wrote \\u6e29.toml" in child.communicate()[0] and child.returncode == 0


def test_a_reader_that_stops_early_causes_no_message(spawn, pendulum_file, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "")
    child = spawn("explain", pendulum_file)
    child.stdout.close()
    assert child.stderr.read() == ""
    child.stdout = None


ODD = [0, -1, 2**31, 10**400, 1e-300, 1e29, 1e308, "", "*/\n", "\ud800", None, True, [], {}, [[]]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_any_change_to_a_model_gives_a_result_or_a_one_line_refusal(path, tmp_path):
    rng, copy, opened = random.Random(path.stem), tmp_path / "m.json", 0
    for _ in range(24):
        node = model = json.loads(path.read_text())
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (node[key] and isinstance(node[key], dict | list) and rng.random() < 0.9):
                break
            node = node[key]
        nearby = [node[key] + 1, -node[key]] * 6 if type(node[key]) in (int, float) else []
        node[key] = rng.choice([*ODD, *nearby])
        with suppress(KeyError, TypeError, ValueError):  # Make the file consistent, if it can be.
            model["program"] |= {key: model["chain"][key] for key in ("inputs", "outputs")}
            model["hash"] = Program.model_validate(model["program"]).hash
        copy.write_text(json.dumps(model))
        try:
            controller = inkloop.load(copy)
            opened += 1
            assert np.isfinite(controller.step([1e9] * len(controller.inputs))).all()
            inkloop.export(controller.model, tmp_path / "out", format="arduino")
            assert "\nRules" in list(rule_lines(inkloop.explain(controller.model).base))
        except inkloop.InkloopError as error:
            assert str(error).isprintable() and len(str(error)) < 800
    assert 0 < opened < 24
