"""Run any C program on an emulated chip, for benchmarks and for tests of primitives."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.hil.boards import emulated_board
from inkloop.hil.build import cache, process, project
from inkloop.hil.build.elf import Contents, read_contents


@dataclass(frozen=True)
class Run(Contents):
    output: bytes
    elf: Path


def run_c(
    board: str,
    files: Mapping[str, str],
    optimise: str = "-Os",
    *,
    flags: Sequence[str] = (),
    given: bytes = b"",
    seconds: float = 300,
) -> Run:
    """Build `files`, with no framework, and run until `main` returns 0.

    They may include `probe.h`, which reads `given`, writes the output and counts cycles.
    """
    target = emulated_board(board)
    assert target.emulator
    sources = {f"src/{name}": text for name, text in {**cache.sources("probe"), **files}.items()}
    ini = project.project_ini(target, [optimise, *flags], arduino=False)
    build = project.build(target, {"platformio.ini": ini, **sources})
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, "input"), Path(scratch, "output")
        source.write_bytes(given)
        try:
            status, log = process.run(
                target.emulator.run(build.image, source, output), None, seconds
            )
        except subprocess.TimeoutExpired:
            status, log = 1, f"main did not return within {seconds:g} s"
        if status:
            raise InkloopError(f"{build.folder} on {board}: {log.strip()}")
        return Run(**vars(read_contents(build.elf)), output=output.read_bytes(), elf=build.elf)
