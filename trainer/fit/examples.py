"""Examples to learn from, and holding some back."""

import math
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.base.errors import InkloopError
from inkloop.trainer.controller.chain import Chain, normalise
from inkloop.trainer.controller.controller import Policy
from inkloop.trainer.controller.regression import evaluate

FEWEST_ROWS, HELD_SHARE, MOST_HELD = 10, 0.2, 20_000


@dataclass(frozen=True, eq=False)
class Examples:
    """Features and the actions wanted there, both in [-1, 1], in random order."""

    points: Matrix
    targets: Matrix

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: slice) -> "Examples":
        return Examples(self.points[rows], self.targets[rows])

    def errors(self, policy: Policy) -> Vector:
        """The policy's squared error on each row, as a mean over the outputs."""
        return np.asarray(np.mean((evaluate(policy, self.points) - self.targets) ** 2, axis=1))


def examples_of(chain: Chain, readings: Matrix, actions: Matrix) -> Examples:
    """Scale rows in the user's units. An inner discrete level aims at the middle of its band."""
    targets = np.clip(normalise(chain.outputs, actions), -1.0, 1.0)
    for o, signal in enumerate(chain.outputs):
        if signal.levels:
            targets[np.abs(targets[:, o]) < 1, o] *= 1 - 1 / signal.levels
    return Examples(np.clip(normalise(chain.features, readings), -1.0, 1.0), targets)


def check_rows(rows: int) -> None:
    if rows < FEWEST_ROWS:
        raise InkloopError(f"there are {rows} rows of examples; give at least {FEWEST_ROWS}")


def held_count(rows: int) -> int:
    """How many of so many rows to set aside."""
    return min(math.ceil(HELD_SHARE * rows), MOST_HELD)


def hold_out(rows: int, rng: np.random.Generator) -> tuple[Integers, Integers]:
    """Shuffled rows to learn from, and the rest to report on."""
    order = rng.permutation(rows)
    return order[held_count(rows) :], order[: held_count(rows)]
