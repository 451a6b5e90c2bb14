"""Stability margins of a described plant's loop, linearised at the middle set points."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.chain import Chain, normalise
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.controller.regression import evaluate
from inkloop.trainer.evaluation.record import LinearMargins
from inkloop.trainer.feedback.frequency import Complex, Loop
from inkloop.trainer.rigs.problem import ControlProblem

PolicyFunction: TypeAlias = Callable[[Matrix], Matrix]
"""Rows of features to rows of actions, both in [-1, 1]."""
PER_DECADE, MOST_GAIN = 400, 1000.0
SWING = 0.15
"""The change of action over which a slope is measured. Integers are too coarse for much less."""


def float_policy(controller: FloatController) -> PolicyFunction:
    return partial(evaluate, controller.policy)


def linear_margins(
    problem: ControlProblem, chain: Chain, policy: PolicyFunction
) -> LinearMargins | None:
    """None if the plant has no equilibrium there, or a discrete output."""
    held = problem.simulator.tracked and problem.point.found
    if not held or any(signal.discrete for signal in chain.outputs):
        return None
    loop = Loop(problem.rig, problem.point.system, chain.interval, PER_DECADE // len(chain.outputs))
    known = {*problem.rig.inputs, *problem.rig.outputs}
    if not known >= {signal.name for signal in (*chain.inputs, *chain.outputs)}:
        return None
    widths, halves = ([s.half_width for s in side] for side in (chain.features, chain.outputs))
    gains = _slopes(policy, _resting(problem, chain, policy)) * halves / np.array(widths)[:, None]
    filters = np.array([[feature.filter for feature in chain.specs]])
    closed = loop.close(loop.features(chain.specs, filters), gains[None])
    peak = min(float(np.nan_to_num(closed.peak_sensitivity[0], nan=1e9)), 1e9)
    if not closed.stable[0]:
        return LinearMargins(peak)
    opened = 1 / np.diagonal(closed.sensitivity[0], 0, 1, 2).T - 1
    factors, phases, delays = [1 / MOST_GAIN, MOST_GAIN], [math.pi], []
    for response in opened:
        # Below the shift, an integrator's phase is an artefact. At zero frequency it is real.
        real = [*_crossings(response.imag, response, loop)[0].real, *response[[0, -1]].real]
        factors += [-1 / x for x in real if x < -1 / MOST_GAIN]
        values, omegas = _crossings(np.log(np.abs(response) + 1e-300), response, loop)
        lags = np.angle(-values) % (2 * math.pi)
        phases += np.minimum(lags, 2 * math.pi - lags).tolist()
        delays += (lags / omegas).tolist()
    gain = max(x for x in factors if x < 1), min(x for x in factors if x > 1)
    delay = min(delays, default=1e6 * chain.interval)
    steps = int(delay / (chain.period or 1.0))
    return LinearMargins(peak, gain, math.degrees(min(phases)), delay, steps, not delays)


def _crossings(of: Vector, response: Complex, loop: Loop) -> tuple[Complex, Vector]:
    """The response and the frequency wherever `of` changes sign."""
    at = np.flatnonzero(of[:-1] * of[1:] < 0)
    part = of[at] / (of[at] - of[at + 1])
    values = response[at] * (response[at + 1] / response[at]) ** part
    return values, loop.omega[at] + part * np.diff(loop.omega)[at]


def _resting(problem: ControlProblem, chain: Chain, policy: PolicyFunction) -> Vector:
    """The features at the operating point. The integrals hold whatever drive the rest do not."""
    drives = problem.demand(problem.point)
    values = [problem.resting_value(feature, problem.point) for feature in chain.specs]
    point = normalise(chain.features, np.array([values]))[0].clip(-1, 1)
    wanted = normalise(chain.outputs, drives[None])[0].clip(SWING - 0.95, 0.95 - SWING)
    free = [f for f, feature in enumerate(chain.specs) if feature.kind == "integral"]
    trials = np.tile(point, (201, 1))
    for f in free * 3:
        trials[:], trials[:, f] = point, np.linspace(-1, 1, len(trials))
        misses = np.sum((policy(trials) - wanted) ** 2, axis=1) + 1e-6 * trials[:, f] ** 2
        point = trials[misses.argmin()].copy()
    return np.asarray(point)


def _slopes(policy: PolicyFunction, point: Vector) -> Matrix:
    """A row for each feature: a straight line through the actions near the point."""
    slopes = []
    for f in range(len(point)):
        reach = 0.25
        while True:
            rows = np.tile(point, (41, 1))
            rows[:, f] = (point[f] + reach * np.linspace(-1, 1, len(rows))).clip(-1, 1)
            actions = policy(rows)
            if np.abs(actions - actions[20]).max() <= SWING or reach < 2**-11:
                break
            reach /= 1.5
        slopes.append(np.polyfit(rows[:, f] - point[f], actions, 1)[0])
    return np.array(slopes)
