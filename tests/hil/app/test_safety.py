"""Each fault, on sim-uno, judged at the pins and in the chip's own time."""

import struct

import numpy as np
import pytest
from application_support import (
    FAN,
    Fan,
    connected,
    described,
    linear_model,
    read_log,
    running,
    stays_safe,
    went_safe_at,
)

import inkloop
from inkloop.hil.app import client as loop
from inkloop.hil.boards.simulated_rig import FLOATING
from inkloop.hil.link.protocol import Request
from inkloop.hil.target import open_target

HEATER = """
period = 0.02
[inputs.temperature]
range = [0, 200]
counts = [0, 1023]
valid = [5, 150]
rest = 20
[outputs.heater]
range = [0, 100]
counts = [255, 0]  # on when low
slew = 200
[set_points.temperature]
range = [30, 80]
initial = 50
[goal]
settle = 2
limits = { temperature = [0, 90] }
[dynamics.transfer]
numerator = [1]
denominator = [1, 1]
[pins]
temperature = "A0"
heater = 9
"""
OFF = {9: 255}
OWN_READ = """
int16_t read_temperature()
{
    const int trouble = analogRead(A1) >> 8;
    if (trouble == 1) delay(30);
    if (trouble == 3) noInterrupts();
    while (analogRead(A1) >> 9) {}
    return analogRead(A0);
}
"""
SLOW, HANG, HANG_DEAF = 300, 600, 900

MOTOR = """
period = 0.01
[inputs.position]
range = [-4, 4]
valid = [-3, 3]
per_count = 0.001
[outputs.drive]
range = [-255, 255]
counts = [-255, 255]
[set_points.position]
range = [-2, 2]
[features]
error = { kind = "error", of = "position", range = [-0.25, 0.25] }
[goal]
settle = 0.6
[dynamics.transfer]
numerator = [0.008]
denominator = [0.03, 1, 0]
[pins]
position = [2, 4]  # one has an interrupt of its own, and the other shares one
drive = { pwm = 5, direction = [7, 8] }
"""
STOPPED = {5: 0, 7: 0, 8: 0}

ROBOT = """
period = 0.01
[inputs.tilt]
range = [-2, 2]
counts = [0, 1023]
valid = [-1.9, 1.9]
[inputs.gyro]
range = [-10, 10]
counts = [0, 1023]
valid = [-9.9, 9.9]
[outputs.motor]
range = [-6, 6]
counts = [-255, 255]
[features]
lean = { kind = "complementary", of = "tilt", gyro = "gyro", filter = 0.1, range = [-0.5, 0.5] }
gyro = {}
[goal]
settle = 4
[dynamics]
a = [[0, 1], [30, 0]]
b = [[0], [2]]
c = [[1, 0], [0, 1]]
states = { angle = 0.05, rate = 0 }
[pins]
tilt = "A0"
gyro = "A1"
motor = [5, 6]
[firmware]
limits = { lean = [-0.45, 0.45] }
"""
COASTING = {5: 0, 6: 0}


@pytest.fixture
def heater(tmp_path):
    """It starts by itself, and its read function makes the trouble that pin A1 asks for."""
    (tmp_path / "own.cpp").write_text(OWN_READ)
    own = HEATER.replace('"A0"', '{ read = "read_temperature" }')
    plant = described(tmp_path, own + '[firmware]\nsource = "own.cpp"\nautostart = true\n')
    extra = 'trouble = "A1"\n[inputs.trouble]\nrange = [0, 1023]\ncounts = [0, 1023]\n'
    wired = HEATER.replace("numerator", 'to = "temperature"\nnumerator') + extra
    bench = described(tmp_path, wired, "bench.toml")
    with connected(linear_model(plant, [2, 1]), "app", bench, plant) as (rig, chip):
        yield rig, chip


def heating(rig, chip):
    assert chip.arm().fault is None
    rig.wait(0.6)
    assert 0 <= rig.levels[9] < 200
    return rig.seconds


def test_an_open_sensor_cuts_the_heater_at_once_until_it_is_armed_again(heater):
    rig, chip = heater
    for reading in (200, 0, 95):  # open, shorted, and past the goal's limit
        heating(rig, chip)
        rig.force("temperature", reading)
        broke = rig.seconds
        rig.wait(0.1)
        assert went_safe_at(rig, OFF) - broke < 0.03  # the slew limit would take over 0.1 s
        rig.force("temperature", None)
        assert stays_safe(rig, OFF)
        now = chip.read()
        assert (now.armed, now.fault, now.outputs) == (False, "range", {"heater": 0})
        assert now.problem.startswith("temperature left its limits of 5.0")
        assert chip.disarm().fault == "range"
    heating(rig, chip)


