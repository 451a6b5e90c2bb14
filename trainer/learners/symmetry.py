"""Finding out, from its behaviour, whether a plant has a mirror image."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.trainer.controller.chain import Chain, normalise
from inkloop.trainer.rollout import Trace

MAX_SIGNALS, MAX_CUBIC = 12, 7
"""Inputs and outputs together, beyond which no mirror is sought, and no cubic is fitted."""
SAMPLES = 4000
TOLERANCE = 0.2
"""The asymmetry that is put down to the fit, as a share of what the fit leaves unexplained."""


@dataclass(frozen=True, eq=False)
class Mirror:
    """Signs under which the plant is unchanged: u(features·x) = actions·u(x) loses nothing."""

    features: Vector
    actions: Vector


def mirror_in(seen: Trace, features: Matrix, chain: Chain) -> Mirror | None:
    """Fit each feature's change, and the reward, with a polynomial of the features and actions.

    Under a true mirror, a feature that changes sign has only odd terms and the rest only even
    ones. Of the mirrors whose wrong terms are negligible, the one that flips most is returned.
    """
    inputs, count = features.shape[1], features.shape[1] + len(chain.outputs)
    # A clamped feature hides its change. One that lives at its limits is a switch, such as a
    # contact, and is taken in its usual position.
    limited = np.abs(features) >= 1
    switch = limited.mean(axis=0) > 0.9
    inside = np.where(switch, features == np.median(features, axis=0), ~limited).all(axis=1)
    usable = inside & np.roll(inside, -1)
    usable[np.cumsum(seen.outcomes.steps) - 1] = False
    rows = np.flatnonzero(usable)
    rows = rows[:: 1 + len(rows) // (2 * SAMPLES)]
    if count > MAX_SIGNALS or len(rows) < SAMPLES // 4:
        return None
    x = np.hstack([features[rows], normalise(chain.outputs, seen.actions[rows])])
    targets = np.column_stack([features[rows + 1] - features[rows], seen.rewards[rows]])
    terms, powers = _monomials(x / np.maximum(np.sqrt(np.mean(x * x, axis=0)), 1e-12))
    gram = terms @ terms.T / len(x)
    fit = np.linalg.solve(gram + 1e-9 * np.eye(len(gram)), terms @ targets / len(x))
    unexplained = np.mean((terms.T @ fit - targets) ** 2, axis=0)
    allowed = TOLERANCE * unexplained + 1e-7 * np.mean(targets**2, axis=0)

    flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
    flips = flips[flips[:, :inputs].any(axis=1) & flips[:, inputs:].any(axis=1)]
    for target in reversed(range(inputs + 1)):
        odd = flips[:, [target]] if target < inputs else 0
        wrong = (flips @ powers.T % 2 != odd) * fit[:, target]
        flips = flips[np.sum(wrong @ gram * wrong, axis=1) <= allowed[target]]
    if not len(flips):
        return None
    signs = 1.0 - 2.0 * flips[np.argmax(flips.sum(axis=1))]
    return Mirror(signs[:inputs], signs[inputs:])


def _monomials(x: Matrix) -> tuple[Matrix, Integers]:
    """A row for each product of a few columns of x, and the power of each column in it."""
    count = x.shape[1]
    columns = np.vstack([x.T, np.ones(len(x))])
    picks = list(combinations_with_replacement(range(count + 1), 3 if count <= MAX_CUBIC else 2))
    powers = np.array([np.bincount(pick, minlength=count + 1)[:count] for pick in picks], np.int64)
    return np.array([columns[list(pick)].prod(axis=0) for pick in picks]), powers
