"""The default learner finds out by trying whether a discrete output's levels have an order."""

import numpy as np
import pytest
from scored_models import COMPASS, HORIZON, STRIDE, walker
from stored_models import FOLDER

import inkloop
from inkloop.codegen.ir.reference import Reference
from inkloop.trainer.controller.chain import with_scores
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.learners.job import Job
from inkloop.trainer.learners.runner import Runner
from inkloop.trainer.learners.shaping import overrule
from inkloop.trainer.learners.space import linear_span
from inkloop.trainer.learners.tournament import Tournament
from inkloop.trainer.rollout import trace


def against_the_greedy_rule(model):
    """The program's cost over that of always taking the stride that ends nearest the origin."""
    seen = trace(walker(), Reference(model.program).kernel, range(200))
    places, cost = seen.readings[::HORIZON], 0.0
    for _ in range(HORIZON):
        options = places[:, None] + STRIDE * np.array(COMPASS)
        places = options[np.arange(len(places)), np.abs(options).sum(axis=2).argmin(axis=1)]
        cost += np.abs(places).sum()
    return -seen.rewards.sum() / cost


@pytest.mark.parametrize("policy", ["ids", "politree"])
def test_points_of_the_compass_get_scores_and_match_the_greedy_rule(policy):
    model = inkloop.train(walker(), policy=policy, steps=2_000_000, workers=1).model
    assert model.chain.scored == ("move",)
    assert against_the_greedy_rule(model) < 1.03


def test_levels_that_have_an_order_keep_it():
    result = inkloop.train(walker(((-1, 0), (0, 0), (1, 0))), steps=1_000_000, workers=1)
    assert result.learned and not result.model.chain.scored


def test_a_resumed_model_keeps_its_scores_and_adapts_them():
    """The stored model was trained on strides of half the length, and is 2% worse on these."""
    stored = FOLDER / "format-2/chain-scored.json"
    model = inkloop.train(walker(), resume=stored, steps=1_000_000, workers=1).model
    assert model.chain.scored and against_the_greedy_rule(model) < 1.015


def test_a_level_that_never_wins_is_raised_until_it_does():
    plant, structure = walker(), Planes.simplest(2)
    gains = np.vstack([[0, 0, 0, 0, -50], -10 * np.transpose(COMPASS)])
    restless = FloatController(
        with_scores(plant.chain), Policy(structure, linear_span(structure) @ gains)
    )
    with Runner(Job(plant, Planes, np.random.default_rng(0))) as runner:
        tournament = Tournament(runner, 100, -25.0)
        before = tournament.enter(restless)
        after = overrule(tournament, before, 100_000)
        assert 4 in runner.explore(after.controller, tournament.seeds).actions
    assert after.score > before.score + 0.2
