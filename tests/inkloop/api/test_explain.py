"""What `explain` prints, read back as a person would read it, is what the chip computes."""

import json
import math
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from random_models import plain_chain, random_controller
from scipy.special import expit
from typer.testing import CliRunner

import inkloop
from inkloop.cli import commands
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model, write_model
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.politree.tree import Politree

SETS = {
    "ramp": lambda x, a, b: np.clip((x - a) / (b - a), 0, 1),
    "sigmoid": lambda x, a, b: expit(math.log(9) * (2 * x - a - b) / (b - a)),
    "triangle": lambda x, a, b: np.interp(x, [a, (a + b) / 2, b], [0, 1, 0]),
    "gaussian": lambda x, a, b: 0.5 ** (((2 * x - a - b) / (b - a)) ** 2),
}


def saved(folder, controller, program=None):
    path = folder / "model.json"
    write_model(make_model(controller, program or lower(controller), Origin(learner="test")), path)
    return path


def explained(*arguments, status=0):
    result = CliRunner().invoke(
        commands(), ["explain", *map(str, arguments)], catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture
def rig(tmp_path):
    """One cell with ramps over the whole range: bilinear between four corners."""
    chain = Chain(
        inputs=[
            Signal(name="temperature", unit="°C", low=20, high=60),
            Signal(name="air flow", unit="l/s", low=0, high=2),
        ],
        outputs=[Signal(name="heater", unit="W", low=0, high=100)],
    )
    values = np.array([[0.0], [-1.0], [2.0], [-0.5]])
    return saved(tmp_path, FloatController(chain, Policy(Politree.simplest(2), values)))


def read_rules(text):
    """Each rule of the text as its clauses, its weight and its rows of figures by name."""
    rules, above = [], {}
    for line in text.split("\nRules\n")[1].split("\n\n")[0].splitlines():
        clauses, indent = (
            re.findall(r"(\w+) is (below|above|near) ([^\s,:]+)", line),
            line.find("if "),
        )
        if re.match(r" *(\d+ +(if|always)|if )", line):
            above = {depth: outer for depth, outer in above.items() if depth < indent}
            above[indent] = clauses
        if re.match(r" *\d+ +(if|always)", line):
            weight = re.search(r"\(weight (\S+)\)", line)
            rows = {name: [float(y)] for name, y in re.findall(r"(\w+) = ([^\s,]+)", line)}
            every = [clause for outer in above.values() for clause in outer]
            rules.append((every, float(weight[1]) if weight else 1, rows))
        elif indent < 0:
            name, *figures = line.split()
            rules[-1][2].setdefault(name, []).extend(map(float, figures))
    return rules


def by_hand(text, points):
    """The outputs that the text describes, and whether each point is clear of the cut's jump."""

    def ranges(verb):
        found = re.findall(rf"^{verb} (\w+), .*from (\S+) to (\S+)", text, re.MULTILINE)
        return {name: (float(low), float(high)) for name, low, high in found}

    def figure(pattern, default):
        return float(found[1]) if (found := re.search(pattern, text)) else default

    inputs, outputs = ranges("reads"), ranges("drives")
    cut, zoom = figure(r"weaker than (\S+)", 0), figure(r"Zoom (\S+):", 1)
    defined = re.findall(r"(\w+) is \w+ (\S+): (\w+), \S+ at (\S+) and \S+ at (\S+)", text)
    sets = {(name, at): (SETS[shape], float(a), float(b)) for name, at, shape, a, b in defined}
    lows, highs = np.array(list(inputs.values())).T
    offsets = points - (lows + highs) / 2
    scale = np.where((np.abs(offsets) <= zoom * (highs - lows) / 2).all(axis=1), zoom, 1)
    x = dict(zip(inputs, ((lows + highs) / 2 + offsets / scale[:, None]).T, strict=True))
    middles = np.mean(list(outputs.values()), axis=1)[:, None]
    sums, total, clear = 0, np.zeros(len(points)), np.ones(len(points), bool)
    for clauses, weight, rows in read_rules(text):
        over = next((name for name in rows if name in inputs), None)
        here = {k: np.interp(x[over], rows[over], v) if over else v for k, v in rows.items()}
        strength = weight * here.get("trust", np.ones(len(points)))
        for name, word, at in clauses:
            shape, a, b = sets[name, at]
            strength = strength * abs((word == "below") - shape(x[name], a, b))
        clear &= np.abs(strength - cut) >= cut / 200
        strength = np.where(strength < cut, 0, strength)
        sums = sums + strength * (np.array([here[name] for name in outputs]) - middles)
        total += strength
    mean = middles + scale * sums / np.maximum(total, 1e-300)
    return np.clip(mean.T, *np.array(list(outputs.values())).T), clear


@pytest.mark.parametrize("seed", range(60))
def test_the_printed_rules_give_the_integer_programs_output(seed, tmp_path):
    drawn = random_controller(seed)
    # Without coarse counts, which would add a step of their own to the comparison.
    inputs, outputs = (
        [Signal(name=s.name, low=s.low, high=s.high) for s in side]
        for side in (drawn.chain.inputs, drawn.chain.outputs)
    )
    policy = replace(drawn.policy, values=drawn.policy.values.clip(-4, 4))
    program = lower(controller := FloatController(Chain(inputs=inputs, outputs=outputs), policy))
    text = explained(saved(tmp_path, controller, program))
    spread = np.random.default_rng(seed).uniform(-1, 1, (300, len(inputs)))
    spread[:50] *= 0.1
    points = [s.centre for s in inputs] + spread * [s.half_width for s in inputs]
    expected, clear = by_hand(text, points)
    errors = np.abs(Reference(program).steps_float(points)[1] - expected)
    assert clear.mean() > 0.8
    assert (errors[clear] / [s.high - s.low for s in outputs]).max() < 0.01


def test_the_gap_shows_a_program_that_differs_from_the_rules(tmp_path):
    def constant(action):
        return FloatController(
            plain_chain(1), Policy(Politree.simplest(1), np.full((2, 1), action))
        )

    assert inkloop.explain(saved(tmp_path, constant(0.5))).gap.worst_pct < 0.01
    path = saved(tmp_path, constant(0.5), lower(constant(0.1)))
    assert "within 20% of an output's span" in explained(path)
    assert "inkloop compile" in explained(path)


def test_rules_are_in_the_users_names_and_units(rig):
    text = explained(rig)
    assert (
        "3  if temperature is below 40 °C and air flow is above 1 l/s then heater = 150 W" in text
    )
    assert "temperature is above 40 °C: ramp, 0 at 20 and 1 at 60" in text


def test_json_holds_the_rules_as_data(rig):
    found = json.loads(explained(rig, "--json"))
    assert (found["rules"], found["cells"], found["inputs"][1]["unit"]) == (4, 1, "l/s")
    assert found["rule_list"][2]["values"] == [[150]]
    assert found["rule_list"][2]["conditions"] == [
        [
            {"input": 0, "shape": "ramp", "centre": 40, "width": -40},
            {"input": 1, "shape": "ramp", "centre": 1, "width": 2},
        ]
    ]


@pytest.mark.parametrize("second", [["air flow=0"], ["--at", "air flow = -3"]])
def test_at_shows_what_each_firing_rule_adds(rig, second):
    point = json.loads(explained(rig, "--at", "temperature=30", *second, "--json"))["at"]
    assert [(f["rule"], f["share"], f["adds"]) for f in point["fired"]] == [
        (1, 0.75, [37.5]),
        (2, 0.25, [0]),
    ]
    assert (point["inputs"], point["outputs"]) == ([30, 0], [37.5])
    assert point["program_outputs"] == pytest.approx([37.5], abs=0.05)
    text = explained(rig, "--at", "temperature=20", "air flow=2")
    assert "heater = 100 W (the sum is 150); the integer program gives 100 W" in text


@pytest.mark.parametrize("seed", range(60, 80))
def test_at_agrees_with_the_loaded_controller(seed, tmp_path):
    drawn = random_controller(seed)
    inputs = [Signal(name=s.name, low=s.low, high=s.high) for s in drawn.chain.inputs]
    outputs = [Signal(name=s.name, low=-1, high=3, discrete=True) for s in drawn.chain.outputs]
    path = saved(tmp_path, FloatController(Chain(inputs=inputs, outputs=outputs), drawn.policy))
    at = {s.name: np.random.default_rng(seed).uniform(s.low, s.high) for s in inputs}
    point = inkloop.explain(path, at).at
    stepped = inkloop.load(path).step(list(at.values())).tolist()
    assert list(point.outputs) == list(point.program_outputs) == stepped
    assert np.sum([fired.adds for fired in point.fired], axis=0) == pytest.approx(point.sums)


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("temprature=30", "did you mean temperature"),
        ("temperature", "NAME=VALUE"),
        ("temperature=30C", "plain number"),
        ("temperature=nan", "plain number"),
    ],
)
def test_a_bad_point_gets_one_line(rig, pair, message):
    (line,) = explained(rig, "--at", pair, status=2).splitlines()
    assert message in line


def test_a_name_cannot_control_the_terminal(tmp_path):
    odd = Signal(name="a\x1b[2J\nb", unit="{}\r", low=0, high=1)
    policy = Policy(Politree.simplest(1), np.zeros((2, 1)))
    path = saved(tmp_path, FloatController(Chain(inputs=[odd], outputs=[odd]), policy))
    for text in explained(path), explained(path, "--at", f"{odd.name}=1"):
        assert r"a\x1b[2J\nb" in text
        assert text.replace("\n", "").isprintable()


def test_explain_does_not_load_the_compiler(rig):
    command = [sys.executable, "-X", "importtime", "-m", "inkloop", "explain", rig, "air flow=1"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "numpy" in done.stderr
    assert "numba" not in done.stderr
