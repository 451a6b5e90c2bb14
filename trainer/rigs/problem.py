"""A description as a control problem: how fast its loop can be, and so how episodes are timed.

Nothing here depends on the sample rate once that is fast enough. A controller for a slow plant then
decides at only one step in many, and the simulation moves from one decision to the next.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inkloop.base.seeds import TRAINING_SEEDS
from inkloop.trainer.controller.chain import MAX_EVERY, Chain, Feature
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import idle_controller
from inkloop.trainer.evaluation.tracking import stretches
from inkloop.trainer.feedback.frequency import Loop, kept_share
from inkloop.trainer.feedback.law import LinearLaw, Term
from inkloop.trainer.feedback.loop_shaping import Design, shape_loop
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.plants.errors import PlantError
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.features import LEAST_SETTLE, dead_time, rough_settle, signal_chain
from inkloop.trainer.rigs.linear import response_time
from inkloop.trainer.rigs.operating_point import OperatingPoint
from inkloop.trainer.rigs.plant import STRETCHES, Schedule, Simulator
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rigs.simulation import MOST_COST
from inkloop.trainer.rollout import Trace, trace

DECISIONS = 250
"""In a settling time, if the sample rate allows."""
INTERVALS = 0.025, 0.2
"""The least and the most time between decisions, times the loop's bandwidth."""
TRAINING_STRETCH, DEADLINE, JUDGED_STRETCH = 1.5, 3.0, 4.5
"""In settling times."""
PROBES, PROBE_STEPS = 8, 400_000
"""Episodes in which the first design's settling is measured, and the most steps for them."""


