"""A policy as fuzzy rules, in one form for every family. It needs no compiled code."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.signals import Signal

Shape: TypeAlias = Literal["ramp", "sigmoid", "triangle", "gaussian"]


@dataclass(frozen=True)
class FuzzySet:
    """A membership function of u = (x - centre) / width.

    ramp: clamp(1/2 + u, 0, 1). sigmoid: 1 / (1 + exp(-u)). Both fall if the width is negative.
    triangle: max(1 - |u|, 0). gaussian: exp(-u² / 2).
    """

    input: int
    shape: Shape
    centre: float
    width: float

    @property
    def one_sided(self) -> bool:
        return self.shape in ("ramp", "sigmoid")


@dataclass(frozen=True)
class Rule:
    """Fires with its weight, times the membership of every condition, times its trust."""

    conditions: tuple[tuple[FuzzySet, ...], ...]
    """One group for each level of the hierarchy, the outermost first."""
    values: tuple[tuple[float, ...], ...]
    """For each output, a singleton, or a path's knots, evenly spaced over an input's range."""
    over: int | None = None
    """The input of the paths."""
    trust: tuple[float, ...] | None = None
    """One for each knot."""
    weight: float = 1.0


@dataclass(frozen=True)
class Scored:
    """An output of the controller that takes the level of the first of its highest scores."""

    signal: Signal
    scores: tuple[int, ...]
    """For each level from the lowest, the output of the rules that scores it."""

    def level(self, outputs: Matrix) -> Vector:
        """Given the rules' clamped outputs along the last axis."""
        return np.asarray(self.signal.low + outputs[..., self.scores].argmax(axis=-1))


@dataclass(frozen=True)
class RuleBase:
    """An output is the mean of the rules' values by firing, or mid-range if none fires.

    Inputs and outputs are clamped to their ranges; a discrete output takes the nearest level.
    """

    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]
    rules: tuple[Rule, ...]
    cut: float = 0.0
    """A rule that fires less strongly than this does not fire."""
    zoom: float | None = None
    """Where every input is within this share of its range about the middle, the rules read
    inputs magnified by 1 / zoom about it, and the outputs shrink by zoom about theirs."""
    circles: frozenset[int] = frozenset()
    """The inputs whose range is one turn, with the same rules at both of its ends."""
    scored: tuple[Scored, ...] = ()

    def at_seam(self, term: FuzzySet) -> bool:
        """Whether it is one of the two halves of the triangle that joins a circle's ends."""
        if term.input not in self.circles or term.shape != "triangle":
            return False
        signal = self.inputs[term.input]
        at_end = abs(term.centre - signal.centre) > signal.half_width - term.width / 2
        return at_end and term.width < 1.5 * signal.half_width

    def repeats(self, rule: Rule) -> bool:
        """Whether it lies at the high end of a circle, and so says what one at the low end does."""
        terms = (term for group in rule.conditions for term in group)
        return any(self.at_seam(t) and t.centre > self.inputs[t.input].centre for t in terms)


@dataclass(frozen=True, eq=False)
class Firing:
    """Every rule at some points. The last axis runs over the points."""

    strengths: Matrix
    """For each rule."""
    shares: Matrix
    """The strengths, scaled to sum to one."""
    values: Matrix
    """For each rule and output, after any zoom."""
    sums: Matrix
    """For each output, before it is clamped."""


def rule_base(chain: Chain, rules: tuple[Rule, ...], **more: Any) -> RuleBase:
    """The rules over a chain's features and actions."""
    scored = tuple(
        Scored(signal, tuple(range(columns.start, columns.stop)))
        for signal, columns in zip(chain.outputs, chain.columns, strict=True)
        if signal.name in chain.scored
    )
    return RuleBase(chain.features, chain.actions, rules, scored=scored, **more)


def half_span(output: Signal) -> float:
    """What an action of 1 adds to the middle of the range. Each level has an equal band."""
    return output.levels / 2 or output.half_width


def in_units(outputs: tuple[Signal, ...], values: Matrix) -> tuple[tuple[float, ...], ...]:
    """A policy's values, a row for each knot, as a rule holds them."""
    columns = zip(outputs, values.T, strict=True)
    return tuple(tuple((s.centre + half_span(s) * column).tolist()) for s, column in columns)


def fuzzy_set(
    inputs: tuple[Signal, ...], index: int, shape: Shape, centre: float, width: float
) -> FuzzySet:
    """A set over a feature in [-1, 1], moved to the input's own range."""
    signal = inputs[index]
    return FuzzySet(
        index, shape, signal.centre + signal.half_width * centre, signal.half_width * width
    )


def membership(term: FuzzySet, x: Vector) -> Vector:
    u = (x - term.centre) / term.width
    match term.shape:
        case "ramp":
            return np.clip(0.5 + u, 0.0, 1.0)
        case "sigmoid":
            return 0.5 + 0.5 * np.tanh(u / 2)
        case "triangle":
            return np.maximum(1.0 - np.abs(u), 0.0)
        case "gaussian":
            return np.exp(-u * u / 2)


def fire(base: RuleBase, points: Matrix) -> Firing:
    """Apply the rules to rows of inputs in the user's units."""
    centre, half = np.array([(s.centre, s.half_width) for s in base.inputs]).T
    offsets = np.clip(points - centre, -half, half)
    zoom = base.zoom or 1.0
    scale = np.where(np.all(np.abs(offsets) <= zoom * half, axis=1), zoom, 1.0)
    x = (centre + offsets / scale[:, None]).T

    @cache
    def degree(term: FuzzySet) -> Vector:
        return membership(term, x[term.input])

    def along(knots: tuple[float, ...], over: int | None) -> Vector | float:
        if over is None:
            return knots[0]
        signal = base.inputs[over]
        return np.asarray(
            np.interp(x[over], np.linspace(signal.low, signal.high, len(knots)), knots)
        )

    strengths = np.empty((len(base.rules), len(points)))
    values = np.empty((len(base.rules), len(base.outputs), len(points)))
    for number, rule in enumerate(base.rules):
        strengths[number] = rule.weight * (along(rule.trust, rule.over) if rule.trust else 1.0)
        for group in rule.conditions:
            for term in group:
                strengths[number] *= degree(term)
        for output, knots in enumerate(rule.values):
            values[number, output] = along(knots, rule.over)
    strengths[strengths < base.cut] = 0.0
    total = strengths.sum(axis=0)
    shares = strengths / np.where(total > 0, total, 1.0)
    middle = np.array([[s.centre] for s in base.outputs])
    values -= middle
    values *= scale
    sums = middle + np.einsum("rp,rop->op", shares, values)
    values += middle
    return Firing(strengths, shares, values, sums)
