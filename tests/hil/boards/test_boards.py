import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from hil_support import INKLOOP, QUICK, build_agent, cli, pendulum_model

import inkloop
from inkloop import InkloopError
from inkloop.codegen.model import write_model
from inkloop.hil.boards import find_board, physical
from inkloop.hil.boards.simavr import ARDUINO
from inkloop.hil.build import cache, pio, project
from inkloop.hil.link import ports


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return result


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("board", ["sim-m0", "sim-uno"])
def test_emulate_serves_one_client_after_another_and_never_outlives_us(model_file, board, stop):
    command = [*INKLOOP, "emulate", model_file, "--board", board]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = server.stdout.readline().strip()
            children = psutil.Process(server.pid).children(recursive=True)
            for _ in range(2):
                assert inkloop.hil(model_file, port=port, checks=["step-sequence"]).passed
        finally:
            server.send_signal(stop)
    assert children
    assert wait_until(lambda: all(map(gone, children)), 5)


def test_ctrl_c_during_a_build_stops_the_compiler_and_spoils_nothing(model_file, tmp_path):
    stuck, started = tmp_path / "avr-gcc", tmp_path / "started"
    stuck.write_text(f"#!/bin/sh\ntouch '{started}'\nsleep 100\n")
    stuck.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = ["flash", model_file, "--board", "sim-uno", "-o", tmp_path / "project"]
    with subprocess.Popen([*INKLOOP, *command], stderr=subprocess.PIPE, env=environment) as run:
        assert wait_until(started.exists, 60)
        children = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=5)[1].splitlines()[-1] == b"interrupted"
    assert run.returncode == 130
    assert len(children) >= 3
    assert wait_until(lambda: all(map(gone, children)), 2)
    assert cli(*command).returncode == 0


def test_two_runs_share_a_new_cache_in_a_home_with_an_awkward_name(tmp_path):
    write_model(pendulum_model(), tmp_path / "m.json")
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "O'Brien (模型) & co")}
    command = ["hil", "m.json", "--board", "sim-uno", "--vectors", 100, "--sweep", 100]
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: cli(*command, cwd=tmp_path, env=environment), range(2)))
    assert [(run.returncode, run.stderr.count("error")) for run in runs] == [(0, 0)] * 2


def test_a_projects_path_is_never_given_to_a_shell(model, tmp_path):
    assert inkloop.flash(model, "sim-m0", output=tmp_path / "a(b)&c;'d").flash_bytes > 100
    with pytest.raises(InkloopError, match=r"name a folder without \$"):
        inkloop.flash(model, "sim-m0", output=tmp_path / "$e")


def test_a_second_build_of_the_same_firmware_runs_no_tool(model, monkeypatch):
    first = build_agent(model)
    monkeypatch.setattr(pio, "call", None)
    assert build_agent(model) == first


def test_a_missing_compiler_is_named_with_the_install_command(model_file, tmp_path):
    bare = os.environ | {"PATH": str(tmp_path)}
    run = cli("hil", model_file, "--board", "sim-uno", env=bare)
    assert run.returncode == 2
    assert re.search(
        r"error: sim-uno needs .*avr-gcc.*; run sudo apt install .*gcc-avr", run.stderr
    )
    report = json.loads(cli("doctor", "--json", env=bare).stdout)
    found = {finding["subject"]: finding for finding in report["findings"]}
    assert (report["ready"], found["sim-m0"]["ok"], found["sim-uno"]["ok"]) == (True, True, False)


def test_a_missing_extra_is_named_with_the_install_command(model, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(
        InkloopError, match=r"sim-m0 needs ziglang; run .*python\S* -m pip install SCons"
    ):
        inkloop.hil(model)
    assert not inkloop.doctor().ready
    with pytest.raises(InkloopError, match="needs ziglang"):
        inkloop.demo(tmp_path / "demo")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("board", "ballast", "message"),
    [
        (
            "sim-uno",
            "const char b[28000] __attribute__((progmem))",
            "of flash and sim-uno has 30,7",
        ),
        ("sim-uno", "char b[1600]", "of RAM and sim-uno has 2,048"),
        ("sim-m0", "const char b[300000]", "too big for sim-m0"),
    ],
)
def test_firmware_too_big_for_the_board_is_refused(model, board, ballast, message):
    def change(text):
        use = "model_init(state); *(volatile char *)state = b[*(volatile uint8_t *)state];"
        return f"{ballast} = {{1, 2}};\n" + text.replace("model_init(state);", use)

    with pytest.raises(InkloopError, match=message):
        build_agent(model, board, [("src/controller.c", change)])


