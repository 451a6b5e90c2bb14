"""Where a politree could grow, and where it could be pruned."""

from itertools import combinations
from typing import TypeVar

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.regression import RANKED_POINTS, by_promise, moments
from inkloop.trainer.politree.tree import ROOT_SPLITS, Cell, Politree

T = TypeVar("T", bound=Politree)

LEAVES_TRIED = 8
PAIRS_TRIED = 12
RICH_LEAVES = 64


def grown(tree: T, points: Matrix, need: Matrix) -> list[T]:
    """Split one of the leaves that fire where most is needed, or add a root over two inputs."""
    stride = 1 + len(points) // RANKED_POINTS
    wanted = np.sum(need[::stride] ** 2, axis=1, keepdims=True)
    load = moments(tree, points[::stride], wanted)[:, 0]
    leaves = [tree.leaves[i] for i in np.argsort(-load, kind="stable")[:LEAVES_TRIED]]
    if tree.inputs <= ROOT_SPLITS:
        cells = [Cell(splits=tuple(range(tree.inputs)), parent=leaf) for leaf in leaves]
    else:
        pairs = _interacting(points, need)
        cells = [Cell(splits=pair) for pair in pairs]
        cells += [Cell(splits=pair, parent=leaf) for leaf in leaves[:4] for pair in pairs[:3]]
        cells += [Cell(splits=tree.cells[leaf[0]].splits, parent=leaf) for leaf in leaves]
    options = [(*tree.cells, cell) for cell in dict.fromkeys(cells) if cell not in tree.cells]
    return by_promise(tree, _valid(tree, options), points, need)


def pruned(tree: T) -> list[T]:
    """Remove a cell that has no cell below it."""
    parents = {above for above, _ in tree.children}
    ends = [number for number in reversed(range(len(tree.cells))) if number not in parents]
    return _valid(tree, [_without(tree.cells, number) for number in ends])


def filled(tree: T) -> T:
    """Split every leaf as its cell is split, level by level, while the tree stays small."""
    while True:
        below = [Cell(splits=tree.cells[leaf[0]].splits, parent=leaf) for leaf in tree.leaves]
        if sum(2 ** len(cell.splits) for cell in below) > RICH_LEAVES:
            return tree
        tree = tree.with_cells((*tree.cells, *below))


def mirrored(tree: T, signs: Vector) -> T:
    """Add each cell's mirror image, where its partition is still free."""
    cells, images = list(tree.cells), {}
    for number, cell in enumerate(tree.cells):
        if cell.parent is None:
            images[number] = number
        elif cell.parent[0] in images:
            above, partition = cell.parent
            flips = sum(1 << bit for bit, i in enumerate(cells[above].splits) if signs[i] < 0)
            image = Cell(splits=cell.splits, parent=(images[above], partition ^ flips))
            if all(other.parent != image.parent for other in cells):
                cells.append(image)
            if image in cells:
                images[number] = cells.index(image)
    return next(iter(_valid(tree, [tuple(cells)])), tree)


def _interacting(points: Matrix, need: Matrix) -> list[tuple[int, int]]:
    """The pairs of inputs whose product goes most with the need."""
    x = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-9)
    strength = sum(np.abs((x.T * column) @ x) for column in need.T)
    pairs = combinations(range(points.shape[1]), 2)
    return sorted(pairs, key=lambda pair: -np.asarray(strength)[pair])[:PAIRS_TRIED]


def _without(cells: tuple[Cell, ...], gone: int) -> tuple[Cell, ...]:
    def renumbered(cell: Cell) -> Cell:
        if cell.parent is None or cell.parent[0] < gone:
            return cell
        return Cell(splits=cell.splits, parent=(cell.parent[0] - 1, cell.parent[1]))

    return tuple(renumbered(cell) for number, cell in enumerate(cells) if number != gone)


def _valid(tree: T, options: list[tuple[Cell, ...]]) -> list[T]:
    found = []
    for cells in options:
        try:
            found.append(tree.with_cells(cells))
        except ValueError:
            continue
    return found
