"""The signal chain: readings become features, and actions become drives."""

from typing import Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from inkloop.base.arrays import Matrix
from inkloop.base.errors import unknown
from inkloop.base.records import Many, Record
from inkloop.trainer.controller.signals import MAX_INPUTS, MAX_OUTPUTS, Signal

FeatureKind: TypeAlias = Literal[
    "value", "error", "rate", "integral", "complementary", "previous", "set_point"
]

SATURATED = 0.98
"""An action beyond this counts as saturated: a coarse table never quite reaches one."""
RAMP = 1 / 256
"""Dead-band compensation sets in over this share of the largest drive, so that zero stays zero."""
MAX_FILTER = 10_000
"""The longest time constant, in periods."""


class Feature(Record):
    """One input of the policy. docs/plants.md gives the equation of each kind."""

    kind: FeatureKind
    signal: Signal
    """Its name, and the range that it is clamped to."""
    of: str
    """An input or an earlier feature; for `previous` an output, for `set_point` a set point."""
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


class Drive(Record):
    """What is done to an action on its way to one output, in that output's units."""

    dead_band: float = Field(default=0.0, ge=0)
    """The half-width about zero that is skipped."""
    slew: float | None = Field(default=None, gt=0)
    """The most that the output may change in a second."""


class Chain(Record):
    """Features are scaled from their ranges to [-1, 1] and clamped; each action is scaled back.

    A discrete output divides [-1, 1] into equal bands, one for each level.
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

    @model_validator(mode="after")
    def _check(self) -> Self:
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
        return self

    @property
    def plain(self) -> bool:
        """Whether the chain only scales: it keeps no state and checks no reading."""
        special = any(s.valid or s.wraps or s.per_count for s in self.inputs)
        return not (special or self.derived or self.drives or self.set_points)

    @property
    def features(self) -> tuple[Signal, ...]:
        """What each input of the policy means, with the range that [-1, 1] stands for."""
        return tuple(feature.signal for feature in self.derived) or self.inputs

    @property
    def bare(self) -> "Chain":
        """The policy's own view: features in, and outputs as they are before the drives."""
        return Chain(inputs=self.features, outputs=self.outputs, period=self.period)

    @property
    def specs(self) -> tuple[Feature, ...]:
        """How each feature is made, also where the features are the inputs."""
        return self.derived or tuple(
            Feature(kind="value", signal=signal, of=signal.name) for signal in self.inputs
        )

    def share(self, feature: Feature) -> float:
        """How much of the way to its input a feature's filter goes in one period."""
        return (self.period or 1.0) / ((self.period or 1.0) + feature.filter)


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
    elif feature.kind == "set_point":
        _check_name(f"set point {place}", feature.of, [s.name for s in chain.set_points])
    else:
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
    if feature.filter > MAX_FILTER * (chain.period or 1.0) or not 1e-9 < abs(feature.scale) < 1e9:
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
    """A line for each feature that is not simply an input, and each output that is shaped."""
    lines = [
        f"{feature.signal.name} is {_feature_text(chain, feature)}."
        for feature in chain.derived
        if feature.filter or feature.of != feature.signal.name
    ]
    for signal, drive in zip(chain.outputs, chain.drives, strict=False):
        steps = [f"skips a dead band of {drive.dead_band:g}"] if drive.dead_band else []
        steps += [f"changes by at most {drive.slew:g} a second"] if drive.slew else []
        lines += [f"After the rules, {signal.name} {' and '.join(steps)}."] if steps else []
    return tuple(lines)


def _feature_text(chain: Chain, feature: Feature) -> str:
    of, tracked = feature.of, any(signal.name == feature.of for signal in chain.set_points)
    text = {
        "value": of,
        "error": f"the set point less {of}" if tracked else f"minus {of}",
        "rate": f"the rate of {of}",
        "integral": f"the integral of {of}",
        "complementary": f"the integral of {feature.gyro}, drawn to {feature.scale:g} × {of}",
        "previous": f"the last {of}",
        "set_point": f"the set point of {of}",
    }[feature.kind]
    text += f" clamped to ±{feature.band:g}" if feature.band else ""
    text += f", held while {feature.output} is at a limit" if feature.kind == "integral" else ""
    return text + (f", filtered over {feature.filter:.3g} s" if feature.filter else "")
