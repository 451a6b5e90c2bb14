"""`flash`: put a model on a board."""

from dataclasses import dataclass
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, Status, quiet
from inkloop.codegen.model import ModelSource
from inkloop.hil.app.config import NO_MODEL
from inkloop.hil.boards import find_board
from inkloop.hil.build import project
from inkloop.hil.build.agent import Settings, controller_bytes
from inkloop.hil.build.elf import read_contents
from inkloop.hil.build.install import upload_port, upload_to
from inkloop.hil.link.link import identify
from inkloop.hil.link.protocol import BAUD
from inkloop.hil.target import open_target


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
    force: bool = False,
    progress: Progress = quiet,
) -> Flashed:
    """Write a PlatformIO project, into `output` or else the cache; build it and upload it.

    Without `port`, the only USB serial port is used. An emulated board is then only built for.
    The pins are those of `plant`, or else the model's. For `record`, a description can be `model`.
    """
    source, target = (
        open_target(model, plant, to_control=firmware != "agent", force=force),
        find_board(board),
    )
    files = source.project(firmware, target, Settings(baud, floats))
    hash = source.model.hash if source.model else NO_MODEL
    port = upload_port(target, port) if upload else None
    source.announce(progress)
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
