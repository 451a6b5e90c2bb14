"""A run's rows as CSV, in the user's units."""

import csv
import io
import os
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath
from inkloop.base.replacing import FileKind, beside, list_in_manifest, objection
from inkloop.codegen.ir.program import Program
from inkloop.hil.app.client import Rows
from inkloop.hil.app.config import Application

LINE_SHARE = 0.5
"""Of the line's speed, what the log may take. The rest goes on requests and waiting."""
SYNC_SECONDS = 0.5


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


def log_kind(app: Application) -> FileKind:
    names = headings(app, False)[: 1 + len(app.sensors) + len(app.reaches)]
    return FileKind("a log of this rig", re.escape(_text([names]).rstrip("\n").encode()))


class LogFile:
    """Rows reach the disk as they come. An earlier log stays until `finish` replaces it.

    A row holds the readings at its time, and the outputs that apply from then on.
    """

    def __init__(self, app: Application, output: FilePath, excited: bool) -> None:
        self.path: Path | None = None
        """Where the rows are. There is no file until there are two."""
        self._app, self._output, names = app, Path(output), headings(app, excited)
        inputs, outputs = app.wiring.inputs, app.wiring.outputs
        signals = (*outputs, *inputs, *app.set_points, *outputs)[: len(names) - 1]
        self._units = [lru_cache(4096)(signal.to_units) for signal in signals]
        self._encoders = [i for i, signal in enumerate(inputs, 1) if signal.per_count]
        self._waiting, self._count = _text([names]), 0
        self._last: Integers | None = None
        self._totals = np.zeros(1 + len(inputs), np.int64)
        self._file: io.FileIO | None = None
        # A slow disk must not keep the host from the board, whose buffer is small.
        self._syncer, self._synced = ThreadPoolExecutor(1), 0.0

    def add(self, rows: Rows) -> None:
        if not len(rows.ticks):
            return
        low_bits = np.column_stack([rows.ticks, rows.inputs])
        moves = np.diff(
            low_bits, axis=0, prepend=low_bits[:1] if self._last is None else self._last
        )
        moves[:, 0], moves[:, 1:] = moves[:, 0] % 2**16, moves[:, 1:].astype(np.int16)
        totals = self._totals + np.cumsum(moves, axis=0)
        self._last, self._totals = low_bits[-1:].copy(), totals[-1]
        low_bits[:, self._encoders] = totals[:, self._encoders]
        counts = np.hstack([rows.applied, low_bits[:, 1:], rows.set_points, rows.computed])
        times = (totals[:, 0] * self._app.period).round(6)
        self._waiting += _text(
            [seconds, *(convert(n) for convert, n in zip(self._units, row, strict=False))]
            for seconds, row in zip(times.tolist(), counts.tolist(), strict=True)
        )
        self._count += len(counts)
        if self._count > 1:
            self._write()

    def close(self) -> None:
        self._syncer.shutdown()
        if self._file is not None and self.path is not None:
            with self._file, suppress(OSError, InkloopError):
                os.fsync(self._file)
                list_in_manifest(self.path)

    def finish(self) -> None:
        """After a whole run without a fault, and `close`, take the earlier log's place."""
        if self.path not in (None, self._output) and not objection(
            self._output, log_kind(self._app)
        ):
            assert self.path
            shutil.move(self.path, self._output.resolve())
            self.path = self._output
            list_in_manifest(self.path)

    def _write(self) -> None:
        raw, self._waiting, whole = self._waiting.encode(), "", 0
        try:
            if self._file is None:
                taken = self._output.is_file() and self._output.stat().st_size
                self.path = beside(self._output, "partial") if taken else self._output
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._file = io.FileIO(self.path, "a")
            whole = self._file.tell()
            while raw:
                raw = raw[self._file.write(raw) :]
        except OSError as error:
            if self._file is not None:
                with suppress(OSError):
                    self._file.truncate(whole)  # Half a row would be read as a wrong number.
            raise InkloopError(
                f"cannot write {self.path}: {error.strerror}; the run was stopped, "
                "and the rows until then are in that file"
            ) from None
        if time.monotonic() > self._synced + SYNC_SECONDS:
            self._synced = time.monotonic()
            self._syncer.submit(os.fsync, self._file)


def _heading(name: str) -> str:
    """On one line, and not a formula to a spreadsheet. The reader of logs sees through both."""
    line = " ".join(name.split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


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
