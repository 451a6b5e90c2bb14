"""Child processes that end when we do."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO


@dataclass(frozen=True)
class Child:
    """Its standard input stays open for as long as we live: emulators exit when it closes."""

    process: "subprocess.Popen[str]"
    _log: IO[str]

    def ask(self, command: str = "") -> str:
        """Send a command and return the next line of output; empty if the child has ended."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(command)
            self.process.stdin.flush()
        return str(self.process.stdout.readline()).strip()

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read()


@contextmanager
def child(
    command: Sequence[object], environment: Mapping[str, str] | None = None, *, talks: bool = False
) -> Iterator[Child]:
    """Start a command, and stop it and its own children afterwards.

    Its output goes to the log, except the standard output of one that `talks`.
    """
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        # In a session of its own, Ctrl-C reaches only us, and we decide what stops.
        process = subprocess.Popen(
            [str(part) for part in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if talks else log,
            stderr=log,
            env=environment,
            text=True,
            start_new_session=True,
        )
        try:
            yield Child(process, log)
        finally:
            if process.poll() is None:
                _kill_tree(process.pid)
            with suppress(BrokenPipeError):
                process.communicate()


def run(
    command: Sequence[object],
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> tuple[int, str]:
    """The exit status and the output."""
    with child(command, environment) as running:
        return running.process.wait(timeout), running.log()


def _kill_tree(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a zombie
            os.killpg(pid, signal.SIGKILL)
