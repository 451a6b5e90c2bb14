"""A description whose angle must be swung up to a target where it is unstable.

No linear law can do that, but one can hold it there. So there are two problems: the balancing,
which is designed like any other loop, and the swinging, which has episodes of its own.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.feedback.law import LinearLaw
from inkloop.trainer.feedback.loop_shaping import Design
from inkloop.trainer.feedback.regulator import regulator
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.features import signal_chain
from inkloop.trainer.rigs.goal import Watched
from inkloop.trainer.rigs.plant import STRETCHES, Schedule, Swings
from inkloop.trainer.rigs.problem import ControlProblem, pid_features
from inkloop.trainer.rigs.schema import FeatureSpec, Rig, RigError, State

INTERVAL, FILTER, SETTLE, EPISODE = 0.07, 0.1, 12.0, 30.0
"""Between decisions, of a rate's filter, to settle, and of an episode. The unit is the time in
which a fall grows e-fold."""
DESCRIBED, _, NEAR_TARGET, ANYWHERE, STARTS = range(5)
"""How an episode of swinging starts, by its seed modulo STARTS."""
FAR, NEAR = 1 / 8, 0.02
"""Shares of a turn: how far from its target it must start, and how near a balancer does."""
TURNS = math.tau, 360.0, 1.0
BRISK = 0.8
"""A rate's range, as a share of its signal's half-range in one of those times."""
ROOM, WIDENING = 0.7, 1.5
"""The share of its bounds at which a travel costs most; and as in `Simulator`."""
Chained = TypeVar("Chained", LinearLaw, FloatController)


def as_swing_up(problem: ControlProblem) -> ControlProblem:
    """The same problem, as a swing-up if it is one."""
    simulator, found = problem.simulator, []
    states = list(simulator.dynamics.states) if simulator.functions else []
    for signal in simulator.tracked:
        if signal.set_point is None and signal.name in states and signal.name in problem.rig.inputs:
            repeats = partial(simulator.nominal.repeats, states.index(signal.name))
            turn = signal.turn or next(filter(repeats, TURNS), 0.0)
            off = signal.start - signal.targets[0]
            if turn and FAR * turn < abs(math.remainder(off, turn) if signal.turn else off) < turn:
                found.append(SwingProblem(simulator, signal, turn))
    falls = len(found) == 1 and problem.point.system.growth * problem.rig.period > 1e-4
    return found[0] if falls and problem.point.found else problem


@dataclass(frozen=True, eq=False)
class SwingProblem(ControlProblem):
    angle: Watched
    turn: float
    """Of the angle. Its sensor need not wrap, and then only one of its uprights will do."""

    @property
    def fall(self) -> float:
        """The seconds in which a fall from the target grows e-fold."""
        return 1 / self.point.system.growth

    @cached_property
    def every(self) -> int:
        return max(int(INTERVAL * self.fall / self.rig.period), 1)

    @cached_property
    def settle(self) -> float:
        return max(float(f"{SETTLE * self.fall:.2g}"), self.rig.goal.settle or 0.0)

    @cached_property
    def design(self) -> Design:
        return self.balancing.design

    @cached_property
    def first_law(self) -> LinearLaw:
        return self.on_own_sensors(self.balancing.first_law)

    @cached_property
    def balancing(self) -> ControlProblem:
        """From starts near the target, and with no load, which would make it too stiff to catch a
        swing. Signals with a limit are drawn to the middle too."""
        rig, angle = _unloaded(self._absolute), self.angle
        assert rig.dynamics is not None
        states = {
            name: State(start=span, push=state.push)
            for (name, state), span in zip(rig.dynamics.states.items(), self._near, strict=True)
        }
        room = {s.name: np.ptp(s.bounds) / 2 for s in self.travelling if not s.weight}
        goal = {
            "track": dict.fromkeys(room, 0.3) | rig.goal.track | {angle.name: 1.0},
            "target": {name: self._middles[name] for name in room} | rig.goal.target,
            "tolerance": room | rig.goal.tolerance,
            "settle": self.settle,
            "cost": None,
        }
        dynamics = rig.dynamics.model_copy(update={"states": states})
        changes = {"dynamics": dynamics, "goal": rig.goal.model_copy(update=goal)}
        sizes = {s.name: np.ptp(s.bounds) / 2 for s in self.travelling}
        sizes[angle.name] = 4 * NEAR * self.turn
        return _Balancing(self.simulator.described(rig.model_copy(update=changes)), self, sizes)

    def swinging(self, every: int, patience: float = 1.0, loaded: bool = True) -> Plant:
        """`patience` lengthens its episodes."""
        angle, rig = self.angle, self._absolute
        simulator = self.simulator.described(rig if loaded else _unloaded(rig))
        anywhere = [
            (angle.start - self.turn / 2, angle.start + self.turn / 2)
            if name == angle.name
            else state.start
            for name, state in simulator.dynamics.states.items()
        ]
        sizes = {
            s.name: (self._middles[s.name], ROOM * np.ptp(s.bounds) / 2) for s in self.travelling
        }
        sizes[angle.name] = angle.targets[0], BRISK * self.turn / 2 / self.fall
        seconds = patience * max(EPISODE * self.fall, 2 * (self.rig.goal.settle or 0.0))
        stretch = math.ceil(seconds / STRETCHES / every / self.rig.period)
        swings = Swings(np.hstack([self._near, anywhere]), sizes, angle.name, self.turn)
        return replace(simulator, widening=WIDENING).plant(Schedule(every, stretch, swings=swings))

    def own_cost(self) -> Plant:
        """Training episodes under the user's cost, for a controller of those two problems."""
        return replace(self, simulator=self.simulator.described(self._absolute)).training(
            self.every
        )

    def on_own_sensors(self, made: Chained) -> Chained:
        """A law or a controller of those two problems, with the description's encoders."""
        inputs = signal_chain(self.rig, self.every).inputs
        return replace(made, chain=made.chain.model_copy(update={"inputs": inputs}))

    def is_odd(self, chain: Chain) -> bool:
        """Whether a policy loses nothing by giving the opposite action for opposite features."""
        point = self.point
        middles = [self.resting_value(feature, point) for feature in chain.specs]
        signals, rests = (*chain.features, *chain.outputs), (*middles, *point.drives)
        off = (abs(s.centre - rest) / s.half_width for s, rest in zip(signals, rests, strict=True))
        centred = max(off) < 0.01 and not any(map(abs, self._middles.values()))
        return centred and self.simulator.nominal.is_odd_about(point)

    def circle(self, chain: Chain) -> int:
        """The feature that goes round with the angle, and is zero on target."""
        name, turn = self.angle.name, self.angle.turn or 2 * self.turn
        for number, feature in enumerate(chain.specs):
            signal, aim = feature.signal, self.angle.targets[0] * (feature.kind == "value")
            off = abs(2 * signal.half_width - turn) + abs(math.remainder(signal.centre - aim, turn))
            if feature.of == name and feature.kind in ("value", "error") and off < turn / 500:
                return number
        error = f'{{ kind = "error", of = "{name}" }}'
        raise RigError(f"a swing-up needs one that spans {turn:.5g}; add {error}", "features")

    @cached_property
    def travelling(self) -> list[Watched]:
        """Inputs that must stay within bounds, other than the angle."""
        watched = (s for s in self.simulator.watched if s.name in self.rig.inputs and not s.turn)
        watched = (s for s in watched if s is not self.angle)
        return [s for s in watched if np.isfinite(s.bounds).all() and s.set_point is None]

    @cached_property
    def _middles(self) -> dict[str, float]:
        return {s.name: s.targets[0] if s.weight else sum(s.bounds) / 2 for s in self.travelling}

    @cached_property
    def _near(self) -> list[tuple[float, float]]:
        names, values = list(self.simulator.dynamics.states), self.point.values
        halves: Vector = NEAR * self.turn * (np.array(names) == self.angle.name)
        return [(value - half, value + half) for value, half in zip(values, halves, strict=False)]

    @cached_property
    def _absolute(self) -> Rig:
        """With its features, and an encoder on the angle that knows where it is at any start."""
        rig, name = self.rig, self.angle.name
        sensor, start = rig.inputs[name], self.simulator.dynamics.states[name].start
        if sensor.per_count:
            absolute = {"per_count": None, "home": 0.0, "resolution": abs(sensor.per_count)}
            sensor = sensor.model_copy(update={**absolute, "bias": np.ptp(start) / 2})
        features = {n: self._ranged(spec) for n, spec in self._features().items()}
        return rig.model_copy(update={"inputs": rig.inputs | {name: sensor}, "features": features})

    def _features(self) -> dict[str, FeatureSpec]:
        """The usual ones, less the angle's integral and any place that has no bounds."""
        if self.rig.features:
            return self.rig.features
        features, specs, name = signal_chain(self.rig, self.every).derived, {}, self.angle.name
        error = next(f.signal.name for f in features if (f.kind, f.of) == ("error", name))
        bounded = {signal.name for signal in self.travelling}
        for f in sorted(features, key=lambda f: name != f.of):
            sensor = self.rig.inputs.get(f.of)
            free = sensor and (sensor.wraps or sensor.per_count) and f.of not in bounded
            if f.of != error and f.kind != "set_point" and not (free and f.kind == "value"):
                held = f.filter if f.kind == "previous" else None
                spec = FeatureSpec(kind=f.kind, of=f.of, band=f.band, output=f.output, filter=held)
                specs[f.signal.name] = spec
        if speed := self._noisy_speed():
            specs[f"{name}_rate" + "_" * (f"{name}_rate" in self.rig.inputs)] = FeatureSpec(
                kind="rate", of=name
            )
            specs.pop(speed, None)
        return specs

    def _noisy_speed(self) -> str | None:
        """An input that measures the angle's rate, but worse than the angle's own sensor does."""
        system, names = self.point.system, list(self.rig.inputs)
        a, c = np.vsplit(system.matrix[0, :, : system.states], [system.states])
        sensor, rate = self.rig.inputs[self.angle.name], c[names.index(self.angle.name)] @ a
        derived = max(sensor.noise, sensor.resolution / 3) / (FILTER * self.fall + self.rig.period)
        speeds = (name for name, row in zip(names, c, strict=True) if np.allclose(row, rate))
        return next((name for name in speeds if self.rig.inputs[name].noise > 2 * derived), None)

    def _ranged(self, spec: FeatureSpec) -> FeatureSpec:
        sensor = self.rig.inputs.get(spec.of or "")
        if spec.range or not sensor or spec.kind not in ("rate", "error"):
            return spec
        own = spec.of == self.angle.name
        reach = (self.turn if own else float(np.ptp(sensor.range))) / 2
        reach *= 2 if own and spec.kind == "error" and not sensor.wraps else 1
        if spec.kind == "rate":
            reach = min(reach, np.ptp(sensor.valid or sensor.range) / 2)
            reach = float(f"{BRISK * reach / self.fall:.2g}")
        return spec.model_copy(update={"range": (-reach, reach)})


def _unloaded(rig: Rig) -> Rig:
    outputs = {name: each.model_copy(update={"load": 0.0}) for name, each in rig.outputs.items()}
    return rig.model_copy(update={"outputs": outputs})


@dataclass(frozen=True, eq=False)
class _Balancing(ControlProblem):
    whole: SwingProblem
    sizes: dict[str, float]

    @cached_property
    def every(self) -> int:
        return self.whole.every

    @cached_property
    def settle(self) -> float:
        return self.whole.settle / 2

    @cached_property
    def design(self) -> Design:
        features = pid_features(signal_chain(self.rig, self.every))
        usual = FILTER * self.whole.fall
        filters = np.array([usual if self.is_free(f) else f.filter for f in features])
        return regulator(self.loop, self.point.system, features, filters, self.sizes)
