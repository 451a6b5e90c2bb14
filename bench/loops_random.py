"""Seeded random descriptions, a quarter of which no controller can meet."""

from dataclasses import replace
from random import Random

from loops_plant import INTEGRATOR, Drive, Goal, Loop, Span
from loops_shape import Process, dressed, lags, resonance, rounded

KINDS = ("stable",) * 5 + ("resonant", "integrator", "unstable", "one-sided", "on-off")
FLAWS = ("unreachable", "late", "weak", "limit", "settle", "unmoved")
"""Set points out of reach; a fall quicker than the delay; a fall stronger than the drive; a limit
among the set points; a settling time under the delay; a sensor that the drive does not move."""


def random_loop(number: int, seed: int) -> Loop:
    name = f"random-{seed}-{number}"
    random = Random(f"{name} choices")
    flaw = FLAWS[number // 4 % len(FLAWS)] if number % 4 == 3 else ""
    kind = random.choice(KINDS)
    if flaw in ("late", "weak"):
        kind = "unstable"
    elif flaw == "unreachable":
        kind = random.choice(("stable", "one-sided"))
    process = _process(kind, flaw, random)
    loop = dressed(
        name,
        kind,
        process,
        periods=random.uniform(400, 1500) if kind == "on-off" else 0,
        one_sided=kind in ("one-sided", "on-off"),
    )
    if random.random() < 0.25:
        loop = _reversed(loop)
    loop = _with_goal(_with_sensor(_with_drive(loop, random), random), random)
    return replace(_spoilt(loop, flaw, random), impossible=flaw)


def _process(kind: str, flaw: str, random: Random) -> Process:
    first = {
        "resonant": resonance(1, random.uniform(0.05, 0.4)),
        "integrator": (INTEGRATOR,),
        "unstable": ((1.0, -1.0),),
    }.get(kind, lags(1))
    # Only a stable plant with a smooth drive can bear long lags and delays.
    slack = 0.1 if kind in ("unstable", "on-off") else 1.0
    more = random.randint(0, 2 if kind == "resonant" else 3)
    poles = first + lags(*(slack * 10 ** random.uniform(-1.3, 0) for _ in range(more)))
    zeros = lags(slack * random.uniform(-0.6, 1.5)) if more and random.random() < 0.3 else ()
    delay = slack * 10 ** random.uniform(-1.3, 0.3) if random.random() < 0.6 else 0.0
    if flaw == "late":
        # Past 2, no PID holds the fall; past 3, a load outgrows the drive before it is seen.
        delay = random.uniform(3.5, 5)
    elif flaw == "settle":
        delay = slack * random.uniform(0.7, 2)
    return Process(poles, delay, zeros)


def _reversed(loop: Loop) -> Loop:
    """More drive lowers the reading, as with a cooler."""
    mirror, (low, high) = sum(loop.sensor.range), loop.set_points
    sensor = replace(loop.sensor, rest=mirror - loop.sensor.rest)
    return replace(loop, gain=-loop.gain, sensor=sensor, set_points=(mirror - high, mirror - low))


def _sometimes(random: Random, chance: float, low: float, high: float) -> float:
    return rounded(random.uniform(low, high), 2) if random.random() < chance else 0.0


def _around(loop: Loop, margin: float) -> Span:
    """The set points and the reading at rest, with a margin in spans."""
    held = (*loop.set_points, loop.sensor.rest)
    return min(held) - margin * loop.span, max(held) + margin * loop.span


def _with_drive(loop: Loop, random: Random) -> Loop:
    width, brief = loop.drive.width, loop.settling / 100
    if loop.kind == "on-off":
        switch = Drive("", (0, 1), 1, discrete=True)
        return replace(loop, drive=switch, gain=loop.gain * width, unit_gain=loop.unit_gain * width)
    speed = width / loop.settling * (5 if loop.kind == "unstable" else 1)
    drive = replace(
        loop.drive,
        dead_band=_sometimes(random, 0.3 * (loop.drive.rest == 0), 0.01 * width, 0.06 * width),
        lag=_sometimes(random, 0.2, 0.3 * brief, 2 * brief),
        slew=_sometimes(random, 0.2, 5 * speed, 30 * speed),
    )
    return replace(loop, drive=drive)


def _with_sensor(loop: Loop, random: Random) -> Loop:
    span, brief = loop.span, loop.settling / 100
    low, high = _around(loop, 0.5)
    bottom, top = loop.sensor.range
    valid = max(low, bottom + 0.01 * span), min(high, top - 0.01 * span)
    sensor = replace(
        loop.sensor,
        noise=_sometimes(random, 0.4, 0.001 * span, 0.01 * span),
        bias=_sometimes(random, 0.2, 0.002 * span, 0.015 * span),
        delay=_sometimes(random, 0.2, 0.3 * brief, 1.5 * brief),
        lag=_sometimes(random, 0.15, 0.3 * brief, 1.5 * brief),
        valid=valid if random.random() < 0.25 else None,
    )
    return replace(loop, sensor=sensor)


def _with_goal(loop: Loop, random: Random) -> Loop:
    least = loop.sensor.bias + 3 * loop.sensor.noise + 0.01 * loop.span
    goal = Goal(
        limits=_around(loop, random.uniform(0.2, 0.5)) if random.random() < 0.3 else None,
        settle=_sometimes(random, 0.3, 0.7 * loop.settling, 2 * loop.settling) or None,
        tolerance=_sometimes(random, 0.3, least, least + 0.05 * loop.span) or None,
    )
    return replace(loop, goal=goal)


def _spoilt(loop: Loop, flaw: str, random: Random) -> Loop:
    match flaw:
        case "unreachable" | "weak":
            return replace(loop, gain=loop.gain * random.uniform(0.2, 0.4))
        case "unmoved":
            return replace(loop, gain=0.0)
        case "limit":
            low, high = _around(loop, 0.3)
            inside = random.uniform(0.15, 0.35) * loop.span
            if loop.gain > 0:
                high = loop.set_points[1] - inside
            else:
                low = loop.set_points[0] + inside
            return replace(loop, goal=replace(loop.goal, limits=(low, high)))
        case "settle":
            settle = rounded(loop.delay * random.uniform(0.4, 0.9))
            return replace(loop, goal=replace(loop.goal, settle=settle))
    return loop
