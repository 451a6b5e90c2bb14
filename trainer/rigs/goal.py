"""What a description's goal asks of each signal, with the defaults filled in."""

import math
from dataclasses import dataclass

from inkloop.base.arrays import Vector
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.rigs.features import tracked
from inkloop.trainer.rigs.operating_point import Truth
from inkloop.trainer.rigs.schema import ANY_SIGNAL, Rig, RigError, check_name

TOLERANCE = 0.02
"""Of the set points' range, or of half of the largest step if that is more."""
FINEST = 1 / 4000
"""No sensor is taken to resolve less than this share of its range."""
FEW_LEVELS = 64
"""An output with fewer holds most values only by switching between two."""
MARGIN = 0.05
"""Training is charged for coming within this share of a limit's span of it."""
UNLIMITED = -math.inf, math.inf


@dataclass(frozen=True)
class Watched:
    """A signal that is tracked, limited, or both. Everything is in its own unit."""

    name: str
    unit: str
    truth: Truth
    weight: float
    """Its share of the cost; zero if it is not tracked."""
    start: float
    set_point: int | None
    targets: tuple[float, float]
    """The least and the most that it is asked for."""
    scale: float
    """The largest step that it is asked to make."""
    tolerance: float
    ripple: float
    """A swing from peak to peak that neither its sensor nor a relay explains."""
    turn: float
    limits: tuple[float, float]
    bounds: tuple[float, float]
    """The limits, and its sensor's valid range."""
    margins: tuple[float, float]
    """A little inside those."""


def watched_signals(rig: Rig, chain: Chain, start: Vector) -> tuple[Watched, ...]:
    """The tracked ones first. `start` holds the states and the inputs in the middle of the starts.

    An unlimited plant could run away to infinity, so each input has limits far outside its range.
    """
    weights, found = tracked(rig), []
    for name in rig.goal.target:
        find_truth(rig, chain, name, len(start) - len(rig.inputs), "goal", "target")
    for name in rig.goal.tolerance.keys() - {ANY_SIGNAL}:
        check_name("tracked signal", name, weights, "goal", "tolerance")
    switched = any(
        output.discrete or abs(output.resolution) > 2 * output.half_width / FEW_LEVELS
        for output in chain.outputs
    )
    signals = {signal.name: signal for signal in (*chain.features, *chain.inputs)}
    for name in dict.fromkeys([*weights, *rig.goal.limits, *rig.inputs]):
        place = "goal", "track" if name in weights else "limits"
        target = rig.goal.target.get(name, 0.0)
        truth = find_truth(rig, chain, name, len(start) - len(rig.inputs), *place)
        signal, sensor = signals.get(name), rig.inputs.get(name)
        number = list(rig.set_points).index(name) if name in rig.set_points else None
        targets = rig.set_points[name].range if number is not None else (target, target)
        first, far, blur, bias, turn = float(start[truth.place]), UNLIMITED, 0.0, 0.0, 0.0
        if sensor and signal:
            count = max(abs(signal.resolution), sensor.resolution)
            count = count if signal.per_count else max(count, 2 * signal.half_width * FINEST)
            blur, bias = 2 * count + 3 * sensor.noise, sensor.bias
            turn = signal.wraps * 2 * signal.half_width
            if not (signal.wraps or signal.per_count):
                far = signal.low - 4 * signal.half_width, signal.high + 4 * signal.half_width
        # An encoder's set points and limits are counted from where it was armed.
        relative = (
            sensor and sensor.per_count and not turn and (number is not None or name not in weights)
        )
        if sensor and sensor.per_count and not relative and name in weights:
            _check_home(rig, name, first, turn)
        first = 0.0 if truth.is_rate else sensor.home if sensor and relative else first
        limits = rig.goal.limits.get(name, far)
        scale = max(targets[1] - targets[0], *(abs(end - first) for end in targets))
        if number is None and (name not in rig.goal.target or scale <= 10 * blur):
            span = 2 * signal.half_width if signal else limits[1] - limits[0]
            scale = max(scale, span / 2 if math.isfinite(span) else 1.0)
        scale = max(min(scale, turn / 2 or math.inf), 10 * blur)
        width = scale if number is None else min(max(targets[1] - targets[0], scale / 2), scale)
        usual = float(f"{max(TOLERANCE * width, blur) + bias:.2g}")
        tolerance = rig.goal.tolerance.get(name, rig.goal.tolerance.get(ANY_SIGNAL, usual))
        hard = _narrowest(limits, (sensor and not turn and sensor.valid) or UNLIMITED)
        margin = MARGIN * (hard[1] - hard[0]) if math.isfinite(hard[1] - hard[0]) else 0.0
        spare = (targets[0] - hard[0], hard[1] - targets[1]) if name in weights else UNLIMITED
        low, high = (max(min(margin, abs(room) / 2), margin / 100) for room in spare)
        found.append(
            Watched(
                name=name,
                unit=signal.unit if signal else "",
                truth=truth,
                weight=weights.get(name, 0.0) / (sum(weights.values()) or 1.0),
                start=first,
                set_point=number,
                targets=targets,
                scale=scale,
                tolerance=tolerance,
                ripple=max(TOLERANCE * scale, 2 * blur, 2 * tolerance * switched),
                turn=turn,
                limits=limits,
                bounds=hard,
                margins=(hard[0] + low, hard[1] - high),
            )
        )
    return tuple(found)


def _check_home(rig: Rig, name: str, start: float, turn: float) -> None:
    """A target means nothing if the encoder and the equations count from different places."""
    sensor = rig.inputs[name]
    apart = math.remainder(start - sensor.home, turn) if turn else start - sensor.home
    stated = turn or sensor.home or name in rig.goal.target
    if stated and abs(apart) > TOLERANCE * (sensor.range[1] - sensor.range[0]):
        cause = f"it reads {sensor.home:g} when it is armed, but starts at {start:g} in [dynamics]"
        raise RigError(f"{cause}; write home = {start:g}", "inputs", name)


def find_truth(rig: Rig, chain: Chain, name: str, states: int, *place: str) -> Truth:
    assert rig.dynamics is not None
    found = {state: Truth(i) for i, state in enumerate(rig.dynamics.states)}
    found |= {sensor: Truth(states + i) for i, sensor in enumerate(rig.inputs)}
    for feature in chain.derived:
        if feature.kind == "rate" and feature.of in rig.inputs:
            found.setdefault(feature.signal.name, Truth(found[feature.of].place, True))
    check_name("input, state or rate", name, found, *place)
    return found[name]


def _narrowest(one: tuple[float, float], other: tuple[float, float]) -> tuple[float, float]:
    return max(one[0], other[0]), min(one[1], other[1])
