"""Each export is built as its users would build it, and the example is run on the Uno."""

import shutil
import subprocess
from dataclasses import replace

import pytest
import serial
from hil_support import model_of
from random_models import random_controller

import inkloop
from inkloop.hil.boards import find_board
from inkloop.hil.build import elf, pio, project
from inkloop.hil.build.install import start_emulator
from inkloop.trainer.controller.signals import Signal

UNO = find_board("sim-uno")
INI = "[env:sim-uno]\nplatform = inkloop-sim\nboard = sim-uno\nframework = arduino\n"


@pytest.fixture(scope="module")
def model():
    controller = random_controller(2)
    awkward = Signal(name="x */ #error \\", unit="??/", low=-1, high=3)
    chain = controller.chain.model_copy(update={"inputs": (awkward, *controller.chain.inputs[1:])})
    return model_of(replace(controller, chain=chain))


def run_sketch(folder, model):
    """It must print Python's outputs. Returns the numbers that it printed before them."""
    status, log = pio.call(["run", "-d", folder, "-e", "sim-uno"], project.environment(UNO))
    assert status == 0, log
    build = project.Build(UNO, folder)
    build.image.write_bytes(elf.flat_image(build.elf))
    with (
        start_emulator(build, upload=False) as running,
        serial.Serial(running.port, 115200, timeout=30) as port,
    ):
        *printed, status = port.readline().split()
    expected = inkloop.load(model).step([signal.centre for signal in model.program.inputs])
    assert status == b"ok"
    numbers = [float(text) for text in printed]
    assert numbers[-len(expected) :] == pytest.approx(expected, abs=1e-4)
    return numbers[: -len(expected)]


SLOW_ACTUATORS = """
    static uint32_t steps, first;
    if (steps == 0) first = micros();
    if (steps == 90) { Serial.print(micros() - first); Serial.print(' '); }
    delay(++steps % 7 ? 3 : 12);
"""


def test_the_arduino_library_drops_in_and_its_example_keeps_its_period(model, tmp_path):
    library = tmp_path / "lib" / "my_rig"
    inkloop.export(model, library, name="my rig", format="arduino")
    shutil.copytree(library / "examples" / "Control", tmp_path / "src")
    (tmp_path / "platformio.ini").write_text(INI)
    sketch, opening = tmp_path / "src" / "Control.ino", "writeActuators(const float out[])\n{"
    sketch.write_text(sketch.read_text().replace(opening, opening + SLOW_ACTUATORS))
    assert run_sketch(tmp_path, model) == [pytest.approx(900_000, abs=50)]


def test_the_platformio_library_builds_with_its_own_example_project(model, tmp_path):
    inkloop.export(model, tmp_path / "my rig", name="my rig", format="platformio")
    example = tmp_path / "my rig" / "examples" / "control"
    with (example / "platformio.ini").open("a") as ini:
        ini.write(INI)
    assert run_sketch(example, model) == []


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_the_cmake_lines_in_the_manual_build(model, tmp_path, pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "embedding.md").read_text()
    lines = manual.split("```cmake\n")[1].split("```")[0]
    inkloop.export(model, tmp_path / "controller", name="pendulum")
    (tmp_path / "main.c").write_text('#include "pendulum.h"\nint main(void) { return 0; }\n')
    head = "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nadd_executable(firmware main.c)\n"
    (tmp_path / "CMakeLists.txt").write_text(head + lines)
    for step in (["-B", "build"], ["--build", "build"]):
        subprocess.run(["cmake", *step], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "build" / "firmware").exists()
