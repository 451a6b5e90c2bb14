"""Rules in words. The text holds all that is needed to compute the policy by hand."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from inkloop.base.text import one_line
from inkloop.reports.point import Point
from inkloop.trainer.controller.rules import FuzzySet, Rule, RuleBase
from inkloop.trainer.controller.signals import Signal

DIGITS = 4
"""Significant digits of an output's half-width; inputs get one more, as a set can be steep."""


@dataclass(frozen=True)
class WordedRule:
    number: int
    outer: tuple[str, ...]
    """The conditions of the levels above it, the outermost first."""
    shared: int
    """How many of those the rule before it also has."""
    text: str
    path: list[list[str]]
    """A labelled row for the input's knots, each output and any trust. Empty for a singleton."""


def rule_lines(base: RuleBase) -> Iterator[str]:
    """The signals, the rules as an indented hierarchy, their sets, and how they combine."""
    for verb, signals in (("reads", base.inputs), ("drives", base.outputs)):
        yield from (f"{verb} {one_line(s.name)}, {range_text(s)}" for s in signals)
    yield "\nRules"
    gutter = len(str(len(base.rules))) + 2
    for rule in worded_rules(base):
        for depth in range(rule.shared, len(rule.outer)):
            yield f"{'':{gutter}}  {'  ' * depth}{rule.outer[depth]}"
        yield f"{rule.number:{gutter}}  {'  ' * len(rule.outer)}{rule.text}"
        if rule.path:
            yield from (f"{'':{gutter + 4}}{line}" for line in _folded(rule.path))
    if sets := list(set_lines(base)):
        yield "\nSets"
        yield from (f"  {line}" for line in sets)
    yield ""
    yield from method_lines(base)


def range_text(signal: Signal) -> str:
    kind = "the whole numbers " if signal.discrete else ""
    return f"{kind}from {signal.low:.10g} to {signal.high:.10g}{_unit(signal)}"


def worded_rules(base: RuleBase) -> Iterator[WordedRule]:
    above: Sequence[tuple[FuzzySet, ...]] = ()
    for number, rule in enumerate(base.rules, 1):
        outer = rule.conditions[:-1]
        opening = f"if {_clause(base, rule.conditions[-1])}" if rule.conditions else "always"
        yield WordedRule(
            number,
            outer=tuple(f"if {_clause(base, group)}:" for group in outer),
            shared=sum(outer[: depth + 1] == above[: depth + 1] for depth in range(len(outer))),
            text=opening + _consequent(base, rule),
            path=[] if rule.over is None else _path(base, rule, rule.over),
        )
        above = outer


def set_lines(base: RuleBase) -> Iterator[str]:
    terms = {term for rule in base.rules for group in rule.conditions for term in group}
    # "Below" is the complement of "above", so one line serves both.
    rising = {FuzzySet(t.input, t.shape, t.centre, abs(t.width)) for t in terms}
    for term in sorted(rising, key=lambda term: (term.input, term.centre)):
        yield f"{_clause(base, [term])}: {_definition(base.inputs[term.input], term)}"
    if any(term.width < 0 for term in terms):
        yield '"below" is 1 minus "above"'


def point_lines(base: RuleBase, point: Point) -> Iterator[str]:
    """Which rules fire, how strongly, and what each adds."""
    readings = zip(base.inputs, point.inputs, strict=True)
    yield "at " + ", ".join(f"{one_line(s.name)} = {x:.6g}{_unit(s)}" for s, x in readings)
    yield ""
    names = [one_line(s.name) for s in base.outputs]
    rows = [["rule", "strength", "share", *(x for name in names for x in (name, "adds"))]]
    notes = ["if"]
    for fired in point.fired:
        parts = zip(base.outputs, fired.values, fired.adds, strict=True)
        figures = [_output(s, x) for s, value, adds in parts for x in (value, adds)]
        rows.append([str(fired.rule), f"{fired.strength:.3f}", f"{fired.share:.1%}", *figures])
        rule = base.rules[fired.rule - 1]
        note = "; ".join(_clause(base, group) for group in rule.conditions) or "always"
        over = "" if rule.over is None else f" (path over {one_line(base.inputs[rule.over].name)})"
        notes.append(note + over)
    if point.fired:
        yield from map("{}  {}".format, _table(rows), notes)
    else:
        yield "No rule fires, so each output is at mid-range."
    yield ""
    results = zip(base.outputs, point.sums, point.outputs, point.program_outputs, strict=True)
    for s, total, output, on_chip in results:
        summed = "" if total == output else f" (the sum is {_output(s, total)})"
        yield (
            f"{one_line(s.name)} = {_output(s, output)}{_unit(s)}{summed}; "
            f"the integer program gives {_output(s, on_chip)}{_unit(s)}"
        )


