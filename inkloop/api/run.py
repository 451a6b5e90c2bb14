"""`run`: arm a rig, and watch it until it stops."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, quiet
from inkloop.codegen.model import ModelSource
from inkloop.hil.app.connection import Connection, Telemetry, open_loop
from inkloop.hil.boards import find_board
from inkloop.hil.link.protocol import BAUD
from inkloop.hil.target import open_target


def run(
    model: ModelSource,
    board: str | None = None,
    port: str | None = None,
    *,
    plant: FilePath | None = None,
    set_points: Mapping[str, float] | None = None,
    seconds: float | None = None,
    keep: bool = False,
    watch: Callable[[Connection, Telemetry], None] | None = None,
    baud: int = BAUD,
    force: bool = False,
    progress: Progress = quiet,
) -> Telemetry:
    """Arm the rig, and mind it until the time is up, a fault or Ctrl-C.

    `watch` is called many times a second. With `keep`, this returns after the first step.
    """
    target = open_target(model, plant, to_control=True, force=force)
    app = target.application
    for name, value in (set_points or {}).items():
        app.set_point_counts(name, value)
    if seconds is not None:
        app.steps_in(seconds)
    if keep and board and not port and find_board(board).emulator:
        raise InkloopError(
            f"--keep needs a board that outlasts this command, and {board} would end with it; "
            "start one with inkloop simulate, and give its --port"
        )
    with open_loop(target, "app", board, port, baud, progress, real_time=seconds is None) as rig:
        for name, value in (set_points or {}).items():
            rig.set_point(name, value)
        now = rig.arm(seconds, tethered=not keep)
        if keep:
            while now.armed and not now.steps:  # the first step may find a sensor broken
                now = rig.read()
            return now
        with suppress(KeyboardInterrupt):
            while now.armed and not now.fault:
                latest, now = now, rig.read()
                if watch and now.armed:
                    watch(rig, now)
                if now.steps == latest.steps:
                    rig.loop.nap()
        return rig.disarm()
