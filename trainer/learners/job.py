"""What every learner is given: the plant, the limits, and a place to keep its best result."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.base.progress import Progress, Status, quiet
from inkloop.base.seeds import TRAINING_SEEDS
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.plants.plant import Plant


@dataclass(frozen=True, eq=False)
class Learned:
    """A learner's result. Both dictionaries hold only what JSON can."""

    controller: FloatController
    facts: dict[str, Any] = field(default_factory=dict)
    """Short figures of the run, such as the trials it took."""
    memory: dict[str, Any] = field(default_factory=dict)
    """What the learner needs to resume or to draw, such as its ink."""


@dataclass(eq=False)
class Job:
    """A learner calls `spend` as it goes and `keep` with its best, and stops once `over`.

    Ctrl-C may end it at any moment; what it last kept is then saved.
    """

    plant: Plant
    family: type[Structure]
    rng: np.random.Generator
    max_steps: float = math.inf
    seconds: float = math.inf
    limits: Mapping[str, int] = field(default_factory=dict)
    """Upper bounds on a structure's `counts`."""
    options: Mapping[str, object] = field(default_factory=dict)
    resume: Learned | None = None
    workers: int = 1
    progress: Progress = quiet

    steps: int = 0
    episodes: int = 0
    worker_seconds: float = 0.0
    """CPU time spent in other processes."""
    best: Learned | None = None
    linear: FloatController | None = None
    """The best saturated linear controller, if the learner tuned one on its way."""
    cut_short: bool = False
    """Whether the search wanted more steps or time than it was given."""
    curve: list[tuple[int, float]] = field(default_factory=list)
    """Steps spent and the score, each time that a scored result was kept."""
    began: float = field(default_factory=time.monotonic)

    @property
    def used(self) -> float:
        """The share that is spent of the steps or the time, whichever is further gone."""
        return max(self.steps / self.max_steps, (time.monotonic() - self.began) / self.seconds)

    @property
    def over(self) -> bool:
        return self.used >= 1

    @property
    def has_budget(self) -> bool:
        """Whether steps or seconds were given."""
        return min(self.max_steps, self.seconds) < math.inf

    @contextmanager
    def on(self, plant: Plant) -> Iterator[None]:
        """For a while, spend its budget on other episodes of its plant."""
        own, self.plant = self.plant, plant
        try:
            yield
        finally:
            self.plant = own

    def allows(self, structure: Structure) -> bool:
        return structure.within(self.limits)

    def seeds(self, count: int) -> Integers:
        """Fresh starts for training."""
        return self.rng.integers(*TRAINING_SEEDS, size=count)

    def spend(self, steps: int, episodes: int, stage: str) -> None:
        self.steps += steps
        self.episodes += episodes
        score = self.curve[-1][1] if self.curve else None
        self.progress(Status(stage, min(self.used, 1.0) or None, score))

    def keep(self, learned: Learned, score: float | None = None) -> None:
        self.best = learned
        if score is not None:
            self.curve.append((self.steps, score))
