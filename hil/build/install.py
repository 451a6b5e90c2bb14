"""Getting firmware onto a board, real or emulated, and a port to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from inkloop.base.errors import InkloopError
from inkloop.base.progress import Progress, Status, quiet
from inkloop.hil.boards.board import Board
from inkloop.hil.build import process, project
from inkloop.hil.build.project import Build
from inkloop.hil.link import ports
from inkloop.hil.link.protocol import BAUD


@dataclass(frozen=True)
class Running:
    """An emulated board."""

    port: str
    child: process.Child


@contextmanager
def start_emulator(
    build: Build, progress: Progress = quiet, *, upload: bool = True
) -> Iterator[Running]:
    """A board that runs the build. Without `upload`, even one with a bootloader starts loaded."""
    emulator = build.board.emulator
    assert emulator
    blank = upload and emulator.bootloader
    with process.child(emulator.serve(None if blank else build.image), talks=True) as child:
        port = port_of(child, build.board.id)
        if blank:
            upload_to(build, port, progress)
        yield Running(port, child)


def port_of(child: process.Child, board: str) -> str:
    """An emulator's first line."""
    if port := child.ask():
        return port
    cause = (child.log().strip() or "no message").splitlines()[-1]
    raise InkloopError(f"{board} did not start ({cause}); run inkloop doctor")


def upload_port(board: Board, port: str | None) -> str | None:
    """Where the board's firmware goes; None for an emulator that is yet to be started."""
    if board.emulator is None:
        return port or ports.only_port()
    if port and not board.emulator.bootloader:
        raise InkloopError(
            f"{board.id} takes no uploads; leave out --port to start one, "
            "or --board to test the one that is running"
        )
    return port


def upload_to(build: Build, port: str, progress: Progress = quiet) -> str:
    """Returns the port on which the board can be found afterwards."""
    if port != ports.NO_PORT:
        # Uploaders say little about a missing, busy or forbidden port.
        ports.Port(port, BAUD).close()
    before = ports.usb_ports()
    progress(Status(f"uploading to {port}"))
    project.upload(build, port)
    return ports.name_after_upload(port, before)


@contextmanager
def install(build: Build, port: str | None, progress: Progress = quiet) -> Iterator[str]:
    """The port of a board that now runs the build: `port`, or else a new emulator's."""
    if port:
        yield upload_to(build, port, progress)
    else:
        with start_emulator(build, progress) as running:
            yield running.port
