import copy
import shutil

import numpy as np
import pytest
from guarded_models import guarded_model, rig_path
from scipy import signal
from stored_models import FOLDER, GUARDED

import inkloop


def test_a_trip_writes_the_safe_output_and_names_the_sensor_until_reset():
    controller = inkloop.load(guarded_model("two_heaters"))
    for second in range(60):  # only the nozzle's heater is on, and its reading stays cold
        outputs = np.array([100.0, 0.0])
        if fault := controller.guard([21, 21 + second % 2], outputs):
            break
    assert (fault, outputs.tolist()) == (8 + 4, [0, 0])
    assert controller.problem.startswith("nozzle does not follow nozzle_heater")
    assert copy.deepcopy(controller).guard([21, 21], listed := [5, 5]) == fault
    assert listed == [0, 0]
    controller.reset()
    assert (controller.guard([21, 21], [5, 5]), controller.problem) == (0, None)


@pytest.mark.parametrize("glitch", [1, 17, 26, 119])
def test_one_wrong_reading_trips_nothing_whenever_it_comes(glitch):
    controller, seconds = inkloop.load(guarded_model("small_heater")), np.arange(150) / 10
    heating = 21 + signal.step(([70], [28, 16, 1]), T=seconds)[1][:, None]
    for row in range(len(heating)):
        readings = heating.copy()
        readings[row] = glitch
        controller.reset()
        assert not controller.guard(readings, np.full_like(readings, 100)).any()


@pytest.mark.parametrize("stepped", [False, True])
def test_a_log_is_at_fault_from_its_first_invalid_row(stepped):
    controller, readings = inkloop.load(GUARDED), [[21], [130], [21]]
    if stepped:
        controller.step(readings)
    assert controller.guard(readings, [[0]] * 3).tolist() == [0, 2, 2]


def test_a_sensor_that_starts_below_its_range_is_given_time_but_not_for_ever(tmp_path):
    text = rig_path("hot_end").read_text().replace("valid = [5, 275]", "")
    (tmp_path / "rig.toml").write_text(text.replace("[0, 350]", "[100, 350]"))
    controller = inkloop.load(inkloop.train(tmp_path / "rig.toml", steps=10**6, workers=1).model)
    seconds, full = np.arange(3000) / 10, np.full((3000, 1), 100)
    noise = 0.2 * np.random.default_rng(0).normal(size=3000)
    heating = 25 + signal.step(([340], [300, 122.5, 1]), T=seconds)[1] + noise
    assert not controller.guard(heating[:1000, None], full[:1000]).any()
    controller.reset()
    assert 40 < seconds[np.argmax(controller.guard(0 * full, full) == 3)] < 120


@pytest.mark.parametrize("given", [([1, 2], [1]), ([1], []), ("a", 1), ([[1], [2]], [[1]])])
def test_the_wrong_number_of_values_is_refused_by_name(given):
    with pytest.raises(inkloop.InkloopError, match="a number for each of temperature"):
        inkloop.load(GUARDED).guard(*given)


def test_compile_gives_a_released_model_a_guard_and_export_says_so_before(cli):
    shutil.copy(FOLDER / "format-1/chain-motor.json", "m.json")
    assert "compile m.json --plant RIG.toml -o m.json" in cli("export", "m.json", "-o", "c").stdout
    upgraded = cli("compile", "m.json", "--plant", rig_path("motor"), "-o", "m.json")
    assert "guard: position must answer" in upgraded.stdout
    assert "compile" not in cli("export", "m.json", "-o", "c").stdout
    assert "Guard: position must answer" in cli("explain", "m.json").stdout


def test_compile_keeps_the_guard_of_a_model_whose_plant_is_not_at_hand(tmp_path):
    inkloop.compile(GUARDED, tmp_path / "m.json", max_error=2)
    before, after = (inkloop.load(path).model.program for path in (GUARDED, tmp_path / "m.json"))
    assert after.guard == before.guard != ()
