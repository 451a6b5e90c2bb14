"""The specification of every operation, in plain integers that never overflow.

These functions run as they stand, on lists, and numba compiles them for the reference.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from inkloop.codegen.ir.ops import (
    CURVE_SPANS,
    FAULT_RANGE,
    HIGHEST,
    LOWEST,
    ONE,
    SPLIT_WORDS,
    WAITING,
    Block,
    Code,
    Kind,
    Table,
)
from inkloop.codegen.ir.proof import Prover

Words: TypeAlias = Any
"""A list of integers, or a pointer to them."""
Operands: TypeAlias = tuple[int, int, int, int, int, int, int]

WIDTH = 8
"""Words in a packed operation: its code, its first result, its arguments and its constants."""


def pack(block: Block, arguments: int, tables: Sequence[Table], words: list[int]) -> list[int]:
    """Append a block to `words`. Returns where its operations start and end (its results follow),
    and how many registers it needs. Tables are copied in and named by their place."""
    prover, places, rows, scratch = Prover(arguments, tables), {-1: -1}, [], 0

    def place(number: int) -> int:
        if number not in places:
            places[number] = len(words)
            unit = 256 if tables[number].cells == "byte" else 1
            words.extend(unit * entry for entry in tables[number].numbers)
        return places[number]

    for op in block.ops:
        code, filled, operands = Code[op.code.upper()], prover.follow(op), [*op.args, *op.constants]
        if code in (Code.READ, Code.LERP):
            operands.append(8 if prover.ranges[op.args[-1]].kind is Kind.BYTE else 16)
        if code is Code.READ:
            operands.append(tables[operands[2]].cells == "slope")
            operands[2] = place(operands[2])
        if code is Code.PATCH:
            operands[3] = place(operands[3])
        if code is Code.WALK:
            layout = tables[operands[0]].rows
            scratch = max(scratch, len(layout) + max(map(len, layout)))
            operands = [*map(place, operands[:3]), operands[3], len(layout), len(filled)]
        rows += [int(code), filled[0], *operands, *[0] * (WIDTH - 2 - len(operands))]
    start = len(words)
    words += [*rows, *block.results]
    return [start, start + len(rows), len(prover.ranges) + scratch]


def clamp(x: int, low: int, high: int) -> int:
    return low if x < low else high if x > high else x


def _lerp(start: int, rise: int, along: int, bits: int) -> int:
    """With 16-bit fractions, rounded to the nearest; with 8, whose steps dwarf that, downwards."""
    return start + ((rise * along + (0x8000 if bits == 16 else 0)) >> bits)


def _gather(sums: int, weight: int, value: int) -> int:
    """The total weight is kept in the low 16 bits. What would overfill it is dropped."""
    weight = clamp(weight, 0, ONE - 1 - (sums & 0xFFFF))
    return sums + weight * value * ONE + weight


def _walk(op: Operands, words: Words, r: Words) -> None:
    """Hand each cell's weight down to its partitions. Free registers serve as scratch."""
    sums, at, values, curve, cut, cells, outputs = op
    weights, firing = sums + outputs, sums + outputs + cells
    for o in range(outputs):
        r[sums + o] = 0
    for cell in range(cells):
        r[firing] = words[at] & 0xFFFF if words[at] else r[weights + cell]
        splits = words[at + 1]
        at += 2
        for k in range(splits):
            low = words[at + 1]
            past = clamp(r[words[at]], low, words[at + 2]) - low
            gain = (words[at + 3] & 0xFFFF) * ONE + (words[at + 4] & 0xFFFF)
            high = (words[at + 5] & 0xFFFF) + (past * gain >> 16)
            if curve >= 0:
                position = high * CURVE_SPANS
                knot = curve + (position >> 16)
                rise = words[knot + 1] - words[knot]
                high = _lerp(words[knot], rise, position & 0xFFFF, 16) - LOWEST
            for partition in range(firing, firing + (1 << k)):
                r[partition + (1 << k)] = r[partition] * high >> 16
                r[partition] -= r[partition + (1 << k)]
            at += SPLIT_WORDS
        for partition in range(1 << splits):
            weight, target = r[firing + partition], words[at + partition]
            if target < 0:
                r[weights + ~target] = weight
            elif weight >= cut:
                for o in range(outputs):
                    r[sums + o] = _gather(r[sums + o], weight, words[values + target * outputs + o])
        at += 1 << splits


