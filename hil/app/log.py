"""A run's rows as CSV, in the user's units."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.base.errors import InkloopError
from inkloop.codegen.ir.program import Program
from inkloop.hil.app.client import Rows
from inkloop.hil.app.config import Application
from inkloop.trainer.controller.signals import Signal

LINE_SHARE = 0.5
"""Of the line's speed, what the log may take. The rest goes on requests and waiting."""


def check_line(app: Application, baud: int) -> None:
    needed = 10 * 2 * app.row_words / app.period / LINE_SHARE
    if needed > baud:
        raise InkloopError(
            f"a row every {app.period:g} s needs {needed:,.0f} baud; "
            "raise --baud, or lengthen the period"
        )


def headings(app: Application, excited: bool) -> list[str]:
    """The time, outputs, inputs and set points; then the controller's outputs, if added to."""
    outputs = app.wiring.outputs
    named = [_heading(signal.name) for signal in (*outputs, *app.wiring.inputs)]
    for name in named:
        if not name or named.count(name) > 1:
            raise InkloopError(
                f"{app.wiring.place}: names must differ by more than their spaces to head a log's "
                f"columns; rename {name!r}"
            )
    added = [f"{signal.name}_set_point" for signal in app.set_points]
    added += [f"{signal.name}_controller" for signal in outputs if excited and app.program]
    for name in (*map(_heading, added), "time"):
        while name in named:
            name += "_"
        named.append(name)
    return [named[-1], *named[:-1]]


def is_log(app: Application, opening: str) -> bool:
    names = headings(app, False)[: 1 + len(app.sensors) + len(app.actuators)]
    return opening.startswith(_text([names]).rstrip("\n"))


def log_text(app: Application, rows: Rows, excited: bool) -> str:
    """A row holds the readings at its time, and the outputs that apply from then on."""
    inputs, outputs, names = app.wiring.inputs, app.wiring.outputs, headings(app, excited)
    read = [
        _travelled(counts) if signal.per_count else counts
        for signal, counts in zip(inputs, rows.inputs.T, strict=True)
    ]
    signals = (*outputs, *inputs, *app.set_points, *outputs)[: len(names) - 1]
    counts = *rows.applied.T, *read, *rows.set_points.T, *rows.computed.T
    periods = np.cumsum(np.diff(rows.ticks, prepend=rows.ticks[0]) % 2**16)
    times = map(float, (periods * app.period).round(6))
    return _text([names]) + _text(zip(times, *map(_in_units, signals, counts), strict=True))


def _heading(name: str) -> str:
    """On one line, and not a formula to a spreadsheet. The reader of logs sees through both."""
    line = " ".join(name.split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


def _travelled(low_bits: Integers) -> Integers:
    return np.cumsum(np.diff(low_bits, prepend=low_bits[0]).astype(np.int16), dtype=np.int64)


def _in_units(signal: Signal, counts: Integers) -> Iterator[str]:
    levels, which = np.unique(counts, return_inverse=True)
    texts = [str(signal.to_units(level)) for level in levels.tolist()]
    return map(texts.__getitem__, which)


def _text(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def mismatches(program: Program, rows: Rows, count: int) -> tuple[int, str | None]:
    """Run the reference on the logged readings and set points."""
    if not count:
        return 0, None
    from inkloop.codegen.ir.reference import Reference
    from inkloop.hil.checks.closed_loop import fresh_in_python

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
