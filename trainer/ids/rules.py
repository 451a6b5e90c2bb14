"""IDS planes as rules: one for each plane, in the order of the stored values."""

import itertools
import math

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.rules import Rule, RuleBase, Shape, fuzzy_set, in_units, rule_base
from inkloop.trainer.ids.planes import Planes

SETS: dict[str, tuple[Shape, float]] = {
    "triangular": ("triangle", 1.0),
    "gaussian": ("gaussian", 1 / math.sqrt(8 * math.log(2))),
}
"""Each shape's width, in set spacings, when neighbours cross at one half."""
SAME_TURN, SAME_VALUE = 1e-3, 1e-6
"""±3.14 is as good a turn as ±π, and values may differ by their rounding."""


def planes_rules(planes: Planes, values: Matrix, chain: Chain) -> RuleBase:
    inputs, (shape, width) = chain.features, SETS[planes.shape]
    sets = {
        i: [fuzzy_set(inputs, i, shape, 2 * k / (n - 1) - 1, 2 * width / (n - 1)) for k in range(n)]
        for i, n in enumerate(planes.sets)
        if n > 1
    }
    rules, first = [], 0
    for over, knots in enumerate(planes.knots):
        if not knots:
            continue
        for terms in itertools.product(*(choices for i, choices in sets.items() if i != over)):
            path = slice(first, first + knots)
            trust = planes.trust and planes.trust[path]
            conditions = (terms,) if terms else ()
            rules.append(Rule(conditions, in_units(chain.actions, values[path]), over, trust))
            first += knots
    circles = frozenset(i for i in _turns(chain) if _ends_meet(planes, values, i))
    return rule_base(chain, tuple(rules), zoom=planes.zoom, circles=circles)


def _turns(chain: Chain) -> list[int]:
    """The features that span one turn of an input that wraps."""
    halves = {signal.name: signal.half_width for signal in chain.inputs if signal.wraps}
    return [
        i
        for i, feature in enumerate(chain.specs)
        if feature.kind in ("error", "value")
        and math.isclose(feature.signal.half_width, halves.get(feature.of, 0), rel_tol=SAME_TURN)
    ]


def _ends_meet(planes: Planes, values: Matrix, index: int) -> bool:
    """Whether an input's first and last sets hold the same paths, and its own paths close."""
    stored = np.column_stack([values, planes.trust]) if planes.trust else values
    sizes = np.multiply(planes.planes, planes.knots)
    for over, block in enumerate(np.split(stored, np.cumsum(sizes)[:-1])):
        if len(block):
            others = [sets for i, sets in enumerate(planes.sets) if i != over]
            grid = np.moveaxis(block.reshape(*others, planes.knots[over], -1), -2, over)
            if np.abs(grid.take(0, index) - grid.take(-1, index)).max() > SAME_VALUE:
                return False
    return True
