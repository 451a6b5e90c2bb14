import json
import resource
import signal
import time

import numpy as np
import pytest
from application_support import (
    DYNAMICS,
    FAN,
    Fan,
    described,
    linear_model,
    read_log,
    running,
    stays_safe,
)

import inkloop
from inkloop.hil.app.client import Loop
from inkloop.hil.build import cache
from inkloop.hil.link.link import identify

TWO = """
period = 0.005
[inputs."angle, raw"]
range = [-1, 1]
valid = [-1e9, 1e9]
per_count = 0.0001
[outputs.time]
range = [-12, 12]
counts = [-255, 255]
slew = 240
[outputs.relay]
range = [0, 1]
discrete = true
[dynamics.transfer]
from = "time"
numerator = [0.2]
denominator = [1, 0]
[pins]
"angle, raw" = ["A2", 12]
time = [10, 11]
relay = 4
[firmware]
silence = 5
"""


def test_a_log_keeps_to_the_limits_and_the_slew_and_unwraps_an_encoder(tmp_path):
    path, log = described(tmp_path, TWO), tmp_path / "log.csv"
    limits = {"time": (6.01, 10), "relay": (0, 1)}
    with running(path, "record", path) as rig:
        result = inkloop.record(path, log, seconds=2.6, port=rig.port, excite=limits, hold=0.1)
        assert (result.passed, result.steps, result.overruns) == (True, 520, 0)
        rows = read_log(log)
        assert list(rows) == ["time_", "time", "relay", "angle, raw"]
        volts, angle = rows["time"], rows["angle, raw"]
        assert 6.01 <= volts[10:].min() < volts.max() <= 10
        assert np.abs(np.diff(volts)).max() == pytest.approx(1.2, abs=0.05)
        assert set(rows["relay"]) == {0, 1}
        assert angle[-1] > 32_768 * 0.0001
        assert angle[1:] == pytest.approx(np.cumsum(volts)[:-1] * 0.2 * 0.005, abs=0.005)
        assert stays_safe(rig, {4: 0, 10: 0, 11: 0}, 0.05)

        def dawdle(status):
            rig.wait(0.5)

        late = inkloop.record(path, log, seconds=9, port=rig.port, excite=limits, progress=dawdle)
        assert late.fault == "host"
        assert late.path == tmp_path / "log.partial.csv" and len(read_log(log)["time"]) == 520
        assert read_log(late.path)["time_"] == pytest.approx(0.005 * np.arange(late.steps))
        assert 50 < late.steps < 150


@pytest.fixture
def fan(tmp_path):
    path = described(tmp_path, FAN)
    with running(path, "record", path, Fan()) as rig:

        def record(**options):
            given = {"seconds": 10, "excite": {"drive": (100, 150)}, "port": rig.port, **options}
            return inkloop.record(path, tmp_path / "log.csv", **given)

        yield rig, record


def test_ctrl_c_stops_the_rig_and_keeps_the_rows(fan):
    def interrupt(status):
        if status.done > 0.1:
            raise KeyboardInterrupt

    rig, record = fan
    result = record(progress=interrupt)
    assert result.interrupted
    assert len(read_log(result.path)["speed"]) == result.steps > 40
    assert stays_safe(rig, {9: 0}, 0.1)


def test_a_reset_in_mid_run_is_reported_and_keeps_the_rows(fan):
    pressed = []

    def press(status):
        if status.done > 0.1 and not pressed:
            pressed.append(rig.press_reset())

    rig, record = fan
    result = record(progress=press)
    assert (result.passed, result.fault) == (False, "reset")
    assert 40 < len(read_log(result.path)["speed"]) < 100
    assert stays_safe(rig, {9: 0}, 0.1)


def test_a_broken_sensor_from_the_start_leaves_the_earlier_log(fan, tmp_path):
    rig, record = fan
    earlier = record(seconds=0.1, excite={"drive": (0, 0)}).path.read_text()
    rig.force("speed", 300)
    result = record()
    assert (result.fault, result.path) == ("range", None)
    assert (tmp_path / "log.csv").read_text() == earlier
    assert not any(level > 0 for _, pin, level in rig.changes if pin == 9)


def test_each_row_is_on_the_disk_before_the_next_is_fetched(fan, tmp_path):
    def look(status):
        if status.done > 0.1:
            lags.append(round(100 * status.done) - len(read_log(tmp_path / "log.csv")["time"]))

    lags = []
    assert fan[1](seconds=2, progress=look).passed
    assert lags and max(lags) < 50  # a second


def test_a_failed_write_stops_the_rig_and_leaves_whole_rows(fan, tmp_path):
    rig, record = fan
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, usual[1]))
    try:
        with pytest.raises(inkloop.InkloopError, match="rows until then are in that file"):
            record()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (tmp_path / "log.csv").read_text().endswith("\n")
    assert len(read_log(tmp_path / "log.csv")["time"]) > 50
    assert stays_safe(rig, {9: 0}, 0.1)


