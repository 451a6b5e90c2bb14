"""Each way that a serial line fails ends in recovery, or in a named error."""

import os
import threading
import time

import hil_noise
import numpy as np
import pytest
import serial
from hil_line import Line, Noise
from hil_support import QUICK, adder

import inkloop
from inkloop import InkloopError
from inkloop.hil.checks.device import open_device
from inkloop.hil.link import frames, link
from inkloop.hil.link.protocol import HEADER, HELLO, POLICY

ROWS = np.column_stack([np.arange(1, 301), np.arange(300) % 7])
SUMS = np.column_stack([np.cumsum(ROWS[:, 0]).astype(np.int16), ROWS[:, 1]])
XORS = ROWS[:, :1] ^ ROWS[:, 1:]


@pytest.fixture(scope="module")
def adding(model):
    with adder(model) as running:
        yield running.port


@pytest.fixture
def line(adding, tmp_path):
    with Line(adding, tmp_path / "ttyACM0") as line:
        yield line


def at_frame(number, action):
    """A filter that runs `action` in place of passing the numbered write on."""
    count = iter(range(10**9))
    return lambda data: (action(), b"")[1] if next(count) == number else data


def one_step_at_a_time(device):
    return np.vstack([device.steps(row[None]) for row in ROWS])


def give_up_after(monkeypatch, seconds=0.4):
    """For when no more answers will come, however long we wait."""
    monkeypatch.setattr(link, "GIVE_UP_SECONDS", seconds)


def test_a_noisy_line_passes_with_the_trace_of_a_clean_one(model, m0, hasty):
    clean = hil_noise.run(model, m0, 0, 0, vectors=1000)
    for seed in range(1, 4):
        noisy = hil_noise.run(model, m0, seed, 0.001, vectors=1000)
        assert noisy.result.passed
        assert noisy.result.retries > 10
        assert noisy.trace == clean.trace


def test_a_step_sent_again_never_advances_the_state_twice(line, hasty):
    line.up, line.down = Noise(1, 0.01), Noise(2, 0.01)
    with open_device(line.port) as device:
        assert np.array_equal(one_step_at_a_time(device), SUMS)
        assert device.link.retries > 20


def test_repeated_frames_change_nothing(line):
    line.up = line.down = lambda data: data * 2
    with open_device(line.port) as device:
        device.set_point(2, 50)
        assert np.array_equal(device.steps(ROWS[:200]), np.add(SUMS[:200], [100, 0]))
        assert np.array_equal(device.policy(ROWS), XORS)


def test_a_step_is_not_taken_for_a_repeat_when_the_sequence_number_wraps(adding):
    with open_device(adding) as device:
        for between in (254, 255, 256):
            device.reset()
            device.steps(ROWS[:1])
            device.policy(np.zeros((14 * between, 2), int))
            assert np.array_equal(device.steps(ROWS[1:2]), SUMS[1:2])


def test_a_board_that_is_deaf_and_noisy_while_it_boots_is_greeted(line):
    booted = time.monotonic() + 1.5
    banner = iter([b"rst:0x1 (POWERON_RESET),boot:0x13\r\n\x00\xff\x14\x10" * 40 + b"entry\r\n"])
    line.up = lambda data: data if time.monotonic() > booted else b""
    line.down = lambda data: next(banner, b"") + data
    with open_device(line.port) as device:
        assert np.array_equal(device.policy(ROWS), XORS)


def test_a_reset_in_mid_run_is_survived_with_the_state_rebuilt(line):
    line.up = at_frame(150, line.reset_board)
    with open_device(line.port) as device:
        assert np.array_equal(one_step_at_a_time(device), SUMS)
        assert device.link.resets == 1


def test_the_unos_reset_button_is_survived_in_each_kind_of_check(model, tmp_path):
    with inkloop.emulate(model, "sim-uno") as uno, Line(uno.port, tmp_path / "tty") as line:
        presses = [at_frame(n, lambda: uno.child.ask("r")) for n in (20, 150, 400)]
        line.up = lambda data: min((press(data) for press in presses), key=len)
        result = inkloop.hil(model, port=line.port, **QUICK)
    assert result.passed
    assert result.resets >= 2


def test_a_board_that_keeps_resetting_is_named(line):
    count = iter(range(10**9))
    line.up = lambda data: (next(count) % 20 == 19 and line.reset_board()) or data
    with open_device(line.port) as device, pytest.raises(InkloopError, match="keeps resetting"):
        one_step_at_a_time(device)


def test_firmware_that_crashes_on_an_input_is_named(model, hasty):
    crash = "out[0] = in[0] == 200 ? *(volatile int16_t *)4 : 0;"
    with (
        adder(model, policy=crash) as running,
        open_device(running.port) as device,
        pytest.raises(InkloopError, match="resets each time"),
    ):
        device.policy(ROWS, timed=True)


def test_usb_that_comes_back_under_another_name_is_found_again(line, usb, tmp_path):
    renamed, stranger = tmp_path / "ttyACM1", tmp_path / "ttyUSB0"
    stranger.touch()
    usb.update({line.path: "1-2:1.0", renamed: "1-2:1.0", stranger: "1-3:1.0"})
    line.up = at_frame(100, lambda: line.unplug(back_as=renamed))
    with open_device(line.port) as device:
        assert np.array_equal(one_step_at_a_time(device), SUMS)
        assert device.link.port.name == str(renamed)
    assert not stranger.read_bytes()


