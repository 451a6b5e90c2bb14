"""Sensors that reach an end of their range in ordinary use. A reading there answers to nothing."""

from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Flags, Integers, Vector
from inkloop.trainer.controller.signals import Signal

PAST, NEAR = 0.01, 0.1
"""Shares of a range: past an end, and so near it that a stronger plant would get there."""


@dataclass(frozen=True)
class Saturation:
    ends: tuple[bool, bool] = (False, False)
    """Whether the low and the high end are reached."""
    longest: int = 0
    """The decisions for which an ordinary run stays there."""

    def counts(self, signal: Signal) -> list[int]:
        return [end for end, reached in zip(signal.count_range, self.ends, strict=True) if reached]

    def pins(self, signal: Signal, readings: Vector) -> Flags:
        return np.isin(readings, self.counts(signal))


def saturation(signal: Signal, episodes: list[Vector]) -> Saturation:
    """From its readings, unclamped, in ordinary runs. A fifth of those may have been lost."""
    if signal.wraps or signal.per_count or not episodes:
        return Saturation()
    low, high = signal.valid or (-np.inf, np.inf)
    kept, ends, longest = ~(len(episodes) // 5), [], 0
    for side, end, valid in ((-1, signal.low, low), (1, signal.high, high)):
        past = [side * (episode - end) / (2 * signal.half_width) for episode in episodes]
        furthest, first = (sorted(map(pick, past))[kept] for pick in (max, lambda x: x[0]))
        # A speed that starts at zero, the end of its range, reads the same from a dead sensor.
        reached = furthest > (PAST if first > -NEAR else -NEAR) and side * (valid - end) >= 0
        ends.append(bool(reached))
        longest += reached * sorted(int(run_lengths(x >= 0).max()) for x in past)[kept]
    return Saturation((ends[0], ends[1]), int(longest))


def run_lengths(flags: Flags) -> Integers:
    """For how many rows in a row each flag has been set, with its own."""
    places = np.arange(1, len(flags) + 1)
    return np.asarray(places - np.maximum.accumulate(places * ~flags))
