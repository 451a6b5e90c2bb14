"""A critic: how much better than expected each explored step turned out."""

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.trainer.kernel import TIMED_OUT, compiled
from inkloop.trainer.learners.symmetry import Mirror
from inkloop.trainer.rollout import Trace

TILINGS, TILES, AXES = 16, 4096, 4
COARSEST, FINEST = 1.0, 12.0
"""Tiles to a unit of a feature."""
RATE, SWEEPS = 0.3, 2
TRACE = 0.035
"""The share of the horizon over which real rewards, not the critic, judge a step: 1/(1 − λ)."""


class Critic:
    """Tile coding: each tiling is a turned grid of its own pitch, over at most four axes."""

    def __init__(
        self, count: int, horizon: int, mirror: Mirror | None, rng: np.random.Generator
    ) -> None:
        self._mirror, self._rng = mirror, rng
        self._discount = min(max(1 - 1 / horizon, 0.9), 0.998)
        self._decay = min(max(1 - 1 / (TRACE * horizon), 0.8), 0.98)
        turns = np.linalg.qr(rng.standard_normal((TILINGS, count, count)))[0][:, :AXES]
        self._grids = turns * np.geomspace(COARSEST, FINEST, TILINGS)[:, None, None]
        self._offsets = 100 + rng.random(self._grids.shape[:2])
        self._weights: Vector | None = None

    def advantages(self, seen: Trace) -> Vector:
        """Learn from a trace, and return its λ-return advantages, standardised and clipped."""
        ends = np.cumsum(seen.outcomes.steps) - 1
        states = np.ascontiguousarray(seen.watched[:, : self._grids.shape[2]])
        if self._mirror is not None:
            side = states[:, np.flatnonzero(self._mirror.features < 0)[-1:]]
            states = np.where(side < 0, states * self._mirror.features, states)
        if self._weights is None:
            horizon = min(1 / (1 - self._discount), seen.outcomes.steps.mean())
            self._weights = np.full(TILINGS * TILES, seen.rewards.mean() * horizon / TILINGS)
        # An episode that was only cut short is taken to stay in its last state.
        following = np.arange(1, len(states) + 1)
        following[ends] = np.where(seen.outcomes.status == TIMED_OUT, ends, -1)
        tiles, gains = np.empty((len(states), TILINGS), np.int64), np.empty(len(following))
        _learn(
            states,
            self._grids,
            self._offsets,
            tiles,
            self._weights,
            np.ascontiguousarray(seen.rewards),
            following,
            (self._discount, self._decay, RATE),
            self._rng.permutation(len(following)),
            np.empty(len(states)),
            gains,
        )
        return np.asarray(np.clip((gains - gains.mean()) / (gains.std() or 1.0), -3, 3))


@compiled
def _learn(
    states: Matrix,
    grids: Matrix,
    offsets: Matrix,
    tiles: Integers,
    weights: Vector,
    rewards: Vector,
    following: Integers,
    rates: tuple[float, float, float],
    order: Integers,
    values: Vector,
    gains: Vector,
) -> None:
    discount, decay, rate = rates
    tilings = len(grids)
    for row in range(len(states)):
        for tiling in range(tilings):
            key = 0
            for axis in range(grids.shape[1]):
                place = offsets[tiling, axis]
                for i in range(states.shape[1]):
                    place += grids[tiling, axis, i] * states[row, i]
                key = key * 23 + int(place)
            tiles[row, tiling] = tiling * TILES + (key & (TILES - 1))
    for sweep in range(SWEEPS + 1):
        for row in range(len(states)):
            value = 0.0
            for tiling in range(tilings):
                value += weights[tiles[row, tiling]]
            values[row] = value
        for row in range(len(rewards) - 1, -1, -1):
            after, ahead = following[row], 0.0
            if after >= 0:
                ahead = values[after] + (decay * gains[after] if after > row else 0.0)
            gains[row] = rewards[row] + discount * ahead - values[row]
        if sweep < SWEEPS:
            for row in order:
                error = values[row] + gains[row]
                for tiling in range(tilings):
                    error -= weights[tiles[row, tiling]]
                for tiling in range(tilings):
                    weights[tiles[row, tiling]] += rate / tilings * error
