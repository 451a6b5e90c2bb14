"""Draw healthy runs and faults, and judge what came of each.

Durations are in units of a rig's `time`, which is about what it needs to settle from a cold start.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
from guard_plant import Array, Plant, Rig, Table, draw, scaling
from guard_sim import NEVER, Effect, Fault, Script, Trace, simulate
from scipy.ndimage import maximum_filter1d

SENSOR_KINDS = (
    "frozen",
    "frozen_anywhere",
    "frozen_near",
    "detached",
    "drifting",
    "swapped",
    "reversed",
)
DRIVE_KINDS = "stuck_on", "dead", "drive_reversed", "jammed", "held"
KINDS = SENSOR_KINDS + DRIVE_KINDS
HEALTHY_SPREAD, HEALTHY_LOADS = 0.2, 3
HEALTHY_LENGTH, LATEST_FAULT, AFTER_FAULT = 10, 4, 10
FULL_POWER = 0.95


class Outcome(StrEnum):
    CLEAN = "Clean"
    FALSE_TRIP = "False trips"
    DOOMED = "False trips, lost anyway"  # without the guard, a reading would have left `valid`
    LOST = "Lost"
    CAUGHT = "Caught"
    LATE = "Late"
    UNSTOPPABLE = "Unstoppable"
    HARMLESS = "Harmless"
    MISSED = "Missed"
    EARLY = "Before the fault"


@dataclass(frozen=True)
class Subject:
    name: str
    rig: Rig
    time: float
    shaft: str | None
    """Whether holding its shaft fixes a "position" or a "speed"."""
    functions: tuple[Any, ...]
    """The first five arguments of `simulate`."""

    def steps(self, times: float) -> int:
        return round(times * self.time / self.rig.period)


@dataclass(frozen=True)
class Result:
    rig: str
    kind: str
    outcome: Outcome
    story: str
    reaction: tuple[float, float] | None = None
    """Seconds from full power to the trip, and those spent at it; None if there was neither."""


def healthy(subject: Subject, seed: int, number: int) -> Result:
    rng, rig = _generator(seed, subject.name, number), subject.rig
    plant, factors = _plant(rig, rng, HEALTHY_SPREAD)
    length = subject.steps(HEALTHY_LENGTH)
    script, targets = _script(
        subject, plant, rng, length, length, HEALTHY_LOADS, rng.random() < 0.25
    )
    run = partial(simulate, *subject.functions, plant, script, Fault())
    trace = run(True, NEVER)
    if not trace.code:
        return Result(subject.name, "healthy", Outcome.CLEAN, "")
    if trace.code & 7 < 3:
        outcome = Outcome.LOST
    else:
        outcome = Outcome.DOOMED if run(False, NEVER).code else Outcome.FALSE_TRIP
    story = _moment(rig, script, targets, trace, trace.stop, f"code {_code(trace.code)}")
    return Result(subject.name, "healthy", outcome, f"seed {seed} run {number}; {factors}; {story}")


def cases(subject: Subject) -> Iterator[tuple[str, str]]:
    """Each kind of fault, with each signal that can have it."""
    rig = subject.rig
    for kind in KINDS:
        for name in rig.inputs if kind in SENSOR_KINDS else rig.outputs:
            if kind == "swapped":
                possible = _partner(rig, name) is not None
            elif kind == "frozen_near":
                possible = name in rig.set_points
            else:
                possible = kind != "held" or subject.shaft is not None
            if possible:
                yield kind, name


def broken(subject: Subject, kind: str, name: str, seed: int, number: int) -> Result:
    rng, rig = _generator(seed, f"{subject.name} {kind} {name}", number), subject.rig
    plant, factors = _plant(rig, rng, 0.0)
    step = 0 if rng.random() < 0.15 else int(rng.integers(subject.steps(LATEST_FAULT)))
    # A drift covers one width in `pace`, and is followed for at least four.
    pace = 0.2 * 100 ** rng.random()
    length = step + subject.steps(max(AFTER_FAULT, 4 * pace if kind == "drifting" else 0))
    # A change of set point gives many faults away, so half of the runs have none after the fault.
    script, targets = _script(subject, plant, rng, length, rng.choice([step, length]), 1, False)
    target = dict(zip(rig.set_points, targets[_event(script, step)], strict=True)).get(name)
    effect, value = _effect(subject, kind, name, rng, target, subject.steps(pace))
    index = list(rig.inputs if kind in SENSOR_KINDS else rig.outputs).index(name)
    fault = Fault(effect, index, step, float(value))

    run = partial(simulate, *subject.functions, plant, script)
    trace = run(fault, True, NEVER)
    invalid = harm = _invalid(rig, trace, step)
    if trace.stop < step:
        outcome = Outcome.EARLY
    elif trace.code and invalid is None:
        outcome = Outcome.CAUGHT
    elif trace.code:
        stoppable = _invalid(rig, run(fault, False, step), step) is None
        outcome = Outcome.LATE if stoppable else Outcome.UNSTOPPABLE
    else:
        if harm is None:
            harm = _astray(subject, script, targets, trace, run(Fault(), False, NEVER), step)
        outcome = Outcome.HARMLESS if harm is None else Outcome.MISSED

    moment = partial(_moment, rig, script, targets, trace)
    story = [f"seed {seed} run {number}", factors, f"{name} {effect.name} {value:.4g}"]
    story += [moment(step, "fault")] if trace.stop >= step else []
    story += [moment(harm, "harm")] if harm is not None else []
    story += [moment(trace.stop, f"code {_code(trace.code)}")] if trace.code else []
    story += [f"true values from {_text(trace.true.min(0))} to {_text(trace.true.max(0))}"]
    return Result(subject.name, kind, outcome, "; ".join(story), _reaction(plant, trace, step))


def _generator(seed: int, label: str, number: int) -> np.random.Generator:
    """A run depends on nothing else, so it repeats whichever others are chosen."""
    return np.random.default_rng([seed, zlib.crc32(label.encode()), number])


def _share(rng: np.random.Generator, *shape: int) -> Array:
    """From −1 to 1, with half of the draws at the ends."""
    return np.clip(rng.uniform(-2, 2, shape), -1, 1)


def _plant(rig: Rig, rng: np.random.Generator, least_spread: float) -> tuple[Plant, str]:
    """Half of the plants have every parameter at an extreme."""
    corner, factors = rng.random() < 0.5, []

    def vary(name: str, own: float | None = None) -> float:
        share = rng.choice([-1, 1]) if corner else rng.uniform(-1, 1)
        factor = 1 + share * max(least_spread, rig.spread if own is None else own)
        factors.append(f"{name} ×{factor:.2f}")
        return factor

    return draw(rig, vary, rng), ", ".join(factors)


def _script(
    subject: Subject,
    plant: Plant,
    rng: np.random.Generator,
    length: int,
    last_set_point: int,
    load_factor: float,
    restarts: bool,
) -> tuple[Script, Array]:
    """Set points and loads each change about once in two `time`s. Also returns the targets."""
    rig = subject.rig
    count = 1 + length // subject.steps(1)
    steps = np.sort(np.append(0, rng.integers(1, length, count - 1)))
    first, moves, inits = steps == 0, rng.random(count) < 0.5, steps == 0
    if restarts:
        inits[rng.integers(1, count)] = True

    def held(values: Array, changes: Any) -> Array:
        return values[np.maximum.accumulate(np.arange(count) * changes)]

    low, high = np.transpose([each["range"] for each in rig.set_points.values()])
    targets = low + (high - low) * (1 + _share(rng, count, len(low))) / 2
    targets = held(targets, moves & (steps < last_set_point))
    signals = rig.features | rig.inputs
    scale, offset = np.transpose([scaling(signals[name]) for name in rig.set_points])
    largest = [each.get("load", 0.05 * np.ptp(each["range"])) for each in rig.outputs.values()]
    loads = load_factor * _share(rng, count, len(largest)) * largest
    loads[0] *= rng.random() < 0.3
    pushes = _share(rng, count, len(plant.start)) * (~moves & ~first)[:, None]
    pushes *= _each(rig.states, "push") if rig.states else 0
    errors = rng.standard_normal((length, len(rig.inputs))) * _each(rig.inputs, "noise")
    errors += _share(rng, len(rig.inputs)) * _each(rig.inputs, "bias")
    counters = rng.integers(2**16, size=len(rig.inputs)) * plant.sensors["encoder"]
    counts = np.rint(offset + scale * targets).astype(np.int64)
    events = steps, counts, held(loads, ~moves), pushes, inits
    return Script(*events, errors, counters, subject.steps(1)), targets


def _each(tables: Table, key: str) -> Array:
    return np.array([each.get(key, 0.0) for each in tables.values()])


def _partner(rig: Rig, name: str) -> int | None:
    """The number of the next input in the same unit."""
    names, unit = list(rig.inputs), rig.inputs[name].get("unit")
    later = range(names.index(name) + 1, len(names))
    return next((i for i in later if rig.inputs[names[i]].get("unit") == unit), None)


def _effect(
    subject: Subject, kind: str, name: str, rng: np.random.Generator, target: Any, pace: int
) -> tuple[Effect, Any]:
    rig = subject.rig
    table = (rig.inputs if kind in SENSOR_KINDS else rig.outputs)[name]
    (low, high), encoder = table["range"], "per_count" in table
    match kind:
        case "frozen_anywhere":
            return Effect.FREEZE, rng.uniform(*np.clip(table.get("valid", (low, high)), low, high))
        case "frozen_near":
            return Effect.FREEZE, target + rng.integers(-4, 5) / scaling(table)[0]
        case "detached" if not encoder:
            return Effect.DETACH, subject.steps(1) * 10 ** rng.uniform(-2.5, -1)
        case "frozen" | "detached":
            return Effect.FREEZE, np.nan
        case "drifting":
            width = (high - low) / 4 if target is None else np.ptp(rig.set_points[name]["range"])
            return Effect.DRIFT, rng.choice([-1, 1]) * width / pace
        case "swapped":
            return Effect.SWAP, _partner(rig, name)
        case "reversed":
            return Effect.MIRROR, np.nan if encoder or rng.random() < 0.5 else (low + high) / 2
        case "stuck_on":
            return Effect.STICK, rng.choice([end for end in (low, high) if end])
        case "dead":
            return Effect.STICK, np.clip(0, low, high)
        case "drive_reversed":
            return Effect.REVERSE, np.nan
        case "jammed":
            return Effect.STICK, np.nan
        case _:
            return Effect.HOLD, subject.shaft == "position"


def _event(script: Script, step: Any) -> Any:
    return np.searchsorted(script.steps, step, "right") - 1


def _first(flags: Any, step: int) -> int | None:
    """The first row from `step` on that has a flag."""
    rows = np.nonzero(flags[step:])[0]
    return step + int(rows[0]) if len(rows) else None


def _invalid(rig: Rig, trace: Trace, step: int) -> int | None:
    low, high = np.transpose([each.get("valid", (-np.inf, np.inf)) for each in rig.inputs.values()])
    return _first(~((low <= trace.true) & (trace.true <= high)), step)


def _errors(rig: Rig, script: Script, targets: Array, trace: Trace) -> Array:
    """Each tracked signal's distance from its target, in widths of its set points' range.

    A width is at most a quarter turn of an angle that wraps, which could otherwise never be astray.
    """
    errors = targets[_event(script, np.arange(len(trace.true)))]
    for error, (name, table) in zip(errors.T, rig.set_points.items(), strict=True):
        width = np.ptp(table["range"])
        if name in rig.inputs:
            error -= trace.true[:, list(rig.inputs).index(name)]
            if rig.inputs[name].get("wraps"):
                turn = np.ptp(rig.inputs[name]["range"])
                error -= turn * np.rint(error / turn)
                width = min(width, turn / 4)
        else:
            position = trace.true[:, list(rig.inputs).index(rig.features[name]["of"])]
            error -= np.gradient(position, rig.period)
        error /= width
    return np.abs(errors)


def _astray(
    subject: Subject, script: Script, targets: Array, trace: Trace, twin: Trace, step: int
) -> int | None:
    """When a signal is first over a width from its target, and further than without the fault.

    The run without the fault counts at its worst in the last `time`, and with a margin of 5%, so
    that a slightly slower cold start is not harm.
    """
    errors, usual = (_errors(subject.rig, script, targets, each) for each in (trace, twin))
    window, length = subject.steps(1), min(len(errors), len(usual))
    usual = maximum_filter1d(usual, window, axis=0, mode="nearest", origin=(window - 1) // 2)
    allowed = np.ones_like(errors)
    allowed[:length] = np.maximum(1, 1.05 * usual[:length])
    return _first(errors > allowed, step)


def _reaction(plant: Plant, trace: Trace, step: int) -> tuple[float, float] | None:
    at_full = trace.commands[: trace.stop] >= FULL_POWER * plant.actuators["high"]
    full = _first(at_full, step)
    if trace.stop < step or (full is None and not trace.code):
        return None
    since = 0 if full is None else trace.stop - full if trace.code else np.inf
    return since * plant.period, at_full[step:].sum() * plant.period


def _moment(rig: Rig, script: Script, targets: Array, trace: Trace, step: int, what: str) -> str:
    event = _event(script, step)
    init = script.steps[: event + 1][script.inits[: event + 1]][-1]
    return (
        f"{what} at {step * rig.period:.5g} s (true {_text(trace.true[step])}, "
        f"set point {_text(targets[event])}, drive {_text(trace.commands[max(step - 1, 0)])}, "
        f"load {_text(script.loads[event])}, last event {script.steps[event] * rig.period:.5g} s, "
        f"init {init * rig.period:.5g} s)"
    )


def _code(code: int) -> str:
    cause = {1: "NaN", 2: "range", 3: "frozen", 4: "stall", 5: "runaway"}.get(code & 7, "unknown")
    return f"{code} ({cause}, input {code >> 3})"


def _text(values: Array) -> str:
    return " ".join(f"{each:.4g}" for each in values)