def _consequent(base: RuleBase, rule: Rule) -> str:
    weight = "" if rule.weight == 1 else f" (weight {rule.weight:.5g})"
    if rule.over is not None:
        return f"{weight}, follow this path:"
    held = zip(base.outputs, rule.values, strict=True)
    actions = (f"{one_line(s.name)} = {_output(s, value)}{_unit(s)}" for s, (value,) in held)
    return f"{weight} then {', '.join(actions)}"


def _path(base: RuleBase, rule: Rule, over: int) -> list[list[str]]:
    signal = base.inputs[over]
    places = np.linspace(signal.low, signal.high, len(rule.values[0]))
    rows = [[_heading(signal), *(_input(signal, x) for x in places)]]
    for s, knots in zip(base.outputs, rule.values, strict=True):
        rows.append([_heading(s), *(_output(s, y) for y in knots)])
    if rule.trust:
        rows.append(["trust", *(f"{trust:.4g}" for trust in rule.trust)])
    return rows


def _folded(rows: list[list[str]]) -> Iterator[str]:
    """A path as text, nine knots to a line."""
    width = max(len(row[0]) for row in rows)
    for first in range(1, len(rows[0]), 9):
        yield from _table([[row[0].ljust(width), *row[first : first + 9]] for row in rows])


def method_lines(base: RuleBase) -> Iterator[str]:
    factors = "its memberships"
    factors += " and its weight" if any(rule.weight != 1 for rule in base.rules) else ""
    factors += " and its trust" if any(rule.trust for rule in base.rules) else ""
    yield f"A rule's strength is the product of {factors}."
    if base.cut:
        yield f"A rule weaker than {base.cut:g} does not fire."
    yield "Each output is the mean of the rules by strength, clamped to its range."
    if any(s.discrete for s in base.outputs):
        yield "An output of whole numbers takes the nearest."
    if base.zoom:
        yield (
            f"Zoom {base.zoom:.5g}: where every input is within that share of its range about the "
            "middle,\nthe inputs' offsets from the middle are divided by it, and the outputs' "
            "multiplied."
        )


def _clause(base: RuleBase, terms: Sequence[FuzzySet]) -> str:
    def said(term: FuzzySet) -> str:
        signal = base.inputs[term.input]
        side = "above" if term.width > 0 else "below"
        word = side if term.shape in ("ramp", "sigmoid") else "near"
        return f"{one_line(signal.name)} is {word} {_input(signal, term.centre)}{_unit(signal)}"

    return " and ".join(map(said, terms))


def _definition(signal: Signal, term: FuzzySet) -> str:
    def around(reach: float) -> tuple[str, str]:
        return _input(signal, term.centre - reach), _input(signal, term.centre + reach)

    match term.shape:
        case "ramp":
            return "ramp, 0 at {} and 1 at {}".format(*around(term.width / 2))
        case "sigmoid":
            return "sigmoid, 0.1 at {} and 0.9 at {}".format(*around(term.width * math.log(9)))
        case "triangle":
            return "triangle, 0 at {} and 0 at {}".format(*around(term.width))
        case "gaussian":
            reach = term.width * math.sqrt(2 * math.log(2))
            return "gaussian, 0.5 at {} and 0.5 at {}".format(*around(reach))


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]


def _input(signal: Signal, value: float) -> str:
    return _figure(value, signal.half_width, DIGITS + 1)


def _output(signal: Signal, value: float) -> str:
    return _figure(value, signal.half_width, DIGITS)


def _figure(value: float, scale: float, digits: int) -> str:
    """As many decimals as give `scale` that many significant digits, less trailing zeros."""
    return f"{round(float(value), digits - 1 - math.floor(math.log10(scale))) + 0.0:.12g}"


def _heading(signal: Signal) -> str:
    return one_line(signal.name) + (f" ({one_line(signal.unit)})" if signal.unit else "")


def _unit(signal: Signal) -> str:
    return f" {one_line(signal.unit)}" if signal.unit else ""
