"""The inverted pendulum on a cart (Sagha et al., eq. 19). The cart's place is ignored."""

import math
from collections.abc import Mapping

from inkloop.base.records import Record, parse_options
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import (
    FAILED,
    RESERVED,
    RUNNING,
    CompiledKernel,
    Kernel,
    Pointer,
    uniform,
)
from inkloop.trainer.plants.plant import Plant

CART, POLE, LENGTH, GRAVITY, PERIOD = 1.0, 0.1, 0.5, 9.8, 0.02
MAX_ANGLE, MAX_RATE, MAX_FORCE = 0.23, 0.98, 25.0
PENALTY_AREA = 0.9
ANGLE, RATE = RESERVED, RESERVED + 1


@CompiledKernel
def _reset(data: Pointer, state: Pointer, start: Pointer, out: Pointer) -> int:
    drawn = math.isnan(start[0])
    out[0] = state[ANGLE] = MAX_ANGLE * uniform(state, -0.5, 0.5) if drawn else start[0]
    out[1] = state[RATE] = MAX_RATE * uniform(state, -0.5, 0.5) if drawn else start[1]
    return RUNNING


@CompiledKernel
def _step(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
    """One Euler step. The paper's cos(x²) is read as cos²(x)."""
    angle, rate, force = state[ANGLE], state[RATE], min(max(action[0], -MAX_FORCE), MAX_FORCE)
    sin, cos = math.sin(angle), math.cos(angle)
    push = (-force - POLE * LENGTH * rate * rate * sin) / (CART + POLE)
    inertia = LENGTH * (4 / 3 - POLE * cos * cos / (CART + POLE))
    out[0] = state[ANGLE] = angle + PERIOD * rate
    out[1] = state[RATE] = rate + PERIOD * (GRAVITY * sin + cos * push) / inertia
    lean, swing = abs(out[0]) / MAX_ANGLE, abs(out[1]) / MAX_RATE
    out[2] = 1.0 - 0.8 * lean - 0.1 * swing * swing - 0.1 * abs(force) / MAX_FORCE
    return FAILED if max(lean, swing) > PENALTY_AREA else RUNNING


def pendulum(name: str, options: Mapping[str, object]) -> Plant:
    """Each step earns 1, less for lean, swing and effort, until the penalty area is entered."""
    parse_options(Record, options, "pendulum")
    return Plant(
        name=name,
        inputs=(
            Signal(name="angle", unit="rad", low=-MAX_ANGLE, high=MAX_ANGLE),
            Signal(name="rate", unit="rad/s", low=-MAX_RATE, high=MAX_RATE),
        ),
        outputs=(Signal(name="force", unit="N", low=-MAX_FORCE, high=MAX_FORCE),),
        reset=Kernel(_reset),
        step=Kernel(_step, memory=RESERVED + 2),
        horizon=200,
        period=PERIOD,
        task="hold",
        start_size=2,
        nominal_start=(0.1, 0.0),
    )
