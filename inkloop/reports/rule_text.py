"""Rules in words: each rule, the sets, and how the rules combine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.base.text import one_line
from inkloop.reports.figures import (
    as_term,
    datum,
    figure,
    input_figure,
    output_figure,
    output_text,
    pair_text,
    unit,
)
from inkloop.reports.terms import line_of, line_terms, path_text, places, slope_of, trust_text
from inkloop.trainer.controller.rules import FuzzySet, Rule, RuleBase
from inkloop.trainer.controller.signals import Signal


@dataclass(frozen=True)
class WordedRule:
    number: int | None
    """None where it stands for several rules that have the same conditions."""
    outer: tuple[str, ...]
    """The conditions of the levels above it, the outermost first."""
    shared: int
    """How many of those the rule before it also has."""
    text: str
    more: tuple[str, ...]
    """Its further paths, and any trust."""


def worded_rules(base: RuleBase) -> Iterator[WordedRule]:
    groups: dict[object, tuple[int, list[Rule]]] = {}
    layers = _layers(base)
    merged = layers > 1 and _sums_to_one(base)
    for number, rule in enumerate(base.rules, 1):
        if not base.repeats(rule):
            groups.setdefault(rule.conditions if merged else number, (number, []))[1].append(rule)
    above: Sequence[tuple[FuzzySet, ...]] = ()
    for number, rules in groups.values():
        rule = rules[0]
        outer = rule.conditions[:-1]
        opening = f"if {clause(base, rule.conditions[-1])}" if rule.conditions else "always"
        opening += "" if rule.weight == 1 else f" (weight {rule.weight:.5g})"
        first, *rest = _added(base, rules, layers) if layers > 1 else _assigned(base, rule)
        more = [f"and {each.removeprefix('a path ')}" for each in rest]
        if rule.trust and rule.over is not None:
            more.append(f"with {trust_text(base.inputs[rule.over], np.array(rule.trust))}")
        verb = (", add" if layers > 1 else " then") if rule.conditions else " add" * (layers > 1)
        yield WordedRule(
            None if merged else number,
            outer=tuple(f"if {clause(base, group)}:" for group in outer),
            shared=sum(outer[: depth + 1] == above[: depth + 1] for depth in range(len(outer))),
            text=f"{opening}{verb} {first}",
            more=tuple(more),
        )
        above = outer


def _layers(base: RuleBase) -> int:
    """How many inputs have paths. Their rules are averaged, so a path has only that part of its
    effect, and the text gives that part as a term of a sum."""
    return len({rule.over for rule in base.rules})


def _sums_to_one(base: RuleBase) -> bool:
    """Whether the strengths of each input's rules do, everywhere."""
    trusted = any(rule.trust for rule in base.rules)
    return not trusted and all(term.shape == "triangle" for term in _sets(base))


def _sets(base: RuleBase) -> set[FuzzySet]:
    return {term for rule in base.rules for group in rule.conditions for term in group}


def _assigned(base: RuleBase, rule: Rule) -> list[str]:
    texts = []
    for output, knots in zip(base.outputs, rule.values, strict=True):
        if rule.over is None:
            value = output_text(output, knots[0])
        else:
            (value,) = _terms(output, {base.inputs[rule.over]: np.array(knots)})
        texts.append(f"{one_line(output.name)} = {value}")
    return [", ".join(texts)] if rule.over is None else texts


def _added(base: RuleBase, rules: list[Rule], layers: int) -> list[str]:
    texts = []
    for o, output in enumerate(base.outputs):
        paths = {
            base.inputs[rule.over]: (np.array(rule.values[o]) - datum(output)) / layers
            for rule in rules
            if rule.over is not None
        }
        to = f"to {one_line(output.name)} " * (len(base.outputs) > 1)
        texts += [to + t for t in _terms(as_term(output), paths) if t != f"0{unit(output)}"]
    return texts or ["nothing"]


