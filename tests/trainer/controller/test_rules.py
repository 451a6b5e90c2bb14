"""The rules of any policy compute what its compiled inference does."""

import numpy as np
import pytest
from random_models import random_controller

from inkloop.trainer.controller.regression import unclamped
from inkloop.trainer.controller.rules import fire


@pytest.mark.parametrize("seed", range(80))
def test_rules_in_the_users_units_equal_the_policy(seed):
    controller = random_controller(seed)
    chain, policy, rng = controller.chain, controller.policy, np.random.default_rng(seed)
    # Some points lie beyond the ranges, and some inside any zoom.
    features = rng.uniform(-1, 1, (60, len(chain.inputs))) * np.repeat([[1.3], [1], [0.05]], 20, 0)
    lows, highs = np.array([(s.low, s.high) for s in chain.inputs]).T
    base = policy.structure.rules(policy.values, chain)
    found = fire(base, lows + (features + 1) / 2 * (highs - lows)).sums
    assert len(base.rules) == policy.structure.counts["rules"]
    for signal, sums, actions in zip(
        chain.outputs, found, unclamped(policy, features).T, strict=True
    ):
        low, high = signal.low - signal.discrete / 2, signal.high + signal.discrete / 2
        assert 2 * (sums - low) / (high - low) - 1 == pytest.approx(actions, abs=1e-7)
