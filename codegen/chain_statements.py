"""The signal chain's operations as C. Each is done in an int wherever that has room."""

from inkloop.codegen.ops import LOWEST, Kind, Op, Slot
from inkloop.codegen.proof import Range

COMPUTED = ("recall", "plus", "minus", "times", "shift", "limit", "wrap", "sign", "choose")


def literal(number: int) -> str:
    """-32768 would be a long where int has 16 bits."""
    return "INT16_MIN" if number == LOWEST else str(number)


def field(stem: str, slot: int) -> str:
    return f"{stem}_{slot + 1}"


def slot_bits(low: int, high: int) -> int:
    return next(bits for bits in (8, 16, 32) if max(~low, high) < 2 ** (bits - 1))


def slot_declaration(slot: Slot, number: int) -> str:
    return f"int{slot_bits(slot.low, slot.high)}_t {field(slot.stem, number)};"


def effect(op: Op, x: str, known: Range, prefix: str) -> str:
    if op.code == "store":
        slot, low, high = op.constants
        return f"state->{field(op.stem, slot)} = (int{slot_bits(low, high)}_t){x};"
    low, high = op.constants
    tests = [f"{x} < {literal(low)}"] * (known.low < low)
    tests += [f"{x} > {literal(high)}"] * (known.high > high)
    return f"if ({' || '.join(tests) or 0}) return {prefix}_fault(state, out, INKLOOP_FAULT_RANGE);"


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
