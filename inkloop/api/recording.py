"""`record`: excite a rig or watch its controller, write the log, and check it against Python."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from inkloop.api.operating import open_loop
from inkloop.api.wiring import open_target
from inkloop.codegen.files import FilePath, write_files
from inkloop.codegen.program import Program
from inkloop.hil.destinations import check_replaceable
from inkloop.hil.excitation import recording_order
from inkloop.hil.faults import explain
from inkloop.hil.log import check_line, headings, is_log, log_text
from inkloop.hil.loop import Loop, Order, Rows, State
from inkloop.hil.protocol import BAUD
from inkloop.model import ModelSource
from inkloop.trainer.errors import InkloopError
from inkloop.trainer.progress import Progress, Status, quiet


@dataclass(frozen=True)
class Recorded:
    passed: bool
    """Whether there was no fault and no mismatch."""
    path: Path | None
    """None if it stopped at its first step, which leaves an earlier log as it was."""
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
    progress: Progress = quiet,
) -> Recorded:
    """Log every step of a run. Whatever ends it, the outputs go safe and the rows are kept.

    `source` is a description, whose outputs then take random levels within `excite`, or a model,
    to whose outputs those levels are added. `board` is flashed first; `port` alone is not.
    """
    target = open_target(source, plant)
    app = target.application
    order = recording_order(app, seconds, excite or {}, hold, seed)
    aims = [app.set_point_counts(name, value) for name, value in (set_points or {}).items()]
    clock = headings(app, bool(excite))[0]
    check_replaceable(output, "a log of this rig", partial(is_log, app))
    check_line(app, baud)
    with open_loop(target, "record" if excite else "app", board, port, baud, progress) as rig:
        loop, firmware = rig.loop, rig.loop.link.identity.firmware
        if excite and firmware != "record":
            raise InkloopError(
                f"{rig.port} runs the app firmware, which adds no excitation; "
                "add --board to flash the record firmware"
            )
        for aim in aims:
            loop.set_point(*aim)
        log = bytearray()
        try:
            state, interrupted = _gather(loop, order, log, progress)
        finally:
            rows = loop.rows(log)
            if len(rows.ticks) > 1:
                write_files({Path(output): log_text(app, rows, bool(excite))})
    # A step that met a bad reading may never have reached the controller.
    checked = max(len(rows.ticks) - (state.fault == "range"), 0) if app.program else 0
    wrong, first = _mismatches(app.program, rows, checked) if app.program else (0, None)
    return Recorded(
        passed=not (state.fault or wrong),
        path=Path(output) if len(rows.ticks) > 1 else None,
        time_column=clock,
        port=rig.port,
        firmware=firmware,
        steps=len(rows.ticks),
        seconds=round((len(rows.ticks) + state.overruns) * app.period, 6),
        overruns=state.overruns,
        longest_step_s=state.longest_microseconds / 1e6,
        fault=state.fault,
        problem=explain(app, state) or first,
        interrupted=interrupted,
        vectors=checked,
        mismatches=wrong,
    )


def _gather(loop: Loop, order: Order, log: bytearray, progress: Progress) -> tuple[State, bool]:
    """Add the run's rows to `log`. Returns how it ended, and whether by Ctrl-C."""
    loop.arm(order)
    with suppress(KeyboardInterrupt):
        for state, rows in loop.follow():
            log += rows
            progress(Status("recording", state.steps / order.steps))
        return state, False
    return loop.disarm().state, True


def _mismatches(program: Program, rows: Rows, count: int) -> tuple[int, str | None]:
    """Run the reference on the logged readings and set points."""
    if not count:
        return 0, None
    from inkloop.codegen.reference import Reference
    from inkloop.hil.closed_loop import fresh_in_python

    given = np.hstack([rows.inputs, rows.set_points])[:count]
    expected = fresh_in_python(Reference(program), given)[:, :-1]
    wrong = np.flatnonzero((expected != rows.computed[:count]).any(axis=1))
    if not len(wrong):
        return 0, None
    step = wrong[0]
    return len(wrong), (
        f"at step {step} the chip gave {rows.computed[step].tolist()} and Python "
        f"{expected[step].tolist()}; test the board with inkloop hil"
    )
