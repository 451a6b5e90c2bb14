"""`flash` and `emulate`: putting a model on a board."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from inkloop.api.wiring import open_target
from inkloop.codegen.files import FilePath
from inkloop.hil import project
from inkloop.hil.application import NO_MODEL
from inkloop.hil.boards import DEFAULT, emulated_board, find_board
from inkloop.hil.connection import Running, start_emulator, upload_port, upload_to
from inkloop.hil.elf import read_contents
from inkloop.hil.firmware import Settings, controller_bytes
from inkloop.hil.link import identify
from inkloop.hil.protocol import BAUD
from inkloop.model import ModelSource
from inkloop.trainer.errors import InkloopError
from inkloop.trainer.progress import Progress, Status, quiet


@dataclass(frozen=True)
class Flashed:
    board: str
    port: str | None
    """Where the board answers now; None if the firmware was only built."""
    firmware: str
    hash: str
    project: Path
    flash_bytes: int | None
    """The controller's code and tables; None unless in the agent, which keeps them apart."""


def flash(
    model: ModelSource,
    board: str,
    port: str | None = None,
    *,
    firmware: str = "agent",
    plant: FilePath | None = None,
    output: FilePath | None = None,
    upload: bool = True,
    baud: int = BAUD,
    floats: bool | None = None,
    progress: Progress = quiet,
) -> Flashed:
    """Write a PlatformIO project, into `output` or else the cache; build it and upload it.

    Without `port`, the only USB serial port is used. An emulated board is then only built for.
    The pins are those of `plant`, or else the model's. For `record`, a description can be `model`.
    """
    source, target = open_target(model, plant), find_board(board)
    files = source.project(firmware, target, Settings(baud, floats))
    hash = source.model.hash if source.model else NO_MODEL
    port = upload_port(target, port) if upload else None
    progress(Status(f"building for {board}"))
    build = project.build(target, files, None if output is None else Path(output))
    if port:
        port = upload_to(build, port, progress)
        found = identify(port, baud)
        if (found.firmware, found.hash) != (firmware, hash):
            raise InkloopError(
                f"{port} still runs the {found.firmware} of model {found.hash}, so the upload "
                "went to another board; unplug the others and try again"
            )
    size = controller_bytes(read_contents(build.elf), in_ram=False) if firmware == "agent" else None
    return Flashed(board, port, firmware, hash, build.folder, size)


@contextmanager
def emulate(
    model: ModelSource, board: str = DEFAULT, *, progress: Progress = quiet
) -> Iterator[Running]:
    """An emulated board with the agent on it, for the length of a `with` block.

    It serves one client after another at `.port`, and resets for each as an Uno does.
    """
    source, target = open_target(model), emulated_board(board)
    progress(Status(f"building for {board}"))
    build = project.build(target, source.project("agent", target))
    with start_emulator(build, upload=False) as running:
        yield running
