"""Files are written whole or not at all."""

import signal
import subprocess
import sys

import pytest

from inkloop.base.errors import InkloopError
from inkloop.base.files import write_files


def test_a_failure_leaves_everything_as_it_was(tmp_path):
    (tmp_path / "kept.h").write_text("old")
    (tmp_path / "folder").mkdir()
    files = {tmp_path / "kept.h": "new", tmp_path / "a/b/c.h": "new", tmp_path / "folder": "new"}
    with pytest.raises(InkloopError, match="folder: it is not a file"):
        write_files(files)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "kept.h"]
    assert (tmp_path / "kept.h").read_text() == "old"


WRITER = """
import os, resource, signal, sys
from pathlib import Path
from inkloop.base.files import write_files
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
write_files({Path("a.h"): "new", Path("b.h"): "new" * 1000})
"""


@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_write_that_stops_half_way_damages_nothing(tmp_path, handler):
    for name in "ab":
        (tmp_path / f"{name}.h").write_text("old")
    command = [sys.executable, "-B", "-c", WRITER, handler]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert [path.read_text() for path in tmp_path.glob("*.h")] == ["old", "old"]
    if handler == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "cannot write b.h: File too large" in done.stderr
        assert len(list(tmp_path.iterdir())) == 2


def test_a_link_and_a_mode_survive(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    write_files({tmp_path / "link": "角度\n"})
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == "角度\n".encode()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o640
