"""Finding a log's delimiter, header and units in its first lines, and its columns by name."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median_low

from inkloop.base.errors import InkloopError, unknown

MAX_COLUMNS = 1000
HEAD, HEAD_SIZE = 300, 2**18
"""The layout is judged from that many lines, or from those that hold that many characters."""

_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)(?<!,)([eE][-+]?\d+)?")
STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:")
_UNIT = re.compile(r"(.*)[(\[\uff08]([^()\[\]\uff08]*)[)\]\uff09]")
_OPEN_QUOTE = re.compile(r'(^|[,;|\t])"[^"]*+$')
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf", "ovf", "?"}


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]
    """Blank where a column has no name."""
    units: list[str]
    skip: int
    """Lines before the first row of data."""


def records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of its last line."""
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _numbers(row: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell) or STAMP.match(cell)) for cell in row)


def is_comment(row: list[str]) -> bool:
    return bool(re.match(r"\s*#(?![A-Z/0]+[!?]?$|##)", row[0]))


def find_layout(head: list[str], wanted: list[str]) -> Layout:
    lines = _folded(head)
    tables = {d: [trimmed(next(records([line], d))[1]) for line in lines] for d in "\t;|, "}
    data = {d: [row for row in rows if _numbers(row)][-HEAD // 3 :] for d, rows in tables.items()}
    typical = {d: median_low(map(_numbers, rows)) for d, rows in data.items() if rows}
    if not typical:
        raise InkloopError("there is no row of numbers at or near the top; give a log with data")

    def fitness(d: str) -> tuple[bool, bool, float]:
        """Commas and spaces also occur inside cells, so any other delimiter is believed first."""
        common = 2 * len(data[d]) >= max(map(len, data.values()))
        split = common and median_low(map(len, data[d])) > 1
        share = sum(map(_numbers, data[d])) / sum(map(len, data[d]))
        return split and d in "\t;|" and typical[d] > 1, split, share

    delimiter = max(typical, key=fitness)
    rows, width = tables[delimiter], median_low(map(len, data[delimiter]))
    if width > MAX_COLUMNS:
        raise InkloopError(
            f"there are {width:,} columns and the limit is {MAX_COLUMNS:,}; "
            "save the columns that you need, with a row for each example"
        )
    names = {_key(name) for name in wanted if not name.isdecimal()}
    named = [n for n, row in enumerate(rows) if names and names <= _keys(row)]
    first = next(
        (
            n
            for n in range(named[0] + 1 if named else 0, len(rows))
            if 2 * _numbers(rows[n]) >= typical[delimiter] and not is_comment(rows[n])
            if named or 2 * len(rows[n]) > width
        ),
        len(rows),
    )
    above = [n for n in range(first) if len(rows[n]) >= width and not _is_missing(rows[n])]
    if len(above) > 1 and all(
        _UNIT.fullmatch(c) and not name_and_unit(c)[0] for c in rows[above[-1]]
    ):
        above.pop()
    if not above and first and delimiter == "," and len(rows[first - 1]) > 1:
        # Not a title but a header, if decimal commas have split the rows below it.
        above = [first - 1] if not _numbers(rows[first - 1]) else []
    if not named and not above:
        return Layout(delimiter, [""] * width, [""] * width, first)
    at = next((n for n in reversed(named) if n < first), None) if named else above[-1]
    header = rows[at or 0]
    if delimiter == " " and header[0] == "#":
        header = header[1:]
    header = header + [""] * (width - len(header) if delimiter == "\t" and not named else 0)
    below = [n for n in range((at or 0) + 1, first) if rows[n] and not is_comment(rows[n])]
    units = [""] * len(header)
    if below and not _numbers(rows[below[0]]) and not _is_missing(rows[below[0]]):
        units = [cell.strip("()[]").strip("-") for cell in rows[below.pop(0)]] + units
    return Layout(delimiter, header, units, below[0] if below else first)


def _folded(head: list[str]) -> list[str]:
    """A quoted cell that is broken over lines moves up to the first, and leaves them blank."""
    lines = list(head)
    for n, line in enumerate(lines):
        if line.count('"') % 2 and _OPEN_QUOTE.search(line):
            end = next((m for m in range(n + 1, len(lines)) if lines[m].count('"') % 2), None)
            if end is not None:
                whole = " ".join(part.rstrip("\n") for part in lines[n : end + 1])
                lines[n : end + 1] = whole, *[""] * (end - n)
    return lines


def _is_missing(row: list[str]) -> bool:
    return all(cell.casefold() in _MISSING for cell in row if cell)


def name_and_unit(heading: str) -> tuple[str, str]:
    """A heading's name and unit."""
    heading = _bare(heading)
    match = _UNIT.fullmatch(heading)
    return (match[1].rstrip(), match[2]) if match else (heading, "")


def _bare(heading: str) -> str:
    """Without a comment's mark, or the apostrophe that keeps a spreadsheet from running it."""
    heading = heading.lstrip("#").strip()
    return heading[1:] if heading.startswith(("'=", "'+", "'-", "'@")) else heading


def _key(name: str) -> str:
    return " ".join(_bare(unicodedata.normalize("NFKC", name)).casefold().split())


def _keys(row: list[str]) -> set[str]:
    return {_key(form) for cell in row for form in (cell, name_and_unit(cell)[0])}


def choose_column(header: list[str], name: str) -> int:
    for forms in (header, [name_and_unit(heading)[0] for heading in header]):
        found = [n for n, form in enumerate(forms) if form and _key(form) == _key(name)]
        found = [n for n in found if forms[n] == name] or found
        if len(found) == 1:
            return found[0]
        if found:
            numbers = " and ".join(str(n + 1) for n in found)
            raise InkloopError(f"columns {numbers} are both {name!r}; choose one by number")
    if name.isdecimal() and 1 <= float(name) <= len(header):
        return int(name) - 1
    if name.isdecimal() or not any(header):
        cause = f"there is no column {name}" if name.isdecimal() else "there is no header"
        raise InkloopError(f"{cause}; choose columns by number, from 1 to {len(header)}")
    raise unknown("column", name, filter(None, header))
