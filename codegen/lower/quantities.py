"""Arithmetic on physical quantities, as operations on integers of up to 32 bits."""

import math
from dataclasses import dataclass

from inkloop.codegen.ir.builder import Builder
from inkloop.codegen.ir.ops import HIGHEST, LOWEST, ONE

ROOM = 2**29
"""The most that a quantity may reach, so that sums and differences of two still fit."""
LEAST_FACTOR = 4096
"""A factor with a smaller numerator would be off by more than 0.012%."""


@dataclass(frozen=True)
class Quantity:
    """Stands for `offset + unit·register`. The unit may be negative."""

    register: int
    unit: float
    offset: float = 0.0

    def place(self, value: float) -> float:
        """What the register would hold for a value."""
        return round(min(max((value - self.offset) / self.unit, -ROOM), ROOM), 6)

    def bounds(self, low: float, high: float) -> tuple[int, int]:
        """The nearest registers that enclose a range."""
        first, last = sorted((self.place(low), self.place(high)))
        return math.floor(first), math.ceil(last)


class Arithmetic(Builder):
    """A builder that leaves out whatever the known ranges make needless."""

    def reach(self, x: int) -> int:
        return max(-self.ranges[x].low, self.ranges[x].high, 1)

    def room(self, x: int) -> int:
        """By how many bits a register may be shifted up."""
        return max((ROOM // self.reach(x)).bit_length() - 1, 0)

    def plus(self, a: int, b: int) -> int:
        return a if self.ranges[b][1:] == (0, 0) else self.op("plus", "total", [a, b])

    def minus(self, a: int, b: int) -> int:
        return a if self.ranges[b][1:] == (0, 0) else self.op("minus", "gap", [a, b])

    def raised(self, x: int, by: int) -> int:
        return self.plus(x, self.const(by)) if by else x

    def shift(self, x: int, bits: int) -> int:
        return self.op("shift", "shifted", [x], bits) if bits else x

    def limit(self, x: int, low: int, high: int) -> int:
        inside = low <= self.ranges[x].low and self.ranges[x].high <= high
        return x if inside else self.op("limit", "limited", [x], low, high)

    def wrap(self, x: int, low: int, turn: int) -> int:
        """Into the turn that begins at `low`, from at most one turn outside it."""
        x = self.limit(x, low - turn, low + 2 * turn - 1)
        inside = low <= self.ranges[x].low and self.ranges[x].high < low + turn
        return x if inside else self.op("wrap", "wrapped", [x], low, low + turn - 1)

    def choose(self, test: int, a: int, otherwise: int) -> int:
        return self.op("choose", "chosen", [test, a, otherwise])

    def times(self, x: int, factor: float) -> int:
        """By any positive factor. Shifts by whole bytes are preferred: an AVR has them free."""
        if math.isclose(factor, 2.0 ** (power := round(math.log2(factor)))) and power >= -30:
            return self.shift(x, power)
        exact = math.frexp(factor * (1 + 1 / ONE))[1]
        whole = -(-exact // 8) * 8
        suits = factor * 2.0 ** (16 - whole) >= LEAST_FACTOR and whole <= self.room(x)
        bits = whole if suits else exact
        if bits < -30:
            return self.const(0)
        x = self.shift(x, max(bits, 0))
        x = self.op("times", "product", [x], round(factor * 2.0 ** (16 - bits)))
        return self.shift(x, min(bits, 0))

    def clamped(self, q: Quantity, low: float, high: float) -> Quantity:
        return Quantity(self.limit(q.register, *q.bounds(low, high)), q.unit, q.offset)

    def refined(self, q: Quantity, unit: float) -> Quantity:
        """The same quantity in a unit at least that fine, as far as there is room."""
        needed = math.ceil(math.log2(abs(q.unit / unit)) - 1e-6)
        bits = max(min(-(-needed // 8) * 8, self.room(q.register)), 0)
        return Quantity(self.shift(q.register, bits), q.unit / 2**bits, q.offset)

    def converted(self, q: Quantity, unit: float, offset: float, low: int, high: int) -> int:
        """The register that stands for the same value on another scale, within some bounds."""
        x = self.clamped(q, offset + low * unit, offset + high * unit).register
        gain, (_, least, most) = q.unit / unit, self.ranges[x]
        # Counting from the register nearest to the target's zero keeps that zero exact.
        pivot = min(max(round(q.place(offset)), least), most)
        rest = (q.offset + pivot * q.unit - offset) / unit
        if math.isclose(gain, 1.0):
            return self.limit(self.raised(x, round(rest) - pivot), low, high)
        ends = [abs(rest + (end - pivot) * gain) for end in (least, most)]
        if (
            (low, high) == (LOWEST, HIGHEST)
            and self.reach(x) <= -LOWEST >= most + 1
            and max(ends) < 65_000
        ):
            # One 16-bit multiply, at half size so that the ends can overshoot and saturate.
            halved = round(gain * ONE / 2)
            bias = round((rest + 1) * ONE / 2) + (least - pivot) * halved
            return self.op(
                "boost", "feature", [self.op("scale", "half", [x], least, most, halved, bias)], 1
            )
        past = self.raised(x, -pivot) if gain > 0 else self.minus(self.const(pivot), x)
        return self.limit(self.raised(self.times(past, abs(gain)), round(rest)), low, high)
