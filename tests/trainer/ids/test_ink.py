import json

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.signal.windows import gaussian

from inkloop.trainer.fit.examples import Examples
from inkloop.trainer.ids.alm import inked
from inkloop.trainer.ids.critic import blank_critic, criticise, value
from inkloop.trainer.ids.ink import paths_and_trust
from inkloop.trainer.ids.packing import pack, unpack
from inkloop.trainer.ids.planes import Planes

LEVELS = np.linspace(-1, 1, 41)
WINDOW = np.outer(gaussian(19, 0.15 * 19), gaussian(19, 0.15 * 19))
INK = np.random.default_rng(0).random((6, 1, 41)) ** 4


def test_a_drop_is_the_papers_gaussian_window_as_strong_as_its_rule_fires():
    example = Examples(np.array([[0.2, -0.5]]), np.array([[-0.1]]))
    ink = inked(Planes(sets=(2, 2), knots=(41, 41)), example, 0.475).reshape(4, 41, 41)
    for plane, column, firing in zip(ink, (24, 24, 10, 10), (0.75, 0.25, 0.4, 0.6), strict=True):
        expected = np.zeros((41, 41))
        expected[column - 9 : column + 10, 9:28] = firing * WINDOW / 2
        assert plane == pytest.approx(expected, abs=1e-12)


def test_the_narrow_path_is_the_centre_of_gravity_and_trust_is_equations_9_and_10():
    paths, trust = paths_and_trust(INK)
    for column, path, found in zip(INK[:, 0], paths[:, 0], trust, strict=True):
        assert path == pytest.approx(np.average(LEVELS, weights=column))
        nearness = np.average(1 / np.maximum(20 * np.abs(LEVELS - path), 1), weights=column)
        assert found == pytest.approx(1 - np.exp(-0.085 * 41 * nearness))


def test_the_bisector_halves_the_area():
    edges = np.linspace(-1.025, 1.025, 42)
    for column, path in zip(INK[:, 0], paths_and_trust(INK, True)[0][:, 0], strict=True):
        area = np.append(0, np.cumsum(column)) / column.sum()
        assert path == pytest.approx(brentq(lambda y, a=area: np.interp(y, edges, a) - 0.5, -1, 1))


@pytest.mark.parametrize("bisector", [False, True])
def test_two_equal_blots_meet_in_the_middle_and_a_dry_column_has_no_trust(bisector):
    ink = np.zeros((3, 1, 41))
    ink[0, 0, [10, 40]] = ink[1, 0, 25] = 1
    paths, trust = paths_and_trust(ink, bisector)
    assert paths[:, 0] == pytest.approx([0.25, 0.25, 0])
    assert trust[2] == 0 < trust[0] < trust[1] < 1


def test_the_critic_moves_a_neighbourhood_and_stays_between_the_areas_values():
    critic, x, spare = blank_critic(2), np.array([0.2, -0.5]), np.zeros((2, 41))
    criticise(critic, x, 2, -0.8, 0.475, True, *spare)
    assert critic[0, 15:34, 1:20] == pytest.approx(np.maximum(-0.8 * WINDOW, -0.5))
    assert np.count_nonzero(critic) == 19 * 19
    assert value(critic, x, 2) == pytest.approx(-0.5)


def test_packed_ink_keeps_even_its_faintest_columns():
    ink = INK * np.logspace(-20, 6, 6)[:, None, None]
    restored = unpack(json.loads(json.dumps(pack(ink))), ink.shape)
    assert paths_and_trust(restored)[0] == pytest.approx(paths_and_trust(ink)[0], abs=0.004)


@pytest.mark.parametrize("packed", [pack(INK[:5]), pack(INK.repeat(2, 0)), {"data": "AAAA"}, 7])
def test_damaged_ink_is_refused(packed):
    with pytest.raises(ValueError, match=r"."):
        unpack(packed, INK.shape)
