"""The signal chain: readings become features, and actions become drives."""

import math
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from inkloop.base.arrays import Matrix
from inkloop.base.errors import unknown
from inkloop.base.records import Many, Record
from inkloop.trainer.controller.signals import MAX_INPUTS, MAX_OUTPUTS, Signal

FeatureKind: TypeAlias = Literal[
    "value",
    "error",
    "rate",
    "integral",
    "complementary",
    "previous",
    "set_point",
    "feedforward",
    "travel",
]
Coefficient: TypeAlias = Annotated[float, Field(gt=-1e60, lt=1e60)]

SATURATED = 0.98
"""An action beyond this counts as saturated: a coarse table never quite reaches one."""
RAMP = 1 / 256
"""Dead-band compensation sets in over this share of the largest drive, so that zero stays zero."""
MAX_FILTER = 10_000
"""The longest time constant, in decisions."""
MAX_EVERY, MAX_MODEL_DELAY = 1_000_000, 100
FEWEST_SCORED = 3
"""Two levels are in order whichever comes first."""


class Feature(Record):
    """One input of the policy. docs/plants.md gives the equation of each kind."""

    kind: FeatureKind
    signal: Signal
    """Its name, and the range that it is clamped to."""
    of: str
    """An input or an earlier feature; for `previous` an output, for `set_point` a set point, and
    for `feedforward` an input that has a reference model."""
    filter: float = Field(default=0.0, ge=0)
    """The time constant of its low-pass filter, in seconds."""
    gyro: str | None = None
    """For `complementary`: the input that measures its rate."""
    scale: float = 1.0
    """For `complementary`: its own units in one unit of `of`."""
    output: str | None = None
    """For `integral`: the output whose saturation holds it."""
    band: float | None = Field(default=None, gt=0)
    """For `integral`: what it takes in is first clamped to this, either side of zero."""
    target: Coefficient = 0.0
    """For `error`: what it is measured from, if `of` has no set point."""


class Drive(Record):
    """What is done to an action on its way to one output, in that output's units."""

    dead_band: float = Field(default=0.0, ge=0)
    """The half-width about zero that is skipped."""
    slew: float | None = Field(default=None, gt=0)
    """The most that the output may change in a second."""


class ReferenceModel(Record):
    """A model of the plant that is steered to the set point. The real plant then follows it.

    With y its value, w its change in one decision, and v its drive beyond that which would hold
    the set point r:

        v = error_gain·(r − y) − rate_gain·w, within what the output has left
        w ← w − damping·w + stiffness·(r − y) + gain·v
        y ← y + w
    """

    of: str
    """The input that it models."""
    output: str
    damping: Coefficient
    """One makes it a first-order model."""
    stiffness: Coefficient
    gain: Coefficient
    delay: int = Field(ge=0, le=MAX_MODEL_DELAY)
    """In decisions."""
    bias: Coefficient
    """The drive that holds the middle of the set point's range."""
    error_gain: Coefficient
    rate_gain: Coefficient = 0.0
    overdrive: Coefficient = Field(default=0.0, ge=0)
    """How far past a limit the feedforward may go, so that noise does not pull the drive off it.
    Anything over half of the output's range counts as half."""
    filter: Coefficient = Field(default=0.0, ge=0)
    """A time constant on y, in seconds. It stands for further lags, and for part of a delay."""

    def fastest(self, signal: Signal, output: Signal) -> float:
        """A bound on w."""
        span = 2 * signal.half_width
        push = abs(self.gain) * 2 * output.half_width + abs(self.stiffness) * span
        return min(span, push + math.sqrt(2 * push * span), push / max(self.damping, 1e-9))


