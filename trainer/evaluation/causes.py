"""Why a controller missed a described plant's goal, and which key of the description to change."""

from collections import Counter

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.trainer.evaluation.tracking import Stretch, steady_error, stretches, trace_some
from inkloop.trainer.kernel import Kernel
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs import simulation
from inkloop.trainer.rigs.goal import Watched
from inkloop.trainer.rigs.problem import DEADLINE, ControlProblem
from inkloop.trainer.rigs.swing_up import SwingProblem

TRACED_STEPS = 400_000
"""For the failed episodes that are looked into."""
BIASED = 1.05
"""A bias of this many tolerances spoils too many episodes, whatever the controller."""
AT_LIMIT = 0.03
"""A drive whose mean is within this share of its range from one end has no more to give."""


def forbidden(problem: ControlProblem) -> str | None:
    """What the description asks for that no controller could give."""
    rig = problem.rig
    delay = _least_delay(problem) if problem.simulator.tracked else 0.0
    if rig.goal.settle and rig.goal.settle <= delay:
        return (
            f"settle is {rig.goal.settle:g} s, but nothing answers the drive for {delay:g} s; "
            f"raise settle in [goal] to about {problem.settle:g}"
        )
    for signal in problem.simulator.tracked:
        (low, high), (least, most) = signal.targets, signal.bounds
        if (low < least or high > most) and not signal.turn:
            asked = f"range in [set_points.{signal.name}]" if low < high else "track in [goal]"
            return (
                f"{signal.name} is asked for {_span(low, high, signal)}, but must stay from "
                f"{_span(least, most, signal)}; change {asked}, its limits in [goal] "
                "or its valid range"
            )
        sensor = rig.inputs.get(signal.name)
        if sensor and len(rig.inputs) == 1 and sensor.bias > BIASED * signal.tolerance:
            return (
                f"the sensor of {signal.name} may be off by {_amount(sensor.bias, signal)}, which "
                f"is over the tolerance; lower bias in [inputs.{signal.name}], or raise tolerance "
                f"in [goal] to {1.5 * sensor.bias:.2g}"
            )
    return None


def cause_of_failure(plant: Plant, controller: Kernel, seeds: Integers) -> tuple[str, bool]:
    """The commonest cause in these failed episodes, and whether only more time may be needed."""
    problem = plant.problem
    assert problem is not None
    seen, watched = trace_some(plant, controller, seeds, TRACED_STEPS), problem.simulator.watched
    causes = seen.truths[np.cumsum(seen.outcomes.steps) - 1, 0].astype(int)
    number, kind = divmod(Counter(causes.tolist()).most_common(1)[0][0], simulation.CAUSES)
    if kind == simulation.CHATTERING:
        return (
            f"{plant.outputs[number].name} keeps swinging across its range; raise effort or "
            "settle in [goal], or shorten the period"
        ), False
    if kind == simulation.INVALID:
        name = plant.inputs[number].name
        return (
            f"{name} leaves its valid range; {_wider(problem, f'valid in [inputs.{name}]')}",
            False,
        )
    signal = watched[number]
    if kind == simulation.LIMIT:
        if signal.name not in problem.rig.goal.limits:
            return f"{signal.name} runs away; {_wider(problem, None)}", False
        limits = _span(signal.limits[0], signal.limits[1], signal)
        return (
            f"{signal.name} passes its limits of {limits}; {_wider(problem, 'limits in [goal]')}",
            False,
        )
    everything = list(stretches(seen, plant, problem.simulator.tracked))
    parts = [part for part in everything if part.signal is signal]
    if kind == simulation.LATE:
        slowest = max(p.settling for p in parts if p.is_held)
        return (
            f"{signal.name} takes up to {slowest:.3g} s to come within its tolerance, over "
            f"{DEADLINE:g} times settle; raise settle in [goal] to {slowest / 2:.2g}"
        ), False
    unheld = [part for part in parts if not part.is_held]
    sensor = problem.rig.inputs.get(signal.name)
    blind = sensor and sensor.per_count and abs(signal.start - sensor.home) > signal.tolerance
    if blind and signal.set_point is None:
        return (
            f"the encoder of {signal.name} reads zero at the start, where it is "
            f"{_amount(signal.start, signal)}; change its start in [dynamics], give it a home, "
            "or give it a set point"
        ), False
    if name := _too_coarse(plant, problem, unheld or parts):
        worst = steady_error(parts)
        return (
            f"one count of {name} moves {signal.name} too far; give it more counts in "
            f"[outputs.{name}], or write tolerance = {{ {signal.name} = {1.25 * worst:.2g} }} "
            "in [goal]"
        ), False
    swing = max(float(np.ptp(part.errors[part.held])) for part in parts)
    if kind == simulation.OSCILLATING or not unheld or 0 < signal.turn < 2 * swing:
        if signal.turn and swing > signal.turn / 2:
            return (
                f"{signal.name} keeps swinging or spinning, and is not caught at its target; "
                "give the output more range, or the other signals more room"
            ), isinstance(problem, SwingProblem)
        fix = "lower spread, or shorten the period or the delay, or give the output more range"
        if problem.has_relay:
            fix = (
                f"switching makes it ripple, so write tolerance = {{ {signal.name} = {swing:.2g} }}"
                " in [goal], or drive the output by PWM and remove discrete"
            )
        return f"{signal.name} keeps oscillating, over up to {_amount(swing, signal)}; {fix}", False
    return _conflict(plant, everything, unheld) or _not_held(plant, signal, unheld)


