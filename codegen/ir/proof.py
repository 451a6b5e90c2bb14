"""The proof, by interval arithmetic on the real tables, that a program is safe on every input.

Each rule takes what is known of an operation's arguments and returns what is known of its
results, or raises ValueError. Neither the reference nor the C checks anything at run time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inkloop.codegen.ir.ops import (
    CURVE_SPANS,
    HIGHEST,
    LOWEST,
    MAX_SPANS,
    ONE,
    SPLIT_WORDS,
    WIDEST,
    Block,
    Kind,
    Op,
    Table,
)
from inkloop.trainer.controller.signals import MAX_OUTPUTS
from inkloop.trainer.politree.tree import MAX_CELLS, MAX_SPLITS


class Range(NamedTuple):
    """Bounds on a register; for sums, on their mean."""

    kind: Kind
    low: int
    high: int


ANY = Range(Kind.VALUE, LOWEST, HIGHEST)
_LIMITS = {Kind.SHARE: (0, ONE - 1), Kind.BYTE: (0, 255), Kind.WIDE: (-WIDEST, WIDEST)}


@dataclass(frozen=True)
class WalkedCell:
    """One cell of a walk's layout table."""

    share: int
    splits: list[list[int]]
    targets: list[int]


def walked_cells(layout: Table) -> list[WalkedCell]:
    """A layout has a row for each cell: its share if a root, its splits, and its partitions."""
    cells = []
    for row in layout.rows:
        count = row[1] if len(row) > 1 else 0
        end = 2 + SPLIT_WORDS * count
        _need(1 <= count <= MAX_SPLITS and len(row) == end + 2**count, "a cell is malformed")
        splits = [list(row[i : i + SPLIT_WORDS]) for i in range(2, end, SPLIT_WORDS)]
        cells.append(WalkedCell(row[0] % ONE, splits, list(row[end:])))
    return cells


class Prover:
    """Follows one block, operation by operation. `ranges` has an entry for each register."""

    def __init__(self, arguments: int, tables: Sequence[Table]) -> None:
        self.arguments, self.tables = arguments, tables
        self.ranges = [ANY] * arguments
        self._extremes: dict[int, tuple[int, int, int]] = {}

    def follow(self, op: Op) -> range:
        """Check one more operation, and return the registers that it fills."""
        _need(op.code in _RULES, "no such operation; upgrade inkloop")
        kinds, constants, rule = _RULES[op.code]
        first = len(self.ranges)
        _need((len(op.args), len(op.constants)) == (len(kinds), constants), "wrong operand count")
        _need(all(0 <= arg < first for arg in op.args), "it reads a register that is not yet set")
        given = [self.ranges[arg] for arg in op.args]
        for arg, allowed in zip(given, kinds, strict=True):
            _need(arg.kind in _KINDS[allowed], "an argument is of the wrong kind")
        for result in rule(self, *given, *op.constants):
            low, high = _LIMITS.get(result.kind, (LOWEST, HIGHEST))
            if not low <= result.low <= result.high <= high:
                raise ValueError(f"it can overflow, reaching {result.low} to {result.high}")
            self.ranges.append(result)
        return range(first, len(self.ranges))

    def table(self, number: int, cells: str | None = None) -> Table:
        _need(0 <= number < len(self.tables), "no such table")
        _need(cells in (None, self.tables[number].cells), "a table has the wrong cells")
        return self.tables[number]

    def extremes(self, number: int) -> tuple[int, int, int]:
        """How many spans a table has, and the least and the most that it can give."""
        if number not in self._extremes:
            table = self.table(number)
            knots = table.numbers
            spans = len(knots) - 1
            if table.cells == "slope":
                _need(len(knots) % 2 == 0, "a knot has no slope")
                spans = len(knots) // 2
                knots = knots[::2] + [a + b for a, b in zip(knots[::2], knots[1::2], strict=True)]
            unit = 256 if table.cells == "byte" else 1
            self._extremes[number] = spans, unit * min(knots), unit * max(knots)
        return self._extremes[number]


def prove(name: str, block: Block, arguments: int, tables: Sequence[Table]) -> list[Range]:
    """Bounds on a block's results, whatever 16-bit arguments it is given."""
    prover = Prover(arguments, tables)
    for number, op in enumerate(block.ops):
        try:
            prover.follow(op)
        except ValueError as error:
            place = f"{name} operation {number} ({op.code[:16]!r})"
            raise ValueError(f"the overflow proof fails at {place}: {error}") from None
    known = prover.ranges
    if not all(0 <= r < len(known) and known[r].kind is Kind.VALUE for r in block.results):
        raise ValueError(f"the overflow proof fails: a result of {name} is not a value")
    return [known[register] for register in block.results]


