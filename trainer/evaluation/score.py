"""What a set of episodes says about a controller."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.base.progress import Progress, Status, quiet
from inkloop.base.seeds import VERDICT_SEED
from inkloop.trainer.kernel import Kernel
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import Outcomes, run

GOAL_SUCCESS, HELD_SUCCESS = 0.9, 0.98
"""The share of episodes that must succeed: on a built-in plant, and on a described one."""
FEWEST_EPISODES, FEWEST_HELD = 20, 50
"""Scoring never stops for want of steps before the first, nor at all before the second if the plant
is described: with fewer, even no failure would not show 98%."""


@dataclass(frozen=True)
class Score:
    episodes: int
    steps: int
    """In all the episodes together."""
    return_mean: float
    return_interval: tuple[float, float] | None
    """95% confidence for the mean; a single episode gives none."""
    success_rate: float | None
    goal_met: bool | None
    """None if the plant declares no goal."""


def score_of(plant: Plant, outcomes: Outcomes) -> Score:
    returns, success = outcomes.returns, outcomes.success_rate(plant)
    mean, half = float(returns.mean()), margin(returns)
    goals = (
        [] if success is None else [success >= (HELD_SUCCESS if plant.problem else GOAL_SUCCESS)]
    )
    goals += [] if plant.goal_return is None else [mean >= plant.goal_return]
    return Score(
        episodes=len(returns),
        steps=int(outcomes.steps.sum()),
        return_mean=mean,
        return_interval=(mean - half, mean + half) if math.isfinite(half) else None,
        success_rate=success,
        goal_met=all(goals) if goals else None,
    )


def score_until(
    plant: Plant,
    controllers: Sequence[Kernel],
    episodes: int,
    steps: float = math.inf,
    deadline: float = math.inf,
    progress: Progress = quiet,
    seed: int = VERDICT_SEED,
) -> list[Outcomes]:
    """Run each controller on the same new starts, in rounds, until there are enough episodes,
    the steps are spent, or another round would pass the deadline."""
    rounds: list[list[Outcomes]] = []
    seeds, size = range(seed, seed + episodes), 100 if plant.compiled else 2
    size = min(size, FEWEST_HELD) if plant.problem else size
    for first in range(0, episodes, size):
        progress(Status("scoring the integer program", first / episodes))
        before = time.monotonic()
        rounds.append([run(plant, each, seeds[first : first + size]) for each in controllers])
        steps -= sum(int(outcomes.steps.sum()) for outcomes in rounds[-1])
        enough = steps < 0 and first + size >= FEWEST_EPISODES
        if plant.problem and first + size < FEWEST_HELD:
            continue
        if enough or 2 * time.monotonic() - before > deadline:
            break
    return [
        Outcomes(np.concatenate([part.table for part in parts]))
        for parts in zip(*rounds, strict=True)
    ]


def margin(sample: Vector) -> float:
    """Half the width of Student's 95% interval for the sample's mean."""
    from scipy.special import stdtrit

    if len(sample) < 2:
        return math.inf
    return float(stdtrit(len(sample) - 1, 0.975) * np.std(sample, ddof=1) / len(sample) ** 0.5)