def _too_coarse(plant: Plant, problem: ControlProblem, parts: list[Stretch]) -> str | None:
    """An output that hunts between neighbouring counts, each of which matters."""
    if not problem.is_linearised:
        return None
    signal, loop = parts[0].signal, problem.loop
    effects = np.abs(
        loop.true(signal.truth)[np.abs(loop.omega - problem.design.bandwidth).argmin()]
    )
    swings = np.mean([np.ptp(part.drives[part.held], axis=0) for part in parts], axis=0)
    for output, swing, effect in zip(plant.outputs, swings, effects, strict=True):
        count = abs(output.resolution)
        if 0 < swing / count < 3.5 and effect * count > signal.tolerance / 2:
            return output.name
    return None


def _conflict(plant: Plant, parts: list[Stretch], unheld: list[Stretch]) -> tuple[str, bool] | None:
    """With several set points, it is usually a combination of them that is out of reach."""
    assert plant.problem is not None
    stuck = [part for part in unheld if _saturated(plant, part)]
    if len(plant.set_points) < 2 or 2 * len(stuck) < len(unheld):
        return None
    worst, count = max(stuck, key=lambda p: abs(p.errors[-1])), len(plant.problem.simulator.tracked)
    first = parts.index(worst) // count * count
    asked = " with ".join(
        f"{p.signal.name} at {_amount(p.values[-1] + p.errors[-1], p.signal)}"
        for p in parts[first : first + count]
    )
    return (
        f"some combinations of set points are out of reach, such as {asked}, where "
        f"{_saturated(plant, worst)} is at its limit; narrow each range in [set_points]"
    ), False


def _not_held(plant: Plant, signal: Watched, parts: list[Stretch]) -> tuple[str, bool]:
    worst = steady_error(parts)
    # An error that keeps its sign and still shrinks may only need a longer run.
    shrinking = [abs(p.errors[-1]) < 0.8 * abs(p.errors[p.held.start]) for p in parts]
    slow = bool(np.mean(shrinking) > 0.5)
    stuck = [(part, name) for part in parts if (name := _saturated(plant, part))]
    if 2 * len(stuck) >= len(parts) and signal.set_point is not None and not signal.turn:
        short = [part.values[-1] for part, _ in stuck if part.errors[-1] > 0]
        over = [part.values[-1] for part, _ in stuck if part.errors[-1] < 0]
        sides = [f"below {_amount(max(over), signal)}"] if over else []
        sides += [f"above {_amount(min(short), signal)}"] if short else []
        return (
            f"set points of {signal.name} {' and '.join(sides)} are out of reach, with "
            f"{stuck[0][1]} at its limit under the worst load and spread; narrow range in "
            f"[set_points.{signal.name}], or change range or load in [outputs.{stuck[0][1]}]"
        ), slow
    opening = (
        f"{signal.name} is not held within {_amount(signal.tolerance, signal)} of its target, "
        f"and at worst is off by {_amount(worst, signal)}"
    )
    room = min(signal.targets[0] - signal.bounds[0], signal.bounds[1] - signal.targets[1])
    if signal.set_point is not None and room < signal.tolerance:
        fix = f"a set point lies at its limit, so narrow range in [set_points.{signal.name}]"
    elif worst < 0.2 * signal.scale:
        fix = (
            f"if that will do, write tolerance = {{ {signal.name} = {1.25 * worst:.2g} }} in [goal]"
        )
    else:
        fix = "check that the outputs can move it that far, in [dynamics] and their range"
    return f"{opening}; {fix}", slow


def _saturated(plant: Plant, part: Stretch) -> str | None:
    for output, mean in zip(plant.outputs, part.drives[part.held].mean(axis=0), strict=True):
        if abs(mean - output.centre) > (1 - 2 * AT_LIMIT) * output.half_width:
            return output.name
    return None


def _wider(problem: ControlProblem, key: str | None) -> str:
    first = f"widen {key}, or " * bool(key)
    if problem.simulator.tracked and problem.point.found and not problem.design.stable:
        return "no stable linear loop was found, so shorten the delay or the period severalfold"
    return f"{first}give the outputs more range, or narrow the set points, the starts or the load"


def _least_delay(problem: ControlProblem) -> float:
    """From any output to the tracked signal that is furthest from them."""
    rig = problem.rig
    paths = [(rig.ends(path), path.delay) for path in problem.simulator.dynamics.transfer]
    return max(
        min(
            (rig.outputs[source].delay + more for (source, to), more in paths if to == signal.name),
            default=min(actuator.delay for actuator in rig.outputs.values()),
        )
        for signal in problem.simulator.tracked
    )


def _amount(value: float, signal: Watched) -> str:
    digits = 3 + max(int(np.log10(max(abs(value) / signal.scale, 1))), 0)
    return f"{value:.{digits}g} {signal.unit}".rstrip()


def _span(low: float, high: float, signal: Watched) -> str:
    return (f"{low:g} to " * (low < high) + f"{high:g} {signal.unit}").rstrip()
