"""What the pictures are drawn from: a model, and what its integer program does on a plant."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.base.seeds import EVAL_SEED
from inkloop.codegen.ir.ops import HIGHEST, LOWEST
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.model import Model
from inkloop.trainer.controller.rules import RuleBase, half_span
from inkloop.trainer.kernel import SUCCEEDED, TIMED_OUT
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import Outcomes, Trace, trace

COMPILED, PYTHON = (12, 20_000), (3, 1_000)
"""How many episodes are watched, and the most steps of each."""
DOTS, PROBES, FLAT = 400, 5, 0.01


@dataclass(frozen=True, eq=False)
class Subject:
    """Features and actions are in [-1, 1] unless a name says otherwise."""

    model: Model
    plant: Plant | None = None
    room: int = 1
    """How many times more panels a picture may have than it has in a report."""

    @cached_property
    def base(self) -> RuleBase:
        return self.model.structure.rules(self.model.controller.policy.values, self.model.chain)

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.model.program)

    @cached_property
    def run(self) -> Trace | None:
        if self.plant is None:
            return None
        episodes, steps = COMPILED if self.plant.compiled else PYTHON
        return trace(
            self.plant,
            self.reference.kernel,
            range(EVAL_SEED, EVAL_SEED + episodes),
            horizon=min(self.plant.horizon, steps),
            watch=len(self.base.inputs),
        )

    @cached_property
    def visited(self) -> Matrix:
        """Features along the episodes, evenly by distance, or a settled loop would be one dot."""
        if self.run is None:
            return np.empty((0, len(self.base.inputs)))
        rows = self.run.watched
        moves = np.linalg.norm(np.diff(rows, axis=0, prepend=rows[:1]), axis=1)
        travelled = np.cumsum(moves.clip(max=0.02))
        return rows[np.unique(np.searchsorted(travelled, np.linspace(0, travelled[-1], DOTS)))]

    @cached_property
    def typical(self) -> Vector:
        """Where a slice holds the features that it does not show."""
        if self.run is None:
            return np.zeros(len(self.base.inputs))
        return np.asarray(np.median(self.run.watched, axis=0))

    @cached_property
    def pairs(self) -> list[tuple[int, ...]]:
        """The features of each slice in which both move the outputs, the most telling first.

        A slice that brings in another feature goes before those that do not.
        """
        count = len(self.base.inputs)
        if count <= 2:
            return [tuple(range(count))]
        swings: dict[tuple[int, ...], list[float]] = {}
        for both in combinations(range(count), 2):
            actions = self.actions(self.grid(both, PROBES)).reshape(PROBES, PROBES, -1)
            swings[both] = sorted(float(np.ptp(actions, axis=axis).mean()) for axis in (0, 1))
        best, *rest = sorted(swings, key=lambda pair: np.dot(swings[pair], [-1, -FLAT]))
        chosen = [best]
        later: list[tuple[int, ...]] = []
        for pair in rest:
            if swings[pair][0] > FLAT * swings[best][1]:
                (later if set(pair) <= set().union(*chosen) else chosen).append(pair)
        return chosen + later

    def grid(self, features: tuple[int, ...], side: int) -> Matrix:
        """Rows that cover these features evenly, the first varying fastest."""
        rows = np.tile(self.typical, (side ** len(features), 1))
        axes = np.meshgrid(*[np.linspace(-1, 1, side)] * len(features))
        rows[:, features] = np.column_stack([axis.ravel() for axis in axes])
        return rows

    def actions(self, features: Matrix) -> Matrix:
        """The integer program's."""
        counts = np.rint(features * -LOWEST).clip(LOWEST, HIGHEST)
        return np.asarray(self.reference.policy(counts) / -LOWEST)

    def output_in_units(self, features: Matrix, output: int) -> Vector:
        """One of the chain's outputs, before its drive."""
        chain, actions = self.model.chain, self.actions(features)
        signal = chain.outputs[output]
        for each in self.base.scored:
            if each.signal == signal:
                return each.level(actions)
        values = signal.centre + half_span(signal) * actions[:, chain.columns[output].start]
        return np.clip(
            np.floor(values + 0.5) if signal.discrete else values, signal.low, signal.high
        )

    def feature_in_units(self, features: Matrix, index: int) -> Vector:
        signal = self.base.inputs[index]
        return signal.centre + signal.half_width * features[:, index]


def failed(plant: Plant, outcomes: Outcomes) -> list[bool]:
    """For each episode, whether `Outcomes.success_rate` counts it against the controller.

    None fails on a plant with no task, nor one that was still running when the watching stopped.
    """
    succeeded = outcomes.status == (SUCCEEDED if plant.task == "reach" else TIMED_OUT)
    unfinished = (outcomes.status == TIMED_OUT) & (outcomes.steps < plant.horizon)
    return [plant.task is not None and not spared for spared in succeeded | unfinished]


def episodes(run: Trace, columns: Matrix) -> list[Matrix]:
    """Any of a trace's arrays, cut into its episodes."""
    return np.split(columns, np.cumsum(run.outcomes.steps)[:-1])