@dataclass(frozen=True, eq=False)
class ControlProblem:
    simulator: Simulator

    @property
    def rig(self) -> Rig:
        return self.simulator.rig

    @property
    def is_linear(self) -> bool:
        """Apart from its limits, its counts and any dead band that the controller skips."""
        odd = (
            a.discrete or a.friction or a.slew or a.dead_band > a.drive.dead_band
            for a in self.rig.outputs.values()
        )
        return self.simulator.functions is None and not any(odd)

    @cached_property
    def standard(self) -> "ControlProblem":
        """With the usual cost in place of the user's."""
        return replace(self, simulator=replace(self.simulator, cost=None, failure=MOST_COST))

    @property
    def has_relay(self) -> bool:
        return any(actuator.discrete for actuator in self.rig.outputs.values())

    @property
    def is_linearised(self) -> bool:
        """Whether a loop's margins mean anything here. A relay's loop is meant to oscillate."""
        return self.point.found and self.design.stable and not self.has_relay

    def judged(self, every: int | None = None, horizon: int | None = None) -> Plant:
        """For a controller that decides at one step in `every`. `horizon` is in periods."""
        every = every or self.every
        interval, asked = every * self.rig.period, self.rig.goal.settle
        stretch = JUDGED_STRETCH * self.settle / interval
        stretch = math.ceil(stretch if horizon is None else horizon / every / STRETCHES)
        deadline = DEADLINE * asked / interval if asked else stretch
        settle, reward = (asked or self.settle) / interval, every / self.every
        plant = self.simulator.plant(Schedule(every, stretch, settle, deadline, reward))
        return replace(plant, problem=self)

    def training(self, every: int | None = None) -> Plant:
        """Shorter episodes, some of them harder, which are scored but not judged."""
        every = every or self.every
        interval = every * self.rig.period
        stretch = math.ceil(TRAINING_STRETCH * self.settle / interval)
        schedule = Schedule(every, stretch, (self.rig.goal.settle or self.settle) / interval)
        plant = self.simulator.plant(schedule)
        # Every episode starts alike, so a gain on a bare set point could spoil any other start.
        kept = (f for f in plant.chain.derived if f.kind != "set_point" or self.rig.features)
        chain = plant.chain.model_copy(update={"derived": tuple(kept)})
        return replace(plant, problem=self, signal_chain=chain)

    @cached_property
    def point(self) -> OperatingPoint:
        """With each set point in the middle of its range."""
        targets = {signal.truth: sum(signal.targets) / 2 for signal in self.simulator.tracked}
        return self.simulator.nominal.equilibrium(targets)

    @cached_property
    def every(self) -> int:
        design = self._finest
        if not (design.stable and self.point.found):
            interval = max(rough_settle(self.rig), 1 / self._loop(1).slowest * self.point.found) / (
                10 * DECISIONS
            )
        else:
            least, most = (share / design.bandwidth for share in INTERVALS)
            interval = min(
                max((self.rig.goal.settle or self._guess(design)) / DECISIONS, least), most
            )
        # A relay's ripple grows with the time between decisions.
        return min(
            max(int(interval / self.rig.period / (4 if self.has_relay else 1)), 1), MAX_EVERY
        )

    @cached_property
    def loop(self) -> Loop:
        return self._loop(self.every)

    @cached_property
    def design(self) -> Design:
        return self._finest if self.every == 1 else self._design(self.loop)

    @cached_property
    def settle(self) -> float:
        """The seconds that the first design takes to settle, or the goal's if that is longer."""
        interval, asked = self.loop.interval, self.rig.goal.settle
        guess = self._guess(self.design) if self.design.stable else rough_settle(self.rig)
        guess = asked if asked and not self.point.found else guess
        kernel, measured = control_kernel(self.first_law.controller(Planes)), None
        stretch = max(2 * guess / interval, 2 * LEAST_SETTLE)
        while measured is None and STRETCHES * PROBES * stretch < PROBE_STEPS:
            plant = self.simulator.plant(
                Schedule(self.every, math.ceil(stretch), deadline=math.inf)
            )
            try:
                seen = trace(plant, kernel, TRAINING_SEEDS[0] + np.arange(PROBES))
            except PlantError:
                break
            times = [part.settling for part in stretches(seen, plant, self.simulator.tracked)]
            settled = [time for time in times if time < stretch * interval / 1.5]
            if 2 * len(times) < STRETCHES * PROBES * len(self.simulator.tracked):
                break  # Most episodes failed, so the rest say little.
            if len(settled) >= 0.8 * len(times):
                measured = float(np.quantile(settled, 0.9))
            stretch *= 4 if plant.compiled else math.inf
        natural = max(measured or guess, 3 * dead_time(self.rig), LEAST_SETTLE * interval)
        return max(float(f"{natural:.2g}"), asked or 0.0)

    @cached_property
    def first_law(self) -> LinearLaw:
        """The design as a PID about the state in which the plant starts."""
        chain, design = signal_chain(self.rig, self.every), self.design
        origin = self.simulator.nominal.equilibrium(
            {s.truth: s.start for s in self.simulator.tracked}
        )
        # From a start that is no equilibrium, only the operating point makes sense.
        followed = all(s.set_point is not None and not s.turn for s in self.simulator.tracked)
        origin = origin if origin.found and followed else self.point
        terms = []
        for feature, gains, steps, seconds in zip(
            pid_features(chain), design.gains, design.steps, design.filters, strict=True
        ):
            feature = feature.model_copy(update={"filter": float(seconds)})
            terms.append(
                Term(
                    feature, gains, steps, self.resting_value(feature, origin), self._reach(feature)
                )
            )
        return LinearLaw(chain, tuple(terms), self.demand(origin))

    def demand(self, point: OperatingPoint) -> np.ndarray:
        """What the policy must ask for, so that the plant receives the point's drives."""
        actuators = self.rig.outputs.values()
        lost = [a.dead_band - a.drive.dead_band for a in actuators] * np.sign(point.drives)
        wanted = point.drives / [kept_share(actuator) for actuator in actuators] + lost
        return np.asarray(np.clip(wanted, *np.array([a.range for a in actuators]).T))

    def is_free(self, feature: Feature) -> bool:
        """Whether its filter may be tuned: the description leaves it open."""
        spec = self.rig.features.get(feature.signal.name)
        return bool(feature.filter) and (spec is None or spec.filter is None)

    def resting_value(self, feature: Feature, point: OperatingPoint) -> float:
        """What a feature reads while the plant rests there."""
        rig, signal = self.rig, feature.signal
        if feature.kind == "set_point":
            return signal.centre
        if feature.kind in ("previous", "feedforward"):
            return (
                float(self.demand(point)[list(rig.outputs).index(feature.of)])
                if feature.of in rig.outputs
                else signal.centre
            )
        sensor = rig.inputs.get(feature.of)
        if feature.kind not in ("value", "complementary") or sensor is None or sensor.per_count:
            return 0.0
        reading = point.values[point.system.states + list(rig.inputs).index(feature.of)]
        return float(np.clip(reading * feature.scale, signal.low, signal.high))

    def _reach(self, feature: Feature) -> tuple[float, float] | None:
        spec, signal = self.rig.features.get(feature.signal.name), feature.signal
        if feature.kind == "integral" and not signal.centre:
            return (signal.high if spec and spec.range else 1e-6 * signal.high), 1e6 * signal.high
        sensor = self.rig.inputs.get(feature.of)
        if (spec and spec.range) or sensor is None or feature.kind not in ("error", "rate"):
            return None
        span = float(np.ptp(sensor.range))
        if feature.kind == "rate":
            needed = any(other.of == signal.name for other in self.rig.features.values())
            return None if needed else (1e-9 * span / self.loop.interval, span / self.loop.interval)
        scale = next((s.scale for s in self.simulator.tracked if s.name == feature.of), span)
        most = (
            span / 2
            if sensor.wraps
            else max(span, *np.abs(sensor.range) * (feature.of not in self.rig.set_points))
        )
        return min(1.25 * scale, most), most

    @cached_property
    def _finest(self) -> Design:
        return self._design(self._loop(1))

    def _loop(self, every: int) -> Loop:
        return Loop(self.rig, self.point.system, every * self.rig.period)

    def _design(self, loop: Loop) -> Design:
        features = pid_features(signal_chain(self.rig, MAX_EVERY))
        return shape_loop(loop, features, list(map(self.is_free, features)), self.simulator.tracked)

    def _guess(self, design: Design) -> float:
        """Of the settling time: the loop's own, and the time that the drive needs for a step."""
        rig, system = self.rig, self.point.system
        followed = [
            s for s in self.simulator.tracked if s.name in rig.inputs and s.set_point is not None
        ]
        travel = max((response_time(rig, system, s.name, s.scale) for s in followed), default=0.0)
        return min(travel, 1000 / design.bandwidth) + 5 / design.bandwidth + dead_time(rig)


