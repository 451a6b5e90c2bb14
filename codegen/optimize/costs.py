"""Bounds on the time and the flash that a program's `step` takes, found without a compiler.

Each primitive is charged its worst path, and the compiler is allowed for: moves between registers,
saving those it uses, and spilling once more values are live than it has. The tests hold these
figures against the emulated chips at -Os and -O2.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inkloop.codegen.c.statements import COMPUTED, is_inlined, is_small_index
from inkloop.codegen.ir.ops import EFFECTS, LITERALS, ONE, Block, Kind, Op, Table
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.proof import Prover, Range, walked_cells

CHAIN = (*COMPUTED, *EFFECTS, "exchange")
"""Operations that are charged twice on 32 bits."""


@dataclass(frozen=True)
class Core:
    name: str
    unit: str
    column: int
    """Of `_PRICES`."""
    sizes: tuple[int, int, int, int]
    """The room in its registers that a byte, a value or share, sums, and a wide number take."""
    free: int
    """The room that a function has for live values without saving any register."""
    room: int
    """The room that it has in all."""
    margin: tuple[float, float]
    """On ticks and on code. It is wider where the compiler picks the instructions."""


AVR = Core("ATmega328P", "cycles", 0, (1, 2, 6, 4), 4, 16, (1.04, 1.0))
M0 = Core("Cortex-M0", "instructions", 1, (1, 1, 2, 1), 0, 4, (1.2, 1.1))
M4 = Core("Cortex-M4", "instructions", 2, (1, 1, 2, 1), 0, 9, (1.25, 1.1))
RV32 = Core("RV32", "instructions", 3, (1, 1, 2, 1), 8, 20, (1.35, 1.25))

# Ticks and bytes, on each core in turn.
_PRICES = {
    "call": ((12, 8), (5, 10), (5, 10), (4, 6)),
    "arrays": ((44, 56), (6, 16), (6, 16), (10, 28)),
    "argument": ((7, 8), (2, 4), (1, 4), (1, 4)),
    "result": ((6, 7), (2, 4), (1, 4), (1, 4)),
    "constant": ((3, 6), (2, 6), (1, 4), (2, 6)),
    "save": ((4, 4), (0, 0), (0, 0), (2, 4)),
    "crowding": ((3, 6), (0, 0), (0, 0), (0, 0)),
    "frame": ((18, 28), (2, 4), (2, 4), (2, 4)),
    "spill": ((2, 2), (1, 2), (1, 3), (1, 2)),
    "far spill": ((4, 6), (1, 2), (1, 3), (1, 4)),
    "whole span": ((2, 4), (3, 8), (2, 8), (2, 6)),
    "locate8 by nibbles": ((8, 16), (4, 10), (3, 12), (5, 14)),
    "locate16 by halves": ((9, 18), (4, 10), (3, 12), (5, 14)),
    "locate8": ((12, 20), (6, 14), (5, 16), (7, 18)),
    "locate16": ((13, 22), (6, 14), (5, 16), (7, 18)),
    "small index": ((11, 20), (4, 8), (3, 10), (4, 10)),
    "index": ((16, 28), (4, 10), (3, 10), (4, 12)),
    "words8": ((30, 40), (11, 24), (8, 26), (10, 30)),
    "words16": ((44, 64), (12, 26), (8, 28), (11, 32)),
    "bytes8": ((17, 24), (10, 22), (7, 22), (9, 26)),
    "bytes16": ((27, 38), (14, 30), (10, 32), (12, 36)),
    "slopes8": ((29, 38), (10, 22), (7, 24), (9, 28)),
    "slopes16": ((44, 64), (11, 24), (7, 26), (10, 30)),
    "word patch": ((68, 92), (27, 58), (18, 58), (23, 68)),
    "byte patch": ((46, 66), (25, 54), (17, 54), (21, 62)),
    "lerp8": ((14, 24), (6, 12), (4, 14), (5, 14)),
    "lerp16": ((29, 48), (8, 16), (5, 16), (6, 16)),
    "add": ((3, 6), (1, 2), (1, 3), (1, 3)),
    "bound": ((7, 12), (4, 10), (4, 10), (4, 10)),
    "scale": ((6, 12), (7, 22), (7, 24), (8, 24)),
    "gain 0": ((15, 26), (0, 0), (0, 0), (0, 0)),
    "gain 1": ((12, 20), (0, 0), (0, 0), (0, 0)),
    "gain 2": ((8, 12), (0, 0), (0, 0), (0, 0)),
    "gain 3": ((4, 6), (0, 0), (0, 0), (0, 0)),
    "coarsen": ((1, 2), (1, 2), (1, 4), (1, 3)),
    "boost": ((6, 10), (10, 28), (9, 28), (9, 28)),
    "doubling": ((3, 6), (0, 0), (0, 0), (0, 0)),
    "mirror": ((14, 30), (8, 20), (7, 20), (7, 20)),
    "peak": ((32, 60), (16, 36), (14, 36), (14, 36)),
    "pick": ((8, 14), (5, 12), (4, 12), (4, 12)),
    "split": ((24, 40), (4, 8), (3, 10), (3, 10)),
    "gather": ((42, 76), (12, 26), (9, 28), (9, 24)),
    "mean": ((270, 80), (170, 200), (130, 240), (130, 260)),
    "walk": ((260, 900), (90, 480), (80, 900), (90, 600)),
    "cell": ((130, 0), (45, 0), (32, 0), (32, 0)),
    "membership": ((190, 0), (50, 0), (36, 0), (36, 0)),
    "curve": ((70, 0), (22, 0), (14, 0), (16, 0)),
    "division": ((50, 0), (16, 0), (10, 0), (11, 0)),
    "partition": ((34, 0), (14, 0), (10, 0), (9, 0)),
    "rule": ((50, 0), (22, 0), (16, 0), (14, 0)),
    "recall": ((5, 8), (2, 4), (1, 4), (1, 4)),
    "store": ((5, 8), (2, 4), (1, 4), (1, 4)),
    "check": ((9, 30), (6, 24), (6, 26), (6, 26)),
    "exchange": ((24, 36), (12, 34), (11, 26), (7, 22)),
    "wait": ((4, 10), (3, 10), (3, 10), (3, 10)),
    "held output": ((0, 18), (1, 8), (1, 7), (0, 10)),
    "plus": ((4, 7), (2, 5), (2, 5), (2, 5)),
    "minus": ((4, 7), (2, 5), (2, 5), (2, 5)),
    "times": ((34, 56), (8, 20), (6, 20), (7, 20)),
    "shift": ((6, 12), (3, 6), (2, 6), (2, 6)),
    "shifted bit": ((7, 1), (0, 0), (0, 0), (0, 0)),
    "limit": ((13, 24), (7, 18), (6, 20), (6, 18)),
    "wrap": ((16, 30), (7, 18), (6, 20), (6, 18)),
    "sign": ((14, 26), (6, 12), (5, 14), (4, 12)),
    "choose": ((7, 12), (4, 8), (3, 8), (3, 8)),
    "singleton": ((70, 0), (16, 0), (11, 0), (12, 0)),
}


@dataclass(frozen=True)
class Cost:
    ticks: int
    """Cycles or instructions, as the core counts them, call included."""
    flash: int
    """Code and tables."""


def cost(program: Program, core: Core = AVR) -> Cost:
    ticks = code = 0
    for item, count in bill(program, core):
        time, size = _PRICES[item][core.column]
        ticks, code = ticks + count * time, code + count * size
    tables = sum(table.flash_bytes for table in program.tables)
    return Cost(round(ticks * core.margin[0]), round(code * core.margin[1]) + tables)


def bill(program: Program, core: Core) -> Iterator[tuple[str, int]]:
    """What `step` is charged for, and how many of each."""
    called = not is_inlined(program.policy)
    yield "call", 1 + called
    yield "held output", len(program.outputs) if program.hold else 0
    for _, block, arguments in program.blocks:
        prover = Prover(arguments, program.tables)
        filled = [prover.follow(op) for op in block.ops]
        constants = {f[0] for op, f in zip(block.ops, filled, strict=True) if op.code in LITERALS}
        for op, made in zip(block.ops, filled, strict=True):
            yield from _items(
                op, [prover.ranges[arg] for arg in op.args], len(made), program.tables
            )
            if op.code not in ("read", "patch", "gather"):
                yield "constant", len(constants.intersection(op.args))
            if op.code in CHAIN and Kind.WIDE in (prover.ranges[r].kind for r in (*op.args, *made)):
                yield op.code, 1
        if block is program.policy or (called and block.ops):
            yield "argument", sum(arg < arguments for op in block.ops for arg in op.args)
            yield "result", len(block.results)
        if block is program.policy:
            held = arguments if program.sense.ops and not called else 0
            yield from _pressure(block, filled, prover.ranges, constants, held, core)
        elif core is AVR:
            # The chain's prices allow for saving registers, and on the other cores for spills too.
            pressure = _pressure(block, filled, prover.ranges, constants, 0, core)
            yield from (item for item in pressure if item[0] != "save")
    if called and (program.sense.ops or program.drive.ops):
        yield "arrays", 1


def _items(
    op: Op, known: list[Range], results: int, tables: Sequence[Table]
) -> Iterator[tuple[str, int]]:
    bits = 8 if known and known[-1].kind is Kind.BYTE else 16
    if op.code == "locate":
        special = {(16, 8): "locate8 by nibbles", (2, 16): "locate16 by halves"}
        spans, bits = op.constants
        yield "whole span" if spans == 1 else special.get((spans, bits), f"locate{bits}"), 1
    elif op.code == "index":
        yield "small index" if is_small_index(op, known) else "index", 1
    elif op.code == "read":
        yield f"{tables[op.constants[0]].cells}s{bits}", 1
    elif op.code == "patch":
        yield f"{tables[op.constants[0]].cells} patch", 1
    elif op.code == "lerp":
        yield f"lerp{bits}", 1
    elif op.code in ("scale", "ramp"):
        low, high, gain, _ = op.constants
        yield "scale", 1
        yield "bound", (known[0].low < low) + (known[0].high > high)
        if abs(gain) != ONE:
            yield from ((f"gain {n}", 1) for n in range(4) if abs(gain) >> 8 * n & 255)
    elif op.code == "shift":
        bits = abs(op.constants[0])
        yield from (("shift", 1), ("shifted bit", bits if bits % 8 else 0))
    elif op.code == "boost":
        yield from (("boost", 1), ("doubling", op.constants[0]))
    elif op.code == "walk":
        layout, rules, curve, cut = op.constants
        cells = walked_cells(tables[layout])
        splits = sum(len(cell.splits) for cell in cells)
        partitions = sum(len(cell.targets) for cell in cells)
        # The weights sum to less than one, so only so many rules can pass the cut.
        firing = min(len(tables[rules].rows), ONE // cut)
        yield from (("walk", 1), ("cell", len(cells)), ("membership", splits))
        yield from (("curve", splits * (curve >= 0)), ("division", partitions - len(cells)))
        yield from (("partition", partitions), ("rule", firing), ("singleton", firing * results))
    elif op.code not in LITERALS:
        yield op.code, 1


def _pressure(
    block: Block,
    filled: list[range],
    known: list[Range],
    constants: set[int],
    held: int,
    core: Core,
) -> Iterator[tuple[str, int]]:
    """Saving and spilling. As a compiler would, spill whichever value is needed last.

    The first `held` arguments arrive in registers.
    """
    columns = {Kind.BYTE: 0, Kind.SUMS: 2, Kind.WIDE: 3}
    sizes = [core.sizes[columns.get(each.kind, 1)] for each in known]
    uses: dict[int, list[int]] = {result: [len(block.ops)] for result in block.results}
    for number in reversed(range(len(block.ops))):
        for arg in set(block.ops[number].args) - constants:
            uses.setdefault(arg, []).append(number)
    live = set(range(held))
    stored: set[int] = set()
    peak = moved = deepest = 0
    for op, made in zip(block.ops, filled, strict=True):
        args = set(op.args) - constants
        moved += sum(sizes[arg] for arg in args & stored - live)
        for arg in args:
            uses[arg].pop()
        live = {r for r in (*live, *args, *made) if uses.get(r) and r not in constants}
        stored = {r for r in stored if uses[r]}
        peak = max(peak, sum(sizes[r] for r in live))
        while sum(sizes[r] for r in live) > core.room:
            last = max(live, key=lambda r: (uses[r][-1], r))
            moved += sizes[last] * (last not in stored)
            live.remove(last)
            stored.add(last)
        deepest = max(deepest, sum(sizes[r] for r in stored))
    saved = min(peak, core.room + 6) - core.free
    yield from (("save", max(saved, 0)), ("frame", moved > 0), ("spill", moved))
    yield "crowding", (peak > core.room - 4) * sum(op.code in ("read", "patch") for op in block.ops)
    yield "far spill", moved * (deepest > 30)
