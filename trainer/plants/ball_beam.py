"""The ball and beam (Sagha et al., eq. 20). The action is the angle that a servo tilts it to."""

import math
from collections.abc import Mapping

from inkloop.base.records import Record, parse_options
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import FAILED, RUNNING, CompiledKernel, Kernel, Pointer
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.plants.regulation import PHYSICS, begin, reward

ROLLING, GRAVITY, PERIOD, HORIZON = 0.7143, 9.81, 0.02, 200
MAX_POSITION, MAX_VELOCITY, MAX_TILT, NOMINAL = 1.25, 2.0, 0.3, 1.0
STIFFNESS, DAMPING, MAX_SERVO = 400.0, 40.0, 50.0
POSITION, VELOCITY, TILT, TILT_RATE = range(PHYSICS, PHYSICS + 4)


@CompiledKernel
def _reset(data: Pointer, state: Pointer, start: Pointer, out: Pointer) -> int:
    out[0] = state[POSITION] = begin(state, start[0], NOMINAL)
    out[1] = state[VELOCITY] = 0.0 if math.isnan(start[0]) else start[1]
    return RUNNING


@CompiledKernel
def _step(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
    """The servo's u is held for the step, so the beam moves exactly; the ball by Runge-Kutta."""
    r, v, tilt, rate = state[POSITION], state[VELOCITY], state[TILT], state[TILT_RATE]
    wanted, half = min(max(action[0], -MAX_TILT), MAX_TILT), PERIOD / 2
    u = min(max(STIFFNESS * (wanted - tilt) - DAMPING * rate, -MAX_SERVO), MAX_SERVO)
    midway = GRAVITY * math.sin(tilt + half * (rate + u * half / 2))
    state[TILT], state[TILT_RATE] = tilt + PERIOD * (rate + u * half), rate + u * PERIOD
    a1 = ROLLING * (r * rate**2 - GRAVITY * math.sin(tilt))
    a2 = ROLLING * ((r + half * v) * (rate + u * half) ** 2 - midway)
    a3 = ROLLING * ((r + half * (v + half * a1)) * (rate + u * half) ** 2 - midway)
    last = r + PERIOD * (v + half * a2)
    a4 = ROLLING * (last * state[TILT_RATE] ** 2 - GRAVITY * math.sin(state[TILT]))
    out[0] = state[POSITION] = r + PERIOD * (v + PERIOD / 6 * (a1 + a2 + a3))
    out[1] = state[VELOCITY] = v + PERIOD / 6 * (a1 + 2 * (a2 + a3) + a4)
    failed = abs(out[0]) > MAX_POSITION
    out[2] = reward(state, out[0], HORIZON, failed)
    return FAILED if failed else RUNNING


def ball_beam(name: str, options: Mapping[str, object]) -> Plant:
    """Bring the ball from rest to the middle of a level beam, without losing it off an end."""
    parse_options(Record, options, "ball-beam")
    return Plant(
        name=name,
        inputs=(
            Signal(name="position", unit="m", low=-MAX_POSITION, high=MAX_POSITION),
            Signal(name="velocity", unit="m/s", low=-MAX_VELOCITY, high=MAX_VELOCITY),
        ),
        outputs=(Signal(name="tilt", unit="rad", low=-MAX_TILT, high=MAX_TILT),),
        reset=Kernel(_reset),
        step=Kernel(_step, memory=PHYSICS + 4),
        horizon=HORIZON,
        period=PERIOD,
        task="hold",
        start_size=2,
        nominal_start=(NOMINAL, 0.0),
    )
