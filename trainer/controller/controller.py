"""A learned controller: a signal chain around a policy, in floating point."""

from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.chain import Chain, normalise
from inkloop.trainer.controller.structure import Structure


@dataclass(frozen=True, eq=False)
class Policy:
    """Maps features in [-1, 1] to actions, clamped to [-1, 1].

    `values` has a row for each knot or singleton and a column for each output. They may lie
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


def idle_controller(chain: Chain, structure: Structure) -> FloatController:
    """The controller that leaves the plant alone: every output stays at its safe value."""
    safe = normalise(chain.outputs, np.array([[signal.safe for signal in chain.outputs]]))
    return FloatController(chain, Policy(structure, safe.repeat(structure.size, axis=0)))
