"""The two-wheeled balancing robot (Sagha et al., eq. 21). Its place on the floor is ignored."""

import math
from collections.abc import Mapping

from inkloop.base.records import Record, parse_options
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import FAILED, RUNNING, CompiledKernel, Kernel, Pointer, compiled
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.plants.regulation import PHYSICS, begin, reward

RADIUS, LENGTH, INERTIA, GRAVITY, BODY, WHEEL = 0.106, 0.4, 1.12, 9.8, 21.0, 0.42
PERIOD, HORIZON = 0.005, 100
MAX_ANGLE, MAX_RATE, MAX_TORQUE, NOMINAL = 0.2, 4.0, 15.0, 0.05
ANGLE, RATE = PHYSICS, PHYSICS + 1


@compiled
def _acceleration(angle: float, rate: float, torque: float) -> float:
    """Eq. 21 with the floor's acceleration eliminated, and the same torque on both wheels."""
    sin, mass = math.sin(angle), 3 * (WHEEL + BODY)
    coupling, whirl = BODY * LENGTH * math.cos(angle), BODY * LENGTH * rate * rate * sin
    along = -2 * torque / RADIUS - whirl
    about = whirl * LENGTH * math.cos(angle) + BODY * GRAVITY * LENGTH * sin - 2 * torque
    return (about + coupling * along / mass) / (BODY * LENGTH**2 + INERTIA - coupling**2 / mass)


@CompiledKernel
def _reset(data: Pointer, state: Pointer, start: Pointer, out: Pointer) -> int:
    out[0] = state[ANGLE] = begin(state, start[0], NOMINAL)
    out[1] = state[RATE] = 0.0 if math.isnan(start[0]) else start[1]
    return RUNNING


@CompiledKernel
def _step(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
    """One Runge-Kutta step."""
    angle, rate, half = state[ANGLE], state[RATE], PERIOD / 2
    torque = min(max(action[0], -MAX_TORQUE), MAX_TORQUE)
    a1 = _acceleration(angle, rate, torque)
    a2 = _acceleration(angle + half * rate, rate + half * a1, torque)
    a3 = _acceleration(angle + half * (rate + half * a1), rate + half * a2, torque)
    a4 = _acceleration(angle + PERIOD * (rate + half * a2), rate + PERIOD * a3, torque)
    out[0] = state[ANGLE] = angle + PERIOD * (rate + PERIOD / 6 * (a1 + a2 + a3))
    out[1] = state[RATE] = rate + PERIOD / 6 * (a1 + 2 * (a2 + a3) + a4)
    failed = abs(out[0]) > MAX_ANGLE
    out[2] = reward(state, out[0], HORIZON, failed)
    return FAILED if failed else RUNNING


def balancer(name: str, options: Mapping[str, object]) -> Plant:
    """Bring the robot upright from a lean, without leaving the range of its angle."""
    parse_options(Record, options, "balancer")
    return Plant(
        name=name,
        inputs=(
            Signal(name="angle", unit="rad", low=-MAX_ANGLE, high=MAX_ANGLE),
            Signal(name="rate", unit="rad/s", low=-MAX_RATE, high=MAX_RATE),
        ),
        outputs=(Signal(name="torque", unit="N m", low=-MAX_TORQUE, high=MAX_TORQUE),),
        reset=Kernel(_reset),
        step=Kernel(_step, memory=PHYSICS + 2),
        horizon=HORIZON,
        period=PERIOD,
        task="hold",
        start_size=2,
        nominal_start=(NOMINAL, 0.0),
    )
