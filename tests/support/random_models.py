"""Seeded random controllers of both families, and the inputs that try them hardest."""

import numpy as np

from inkloop.codegen.lower.forms import FORMS
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.lower.style import Style
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.politree.tree import Cell, Politree


def plain_chain(inputs, outputs=1, counts_in=None, counts_out=None):
    return Chain(
        inputs=[Signal(name=f"x{i}", low=-1, high=1, counts=counts_in) for i in range(inputs)],
        outputs=[Signal(name=f"y{o}", low=-1, high=1, counts=counts_out) for o in range(outputs)],
    )


def random_signal(rng, name):
    kind = rng.integers(6)
    if kind == 0:
        low = int(rng.integers(-3, 3))
        return Signal(name=name, low=low, high=low + int(rng.integers(1, 6)), discrete=True)
    width = 10 ** rng.uniform(-3, 3)
    low = width * rng.choice([-0.5, 0, rng.uniform(-3, 3)])
    usual = [(0, 1023), (4095, 0), (-255, 255), (0, 255), (32767, -32768), (0, 1)]
    counts = [None, None, usual[rng.integers(6)], rng.choice(65536, 2, replace=False) - 32768]
    chosen = counts[rng.integers(4)]
    chosen = None if chosen is None else (int(chosen[0]), int(chosen[1]))
    return Signal(name=name, low=low, high=low + width, counts=chosen)


def random_planes(rng, inputs):
    most = {1: 9, 2: 7, 3: 3}.get(inputs, 2)
    knots = [int(rng.choice([0, 2, 3, 4, 9, 17, 129 if inputs < 3 else 6])) for _ in range(inputs)]
    knots[rng.integers(inputs)] = int(rng.integers(2, 12))
    shape = {
        "sets": [int(n) for n in rng.integers(1, most + 1, inputs)],
        "knots": knots,
        "shape": "gaussian" if rng.random() < 0.3 else "triangular",
        "zoom": rng.uniform(0.02, 0.9) if rng.random() < 0.25 else None,
    }
    trust = rng.uniform(0.05, 1, Planes(**shape).size).tolist() if rng.random() < 0.3 else None
    return Planes(**shape, trust=trust)


def random_tree(rng, inputs, cells=None, splits=None, **options):
    made, free = [], []
    for number in range(cells or rng.integers(1, 9)):
        count = splits or rng.integers(1, min(inputs, 3) + 1)
        root = not free or (not cells and rng.random() < 0.15)
        parent, depth = (None, 0) if root else free.pop(rng.integers(len(free)))
        chosen = sorted(rng.choice(inputs, count, replace=False).tolist())
        made.append(Cell(splits=chosen, parent=parent))
        free += [((number, p), depth + 1) for p in range(2**count) if depth < 7]
    drawn = {
        "shape": str(rng.choice(["ramp", "sigmoid"])),
        "slope": float(rng.choice([0.5, 1, 5, rng.uniform(0.25, 16)])),
        "cut": float(rng.choice([0, 0, 0.02])),
    }
    return Politree(inputs=inputs, cells=made, **{**drawn, **options})


def random_controller(seed):
    """Even seeds give planes, odd seeds a tree."""
    rng = np.random.default_rng(seed)
    inputs, outputs = int(rng.choice([1, 2, 2, 2, 3, 4, 5])), int(rng.choice([1, 1, 2, 3]))
    chain = Chain(
        inputs=[random_signal(rng, f"x{i}") for i in range(inputs)],
        outputs=[random_signal(rng, f"y{o}") for o in range(outputs)],
    )
    structure = (random_tree if seed % 2 else random_planes)(rng, inputs)
    values = rng.uniform(-1, 1, (structure.size, outputs)) * rng.choice([0.3, 1, 1, 4, 40])
    if rng.random() < 0.15:
        values = np.sign(values)
    return FloatController(chain, Policy(structure, values))


def hard_rows(rng, count, edges):
    """Rows of int16: anywhere, at the extremes, or within a count of one of a column's edges."""
    columns = []
    for places in edges:
        near = rng.choice([-32768, 0, 32767, *places], count) + rng.integers(-1, 2, count)
        anywhere = rng.integers(-32768, 32768, count)
        columns.append(np.where(rng.random(count) < 0.4, near.clip(-32768, 32767), anywhere))
    return np.stack(columns, axis=1)


def random_program(seed):
    """A random controller, lowered in one of the styles that its family has."""
    controller = random_controller(seed)
    styles = FORMS[type(controller.policy.structure)].styles(controller.policy.structure)
    return lower(controller, styles[seed // 2 % len(styles)])


def controller_of(structure, outputs=1, size=0.9, seed=0, **counts):
    """Random values, up to `size`, over signals of [-1, 1]."""
    values = np.random.default_rng(seed).uniform(-size, size, (structure.size, outputs))
    return FloatController(
        plain_chain(structure.features, outputs, **counts), Policy(structure, values)
    )


def made_odd(controller):
    """For a table, or a tree of one cell: reversing the values mirrors it."""
    structure, values = controller.policy.structure, controller.policy.values
    return FloatController(controller.chain, Policy(structure, (values - values[::-1]) / 2))


def odd_table(seed):
    """A program that stores half of its table."""
    table = controller_of(Planes(sets=(9, 1), knots=(0, 6)), 2, 3.0, seed)
    return lower(made_odd(table), Style(8, mirrored=True))
