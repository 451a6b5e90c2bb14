"""Each formula of a learning step, against values worked by hand."""

import numpy as np
import pytest

from inkloop.trainer.politree.sarsa import (
    EPSILON,
    GROWTH,
    LOCAL,
    NOBODY,
    Agent,
    Hyperparameters,
    Selection,
    credit,
    reinforce,
    select,
    strongest,
)

RULES = Hyperparameters(
    rate=0.1, discount=0.5, traces=0.8, decrease=True, adaptive=True, redraw=True
)


def agent():
    q = np.array([[1.0, 2.0], [4.0, 3.0], [0.0, 0.0]])
    return Agent(q, np.tile([0.2, 5.0, 0.0], (3, 1)), np.array([0.0, 4.0]))


def choice():
    """Leaf 0 fires at 0.75 with action 1, and leaf 1 at 0.25 with action 0."""
    return Selection(np.array([0, 0.75, 1, 0.25]), np.array([1, 0]))


@pytest.mark.parametrize(("fell", "rate", "sign"), [(False, 0.1, -1), (True, 0.2, 1)])
def test_reward_and_punishment_follow_equation_1(fell, rate, sign):
    learner = agent()
    reinforce(RULES, learner, choice(), 2, 2.0, 2.0, fell)
    expected = [[1, 2 + rate * 0.75 * (3 - 2)], [4 + rate * 0.25 * (3 - 4), 3], [0, 0]]
    assert learner.q == pytest.approx(np.array(expected))
    assert learner.leaves[:, EPSILON] == pytest.approx(0.2 + sign * np.array([0.0075, 0.0025, 0]))
    assert learner.leaves[:, LOCAL] == pytest.approx([0.375, 0.125, 0])
    assert learner.leaves[:, GROWTH] == pytest.approx([5.75, 5.25, 5])


@pytest.mark.parametrize(("decrease", "growth"), [(True, 5 - 0.375), (False, 0)])
def test_a_falling_local_reinforcement_lowers_or_resets_the_growth(decrease, growth):
    learner = agent()
    learner.leaves[0, LOCAL] = 0.5
    reinforce(
        RULES._replace(decrease=decrease, adaptive=False), learner, choice(), 2, 2.0, 2.0, True
    )
    assert learner.leaves[:2, GROWTH] == pytest.approx([growth, 5.25])
    assert learner.leaves[:, EPSILON] == pytest.approx(0.2)


def test_a_settled_q_value_does_not_grow():
    learner = agent()
    reinforce(RULES, learner, choice(), 1, 1.0, 2.02, False)
    assert learner.leaves[0, GROWTH] == 5


def test_traces_pass_the_error_to_earlier_choices_only():
    q, traces = agent().q, np.zeros((3, 3))
    credit(RULES, q, Selection(np.array([2, 1.0]), np.array([1])), 1, 9.0, traces)
    assert np.array_equal(q, agent().q)
    credit(RULES, q, choice(), 2, 3.5, traces)
    assert q - agent().q == pytest.approx(np.array([[0, 0], [0, 0], [0, 0.1 * (3.5 - 2.5) * 0.4]]))
    assert traces[:, :2] == pytest.approx(np.array([[0, 0.75], [0.25, 0], [0, 0.4]]))


@pytest.mark.parametrize(("forced", "strayed"), [(NOBODY, [0.1, 0.1]), (0, [0.5, 0.1])])
def test_selection_is_epsilon_greedy_unless_a_redraw_is_forced(forced, strayed):
    learner, picked, rng_state, picks = agent(), choice(), np.zeros(2), []
    for _ in range(3000):
        value = select(learner, picked, 2, forced, rng_state)
        picks.append(picked.picks.copy())
    assert value == 0.75 * learner.q[0, picks[-1][0]] + 0.25 * learner.q[1, picks[-1][1]]
    assert np.mean(np.array(picks) != [1, 0], axis=0) == pytest.approx(strayed, abs=0.03)
    assert strongest(picked, 2) == 0
