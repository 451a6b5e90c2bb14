"""What the guard knows of each sensor. docs/guard.md explains the tests.

Times are in samples. A monitor samples its input once in `every` periods. Its other numbers are
drives, as shares of the range of the output that moves that input most.
"""

from dataclasses import dataclass

LEVEL, CHANGE, BEND = range(3)
"""How many times a reading is differenced."""
WEAK = 0.4


@dataclass(frozen=True)
class Term:
    """The drive that a reading, or one of its differences, calls for."""

    input: int
    order: int
    origin: int
    """The counts that a level is measured from."""
    gain: float
    """For each count."""
    spread: float
    """How far the gain may be off."""
    reach: float
    """The most counts, either way, in any healthy run."""


@dataclass(frozen=True)
class Lag:
    """How the drive reaches the plant: through a dead time, and then a first-order lag."""

    delay: int
    share: float
    """Of the way to its input that the lag moves at each sample."""

    @property
    def memory(self) -> int:
        """The samples after which an earlier drive hardly matters."""
        return self.delay + round(3 / self.share - 1)


@dataclass(frozen=True)
class Cusum:
    """A residual is summed, and the sum shrinks by the allowance at each sample."""

    allowance: float
    threshold: float


@dataclass(frozen=True)
class Flicker:
    """While the drive is over `drive`, the reading never stays the same for over `samples`."""

    samples: int
    drive: float
    probation: int = 0
    """It is relied on only after so long without a rest of a quarter of that time."""


@dataclass(frozen=True)
class Monitor:
    """In a healthy rig, the terms and the offset add up to the lagged drive, within their spreads
    and the allowance of `balance`."""

    input: int
    every: int
    drives: tuple[float, ...]
    """For each output, the weight of one count of its mean, beyond its dead band."""
    dead_bands: tuple[tuple[int, int], ...]
    """For each output, in counts: the middle and the half-width."""
    lag: Lag
    terms: tuple[Term, ...]
    offset: float
    balance: Cusum
    warm_up: tuple[int, int]
    """The first samples, in which too much effect, and too little, may come from earlier drives."""
    frozen: Cusum
    """On how far the lagged drive has moved while the reading has not changed at all."""
    flickers: tuple[Flicker, ...]
    ends: tuple[int, ...]
    """Counts at which the sensor is saturated. There, the other tests start again."""
    longest_pinned: int
    """The samples for which it may stay there while it is driven."""

    @property
    def weak(self) -> bool:
        """Whether an actuator could die at half drive, and that pass for a load."""
        own = any(term.input == self.input for term in self.terms)
        return not own or self.balance.allowance > WEAK
