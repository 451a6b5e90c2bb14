"""Gymnasium's Pendulum-v1 as a compiled plant, and the referee of a race on it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import (
    RESERVED,
    RUNNING,
    CompiledKernel,
    Kernel,
    Pointer,
    python_controller,
    uniform,
)
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import trace

NAME, HORIZON, PERIOD, MAX_RATE, MAX_TORQUE = "Pendulum-v1", 200, 0.05, 8.0, 2.0
RESETS = range(10_000, 10_100)
THRESHOLD, SLACK = -200.0, 5.0
"""A policy goes on to Gymnasium if the copy scores it within the slack of the threshold."""
ANGLE, RATE = RESERVED, RESERVED + 1

Act = Callable[[NDArray[np.float32]], Matrix]
"""A policy without memory: rows of observations to rows of torques."""


@register_jitable  # type: ignore[untyped-decorator]
def advance(angle: Any, rate: Any, torque: Any) -> tuple[Any, Any, Any]:
    """The next angle and rate, and the reward, of one pendulum or of an array of them."""
    torque = np.minimum(np.maximum(torque, -MAX_TORQUE), MAX_TORQUE)
    lean = angle - math.tau * np.floor(angle / math.tau + 0.5)
    reward = -(lean * lean + 0.1 * rate * rate + 0.001 * torque * torque)
    rate = rate + PERIOD * (15.0 * np.sin(angle) + 3.0 * torque)
    rate = np.minimum(np.maximum(rate, -MAX_RATE), MAX_RATE)
    return angle + PERIOD * rate, rate, reward


@CompiledKernel
def _reset(data: Pointer, state: Pointer, start: Pointer, out: Pointer) -> int:
    drawn = math.isnan(start[0])
    state[ANGLE] = uniform(state, -math.pi, math.pi) if drawn else start[0]
    state[RATE] = uniform(state, -1.0, 1.0) if drawn else start[1]
    out[0], out[1], out[2] = math.cos(state[ANGLE]), math.sin(state[ANGLE]), state[RATE]
    return RUNNING


@CompiledKernel
def _step(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
    state[ANGLE], state[RATE], out[3] = advance(state[ANGLE], state[RATE], action[0])
    out[0], out[1], out[2] = math.cos(state[ANGLE]), math.sin(state[ANGLE]), state[RATE]
    return RUNNING


def swing_up() -> Plant:
    """Declares what `gym:Pendulum-v1` declares, and no more."""
    return Plant(
        name="swing_up",
        inputs=(
            Signal(name="cosine", low=-1.0, high=1.0),
            Signal(name="sine", low=-1.0, high=1.0),
            Signal(name="rate", low=-MAX_RATE, high=MAX_RATE),
        ),
        outputs=(Signal(name="torque", low=-MAX_TORQUE, high=MAX_TORQUE),),
        reset=Kernel(_reset),
        step=Kernel(_step, memory=RESERVED + 2),
        horizon=HORIZON,
        period=PERIOD,
        start_size=2,
        loose=True,
    )


class Referee:
    """Scores a policy in Gymnasium, after a quick screen in the copy from the same starts."""

    def __init__(self) -> None:
        import gymnasium

        self._envs: Any = gymnasium.make_vec(NAME, len(RESETS), vectorization_mode="sync")
        self._starts = self._read_starts()

    def _read_starts(self) -> Matrix:
        self._envs.reset(seed=list(RESETS))
        return np.array([env.unwrapped.state for env in self._envs.envs])

    def passing_score(self, act: Act) -> float | None:
        if not self._promising(act):
            return None
        (seen, _), score = self._envs.reset(seed=list(RESETS)), 0.0
        for _ in range(HORIZON):
            seen, rewards, *_ = self._envs.step(act(seen))
            score += float(rewards.mean())
        return score if score >= THRESHOLD else None

    def _promising(self, act: Act) -> bool:
        (angle, rate), score = self._starts.T, 0.0
        for _ in range(HORIZON):
            seen = np.column_stack([np.cos(angle), np.sin(angle), rate]).astype(np.float32)
            angle, rate, rewards = advance(angle, rate, act(seen)[:, 0])
            score += rewards.mean()
            # No reward is positive, so there is no way back.
            if score < THRESHOLD - SLACK:
                return False
        return True

    def copy_error(self) -> float:
        """The most that a reading or a reward of the compiled plant differs from Gymnasium's.

        The torques are random, pump the swing up to its speed limit, and pass their own limit.
        """
        rng = np.random.default_rng(0)
        pump = python_controller(lambda x: [rng.normal(0.5 * x[2], 1.5)], 3, lambda: None)
        ours = trace(swing_up(), pump, RESETS, starts=self._starts)
        rows = np.column_stack([ours.actions, ours.next_readings, ours.rewards])
        self._envs.reset(seed=list(RESETS))
        errors = []
        for step in rows.reshape(len(RESETS), HORIZON, -1).swapaxes(0, 1):
            seen, rewards, *_ = self._envs.step(step[:, :1])
            errors.append(np.abs(np.column_stack([seen, rewards]) - step[:, 1:]))
        return float(np.max(errors))
