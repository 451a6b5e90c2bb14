"""`explain`: a model's rules in the user's names and units, and how near the chip is to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.base.errors import unknown
from inkloop.base.options import number
from inkloop.codegen.gap import Gap, gap_between
from inkloop.codegen.model import ModelSource, read_model
from inkloop.reports.law import Law, linear_law
from inkloop.reports.point import Point, point_at
from inkloop.trainer.controller.chain import chain_lines
from inkloop.trainer.controller.rules import Rule, RuleBase


@dataclass(frozen=True)
class Explanation:
    """`base` is the rules as an object; `inputs` to `zoom` are its fields, as JSON holds them."""

    base: RuleBase = field(repr=False)
    law: Law | None = field(repr=False)
    """The policy's name and gains, if it is linear."""
    hash: str
    form: str
    inputs: tuple[dict[str, Any], ...]
    outputs: tuple[dict[str, Any], ...]
    rule_list: tuple[Rule, ...]
    scored: dict[str, tuple[int, ...]]
    """For each scored output of the controller, which of `outputs` scores each of its levels."""
    cut: float
    zoom: float | None
    chain: tuple[str, ...]
    """How each feature is made, and what is done to the outputs after the rules."""
    guard: tuple[str, ...]
    """What each of the guard's monitors checks."""
    gap: Gap
    at: Point | None
    rules: int
    cells: int | None = None


def explain(model: ModelSource, at: Mapping[str, float | str] | None = None) -> Explanation:
    """The rules, and those that fire `at` a point. An input left out is at mid-range."""
    stored = read_model(model)
    base = stored.structure.rules(np.array(stored.values), stored.chain)
    point = None if at is None else point_at(base, stored.program, _readings(base, at))
    shown = {"name", "unit", "low", "high", "discrete"}
    return Explanation(
        base=base,
        law=linear_law(base, stored.chain),
        hash=stored.hash,
        form=stored.program.form,
        inputs=tuple(signal.model_dump(include=shown) for signal in base.inputs),
        outputs=tuple(signal.model_dump(include=shown) for signal in base.outputs),
        rule_list=base.rules,
        scored={each.signal.name: each.scores for each in base.scored},
        cut=base.cut,
        zoom=base.zoom,
        chain=chain_lines(stored.chain),
        guard=tuple(watch.summary for watch in stored.program.guard),
        gap=gap_between(base, stored.program),
        at=point,
        **stored.structure.counts,
    )


def _readings(base: RuleBase, at: Mapping[str, float | str]) -> Matrix:
    inputs = base.inputs
    names = [signal.name for signal in inputs]
    row = [signal.centre for signal in inputs]
    for name, given in at.items():
        if name not in names:
            raise unknown("input", name, names)
        index, value = names.index(name), number(f"--at {name}", given)
        low, high = inputs[index].low, inputs[index].high
        if index in base.circles and not low <= value <= high:
            value = low + (value - low) % (high - low)
        row[index] = min(max(value, low), high)
    return np.array([row])
