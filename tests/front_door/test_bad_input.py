import json
from pathlib import Path

import pytest

import inkloop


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
        (["pendulum", "--seed", "-1"], ["seed"]),
        (["pendulum", "--option", "speed"], ["NAME=VALUE"]),
    ],
)
def test_train_names_the_cause_and_leaves_the_old_model(cli, arguments, words):
    Path("m.json").write_text("old")
    refused(cli("train", *arguments, "-o", "m.json"), *words)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("m.json", "old")]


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
        (lambda text: edited(text, lambda m: m.update(format=2)), "upgrade"),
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
