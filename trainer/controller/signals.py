"""Named signals: what a controller reads and what it drives."""

import math
from typing import Self

from pydantic import Field, model_validator

from inkloop.base.records import Record

INT16 = (-32768, 32767)
MAX_INPUTS = 32
MAX_OUTPUTS = 16


class Signal(Record):
    """A reading or an action, in the user's units.

    `counts` are the ADC or PWM values at `low` and `high`; without them the chip uses Q15 over
    the range. A discrete signal takes the whole numbers from `low` to `high`, which are also
    its counts.
    """

    name: str = Field(min_length=1, max_length=200)
    unit: str = Field(default="", max_length=200)
    low: float
    high: float
    counts: tuple[int, int] | None = None
    discrete: bool = False
    valid: tuple[float, float] | None = None
    """A reading outside this is a fault."""
    safe_at: float | None = None
    """In place of zero, an output's safe value, or a set point's first."""
    wraps: bool = False
    """Whether the range is one turn of a circle, so that `high` is the same place as `low`."""
    per_count: float | None = None
    """Marks an encoder. Only changes of its low 16 bits matter, and its first reading is `home`."""
    home: float = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.low < self.high:
            raise ValueError(f"range is [{self.low:g}, {self.high:g}]; put the lower bound first")
        if not (self.half_width > 1e-30 and max(-self.low, self.high) < 1e30):
            raise ValueError("range does not suit 32-bit floats; use other units")
        if self.discrete and (self.counts or self.low % 1 or self.high % 1):
            raise ValueError("a discrete signal has whole bounds and no counts of its own")
        first, last = self.count_range
        if first == last or min(first, last) < INT16[0] or max(first, last) > INT16[1]:
            raise ValueError(f"counts are [{first}, {last}]; they must differ and fit 16 bits")
        if self.valid and not max(self.valid[0], self.low) < min(self.valid[1], self.high):
            raise ValueError("valid must overlap the range, with its lower bound first")
        if self.valid and max(map(abs, self.valid)) >= 1e30:
            raise ValueError("valid does not suit 32-bit floats; use a nearer bound")
        if self.safe_at is not None and not self.low <= self.safe_at <= self.high:
            raise ValueError(f"{self.safe_at:g} is outside the range; choose a value within it")
        if self.discrete and (self.wraps or self.per_count is not None or self.safe % 1):
            raise ValueError("a discrete signal has whole values, and neither wraps nor counts")
        if self.home and self.per_count is None:
            raise ValueError("home is where an encoder starts; give per_count too, or remove it")
        if self.per_count is not None:
            if self.counts or not (self.low <= self.home <= self.high or self._home_wraps):
                raise ValueError(
                    f"an encoder starts at its home, {self.home:g}; give it a range that holds "
                    "that, and no counts"
                )
            if not 2 <= (self.high - self.low) / (abs(self.per_count) or 1e-99) <= 2**28:
                raise ValueError("an encoder's range must hold from 2 to 2^28 counts")
        return self

    @property
    def _home_wraps(self) -> bool:
        """3.1416 is as good as 3.14159."""
        return self.wraps and abs(self.home - self.centre) < 1.01 * self.half_width

    @property
    def spins(self) -> bool:
        """Whether it is an angle that is valid all the way round."""
        low, high = self.valid or (self.low, self.high)
        return self.wraps and high - low >= 1.999 * self.half_width

    @property
    def centre(self) -> float:
        return (self.low + self.high) / 2

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    @property
    def levels(self) -> int:
        """How many values a discrete signal takes; zero for a continuous one."""
        return int(self.high - self.low) + 1 if self.discrete else 0

    @property
    def count_range(self) -> tuple[int, int]:
        """The counts at `low` and at `high`."""
        if self.discrete:
            return int(self.low), int(self.high)
        return self.counts or INT16

    @property
    def safe(self) -> float:
        """The value written on a fault: by default zero drive, or the nearest to it in range."""
        return min(max(self.safe_at or 0.0, self.low), self.high)

    @property
    def resolution(self) -> float:
        """The units in one count; negative if the counts fall as the signal rises."""
        first, last = self.count_range
        # Q15 puts the top of the range one count past the last.
        span = last - first + ((first, last) == INT16 and not self.discrete)
        return self.per_count or (self.high - self.low) / span

    @property
    def coarse(self) -> bool:
        """Whether its range is so far from zero that float32 has under about 1,000 values in it."""
        return abs(self.centre) > 2**14 * self.half_width

    def to_counts(self, value: float) -> float:
        """Not rounded, nor clamped. An encoder's are counted from where it started."""
        origin, first = (self.home, 0) if self.per_count else (self.low, self.count_range[0])
        return first + (value - origin) / self.resolution

    def to_units(self, counts: float) -> float:
        """To a ten-thousandth of a count, so that zero drive is not written as 1e-16."""
        digits = 4 - math.floor(math.log10(abs(self.resolution)))
        return round((counts - self.to_counts(0.0)) * self.resolution, digits) + 0.0

    def quantize(self, value: float) -> float:
        """The value that an output takes: within its range, and on a level if it is discrete."""
        return min(max(math.floor(value + 0.5) if self.discrete else value, self.low), self.high)

    def over(self, low: float, high: float) -> "Signal":
        """The same signal with another range."""
        return Signal(**{**dict(self), "low": low, "high": high})
