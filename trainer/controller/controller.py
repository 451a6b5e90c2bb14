"""A learned controller: a signal chain around a policy, in floating point."""

import math
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.chain import Chain, normalise
from inkloop.trainer.controller.structure import Structure


@dataclass(frozen=True, eq=False)
class Policy:
    """Maps features in [-1, 1] to actions, clamped to [-1, 1].

    `values` has a row for each knot or singleton and a column for each action. They may lie
    beyond ±1: that is how a policy gets steep before it saturates.
    """

    structure: Structure
    values: Matrix


@dataclass(frozen=True, eq=False)
class FloatController:
    chain: Chain
    policy: Policy

    def with_values(self, values: Matrix) -> "FloatController":
        """The same chain and structure. The values may be flat."""
        shaped = values.reshape(self.policy.values.shape)
        return FloatController(self.chain, Policy(self.policy.structure, shaped))


def zero_controller(chain: Chain, structure: Structure) -> FloatController:
    return FloatController(chain, Policy(structure, np.zeros((structure.size, len(chain.actions)))))


def idle_controller(chain: Chain, structure: Structure) -> FloatController:
    """The controller that leaves the plant alone: every output stays at its safe value."""
    safe = normalise(chain.outputs, np.array([signal.safe for signal in chain.outputs]))
    actions = [
        np.arange(s.low, s.high + 1) == s.safe if s.name in chain.scored else action
        for s, action in zip(chain.outputs, safe, strict=True)
    ]
    values = np.tile(np.hstack(actions, dtype=np.float64), (structure.size, 1))
    return FloatController(chain, Policy(structure, values))


def with_scaled_scores(controller: FloatController, bits: int = 0) -> FloatController:
    """The same decisions, from scores that fill ±2^bits and never pass it.

    Only the order of scores matters, so a learner leaves them at any size. A clamp would make them
    tie. A power of two rounds nothing, so doing this twice changes nothing.
    """
    values = controller.policy.values.copy()
    for columns in controller.chain.score_columns:
        share, power = math.frexp(np.abs(values[:, columns]).max())
        values[:, columns] = np.ldexp(values[:, columns], bits + (share == 0.5) - power)
    return controller.with_values(values) if controller.chain.scored else controller


def decisions(chain: Chain, actions: Matrix) -> Matrix:
    """Rows of unclamped actions as they take effect: clamped, or 1 for the score that wins and 0
    for the others."""
    decided = np.clip(actions, -1.0, 1.0)
    for columns in chain.score_columns:
        scores = actions[..., columns]
        decided[..., columns] = np.eye(scores.shape[-1])[scores.argmax(axis=-1)]
    return decided
