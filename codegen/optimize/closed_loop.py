"""Whether a cheaper program controls the plant as well as the most faithful one does."""

from contextlib import suppress

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.base.errors import InkloopError
from inkloop.base.seeds import TRAINING_SEEDS
from inkloop.codegen.ir.ops import LOWEST
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.reference import Reference
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import Trace, run, trace

COMPILED_STEPS, PYTHON_STEPS = 2_000_000, 200_000
"""For all the trials together."""
MAX_EPISODES, MAX_HORIZON, SETTLING_EPISODES = 128, 4000, 4
LONGER = 5
"""A compiled plant is given this many horizons to settle."""
RIPPLE = 4 / -LOWEST
"""A wobble or an offset of a few Q15 counts is the faithful program's own rounding."""
SPREAD_SHARE, MEAN_SHARE = 0.025, 1e-4
"""A loss of return below these shares of its deviation and of its size does not show in a score:
the first is a quarter of the standard error of 100 episodes."""


def fewest_steps(plant: Plant) -> int:
    """What it takes to see the faithful program and one other."""
    return 4 * SETTLING_EPISODES * min(plant.horizon, MAX_HORIZON)


class Trials:
    """Every program meets the same starts, drawn from the training seeds."""

    def __init__(
        self, plant: Plant, faithful: Program, rng: np.random.Generator, steps: float
    ) -> None:
        self._plant, self._features = plant, faithful.features
        self._steps = int(min(steps, COMPILED_STEPS if plant.compiled else PYTHON_STEPS))
        self._horizon = min(plant.horizon, MAX_HORIZON)
        episodes = min(max(self._steps // (12 * self._horizon), SETTLING_EPISODES), MAX_EPISODES)
        self._seeds = rng.integers(*TRAINING_SEEDS, size=episodes)
        reference = Reference(faithful)
        usual = self._trace(reference, episodes, self._horizon)
        self._usual = usual.outcomes
        self.visited = usual.watched
        """The features that the faithful program meets."""
        self._settled: dict[int, Matrix] = {}
        # A plant need not stay finite beyond its own horizon.
        with suppress(InkloopError):
            self._settled = self._tails(reference)

    def objection(self, program: Program, allowed_pct: float | None) -> str | None:
        """Why the program will not do, if it will not. `allowed_pct` is a share of the return that
        the user is ready to lose; then it need not settle as finely either."""
        if self._steps < self._usual.steps.sum() + SETTLING_EPISODES * self._horizon:
            return "not tried on the plant"
        try:
            return self._objection(Reference(program), allowed_pct)
        except InkloopError:
            return "breaks the plant"

    def _objection(self, reference: Reference, allowed_pct: float | None) -> str | None:
        if allowed_pct is None and self._restless(reference):
            return "offset or limit cycle"
        outcomes = run(self._plant, reference.kernel, self._seeds, horizon=self._horizon)
        self._steps -= int(outcomes.steps.sum())
        if (outcomes.success_rate(self._plant) or 0) < (self._usual.success_rate(self._plant) or 0):
            return "fails more often"
        usual = self._usual.returns
        share = max(MEAN_SHARE, (allowed_pct or 0) / 100)
        allowed = SPREAD_SHARE * usual.std() + share * np.abs(usual).mean()
        return "lower return" if usual.mean() - outcomes.returns.mean() > allowed else None

    def _restless(self, reference: Reference) -> bool:
        if not self._settled:
            return False
        tails = self._tails(reference)
        if self._settled.keys() - tails.keys():
            return True
        usual, found = (np.vstack([t[e] for e in self._settled]) for t in (self._settled, tails))
        rest = usual.mean(axis=0)
        before, after = (np.sqrt(np.mean((rows - rest) ** 2, axis=0)) for rows in (usual, found))
        return bool(np.any(after > 1.1 * before + RIPPLE))

    def _tails(self, reference: Reference) -> dict[int, Matrix]:
        """The features over the last quarter of each episode that lasts."""
        if self._plant.task == "reach":
            return {}
        horizon = self._horizon * (LONGER if self._plant.compiled else 1)
        steps = self._trace(reference, SETTLING_EPISODES, horizon)
        episodes = enumerate(np.split(steps.watched, np.cumsum(steps.outcomes.steps)[:-1]))
        return {e: rows[3 * horizon // 4 :] for e, rows in episodes if len(rows) == horizon}

    def _trace(self, reference: Reference, episodes: int, horizon: int) -> Trace:
        seeds = self._seeds[:episodes]
        steps = trace(self._plant, reference.kernel, seeds, horizon=horizon, watch=self._features)
        self._steps -= len(steps.watched)
        return steps
