"""Reading columns of numbers from a log, as people and their spreadsheets save them."""

import csv
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.base.errors import InkloopError
from inkloop.base.text import one_line
from inkloop.trainer.logs.layout import (
    HEAD,
    HEAD_SIZE,
    STAMP,
    Layout,
    choose_column,
    find_layout,
    is_comment,
    name_and_unit,
    records,
    trimmed,
)

Columns: TypeAlias = str | int | Sequence[str | int]
"""Names or numbers from 1, as a list or in one string with commas."""

MAX_BYTES, MAX_LINE = 500_000_000, 2**16
MAX_CELLS = 20_000_000
"""The file's lines times the chosen columns."""
CHUNK = 500
"""Rows that are converted at once."""

_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, eq=False)
class Log:
    """The chosen columns, in the order that they were asked for."""

    names: tuple[str, ...]
    units: tuple[str, ...]
    values: Matrix
    rows: Integers
    """The line of the file that each row of values came from."""


def listed(columns: Columns | None) -> list[str]:
    if isinstance(columns, str | int):
        columns = str(columns).split(",")
    return [
        name for column in ([] if columns is None else columns) if (name := str(column).strip())
    ]


def read_log(path: str | os.PathLike[str], columns: Sequence[str | int]) -> Log:
    """Choose columns by name, in any case and with or without a unit, or by number from 1.

    A column of ISO 8601 timestamps is read as seconds since 1970.
    """
    wanted = [str(column).strip() for column in columns]
    try:
        _check_size(Path(path), len(wanted))
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            head = file.readlines(HEAD_SIZE)
            layout = find_layout(head[:HEAD], wanted)
            return _read(chain(head[layout.skip :], file), layout, wanted)
    except OSError as error:
        raise InkloopError(f"{path}: {error.strerror}; give a CSV file") from None
    except csv.Error as error:
        raise InkloopError(f"{path}: {error}; look for a quote that is not closed") from None
    except InkloopError as error:
        raise InkloopError(one_line(f"{path}: {error}")) from None


