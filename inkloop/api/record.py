"""`record`: excite a rig or watch its controller, write the log, and check it against Python."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, Status, quiet
from inkloop.base.replacing import check_replaceable
from inkloop.codegen.model import ModelSource
from inkloop.hil.app.client import ArmRequest, Loop, LoopState
from inkloop.hil.app.connection import open_loop
from inkloop.hil.app.excitation import recording_request
from inkloop.hil.app.faults import explain, silent_sensors
from inkloop.hil.app.log import (
    LogFile,
    check_line,
    headings,
    log_kind,
    mismatches,
)
from inkloop.hil.link.protocol import BAUD
from inkloop.hil.target import open_target


@dataclass(frozen=True)
class Recorded:
    passed: bool
    """Whether there was no fault and no mismatch."""
    path: Path | None
    """Beside `output` if it was cut short and a log is there; None if it stopped at once."""
    time_column: str
    """`time`, unless a signal has that name."""
    port: str
    firmware: str
    steps: int
    seconds: float
    overruns: int
    longest_step_s: float
    fault: str | None
    problem: str | None
    interrupted: bool
    vectors: int
    """The steps that were checked against Python."""
    mismatches: int


def record(
    source: ModelSource,
    output: FilePath,
    *,
    seconds: float,
    board: str | None = None,
    port: str | None = None,
    plant: FilePath | None = None,
    excite: Mapping[str, tuple[float, float]] | None = None,
    hold: float | None = None,
    set_points: Mapping[str, float] | None = None,
    seed: int = 0,
    baud: int = BAUD,
    force: bool = False,
    progress: Progress = quiet,
) -> Recorded:
    """Log every step of a run. Whatever ends it, the outputs go safe and the rows are kept.

    `source` is a description, whose outputs then take random levels within `excite`, or a model,
    to whose outputs those levels are added. `board` is flashed first; `port` alone is not.
    """
    target = open_target(source, plant, to_control=True, force=force)
    app = target.application
    request = recording_request(app, seconds, excite or {}, hold, seed)
    counts = [app.set_point_counts(name, value) for name, value in (set_points or {}).items()]
    clock = headings(app, bool(excite))[0]
    check_replaceable(output, log_kind(app))
    check_line(app, baud)
    with open_loop(target, "record" if excite else "app", board, port, baud, progress) as rig:
        loop, firmware = rig.loop, rig.loop.link.identity.firmware
        if excite and firmware != "record":
            raise InkloopError(
                f"{rig.port} runs the app firmware, which adds no excitation; "
                "add --board to flash the record firmware"
            )
        for pair in counts:
            loop.set_point(*pair)
        log = bytearray()
        with closing(LogFile(app, output, bool(excite))) as file:
            state, interrupted = _gather(loop, request, log, file, progress)
        rows = loop.rows(log)
    # A step that met a bad reading may never have reached the controller.
    checked = max(len(rows.ticks) - (state.fault == "range"), 0) if app.program else 0
    wrong, first = mismatches(app.program, rows, checked) if app.program else (0, None)
    fault, problem = state.fault, explain(app, state) or first
    if not fault and (unanswered := silent_sensors(app, rows)):
        fault, problem = "stall", unanswered
    if not (fault or wrong or interrupted):
        file.finish()
    return Recorded(
        passed=not (fault or wrong),
        path=file.path,
        time_column=clock,
        port=rig.port,
        firmware=firmware,
        steps=len(rows.ticks),
        seconds=round((len(rows.ticks) + state.overruns) * app.period, 6),
        overruns=state.overruns,
        longest_step_s=state.longest_microseconds / 1e6,
        fault=fault,
        problem=problem,
        interrupted=interrupted,
        vectors=checked,
        mismatches=wrong,
    )


def _gather(
    loop: Loop, request: ArmRequest, log: bytearray, file: LogFile, progress: Progress
) -> tuple[LoopState, bool]:
    """Add the run's rows to `log` and `file`. Returns how it ended, and whether by Ctrl-C."""
    loop.arm(request)
    with suppress(KeyboardInterrupt):
        for state, rows in loop.follow():
            log += rows
            file.add(loop.rows(rows))
            progress(Status("recording", state.steps / request.steps))
        return state, False
    return loop.disarm().state, True
