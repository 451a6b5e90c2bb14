"""What `explain` prints, read back as a person would read it, is what the chip computes."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from circle_models import swing_up
from printed_rules import law_by_hand, rules_by_hand
from random_models import controller_of, plain_chain, random_controller, random_signal
from typer.testing import CliRunner

import inkloop
from inkloop.cli import commands
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model, write_model
from inkloop.trainer.controller.chain import Chain, Feature, ReferenceModel, in_units
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import evaluate
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.feedback.law import LinearLaw, Term
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.politree.tree import Politree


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


def linear(family, chain, features, gains, bias=0.0):
    """`gains` has a row for each feature, and a column for each output."""
    rows = np.reshape(gains, (len(features), -1)).astype(float)
    terms = tuple(Term(f, row, row) for f, row in zip(features, rows, strict=True))
    return LinearLaw(chain, terms, bias + np.zeros(len(chain.outputs))).controller(family)


def spans(signals):
    return np.array([s.high - s.low for s in signals])


@pytest.mark.parametrize("size", [0.9, 4])
@pytest.mark.parametrize("seed", range(60))
def test_the_printed_rules_give_the_integer_programs_output(seed, size, tmp_path):
    drawn = random_controller(seed)
    # Without coarse counts, which would add a step of their own to the comparison.
    inputs, outputs = (
        [Signal(name=s.name, low=s.low, high=s.high) for s in side]
        for side in (drawn.chain.inputs, drawn.chain.outputs)
    )
    values = drawn.policy.values
    policy = replace(drawn.policy, values=values * size / np.abs(values).max())
    program = lower(controller := FloatController(Chain(inputs=inputs, outputs=outputs), policy))
    text = explained(saved(tmp_path, controller, program))
    spread = np.random.default_rng(seed).uniform(-1, 1, (300, len(inputs)))
    spread[:50] *= 0.1
    points = in_units(inputs, spread)
    found, slack = Reference(program).steps_float(points)[1], 0.01 * spans(outputs)
    if "Rules" not in text:
        assert (np.abs(found - law_by_hand(text, inputs, points)) < slack).all()
        return
    least, most, clear = rules_by_hand(text, points)
    assert clear.mean() > 0.8
    assert ((least - slack < found) & (found < most + slack))[clear].all()
    if size < 1:
        assert (most - least < slack).mean() > 0.8


@pytest.mark.parametrize("family", [Planes, Politree])
@pytest.mark.parametrize("seed", range(25))
def test_a_printed_law_has_the_true_gains_and_gives_the_controllers_output(seed, family, tmp_path):
    rng = np.random.default_rng(seed)
    inputs, outputs = (
        [
            Signal(name=s.name, unit=rng.choice(["", "V", "rad/s"]), low=s.low, high=s.high)
            for s in (random_signal(rng, f"{letter}{i}") for i in range(rng.integers(1, most)))
        ]
        for letter, most in (("x", 7), ("y", 3))
    )
    slopes = rng.uniform(-1, 1, (len(inputs), len(outputs))) * rng.choice([0.3, 3])
    slopes[1:] *= rng.random(slopes[1:].shape) < 0.7
    gains = slopes * spans(outputs) / spans(inputs)[:, None]
    middle = in_units(outputs, rng.uniform(-0.9, 0.9, len(outputs)))
    chain = Chain(inputs=inputs, outputs=outputs, period=0.01)
    bias = middle - [s.centre for s in inputs] @ gains
    path = saved(tmp_path, linear(family, chain, chain.specs, gains, bias))
    text, controller = explained(path), inkloop.load(path)
    printed = re.findall(r"(?:= |\+ |(?=- ))(-?) ?(\d[\d.e+-]*) [^×\n+-]*× \(?x", text)
    assert [float(sign + gain) for sign, gain in printed] == pytest.approx(
        gains.T[gains.T != 0], rel=6e-4
    )
    points = in_units(inputs, rng.uniform(-1, 1, (100, len(inputs))))
    errors = law_by_hand(text, inputs, points) - [controller.step(list(row)) for row in points]
    assert (np.abs(errors) < 0.005 * spans(outputs)).all()


def loop(family, **gains):
    """A heater's loop with these gains, by the name of the feature."""
    reading = Signal(name="heat", unit="°C", low=0, high=100)
    plant = {"damping": 1, "stiffness": 0.1, "gain": 0.1, "delay": 0, "bias": 50, "error_gain": 1}
    chain = Chain(
        inputs=[reading, Signal(name="flow", low=0, high=2)],
        outputs=[Signal(name="heater", unit="%", low=0, high=100)],
        set_points=[reading],
        period=0.1,
        models=[ReferenceModel(of="heat", output="heater", **plant)] * ("ahead" in gains),
    )
    made = {
        "error": ("error", "heat", "°C"),
        "sum": ("integral", "error", "°C s"),
        "rate": ("rate", "heat", "°C/s"),
        "travel": ("travel", "heat", "°C"),
        "ahead": ("feedforward", "heat", "%"),
        "draught": ("value", "flow", ""),
        "level": ("value", "heat", "°C"),
    }
    features = []
    for name in gains:
        kind, of, unit = made[name]
        signal = Signal(name=name, unit=unit, low=-50, high=50)
        held = "heater" if kind == "integral" else None
        features.append(Feature(kind=kind, of=of, signal=signal, output=held))
    return linear(family, chain, features, list(gains.values()))


