"""Help, completion and progress, as a shell and a terminal get them."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from typer.main import get_command

from inkloop.cli import commands


def test_every_command_has_an_example_of_itself(cli):
    for name in get_command(commands()).commands:
        assert f"Example: inkloop {name}" in cli(name, "--help").stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("repo", ["report"]),
        ("report m.json --h", ["--hil", "--help"]),
        ("train b", ["ball-beam", "balancer", "boiler.toml"]),
        ("train pendulum --learner r", ["rlids"]),
    ],
)
def test_bash_is_offered_commands_options_and_names(typed, offered, tmp_path):
    (tmp_path / "boiler.toml").touch()
    request = {"COMP_WORDS": f"inkloop {typed}", "COMP_CWORD": str(len(typed.split()))}
    env = os.environ | request | {"_INKLOOP_COMPLETE": "complete_bash"}
    answer = subprocess.check_output([sys.executable, "-m", "inkloop"], env=env, cwd=tmp_path)
    assert answer.decode().split() == offered


def test_progress_is_live_on_a_terminal_and_plain_in_a_pipe():
    script = (
        "from inkloop.cli.app import Status, progress\n"
        "with progress() as report:\n"
        "    report(Status('tuning', 0.5, 12.5)); report(Status('tuning', 0.6, 13.5))\n"
        "    report(Status('scoring'))"
    )
    command, env = [sys.executable, "-c", script], os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    piped = subprocess.run(command, capture_output=True, text=True, env=env, check=True)
    assert (piped.stdout, piped.stderr) == ("", "tuning (best so far 12.5)\nscoring\n")
    screen, terminal = pty.openpty()
    child, shown = subprocess.Popen(command, stderr=terminal, env=env), b""
    os.close(terminal)
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as reader:
        while chunk := reader.read(4096):
            shown += chunk
    assert child.wait() == 0
    assert b"\x1b[" in shown and b"best so far 13.5" in shown.rpartition(b"scoring")[2]
