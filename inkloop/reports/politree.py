"""The pictures of Dias et al.: how a politree divides its inputs, and the tree itself."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from inkloop.base.arrays import Matrix
from inkloop.reports.canvas import (
    BLUE,
    DIVERGING,
    GREY,
    INK,
    Picture,
    colour_bar,
    name_axes,
    some_of,
    title,
)
from inkloop.reports.subject import Subject
from inkloop.trainer.controller.chain import in_units
from inkloop.trainer.controller.rules import RuleBase
from inkloop.trainer.politree.tree import Politree

MOST_PANELS, MOST_BOXES, MOST_LEAVES = 4, 256, 512
NUMBERED_LEAVES, NAMED_CELLS = 64, 12


def partition(subject: Subject) -> Picture:
    """A panel for each root and output, over the two inputs that the root's cells split most."""
    structure, outputs = cast(Politree, subject.model.structure), range(len(subject.base.outputs))
    groups, first = [], 0
    for root in _roots(structure):
        count = sum(1 for _ in _leaves(structure, root))
        groups.append(range(first, first + count))
        first += count
    panels = [partial(_boxes, subject, rules, output) for rules in groups for output in outputs]
    caption = (
        "Each box is one numbered rule's partition, and shows that rule's output. "
        "Neighbours blend across the edges."
    )
    if len(groups) > 1:
        caption += f" The policy is the mean of {len(groups)} trees."
    if structure.inputs > 2:
        caption += " Inputs that are not shown are held as for the control surface."
    most = MOST_PANELS * subject.room
    return Picture("Partition", caption + some_of(most, len(panels), "partitions"), panels[:most])


def _boxes(subject: Subject, numbers: range, output: int, axes: Axes) -> None:
    base, signal = subject.base, subject.base.outputs[output]
    splits = Counter(t.input for n in numbers for group in base.rules[n].conditions for t in group)
    pair = sorted(index for index, _ in splits.most_common(2))
    held = np.delete(in_units(base.inputs, subject.typical[None])[0], pair)
    tops = np.delete([s.high for s in base.inputs], pair)
    boxes = {}
    for number in numbers:
        box = _box(base, number)
        low, high = np.delete(box, pair, axis=0).T
        if np.all((low <= held) & ((held < high) | (high == tops))):
            boxes[number] = box[pair]
    values = np.array([base.rules[number].values[output][0] for number in boxes])
    x = base.inputs[pair[0]]
    title(axes, f"Rules {numbers[0] + 1} to {numbers[-1] + 1}")
    if len(pair) == 1:
        low, high = np.array(list(boxes.values()))[:, 0].T
        axes.bar(low, values, high - low, align="edge", color="#CFE3F1", edgecolor=BLUE, lw=0.8)
        axes.margins(y=0.1)
        name_axes(axes, x, signal)
        for number, value, start, end in zip(boxes, values, low, high, strict=True):
            if end - start > x.half_width / 6:
                side = "bottom" if value >= 0 else "top"
                axes.text((start + end) / 2, value, str(number + 1), ha="center", va=side, size=7)
        return
    y = base.inputs[pair[1]]
    reach = max(np.abs(values - signal.centre).max(), signal.half_width)
    patches = PolyCollection(
        [[(a, c), (b, c), (b, d), (a, d)] for (a, b), (c, d) in boxes.values()],
        array=values,
        cmap=DIVERGING,
        norm=Normalize(signal.centre - reach, signal.centre + reach),
        edgecolors=INK,
        linewidths=0.5,
        rasterized=len(boxes) > MOST_BOXES,
    )
    axes.add_collection(patches)
    for (number, box), value in zip(boxes.items(), values, strict=True):
        if min(np.ptp(box, axis=1) / [x.half_width, y.half_width]) > 0.2:
            colour = "white" if abs(value - signal.centre) > 0.6 * reach else INK
            across, up = box.mean(axis=1)
            axes.text(across, up, str(number + 1), ha="center", va="center", size=7, color=colour)
    axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
    name_axes(axes, x, y)
    colour_bar(axes, patches, signal)


