"""`explain`: a model's rules in the user's names and units, and how near the chip is to them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from inkloop.codegen.machine import interpret
from inkloop.codegen.ops import HIGHEST, LOWEST
from inkloop.codegen.program import Program
from inkloop.model import ModelSource, read_model
from inkloop.trainer.arrays import Integers, Matrix
from inkloop.trainer.chain import normalise
from inkloop.trainer.chain_words import chain_lines
from inkloop.trainer.errors import unknown
from inkloop.trainer.pairs import number
from inkloop.trainer.rules import Rule, RuleBase, fire, half_span
from inkloop.trainer.signals import Signal

GAP_POINTS, GAP_WORK = (100, 1000), 100_000
"""The gap is measured on this many points: fewer once points times size would pass the work."""
PLAIN_WORK = 700_000
"""Operations that plain Python gets through before numba would have loaded."""


@dataclass(frozen=True)
class Gap:
    """The integer program against the rules, in percent of an output's span."""

    points: int
    worst_pct: float
    rms_pct: float


@dataclass(frozen=True)
class Fired:
    rule: int
    """Its number, from 1."""
    strength: float
    share: float
    values: tuple[float, ...]
    adds: tuple[float, ...]
    """Its share of each value. Together these make the output, before the clamp."""


@dataclass(frozen=True)
class Point:
    """What happens at one point. The strongest rule comes first."""

    inputs: tuple[float, ...]
    fired: tuple[Fired, ...]
    sums: tuple[float, ...]
    outputs: tuple[float, ...]
    """The sums, clamped, and on a level if discrete."""
    program_outputs: tuple[float, ...]


@dataclass(frozen=True)
class Explanation:
    """`base` is the rules as an object; `inputs` to `zoom` are its fields, as JSON holds them."""

    base: RuleBase = field(repr=False)
    hash: str
    form: str
    inputs: tuple[dict[str, Any], ...]
    outputs: tuple[dict[str, Any], ...]
    rule_list: tuple[Rule, ...]
    cut: float
    zoom: float | None
    chain: tuple[str, ...]
    """How each feature is made, and what is done to the outputs after the rules."""
    gap: Gap
    at: Point | None
    rules: int
    cells: int | None = None


def explain(model: ModelSource, at: Mapping[str, float | str] | None = None) -> Explanation:
    """The rules, and those that fire `at` a point. An input left out is at mid-range."""
    stored = read_model(model)
    base = stored.structure.rules(np.array(stored.values), stored.chain)
    point = None if at is None else _point(base, stored.program, _readings(base.inputs, at))
    shown = {"name", "unit", "low", "high", "discrete"}
    return Explanation(
        base=base,
        hash=stored.hash,
        form=stored.program.form,
        inputs=tuple(signal.model_dump(include=shown) for signal in base.inputs),
        outputs=tuple(signal.model_dump(include=shown) for signal in base.outputs),
        rule_list=base.rules,
        cut=base.cut,
        zoom=base.zoom,
        chain=chain_lines(stored.chain),
        gap=gap_between(base, stored.program),
        at=point,
        **stored.structure.counts,
    )


def gap_between(base: RuleBase, program: Program) -> Gap:
    """At the same random points each time, and before a discrete output takes its level."""
    count = int(np.clip(GAP_WORK // max(len(base.rules), len(program.policy.ops)), *GAP_POINTS))
    features = np.random.default_rng(0).integers(LOWEST, HIGHEST + 1, (count, len(base.inputs)))
    centre, half = np.array([(s.centre, s.half_width) for s in base.inputs]).T
    middle, swing = np.array([(s.centre, half_span(s)) for s in base.outputs]).T
    wanted = (fire(base, centre + half * features / -LOWEST).sums.T - middle) / swing
    errors = 50 * np.abs(_actions(program, features) - wanted.clip(-1, 1))
    return Gap(count, float(errors.max()), float(np.sqrt(np.mean(errors**2))))


def _actions(program: Program, features: Integers) -> Matrix:
    walked = any(op.code == "walk" for op in program.policy.ops)
    size = sum(table.flash_bytes // 2 for table in program.tables) if walked else 0
    if len(features) * (len(program.policy.ops) + size) > PLAIN_WORK:
        from inkloop.codegen.reference import Reference

        return np.asarray(Reference(program).policy(features) / -LOWEST)
    actions = interpret(program.policy, program.features, program.tables, features.tolist())
    return np.asarray(np.array(actions) / -LOWEST)


def _readings(inputs: tuple[Signal, ...], at: Mapping[str, float | str]) -> Matrix:
    names = [signal.name for signal in inputs]
    row = [signal.centre for signal in inputs]
    for name, given in at.items():
        if name not in names:
            raise unknown("input", name, names)
        signal, value = inputs[names.index(name)], number(f"--at {name}", given)
        row[names.index(name)] = min(max(value, signal.low), signal.high)
    return np.array([row])


def _point(base: RuleBase, program: Program, row: Matrix) -> Point:
    firing = fire(base, row)
    shares, values, sums = firing.shares[:, 0], firing.values[..., 0], firing.sums[:, 0].tolist()
    fired = tuple(
        Fired(
            rule=int(i) + 1,
            strength=float(firing.strengths[i, 0]),
            share=float(shares[i]),
            values=tuple(values[i].tolist()),
            adds=tuple((shares[i] * values[i]).tolist()),
        )
        for i in np.argsort(-shares, kind="stable")
        if shares[i] > 1e-12
    )
    features = np.rint(normalise(base.inputs, row) * -LOWEST).clip(LOWEST, HIGHEST).astype(np.int64)
    actions = _actions(program, features)[0].tolist()
    on_chip = [s.centre + half_span(s) * a for s, a in zip(base.outputs, actions, strict=True)]
    return Point(
        inputs=tuple(row[0].tolist()),
        fired=fired,
        sums=tuple(sums),
        outputs=tuple(map(_driven, base.outputs, sums)),
        program_outputs=tuple(map(_driven, base.outputs, on_chip)),
    )


def _driven(output: Signal, value: float) -> float:
    return min(max(math.floor(value + 0.5) if output.discrete else value, output.low), output.high)
