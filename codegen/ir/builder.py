"""Writing a block of operations, without repeats and without dead code."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from inkloop.base.errors import InkloopError
from inkloop.codegen.ir.ops import (
    EFFECTS,
    HIGHEST,
    LITERALS,
    LOWEST,
    MAX_OPS,
    ONE,
    Block,
    Op,
    Table,
)
from inkloop.codegen.ir.proof import Prover


class Builder:
    """Registers are numbers; the first `arguments` of them hold the block's arguments."""

    def __init__(self, arguments: int) -> None:
        self.tables: list[Table] = []
        self.edges: list[set[int]] = [set() for _ in range(arguments)]
        self._prover = Prover(arguments, self.tables)
        self._made: dict[tuple[Any, ...], tuple[Op, range]] = {}
        self.ranges = self._prover.ranges
        self.note = ""
        """Set this to comment the next operation that computes something."""

    def many(self, code: str, stem: str, args: Sequence[int], *constants: int) -> range:
        """Add an operation, unless the block has it already, and return its registers."""
        key = code, tuple(args), constants
        if key not in self._made:
            if len(self._made) == MAX_OPS:
                raise InkloopError(
                    f"this policy needs over {MAX_OPS:,} operations; use fewer sets or outputs"
                )
            note = "" if code in LITERALS else self.note
            self.note = self.note.removeprefix(note)
            op = Op(code, stem, tuple(args), tuple(map(int, constants)), note)
            self._made[key] = op, self._prover.follow(op)
        return self._made[key][1]

    def op(self, code: str, stem: str, args: Sequence[int], *constants: int) -> int:
        return self.many(code, stem, args, *constants)[0]

    def const(self, value: int) -> int:
        return self.op("const", "k", (), value)

    def table(self, stem: str, rows: Any, **fields: Any) -> int:
        rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
        table = Table(stem=stem, rows=rows, **fields)
        if table not in self.tables:
            self.tables.append(table)
        return self.tables.index(table)

    def locate(self, x: int, spans: int, bits: int = 16) -> tuple[int, int]:
        """Which of some equal spans over [-1, 1] holds x, and how far along it x is."""
        cell, along = self.many("locate", "place", [x], spans, bits)
        return cell if spans > 1 else self.const(0), along

    def index(self, row: int, column: int, stride: int) -> int:
        if self.ranges[row][1:] == (0, 0):
            return column
        return self.op("index", "at", [row, column], stride)

    def lerp(self, stem: str, start: int, end: int, along: int) -> int:
        return start if start == end else self.op("lerp", stem, [start, end, along])

    def total(self, terms: Sequence[int]) -> int:
        total = terms[0]
        for term in terms[1:]:
            total = self.op("add", "sum", [total, term])
        return total

    def shifted(self, stem: str, x: int, by: int, low: int = LOWEST, high: int = HIGHEST) -> int:
        """x + by, clamped."""
        low, high = max(low - by, LOWEST), min(high - by, HIGHEST)
        return self.op("scale", stem, [x], low, high, ONE, (low + by) * ONE)

    def mark(self, feature: int, places: Iterable[float]) -> None:
        """Record places in [-1, 1] where the policy changes from one piece to the next."""
        inside = (place for place in places if abs(place) <= 1)
        self.edges[feature].update(min(round(place * -LOWEST), HIGHEST) for place in inside)

    def block(self, results: Sequence[int]) -> Block:
        """The operations that the results need, with their registers renumbered."""
        needed, kept = set(results), []
        for op, filled in reversed(self._made.values()):
            if needed.intersection(filled) or op.code in EFFECTS:
                needed.update(op.args)
                kept.append((op, filled))
        kept.reverse()
        order = [*range(self._prover.arguments), *(r for _, filled in kept for r in filled)]
        new = {register: number for number, register in enumerate(order)}
        ops = tuple(op._replace(args=tuple(new[arg] for arg in op.args)) for op, _ in kept)
        return Block(ops=ops, results=tuple(new[register] for register in results))