@pytest.mark.parametrize("family", [Planes, Politree])
@pytest.mark.parametrize(
    ("gains", "kind"),
    [
        ({"error": 20}, "P"),
        ({"error": 20, "sum": 1, "rate": 0}, "PI"),
        ({"error": 20, "sum": 0, "rate": -3}, "PD"),
        ({"error": 20, "sum": 1, "rate": -3}, "PID"),
        ({"error": 20, "sum": 1, "rate": -3, "travel": -5}, "PID with set-point weight 0.75"),
        ({"error": 4, "sum": 1, "level": -6}, "PI with set-point weight 0.4"),
        ({"error": 20, "sum": 1, "ahead": 1}, "PI with feedforward"),
        ({"error": 20, "draught": 3}, "state feedback"),
        ({"error": 20, "sum": 1, "draught": 3}, "state feedback with integral action"),
        ({"error": 0}, "constant"),
    ],
)
def test_a_linear_policy_is_named(gains, kind, family, tmp_path):
    assert f".json: {kind}; " in explained(saved(tmp_path, loop(family, **gains)))


def test_a_gain_has_units_and_says_where_it_crosses_between_the_limits(tmp_path):
    text = " ".join(explained(saved(tmp_path, loop(Planes, error=20, rate=-4))).split())
    assert "heater (0 to 100 %) = 20 % per °C × error in ±50; full low at 0, high at 5 -" in text
    assert "- 4 % per °C/s × rate in ±50; full low at 0, high at -25 " in text


@pytest.mark.parametrize("name", ["heater", "motor", "ball_beam"])
def test_an_example_is_explained_in_15_lines(name, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "models/examples")
    lines = explained(f"{name}.json").splitlines()
    assert "PID" in lines[0] and any(line.startswith("Guard:") for line in lines)
    assert len(lines) <= 15 and max(map(len, lines)) <= 105


def test_one_knot_off_the_line_is_not_called_linear(tmp_path):
    values = np.tile(np.linspace(-0.5, 0.5, 65), 60)[:, None]
    for bump, linear in (0, True), (0.1, False):
        values[2000] += bump
        policy = Policy(Planes(sets=(60, 1), knots=(0, 65)), values)
        program = lower(controller_of(Planes.simplest(2)))
        path = saved(tmp_path, FloatController(plain_chain(2), policy), program)
        assert (inkloop.explain(path).law is not None) == linear


def test_a_steep_path_is_full_beyond_the_places_where_it_meets_the_limits(tmp_path):
    # Three paths are averaged, so the first rises by 4 in each half of a unit.
    values = np.array([[-30, -12, 0, 12, 30, -0.6, 0.6, 0, 0]], float).T
    policy = Policy(Planes(sets=(1, 1, 1), knots=(5, 2, 2)), values)
    text = explained(saved(tmp_path, FloatController(plain_chain(3), policy)))
    assert text.split("Rules\n")[1].split("\n\n")[0].splitlines() == [
        "  always add 0.2 × x1",
        "    and over x0: full low until -0.125, full high from 0.125",
    ]


@pytest.mark.parametrize("knots", [(0, 5, 2, 2), (0, 5, 3, 3), (0, 5, 5, 2), (13, 5, 2, 2)])
@pytest.mark.parametrize("size", [0.9, 4, 40])
def test_a_swing_up_is_explained_by_sector_in_60_lines(size, knots, tmp_path):
    controller = swing_up(size=size, knots=knots)
    text = explained(saved(tmp_path, controller))
    assert len(text.splitlines()) <= 60 and max(map(len, text.splitlines()[1:])) <= 100
    sectors = re.findall(r"if pole_error is about (\S+) rad, add", text)
    assert (sectors[0], len(sectors), len(set(sectors))) == ("±3.14", 12, 12)
    assert all(abs(float(volts)) < 10 for volts in re.findall(r"[:,]\s+(-?[\d.]+)(?: V)? at", text))
    features = np.random.default_rng(0).uniform(-1, 1, (500, 4))
    least, most, _ = rules_by_hand(text, in_units(controller.chain.features, features))
    volts = 10 * evaluate(controller.policy, features)
    assert ((least - 0.1 < volts) & (volts < most + 0.1)).all()
    assert size > 1 or (most == least).all()


@pytest.mark.parametrize("options", [{"closed": False}, {"wraps": False}])
def test_ends_that_differ_or_do_not_meet_stay_apart(options, tmp_path):
    text = explained(saved(tmp_path, swing_up(**options)))
    assert "about -3.14 rad" in text and "about 3.14 rad" in text and "±" not in text


def test_at_goes_round_the_circle(tmp_path):
    point = inkloop.explain(saved(tmp_path, swing_up()), {"pole_error": 4}).at
    assert point.inputs[0] == pytest.approx(4 - 2 * np.pi)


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
    assert "1  if temperature is below 40 °C and air flow is below 1 l/s then heater = 50 W" in text
    assert "above 1 l/s then heater = full high" in text and "150" not in text.split("Rules")[1]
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
    assert "heater = 100 W (full high); the integer program gives 100 W" in text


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


@pytest.mark.parametrize("middle", [0.5, 0.9])
def test_a_name_cannot_control_the_terminal(middle, tmp_path):
    odd = Signal(name="a\x1b[2J\nb", unit="{}\r", low=0, high=1)
    policy = Policy(Planes(sets=(1,), knots=(3,)), np.array([[0], [middle], [1.0]]))
    path = saved(tmp_path, FloatController(Chain(inputs=[odd], outputs=[odd]), policy))
    for text in explained(path), explained(path, "--at", f"{odd.name}=1"):
        assert r"a\x1b[2J\nb" in text
        assert text.replace("\n", "").isprintable()


def test_explain_does_not_load_the_compiler(rig):
    command = [sys.executable, "-X", "importtime", "-m", "inkloop", "explain", rig, "air flow=1"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "numpy" in done.stderr
    assert "numba" not in done.stderr