class CostProblem(ControlProblem):
    """Nothing is tracked, so there is no loop to design: only the user's cost, and the limits."""

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def is_linearised(self) -> bool:
        return False

    @cached_property
    def every(self) -> int:
        return max(int(self.settle / self.rig.period / DECISIONS), 1)

    @cached_property
    def settle(self) -> float:
        return rough_settle(self.rig)

    def training(self, every: int | None = None) -> Plant:
        """Features that the description leaves open get the ranges that random drive shows."""
        plant = super().training(every)
        seen, features = at_random(plant), list(plant.chain.derived)
        for n, (feature, values) in enumerate(zip(features, seen.watched.T, strict=True)):
            signal, spec = feature.signal, self.rig.features.get(feature.signal.name)
            low, high = signal.centre + signal.half_width * np.quantile(values, [0.01, 0.99])
            if feature.kind == "rate" and high > low and not (spec and spec.range):
                reach = float(f"{max(-low, high):.2g}")
                features[n] = feature.model_copy(update={"signal": signal.over(-reach, reach)})
        return replace(
            plant, signal_chain=plant.chain.model_copy(update={"derived": tuple(features)})
        )


def at_random(plant: Plant) -> Trace:
    """Some episodes of random drive, with the features watched."""
    features = len(plant.chain.features)
    kernel = control_kernel(idle_controller(plant.chain, Planes.simplest(features)), 1.0)
    return trace(plant, kernel, TRAINING_SEEDS[0] + np.arange(2 * PROBES), watch=features)


def pid_features(chain: Chain) -> list[Feature]:
    """The chain's, without what a PID lacks: past outputs and a band on an integral. A set point
    is left out too, since it is no part of the loop. One that another feature reads must stay."""
    read = {name for feature in chain.derived for name in (feature.of, feature.gyro)}
    return [
        feature.model_copy(update={"band": None})
        for feature in chain.derived
        if feature.kind not in ("previous", "set_point", "travel") or feature.signal.name in read
    ] or list(chain.derived)
