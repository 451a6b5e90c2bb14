"""A policy's rules as a fuzzylite engine: zero-order Takagi-Sugeno, in the user's units."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from inkloop.base.errors import InkloopError
from inkloop.codegen.c.emit import environment
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.rules import FuzzySet, Rule, RuleBase
from inkloop.trainer.controller.signals import Signal

NARROWEST = 2e-4
"""fuzzylite takes numbers within 1e-6 to be equal, which is 0.5% of a set this wide."""

# Its rule parser knows keywords, hedges and functions before it knows variables.
_RESERVED = re.compile(
    "if|is|then|and|or|with|any|not|very|seldom|somewhat|extremely|gt|ge|eq|neq|le|lt|min|max|"
    r"a?(sin|cos|tan)h?|atan2|ceil|floor|round|exp|f?abs|log(10|1p)?|sqrt|pow|fmod|\d.*|"
)


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    signal: Signal
    terms: dict[str, str] = field(default_factory=dict)
    """Each term's name, by its definition."""

    def says(self, stem: str, shape: str, *numbers: float) -> str:
        """The proposition that the variable is this term, which is added if it is new."""
        definition = " ".join([shape, *(f"{number:.15g}" for number in numbers)])
        return f"{self.name} is {self.terms.setdefault(definition, f'{stem}{len(self.terms) + 1}')}"


def engine(base: RuleBase, chain: Chain, name: str, model_hash: str) -> str:
    """The text of an FLL file, or a refusal if it could not give the policy's outputs."""
    for signal in base.outputs:
        if signal.discrete:
            raise InkloopError(
                f"{signal.name!r} is discrete and fuzzylite cannot round to a level, so this "
                "policy has no exact form there; use inkloop explain --json for its rules"
            )
    variables = _variables((*base.inputs, *base.outputs))
    inputs, outputs = variables[: len(base.inputs)], variables[len(base.inputs) :]
    regions: list[tuple[RuleBase, list[str]]] = [(base, [])]
    if base.zoom:
        inner = _zoomed(base, base.zoom)
        within = [
            variable.says("zoomed", "Rectangle", signal.low, signal.high)
            for variable, signal in zip(inputs, inner.inputs, strict=True)
        ]
        beyond = " or ".join(each.replace(" is ", " is not ") for each in within)
        regions = [(base, [f"( {beyond} )"]), (inner, within)]
    rules = [
        list(_lines(part, rule, where, inputs, outputs))
        for part, where in regions
        for rule in part.rules
    ]
    return (
        environment()
        .get_template("engine.fll.j2")
        .render(
            name=name,
            hash=model_hash,
            plain=chain.plain,
            scored=chain.scored,
            inputs=inputs,
            outputs=outputs,
            rules=rules,
            count=len(base.rules),
            cut=base.cut,
        )
    )


def _variables(signals: tuple[Signal, ...]) -> list[Variable]:
    found: dict[str, Variable] = {}
    for signal in signals:
        name = "_".join(re.findall("[A-Za-z0-9]+", signal.name))
        if _RESERVED.fullmatch(name):
            name = f"signal_{name or len(found) + 1}"
        while name in found:
            name += "_"
        found[name] = Variable(name, signal)
    return list(found.values())


def _lines(
    base: RuleBase, rule: Rule, where: list[str], inputs: list[Variable], outputs: list[Variable]
) -> Iterator[str]:
    """One line for a singleton. A path takes one for each knot, whose triangles sum to one.

    The two ends of a circle are one term, so what lies at its high end takes no line.
    """
    if base.repeats(rule):
        return
    shared = where + [_condition(base, inputs, t) for group in rule.conditions for t in group]
    knots: list[list[str]] = [[]]
    if rule.over is not None:
        signal = base.inputs[rule.over]
        places, gap = np.linspace(signal.low, signal.high, len(rule.values[0]), retstep=True)
        triangles = [FuzzySet(rule.over, "triangle", x, float(gap)) for x in places]
        if base.at_seam(triangles[-1]):
            triangles.pop()
        knots = [[_condition(base, inputs, triangle)] for triangle in triangles]
        if rule.trust:
            pairs = np.column_stack([places, rule.trust]).ravel()
            shared.append(inputs[rule.over].says("trust", "Discrete", *pairs))
    weight = "" if rule.weight == 1 else f" with {rule.weight:.15f}"
    for knot, values in zip(knots, zip(*rule.values, strict=True), strict=False):
        held = (o.says("value", "Constant", y) for o, y in zip(outputs, values, strict=True))
        yield f"if {' and '.join(shared + knot)} then {' and '.join(held)}{weight}"


def _condition(base: RuleBase, inputs: list[Variable], term: FuzzySet) -> str:
    variable, centre, width = inputs[term.input], term.centre, term.width
    if abs(width) < NARROWEST:
        raise InkloopError(
            f"a set of {variable.signal.name!r} is {abs(width):.2g} wide and fuzzylite cannot tell "
            "numbers within 1e-6 apart, so it has no exact form there; use a smaller unit"
        )
    if base.at_seam(term):
        signal = base.inputs[term.input]
        feet = [signal.low + width, signal.high - width]
        # With three sets the feet meet, and rounding must not put them out of order.
        feet = feet if feet[1] - feet[0] > width / 2 else [signal.centre]
        return variable.says(
            "seam", "Discrete", signal.low, 1, *(n for x in feet for n in (x, 0)), signal.high, 1
        )
    side = "above" if width > 0 else "below"
    match term.shape:
        case "ramp":
            return variable.says(side, "Ramp", centre - width / 2, centre + width / 2)
        case "sigmoid":
            return variable.says(side, "Sigmoid", centre, 1 / width)
        case "triangle":
            return variable.says("near", "Triangle", centre - width, centre, centre + width)
        case "gaussian":
            return variable.says("near", "Gaussian", centre, width)


def _zoomed(base: RuleBase, zoom: float) -> RuleBase:
    """The rules as they act inside the zoom: every set, range and value shrunk to the middle."""

    def shrunk(signal: Signal, value: float) -> float:
        return signal.centre + zoom * (value - signal.centre)

    def moved(term: FuzzySet) -> FuzzySet:
        centre = shrunk(base.inputs[term.input], term.centre)
        return replace(term, centre=centre, width=zoom * term.width)

    rules = tuple(
        replace(
            rule,
            conditions=tuple(tuple(map(moved, group)) for group in rule.conditions),
            values=tuple(
                tuple(shrunk(signal, y) for y in knots)
                for signal, knots in zip(base.outputs, rule.values, strict=True)
            ),
        )
        for rule in base.rules
    )
    inputs = tuple(
        Signal(name=s.name, low=shrunk(s, s.low), high=shrunk(s, s.high)) for s in base.inputs
    )
    return RuleBase(inputs, base.outputs, rules, circles=base.circles)
