"""From a description to a signal chain, filling in whatever its author left out."""

from pydantic import ValidationError

from inkloop.base.records import first_problem
from inkloop.trainer.controller.chain import Chain, Drive, Feature
from inkloop.trainer.controller.signals import INT16, MAX_INPUTS, Signal
from inkloop.trainer.rigs.linear import channels, is_stable, linear, response_time, strongest_output
from inkloop.trainer.rigs.schema import FeatureSpec, Rig, RigError, SetPoint, check_name

BAND = 0.03
"""An integral takes in at most this share of a large error, so that a step does not wind it."""
USUAL_SETTLE, LEAST_SETTLE, MOST_SETTLE = 100, 20, 10_000_000
"""In periods: where nothing says otherwise, the least that is assumed, and the limit."""


def tracked(rig: Rig) -> dict[str, float]:
    """What should follow its set point, reach its target or stay at zero, with weights."""
    goal = rig.goal
    usual = rig.set_points or (() if goal.target or goal.cost else list(rig.inputs)[:1])
    return dict.fromkeys(goal.target, 1.0) | (goal.track or dict.fromkeys(usual, 1.0))


def rough_settle(rig: Rig) -> float:
    """The goal's `settle`, or else an estimate from the step response that runs no user's code."""
    dynamics, sensed = rig.dynamics, [name for name in tracked(rig) if name in rig.inputs]
    time = USUAL_SETTLE * rig.period
    if dynamics and not dynamics.function and sensed:
        time = 3 * max(
            response_time(rig, linear(rig, dynamics), name, _scale(rig, name)) for name in sensed
        )
    time = float(f"{time + 6 * dead_time(rig):.2g}")
    periods = min(max(time / rig.period, LEAST_SETTLE), MOST_SETTLE)
    if rig.goal.settle and not 1 <= rig.goal.settle / rig.period <= MOST_SETTLE:
        raise RigError(f"must be from 1 to {MOST_SETTLE:,} periods, in seconds", "goal", "settle")
    return rig.goal.settle or periods * rig.period


def signal_chain(rig: Rig, every: int = 1) -> Chain:
    """Raises a RigError, or a ValidationError, that `toml.located` can place."""
    scales, settle = {name: _scale(rig, name) for name in tracked(rig)}, rough_settle(rig)
    inputs = {name: sensor.signal(name) for name, sensor in rig.inputs.items()}
    outputs = {name: actuator.signal(name) for name, actuator in rig.outputs.items()}
    known = dict(inputs)
    features: list[Feature] = []
    specs = rig.features or _usual_features(rig, scales, settle)
    if len(specs) > MAX_INPUTS:
        raise RigError(
            f"these inputs would make {len(specs)} features and the limit is {MAX_INPUTS}; "
            "list the ones that you need",
            "features",
        )
    for name, spec in specs.items():
        integrals = sum(feature.kind == "integral" for feature in features)
        output = list(outputs)[min(integrals, len(outputs) - 1)]
        features.append(_feature(rig, name, spec, known, scales, settle, output))
        known.setdefault(name, features[-1].signal)
    for name in rig.set_points:
        if not any(f.of == name and f.kind in ("error", "set_point") for f in features):
            raise RigError('no feature reads it; add one of kind "error"', "set_points", name)
    drives = tuple(actuator.drive for actuator in rig.outputs.values())
    set_points = [
        set_point_signal(known[name], set_point) for name, set_point in rig.set_points.items()
    ]
    try:
        return Chain(
            inputs=tuple(inputs.values()),
            outputs=tuple(outputs.values()),
            period=rig.period,
            every=every,
            set_points=tuple(set_points),
            derived=tuple(features),
            drives=drives if set(drives) != {Drive()} else (),
        )
    except ValidationError as error:
        raise RigError(first_problem(error), "features") from None


def dead_time(rig: Rig) -> float:
    """The longest that a command can take to show, apart from the dynamics."""
    lag = max(output.lag for output in rig.outputs.values())
    sensed = max(sensor.delay + sensor.lag for sensor in rig.inputs.values())
    return max(delay for _, delay in channels(rig)) + lag + sensed


def _scale(rig: Rig, name: str) -> float:
    tables = rig.set_points, rig.inputs, rig.features
    spans = [table[name].range for table in tables if name in table]
    span = next(filter(None, [*spans, rig.goal.limits.get(name)]), (-1.0, 1.0))
    return (span[1] - span[0]) / 2


