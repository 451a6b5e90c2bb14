"""What a description says of one input, as the guard's design needs it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inkloop.base.arrays import Integers, Vector
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.guard.healthy import Runs, coarseness
from inkloop.trainer.guard.monitor import BEND, Term
from inkloop.trainer.guard.saturation import Saturation, run_lengths
from inkloop.trainer.rigs.features import dead_time
from inkloop.trainer.rigs.linear import response_time, step_sizes
from inkloop.trainer.rigs.plant import largest_load
from inkloop.trainer.rigs.problem import ControlProblem
from inkloop.trainer.rigs.schema import Sensor

CLEAR = 16
"""A movement of this many of a sensor's steps cannot be taken for noise."""
LEAST_EFFECT = 0.03
"""Of the strongest output's. A smaller coupling is left to the allowance."""


@dataclass(frozen=True, eq=False)
class Sensed:
    """Times are in the controller's decisions."""

    problem: ControlProblem
    chain: Chain
    input: int
    saturations: tuple[Saturation, ...]
    """Of every input."""

    @property
    def signal(self) -> Signal:
        return self.chain.inputs[self.input]

    @property
    def sensor(self) -> Sensor:
        return self.problem.rig.inputs[self.signal.name]

    @cached_property
    def step(self) -> float:
        """The smallest change that stands out from its noise, in its unit."""
        return max(coarseness(self.sensor), 2 * self.sensor.noise)

    @cached_property
    def harm(self) -> float:
        """How far it may be wrong before that does harm."""
        watched = next(s for s in self.problem.simulator.watched if s.name == self.signal.name)
        first, last = watched.targets if watched.weight else (watched.start, watched.start)
        room = min(first - watched.bounds[0], watched.bounds[1] - last, self.signal.half_width)
        return max(room, CLEAR * self.step)

    @cached_property
    def quick(self) -> float:
        """How long half of the drive takes to move it clearly."""
        return self._time_to_move(CLEAR * self.step)

    @cached_property
    def horizon(self) -> float:
        """How long a fault may take to show. A healthy load lasts for longer than this."""
        late = min(3 * dead_time(self.problem.rig), self.problem.settle) / self.chain.interval
        return max(self._time_to_move(self.harm), late)

    @cached_property
    def leeway(self) -> float:
        """How long half of the drive takes to do harm."""
        return self._time_to_move(self.harm, 5.0)

    @cached_property
    def outputs(self) -> list[int]:
        """Those that move it, the strongest first."""
        problem = self.problem
        moved = step_sizes(problem.rig, problem.point.system, self.signal.name, problem.settle)
        order = np.argsort(-moved, kind="stable")[: len(moved) * bool(moved.max() > self.step)]
        return [int(o) for o in order if moved[o] >= LEAST_EFFECT * moved.max()]

    @cached_property
    def weights(self) -> Vector:
        """Of a count of each output, as a share of its range. A one-sided drive is positive."""
        ends = [np.array(s.count_range) - s.to_counts(s.safe) for s in self.chain.outputs]
        return np.array([math.copysign(1 / np.ptp(each), each.sum()) for each in ends])

    @cached_property
    def loads(self) -> Vector:
        """Each output's, as a share of its range."""
        return np.array(
            [largest_load(a) / np.ptp(a.range) for a in self.problem.rig.outputs.values()]
        )

    @property
    def load(self) -> float:
        """The strongest output's."""
        return float(self.loads[self.outputs[0]])

    @cached_property
    def growth(self) -> float:
        """Of the plant's least stable mode, over a settling time."""
        return self.problem.point.system.growth * self.problem.settle

    def ages(self, runs: Runs) -> Integers:
        """The samples since the run began, or since the reading left the end of its range."""
        pinned = self.saturations[self.input].pins(self.signal, runs.steady[:, self.input])
        return np.minimum(runs.ages, np.maximum(run_lengths(~pinned) - 1, 0))

    def per_step(self, terms: tuple[Term, ...]) -> Vector:
        """The drive that one of its steps stands for, in its level and in each difference."""
        own = [term for term in terms if term.input == self.input]
        gains = np.bincount([t.order for t in own], [abs(t.gain) for t in own], BEND + 1)
        return np.asarray(gains * self.step / abs(self.signal.resolution))

    def _time_to_move(self, distance: float, settles: float = 0.5) -> float:
        rig, settle = self.problem.rig, self.problem.settle
        seconds = response_time(rig, self.problem.point.system, self.signal.name, distance)
        seconds = min(max(seconds + dead_time(rig), settle / 50), settle * settles)
        return max(seconds / self.chain.interval, 3.0)
