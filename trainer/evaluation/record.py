"""The record of a verdict. A model file holds it, so nothing here needs compiled code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tracking:
    """In the signal's unit and in seconds. None is a moment that never came, or no step to see."""

    signal: str
    unit: str
    tolerance: float
    rise_s: float | None = None
    """From 10% to 90% of a step. This, the overshoot and the settling time are medians."""
    overshoot: float | None = None
    settling_s: float | None = None
    steady_error: float | None = None
    """The largest error at any time when it should have been held."""
    worst_overshoot: float | None = None


@dataclass(frozen=True)
class LinearMargins:
    """Of the nominal plant. With several outputs, each figure is that of the worst loop."""

    peak_sensitivity: float
    gain: tuple[float, float] | None = None
    """The factors on the plant's gain between which the loop is stable; None if it is not."""
    phase_deg: float = 0.0
    delay_s: float = 0.0
    delay_steps: int = 0
    delay_capped: bool = False
    """Whether no delay could make it unstable."""


@dataclass(frozen=True)
class Performance:
    """Of one controller on a described plant."""

    success_rate: float
    cost: float
    """What the goal charges for a step, on average, in the episodes that passed no limit."""
    tracking: tuple[Tracking, ...]
    margins: LinearMargins | None = None


@dataclass(frozen=True)
class Comparison:
    program: Performance
    hold_s: float
    """How long each set point and each load lasted."""
    pid: Performance | None = None
    pid_gains: tuple[str, ...] = ()
    idle_cost: float | None = None
    """Of leaving the plant alone, if nothing is tracked."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """All on the same starts. The linear controller is in floating point; on a described plant it
    is the tuned PID."""

    scored_episodes: int = 0
    scored_steps: int = 0
    return_mean: float | None = None
    return_interval: tuple[float, float] | None = None
    success_rate: float | None = None
    goal_met: bool | None = None
    linear_return_mean: float | None = None
    linear_success_rate: float | None = None
    idle_return_mean: float | None = None
    learned: bool | None = None
    """Whether the program is measurably better than leaving the plant alone."""
    miss: str | None = None
    """Why it missed a described plant's goal, and what to change."""
    control: Comparison | None = None