def _check_size(path: Path, chosen: int) -> None:
    """Meet every limit before any parsing, which takes a hundred times as long."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InkloopError("this is a folder, a pipe or a device; save the log in a file")
    if status.st_size > MAX_BYTES:
        raise InkloopError(
            f"this is over {MAX_BYTES // 10**6} MB, the limit for a log; use fewer rows or columns"
        )
    lines = length = 0
    with path.open("rb") as file:
        while block := file.read(MAX_LINE):
            if not lines and b"\0" in block[:4096]:
                raise InkloopError("this is not UTF-8 text; save it as CSV UTF-8")
            end = b"\n" if b"\n" in block else b"\r"
            if length + len(block.partition(end)[0]) > MAX_LINE:
                raise InkloopError(
                    f"line {lines + 1} is over {MAX_LINE:,} bytes, the limit for a line; "
                    "save the columns that you need, with a row for each example"
                )
            length = len(block.rpartition(end)[2]) + length * (end not in block)
            lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(end)))
            if lines * chosen > MAX_CELLS:
                raise InkloopError(
                    f"the chosen columns hold over {MAX_CELLS:,} cells, the limit; use fewer rows"
                )


def _read(lines: Iterator[str], layout: Layout, wanted: list[str]) -> Log:
    header = layout.header
    chosen = [choose_column(header, name) for name in wanted]
    names = _names(header, chosen)
    readers = [
        _Column(f"{n + 1} ({name})" if header[n] else str(n + 1), layout.delimiter == ";")
        for n, name in zip(chosen, names, strict=True)
    ]
    blocks, places, done = [], [], layout.skip
    while chunk := list(islice(lines, CHUNK)):
        block = _plain(chunk, layout, chosen) if all(r.is_plain for r in readers) else None
        if block is None:
            rows, done = _rows(chain(chunk, lines), layout, done, done + len(chunk))
            if not rows:
                continue
            numbers, texts = list(rows), ([row[n] for row in rows.values()] for n in chosen)
            found = [r.convert(text, numbers) for r, text in zip(readers, texts, strict=True)]
            blocks.append(np.column_stack(found))
            places.append(np.array(numbers))
        else:
            for reader, column in zip(readers, block.T, strict=True):
                reader.point = reader.point or bool((column % 1).any())
            blocks.append(block)
            places.append(done + 1 + np.arange(len(chunk)))
            done += len(chunk)
    if not blocks:
        raise InkloopError("there is a header and no rows; give a log with data")
    if not any(reader.decimal_comma for reader in readers):
        for reader in readers:
            if reader.comma:
                raise reader.error(*reader.comma, "has a comma that could group thousands")
    units = tuple(name_and_unit(header[n])[1] or layout.units[n] for n in chosen)
    return Log(tuple(names), units, np.concatenate(blocks), np.concatenate(places))


def _names(header: list[str], chosen: list[int]) -> list[str]:
    """Columns that differ only in their units are told apart by their numbers."""
    bare = {n: name_and_unit(header[n])[0] or f"column_{n + 1}" for n in chosen}
    shared = [*bare.values()].count
    names = [f"{bare[n]}_{n + 1}" if shared(bare[n]) > 1 else bare[n] for n in chosen]
    for n, name in zip(chosen, names, strict=True):
        if chosen.count(n) > 1:
            raise InkloopError(f"column {name!r} is chosen twice; name each column once")
        if names.count(name) > 1:
            raise InkloopError(f"two columns would both be called {name!r}; rename one")
    return names


def _plain(lines: list[str], layout: Layout, chosen: list[int]) -> Matrix | None:
    """The values, if every line is a full row of plain numbers. numpy reads those far faster."""
    text = "".join(lines)
    if '"' in text or "#" in text or text.isspace():
        return None
    if layout.delimiter == " " and not text.replace("\n", "").isprintable():
        return None  # numpy would also split at a tab.
    kinds = [(str(n), "f8" if n in chosen else "U1") for n in range(len(layout.header))]
    try:
        table = np.loadtxt(lines, kinds, None, layout.delimiter.strip(" ") or None, ndmin=1)
    except ValueError:
        return None
    block = np.column_stack([table[str(n)] for n in chosen])
    return block if len(block) == len(lines) and np.isfinite(block).all() else None


def _rows(
    lines: Iterator[str], layout: Layout, done: int, until: int
) -> tuple[dict[int, list[str]], int]:
    """The rows of data after line `done`, by line, and the last line read: `until`, or later if a
    quoted cell runs on."""
    rows, header, width, line = {}, layout.header, len(layout.header), done
    for taken, row in records(lines, layout.delimiter):
        line = done + taken
        # Most rows are plain data, which their first cell is enough to show.
        if (
            len(row) == width
            and row[0][-1:].isdigit()
            and row[0] != header[0]
            and "#" not in row[0]
        ):
            rows[line] = row
        elif (row := trimmed(row)) and not is_comment(row) and row != header:
            if len(row) > width:
                raise InkloopError(
                    f"row {line} has {len(row)} cells and the log has {width} columns; "
                    "mend the row, or separate with semicolons if commas are decimal"
                )
            rows[line] = row + [""] * (width - len(row))
        if line >= until:
            break
    return rows, line


@dataclass
class _Column:
    """Turns one column's text into numbers, and remembers which decimal mark it has used."""

    label: str
    decimal_comma: bool
    """Whether a comma is known to be a decimal mark."""
    point: bool = False
    comma: tuple[int, str] | None = None
    stamps: bool | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it has been seen to hold numbers, with no decimal comma."""
        return self.stamps is False and not self.comma

    def error(self, row: int, cell: str, problem: str) -> InkloopError:
        fix = (
            "save plain numbers with a decimal point" if "," in cell else "mend or delete that row"
        )
        what = f"{cell[:40]!r} {problem}" if cell.strip() else "the cell is empty"
        return InkloopError(f"row {row}, column {self.label}: {what}; {fix}")

    def convert(self, cells: list[str], rows: list[int]) -> Vector:
        if self.stamps is None:
            self.stamps = bool(STAMP.match(cells[0]))
        text, plain = "".join(cells), cells
        if not self.stamps and ("," in text or "−" in text):
            commas = ((row, cell) for row, cell in zip(rows, cells, strict=True) if "," in cell)
            self.comma = self.comma or next(commas, None)
            self.decimal_comma = self.decimal_comma or any(
                "," in cell and not _GROUPED.fullmatch(cell.strip()) for cell in cells
            )
            plain = [cell.replace(",", ".").replace("−", "-") for cell in cells]
        self.point |= "." in text
        if self.point and self.comma:
            raise self.error(*self.comma, "has a comma, in a column that also has points")
        parse = _seconds if self.stamps else float
        values: list[float] = []
        try:
            values.extend(map(parse, plain))
        except ValueError:
            values.append(np.nan)
        found = np.array(values)
        for bad in np.flatnonzero(~np.isfinite(found))[:1]:
            kind = "timestamp" if self.stamps else "number"
            raise self.error(rows[bad], cells[bad], f"is not a {kind}")
        return found


def _seconds(cell: str) -> float:
    moment = datetime.fromisoformat(cell.strip())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
