"""The 32-bit float constants that turn a signal's units into its counts, and back."""

import math
from dataclasses import dataclass, replace

import numpy as np

from inkloop.codegen.ir.ops import HIGHEST, LOWEST, ONE, WIDEST
from inkloop.trainer.controller.signals import INT16, Signal


@dataclass(frozen=True)
class Conversion:
    """counts = rest + round((units - origin)·gain), and units = origin + (counts - rest)·step.

    `rest` is the count nearest to the safe value, so that zero drive is exact.

    A signal with a `turn` is not clamped: the rounded product is taken modulo 65536, as that
    share of `turn` counts above `rest`.
    """

    low: int
    high: int
    rest: int
    origin: float
    gain: float
    step: float
    turn: int = 0
    least: float = -math.inf
    most: float = math.inf
    """The valid readings. Those of a signal with a turn are checked in counts alone."""
    coarse: bool = False
    """Whether Python subtracts the origin before it rounds a reading to float32. For a reading
    that is a float32 already, the result is the same."""


def conversion(signal: Signal) -> Conversion:
    first, last = signal.count_range
    low, high = sorted((first, last))
    # Q15 puts the top of the range one count past the last.
    span = ONE if (first, last) == INT16 else last - first
    if signal.per_count:
        return Conversion(LOWEST, HIGHEST, 0, 0.0, _single(1 / signal.per_count), 0.0, ONE)
    if signal.wraps:
        gain = math.copysign(ONE / (signal.high - signal.low), span)
        return Conversion(low, high, low, _single(signal.low), _single(gain), 0.0, abs(span))
    gain = span / (signal.high - signal.low)
    exact = first + (signal.safe - signal.low) * gain
    rest = min(max(round(exact), low), high)
    origin = np.float32(signal.safe + round(rest - exact, 6) / gain)
    step = np.float32(1 / gain)
    reach = np.array([low - rest, high - rest], dtype=np.float32)
    # Rounding must not carry a full-scale output past its range.
    for _ in range(8):
        ends = origin + reach * step
        if np.float32(signal.low) <= ends.min() and ends.max() <= np.float32(signal.high):
            break
        step = np.nextafter(step, np.float32(0))
    least, most = map(_single, signal.valid or (-math.inf, math.inf))
    return Conversion(
        low, high, rest, float(origin), _single(gain), float(step), 0, least, most, signal.coarse
    )


def set_point_conversion(signal: Signal) -> Conversion:
    """The chip takes set points in counts, so their origin need not be a float32."""
    scale = conversion(signal)
    return replace(scale, origin=signal.to_units(scale.rest)) if scale.coarse else scale


def valid_counts(signal: Signal) -> tuple[int, int]:
    """The counts that its valid readings round to. An encoder's are counted from its start."""
    scale = conversion(signal)
    origin, gain = np.float32(scale.origin), np.float32(scale.gain)
    if signal.per_count:
        origin = np.float32(signal.home)
    elif signal.wraps:
        origin, gain = np.float32(signal.low), np.float32(1 / signal.resolution)
    with np.errstate(over="ignore"):
        ends = (np.array(signal.valid or (-math.inf, math.inf), np.float32) - origin) * gain
    rest = signal.count_range[0] if signal.wraps and not signal.per_count else scale.rest
    low, high = sorted(np.clip(ends.astype(float), -WIDEST / 2, WIDEST / 2).tolist())
    return rest + int(low + math.copysign(0.5, low)), rest + int(high + math.copysign(0.5, high))


def _single(number: float) -> float:
    return float(np.float32(number))
