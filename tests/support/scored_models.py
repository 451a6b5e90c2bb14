"""A plant whose actions have no order, and controllers that give each level a score."""

import numpy as np

from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import RESERVED, RUNNING, CompiledKernel, Kernel, uniform
from inkloop.trainer.plants.plant import Plant

STRIDE, HORIZON = 0.1, 25
COMPASS = ((-1, 0), (0, 1), (1, 0), (0, -1), (0, 0))
PLACE = Signal(name="x", low=-1, high=1), Signal(name="y", low=-1, high=1)


@CompiledKernel
def _reset(data, state, start, out):
    for i in range(2):
        out[i] = state[RESERVED + i] = uniform(state, -1.0, 1.0)
    return RUNNING


@CompiledKernel
def _step(data, state, action, out):
    for i in range(2):
        moved = state[RESERVED + i] + data[2 * int(action[0]) + i]
        out[i] = state[RESERVED + i] = min(max(moved, -1.0), 1.0)
    out[2] = -abs(out[0]) - abs(out[1])
    return RUNNING


def walker(moves=COMPASS):
    """Each action is a stride on a plane, and the distance from the origin is charged."""
    strides = STRIDE * np.ravel(moves)
    return Plant(
        name="walker",
        inputs=PLACE,
        outputs=(Signal(name="move", low=0, high=len(moves) - 1, discrete=True),),
        reset=Kernel(_reset, strides, RESERVED + 2),
        step=Kernel(_step, strides, RESERVED + 2),
        horizon=HORIZON,
    )


def mixed_controller(structure, size=30.0):
    """Columns 0 to 3 score a gear from -1 to 2, 4 is a force, and 5 to 7 score a mode from 5."""
    outputs = (
        Signal(name="gear", low=-1, high=2, discrete=True),
        Signal(name="force", low=-1, high=1),
        Signal(name="mode", low=5, high=7, discrete=True, safe_at=6),
    )
    values = np.random.default_rng(0).uniform(-1, 1, (structure.size, 8))
    values *= [size] * 4 + [1] + [1 / size] * 3
    chain = Chain(inputs=PLACE, outputs=outputs, scored=("gear", "mode"))
    return FloatController(chain, Policy(structure, values))


def mixed_outputs(actions):
    return np.c_[
        actions[:, :4].argmax(axis=1) - 1, actions[:, 4], actions[:, 5:].argmax(axis=1) + 5
    ]
