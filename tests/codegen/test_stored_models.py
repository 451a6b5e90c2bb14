"""Never edit or regenerate the files in tests/models: they stand for the models that users keep."""

import json

import numpy as np
import pytest
from stored_models import MODELS, expected, run_in_c

import inkloop
from inkloop.codegen.ir.ops import Code
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.model import FORMAT, read_model, write_model
from inkloop.trainer.controller.regression import unclamped
from inkloop.trainer.families import FAMILIES

RELEASED = {1}
each_model = pytest.mark.parametrize("path", MODELS, ids=lambda p: f"{p.parent.name}/{p.stem}")


def holds(content, stored):
    """Whether nothing stored is lost or changed. A later release may add keys."""
    if isinstance(stored, dict):
        return all(key in content and holds(content[key], stored[key]) for key in stored)
    if isinstance(stored, list):
        return len(content) == len(stored) and all(map(holds, content, stored))
    return content == stored


def test_there_is_a_model_of_every_released_format_family_form_and_operation():
    models = [json.loads(path.read_text()) for path in MODELS]
    programs = [model["program"] for model in models]
    assert {model["format"] for model in models} == RELEASED | {FORMAT}
    assert {(model["structure"]["family"], model["program"]["form"]) for model in models} == {
        (family, form) for family in FAMILIES for form in ("native", "table")
    }
    assert {t["cells"] for p in programs for t in p["tables"]} == {"word", "byte", "slope"}
    blocks = [p[block] for p in programs for block in ("sense", "policy", "drive")]
    blocks += [s["block"] for p in programs for w in p.get("guard", ()) for s in w["stages"]]
    assert {op[0] for block in blocks for op in block["ops"]} == {c.name.lower() for c in Code}


@each_model
def test_it_opens_whole(path, tmp_path):
    model = read_model(path)
    write_model(model, tmp_path / "again.json")
    assert model.hash == expected(path)["hash"]
    stored = json.loads(path.read_text()) | {"format": FORMAT}
    stored.pop("generator", None)  # Its checksum changes with any key that is added.
    assert holds(json.loads((tmp_path / "again.json").read_text()), stored)


@each_model
def test_python_gives_the_stored_outputs(path):
    case, controller = expected(path), inkloop.load(path)
    for name, value in case["set_point"].items():
        controller.set_point(name, value)
    found = []
    for row in np.array(case["readings"], float):
        outputs = controller.step(row)
        found.append([controller.fault, *outputs])
    assert found == case["in_units"]
    reference = Reference(controller.model.program)
    reference.set_point(0, case["set_point_counts"])
    assert np.column_stack(reference.steps(case["counts"])).tolist() == case["in_counts"]


@each_model
def test_the_exported_c_gives_the_stored_outputs(path, tmp_path):
    case = expected(path)
    assert run_in_c(path, case, tmp_path) == (case["in_units"], case["in_counts"])


@each_model
def test_what_was_learned_keeps_its_meaning(path):
    case, policy = expected(path), read_model(path).controller.policy
    found = unclamped(policy, np.array(case["features"]))
    np.testing.assert_allclose(found, case["learned"], atol=1e-8)


@pytest.mark.parametrize(
    ("name", "plant", "learner"),
    [("ids-weighed", "pendulum", "rlids"), ("politree-walked", "khepera", "hnfp")],
)
def test_a_learner_resumes_from_its_stored_memory(name, plant, learner):
    (path,) = (path for path in MODELS if path.stem == name)
    resumed = inkloop.train(plant, learner=learner, resume=path, steps=3000, workers=1)
    assert resumed.success_rate >= read_model(path).origin.scores.success_rate - 0.1


@pytest.mark.parametrize(
    ("name", "flashed"), [("chain-motor", "ea527e22"), ("chain-robot", "aa7386f5")]
)
def test_stored_pins_still_make_an_app_with_the_same_hash(name, flashed, tmp_path, monkeypatch):
    """If it changes, every board must be flashed again, and the changelog must say so."""
    from inkloop.hil.target import open_target

    monkeypatch.chdir(tmp_path)
    (path,) = (path for path in MODELS if path.stem == name)
    stored = json.loads(path.read_text())["origin"]["rig"]["pins"]
    assert set(open_target(path).application.wiring.wires) == set(stored)
    assert open_target(path).application.hash == flashed
