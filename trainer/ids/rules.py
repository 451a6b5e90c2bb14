"""IDS planes as rules: one for each plane, in the order of the stored values."""

import itertools
import math

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.rules import Rule, RuleBase, Shape, fuzzy_set, in_units
from inkloop.trainer.ids.planes import Planes

SETS: dict[str, tuple[Shape, float]] = {
    "triangular": ("triangle", 1.0),
    "gaussian": ("gaussian", 1 / math.sqrt(8 * math.log(2))),
}
"""Each shape's width, in set spacings, when neighbours cross at one half."""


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
            rules.append(Rule(conditions, in_units(chain.outputs, values[path]), over, trust))
            first += knots
    return RuleBase(inputs, chain.outputs, tuple(rules), zoom=planes.zoom)
