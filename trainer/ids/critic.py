"""The reward-penalty plane (Sagha et al., section 4).

The paper has two inputs and one plane. With more there is a plane for each pair of inputs, and a
state's value is their mean.
"""

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.ids.basis import locate
from inkloop.trainer.ids.ink import drop
from inkloop.trainer.kernel import Pointer, compiled

CELLS = 41
REWARD, PENALTY = 1.0, -0.5
"""The values of the two areas, and the bounds of the play area between them."""


def blank_critic(inputs: int) -> Matrix:
    return np.zeros((max(inputs * (inputs - 1) // 2, 1), CELLS, CELLS))


@compiled
def value(critic: Matrix, x: Pointer, inputs: int) -> float:
    """The planes' mean at the features x, interpolated between cells."""
    total, plane = 0.0, 0
    for i in range(max(inputs - 1, 1)):
        a, s = locate(x[i], CELLS)
        for j in range(min(i + 1, inputs - 1), inputs):
            b, t = locate(x[j], CELLS)
            total += (1 - s) * ((1 - t) * critic[plane, a, b] + t * critic[plane, a, b + 1])
            total += s * ((1 - t) * critic[plane, a + 1, b] + t * critic[plane, a + 1, b + 1])
            plane += 1
    return total / plane


@compiled
def criticise(
    critic: Matrix,
    x: Pointer,
    inputs: int,
    change: float,
    width: float,
    bounded: bool,
    across: Vector,
    up: Vector,
) -> None:
    """Eq. 14: move the value of x and of its neighbours."""
    low, high = (PENALTY, REWARD) if bounded else (-np.inf, np.inf)
    plane = 0
    for i in range(max(inputs - 1, 1)):
        first, end = drop(x[i], width, across)
        for j in range(min(i + 1, inputs - 1), inputs):
            bottom, top = drop(x[j], width, up)
            for a in range(first, end):
                strength = change * across[a]
                for b in range(bottom, top):
                    critic[plane, a, b] = min(
                        max(critic[plane, a, b] + strength * up[b], low), high
                    )
            plane += 1
