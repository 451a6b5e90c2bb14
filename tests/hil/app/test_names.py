"""Users' names stay text in a rig's C, its platformio.ini, its log and the printed commands."""

import csv
import os
import subprocess

import numpy as np
import pytest
import tomli_w
from application_support import FAN, described, linear_model
from platformio.project.config import ProjectConfig

import inkloop
from inkloop.base.shell import command_line
from inkloop.hil.app.client import Rows
from inkloop.hil.app.log import LogFile
from inkloop.hil.boards import find_board
from inkloop.hil.build import cache, pio
from inkloop.hil.target import open_target
from inkloop.trainer.logs.reader import read_log

NAMES = [
    "int",
    "*/ #error x /*",
    "ends in \\",
    "??/",
    "two\nlines",
    "return\rhere",
    "角度",
    '=HYPERLINK("x")',
    "-1+2",
    "@sum",
    'say "a, b"; c',
    "tab\there|",
    "${sysenv.HOME}",
    "]]>",
    "time",
    "Time",
    "# hash",
    "size (mm)",
    "12",
]
SENSOR = {"range": [0, 1023], "counts": [0, 1023], "valid": [0, 1023]}
DRIVE = {"range": [0, 255], "counts": [0, 255]}


def rig_of(folder, inputs, outputs, **tables):
    rig = {
        "period": 0.1,
        "inputs": dict.fromkeys(inputs, SENSOR),
        "outputs": dict.fromkeys(outputs, DRIVE),
        "pins": {n: {"read" if n in inputs else "write": "mine"} for n in (*inputs, *outputs)},
        "firmware": {"source": "own.cpp"},
    }
    return described(folder, tomli_w.dumps(rig | tables))


def test_any_names_and_source_files_make_firmware_that_builds(tmp_path):
    sources = {
        "a;touch ran $X `b`.cpp": '#include "é h.h"\nint16_t mine() { return ONE; }',
        "a_touch_ran__X__b_.cpp": "void push(int16_t) {}",
        "é h.h": "#define ONE 1",
    }
    cache.write(tmp_path, sources)
    inputs, outputs = NAMES[:4], [*NAMES[4:8], "a b", "a_b"]
    pins = dict(zip(inputs, [{"read": "mine"}, "A0", "A1", "A2"], strict=True))
    pins |= dict(zip(outputs, [{"write": "push"}, 3, 5, 6, 9, 10], strict=True))
    path = rig_of(tmp_path, inputs, outputs, pins=pins, firmware={"source": list(sources)})
    built = inkloop.flash(linear_model(path, [1]), "sim-uno", firmware="record", plant=path)
    assert "角度" in (built.project / "src" / "pins.cpp").read_text(encoding="utf-8")
    assert not list(built.project.glob("ran*"))


@pytest.mark.parametrize("name", ["setup", "loop", "pins_hold", "out"])
def test_a_function_named_as_one_of_the_firmwares_is_refused(tmp_path, name):
    (tmp_path / "own.cpp").touch()
    path = described(tmp_path, f'{FAN}[firmware]\nsource = "own.cpp"\nsetup = "{name}"')
    with pytest.raises(inkloop.InkloopError, match=f"itself uses the name {name}; rename"):
        inkloop.flash(path, "sim-uno", firmware="record")


def test_a_function_named_as_a_keyword_is_blamed_on_the_description(tmp_path):
    (tmp_path / "own.cpp").touch()
    path = described(tmp_path, f'{FAN}[firmware]\nsource = "own.cpp"\nsetup = "while"')
    with pytest.raises(inkloop.InkloopError, match=r"while.\n.*check the functions that \[pins"):
        inkloop.flash(path, "sim-uno", firmware="record")


BAD_OPTIONS = ["${sysenv.HOME}", "a ; b", "a\nextra_scripts = x", "a\n", "!echo x", "a, b", "a]"]


def test_platformio_reads_the_libraries_as_given_or_they_are_refused(tmp_path):
    def project(libraries):
        path = described(tmp_path, FAN + tomli_w.dumps({"firmware": {"libraries": libraries}}))
        return open_target(path).project("record", find_board("uno"))

    libraries = ["owner/Two Words@^1.2", "x=symlink://../my lib", "Wire"]
    cache.write(tmp_path, project(libraries))
    assert dict(ProjectConfig(str(tmp_path / "platformio.ini")).items(env="uno")) == {
        "platform": "atmelavr",
        "board": "uno",
        "framework": ["arduino"],
        "lib_deps": libraries,
    }
    for text in BAD_OPTIONS:
        with pytest.raises(inkloop.InkloopError, match="give a PlatformIO library"):
            project([text])


def test_a_board_id_that_could_not_head_a_section_never_reaches_platformio(monkeypatch):
    monkeypatch.setattr(pio, "call", None)
    for text in BAD_OPTIONS:
        with pytest.raises(inkloop.InkloopError, match="unknown board"):
            find_board(text)


@pytest.mark.parametrize("name", NAMES)
def test_a_log_is_read_back_by_its_signals_names(tmp_path, name):
    app = open_target(rig_of(tmp_path, [name], [f"{name} 2"])).application
    steps = np.arange(40)[:, None]
    log = LogFile(app, path := tmp_path / "log.csv", True)
    log.add(Rows(steps[:, 0], steps + 500, steps, steps + 100, steps[:, :0]))
    log.close()
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert (len(header), len(rows)) == (3, 40)
    assert not any(cell.startswith(tuple("=+-@")) for cell in header)
    found = read_log(path, [header[0], f"{name} 2", name]).values
    assert found == pytest.approx(np.hstack([steps / 10, steps + 100, steps + 500]))


def test_names_that_would_head_the_same_column_are_refused_before_the_run(tmp_path):
    path = rig_of(tmp_path, ["a b", "a\nb"], ["u"])
    with pytest.raises(inkloop.InkloopError, match="rename 'a b'"):
        inkloop.record(path, tmp_path / "log.csv", seconds=1, excite={"u": (0, 9)}, port="absent")


@pytest.mark.parametrize("word", [*NAMES[1:], "it's", "`id` $(id) !!", "\x1b[2J", "\udcff"])
def test_a_shell_reads_a_printed_command_back_as_its_words(word):
    line = command_line("hil", word, ["--plant", word])
    assert line.isprintable()
    script = f"inkloop() {{ printf '%s\\0' \"$@\"; }}; {line}"
    words = os.fsdecode(subprocess.check_output(["bash", "-c", script])).split("\0")
    assert words == ["hil", "./" * word.startswith("-") + word, "--plant", word, ""]