def test_a_heater_whose_sensor_has_fallen_off_is_cut_although_the_reading_moves(heater):
    rig, chip = heater
    chip.arm()
    for tenth in range(round(10 * chip.loop.app.stall.seconds) + 10):
        rig.force("temperature", 30 - tenth / 2)  # it cools, away from the set point
        rig.wait(0.1)
    assert chip.read().fault == "stall"
    assert stays_safe(rig, OFF)


def test_a_hung_loop_leaves_the_heater_off_until_it_is_armed_again(heater):
    rig, chip = heater
    heating(rig, chip)
    rig.force("trouble", HANG)
    hung = rig.seconds
    rig.wait(0.3)
    assert went_safe_at(rig, OFF) - hung < 0.1
    rig.force("trouble", None)
    assert stays_safe(rig, OFF)
    assert chip.read().fault == "hung"
    heating(rig, chip)


def test_a_hang_with_interrupts_off_resets_the_chip_which_does_not_start_again(heater):
    rig, chip = heater
    heating(rig, chip)
    rig.force("trouble", HANG_DEAF)
    hung = rig.seconds
    rig.wait(0.1)
    assert went_safe_at(rig, {9: FLOATING}) - hung < 0.07
    rig.force("trouble", None)
    assert chip.read().fault == "reset"
    assert stays_safe(rig, OFF, 2.5)
    heating(rig, chip)


def test_autostart_arms_a_board_by_itself_but_not_after_a_fault_and_a_reset(heater):
    rig, chip = heater
    rig.wait(2.5)
    assert chip.read().armed
    assert rig.levels[9] < 255
    rig.force("temperature", 0)
    rig.wait(0.1)
    rig.force("temperature", None)
    rig.press_reset()
    rig.wait(0.1)
    assert chip.read().fault == "range"
    assert stays_safe(rig, OFF, 2.5)


def test_slow_steps_are_counted_and_the_period_does_not_drift(heater):
    rig, chip = heater
    chip.arm()
    rig.wait(0.1)
    first = next(when for when, pin, level in rig.changes if pin == 9 and 0 <= level < 255)
    rig.force("trouble", SLOW)
    rig.wait(0.6)
    rig.force("trouble", None)
    rig.wait(0.1)
    now = chip.read()
    assert now.armed
    assert now.overruns == pytest.approx(10, abs=3)  # a step of 30 ms misses one period in three
    assert 0.03 < now.longest_step_s < 0.051
    chip.set_point("temperature", 70)
    since = rig.seconds
    rig.wait(1)
    writes = np.array([when for when, pin, _ in list(rig.changes) if pin == 9 and when > since])
    assert len(writes) > 10
    assert np.abs((writes - first + 0.01) % 0.02 - 0.01).max() < 0.0005


def test_a_repeated_arm_request_does_not_clear_a_later_fault(heater):
    rig, chip = heater
    heating(rig, chip)
    rig.force("temperature", 0)
    rig.wait(0.1)
    rig.force("temperature", None)
    again = struct.pack("<IIHBBhh", 0, 0, 0, chip.loop.look().state.run, 0, 0, 0)
    chip.loop.link.exchange([Request(loop.ARM, again, 16 + 2 * 5 + 4)])
    assert stays_safe(rig, OFF)
    assert chip.read().fault == "range"


@pytest.mark.parametrize("valid", ["", "valid = [-1e12, 1e12]"])
def test_a_conveyors_position_has_no_bound(tmp_path, valid):
    speed = 'speed = { kind = "rate", of = "position", range = [-3, 3] }\n'
    text = MOTOR.replace("valid = [-3, 3]", valid).replace("points.position", "points.speed")
    path = described(
        tmp_path,
        text.replace(
            'error = { kind = "error", of = "position"',
            speed + 'error = { kind = "error", of = "speed"',
        ),
    )
    model = linear_model(path, [0, 1])
    (sensor,) = open_target(model).application.sensors
    assert (sensor.low, sensor.high) == (-(2**31), 2**31 - 1)
    with connected(model, "app", path) as (rig, chip):
        chip.set_point("speed", 2)
        chip.arm()
        rig.wait(3)
        assert chip.read().armed and chip.read().inputs["position"] > 4


