import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import inkloop
from inkloop import InkloopError

RNG = np.random.default_rng(0)
X = RNG.uniform([-3, 100], [3, 200], (400, 2))
Y = np.sin(X[:, 0]) + X[:, 1] / 100


def command(*words):
    words = [sys.executable, "-m", "inkloop", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, check=False)


@pytest.fixture
def log(tmp_path):
    header = "Angle (rad),load,always,Force (N)"
    table = np.column_stack([X, np.ones(400), Y])
    np.savetxt(tmp_path / "log.csv", table, delimiter=",", header=header, comments="")
    return tmp_path / "log.csv"


def test_a_log_becomes_a_model_that_works_in_its_units(log, tmp_path):
    model = tmp_path / "model.json"
    done = command("fit", log, "--inputs", "angle,2", "--outputs", "FORCE", "-o", model, "--json")
    result, controller = json.loads(done.stdout), inkloop.load(model)
    assert (done.returncode, result["rows"], result["holdout_rows"]) == (0, 400, 80)
    assert result["holdout_rms_pct"] < 0.6
    assert [(s.name, s.unit) for s in controller.outputs] == [("Force", "N")]
    assert controller.step([1.0, 150]) == pytest.approx([np.sin(1) + 1.5], abs=0.04)
    assert result["hash"] == inkloop.fit(log, inputs=[1, 2], outputs=4).hash


def test_a_constant_input_is_refused_by_name_and_nothing_is_written(cli, log, tmp_path):
    done = cli("fit", log, "--inputs", "1,3", "--outputs", "4", "-o", tmp_path / "model.json")
    assert (done.exit_code, len(done.stderr.splitlines())) == (2, 1)
    assert "'always' is constant" in done.stderr
    assert not (tmp_path / "model.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"learner": "alm", "options": {"knots": 130}}, "129"), ({"max_rules": 0}, "at least 1")],
)
def test_options_are_refused_before_the_log_is_read(options, message):
    with pytest.raises(InkloopError, match=message):
        inkloop.fit("absent.csv", inputs="a", outputs="y", **options)


def test_the_log_is_never_overwritten(log):
    with pytest.raises(InkloopError, match="one of the files to read"):
        inkloop.fit(log, log, inputs="1,2", outputs="4")


def test_the_reported_error_is_of_unseen_rows():
    (miss,) = inkloop.fit((X, RNG.normal(0, 2, 400)), policy="politree").errors
    assert miss.rms == pytest.approx(2, rel=0.25)
    assert miss.r_squared < 0.1


def test_a_teacher_is_asked_within_its_ranges():
    ranges = {"a": (0, 2), "b": (-1, 1), "sum": (-5, 5)}
    fitted = inkloop.fit(
        lambda x: [x[0] + x[1], x[0] * x[1]], outputs="sum,product", ranges=ranges, samples=500
    )
    controller = inkloop.load(fitted.model)
    assert (controller.outputs[0].low, controller.outputs[0].high) == (-5, 5)
    assert controller.step([1.5, -0.5]) == pytest.approx([1.0, -0.75], abs=0.08)


def test_a_teacher_on_a_plant_is_asked_again_where_the_student_goes():
    def teacher(x):
        return 25 * np.tanh(4 * x[0] + 0.7 * x[1])

    fitted = inkloop.fit(teacher, plant="pendulum", samples=600)
    assert fitted.rows >= 1200
    assert fitted.return_mean == pytest.approx(fitted.teacher_return_mean, rel=0.01)
    score = inkloop.eval(fitted.model)
    assert (score.success_rate, score.response.failures) == (1, 0)


def test_a_discrete_teacher_is_distilled_on_gymnasium():
    def teacher(x):
        return int(x @ [0.1, 0.3, 3, 0.8] > 0)

    fitted = inkloop.fit(teacher, plant="gym:CartPole-v1", samples=1000, max_rules=4, form="native")
    assert fitted.teacher_return_mean == 500
    assert fitted.return_mean > 490


@pytest.mark.parametrize(
    ("examples", "options", "message"),
    [
        ((X, Y[1:]), {}, "one row for each example"),
        ((X[:9], Y[:9]), {}, "at least 10"),
        ((X, np.where(np.arange(400) == 7, np.nan, Y)), {}, "output_1 is nan at index 7"),
        ((X, 0 * Y), {}, "output 'output_1' is constant"),
        ((RNG.random((20, 33)), Y[:20]), {}, "33 inputs"),
        (X, {}, "a pair of arrays"),
        ((X, Y), {"inputs": "a"}, "1 names for 2 inputs"),
        ((X, Y), {"inputs": "a,a"}, "two signals"),
        ((X, Y), {"ranges": {"input_1": (3, -3)}}, "lower bound first"),
        ((X, Y), {"ranges": {"input_2": (0, 1)}}, "check its unit"),
        ((X, Y), {"ranges": {"inptu_1": (0, 1)}}, "did you mean input_1"),
        ((X, Y), {"policy": "politree", "learner": "alm"}, "only ids"),
        ((X, Y), {"options": {"sets": 2}}, "takes no options"),
        ((X, Y), {"max_rules": 1}, "has 2 rules"),
        ((X, Y), {"max_cells": 3}, "no cells"),
        ((X[:, 0], Y), {"plant": "pendulum"}, "pendulum has 2 inputs"),
        (lambda x: 0, {}, "needs a plant, or ranges"),
        (lambda x: None, {"ranges": {"x": (0, 1)}}, "teacher returned None"),
        (lambda x: [1, 2], {"plant": "pendulum"}, "teacher returned"),
    ],
)
def test_bad_examples_are_refused(examples, options, message):
    with pytest.raises(InkloopError, match=message):
        inkloop.fit(examples, **options)


def servo_log(folder, neutral):
    rows = np.column_stack([X[:, 0], neutral + 100 * X[:, 0]])
    np.savetxt(folder / "servo.csv", rows, delimiter=",", header="error,pulse", comments="")
    return partial(inkloop.fit, folder / "servo.csv", inputs="error", outputs="pulse")


@pytest.mark.parametrize(
    ("neutral", "safe", "wanted"),
    [(500, None, 0), (-500, None, 0), (1500, {"Pulse": 1500}, 1500), (1500, {"pulse": 1000}, 1000)],
)
def test_a_fault_never_gives_a_logs_extreme(tmp_path, neutral, safe, wanted):
    controller = inkloop.load(servo_log(tmp_path, neutral)(safe=safe).model)
    assert controller.step([np.nan]) == pytest.approx([wanted], abs=0.1)
    assert controller.step([1.0]) == pytest.approx([neutral + 100], abs=1)


def test_an_output_far_from_zero_needs_its_safe_value(tmp_path):
    fit = servo_log(tmp_path, 1500)
    with pytest.raises(InkloopError, match="add --safe pulse=VALUE"):
        fit()
    with pytest.raises(InkloopError, match="did you mean pulse"):
        fit(safe={"puls": 1500})
