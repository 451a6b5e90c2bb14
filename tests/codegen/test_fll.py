"""Debian's fuzzylite, given an exported engine, computes what the policy and the chip do."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from circle_models import swing_up
from random_models import controller_of, random_controller
from scored_models import mixed_controller, mixed_outputs

import inkloop
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model, read_model
from inkloop.trainer.controller.chain import Chain, in_units
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.controller.regression import evaluate
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.politree.tree import Politree


def model_of(controller):
    return make_model(controller, lower(controller), Origin(learner="test"))


def fuzzylite(model, points, folder):
    (engine,) = inkloop.export(model, folder, format="fll").files
    given, found = folder / "in.fld", folder / "out.fld"
    np.savetxt(given, points)
    words = f"-if fll -of fld -decimals 12 -dheader false -dinputs false -i {engine.name}".split()
    done = subprocess.run(
        ["fuzzylite", *words, "-d", given, "-o", found], cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    return np.loadtxt(found, ndmin=2)


def spans(model):
    return np.array([s.high - s.low for s in model.chain.outputs])


@pytest.mark.parametrize("family", ["ids", "politree"])
def test_fuzzylite_agrees_with_the_program_that_train_ships(family, pendulum_file, tmp_path):
    model = read_model(pendulum_file)
    if family != model.structure.family:
        model = inkloop.train("khepera", policy=family, steps=300_000, workers=1).model
    points = in_units(model.chain.inputs, np.random.default_rng(0).uniform(-1, 1, (1000, 2)))
    on_chip = Reference(model.program).steps_float(points)[1]
    assert np.all(np.ptp(on_chip, axis=0) > 0.2 * spans(model))
    assert np.max(np.abs(fuzzylite(model, points, tmp_path) - on_chip) / spans(model)) < 0.01


@pytest.mark.parametrize("seed", range(40))
def test_every_variant_is_exact_also_beyond_the_ranges(seed, tmp_path):
    drawn = random_controller(seed)
    inputs, outputs = (
        [Signal(name=s.name, low=s.low, high=s.high + 1) for s in side]
        for side in (drawn.chain.inputs, drawn.chain.outputs)
    )
    policy = replace(drawn.policy, values=drawn.policy.values.clip(-4, 4))
    model = model_of(FloatController(Chain(inputs=inputs, outputs=outputs), policy))
    features = np.random.default_rng(seed).uniform(-1.1, 1.1, (60, len(inputs)))
    features[:20] *= 0.1
    wanted = in_units(model.chain.outputs, evaluate(policy, features.clip(-1, 1)))
    found = fuzzylite(model, in_units(model.chain.inputs, features), tmp_path)
    assert np.max(np.abs(found - wanted) / spans(model)) < 2e-4


@pytest.mark.parametrize(
    ("options", "seams"),
    [
        ({}, 1),
        ({"sets": 3}, 1),
        ({"knots": (13, 5, 2, 2)}, 1),
        ({"zoom": 0.3}, 2),
        ({"sets": 2}, 0),
        ({"shape": "gaussian"}, 0),
        ({"closed": False}, 0),
        ({"wraps": False}, 0),
    ],
)
def test_the_set_at_the_seam_of_a_circle_is_one_term(options, seams, tmp_path):
    controller = swing_up(size=1.0, **options)
    model = model_of(controller)
    features = np.random.default_rng(0).uniform(-1, 1, (140, 4))
    features[:20, 0], features[20:40], features[100:] = -1, features[:20], 0.3 * features[100:]
    features[20:40, 0] = 1
    found = fuzzylite(model, in_units(model.chain.features, features), tmp_path)
    wanted = in_units(model.chain.outputs, evaluate(controller.policy, features))
    assert np.max(np.abs(found - wanted) / spans(model)) < 2e-4
    if seams:
        assert found[:20] == pytest.approx(found[20:40], abs=1e-6)
    angle = next(tmp_path.glob("*.fll")).read_text().split("InputVariable")[1]
    assert angle.count(" Discrete ") == seams
    if not options:
        assert angle.count("term:") == 12


def test_scores_are_exported_as_outputs(tmp_path):
    model = model_of(mixed_controller(Planes.simplest(2)))
    points = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    found = mixed_outputs(fuzzylite(model, points, tmp_path))
    assert found == pytest.approx(inkloop.load(model).step(points), abs=1e-3)


def test_any_names_make_an_engine_that_loads(tmp_path):
    names = ["max", "is", "温度", "速度", "a b", "a-b", "1st", "x\nEngine: y # z"]
    drawn = controller_of(Planes.simplest(len(names)))
    inputs = [Signal(name=name, unit="m: #", low=-1, high=1) for name in names]
    chain = Chain(inputs=inputs, outputs=[Signal(name="a_b", low=-1, high=1)])
    points = np.random.default_rng(0).uniform(-1, 1, (20, len(names)))
    found = fuzzylite(model_of(replace(drawn, chain=chain)), points, tmp_path)
    assert found == pytest.approx(evaluate(drawn.policy, points), abs=1e-5)


@pytest.mark.parametrize(
    ("side", "signal", "cause"),
    [
        ("outputs", Signal(name="gear", low=0, high=3, discrete=True), "'gear' is discrete"),
        ("inputs", Signal(name="gap", low=0, high=1e-5), "use a smaller unit"),
    ],
)
def test_what_has_no_exact_form_is_refused(side, signal, cause, tmp_path):
    drawn = controller_of(Politree.simplest(1))
    model = model_of(replace(drawn, chain=Chain(**{**dict(drawn.chain), side: [signal]})))
    with pytest.raises(inkloop.InkloopError, match=cause):
        inkloop.export(model, tmp_path, format="fll")
    assert not list(tmp_path.iterdir())