def _chain(code: int, a: int, b: int, c: int, r: Words) -> int:
    """The result of one of the signal chain's operations. Slots lie below the registers."""
    if code == Code.RECALL:
        x: int = r[~a]
    elif code == Code.STORE:
        x = r[~b] = r[a]
    elif code == Code.PLUS:
        x = r[a] + r[b]
    elif code == Code.MINUS:
        x = r[a] - r[b]
    elif code == Code.TIMES:
        x = _lerp(0, r[a], b, 16)
    elif code == Code.SHIFT:
        x = r[a] << b if b > 0 else r[a] + (1 << ~b) >> -b
    elif code == Code.LIMIT or code == Code.CHECK:
        x = clamp(r[a], b, c)
    elif code == Code.WRAP:
        x = b + (r[a] - b) % (c - b + 1)
    elif code == Code.SIZE:
        x = abs(r[a])
    elif code == Code.SHRINK:
        x = r[a] - clamp(r[a], -r[b], r[b])
    elif code == Code.MEDIAN:
        x = clamp(r[a], min(r[b], r[c]), max(r[b], r[c]))
    elif code == Code.SIGN:
        x = clamp(r[a], -1, 1)
    else:
        x = r[b] if r[a] else r[c]
    return x


def operands(words: Words, at: int) -> Operands:
    """Of the packed operation at this place: all that follows its code."""
    to, a, b, c = words[at + 1], words[at + 2], words[at + 3], words[at + 4]
    return to, a, b, c, words[at + 5], words[at + 6], words[at + 7]


def operate(code: int, op: Operands, words: Words, r: Words) -> int:
    """Run one operation on the registers `r`. Returns any fault."""
    to, a, b, c, d, e, f = op
    if code == Code.LERP:
        r[to] = _lerp(r[a], r[b] - r[a], r[c], d)
    elif code == Code.READ:
        knot = c + (r[a] + d << f)
        rise = words[knot + 1] if f else words[knot + 1] - words[knot]
        r[to] = _lerp(words[knot], rise, r[b], e)
    elif code == Code.PATCH:
        near = d + e + r[a]
        far = near + f
        first = _lerp(words[near], words[near + 1] - words[near], r[b], 8)
        second = _lerp(words[far], words[far + 1] - words[far], r[b], 8)
        r[to] = _lerp(first, second - first, r[c], 8)
    elif code == Code.LOCATE:
        position = (r[a] - LOWEST) * b
        r[to] = position >> 16
        r[to + 1] = (position & 0xFFFF) >> (16 - c)
    elif code == Code.CONST or code == Code.SHARE or code == Code.EMPTY:
        r[to] = a
    elif code == Code.INDEX:
        r[to] = r[a] * c + r[b]
    elif code == Code.ADD:
        r[to] = r[a] + r[b]
    elif code == Code.SCALE or code == Code.RAMP:
        r[to] = ((clamp(r[a], b, c) - b) * d + e) >> 16
    elif code == Code.COARSEN:
        r[to] = r[a] >> 8
    elif code == Code.BOOST:
        r[to] = clamp(r[a] << b, LOWEST, HIGHEST)
    elif code == Code.MIRROR:
        r[to] = clamp(-r[a], LOWEST, HIGHEST) if r[b] < 0 else r[a]
    elif code == Code.PEAK:
        r[to] = clamp(abs(r[a]) if abs(r[a]) > abs(r[b]) else abs(r[b]), 0, HIGHEST)
    elif code == Code.PICK:
        r[to] = r[b] if r[a] <= d else r[c]
    elif code == Code.SPLIT:
        r[to + 1] = r[a] * r[b] >> 16
        r[to] = r[a] - r[to + 1]
    elif code == Code.GATHER:
        r[to] = _gather(r[a], r[b], r[c])
    elif code == Code.MEAN:
        weight = r[a] & 0xFFFF
        r[to] = ((r[a] >> 16) + (weight >> 1)) // weight if weight else 0
    elif code == Code.WALK:
        _walk(op, words, r)
    elif code == Code.EXCHANGE:
        r[to], r[~(c + r[a])] = r[~(c + r[a])], r[b]
    elif code == Code.WAIT:
        r[to] = r[a]
        return WAITING if r[a] else 0
    elif code == Code.TRIP:
        r[to] = r[a]
        return e if r[a] < c and r[b] < c else f if r[a] > d and r[b] > d else 0
    else:
        r[to] = _chain(code, a, b, c, r)
        if code == Code.CHECK and r[to] != r[a]:
            return FAULT_RANGE
    return 0


def execute(words: Words, at: int, end: int, r: Words) -> int:
    """Run the packed operations from `at` to `end`, or to the first fault, which is returned."""
    fault = 0
    while at < end and not fault:
        fault = operate(words[at], operands(words, at), words, r)
        at += WIDTH
    return fault


COMPILED = (clamp, _lerp, _gather, _walk, _chain, operands, operate, execute)


def interpret(
    block: Block, arguments: int, tables: Sequence[Table], rows: Iterable[Sequence[int]]
) -> list[list[int]]:
    """A block's results for a few rows of 16-bit integers, without waiting for numba."""
    words: list[int] = []
    start, end, count = pack(block, arguments, tables, words)
    registers, results = [0] * count, []
    for row in rows:
        registers[:arguments] = map(int, row)
        execute(words, start, end, registers)
        results.append([registers[result] for result in block.results])
    return results
