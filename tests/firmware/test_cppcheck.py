"""cppcheck on all the C, hand-written and generated.

A fault is planted at the end of each file, so one that cppcheck passes over fails the test too.
"""

import subprocess
from pathlib import Path

import pytest
from application_support import described, linear_model
from random_chains import random_chained
from stored_models import MODELS

from inkloop.codegen.c.emit import headers
from inkloop.codegen.c.packages import platformio
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import read_model
from inkloop.hil.boards import find_board
from inkloop.hil.build import cache
from inkloop.hil.target import open_target

ROOT = Path(__file__).parents[2]
FAULT = "\nint planted_{0}(void) {{ const int two[2] = {{0, 0}}; return two[2]; }}\n"
REGISTERS = ["UDR0", "TCNT1H", "TIFR1", "WDTCSR", "PCICR"]
CHIPS = {
    "avr8": [
        *("__AVR__", "__AVR_HAVE_MUL__", "__AVR_HAVE_LPMX__", "PROGMEM=", "PCINT0_vect=on_pins"),
        "ISR(vector,...)=void vector()",
        *(f"{name}=registers[{n}]" for n, name in enumerate(REGISTERS)),
    ],
    "arm32-wchar_t4": [
        *("__ARM_ARCH_7EM__", "__ARM_FEATURE_DSP", "__ARM_FEATURE_SAT", "__ARMEL__", "TEENSYDUINO")
    ],
}


def findings(folder, files, *options):
    """What cppcheck says of the files, less the planted faults, which it must all have found."""
    code = {name: text for name, text in files.items() if name.endswith((".c", ".cpp", ".h"))}
    cache.write(folder, {n: text + FAULT.format(k) for k, (n, text) in enumerate(code.items())})
    command = [
        *("cppcheck", "--quiet", "--enable=warning,style,performance,portability"),
        *("--template={file}:{line}: {id}: {message}", "-D__GNUC__", "-D__OPTIMIZE__"),
        *("-Iinclude", "-Isrc", *options, "."),
    ]
    said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    planted = [line for line in said.splitlines() if "Array 'two[2]' accessed" in line]
    assert {line.partition(":")[0] for line in planted} == set(code), said
    return "\n".join(line for line in said.splitlines() if line not in planted)


def on(chip):
    return [f"--platform={chip}", *(f"-D{name}" for name in CHIPS[chip])]


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    """The example, with one more output for each kind of pin that it lacks."""
    folder = tmp_path_factory.mktemp("robot")
    own = (ROOT / "examples" / "robot.cpp").read_text()
    (folder / "robot.cpp").write_text(own + "void push(int16_t counts) { tone(12, counts); }\n")
    text = (ROOT / "examples" / "robot.toml").read_text()
    more = """[outputs]
    pair = { range = [-1, 1], counts = [-255, 255] }
    lamp = { range = [0, 1], counts = [0, 255] }
    relay = { range = [0, 1], discrete = true }
    horn = { range = [0, 1] }
    [inputs.battery]
    range = [0, 9]
    counts = [0, 1023]
    valid = [6, 9]
    [pins]
    battery = "A0"
    pair = [5, 6]
    lamp = 10
    relay = 4
    horn = { write = "push" }"""
    text = text.replace("[pins]", more).replace("gyro = {}", "gyro = {}\nbattery = {}")
    plant = described(folder, text)
    return open_target(linear_model(plant, [0.1] * 5), plant)


@pytest.mark.parametrize("firmware", ["agent", "app", "record"])
@pytest.mark.parametrize("chip", CHIPS)
def test_each_firmware_of_a_rig(robot, tmp_path, chip, firmware):
    files = robot.project(firmware, find_board("uno"))
    assert not findings(tmp_path, files, *on(chip))


@pytest.mark.parametrize("chip", CHIPS)
def test_every_form_whole_chains_and_the_example_sketch(robot, tmp_path, chip):
    programs = [read_model(path).program for path in MODELS]
    programs += [lower(random_chained(seed)) for seed in (1, 8)]
    files = platformio(robot.model.program, "robot")
    for n, program in enumerate(programs):
        files[f"src/m{n}.h"] = headers(program, f"m{n}")[f"m{n}.h"]
    files["all.c"] = "".join(f'#include "m{n}.h"\n' for n in range(len(programs)))
    assert not findings(tmp_path, files, *on(chip))


@pytest.mark.parametrize("chip", CHIPS)
def test_the_bare_port_and_the_probe(tmp_path, chip):
    files = cache.sources("platform/bare") | cache.sources("probe")
    files |= {"bare.c": cache.sources("ports")["bare.c"], "use.c": '#include "probe.h"\n'}
    assert not findings(tmp_path, files, *on(chip))


def test_the_emulators_own_programs(tmp_path):
    assert not findings(tmp_path, cache.sources("simavr"), "--library=posix,gnu")