def _usual_features(rig: Rig, scales: dict[str, float], settle: float) -> dict[str, FeatureSpec]:
    """A PID's for what is tracked, and the other inputs. Rates stand in for unmeasured states,
    set points for the steady drive that they need, and past outputs for what a delay hides."""
    states = len(rig.dynamics.states or rig.dynamics.a) if rig.dynamics else 0
    rates = not (scales and 1 < states <= len(rig.inputs))
    specs: dict[str, FeatureSpec] = {}

    def add(name: str, spec: FeatureSpec) -> str:
        while name in {*rig.inputs, *rig.outputs, *specs}:
            name += "_"
        specs[name] = spec
        return name

    for name, sensor in rig.inputs.items():
        if name in scales or name in rig.set_points:
            error = add(f"{name}_error", FeatureSpec(kind="error", of=name))
            count = max(abs(sensor.signal(name).resolution), sensor.resolution, sensor.noise)
            band = float(f"{max(BAND * _scale(rig, name), 4 * count):.2g}")
            output = strongest_output(rig, name, settle)
            add(
                f"{name}_integral", FeatureSpec(kind="integral", of=error, band=band, output=output)
            )
        else:
            specs[name] = FeatureSpec()
        if (rates or sensor.per_count) and f"{name}_rate" not in rig.inputs:
            add(f"{name}_rate", FeatureSpec(kind="rate", of=name))
    for name in rig.set_points if is_stable(rig) else ():
        add(f"{name}_set_point", FeatureSpec(kind="set_point", of=name))
    for name in rig.outputs if dead_time(rig) >= 2 * rig.period else ():
        add(f"{name}_lately", FeatureSpec(kind="previous", of=name, filter=dead_time(rig)))
    return specs


def _feature(
    rig: Rig,
    name: str,
    spec: FeatureSpec,
    known: dict[str, Signal],
    scales: dict[str, float],
    settle: float,
    output: str,
) -> Feature:
    kind, of, place = spec.kind, spec.of or name, ("features", name)
    if kind == "previous":
        check_name("output", of, rig.outputs, *place)
        source = rig.outputs[of].signal(of)
    else:
        check_name("input or earlier feature", of, known, *place)
        source = known[of]
    if kind in ("set_point", "travel"):
        check_name("set point", of, rig.set_points, *place)
    if kind == "complementary" and spec.gyro is None:
        raise RigError("is missing; name the input that measures its rate", *place, "gyro")
    large, target = scales.get(of, source.half_width), rig.goal.target.get(of, 0.0)
    furthest = max(target - source.low, source.high - target)
    furthest = source.half_width if source.wraps else furthest
    reach = {
        "error": 2 * large if of in rig.set_points else furthest,
        "travel": 2 * source.half_width,
        "rate": 8 * large / settle,
        "integral": (spec.band or max(-source.low, source.high) / 8) * settle,
        "complementary": abs(spec.scale) * max(-source.low, source.high),
    }.get(kind)
    span = (source.low, source.high) if kind != "set_point" else rig.set_points[of].range
    if kind == "error" and source.wraps and of not in rig.set_points:
        span = -furthest, furthest
    elif reach is not None:
        span = -float(f"{reach:.3g}"), float(f"{reach:.3g}")
    low, high = spec.range or span
    unit = {"rate": f"{source.unit or 1}/s", "integral": f"{source.unit} s".strip()}
    usual_filter = {"rate": settle / 50, "complementary": settle / 2}.get(kind, 0.0)
    try:
        signal = Signal(
            name=name, unit=spec.unit or unit.get(kind, source.unit), low=low, high=high
        )
    except ValidationError as error:
        raise RigError(first_problem(error), *place) from None
    return Feature(
        kind=kind,
        signal=signal,
        of=of,
        filter=usual_filter if spec.filter is None else spec.filter,
        gyro=spec.gyro,
        scale=spec.scale,
        band=spec.band,
        target=target if kind == "error" else 0.0,
        output=(spec.output or output) if kind == "integral" else None,
    )


def set_point_signal(source: Signal, set_point: SetPoint) -> Signal:
    """On the counts of its source, so that an error can be exactly zero."""
    if not source.low <= set_point.range[0] < set_point.range[1] <= source.high:
        cause = f"must lie within [{source.low:g}, {source.high:g}], the range of {source.name}"
        raise RigError(cause, "set_points", source.name, "range")
    if source.per_count and max(abs(source.to_counts(end)) for end in set_point.range) > INT16[1]:
        source = Signal(name=source.name, unit=source.unit, low=source.low, high=source.high)
    origin, first = (source.home, 0) if source.per_count else (source.low, source.count_range[0])
    ends = [round(source.to_counts(end)) for end in set_point.range]
    counts = min(ends[0], INT16[1]), min(ends[1], INT16[1])
    if counts[0] == counts[1]:
        raise RigError("is under one count wide; widen it", "set_points", source.name, "range")
    low, high = (origin + (count - first) * source.resolution for count in counts)
    high += source.resolution * (counts == INT16)
    initial = None if set_point.initial is None else min(max(set_point.initial, low), high)
    return Signal(
        name=source.name, unit=source.unit, low=low, high=high, counts=counts, safe_at=initial
    )
