"""Whether a policy is linear, and if so its gains and what a control engineer calls it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.base.text import one_line
from inkloop.reports.figures import NEGLIGIBLE, datum, figure, input_figure, pair_text, unit
from inkloop.reports.terms import Gain, Line, line_of, line_terms
from inkloop.trainer.controller.chain import Chain, in_units, names, normalise
from inkloop.trainer.controller.rules import RuleBase, fire
from inkloop.trainer.controller.signals import Signal

BATCH = 256
"""Points at which the rules are tried at once."""
LETTERS = {"error": "P", "value": "P", "integral": "I", "rate": "D"}
ADDITIONS = {
    "travel": "set-point weight",
    "set_point": "set-point feedforward",
    "feedforward": "feedforward",
    "previous": "feedback of its past output",
}


@dataclass(frozen=True)
class Law:
    kind: str
    """Such as "PID with feedforward"."""
    lines: tuple[Line, ...]
    """One for each output."""


def linear_law(base: RuleBase, chain: Chain) -> Law | None:
    """None unless the rules, before the clamp, are linear in their inputs."""

    def sums(features: Matrix) -> Matrix:
        return fire(base, in_units(base.inputs, features)).sums.T

    axes = np.eye(len(base.inputs))
    middle, slopes = sums(0 * axes[:1])[0], (sums(axes) - sums(-axes)) / 2
    slack = [NEGLIGIBLE * output.half_width for output in base.outputs]
    if not all((np.abs(middle + x @ slopes - sums(x)) <= slack).all() for x in _probes(base)):
        return None
    levels = middle + normalise(base.inputs, np.array([list(map(datum, base.inputs))]))[0] @ slopes
    gains = slopes.T / [signal.half_width for signal in base.inputs]
    lines = tuple(
        line_of(output, level, dict(zip(base.inputs, row, strict=True)))
        for output, level, row in zip(base.outputs, levels.tolist(), gains.tolist(), strict=True)
    )
    if base.scored:
        return Law("linear scores", lines)
    kinds = [_kind(line, chain) for line in lines]
    named = (f"{k} for {one_line(s.name)}" for k, s in zip(kinds, base.outputs, strict=True))
    return Law(kinds[0] if len(set(kinds)) == 1 else "; ".join(named), lines)


def _probes(base: RuleBase) -> Iterator[Matrix]:
    """Features at random, and then where each stored value counts most, so none is missed."""
    rng = np.random.default_rng(0)
    yield rng.uniform(-1.3, 1.3, (BATCH, len(base.inputs))).clip(-1, 1)
    peaks = []
    for rule in base.rules:
        knots = len(rule.values[0])
        rows = in_units(base.inputs, rng.uniform(-1, 1, (knots, len(base.inputs))))
        for term in (term for group in rule.conditions for term in group):
            rows[:, term.input] = term.centre + term.width / 2 * term.one_sided
        rows = normalise(base.inputs, rows).clip(-1, 1)
        if rule.over is not None:
            rows[:, rule.over] = np.linspace(-1, 1, knots)
        peaks += [rows, rows * base.zoom] if base.zoom else [rows]
    every = np.vstack(peaks)
    yield from np.split(every, range(BATCH, len(every), BATCH))


def _kind(line: Line, chain: Chain) -> str:
    """PID's letters if all of the feedback is of one signal, and otherwise state feedback."""
    specs = {feature.signal: feature for feature in chain.specs}
    errors = {f.signal.name: f.of for f in chain.specs if f.kind == "error"}
    gains: dict[tuple[str, str], float] = defaultdict(float)
    for term in line.gains:
        feature = specs[term.input]
        if term.input.name in errors.values():
            # A speed made as the rate of a position is a plain value to the loop that holds it.
            gains["value", term.input.name] += term.gain
        else:
            gains[feature.kind, errors.get(feature.of, feature.of)] += term.gain
    kinds = {kind for kind, _ in gains} - ADDITIONS.keys()
    subjects = {of for kind, of in gains if kind in kinds}
    more = {kind: ADDITIONS[kind] for kind, _ in gains if kind in ADDITIONS}
    if not kinds:
        return " and ".join(more.values()) or "constant"
    if len(subjects) > 1 or not kinds <= LETTERS.keys():
        name = "state feedback"
        more = ({"integral": "integral action"} if "integral" in kinds else {}) | more
    else:
        name, (of,) = "".join(c for c in "PID" if c in map(LETTERS.get, kinds)), subjects
        error, value, travel = (gains[kind, of] for kind in ("error", "value", "travel"))
        if (travel or value) and error not in (0, value) and of in names(chain.set_points):
            weight = figure((error + travel) / (error - value), 1, 3)
            more["travel"] = f"{ADDITIONS['travel']} {weight}"
    return f"{name} with {' and '.join(more.values())}" if more else name


def law_rows(law: Law) -> Iterator[list[tuple[str, str, str]]]:
    """For each output, a row for each term: the left-hand side if first, the term, and a note."""
    for line in law.lines:
        output, terms = line.output, line_terms(line)
        whole = ", rounded" * output.discrete
        leads = [f"{one_line(output.name)} ({_span(output)}{unit(output)}{whole}) ="]
        notes = [_note(line, gain) for gain in line.gains] or [""]
        yield list(zip(leads + [""] * (len(terms) - 1), terms, notes, strict=True))


def _note(line: Line, term: Gain) -> str:
    """The input's clamp, and where this term alone takes the output to each limit."""
    signal, output = term.input, line.output
    ends = [term.origin + (y - line.constant) / term.gain for y in (output.low, output.high)]
    scale = abs(output.half_width / term.gain)
    met = {
        side: figure(x, scale, 3)
        for side, x in zip(("low", "high"), ends, strict=True)
        if signal.low <= x <= signal.high
    }
    where = ", ".join(f"{side} at {x}" for side, x in met.items())
    return f"in {_span(signal)}" + (f"; full {where}" if met else "")


def _span(signal: Signal) -> str:
    return pair_text(input_figure(signal, signal.low), "to", input_figure(signal, signal.high))
