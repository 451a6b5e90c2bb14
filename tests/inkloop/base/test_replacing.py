"""No option of hil, flash or record replaces a file that the user wrote."""

import pytest
from application_support import DYNAMICS, FAN, described, linear_model

from inkloop import InkloopError
from inkloop.base import project_folder as kept

THEIRS = {
    "own.cpp": "int16_t read_speed();",
    "notes.csv": "time,volts\n0,1\n",
    "pom.xml": '<?xml version="1.0"?>\n<project/>',
    "settings.json": '{"port": "golden"}',
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        "hil rig.json --junit",
        "hil rig.json --record",
        "flash rig.json --board sim-m0 -o",
        "record rig.json --board sim-uno --seconds 1 -o",
        "record rig.toml --board sim-uno --seconds 1 --excite drive=0:9 -o",
    ],
)
def test_a_result_replaces_no_model_description_or_other_file(cli, tmp_path, command):
    linear_model(described(tmp_path, FAN + DYNAMICS), [1])
    for name, text in THEIRS.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link").symlink_to("rig.json")
    before = contents(tmp_path)
    for name in (*before, "."):
        result = cli(*command.split(), name)
        assert result.exit_code == 2
        assert "name a" in result.stderr.splitlines()[-1]
    assert contents(tmp_path) == before


def test_two_results_cannot_share_a_file(cli, model_file):
    result = cli("hil", model_file, "--junit", "out", "--record", "./out")
    assert (result.exit_code, "give each its own file" in result.stderr) == (2, True)


def test_a_kept_project_loses_our_old_files_and_none_of_the_users(tmp_path):
    def sources():
        return {path.name: path.read_text() for path in (tmp_path / "src").iterdir()}

    kept.update(tmp_path, {"platformio.ini": "1", "src/agent.c": "a\n", "src/pins.cpp": "p"})
    (tmp_path / "src" / "mine.c").write_text("mine")
    (tmp_path / "src" / "agent.c").write_bytes(b"a\r\n")
    kept.update(tmp_path, {"platformio.ini": "2", "src/loop.c": "l", "src/pins.cpp": "q"})
    assert sources() == {"mine.c": "mine", "loop.c": "l", "pins.cpp": "q"}
    assert (tmp_path / "platformio.ini").read_text() == "2"

    with pytest.raises(InkloopError, match=r"mine\.c is not as inkloop wrote it"):
        kept.update(tmp_path, {"src/mine.c": "ours"})
    (tmp_path / "src" / "loop.c").write_text("edited")
    for files in ({"src/loop.c": "new"}, {"src/agent.c": "a"}):
        with pytest.raises(InkloopError, match=r"loop\.c is not as inkloop wrote it"):
            kept.update(tmp_path, files)
    assert sources() == {"mine.c": "mine", "loop.c": "edited", "pins.cpp": "q"}