class Chain(Record):
    """Features are scaled from their ranges to [-1, 1] and clamped; each action is scaled back.

    A discrete output divides [-1, 1] into equal bands, one for each level, unless it is `scored`.
    """

    inputs: Many[Signal] = Field(min_length=1, max_length=MAX_INPUTS)
    outputs: Many[Signal] = Field(min_length=1, max_length=MAX_OUTPUTS)
    period: float | None = Field(default=None, gt=0)
    set_points: Many[Signal] = Field(default=(), max_length=MAX_INPUTS)
    """Each is named after the input or feature that should follow it."""
    derived: Many[Feature] = Field(default=(), max_length=MAX_INPUTS)
    """The features; without any, they are the inputs themselves."""
    drives: Many[Drive] = ()
    """One for each output, or none."""
    every: int = Field(default=1, ge=1, le=MAX_EVERY)
    """It decides at one step in this many. The others check the readings and hold the outputs."""
    models: Many[ReferenceModel] = Field(default=(), max_length=MAX_OUTPUTS)
    """The error of an input that has one is measured from its model, not from its set point."""
    scored: Many[str] = Field(default=(), max_length=MAX_OUTPUTS)
    """The discrete outputs whose levels have no order. The policy gives each level a score, and
    the first of the highest wins."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.scored:
            _check_name("output of three or more levels to score", name, _many_levelled(self))
        if self.scored and not self.plain:
            raise ValueError("a chain with features or drives has no scored output")
        if self.columns[-1].stop > MAX_OUTPUTS:
            raise ValueError(f"the limit is {MAX_OUTPUTS} scores and other actions together")
        if self.plain:
            return self
        if self.period is None:
            raise ValueError("a chain with features or drives needs a period")
        if len(self.drives) not in (0, len(self.outputs)):
            raise ValueError("give a drive for every output, or for none")
        for signal, drive in zip(self.outputs, self.drives, strict=False):
            check_drive(signal, drive)
        known = [signal.name for signal in self.inputs]
        for feature in self.derived:
            _check_feature(self, feature, known)
            known.append(feature.signal.name)
        for signal in self.set_points:
            _check_name("input or feature for a set point", signal.name, known)
        for model in self.models:
            followed = {s.name for s in self.inputs if not s.wraps} & set(names(self.set_points))
            _check_name("input with a set point for a model", model.of, sorted(followed))
            smooth = [signal.name for signal in self.outputs if not signal.discrete]
            _check_name("continuous output for a model", model.output, smooth)
            rivals = [m for m in self.models if model.of == m.of or model.output == m.output]
            if not model.gain or len(rivals) > 1:
                raise ValueError("a model needs a gain, and an input and an output of its own")
            if model.damping == 1 and model.rate_gain:
                raise ValueError("a first-order model keeps no rate; remove its rate gain")
        return self

    @property
    def plain(self) -> bool:
        """Whether the chain only scales: it keeps no state and checks no reading."""
        special = any(s.valid or s.wraps or s.per_count for s in self.inputs)
        parts = self.derived or self.drives or self.set_points or self.models
        return not (special or parts or self.every > 1)

    @property
    def features(self) -> tuple[Signal, ...]:
        """What each input of the policy means, with the range that [-1, 1] stands for."""
        return tuple(feature.signal for feature in self.derived) or self.inputs

    @property
    def actions(self) -> tuple[Signal, ...]:
        """What each output of the policy means: an output of the chain, or one level's score."""
        return tuple(
            action
            for signal in self.outputs
            for action in (_scores(signal) if signal.name in self.scored else [signal])
        )

    @property
    def columns(self) -> tuple[slice, ...]:
        """For each output, which of the actions are its own."""
        widths = (s.levels if s.name in self.scored else 1 for s in self.outputs)
        return tuple(slice(*ends) for ends in pairwise(accumulate(widths, initial=0)))

    @property
    def score_columns(self) -> tuple[slice, ...]:
        """Those of the scored outputs."""
        return tuple(each for each in self.columns if each.stop - each.start > 1)

    @property
    def bare(self) -> "Chain":
        """The policy's own view: features in, and outputs as they are before the drives."""
        return Chain(
            inputs=self.features, outputs=self.outputs, period=self.period, scored=self.scored
        )

    @property
    def specs(self) -> tuple[Feature, ...]:
        """How each feature is made, also where the features are the inputs."""
        return self.derived or tuple(
            Feature(kind="value", signal=signal, of=signal.name) for signal in self.inputs
        )

    @property
    def interval(self) -> float:
        """The seconds between decisions."""
        return (self.period or 1.0) * self.every

    def goes_short_way(self, signal: Signal) -> bool:
        """Whether a change of that input is taken round its circle. An encoder that has no target
        may spin by more than half a turn in a step."""
        tracked = any((f.kind, f.of) == ("error", signal.name) for f in self.derived)
        return signal.wraps and (tracked or not signal.per_count)

    def share(self, feature: Feature | ReferenceModel) -> float:
        """How much of the way to its input a filter goes in one decision."""
        return self.interval / (self.interval + feature.filter)


def names(signals: Iterable[Signal]) -> list[str]:
    return [signal.name for signal in signals]


def with_scores(chain: Chain) -> Chain | None:
    """The chain with every output scored that can be; None if none can."""
    for count in range(len(wanted := _many_levelled(chain)), 0, -1):
        with suppress(ValueError):
            return Chain.model_validate(dict(chain) | {"scored": wanted[:count]})
    return None


def _many_levelled(chain: Chain) -> list[str]:
    """The names of the outputs that may be scored, those with the fewest levels first."""
    many = [signal for signal in chain.outputs if signal.levels >= FEWEST_SCORED]
    return names(sorted(many, key=lambda signal: signal.levels))


def _scores(output: Signal) -> list[Signal]:
    levels = range(int(output.low), int(output.high) + 1)
    return [Signal(name=f"{output.name[:180]}_{n}_score", low=-1, high=1) for n in levels]


def check_drive(signal: Signal, drive: Drive) -> None:
    if signal.discrete and drive != Drive():
        raise ValueError(f"{signal.name} is discrete; remove its dead band and slew limit")
    reach = max(-signal.low, signal.high)
    if drive.dead_band and not (signal.low <= 0 <= signal.high and drive.dead_band < 0.95 * reach):
        raise ValueError(f"a dead band lies about zero, and well inside the range of {signal.name}")


