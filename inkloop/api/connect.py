"""`connect`: arm a rig, read it and move its set points from Python."""

from collections.abc import Iterator
from contextlib import contextmanager

from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, quiet
from inkloop.codegen.model import ModelSource
from inkloop.hil.app.connection import Connection, open_loop
from inkloop.hil.link.protocol import BAUD
from inkloop.hil.target import open_target


@contextmanager
def connect(
    model: ModelSource,
    board: str | None = None,
    port: str | None = None,
    *,
    plant: FilePath | None = None,
    keep: bool = False,
    baud: int = BAUD,
    force: bool = False,
    progress: Progress = quiet,
) -> Iterator[Connection]:
    """Flash the app onto `board`, or use what is on `port`. This does not arm it.

    Leaving the `with` block disarms it, unless it is to `keep` running and nothing was raised.
    """
    target = open_target(model, plant, to_control=True, force=force)
    with open_loop(target, "app", board, port, baud, progress, real_time=True) as connection:
        yield connection
        if not keep:
            connection.disarm()