def test_a_board_flashed_with_other_limits_is_not_armed(fan, tmp_path):
    rig, record = fan
    described(tmp_path, FAN.replace("-280, 280", "-100, 100"))
    with pytest.raises(inkloop.InkloopError, match="with other pins or limits"):
        record()
    assert not any(level > 0 for _, pin, level in rig.changes if pin == 9)


@pytest.fixture
def model(tmp_path):
    return linear_model(described(tmp_path, FAN + DYNAMICS), [1, 0.5])


def test_a_step_that_differs_from_python_fails_the_recording(cli, model, monkeypatch):
    honest = Loop.rows

    def one_count_off(self, words):
        rows = honest(self, words)
        rows.computed[17:18] += 1
        return rows

    monkeypatch.setattr(Loop, "rows", one_count_off)
    options = "--board sim-uno --set speed=50 --seconds 1 -o log.csv"
    result = cli("record", model, *options.split())
    assert result.exit_code == 1
    assert "1 mismatches with Python in 50 steps" in result.stdout
    assert "at step 17 the chip gave" in result.stdout


def test_run_controls_a_simulated_rig_for_the_time_given(cli, model):
    options = "--board sim-uno --set speed=50 --seconds 2 --json"
    result = cli("run", model, *options.split())
    assert result.exit_code == 0
    last = json.loads(result.stdout)
    assert (last["armed"], last["steps"], last["outputs"]) == (False, 100, {"drive": 0})
    speeds = [float(line.split()[3]) for line in result.stderr.splitlines() if " s  speed" in line]
    assert speeds[0] < 35 < speeds[-1] < 60


def test_keep_leaves_the_rig_running_unless_its_first_step_fails(cli, model):
    assert (
        "--keep needs a board that outlasts"
        in cli("run", model, "--board=sim-uno", "--keep").stderr
    )
    with running(model, "app", model.with_suffix(".toml")) as rig:
        command = "run", model, "--port", rig.port, "--set", "speed=50", "--keep"
        rig.force("speed", 300)
        broken = cli(*command)
        assert (broken.exit_code, "speed left its limits" in broken.stdout) == (1, True)
        rig.force("speed", None)
        assert cli(*command).stdout == "armed, and left running\n"
        rig.wait(4)  # four times the silence that would end a run without --keep
        assert rig.readings["speed"] == pytest.approx(50, abs=8)


def test_a_board_that_forgets_its_run_in_a_power_cut_is_still_reported(model, monkeypatch):
    def forgetful(name):
        return {file: text.replace(".noinit", ".bss") for file, text in sources(name).items()}

    def cut_the_power(board, now):
        if now.steps > 5:
            rig.press_reset()

    sources = cache.sources
    monkeypatch.setattr(cache, "sources", forgetful)
    with running(model, "app", model.with_suffix(".toml")) as rig:
        last = inkloop.run(model, port=rig.port, watch=cut_the_power)
    assert (last.armed, last.fault) == (False, "reset")


def test_simulate_is_flashed_as_a_real_board_and_a_killed_recording_keeps_its_rows(spawn, tmp_path):
    described(tmp_path, FAN + DYNAMICS)
    rig = spawn("simulate", "rig.toml", "--fast")
    board = "--board", "sim-uno", "--port", rig.stdout.readline().strip()
    step = "--excite=drive=100:100", "--hold=0.02", "--seconds=9000"
    recorder = spawn("record", "rig.toml", *board, *step, "-o", "log.csv")
    assert "recording\n" in recorder.stderr
    time.sleep(0.7)
    recorder.terminate()
    assert "interrupted; the outputs are safe" in recorder.communicate()[0]
    rows = read_log(tmp_path / "log.csv")
    assert rows["speed"] == pytest.approx(110 * (1 - np.exp(-rows["time"] / 0.3)), abs=5)
    assert rows["speed"][-1] > 10
    recorder = spawn("record", "rig.toml", *board[2:], *step, "-o", "log.csv")
    assert "recording\n" in recorder.stderr
    time.sleep(0.7)
    recorder.kill()
    recorder.wait()
    assert len(read_log(tmp_path / "log.partial.csv")["time"]) > 5
    assert len(read_log(tmp_path / "log.csv")["time"]) == len(rows["time"])
    rig.send_signal(signal.SIGINT)
    assert rig.wait() == 130


def test_a_wait_may_end_within_a_slow_rigs_step(tmp_path):
    path, slow = described(tmp_path, FAN), Fan()
    slow.period = 0.5
    with running(path, "record", path, slow) as rig:
        identify(rig.port, 115_200)  # out of its bootloader
        for seconds in (0.6, 0.7):
            before = rig.seconds
            rig.wait(seconds)
            assert seconds <= rig.seconds - before < seconds + 0.7
