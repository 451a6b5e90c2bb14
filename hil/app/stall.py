"""The settings of the stall check, which stands in where no monitor knows the plant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from inkloop.codegen.ir.ops import HIGHEST, ONE, WIDEST
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.units import conversion
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.rigs.features import dead_time, rough_settle, tracked
from inkloop.trainer.rigs.pins import Wiring

NOBODY = 0xFF
FULL = 16
"""The whole drive, from safe to its far end."""
SATURATED = 0.9
"""Of the way from the safe output to either end. A learned policy seldom goes all the way."""
UNKNOWN_STALL = 30.0
"""Seconds, where nothing is known of the rig's speed and no encoder would show movement at once."""
MOST_STEPS = 2**24 - 2
"""So that the firmware's timers fit 32 bits."""


@dataclass(frozen=True)
class Gauge:
    """As `gauge_t` in firmware/app/stall.c."""

    progress: int
    jump: int
    set_point: int
    feature: int
    tracked: bool
    settles: bool
    ignores: int


@dataclass(frozen=True)
class Actuator:
    """As `actuator_t` there."""

    easy_low: int
    easy_high: int
    sixteenths: int
    dead: int
    watched: int


@dataclass(frozen=True)
class StallCheck:
    seconds: float
    steps: int
    gauges: dict[str, Gauge]
    actuators: tuple[Actuator, ...]

    @property
    def ram_bytes(self) -> int:
        """About, on an AVR."""
        return len(self.gauges) * (43 + 6 * len(self.actuators)) + 10 * len(self.actuators)


def stall_check(
    wiring: Wiring, program: Program | None, features: Sequence[Signal]
) -> StallCheck | None:
    """None if each tracked input has a sound monitor, and the user has set none of its keys."""
    rig, wires = wiring.rig, wiring.wires.values()
    monitored = {watch.input for watch in program.guard if not watch.weak} if program else set()
    followed = {i for i, name in enumerate(rig.inputs) if name in tracked(rig)}
    asked = wiring.options.stall or any(wire.watch or wire.progress for wire in wires)
    if wiring.options.guard and monitored and followed <= monitored and not asked:
        return None
    known = rig.dynamics or rig.goal.settle or any(s.per_count for s in rig.inputs.values())
    usual = max(rough_settle(rig) / 2 + dead_time(rig), 0.0 if known else UNKNOWN_STALL)
    seconds, set_points = wiring.options.stall or usual, program.set_points if program else ()
    gauges = {s.name: _gauge(wiring, s, set_points, program is not None) for s in wiring.inputs}
    names = [feature.name for feature in features]
    for number, signal in enumerate(set_points):
        if signal.name in names and signal.name not in gauges:
            gauges[signal.name] = Gauge(
                HIGHEST // 100, WIDEST, number, names.index(signal.name), True, True, 0
            )
    steps = min(math.ceil(seconds / round(rig.period, 6)), MOST_STEPS)
    return StallCheck(seconds, steps, gauges, tuple(_actuator(wiring, s) for s in wiring.outputs))


def _gauge(wiring: Wiring, signal: Signal, set_points: Sequence[Signal], controlled: bool) -> Gauge:
    sensor, count = wiring.rig.inputs[signal.name], abs(signal.resolution)
    creep = 0.0 if signal.per_count else signal.half_width / 100
    given = [w.progress for w in wiring.wires.values() if w.watch in (None, signal.name)]
    usual = max(3 * count, 2 * sensor.resolution, 8 * sensor.noise, creep)
    progress = min(filter(None, given), default=usual)
    numbers = [
        number
        for number, set_point in enumerate(set_points)
        # Only on the input's own counts, and off a circle, is the error a plain difference.
        if set_point.name == signal.name
        and math.isclose(set_point.resolution, signal.resolution)
        and not signal.wraps
    ]
    low, high = signal.valid or (-math.inf, math.inf)
    span = min(high, signal.high) - max(low, signal.low)
    return Gauge(
        progress=round(min(progress / count, 2**30)),
        jump=WIDEST if signal.per_count or signal.wraps else round(span / 4 / count),
        set_point=numbers[0] if numbers else NOBODY,
        feature=NOBODY,
        tracked=signal.name in tracked(wiring.rig),
        settles=not signal.per_count and (bool(numbers) or not controlled),
        ignores=FULL // 2 if signal.per_count else FULL // 8,
    )


def _actuator(wiring: Wiring, signal: Signal) -> Actuator:
    scale, actuator = conversion(signal), wiring.rig.outputs[signal.name]
    watch, reach = (
        wiring.wires[signal.name].watch,
        max(scale.high - scale.rest, scale.rest - scale.low),
    )
    dead = 1.5 * (actuator.dead_band + actuator.friction) / abs(signal.resolution)
    return Actuator(
        easy_low=scale.rest + int(SATURATED * (scale.low - scale.rest)),
        easy_high=scale.rest + int(SATURATED * (scale.high - scale.rest)),
        sixteenths=FULL * ONE // reach,
        dead=min(math.ceil(FULL * dead / reach), FULL),
        watched=list(wiring.rig.inputs).index(watch) if watch else NOBODY,
    )
