import pytest

from inkloop import InkloopError
from inkloop.hil.build import project_folder


def test_a_kept_project_loses_our_old_files_and_none_of_the_users(tmp_path):
    def sources():
        return {path.name: path.read_text() for path in (tmp_path / "src").iterdir()}

    project_folder.update(
        tmp_path, {"platformio.ini": "1", "src/agent.c": "a\n", "src/pins.cpp": "p"}
    )
    (tmp_path / "src" / "mine.c").write_text("mine")
    (tmp_path / "src" / "agent.c").write_bytes(b"a\r\n")
    project_folder.update(tmp_path, {"platformio.ini": "2", "src/loop.c": "l", "src/pins.cpp": "q"})
    assert sources() == {"mine.c": "mine", "loop.c": "l", "pins.cpp": "q"}
    assert (tmp_path / "platformio.ini").read_text() == "2"

    with pytest.raises(InkloopError, match=r"mine\.c is not as inkloop wrote it"):
        project_folder.update(tmp_path, {"src/mine.c": "ours"})
    (tmp_path / "src" / "loop.c").write_text("edited")
    for files in ({"src/loop.c": "new"}, {"src/agent.c": "a"}):
        with pytest.raises(InkloopError, match=r"loop\.c is not as inkloop wrote it"):
            project_folder.update(tmp_path, files)
    assert sources() == {"mine.c": "mine", "loop.c": "edited", "pins.cpp": "q"}
