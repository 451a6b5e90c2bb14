"""The tree's compiled inference against a recursive reading of the paper's eq. 2."""

import itertools

import numpy as np
import pytest
from random_models import random_tree
from scipy.special import expit

from inkloop.trainer.controller.controller import Policy
from inkloop.trainer.controller.regression import design, unclamped
from inkloop.trainer.politree.tree import Cell, Politree


def firings(tree, number, box, x, weight):
    """Yields (cell, partition) and firing for each leaf below a cell that covers `box`."""
    splits = tree.cells[number].splits
    for sides in itertools.product((0, 1), repeat=len(splits)):
        firing, part = weight, list(box)
        for i, side in zip(splits, sides, strict=True):
            low, high = box[i]
            u = tree.slope * (2 * x[i] - low - high) / (high - low)
            mu = expit(u) if tree.shape == "sigmoid" else np.clip(0.5 + u, 0, 1)
            firing *= mu if side else 1 - mu
            part[i] = ((low + high) / 2, high) if side else (low, (low + high) / 2)
        place = (number, sum(side << k for k, side in enumerate(sides)))
        below = [n for n, cell in enumerate(tree.cells) if cell.parent == place]
        if firing >= tree.cut:
            yield from firings(tree, below[0], part, x, firing) if below else [(place, firing)]


@pytest.mark.parametrize("seed", range(40))
def test_inference_is_the_weighted_mean_of_the_leaves(seed):
    rng = np.random.default_rng(seed)
    inputs = int(rng.integers(1, 9))
    tree = random_tree(rng, inputs, cut=float(rng.choice([0, 0.02, 0.2])))
    values, points = rng.uniform(-4, 4, (tree.size, 2)), rng.uniform(-1, 1, (10, inputs))
    roots = [n for n, cell in enumerate(tree.cells) if cell.parent is None]
    for x, found in zip(points, unclamped(Policy(tree, values), points), strict=True):
        box = [(-1, 1)] * inputs
        fired = [pair for root in roots for pair in firings(tree, root, box, x, 1 / len(roots))]
        total = sum(firing for _, firing in fired)
        expected = sum(firing / total * values[tree.leaves.index(place)] for place, firing in fired)
        assert found == pytest.approx(expected if fired else [0, 0], abs=1e-9)


def test_complementary_sets_need_no_division():
    rng = np.random.default_rng(0)
    for _ in range(20):
        weights = design(random_tree(rng, 4, cut=0), rng.uniform(-1, 1, (20, 4)))
        assert weights.sum(axis=1) == pytest.approx(1)


def test_eight_inputs_do_not_force_256_partitions():
    assert Politree.simplest(8).counts == {"rules": 16, "cells": 4}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([Cell(splits=(1, 0))], "in order"),
        ([Cell(splits=(2,))], "distinct inputs"),
        ([Cell(splits=(0,), parent=(0, 0))], "earlier"),
        ([Cell(splits=(0,)), Cell(splits=(0,), parent=(0, 2))], "earlier"),
        ([Cell(splits=(0,)), *[Cell(splits=(0,), parent=(0, 1))] * 2], "free"),
        ([Cell(splits=(0,)), *[Cell(splits=(0,), parent=(n, 0)) for n in range(8)]], "deeper"),
    ],
)
def test_a_malformed_tree_is_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        Politree(inputs=2, cells=cells)
