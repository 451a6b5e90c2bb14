import copy
import shutil

import numpy as np
import pytest
from guarded_models import guarded_model, rig_path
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


@pytest.mark.parametrize("glitch", [1, 119])
def test_one_wrong_reading_trips_nothing_whenever_it_comes(glitch):
    controller = inkloop.load(guarded_model("small_heater"))
    steady = 21 + 0.7 * 40 + 0.3 * np.random.default_rng(0).normal(size=(400, 1))
    for row in range(300, 330):
        readings = steady.copy()
        readings[row] = glitch
        controller.reset()
        assert not controller.guard(readings, np.full((400, 1), 40)).any()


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
