"""Guards as `train` makes them, judged as exported C in the benchmark's own simulator."""

import os
from pathlib import Path

import guard_logs
import pytest
from guard import SHAFTS, TIMES
from guard_plant import equations, read
from guard_sim import compiled
from guard_trial import Outcome, Subject, broken, cases, healthy
from guarded_models import guarded_model, rig_path

import inkloop
from inkloop.codegen.model import write_model

LOGS = Path(os.environ.get("INKLOOP_LOGS", "no such folder"))
NO_VALID = """
period = 1.0
[inputs.y]
range = [80, 120]
rest = 100
counts = [0, 1023]
[outputs.u]
range = [-12, 12]
counts = [0, 255]
{more}
[set_points.y]
range = [94, 106]
[dynamics.transfer]
numerator = [{gain}]
denominator = {denominator}
delay = 1
"""


def subject(model, path, time, folder, shaft=None):
    write_model(model, stored := folder / "model.json")
    rig = read(path)
    return Subject(path.stem, rig, time, shaft, (*equations(rig), *compiled(stored, path)))


def faults(trial, runs):
    """A slow drift cannot be told from a load."""
    chosen = [case for case in cases(trial) if case[0] != "drifting"]
    return [broken(trial, *case, 9, number) for case in chosen for number in range(runs)]


@pytest.mark.parametrize("name", ["hot_end", "two_heaters", "conveyor", "draining_tank", "relay"])
def test_it_stops_every_harmful_fault_and_no_healthy_run(name, tmp_path):
    trial = subject(guarded_model(name), rig_path(name), TIMES[name], tmp_path, SHAFTS.get(name))
    assert {healthy(trial, 9, number).outcome for number in range(60)} == {Outcome.CLEAN}
    results = faults(trial, 4)
    others = [r.outcome for r in results if r.outcome not in (Outcome.CAUGHT, Outcome.HARMLESS)]
    assert others in ([], [Outcome.LATE])
    assert sum(each.outcome == Outcome.CAUGHT for each in results) > 0.7 * len(results)
    if name == "hot_end":
        thermistor = (r for r in results if r.kind.startswith(("frozen", "detached")))
        assert max(each.reaction[1] for each in thermistor) <= 6


@pytest.mark.parametrize(
    ("gain", "denominator"), [(1.1, [64, 3.2, 1]), (1.1, [38, 17.5, -1])], ids=["rings", "unstable"]
)
def test_a_plant_that_can_leave_its_sensors_range_is_still_guarded(gain, denominator, tmp_path):
    path = tmp_path / "rig.toml"
    path.write_text(NO_VALID.format(gain=gain, denominator=denominator, more=""))
    model = inkloop.train(path, steps=4_000_000, workers=1).model
    assert not model.program.guard[0].weak
    results = faults(subject(model, path, 70, tmp_path), 3)
    # A quiet sensor that freezes on its target looks like perfect control.
    assert {each.kind for each in results if each.outcome == Outcome.MISSED} <= {"frozen"}


def test_a_large_load_makes_a_weak_guard_and_the_firmware_adds_its_stall_check(cli):
    from inkloop.hil.target import open_target

    text = NO_VALID.format(gain=3, denominator=[20, 1], more="load = 4")
    text = text.replace("rest = 100", "rest = 100\nvalid = [81, 119]") + '[pins]\ny = "A0"\nu = 9\n'
    Path("rig.toml").write_text(text)
    done = cli("train", "rig.toml", "-o", "m.json", "--steps", 1_000_000, "--workers", 1)
    assert "That is weak" in done.stdout
    assert open_target("m.json").application.stall is not None
    assert open_target(guarded_model("small_heater")).application.stall is None


@pytest.mark.skipif(not LOGS.is_dir(), reason="set INKLOOP_LOGS to the published logs")
def test_real_heaters_do_not_trip_it_until_their_sensor_is_frozen(tmp_path):
    for _, readings, drives in guard_logs.heater_logs(LOGS):
        plant = guard_logs.identified(readings, drives, tmp_path)
        false, frozen = guard_logs.replay(plant, readings, drives)
        assert false is None and frozen < 90
