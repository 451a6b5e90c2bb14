"""How far an integer program is from a controller's rules. Small ones need no compiled code."""

from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Integers, Matrix
from inkloop.codegen.ir.interpreter import interpret
from inkloop.codegen.ir.ops import HIGHEST, LOWEST
from inkloop.codegen.ir.program import Program
from inkloop.trainer.controller.rules import RuleBase, fire, half_span

FEWEST_POINTS, MOST_POINTS, GAP_WORK = 100, 1000, 100_000
"""The gap is measured on this many points: fewer once points times size would pass the work."""
PLAIN_WORK = 700_000
"""Operations that plain Python gets through before numba would have loaded."""


@dataclass(frozen=True)
class Gap:
    """The integer program against the rules, in percent of an output's span."""

    points: int
    worst_pct: float
    rms_pct: float


def gap_between(base: RuleBase, program: Program, most: int = MOST_POINTS) -> Gap:
    """At the same random points each time, and before a discrete output takes its level."""
    size = max(len(base.rules), len(program.policy.ops))
    count = int(np.clip(GAP_WORK // size, FEWEST_POINTS, most))
    features = np.random.default_rng(0).integers(LOWEST, HIGHEST + 1, (count, len(base.inputs)))
    centre, half = np.array([(s.centre, s.half_width) for s in base.inputs]).T
    middle, swing = np.array([(s.centre, half_span(s)) for s in base.outputs]).T
    wanted = (fire(base, centre + half * features / -LOWEST).sums.T - middle) / swing
    errors = 50 * np.abs(program_actions(program, features) - wanted.clip(-1, 1))
    return Gap(count, float(errors.max()), float(np.sqrt(np.mean(errors**2))))


def program_actions(program: Program, features: Integers) -> Matrix:
    walked = any(op.code == "walk" for op in program.policy.ops)
    size = sum(table.flash_bytes // 2 for table in program.tables) if walked else 0
    if len(features) * (len(program.policy.ops) + size) > PLAIN_WORK:
        from inkloop.codegen.ir.reference import Reference

        return np.asarray(Reference(program).policy(features) / -LOWEST)
    actions = interpret(program.policy, program.features, program.tables, features.tolist())
    return np.asarray(np.array(actions) / -LOWEST)
