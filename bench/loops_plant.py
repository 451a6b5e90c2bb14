"""A loop with one sensor and one drive, and the description that a user would write of it."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import tomlkit
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Span: TypeAlias = tuple[float, float]
Factors: TypeAlias = tuple[tuple[float, ...], ...]
"""Polynomials in s, highest power first, to be multiplied together."""

INTEGRATOR = (1.0, 0.0)
LOAD_SHARE = 0.05


@dataclass(frozen=True)
class Signal:
    unit: str
    range: Span
    top: int
    """The counts at the high end of the range; they are 0 at the low end."""
    rest: float = 0.0
    delay: float = 0.0
    lag: float = 0.0

    @property
    def width(self) -> float:
        return self.range[1] - self.range[0]

    @property
    def count(self) -> float:
        return self.width / self.top


@dataclass(frozen=True)
class Sensor(Signal):
    noise: float = 0.0
    bias: float = 0.0
    valid: Span | None = None


@dataclass(frozen=True)
class Drive(Signal):
    dead_band: float = 0.0
    slew: float = 0.0
    discrete: bool = False


@dataclass(frozen=True)
class Goal:
    limits: Span | None = None
    settle: float | None = None
    tolerance: float | None = None


@dataclass(frozen=True)
class Loop:
    name: str
    kind: str
    period: float
    sensor: Sensor
    drive: Drive
    set_points: Span
    gain: float
    zeros: Factors
    poles: Factors
    delay: float
    unit_gain: float
    """The plant's gain, by which gains are normalised; for an integrator, over one time scale."""
    settling: float
    """The time that the benchmark expects a step to take. inkloop is not told it."""
    goal: Goal = field(default_factory=Goal)
    impossible: str = ""
    """Why no controller can meet the description, if it was made so."""

    @property
    def span(self) -> float:
        return self.set_points[1] - self.set_points[0]


def product(factors: Factors) -> Array:
    return reduce(np.convolve, factors, np.ones(1))


def stretched(factor: tuple[float, ...], by: float) -> tuple[float, ...]:
    """The factor with its time constants `by` times as long."""
    return tuple(value * by ** (len(factor) - 1 - at) for at, value in enumerate(factor))


def worn(loop: Loop) -> Loop:
    return replace(loop, gain=1.25 * loop.gain, delay=1.2 * loop.delay)


def varied(loop: Loop, random: np.random.Generator) -> Loop:
    """The loop with its gain, and each time constant and delay, moved by up to 10%."""

    def share() -> float:
        return random.uniform(0.9, 1.1)

    def factors(old: Factors) -> Factors:
        return tuple(each if each == INTEGRATOR else stretched(each, share()) for each in old)

    sensor, drive = (
        replace(signal, delay=signal.delay * share(), lag=signal.lag * share())
        for signal in (loop.sensor, loop.drive)
    )
    return replace(
        loop,
        gain=loop.gain * share(),
        delay=loop.delay * share(),
        zeros=factors(loop.zeros),
        poles=factors(loop.poles),
        sensor=sensor,
        drive=drive,
    )


def description(loop: Loop) -> str:
    """The loop's .toml, with the sensor called y and the drive u."""
    goal = loop.goal
    transfer = {
        "numerator": list(loop.gain * product(loop.zeros)),
        "denominator": list(product(loop.poles)),
        "delay": loop.delay,
    }
    tables = {
        "period": loop.period,
        "inputs": {"y": _signal(loop.sensor)},
        "outputs": {"u": _signal(loop.drive)},
        "set_points": {"y": {"range": loop.set_points}},
        "goal": {
            "settle": goal.settle,
            "limits": {"y": goal.limits},
            "tolerance": {"y": goal.tolerance},
        },
        "dynamics": {"transfer": [transfer]},
    }
    return tomlkit.dumps(_written(tables))


def _signal(signal: Signal) -> dict[str, Any]:
    keys = dict(vars(signal))
    top = keys.pop("top")
    return keys if keys.get("discrete") else keys | {"counts": [0, top]}


def _written(value: Any) -> Any:
    """Without the keys that are at their defaults, and without rounding noise."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _written(each))}
    if isinstance(value, list | tuple):
        return [_written(each) for each in value]
    return float(f"{value:.9g}") if isinstance(value, float) else value
