"""Each operation as a C statement over the primitives of inkloop.h."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from inkloop.codegen.ir.ops import (
    EFFECTS,
    HIGHEST,
    LITERALS,
    LOWEST,
    ONE,
    Block,
    Kind,
    Op,
    Slot,
    Table,
)
from inkloop.codegen.ir.proof import Prover, Range, walked_cells

MAX_INLINED = 130
"""A policy of up to this many statements is copied into `step`, which saves passing arrays. Two
copies of a larger one would not fit an Uno."""

_TYPES = {
    Kind.VALUE: "int",
    Kind.WIDE: "int32_t",
    Kind.SHARE: "unsigned",
    Kind.BYTE: "inkloop_byte_t",
    Kind.SUMS: "inkloop_sums_t",
}
# Operations that are one call or expression: numbered fields are arguments, then constants.
_PLAIN = {
    "add": "{0} + {1}",
    "coarsen": "(inkloop_byte_t)({0} >> 8)",
    "boost": "inkloop_boost({0}, {1})",
    "mirror": "inkloop_mirror({0}, {1})",
    "peak": "inkloop_peak({0}, {1})",
    "pick": "{0} <= {3} ? {1} : {2}",
    "size": "inkloop_size({0})",
    "shrink": "inkloop_shrink({0}, {1})",
    "median": "inkloop_median({0}, {1}, {2})",
    "split": "inkloop_split({0}, {1})",
    "gather": "inkloop_gather({0}, {1}, {2})",
    "mean": "inkloop_mean({0})",
}


@dataclass(frozen=True)
class Statement:
    text: str
    note: str = ""


def table_name(prefix: str, tables: Sequence[Table], number: int) -> str:
    return f"{prefix}_{tables[number].stem}_{number + 1}"


def is_inlined(policy: Block) -> bool:
    return sum(op.code not in LITERALS for op in policy.ops) <= MAX_INLINED


def is_small_index(op: Op, known: list[Range]) -> bool:
    """Whether an 8-bit multiply serves."""
    return all(0 <= n < 256 for n in (*op.constants, *known[0][1:], *known[1][1:]))


def statements(
    block: Block, sources: Mapping[str, int], tables: Sequence[Table], prefix: str, target: str = ""
) -> list[Statement]:
    """The body that computes the array `target` from some arrays, whose lengths are given.

    A monitor has no target.
    """
    names = [f"{source}[{i}]" for source, length in sources.items() for i in range(length)]
    arguments = len(names)
    prover, lines = Prover(arguments, tables), []
    counts: dict[str, int] = {}
    for op in block.ops:
        filled = prover.follow(op)
        if op.code in LITERALS:
            text = literal(op.constants[0]) if op.constants else "inkloop_empty()"
            names.append(text + "u" * (op.code == "share"))
            continue
        if op.code in EFFECTS:
            names.append(names[op.args[0]])
            args = [names[arg] for arg in op.args]
            first, *others = effect(op, args, prover.ranges[op.args[0]], prefix)
            lines += [Statement(first, op.note), *map(Statement, others)]
            continue
        counts[op.stem] = counts.get(op.stem, 0) + 1
        name = f"{op.stem}_{counts[op.stem]}"
        if op.code == "walk":
            first, *others = _walk(op, name, len(filled), tables, prefix, next(iter(sources)))
            lines += [Statement(first, op.note), *map(Statement, others)]
            names += [f"{name}[{o}]" for o in range(len(filled))]
            continue
        kind, parts = _TYPES[prover.ranges[filled[0]].kind], [""]
        if not target and prover.ranges[-1].low >= 0 and prover.ranges[-1].high < 256:
            kind = "inkloop_small_t"
        if op.code == "exchange":
            (slot, low, high, _), (at, x) = op.constants, (names[arg] for arg in op.args)
            element = f"state->{field(op.stem, slot)}[{at}]"
            lines.append(Statement(f"const {kind} {name} = {element};", op.note))
            lines.append(Statement(f"{element} = ({slot_type(low, high)}){x};"))
            names.append(name)
            continue
        if op.code == "locate":
            kind, parts = f"inkloop_place{op.constants[1]}_t", [".cell", ".along"]
        elif op.code == "split":
            kind, parts = "inkloop_split_t", [".low", ".high"]
        args, given = [names[arg] for arg in op.args], [prover.ranges[arg] for arg in op.args]
        if op.code in COMPUTED:
            value = expression(op, args, given, prover.ranges[-1])
        else:
            value = _expression(op, args, given, tables, prefix)
        lines.append(Statement(f"const {kind} {name} = {value};", op.note))
        names += [name + part for part in parts]
    read = {names[arg].partition("[")[0] for op in block.ops for arg in op.args}
    lines += [Statement(f"(void){source};") for source in sources if source not in read]
    for o, result in enumerate(block.results):
        cast = "" if result < arguments else "(int16_t)"
        lines.append(Statement(f"{target}[{o}] = {cast}{names[result]};"))
    return lines


def _expression(
    op: Op, args: list[str], known: list[Range], tables: Sequence[Table], prefix: str
) -> str:
    if op.code in _PLAIN:
        return _PLAIN[op.code].format(*args, *map(literal, op.constants))
    if op.code == "locate":
        return f"inkloop_locate{op.constants[1]}({args[0]}, {op.constants[0]})"
    if op.code == "index":
        (row, column), (stride,) = args, op.constants
        if is_small_index(op, known):
            return f"inkloop_row({row}, {column}, {stride})"
        return f"{row} * {stride} + {column}"
    if op.code in ("scale", "ramp"):
        return _scale(op, args[0], known[0])
    bits = 8 if known[-1].kind is Kind.BYTE else 16
    if op.code == "lerp":
        return f"inkloop_lerp{bits}({', '.join(args)})"
    table, offset, *strides = op.constants
    terms = [table_name(prefix, tables, table), args[0], str(offset)]
    place = " + ".join(term for term in terms if term != "0")
    if op.code == "patch":
        return f"inkloop_{tables[table].cells}_patch({place}, {strides[0]}, {args[1]}, {args[2]})"
    return f"inkloop_{tables[table].cells}s{bits}({place}, {args[1]})"


def _scale(op: Op, x: str, known: Range) -> str:
    low, high, gain, bias = op.constants
    if known.low < low or known.high > high:
        floor, ceiling = low if known.low < low else LOWEST, high if known.high > high else HIGHEST
        x = f"inkloop_clamp({x}, {literal(floor)}, {literal(ceiling)})"
    if gain < 0:
        past, gain, bias = f"inkloop_past({literal(high)}, {x})", -gain, bias + (high - low) * gain
    elif low >= 0:
        past, bias = f"(unsigned){x}", bias - low * gain
    else:
        past = f"inkloop_past({x}, {literal(low)})"
    scaled = f"inkloop_scale({past}, {gain:#x}ul, {bias % (ONE * ONE):#x}ul)"
    return scaled if op.code == "ramp" else f"(int16_t){scaled}"


def _walk(
    op: Op, name: str, outputs: int, tables: Sequence[Table], prefix: str, source: str
) -> list[str]:
    layout, rules, curve = (
        table_name(prefix, tables, number) if number >= 0 else "0" for number in op.constants[:3]
    )
    cells = walked_cells(tables[op.constants[0]])
    return [
        f"uint16_t {name}_scratch[{len(cells) + max(len(cell.targets) for cell in cells)}];",
        f"inkloop_sums_t {name}[{outputs}];",
        f"inkloop_walk({layout}, {len(cells)}, {rules}, {outputs}, {curve}, {op.constants[3]}u, "
        f"{source}, {name}_scratch, {name});",
    ]


COMPUTED = ("recall", "plus", "minus", "times", "shift", "limit", "wrap", "sign", "choose")


def literal(number: int) -> str:
    """-32768 would be a long where int has 16 bits."""
    return "INT16_MIN" if number == LOWEST else str(number)


def field(stem: str, slot: int) -> str:
    return f"{stem}_{slot + 1}"


def slot_bits(low: int, high: int) -> int:
    return next(bits for bits in (8, 16, 32) if max(~low, high) < 2 ** (bits - 1))


def slot_type(low: int, high: int) -> str:
    """An unsigned byte needs no sign to be extended."""
    return "uint8_t" if low >= 0 and high < 256 else f"int{slot_bits(low, high)}_t"


def slot_declaration(slot: Slot, number: int) -> str:
    length = f"[{slot.length}]" * (slot.length > 1)
    return f"{slot_type(slot.low, slot.high)} {field(slot.stem, number)}{length};"


def effect(op: Op, args: list[str], known: Range, prefix: str) -> list[str]:
    x = args[0]
    if op.code == "wait":
        return [f"if ({x}) return {prefix}_hold(state, out);"]
    if op.code == "store":
        slot, low, high = op.constants
        return [f"state->{field(op.stem, slot)} = ({slot_type(low, high)}){x};"]
    low, high, *faults = op.constants
    sides = [(f"< {literal(low)}", known.low < low), (f"> {literal(high)}", known.high > high)]
    if op.code == "trip":
        return [
            f"if ({' && '.join(f'{arg} {test}' for arg in dict.fromkeys(args))}) return {fault};"
            for (test, possible), fault in zip(sides, faults, strict=True)
            if possible
        ] or [" ".join(f"(void){arg};" for arg in args)]
    tests = " || ".join(f"{x} {test}" for test, possible in sides if possible)
    return [f"if ({tests or 0}) return {prefix}_fault(state, out, INKLOOP_FAULT_RANGE);"]


def expression(op: Op, args: list[str], known: list[Range], result: Range) -> str:
    if op.code == "recall":
        return f"state->{field(op.stem, op.constants[0])}"
    x, wide = args[0], any(each.kind is Kind.WIDE for each in (*known, result))
    long = f"(int32_t){x}" if wide and known[0].kind is not Kind.WIDE else x
    match op.code:
        case "sign":
            return f"({x} > 0) - ({x} < 0)"
        case "shift":
            way = "up" if op.constants[0] > 0 else "down"
            return _fitted(f"inkloop_{way}({x}, {abs(op.constants[0])})", result)
        case "wrap":
            return _wrapped(x, long, known[0], result, *op.constants)
        case "limit" if result.low == result.high:
            return f"((void){x}, {literal(result.low)})"
        case "limit":
            text = _limited(long, known[0], *op.constants)
        case "choose":
            text = f"{x} ? {args[1]} : {args[2]}"
        case "times":
            bits = 32 if known[0].kind is Kind.WIDE else 16
            text = f"inkloop_times{bits}({x}, {op.constants[0]}u)"
        case _:
            text = f"{long} {'+' if op.code == 'plus' else '-'} {args[1]}"
    return _fitted(text, result) if wide else text


def _limited(x: str, known: Range, low: int, high: int) -> str:
    if known.low < low and known.high > high:
        return f"INKLOOP_WITHIN({x}, {literal(low)}, {literal(high)})"
    if known.low < low:
        return f"INKLOOP_AT_LEAST({x}, {literal(low)})"
    return f"INKLOOP_AT_MOST({x}, {literal(high)})" if known.high > high else x


def _wrapped(x: str, text: str, known: Range, result: Range, low: int, high: int) -> str:
    if (low, high) == (LOWEST, ~LOWEST):
        return f"(int16_t){x}"
    up, down = (f"(int32_t){x} {sign} {high - low + 1}" for sign in "+-")
    if known.low > high or known.high < low:
        return _fitted(down if known.low > high else up, result)
    text = f"{x} > {literal(high)} ? {down} : {text}" if known.high > high else text
    return _fitted(f"{x} < {literal(low)} ? {up} : {text}" if known.low < low else text, result)


def _fitted(text: str, result: Range) -> str:
    return text if result.kind is Kind.WIDE else f"(int)({text})"
