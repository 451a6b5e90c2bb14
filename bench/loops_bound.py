"""How little set-point error the drive's limits allow, whatever the controller.

A linear program finds the best drive for each step, with a perfect model and no noise. No feedback
is involved, so nothing is said about loads: the floor takes the PID's error for those.
"""

from dataclasses import dataclass, replace

import numpy as np
from loops_judge import LOAD_STEPS, SCENARIO
from loops_plant import INTEGRATOR, LOAD_SHARE, Array, Loop
from loops_sampled import sampled
from loops_trial import rival_alone
from scipy.linalg import toeplitz
from scipy.optimize import linprog

SAMPLES = 150
"""In a settling time, at most."""


@dataclass(frozen=True)
class Floor:
    name: str
    ratio: float | None
    """Over the PID's error. None if the plant is unstable or the solver failed."""


def floor(loop: Loop) -> Floor:
    if loop.kind == "unstable":
        return Floor(loop.name, None)
    pid, period = rival_alone(loop).pid, max(loop.period, loop.settling / SAMPLES)
    response = _pulse_response(replace(loop, period=period))
    drive, before, total = loop.drive, loop.sensor.rest, 0.0
    for place, load in SCENARIO[~LOAD_STEPS]:
        target = loop.set_points[0] + place * loop.span
        holding = 0 if INTEGRATOR in loop.poles else (before - loop.sensor.rest) / loop.gain
        room = (np.array(drive.range) - drive.rest - holding) / drive.width + load * LOAD_SHARE
        step, before = target - before, target
        # A coarser period counts half a sample more of the step.
        samples = _least_error(response * drive.width / step, room) - (1 - loop.period / period) / 2
        total += samples * period * abs(step)
    return Floor(loop.name, None if np.isnan(total) else (total + pid.load_iae) / pid.iae)


def _pulse_response(loop: Loop) -> Array:
    plant, values = sampled(loop), []
    state = np.zeros(len(plant.phi))
    for k in range(int(loop.settling / loop.period) + 5):
        values.append(plant.c_true @ state)
        state = plant.phi @ state + plant.gamma[:, [0, 2]] @ [
            k == plant.delay,
            k == plant.delay + 1,
        ]
    return np.array(values)


def _least_error(response: Array, room: Array) -> float:
    """The least sum of absolute errors after a unit step, with each drive within `room`."""
    count = len(response)
    result = linprog(
        np.r_[np.zeros(count), np.ones(2 * count)],
        A_eq=np.hstack([toeplitz(response, np.zeros(count)), np.eye(count), -np.eye(count)]),
        b_eq=np.ones(count),
        bounds=[tuple(room)] * count + [(0, None)] * 2 * count,
        method="highs-ipm",
    )
    return result.fun if result.success else np.nan
