"""PlatformIO projects: write one, build it, upload it."""

import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from inkloop.base import project_folder
from inkloop.base.errors import InkloopError
from inkloop.base.files import write_files
from inkloop.base.seal import digest
from inkloop.hil.boards.board import Board
from inkloop.hil.build import cache, elf, pio

STACK_BYTES = 256
"""RAM that static data must leave free."""
KEPT_DAYS = 14
_MARK = "; Written by inkloop, which keeps your changes to this file."
_USAGE = re.compile(r"^(RAM|Flash): .*\(used (\d+) bytes from (\d+) bytes\)", re.MULTILINE)
_REFUSAL = re.compile(r"error: (?:static assertion failed: |#error \")([^\"\n]*\[[^\"\n]*)")
"""The firmware's own objection to a table of the rig's description."""
_OWN = re.compile(r"src.(own|pins\.cpp).*(error:|undefined ref)")
_OVERFLOW = re.compile(r"(?:overflowed by|not within region|will not fit in region).*")


@dataclass(frozen=True)
class Build:
    board: Board
    folder: Path

    @property
    def elf(self) -> Path:
        return self.folder / ".pio" / "build" / self.board.id / "firmware.elf"

    @property
    def image(self) -> Path:
        """The flash's contents, for an emulator. It exists once the build has passed."""
        return self.folder / ".pio" / "image.bin"


def project_ini(
    board: Board, flags: Sequence[str] = (), *, arduino: bool = True, libraries: Sequence[str] = ()
) -> str:
    """`flags` go to the compiler; an `-O` among them replaces the platform's."""
    options = {
        "platform": board.platform,
        "board": board.id,
        "framework": "arduino" if arduino and board.arduino else "",
        "build_flags": " ".join(flags),
        "lib_deps": ", ".join(libraries),
    }
    lines = [_MARK, f"[env:{board.id}]", *(f"{k} = {v}" for k, v in options.items() if v)]
    return "\n".join(lines) + "\n"


def build(board: Board, files: Mapping[str, str], folder: Path | None = None) -> Build:
    """Build the project made of `files`, in `folder` or else in the cache."""
    tools = [(path, path.stat().st_mtime) for path in board.require()]
    core = pio.offline_core().name if board.emulator else None
    key = f"{board.id}-{digest(sorted(files.items()), tools, core)}"
    result = Build(board, folder.resolve() if folder else cache.folder("projects") / key)
    for path in (cache.folder(), result.folder):
        if "$" in str(path):
            fix = "set INKLOOP_CACHE to" if path == cache.folder() else "name"
            raise InkloopError(f"PlatformIO cannot build under {path}; {fix} a folder without $")
    with _lock(result):
        if folder:
            project_folder.update(result.folder, files)
            _compile(result)
        elif not (board.emulator and result.image.exists()):
            _prune()
            write_files({result.folder / name: text for name, text in files.items()})
            _compile(result)
        result.folder.touch()
    return result


def upload(build: Build, port: str) -> None:
    # PlatformIO takes a port as a pattern and gives it to a shell. A device's own name is plain.
    device = os.path.realpath(port) if Path(port).is_symlink() else port
    with _lock(build):
        status, log = _run(build, "--target", "upload", "--upload-port", device)
    if status:
        raise _failure(build, f"the upload to {port} failed", log, "check the board and the port")


def environment(board: Board) -> dict[str, str]:
    """The environment in which PlatformIO can build for the board."""
    if board.emulator:
        return pio.offline_environment() | board.emulator.environment()
    return pio.environment()


def _lock(build: Build) -> FileLock:
    return FileLock(cache.folder("locks") / digest(build.folder)[:2])


def _run(build: Build, *arguments: str) -> tuple[int, str]:
    command = ["run", "--project-dir", build.folder, "--environment", build.board.id, *arguments]
    return pio.call(command, environment(build.board))


def _compile(build: Build) -> None:
    status, log = _run(build)
    _refuse_oversize(build.board, log)
    if status and (refusal := _REFUSAL.search(log)):
        raise InkloopError(f"cannot build for {build.board.id}: {refusal[1].strip()}")
    if status:
        fix = "run inkloop doctor" if build.board.emulator else "a first build needs the network"
        if _OWN.search(log):
            fix = "check the functions that [pins] and [firmware] name"
        raise _failure(build, f"the build for {build.board.id} failed", log, fix)
    if build.board.emulator:
        write_files({build.image: elf.flat_image(build.elf)})


def _refuse_oversize(board: Board, log: str) -> None:
    """PlatformIO itself only warns when the RAM is full."""
    fix = "shrink the model with inkloop compile --max-flash, or choose a larger board"
    for memory, used, size in _USAGE.findall(log):
        needed = int(used) + STACK_BYTES * (memory == "RAM")
        if needed > int(size):
            raise InkloopError(
                f"the firmware needs {needed:,} bytes of {memory.replace('Flash', 'flash')} "
                f"and {board.id} has {int(size):,}; {fix}"
            )
    if found := _OVERFLOW.search(log):
        raise InkloopError(f"the firmware is too big for {board.id} ({found[0].strip()}); {fix}")


def _failure(build: Build, what: str, log: str, fix: str) -> InkloopError:
    path = build.folder / "platformio.log"
    path.write_text(log, encoding="utf-8")
    lines = [line.strip() for line in log.splitlines() if line.strip()] or ["no output"]
    cause = next((x for x in lines if re.search(r"error\b|undefined ref", x, re.I)), lines[-1])
    return InkloopError(f"{what}: {cause[:300]}\nsee {path}; {fix}")


def _prune() -> None:
    for project in cache.folder("projects").iterdir():
        with suppress(OSError):
            if project.stat().st_mtime < time.time() - KEPT_DAYS * 86_400:
                shutil.rmtree(project)
