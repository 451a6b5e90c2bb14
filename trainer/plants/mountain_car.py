"""An underpowered car in a valley: Gymnasium's MountainCar-v0, compiled."""

import math
from collections.abc import Mapping

import numpy as np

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

LEFT, RIGHT, GOAL, MAX_VELOCITY = -1.2, 0.6, 0.5, 0.07
FORCE, GRAVITY = 0.001, 0.0025
POSITION, VELOCITY = RESERVED, RESERVED + 1


@CompiledKernel
def _reset(data: Pointer, state: Pointer, start: Pointer, out: Pointer) -> int:
    drawn = math.isnan(start[0])
    state[POSITION] = uniform(state, -0.6, -0.4) if drawn else start[0]
    state[VELOCITY] = 0.0 if drawn else start[1]
    out[0], out[1] = np.float32(state[POSITION]), np.float32(state[VELOCITY])
    return RUNNING


@CompiledKernel
def _step(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
    """As in Gymnasium, the state is kept in doubles and observed in 32-bit floats."""
    push = min(max(np.rint(action[0]), 0.0), 2.0) - 1.0
    velocity = state[VELOCITY] + (push * FORCE - math.cos(3.0 * state[POSITION]) * GRAVITY)
    velocity = min(max(velocity, -MAX_VELOCITY), MAX_VELOCITY)
    position = min(max(state[POSITION] + velocity, LEFT), RIGHT)
    if position == LEFT and velocity < 0.0:
        velocity = 0.0
    state[POSITION], state[VELOCITY] = position, velocity
    out[0], out[1], out[2] = np.float32(position), np.float32(velocity), -1.0
    return SUCCEEDED if position >= GOAL and velocity >= 0.0 else RUNNING


def mountain_car(name: str, options: Mapping[str, object]) -> Plant:
    """Push 0 is left, 1 is none and 2 is right. Each step costs 1 until the flag is reached."""
    parse_options(Record, options, "mountain-car")
    return Plant(
        name=name,
        inputs=(
            Signal(name="position", low=LEFT, high=RIGHT),
            Signal(name="velocity", low=-MAX_VELOCITY, high=MAX_VELOCITY),
        ),
        outputs=(Signal(name="push", low=0, high=2, discrete=True, safe_at=1),),
        reset=Kernel(_reset),
        step=Kernel(_step, memory=RESERVED + 2),
        horizon=200,
        task="reach",
        start_size=2,
    )