@pytest.fixture
def installation(tmp_path, monkeypatch):
    """A user's own PlatformIO, holding a board that inkloop has never heard of."""
    core = tmp_path / "platformio"
    shutil.copytree(pio.offline_core(), core, ignore=shutil.ignore_patterns("*.lock", "*.tmp"))
    boards = core / "platforms" / "inkloop-sim" / "boards"
    shutil.copy(boards / "sim-uno.json", boards / "labduino.json")
    monkeypatch.setenv("PLATFORMIO_CORE_DIR", str(core))
    monkeypatch.setenv("INKLOOP_ARDUINO_CORE", str(ARDUINO))
    local = physical.catalogue
    monkeypatch.setattr(physical, "catalogue", lambda installed: local(installed=True))


def test_a_real_board_is_found_flashed_and_verified(model, installation, usb, tmp_path):
    with inkloop.emulate(pendulum_model(gain=0.9), "sim-uno") as desk:
        (port := tmp_path / 'by id $HOME "[1]*').symlink_to(desk.port)
        usb[port] = "1-2"
        flashed = inkloop.flash(model, "labduino", output=tmp_path / "my project")
        assert flashed.port == str(port)
        assert inkloop.hil(model, port=desk.port, **QUICK).passed
    ini = tmp_path / "my project" / "platformio.ini"
    assert "board = labduino\nframework = arduino\n" in ini.read_text()

    ini.write_text(edited := ini.read_text() + "monitor_speed = 115200\n")
    inkloop.flash(model, "labduino", output=ini.parent, upload=False)
    assert ini.read_text() == edited
    with pytest.raises(InkloopError, match=r"unknown board 'unno' \(did you mean uno"):
        find_board("unno")


def test_a_folder_of_other_files_is_not_overwritten(model, tmp_path):
    (tmp_path / "platformio.ini").write_text("[env:sim-m0]\n")
    with pytest.raises(InkloopError, match="name a new or empty folder"):
        inkloop.flash(model, "sim-m0", output=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["platformio.ini"]


def test_no_port_is_ever_guessed(model, usb, tmp_path, monkeypatch):
    monkeypatch.setattr(project, "build", None)
    with pytest.raises(InkloopError, match="no USB serial port"):
        inkloop.flash(model, "uno")
    for number in range(2):
        (tmp_path / f"ttyUSB{number}").touch()
        usb[tmp_path / f"ttyUSB{number}"] = f"1-{number}"
    with pytest.raises(
        InkloopError, match=r"2 serial ports: .*ttyUSB0.*ttyUSB1.*choose with --port"
    ):
        inkloop.flash(model, "uno")
    assert [port.usb_id for port in inkloop.boards().ports] == ["2341:0043"] * 2


def test_a_board_is_followed_to_its_new_name_after_an_upload(usb, tmp_path, impatient):
    old, new, other = (tmp_path / name for name in ("ttyACM0", "ttyACM1", "ttyUSB0"))
    usb.update({old: "1-2:1.0", new: "1-2:1.2", other: "1-3"})
    old.touch()
    other.touch()
    before = ports.usb_ports()
    old.unlink()
    with pytest.raises(InkloopError, match="did not come back"):
        ports.name_after_upload(str(old), before)
    new.touch()
    assert ports.name_after_upload(str(old), before) == str(new)
    assert ports.name_after_upload(ports.NO_PORT, before) == str(new)


def test_an_unwritable_cache_is_named(model, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("INKLOOP_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(InkloopError, match="set INKLOOP_CACHE"):
        inkloop.hil(model)


def test_only_pyserial_touches_a_port_and_the_host_needs_no_posix_module():
    root = Path(cache.__file__).parents[1]
    imports = {
        path.relative_to(root).as_posix(): set(re.findall(r"^\s*(?:import|from) (\w+)", text, re.M))
        for path in root.rglob("*.py")
        if (text := path.read_text())
    }

    def users(*modules):
        return [name for name, used in imports.items() if used & set(modules)]

    assert users("serial") == ["link/ports.py"]
    assert users("socket") == ["boards/unicorn_chip.py"]
    assert users("fcntl", "termios", "pty", "tty", "select", "grp", "resource") == []