def _need(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _value(*reached: int) -> list[Range]:
    return [Range(Kind.VALUE, min(reached), max(reached))]


def _number(*reached: int) -> list[Range]:
    """A value if it fits 16 bits, and otherwise wide."""
    low, high = min(reached), max(reached)
    return [Range(Kind.VALUE if low >= LOWEST and high <= HIGHEST else Kind.WIDE, low, high)]


def _store(_: Prover, x: Range, slot: int, low: int, high: int) -> list[Range]:
    _need(low <= x.low and x.high <= high, "it can leave the bounds of its slot")
    return [x]


def _check(_: Prover, x: Range, low: int, high: int) -> list[Range]:
    """Only a number within the bounds gets past. It keeps its width."""
    _need(-WIDEST <= low <= high <= WIDEST, "its bounds are out of order or range")
    return [Range(x.kind, *(_clamp(_clamp(end, low, high), *x[1:]) for end in x[1:]))]


def _exchange(prover: Prover, at: Range, x: Range, *constants: int) -> list[Range]:
    slot, low, high, length = constants
    _store(prover, x, slot, low, high)
    _need(at.low >= 0 and at.high < length, "it can reach outside its array")
    return _number(low, high)


def _times(_: Prover, x: Range, factor: int) -> list[Range]:
    _need(0 <= factor < ONE, "its factor is out of range")
    return _number(*(end * factor + 0x8000 >> 16 for end in x[1:]))


def _shift(_: Prover, x: Range, bits: int) -> list[Range]:
    _need(1 <= abs(bits) <= 30, "its shift is out of range")
    if bits > 0:
        return _number(x.low << bits, x.high << bits)
    _need(x.high + (1 << ~bits) <= WIDEST, "its rounding can overflow")
    return _number(*(end + (1 << ~bits) >> -bits for end in x[1:]))


def _limit(prover: Prover, x: Range, low: int, high: int) -> list[Range]:
    _check(prover, x, low, high)
    return _number(*(_clamp(end, low, high) for end in x[1:]))


def _wrap(_: Prover, x: Range, low: int, high: int) -> list[Range]:
    turn = high - low + 1
    _need(0 < turn <= WIDEST and low - turn <= x.low and x.high <= high + turn, "it is too far out")
    return _number(low, high)


def _clamp(x: int, low: int = LOWEST, high: int = HIGHEST) -> int:
    return min(max(x, low), high)


def _locate(_: Prover, x: Range, spans: int, bits: int) -> list[Range]:
    _need(1 <= spans <= MAX_SPANS and bits in (8, 16), "its spans or its width are out of range")
    cell = _value(*((end - LOWEST) * spans >> 16 for end in x[1:]))
    return [*cell, Range(Kind.SHARE if bits == 16 else Kind.BYTE, 0, 2**bits - 1)]


def _index(_: Prover, row: Range, column: Range, stride: int) -> list[Range]:
    _need(abs(stride) <= HIGHEST, "its stride is out of range")
    _need(all(abs(end * stride) <= HIGHEST for end in row[1:]), "its product can overflow")
    return _value(*(a * stride + b for a in row[1:] for b in column[1:]))


def _read(prover: Prover, at: Range, _: Range, table: int, offset: int) -> list[Range]:
    spans, low, high = prover.extremes(table)
    inside = at.low >= 0 and offset >= 0 and at.high + offset < min(spans, HIGHEST)
    _need(inside, "it can read outside its table")
    return _value(low, high)


def _patch(
    prover: Prover, at: Range, along: Range, _: Range, table: int, offset: int, stride: int
) -> list[Range]:
    _need(stride > 0 and prover.table(table).cells != "slope", "its stride or its table is wrong")
    _read(prover, at, along, table, offset)
    return _read(prover, at, along, table, offset + stride)


def _scale(_: Prover, x: Range, low: int, high: int, gain: int, bias: int) -> list[Range]:
    _need(LOWEST <= low <= high <= HIGHEST, "its bounds are out of order or range")
    _need(max(abs(gain), abs(bias)) < ONE * ONE, "its gain or bias is out of range")
    return _value(*((_clamp(end, low, high) - low) * gain + bias >> 16 for end in x[1:]))


def _ramp(prover: Prover, x: Range, *constants: int) -> list[Range]:
    return [_scale(prover, x, *constants)[0]._replace(kind=Kind.SHARE)]


def _boost(_: Prover, x: Range, shift: int) -> list[Range]:
    _need(1 <= shift <= 15, "its shift is out of range")
    return _value(_clamp(x.low << shift), _clamp(x.high << shift))


def _pick(_: Prover, test: Range, a: Range, b: Range, limit: int) -> list[Range]:
    _need(LOWEST <= limit <= HIGHEST, "its limit is out of range")
    return _value(*a[1:], *b[1:])


def _gather(_: Prover, sums: Range, weight: Range, x: Range) -> list[Range]:
    return [Range(Kind.SUMS, min(sums.low, x.low), max(sums.high, x.high))]


def _shrink(_: Prover, x: Range, by: Range) -> list[Range]:
    _need(by.low >= 0, "it can shrink by less than nothing")
    return _value(min(x.low + by.low, 0), max(x.high - by.low, 0))


def _median(_: Prover, *each: Range) -> list[Range]:
    return _value(sorted(x.low for x in each)[1], sorted(x.high for x in each)[1])


def _trip(_: Prover, x: Range, before: Range, low: int, high: int, *faults: int) -> list[Range]:
    _need(LOWEST <= low <= high <= HIGHEST, "its bounds are out of order or range")
    return [x]


def _walk(prover: Prover, layout: int, values: int, curve: int, cut: int) -> list[Range]:
    cells, leaves = walked_cells(prover.table(layout, "word")), prover.table(values, "word").rows
    _need(len(cells) <= MAX_CELLS and 1 <= cut < ONE, "its size or its cut is out of range")
    _need(len({len(leaf) for leaf in leaves}) == 1, "its leaves differ in length")
    _need(len(leaves[0]) <= MAX_OUTPUTS, "it has too many outputs")
    _need(sum(cell.share for cell in cells) < ONE, "its roots weigh more than one")
    if curve != -1:
        _need(len(prover.table(curve, "word").numbers) == CURVE_SPANS + 1, "its curve is malformed")
    hung = [~target for cell in cells for target in cell.targets if target < 0]
    unrooted = [number for number, cell in enumerate(cells) if not cell.share]
    _need(sorted(hung) == unrooted, "each cell must be a root or have one parent")
    for number, cell in enumerate(cells):
        onward = all(t < len(leaves) if t >= 0 else ~t > number for t in cell.targets)
        _need(onward, "a partition must hold a leaf or a later cell")
        for feature, low, high, whole, part, start in cell.splits:
            _need(0 <= feature < prover.arguments, "a cell splits on no input")
            gain = whole % ONE * ONE + part % ONE
            reach = _scale(prover, ANY, low, high, gain, start % ONE * ONE)[0].high
            _need(reach < ONE, "a membership can overflow")
    columns = zip(*leaves, strict=True)
    return [Range(Kind.SUMS, min(0, *column), max(0, *column)) for column in columns]


_KINDS = {
    "v": [Kind.VALUE],
    "s": [Kind.SHARE],
    "f": [Kind.SHARE, Kind.BYTE],
    "b": [Kind.BYTE],
    "t": [Kind.SUMS],
    "n": [Kind.VALUE, Kind.WIDE],
}
# For each operation: its arguments' kinds, how many constants it has, and its rule.
_RULES: dict[str, tuple[str, int, Callable[..., list[Range]]]] = {
    "const": ("", 1, lambda _, x: _number(x)),
    "share": ("", 1, lambda _, x: [Range(Kind.SHARE, x, x)]),
    "locate": ("v", 2, _locate),
    "index": ("vv", 1, _index),
    "read": ("vf", 2, _read),
    "patch": ("vbb", 3, _patch),
    "lerp": ("vvf", 0, lambda _, a, b, along: _value(*a[1:], *b[1:])),
    "add": ("vv", 0, lambda _, a, b: _value(a.low + b.low, a.high + b.high)),
    "scale": ("v", 4, _scale),
    "ramp": ("v", 4, _ramp),
    "coarsen": ("s", 0, lambda _, x: [Range(Kind.BYTE, x.low >> 8, x.high >> 8)]),
    "boost": ("v", 1, _boost),
    "mirror": ("vv", 0, lambda _, x, sign: _value(*x[1:], _clamp(-x.low), -x.high)),
    "peak": ("vv", 0, lambda _, a, b: _value(0, HIGHEST)),
    "pick": ("vvv", 1, _pick),
    "split": ("ss", 0, lambda _, whole, part: [Range(Kind.SHARE, 0, whole.high)] * 2),
    "empty": ("", 0, lambda _: [Range(Kind.SUMS, 0, 0)]),
    "gather": ("tsv", 0, _gather),
    "mean": ("t", 0, lambda _, sums: _value(*sums[1:])),
    "walk": ("", 4, _walk),
    "recall": ("", 3, lambda _, slot, low, high: _number(low, high)),
    "store": ("n", 3, _store),
    "exchange": ("vn", 4, _exchange),
    "wait": ("n", 0, lambda _, x: [x]),
    "check": ("n", 2, _check),
    "plus": ("nn", 0, lambda _, a, b: _number(a.low + b.low, a.high + b.high)),
    "minus": ("nn", 0, lambda _, a, b: _number(a.low - b.high, a.high - b.low)),
    "times": ("n", 1, _times),
    "shift": ("n", 1, _shift),
    "limit": ("n", 2, _limit),
    "wrap": ("n", 2, _wrap),
    "size": ("v", 0, lambda _, x: _value(0, max(-x.low, x.high))),
    "shrink": ("vv", 0, _shrink),
    "median": ("vvv", 0, _median),
    "trip": ("vv", 4, _trip),
    "sign": ("n", 0, lambda _, x: _value(-1, 1)),
    "choose": ("nnn", 0, lambda _, test, a, b: _number(*a[1:], *b[1:])),
}