def _check_feature(chain: Chain, feature: Feature, known: list[str]) -> None:
    outputs, place = [s.name for s in chain.outputs], f"for feature {feature.signal.name}:"
    circles = [s.name for s in chain.inputs if s.wraps]
    if feature.kind == "previous":
        _check_name(f"output {place}", feature.of, outputs)
    elif feature.kind in ("set_point", "travel"):
        _check_name(f"set point {place}", feature.of, [s.name for s in chain.set_points])
    elif feature.kind == "feedforward":
        _check_name(f"reference model {place}", feature.of, [m.of for m in chain.models])
    else:
        _check_name(f"input or earlier feature {place}", feature.of, known)
    if feature.kind == "travel":
        _check_name(f"input or earlier feature {place}", feature.of, known)
    if feature.kind == "integral":
        _check_name(f"output {place}", feature.output or "", outputs)
    if feature.kind == "complementary":
        _check_name(f"gyro {place}", feature.gyro or "", known)
    if feature.filter and feature.kind != "rate" and feature.of in circles:
        raise ValueError(f"{feature.of} wraps, so only its rate can be filtered; remove the filter")
    if feature.signal.name in known and (feature.kind, feature.of) != (
        "value",
        feature.signal.name,
    ):
        raise ValueError(f"{feature.signal.name} names two things; rename the feature")
    if feature.filter > MAX_FILTER * chain.interval or not 1e-9 < abs(feature.scale) < 1e9:
        raise ValueError(
            f"feature {feature.signal.name} needs a filter of at most {MAX_FILTER} periods "
            "and a scale that is not zero"
        )


def _check_name(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise ValueError(str(unknown(kind, name, known or ["(there are none)"])))


def in_units(signals: tuple[Signal, ...], rows: Matrix) -> Matrix:
    """The inverse of `normalise`."""
    centres = np.array([signal.centre for signal in signals])
    return np.asarray(centres + rows * [signal.half_width for signal in signals])


def normalise(signals: tuple[Signal, ...], rows: Matrix) -> Matrix:
    """Rows in the user's units, scaled so that each range becomes [-1, 1]. Not clamped."""
    centres = np.array([signal.centre for signal in signals])
    return np.asarray((rows - centres) / [signal.half_width for signal in signals])


def chain_lines(chain: Chain) -> tuple[str, ...]:
    """A line for each feature that is not simply an input, and each output shaped or scored."""
    lines = [_model_text(chain, model) for model in chain.models]
    if chain.every > 1:
        lines.append(
            f"It decides every {chain.interval:.3g} s, at one step in {chain.every:,}; the other "
            "steps check the readings and hold the outputs."
        )
    lines += [
        f"{feature.signal.name} is {_feature_text(chain, feature)}."
        for feature in chain.derived
        if feature.filter or feature.of != feature.signal.name
    ]
    lines += [
        f"The rules give each level of {name} a score. The highest wins; in a tie, the lower level."
        for name in chain.scored
    ]
    for signal, drive in zip(chain.outputs, chain.drives, strict=False):
        steps = [f"skips a dead band of {drive.dead_band:g}"] if drive.dead_band else []
        steps += [f"changes by at most {drive.slew:g} a second"] if drive.slew else []
        lines += [f"After the rules, {signal.name} {' and '.join(steps)}."] if steps else []
    return tuple(lines)


def _model_text(chain: Chain, model: ReferenceModel) -> str:
    order = "first" if model.damping == 1 else "second"
    delay = f", with a delay of {model.delay * chain.interval:.3g} s," * bool(model.delay)
    return (
        f"The reference for {model.of} is a {order}-order model of the plant{delay} that is "
        f"steered to the set point within the limits of {model.output}."
    )


def _feature_text(chain: Chain, feature: Feature) -> str:
    of, tracked = feature.of, any(signal.name == feature.of for signal in chain.set_points)
    target = "reference" if any(model.of == of for model in chain.models) else "set point"
    constant = f"{feature.target:g} less" if feature.target else "minus"
    text = {
        "value": of,
        "error": f"the {target} less {of}" if tracked else f"{constant} {of}",
        "rate": f"the rate of {of}",
        "integral": f"the integral of {of}",
        "complementary": f"the integral of {feature.gyro}, drawn to {feature.scale:g} × {of}",
        "previous": f"the last {of}",
        "set_point": f"the set point of {of}",
        "travel": f"the set point of {of} less its first value",
        "feedforward": f"the drive that moves the reference for {of}",
    }[feature.kind]
    text += f" clamped to ±{feature.band:g}" if feature.band else ""
    text += f", held while {feature.output} is at a limit" if feature.kind == "integral" else ""
    return text + (f", filtered over {feature.filter:.3g} s" if feature.filter else "")