def test_another_device_that_takes_the_name_is_left_alone(line, usb, impatient):
    usb[line.path] = "1-2:1.0"

    def swap():
        usb[line.path] = "1-3:1.0"
        line.unplug(back_as=line.path, after=0)

    line.up = at_frame(100, swap)
    with open_device(line.port) as device, pytest.raises(InkloopError, match="disconnected"):
        one_step_at_a_time(device)


def test_a_pulled_cable_exits_2_within_15_seconds(cli, model_file, m0, tmp_path, monkeypatch):
    pulled, usual = [], link.GIVE_UP_SECONDS

    def pull():
        line.unplug()
        pulled.append(time.monotonic())

    give_up_after(monkeypatch, 2)
    with Line(m0, tmp_path / "tty", at_frame(100, pull)) as line:
        run = cli("hil", model_file, "--port", line.port)
    assert time.monotonic() - pulled[0] - 2 + usual < 15
    assert run.exit_code == 2
    assert run.stderr.splitlines()[-1] == (
        f"error: {line.port} was disconnected and did not come back; check the cable and the power"
    )


def test_a_board_that_falls_silent_is_named(line, monkeypatch):
    with open_device(line.port) as device, pytest.raises(InkloopError, match="stopped answering"):
        give_up_after(monkeypatch)
        line.down = lambda data: b""
        device.policy(ROWS)


def test_a_line_that_passes_only_short_frames_is_named(line, impatient, hasty):
    line.up = lambda data: data[:20]
    with open_device(line.port) as device, pytest.raises(InkloopError, match="loses too many"):
        device.policy(ROWS)


@pytest.mark.parametrize(
    ("heard", "message"), [(b"", "no answer"), (b"Temperature: 21\r\n", "noise.*Temperature")]
)
def test_a_port_with_no_agent_is_named(line, monkeypatch, heard, message):
    give_up_after(monkeypatch, 1 if heard else 0.4)
    line.down = lambda data: heard
    with pytest.raises(InkloopError, match=message), open_device(line.port):
        pass


def test_a_port_that_echoes_is_not_taken_for_an_agent(monkeypatch):
    give_up_after(monkeypatch)
    with pytest.raises(InkloopError, match="only noise"), open_device("loop://"):
        pass


@pytest.mark.parametrize(
    ("at", "byte", "message"),
    [(0, 9, "speaks protocol 9"), (1, 2, "runs the app firmware"), (1, 3, "runs the record firm")],
)
def test_another_protocol_or_a_firmware_that_drives_a_rig_gets_only_hellos(
    model, line, at, byte, message
):
    def rewritten(data):
        bodies = [bytearray(frames.decode(frame)) for frame in data.split(frames.END)[:-1]]
        for body in bodies:
            body[HEADER + at] = byte
        return b"".join(frames.encode(bytes(body)) for body in bodies)

    sent = bytearray()
    line.up, line.down = lambda data: (sent.extend(data), data)[1], rewritten
    with pytest.raises(InkloopError, match=message) as raised:
        inkloop.hil(model, port=line.port)
    assert raised.value.exit_status == 2
    assert {frames.decode(bytes(frame))[0] for frame in sent.split(frames.END) if frame} == {HELLO}


def test_a_board_that_is_reflashed_in_mid_run_is_named(line, m0):
    line.up = at_frame(50, lambda: line.reset_board(m0))
    with open_device(line.port) as device, pytest.raises(InkloopError, match="changed to the"):
        one_step_at_a_time(device)


def test_a_busy_port_names_who_holds_it(line, impatient):
    with (
        serial.Serial(line.port, exclusive=True),
        pytest.raises(InkloopError, match=rf"in use by .*pid {os.getpid()}\)"),
        open_device(line.port),
    ):
        pass


def test_a_port_that_is_busy_for_a_moment_is_waited_for(line):
    threading.Timer(0.5, serial.Serial(line.port, exclusive=True).close).start()
    with open_device(line.port) as device:
        assert device.identity.hash == "adde0001"


def test_a_forbidden_port_says_how_to_get_permission(line, impatient):
    name, user = os.path.realpath(line.port), os.geteuid()
    line.path.chmod(0)
    os.seteuid(user or 65534)  # root may open anything
    try:
        with pytest.raises(InkloopError, match=r"no permission.*usermod -aG"), open_device(name):
            pass
    finally:
        os.seteuid(user)


def test_batches_fill_the_unos_buffer_and_never_overrun_it(model, tmp_path):
    """The chip is far slower than the line here, so a third batch in flight would be lost."""
    slow = "__builtin_avr_delay_cycles(10000); out[0] = in[0] ^ in[1];"
    events = []
    with adder(model, "sim-uno", slow) as uno, Line(uno.port, tmp_path / "tty") as line:
        with open_device(line.port) as device:
            line.up = lambda data: (events.append(data), data)[1]
            line.down = lambda data: (events.append(None), data)[1]
            assert np.array_equal(device.policy(ROWS), XORS)
            assert np.array_equal(device.policy(ROWS, timed=True), XORS)
        assert device.link.retries == 0
    sent = b"".join(filter(None, events)).split(b"\0")
    batches = [frame for frame in sent if (frames.decode(frame) or b"?")[0] == POLICY]
    assert ROWS.size * 2 / sum(len(frame) + 1 for frame in batches) > 0.88
    assert max(map(len, batches)) < 63


def test_the_next_batch_is_sent_before_the_last_is_answered(line):
    sent = []
    with open_device(line.port) as device:
        write, read = device.link.port.write, device.link.port.read
        device.link.port.write = lambda data: (sent.append("write"), write(data))[1]
        device.link.port.read = lambda count: (sent.append("read"), read(count))[1]
        device.policy(ROWS)
    assert sent[:3] == ["write", "write", "read"]
