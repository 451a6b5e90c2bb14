"""Politree inference: which leaves a point fires, and how strongly."""

import math
from functools import lru_cache

import numpy as np

from inkloop.trainer.kernel import CompiledKernel, Kernel, Pointer, at
from inkloop.trainer.politree.tree import MAX_SPLITS, Politree

CELLS, SIGMOID, CUT, HEADER = range(4)


@lru_cache(maxsize=8)
def tree_kernel(tree: Politree) -> Kernel:
    """Each cell is laid out as: its share if a root, its split count, an (input, centre, gain)
    for each split, and for each partition a leaf's index or the complement of a cell's."""
    share = 1 / sum(cell.parent is None for cell in tree.cells)
    targets = {place: index for index, place in enumerate(tree.leaves)}
    targets |= {place: ~number for place, number in tree.children.items()}
    data: list[float] = [len(tree.cells), tree.shape == "sigmoid", tree.cut]
    for number, (cell, domain) in enumerate(zip(tree.cells, tree.domains, strict=True)):
        data += [0.0 if cell.parent else share, len(cell.splits)]
        for i in cell.splits:
            data += [i, domain.centre[i], tree.slope / domain.half_width[i]]
        data += [targets[number, partition] for partition in range(2 ** len(cell.splits))]
    return Kernel(_basis, np.array(data, dtype=np.float64), len(tree.cells) + 2**MAX_SPLITS)


@CompiledKernel
def _basis(data: Pointer, scratch: Pointer, x: Pointer, pairs: Pointer) -> int:
    """Eq. 2 of Dias et al., applied from the roots down. Parents come before their children."""
    cells, cut = int(data[CELLS]), data[CUT]
    firing = at(scratch, cells)
    place, end, total = HEADER, 0, 0.0
    for cell in range(cells):
        weight, splits = data[place] or scratch[cell], int(data[place + 1])
        scratch[cell] = 0.0
        targets = place + 2 + 3 * splits
        if weight > 0.0:
            firing[0] = weight
            for k in range(splits):
                split = at(data, place + 2 + 3 * k)
                u = (x[int(split[0])] - split[1]) * split[2]
                high = 1.0 / (1.0 + math.exp(-u)) if data[SIGMOID] else min(max(0.5 + u, 0.0), 1.0)
                for partition in range(1 << k):
                    firing[partition + (1 << k)] = firing[partition] * high
                    firing[partition] *= 1.0 - high
            for partition in range(1 << splits):
                weight, target = firing[partition], data[targets + partition]
                if weight < cut or not weight:
                    continue
                if target < 0.0:
                    scratch[~int(target)] = weight
                else:
                    pairs[end], pairs[end + 1] = target, weight
                    end += 2
                    total += weight
        place = targets + (1 << splits)
    if cut:
        for p in range(1, end, 2):
            pairs[p] /= total
    return end // 2