def test_a_stalled_motor_is_cut_off_and_a_busy_one_is_not(tmp_path):
    path = described(tmp_path, MOTOR)
    model = linear_model(path, [1])
    with connected(model, "app", path) as (rig, chip):
        chip.set_point("position", 1.8)
        assert stays_safe(rig, STOPPED, 2.5)  # it boots disarmed
        chip.arm()
        rig.wait(0.7)
        assert rig.levels[5] > 240  # flat out for twice the stall time
        rig.wait(1.2)
        now = chip.read()
        assert now.armed
        assert now.inputs["position"] == pytest.approx(rig.readings["position"], abs=0.0015)
        assert now.inputs["position"] == pytest.approx(1.8, abs=0.01)

        rig.force("position", rig.readings["position"])
        chip.set_point("position", 0)
        rig.wait(0.05)
        assert [rig.levels[pin] for pin in (7, 8)] == [0, 255]
        jammed = max(when for when, pin, level in list(rig.changes) if pin == 5 and level > 240)
        rig.wait(0.4)
        assert went_safe_at(rig, STOPPED) - jammed == pytest.approx(0.3, abs=0.02)
        assert stays_safe(rig, STOPPED)
        assert chip.read().problem.startswith("position made no progress under drive")

        chip.set_point("position", 1)
        chip.arm()
        rig.wait(0.1)
        assert rig.levels[5] > 240
        with pytest.raises(inkloop.InkloopError, match="must be from -2 to 2"):
            chip.set_point("position", 20)
    with running(model, "app", path) as rig:
        with pytest.raises(inkloop.InkloopError, match="runs the app firmware"):
            inkloop.hil(model, port=rig.port)
        assert stays_safe(rig, STOPPED, 0.1)


def test_a_robot_is_excited_while_it_balances_and_is_cut_off_once_it_falls(tmp_path):
    path, log = described(tmp_path, ROBOT), tmp_path / "log.csv"
    model = linear_model(path, [-2.5, -6])
    with running(model, "record", path) as rig:
        result = inkloop.record(model, log, seconds=3, port=rig.port, excite={"motor": (-1, 1)})
        assert (result.passed, result.vectors, result.mismatches) == (True, 300, 0)
        rows = read_log(log)
        added = rows["motor"] - rows["motor_controller"]
        assert -1 <= added.min() < -0.7 < 0.7 < added.max() <= 1
        assert np.abs(rows["tilt"]).max() < 0.15

        rig.restore()
        with inkloop.connect(model, port=rig.port) as chip:
            rig.restore()
            chip.arm()
            rig.wait(0.3)
            assert chip.read().armed
            rig.load("motor", 9)
            while rig.readings["tilt"] < 0.5:
                rig.wait(0.01)
            rig.wait(0.03)
            assert chip.read().problem == "lean left its limits of -0.45 to 0.45; check the rig"
            rig.restore()  # stood up again
            assert stays_safe(rig, COASTING)
            chip.arm()
            rig.wait(0.05)
            assert chip.read().outputs["motor"] < 0


def test_a_silent_host_ends_a_recording_safely_and_its_rows_are_kept(tmp_path):
    path, log = described(tmp_path, FAN), tmp_path / "log.csv"
    options = {"seconds": 20, "excite": {"drive": (80, 120)}, "hold": 0.2}
    silences = []

    def fall_silent(status):
        if (status.done or 0) > 0.05 and not silences:
            assert rig.levels[9] >= 80
            silences.append(rig.seconds)
            rig.wait(1.5)

    with running(path, "record", path, Fan()) as rig:
        result = inkloop.record(path, log, port=rig.port, progress=fall_silent, **options)
        assert (result.passed, result.fault) == (False, "host")
        assert 0.8 < went_safe_at(rig, {9: 0, 8: 0}) - silences[0] < 1.01
        assert stays_safe(rig, {9: 0, 8: 0})
        rows = read_log(log)
        assert rows["time"] == pytest.approx(0.02 * np.arange(result.steps))
        assert 1.9 < rows["time"][-1] < 2.5  # a second with the host, and one without

        again = inkloop.record(path, log, port=rig.port, **{**options, "seconds": 1})
        assert again.passed
        assert read_log(log)["drive"].max() >= 80


def test_the_agent_holds_the_pins_safe_while_it_answers_test_vectors(tmp_path):
    path = described(tmp_path, HEATER)
    model = linear_model(path, [2, 1])
    with running(model, "agent", path) as rig:
        result = inkloop.hil(model, port=rig.port, checks=["step-random"], vectors=200)
        assert result.passed
        assert result.vectors >= 100
        assert {(pin, level) for _, pin, level in rig.changes if pin != 13} <= {(9, 255), (9, -1)}
        assert rig.levels[9] == 255
        with pytest.raises(inkloop.InkloopError, match="agent firmware, which drives no rig"):
            inkloop.run(model, port=rig.port)