def _terms(output: Signal, paths: dict[Signal, Vector]) -> list[str]:
    """The sum of some paths: the straight ones as one line of gains, and then each curved one."""
    levels = {s: float(np.interp(datum(s), places(s, y), y)) for s, y in paths.items()}
    slopes = {s: k for s, y in paths.items() if (k := slope_of(s, output, y)) is not None}
    level, curves = sum(levels.values()), []
    for signal, knots in paths.items():
        if signal not in slopes:
            # Only the sum of the paths' levels has an effect, so the first curve takes it all.
            curves.append(path_text(signal, output, knots - levels[signal] + level))
            level = 0.0
    line = line_of(output, level, slopes)
    return curves if curves and not line.gains else [" ".join(line_terms(line)), *curves]


def clause(base: RuleBase, terms: Sequence[FuzzySet]) -> str:
    def said(term: FuzzySet) -> str:
        signal = base.inputs[term.input]
        if term.one_sided:
            place = f"{'above' if term.width > 0 else 'below'} {input_figure(signal, term.centre)}"
        else:
            ends = (signal.low, signal.high) if base.at_seam(term) else (term.centre,)
            first, *last = (figure(x, min(signal.half_width, 10 * term.width), 3) for x in ends)
            place = f"about {pair_text(first, 'or', *last) if last else first}"
        return f"{one_line(signal.name)} is {place}{unit(signal)}"

    return " and ".join(map(said, terms))


def set_lines(base: RuleBase) -> Iterator[str]:
    terms = _sets(base)
    # "Below" is the complement of "above", so one line serves both.
    rising = {FuzzySet(t.input, t.shape, t.centre, abs(t.width)) for t in terms if t.one_sided}
    for term in sorted(rising, key=lambda term: (term.input, term.centre)):
        signal = base.inputs[term.input]
        ramp = term.shape == "ramp"
        reach = term.width * (0.5 if ramp else math.log(9))
        ends = (input_figure(signal, term.centre + side * reach) for side in (-1, 1))
        shape = "ramp, 0 at {} and 1 at {}" if ramp else "sigmoid, 0.1 at {} and 0.9 at {}"
        yield f"{clause(base, [term])}: {shape.format(*ends)}"
    if rising:
        yield '"below" is 1 minus "above"'
    for index, signal in enumerate(base.inputs):
        if peaks := [term for term in terms if term.input == index and not term.one_sided]:
            spacing = 2 * signal.half_width / (len(peaks) - 1)
            circle = " round the circle" * any(map(base.at_seam, peaks))
            yield (
                f"{one_line(signal.name)}: {peaks[0].shape}s {figure(spacing, spacing, 5)}"
                f"{unit(signal)} apart{circle}; neighbours cross at 0.5"
            )


def method_lines(base: RuleBase) -> Iterator[str]:
    factors = ["its memberships"] * bool(_sets(base))
    factors += ["its weight"] * any(rule.weight != 1 for rule in base.rules)
    factors += ["its trust"] * any(rule.trust for rule in base.rules)
    weighted = ", each times its strength" * bool(factors)
    if factors:
        yield f"A rule's strength is the product of {' and '.join(factors)}."
    if base.cut:
        yield f"A rule weaker than {base.cut:g} does not fire."
    if (layers := _layers(base)) == 1:
        yield "Each output is the mean of the rules by strength, clamped to its range."
        beyond = "at or beyond a limit"
    else:
        if not _sums_to_one(base):
            yield f"The strengths are scaled so that they sum to {layers}."
        for s in base.outputs:
            start = f"{output_figure(s, datum(s))}{unit(s)} plus " * bool(datum(s))
            yield (
                f"{one_line(s.name)} is {start}the sum of what the rules add{weighted}, "
                "clamped to its range."
            )
        sizes = (output_figure(s, as_term(s).high) + unit(s) for s in base.outputs)
        beyond = f"{' or '.join(dict.fromkeys(sizes))} or more, either way"
    yield f'"Full" is {beyond}; inkloop explain --json has the exact values.'
    if any(s.discrete for s in base.outputs):
        yield "An output of whole numbers takes the nearest."
    if base.zoom:
        yield (
            f"Zoom {base.zoom:.5g}: where every input is within that share of its range about the "
            "middle, the inputs' offsets from the middle are divided by it, and the outputs' "
            "multiplied."
        )
