"""Which rules fire at one point, and what each adds."""

from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.codegen.gap import program_actions
from inkloop.codegen.ir.ops import HIGHEST, LOWEST
from inkloop.codegen.ir.program import Program
from inkloop.trainer.controller.chain import normalise
from inkloop.trainer.controller.rules import RuleBase, fire, half_span
from inkloop.trainer.controller.signals import Signal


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
    levels: tuple[float, ...]
    """For each scored output, the level that wins."""
    program_levels: tuple[float, ...]


def point_at(base: RuleBase, program: Program, row: Matrix) -> Point:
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
    actions = program_actions(program, features)[0].tolist()
    on_chip = [s.centre + half_span(s) * a for s, a in zip(base.outputs, actions, strict=True)]
    return Point(
        inputs=tuple(row[0].tolist()),
        fired=fired,
        sums=tuple(sums),
        outputs=tuple(map(Signal.quantize, base.outputs, sums)),
        program_outputs=tuple(map(Signal.quantize, base.outputs, on_chip)),
        levels=tuple(float(each.level(np.array(sums))) for each in base.scored),
        program_levels=tuple(float(each.level(np.array(on_chip))) for each in base.scored),
    )
