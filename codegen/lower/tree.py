"""Lowering a politree.

Without an alpha-cut a cell interpolates between its partitions, so a small tree is unrolled into
nested interpolation. Any other is stored as a table, which one loop walks.
"""

import math

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.base.text import counted
from inkloop.codegen.ir.builder import Builder
from inkloop.codegen.ir.ops import CURVE_SPANS, HIGHEST, LOWEST, ONE
from inkloop.codegen.lower.style import Lowered, Style, fixed_point
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.politree.tree import Politree

MAX_UNROLLED = 320
"""Interpolations: about half of an Uno's flash."""
SIGMOID_REACH = 10.0
"""Beyond this the sigmoid is within 2^-14 of its limits."""


def tree_styles(tree: Politree) -> list[Style]:
    small = not tree.cut and tree.size <= MAX_UNROLLED
    return [Style(), Style(8), Style(walked=True)] if small else [Style()]


def simpler_trees(tree: Politree) -> list[Politree]:
    """Without its cut a tree can be unrolled, and needs no division."""
    if not tree.cut or tree.size > MAX_UNROLLED:
        return []
    return [Politree(inputs=tree.inputs, cells=tree.cells, shape=tree.shape, slope=tree.slope)]


def lower_tree(b: Builder, chain: Chain, tree: Politree, values: Matrix, style: Style) -> Lowered:
    small = not tree.cut and values.size <= MAX_UNROLLED
    if small and not style.walked:
        return _unrolled(b, chain, tree, values, style)
    return _walked(b, chain, tree, values)


def _ramp(b: Builder, tree: Politree, cell: int, feature: int) -> tuple[int, int, int, int]:
    """The constants of the ramp that is a split's "high", or that its sigmoid is read along."""
    domain = tree.domains[cell]
    half = (SIGMOID_REACH if tree.shape == "sigmoid" else 0.5) * domain.half_width[feature]
    half /= tree.slope
    b.mark(feature, [domain.centre[feature] + side * half for side in (-1, 0, 1)])
    centre, gain = round(domain.centre[feature] * -LOWEST), round(ONE / half)
    middle = ONE * ONE // 2
    low = max(centre - middle // gain, LOWEST)
    high = min(centre + (middle - 1) // gain, HIGHEST)
    return low, high, gain, middle - (centre - low) * gain


def _sigmoid(b: Builder) -> int:
    curve = np.tanh(np.linspace(-SIGMOID_REACH, SIGMOID_REACH, CURVE_SPANS + 1) / 2)
    title = f"The sigmoid from -{SIGMOID_REACH:g} to {SIGMOID_REACH:g}, less one half"
    return b.table("sigmoid", np.rint(curve * HIGHEST).astype(np.int64)[None], title=title)


def _unrolled(b: Builder, chain: Chain, tree: Politree, values: Matrix, style: Style) -> Lowered:
    roots = [number for number, cell in enumerate(tree.cells) if cell.parent is None]
    root_of = list(range(len(tree.cells)))
    for number, cell in enumerate(tree.cells):
        root_of[number] = root_of[cell.parent[0]] if cell.parent else number
    owners = np.array([root_of[cell] for cell, _ in tree.leaves])
    singletons, headroom = np.zeros(values.shape, dtype=np.int64), []
    for o, column in enumerate(values.T):
        parts, bits = fixed_point([column * (owners == root) / len(roots) for root in roots])
        singletons[:, o] = np.sum(parts, axis=0)
        headroom.append(bits)
    rules = {place: rule for rule, place in enumerate(tree.leaves)}

    def membership(cell: int, feature: int) -> int:
        low, high, gain, bias = _ramp(b, tree, cell, feature)
        if tree.shape == "sigmoid":
            u = b.op("scale", "u", [feature], low, high, gain, bias + LOWEST * ONE)
            curve = b.op("read", "sigmoid", b.locate(u, CURVE_SPANS, style.bits), _sigmoid(b), 0)
            return b.locate(curve, 1, style.bits)[1]
        if style.bits == 16:
            return b.op("ramp", "high", [feature], low, high, gain, bias)
        # Half of an 8-bit step is added so that coarsening rounds, and the ramp ends that early.
        bias += 128 * ONE
        high = min(high, low + (ONE * ONE - 1 - bias) // gain)
        return b.op("coarsen", "high", [b.op("ramp", "ramp", [feature], low, high, gain, bias)])

    def consequent(cell: int, first: int, splits: int) -> list[int]:
        """Every output over the partitions from `first` that differ in the first `splits` bits."""
        if splits:
            halves = [consequent(cell, first + (k << splits - 1), splits - 1) for k in (0, 1)]
            feature = tree.cells[cell].splits[splits - 1]
            held = [rules.get((cell, first + k)) for k in (0, 1)] if splits == 1 else [None, None]
            sides = [
                f"{side} ({'above' if rule is None else f'rule {rule + 1}'})"
                for side, rule in zip(("low", "high"), held, strict=True)
            ]
            b.note = f"Cell {cell + 1}: {chain.features[feature].name} is {' or '.join(sides)}"
            high = membership(cell, feature)
            return [b.lerp("blend", a, z, high) for a, z in zip(*halves, strict=True)]
        if (cell, first) in rules:
            return [b.const(int(value)) for value in singletons[rules[cell, first]]]
        child = tree.children[cell, first]
        return consequent(child, 0, len(tree.cells[child].splits))

    terms = [consequent(root, 0, len(tree.cells[root].splits)) for root in roots]
    b.note = ""
    actions = [b.total(column) for column in zip(*terms, strict=True)]
    return Lowered(
        actions, headroom, counted(len(tree.cells), "cell"), f"unrolled, {style.bits}-bit fractions"
    )


def _walked(b: Builder, chain: Chain, tree: Politree, values: Matrix) -> Lowered:
    share = (ONE - 1) // sum(cell.parent is None for cell in tree.cells)
    targets = {place: rule for rule, place in enumerate(tree.leaves)}
    targets |= {place: ~number for place, number in tree.children.items()}
    rows, notes = [], []
    for number, cell in enumerate(tree.cells):
        row = [0 if cell.parent else share, len(cell.splits)]
        for feature in cell.splits:
            low, high, gain, bias = _ramp(b, tree, number, feature)
            row += [feature, low, high, gain // ONE, gain % ONE, bias // ONE]
        row += [targets[number, partition] for partition in range(2 ** len(cell.splits))]
        rows.append([(word - LOWEST) % ONE + LOWEST for word in row])
        names = ", ".join(chain.features[feature].name for feature in cell.splits)
        notes.append(f"Cell {number + 1} splits {names}")
    layout = b.table("cells", rows, title="The tree, as inkloop_walk reads it", notes=notes)
    columns, headroom = zip(*(fixed_point([column]) for column in values.T), strict=True)
    leaves = b.table(
        "rules",
        np.concatenate(columns).T,
        title=f"Each rule's singleton for {', '.join(signal.name for signal in chain.actions)}",
        notes=[f"Rule {n}: cell {c + 1}, partition {p}" for n, (c, p) in enumerate(tree.leaves, 1)],
    )
    curve = _sigmoid(b) if tree.shape == "sigmoid" else -1
    sums = b.many(
        "walk", "sums", (), layout, leaves, curve, max(1, math.ceil(tree.cut * (ONE - 1)))
    )
    actions = [b.op("mean", "mean", [each]) for each in sums]
    return Lowered(actions, list(headroom), counted(len(tree.cells), "cell"), "walked")