def _box(base: RuleBase, number: int) -> Matrix:
    """The bounds, on each input, within which every one of a rule's sets is over one half."""
    box = np.array([(s.low, s.high) for s in base.inputs])
    for group in base.rules[number].conditions:
        for term in group:
            box[term.input, int(term.width < 0)] = term.centre
    return box


def tree(subject: Subject) -> Picture:
    structure, base = cast(Politree, subject.model.structure), subject.base
    leaves = [cell for root in _roots(structure) for cell in _leaves(structure, root)]
    shown, signal = leaves[:MOST_LEAVES], base.outputs[0]

    def panel(axes: Axes) -> None:
        under: dict[int, list[int]] = {}
        for number, cell in enumerate(shown, 1):
            for above in _ancestry(structure, cell):
                under.setdefault(above, []).append(number)
        cells = {c: (float(np.mean(ns)), structure.domains[c].depth) for c, ns in under.items()}
        ends = [(float(number), cells[cell][1] + 1) for number, cell in enumerate(shown, 1)]
        links = [(cells[cell], end) for cell, end in zip(shown, ends, strict=True)]
        links += [(cells[up[0]], cells[c]) for c in cells if (up := structure.cells[c].parent)]
        axes.add_collection(LineCollection(links, colors=GREY, linewidths=0.6, zorder=1))
        values = np.array([rule.values[0][0] for rule in base.rules[:MOST_LEAVES]])
        reach = max(np.abs(values - signal.centre).max(), signal.half_width)
        places, depths = np.transpose(ends)
        squares = axes.scatter(
            places,
            depths,
            s=np.clip(130 / len(shown), 1.5, 9) ** 2,
            c=values,
            marker="s",
            cmap=DIVERGING,
            norm=Normalize(signal.centre - reach, signal.centre + reach),
            edgecolors=INK,
            linewidths=0.4 * (len(shown) <= NUMBERED_LEAVES),
        )
        # A cell's number needs about a tenth of the panel's width.
        roomy = len(shown) <= 10 * min(map(len, under.values()))
        size = 11 if roomy else 3
        axes.plot(*np.transpose([*cells.values()]), "o", ms=size, mfc="white", mec=INK, mew=0.7)
        for cell, (across, depth) in cells.items() if roomy else ():
            axes.text(across, depth, str(cell + 1), ha="center", va="center_baseline", size=7)
        axes.set(xlim=(0, len(shown) + 1), ylim=(max(y for _, y in ends) + 0.3, -0.3))
        name_axes(axes, "rule (number)", "depth (cells)")
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(5, integer=True))
        colour_bar(axes, squares, signal)

    caption = "Circles are cells and squares are rules."
    if len(structure.cells) <= NAMED_CELLS:
        splitting: dict[tuple[int, ...], list[str]] = {}
        for number, cell in enumerate(structure.cells, 1):
            splitting.setdefault(cell.splits, []).append(str(number))
        for splits, numbers in splitting.items():
            names = ", ".join(base.inputs[i].name for i in splits)
            caption += f" Split in cell{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {names}."
    return Picture("Tree", caption + some_of(len(shown), len(leaves), "rules"), [panel])


def _roots(structure: Politree) -> list[int]:
    return [number for number, cell in enumerate(structure.cells) if cell.parent is None]


def _leaves(structure: Politree, cell: int) -> Iterator[int]:
    """The cell of each leaf below this one, in the order of the rules."""
    for part in range(2 ** len(structure.cells[cell].splits)):
        child = structure.children.get((cell, part))
        yield from [cell] if child is None else _leaves(structure, child)


def _ancestry(structure: Politree, cell: int) -> list[int]:
    parent = structure.cells[cell].parent
    return [cell] if parent is None else [cell, *_ancestry(structure, parent[0])]
