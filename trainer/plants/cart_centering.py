"""A cart on a frictionless track, to be brought to rest at the centre in the least time."""

import math
from collections.abc import Mapping

from inkloop.base.records import Record, parse_options
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import (
    RESERVED,
    RUNNING,
    SUCCEEDED,
    CompiledKernel,
    Kernel,
    Pointer,
    uniform,
)
from inkloop.trainer.plants.plant import Plant

MASS, MAX_FORCE, PERIOD = 2.0, 1.0, 0.02
START, GOAL = 0.75, 0.1
POSITION, VELOCITY, MISS = range(RESERVED, RESERVED + 3)


@CompiledKernel
def _reset(data: Pointer, state: Pointer, start: Pointer, out: Pointer) -> int:
    drawn = math.isnan(start[0])
    out[0] = state[POSITION] = uniform(state, -START, START) if drawn else start[0]
    out[1] = state[VELOCITY] = uniform(state, -START, START) if drawn else start[1]
    state[MISS] = max(math.sqrt(out[0] ** 2 + out[1] ** 2), GOAL)
    return RUNNING


@CompiledKernel
def _step(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
    """One Euler step. The miss is the distance from the origin of (position, velocity)."""
    force = min(max(action[0], -MAX_FORCE), MAX_FORCE)
    position = state[POSITION] + PERIOD * state[VELOCITY]
    velocity = state[VELOCITY] + PERIOD / MASS * force
    miss = max(math.sqrt(position**2 + velocity**2), GOAL)
    out[0], out[1], out[2] = position, velocity, (state[MISS] - miss) * (1 / PERIOD) - 1.0
    state[POSITION], state[VELOCITY], state[MISS] = position, velocity, miss
    return SUCCEEDED if miss == GOAL else RUNNING


def cart_centering(name: str, options: Mapping[str, object]) -> Plant:
    """Each step costs 1 and earns the rate at which the miss shrinks.

    The earnings of every successful path from one start are equal, so the quickest wins.
    """
    parse_options(Record, options, "cart-centering")
    return Plant(
        name=name,
        inputs=(
            Signal(name="position", unit="m", low=-1.5, high=1.5),
            Signal(name="velocity", unit="m/s", low=-1.0, high=1.0),
        ),
        outputs=(Signal(name="force", unit="N", low=-MAX_FORCE, high=MAX_FORCE),),
        reset=Kernel(_reset),
        step=Kernel(_step, memory=MISS + 1),
        horizon=500,
        period=PERIOD,
        task="reach",
        start_size=2,
    )
