"""`record`: excite a rig or watch its controller, write the log, and check it against Python."""

import csv
import io
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from inkloop.api.operating import open_loop, set_point_counts, step_count
from inkloop.api.wiring import open_target
from inkloop.codegen.files import FilePath, check_destination, write_files
from inkloop.codegen.program import Program
from inkloop.codegen.units import conversion
from inkloop.hil.application import Application
from inkloop.hil.faults import explain
from inkloop.hil.loop import LOSSLESS, TETHERED, Loop, Order, Rows, State
from inkloop.hil.protocol import BAUD
from inkloop.model import ModelSource
from inkloop.trainer.arrays import Integers
from inkloop.trainer.errors import InkloopError, check_range, unknown
from inkloop.trainer.progress import Progress, Status, quiet
from inkloop.trainer.rigs.pins import to_counts, to_units
from inkloop.trainer.signals import Signal

MOST_STEPS = 2_000_000
HOLDS, NUDGE_STEPS = 12, 20
"""By default the longest level is a twelfth of the run, or on top of a controller, 20 steps."""
LINE_SHARE = 0.5
"""Of the line's speed, what the log may take. The rest goes on requests and waiting."""


@dataclass(frozen=True)
class Recorded:
    passed: bool
    """Whether there was no fault and no mismatch."""
    path: Path | None
    """None if it stopped at its first step, which leaves an earlier log as it was."""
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
    app = target.application()
    order = _order(app, seconds, excite or {}, hold, seed)
    aims = [set_point_counts(app, name, value) for name, value in (set_points or {}).items()]
    _check_log(app, output, baud, source, plant)
    with open_loop(target, "record" if excite else "app", board, port, baud, progress) as rig:
        loop, firmware = rig.loop, rig.loop.link.identity.firmware
        if excite and firmware != "record":
            raise InkloopError(
                f"{rig.port} runs the app firmware, which adds no excitation; "
                "add --board to flash the record firmware"
            )
        for aim in aims:
            loop.set_point(*aim)
        parts = [np.zeros((0, app.row_words), np.int64)]
        try:
            state, interrupted = _gather(loop, order, parts, progress)
        finally:
            rows = loop.rows(np.concatenate(parts))
            if len(rows.ticks) > 1:
                write_files({Path(output): _log_text(app, rows, bool(excite))})
    # A step that met a bad reading may never have reached the controller.
    checked = max(len(rows.ticks) - (state.fault == "range"), 0) if app.program else 0
    wrong, first = _mismatches(app.program, rows, checked) if app.program else (0, None)
    return Recorded(
        passed=not (state.fault or wrong),
        path=Path(output) if len(rows.ticks) > 1 else None,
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


def _gather(
    loop: Loop, order: Order, parts: list[Integers], progress: Progress
) -> tuple[State, bool]:
    """Add the run's rows to `parts`. Returns how it ended, and whether by Ctrl-C."""
    state = started = loop.arm(order).state
    with suppress(KeyboardInterrupt):
        for state, words in loop.follow(started.run):
            parts.append(words)
            progress(Status("recording", state.steps / order.steps))
        if state.run != started.run:
            state = replace(state, fault=state.fault or "reset")
        return state, False
    return loop.disarm().state, True


def _order(
    app: Application,
    seconds: float,
    excite: Mapping[str, tuple[float, float]],
    hold: float | None,
    seed: int,
) -> Order:
    outputs, steps = app.wiring.outputs, step_count(app, seconds, MOST_STEPS)
    check_range("seconds", seconds, 2 * app.period)
    check_range("seed", seed, 0, 2**32 - 1)
    check_range("hold", hold, app.period, math.floor(65_535 * app.period))
    for name in excite:
        if name not in app.wiring.rig.outputs:
            raise unknown("output", name, app.wiring.rig.outputs)
    if not excite and app.program is None:
        first = outputs[0]
        half = ":".join(f"{(end + first.safe) / 2:g}" for end in (first.low, first.high))
        raise InkloopError(
            f"say how far the outputs may be driven, as in --excite {first.name}={half}"
        )
    if not excite:
        if hold is not None:
            raise InkloopError("--hold is for an excitation; add --excite or leave it out")
        return Order(TETHERED | LOSSLESS, steps)
    usual = NUDGE_STEPS if app.program else min(max(steps // HOLDS, 1), 65_535)
    spans = [_span(signal, excite.get(signal.name), bool(app.program)) for signal in outputs]
    # The generator's first draws barely differ between small seeds.
    spread = int(np.random.SeedSequence(seed).generate_state(1)[0])
    held = round(hold / app.period) if hold else usual
    return Order(TETHERED | LOSSLESS, steps, spread, held, spans)


def _span(signal: Signal, limits: tuple[float, float] | None, added: bool) -> tuple[int, int]:
    """The counts within the limits: levels, or what is `added` to the controller's."""
    if limits is None:
        return (0, 0) if added else (conversion(signal).rest,) * 2
    reach = min(2 * signal.half_width, 32_767 * abs(signal.resolution))
    least, most = (-reach, reach) if added else (signal.low, signal.high)
    if not least <= limits[0] <= limits[1] <= most:
        raise InkloopError(
            f"--excite {signal.name} is {limits[0]:g}:{limits[1]:g}; "
            f"give limits from {least:g} to {most:g}, the lower first"
        )
    ends = sorted(end / signal.resolution if added else to_counts(signal, end) for end in limits)
    low, high = math.ceil(ends[0] - 1e-6), min(math.floor(ends[1] + 1e-6), 32_767)
    if low <= high:
        return low, high
    # No count lies between them, so take the neighbour that drives less.
    rest = 0 if added else conversion(signal).rest
    return (min(low, high, key=lambda counts: abs(counts - rest)),) * 2


def _check_log(app: Application, output: FilePath, baud: int, *sources: object) -> None:
    check_destination(output, *sources)
    needed = 10 * 2 * app.row_words / app.period / LINE_SHARE
    if needed > baud:
        raise InkloopError(
            f"a row every {app.period:g} s needs {needed:,.0f} baud; "
            "raise --baud, or lengthen the period"
        )


def _mismatches(program: Program, rows: Rows, count: int) -> tuple[int, str | None]:
    """Run the reference on the logged readings and set points."""
    from inkloop.codegen.reference import Reference

    reference, aims = Reference(program), rows.set_points[:count]
    changes = np.flatnonzero((aims[1:] != aims[:-1]).any(axis=1)) + 1
    expected = np.zeros_like(rows.computed[:count])
    for steps in np.split(np.arange(count), changes) if count else ():
        for index, counts in enumerate(aims[steps[0]]):
            reference.set_point(index, int(counts))
        expected[steps] = reference.steps(rows.inputs[steps])[1]
    wrong = np.flatnonzero((expected != rows.computed[:count]).any(axis=1))
    if not len(wrong):
        return 0, None
    step = wrong[0]
    return len(wrong), (
        f"at step {step} the chip gave {rows.computed[step].tolist()} and Python "
        f"{expected[step].tolist()}; test the board with inkloop hil"
    )


def _log_text(app: Application, rows: Rows, excited: bool) -> str:
    """A row holds the readings at its time, and the outputs that apply from then on."""

    def travelled(low_bits: Integers) -> Integers:
        return np.cumsum(np.diff(low_bits, prepend=low_bits[0]).astype(np.int16), dtype=np.int64)

    inputs, outputs = app.wiring.inputs, app.wiring.outputs
    read = [
        travelled(counts) if signal.per_count else counts
        for signal, counts in zip(inputs, rows.inputs.T, strict=True)
    ]
    groups = [("", outputs, rows.applied.T), ("", inputs, np.array(read))]
    groups.append(("_set_point", app.set_points, rows.set_points.T))
    if excited and app.program:
        groups.append(("_controller", outputs, rows.computed.T))
    periods = np.cumsum(np.diff(rows.ticks, prepend=rows.ticks[0]) % 2**16)
    taken = {signal.name for signal in (*inputs, *outputs)}
    columns = {_unused("time", taken): (periods * app.period).round(6).tolist()}
    for suffix, signals, table in groups:
        for signal, counts in zip(signals, table, strict=True):
            name = _unused(signal.name + suffix, {*taken, *columns}) if suffix else signal.name
            levels, which = np.unique(counts, return_inverse=True)
            columns[name] = np.array([to_units(signal, n) for n in levels.tolist()])[which].tolist()
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*columns.values(), strict=True))
    return text.getvalue()


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
