"""Each example from its file to a controller that does its job, and the commands around one."""

import shutil
from functools import cache
from pathlib import Path

import pytest

import inkloop

EXAMPLES = Path(__file__).parents[3] / "examples"


@cache
def trained(name):
    return inkloop.train(EXAMPLES / f"{name}.toml", workers=1).model


@pytest.mark.parametrize("name", ["heater", "motor", "ball_beam", "robot"])
def test_an_example_meets_its_goal(name):
    assert trained(name).origin.scores.goal_met


def test_the_heater_holds_its_set_point_under_five_times_the_load_of_training():
    controller, core, sensor = inkloop.load(trained("heater")), 21.0, 21.0
    controller.set_point("temperature", 45)
    for second in range(5000):
        (power,) = controller.step([sensor])
        core += (21 - 17.5 * (second > 1000) + 0.7 * power - core) / 141
        sensor += (core - sensor) / 20
    assert sensor == pytest.approx(45, abs=330 / 1023)
    assert (controller.step([200]).tolist(), controller.fault) == ([0], 2)
    with pytest.raises(inkloop.InkloopError, match="did you mean temperature"):
        controller.set_point("temprature", 40)


@pytest.mark.parametrize(("name", "board"), [("motor", "sim-uno"), ("robot", "sim-m0")])
def test_the_chip_follows_set_points_bit_for_bit_within_its_bound(name, board):
    model = inkloop.compile(trained(name), board=board)
    plant = str(EXAMPLES / f"{name}.toml")
    result = inkloop.hil(model.model, board=board, plant=plant, vectors=1000, sweep=2000)
    assert result.passed and "closed-loop" in [check.name for check in result.checks]
    assert (result.worst_cycles or result.worst_instructions) <= model.worst_cycles


def test_eval_sets_margins_beside_a_pid():
    result = inkloop.eval(trained("motor"))
    assert result.cost < 1.02 * result.pid.cost
    for margins in (result.margins, result.pid.margins):
        assert margins.delay_s >= 0.01 and margins.gain[0] < 0.8 and margins.gain[1] > 1.2


def test_a_model_does_not_start_its_plants_code(tmp_path):
    plant = Path(shutil.copy(EXAMPLES / "ball_beam.toml", tmp_path))
    (tmp_path / "ball_beam.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    model = trained("ball_beam")
    model = model.model_copy(
        update={"origin": model.origin.model_copy(update={"plant": str(plant), "path": None})}
    )
    inkloop.load(model), inkloop.explain(model), inkloop.compile(model)
    with pytest.raises(inkloop.InkloopError, match="runs your own code"):
        inkloop.eval(model)
    assert not (tmp_path / "ran").exists()
    plant.unlink()
    with pytest.raises(inkloop.InkloopError, match="was not found"):
        inkloop.eval(model)


def test_a_plant_without_the_models_set_points_is_refused():
    with pytest.raises(inkloop.InkloopError, match="follows set points for position"):
        inkloop.eval(trained("motor"), EXAMPLES / "heater.toml")


@pytest.mark.parametrize("learner", ["rlids", "hnfp"])
def test_a_learner_that_needs_bare_readings_says_so(learner):
    with pytest.raises(inkloop.InkloopError, match="has a signal chain; use the default learner"):
        inkloop.train(EXAMPLES / "motor.toml", learner=learner)


def test_fit_copies_a_teacher_of_the_features():
    def teacher(features):
        error, integral, rate = features[:3].tolist()
        return [min(max(2000 * error + 10_000 * integral - 120 * rate, -255), 255)]

    result = inkloop.fit(teacher, plant=EXAMPLES / "motor.toml", samples=1500)
    assert result.holdout_rms_pct < 3
    assert result.return_mean == pytest.approx(result.teacher_return_mean, rel=0.03)
    assert "position_error is the set point less position." in inkloop.explain(result.model).chain
