"""IDS inference against the paper's equations, written out rule by rule."""

from itertools import product

import numpy as np
import pytest

from inkloop.trainer.controller.controller import Policy
from inkloop.trainer.controller.regression import unclamped
from inkloop.trainer.ids.planes import Planes


def membership(x, k, count, shape):
    if count == 1:
        return 1.0
    distance = abs(x - np.linspace(-1, 1, count)[k]) / (2 / (count - 1))
    return max(0.0, 1 - distance) if shape == "triangular" else 0.5 ** ((2 * distance) ** 2)


def equations(planes, values, x):
    """Eq. 3, 6, 11 and 12, inside eq. 17 and 18."""
    scale = planes.zoom if planes.zoom and np.abs(x).max() <= planes.zoom else 1.0
    x, first, paths, weights = x / scale, 0, [], []
    for i, knots in enumerate(planes.knots):
        others = [j for j in range(len(x)) if j != i]
        for sets in product(*(range(planes.sets[j]) for j in others)) if knots else ():
            grid, mine = np.linspace(-1, 1, knots), slice(first, first + knots)
            pairs = zip(others, sets, strict=True)
            firing = np.prod([membership(x[j], k, planes.sets[j], planes.shape) for j, k in pairs])
            trust = np.interp(x[i], grid, planes.trust[mine]) if planes.trust else 1.0
            paths.append([np.interp(x[i], grid, column[mine]) for column in values.T])
            weights.append(firing * trust)
            first += knots
    assert (first, len(paths)) == (planes.size, planes.counts["rules"])
    return scale * np.average(paths, axis=0, weights=weights) if sum(weights) else 0 * values[0]


@pytest.mark.parametrize("zoom", [None, 0.25])
@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("shape", ["triangular", "gaussian"])
@pytest.mark.parametrize(
    ("sets", "knots"), [((1,), (5,)), ((2, 2), (41, 41)), ((3, 1, 4), (2, 6, 0)), ((2, 5), (0, 3))]
)
def test_inference_follows_the_equations(sets, knots, shape, trusted, zoom):
    rng = np.random.default_rng(sum(knots))
    size = Planes(sets=sets, knots=knots).size
    trust = tuple(rng.random(size) * (rng.random(size) > 0.3)) if trusted else None
    planes = Planes(sets=sets, knots=knots, shape=shape, trust=trust, zoom=zoom)
    values = rng.uniform(-3, 3, (size, 2))
    points = rng.uniform(-1, 1, (20, len(sets))) * rng.choice([1, 0.3], (20, 1))
    points = np.vstack([points, list(product([-1, 1], repeat=len(sets)))])
    expected = [equations(planes, values, x) for x in points]
    assert unclamped(Policy(planes, values), points) == pytest.approx(np.array(expected), abs=1e-9)


def test_planes_with_no_trust_anywhere_give_zero():
    planes = Planes(sets=(2, 2), knots=(2, 2), trust=(0,) * 8)
    assert unclamped(Policy(planes, np.ones((8, 1))), np.array([[0.3, -0.2]])) == 0
