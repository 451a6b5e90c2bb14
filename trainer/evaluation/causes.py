"""Why a controller missed a described plant's goal, and which key of the description to change."""

from collections import Counter

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.trainer.evaluation.tracking import Stretch, stretches
from inkloop.trainer.kernel import Kernel
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs import simulation
from inkloop.trainer.rigs.goal import Watched
from inkloop.trainer.rigs.problem import DEADLINE, ControlProblem
from inkloop.trainer.rollout import trace

TRACED_STEPS, TRACED = 400_000, (4, 40)
"""For the failed episodes that are looked into, and the bounds on their number."""
AT_LIMIT = 0.03
"""A drive whose mean is within this share of its range from one end has no more to give."""


def forbidden(problem: ControlProblem) -> str | None:
    """What the description asks for that no controller could give."""
    rig = problem.rig
    delay = _least_delay(problem)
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
    return None


def cause_of_failure(plant: Plant, controller: Kernel, seeds: Integers) -> tuple[str, bool]:
    """The commonest cause in these failed episodes, and whether only more time may be needed."""
    problem = plant.problem
    assert problem is not None
    count = min(max(TRACED_STEPS // plant.horizon, TRACED[0]), TRACED[1 if plant.compiled else 0])
    seen, watched = trace(plant, controller, seeds[:count]), problem.simulator.watched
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
    parts = [
        part for part in stretches(seen, plant, problem.simulator.tracked) if part.signal is signal
    ]
    if kind == simulation.LATE:
        slowest = max(p.settling for p in parts if p.settling <= p.held.start * p.interval)
        return (
            f"{signal.name} takes up to {slowest:.3g} s to come within its tolerance, over "
            f"{DEADLINE:g} times settle; raise settle in [goal] to {slowest / 2:.2g}"
        ), False
    unheld = [part for part in parts if part.settling > part.held.start * part.interval]
    sensor = problem.rig.inputs.get(signal.name)
    blind = sensor and sensor.per_count and abs(signal.start) > signal.tolerance
    if blind and signal.set_point is None:
        return (
            f"the encoder of {signal.name} reads zero at the start, where it is "
            f"{_amount(signal.start, signal)}; change its start in [dynamics], "
            "or give it a set point"
        ), False
    if kind == simulation.OSCILLATING or not unheld:
        swing = max(float(np.ptp(part.errors[part.held])) for part in parts)
        if signal.turn and swing > signal.turn / 2:
            return (
                f"{signal.name} keeps swinging or spinning, and is not caught at its target; "
                "start it nearer, in [dynamics], or give the output more range"
            ), False
        fix = "lower spread, or shorten the period or the delay, or give the output more range"
        if any(actuator.discrete for actuator in problem.rig.outputs.values()):
            fix = (
                f"switching makes it ripple, so write tolerance = {{ {signal.name} = {swing:.2g} }}"
                " in [goal], or drive the output by PWM and remove discrete"
            )
        return f"{signal.name} keeps oscillating, over up to {_amount(swing, signal)}; {fix}", False
    return _not_held(plant, signal, unheld)


def _not_held(plant: Plant, signal: Watched, parts: list[Stretch]) -> tuple[str, bool]:
    worst = max(float(np.abs(part.errors[part.held]).max()) for part in parts)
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
        f"and is off by up to {_amount(worst, signal)}"
    )
    if worst < 0.2 * signal.scale:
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
    if problem.point.found and not problem.design.stable:
        return f"{first}shorten the delay or the period, since no stable linear loop was found"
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
