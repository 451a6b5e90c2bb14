"""The manual's commands and snippets run, and what it names exists."""

import re
import shlex
import shutil
import tomllib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import tomli_w
import typer
from manual import PAGES, ROOT, Reader, blocks
from scipy import signal

import inkloop
from inkloop.cli import commands

EXAMPLES = ROOT / "examples"
COMMANDS = typer.main.get_command(commands())
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def heater_log(clock="time"):
    """What 40 minutes of recording would give. The emulator would take three minutes."""
    rng, times = np.random.default_rng(0), np.arange(2400.0)
    heater = np.r_[np.zeros(20), rng.uniform(0, 80, 24).repeat(100)][:2400]
    rise = signal.lsim(([0.7], [2820, 161, 1]), heater, times, interp=False)[1]
    rows = np.transpose([times, heater, 21 + rise + rng.normal(0, 0.1, 2400)])
    np.savetxt("log.csv", rows, "%.2f", ",", header=f"{clock},heater,temperature", comments="")


def heater_around(piece):
    rig = tomllib.loads((EXAMPLES / "heater.toml").read_text())
    return rig | piece


def your_rig(reader, stack):
    reader.after["record"] = heater_log
    reader.port = stack.enter_context(inkloop.simulate(EXAMPLES / "heater.toml")).port


def firmware(reader, stack):
    your_rig(reader, stack)
    reader.rig = heater_around
    for name in ("rig.toml", "heater.toml"):
        shutil.copy(EXAMPLES / "heater.toml", name)


def identify(reader, stack):
    heater_log("t")
    reader.rig = pendulum_around


def pendulum_around(piece):
    if "features" in piece:
        return tomllib.loads((EXAMPLES / "robot.toml").read_text()) | piece
    if "transfer" in piece["dynamics"]:
        return heater_around(piece)
    signals = {"inputs": {"angle": {"range": [-1, 1]}}, "outputs": {"torque": {"range": [-9, 9]}}}
    equations = {"function": "pendulum.py:swing", "states": {"angle": 0, "rate": 0}}
    return {"period": 0.01, **signals, "dynamics": equations | piece["dynamics"]}


def plants(reader, stack):
    reader.rig = pendulum_around


def fit(reader, stack):
    x = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    y = np.tanh(x @ [2, 1])
    header = "angle,rate,force,x,y,z"
    np.savetxt("log.csv", np.c_[x, y, x, y], "%.4f", ",", header=header, comments="")
    reader.names |= {"x": x, "y": y, "teacher": lambda row: [-row[-2] - 0.3 * row[-1]]}


def regression(reader, stack):
    shutil.copytree(EXAMPLES / "regression", ".", dirs_exist_ok=True)
    reader.port = stack.enter_context(inkloop.emulate("pendulum.json", "sim-uno")).port


def retrained(reader, stack):
    shutil.copy("pendulum.json", "retrained.json")


def python(reader, stack):
    shutil.copy(ROOT / "tests/models/format-1/chain-motor.json", "motor.json")


def guard(reader, stack):
    inkloop.train(EXAMPLES / "heater.toml", "heater.json", steps=300_000, workers=1)


PREPARED = {
    "guard": guard,
    "your-rig": your_rig,
    "firmware": firmware,
    "identify": identify,
    "plants": plants,
    "fit": fit,
    "papers": fit,
    "regression": regression,
    "testing": retrained,
    "python": python,
}


@each_page
def test_a_page_can_be_followed(page, cli, spawn):
    """Each page starts with a trained pendulum.json, and what its function above provides."""
    shutil.copy(EXAMPLES / "regression/pendulum.json", ".")
    reader, name = Reader(cli, spawn), page.parent.name if page.stem == "README" else page.stem
    with ExitStack() as stack:
        if name in PREPARED:
            PREPARED[name](reader, stack)
        reader.follow(page)


def test_the_equations_in_the_manual_simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = blocks(ROOT / "docs/plants.md")
    (piece,) = (tomllib.loads(code) for _, code in shown if "pendulum.py:swing" in code)
    Path("pendulum.py").write_text(next(code for _, code in shown if "def swing" in code))
    Path("rig.toml").write_text(tomli_w.dumps(pendulum_around(piece)))
    assert inkloop.train("rig.toml", steps=300_000, workers=1).learned


def test_a_command_that_fails_fails_its_page(cli, spawn, tmp_path):
    (page := tmp_path / "page.md").write_text("```sh\ninkloop explain missing.json\n```\n")
    with pytest.raises(AssertionError, match=r"missing\.json"):
        Reader(cli, spawn).follow(page)


@each_page
def test_what_a_page_names_exists(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
    spans = re.findall(r"`([^`]+)`", text)
    folders = "inkloop|trainer|codegen|hil|firmware|tests|bench|examples"
    for path in re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.-]+", " ".join(spans)):
        assert (ROOT / path).exists(), path
    for span in spans:
        words = span.removeprefix("inkloop ").split()
        named = COMMANDS.commands.get(words[0])
        if named or re.match(r"--(?!inkloop|junitxml|one-core)", words[0]):
            owners = [named] if named else [COMMANDS, *COMMANDS.commands.values()]
            options = {o for c in owners for p in c.params for o in (*p.opts, *p.secondary_opts)}
            assert set(re.findall(r"--[a-z-]+", span)) <= {*options, "--help"}, span


@pytest.mark.parametrize("name", COMMANDS.commands)
def test_a_commands_example_parses_and_its_function_exists(name):
    command = COMMANDS.commands[name]
    words = shlex.split(command.epilog.removeprefix("Example: "))
    assert words[:2] == ["inkloop", name] and callable(getattr(inkloop, name))
    assert command.make_context(name, words[2:]).params


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text())
    assert set(listed) == {page.name for page in ROOT.glob("docs/*.md")}
