"""A description as a plant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from inkloop.base.arrays import Matrix, Vector
from inkloop.base.errors import InkloopError
from inkloop.base.seal import digest
from inkloop.trainer.controller.chain_kernel import packed
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import ENTRY, Callback, CompiledKernel, Kernel, Pointer
from inkloop.trainer.plants.errors import named, what_diverged
from inkloop.trainer.plants.plant import Plant, Stress
from inkloop.trainer.rigs import simulation
from inkloop.trainer.rigs.equations import Equations, check_substeps, equations
from inkloop.trainer.rigs.features import Design, design
from inkloop.trainer.rigs.linear import channels, linear
from inkloop.trainer.rigs.schema import Dynamics, Rig, RigError, check_name
from inkloop.trainer.rigs.toml import located, read_rig

STRETCHES, STRETCH = 4, 1.5
"""The stretches in an episode, and their length in settling times."""
PATIENCE = 2.5
"""How much longer they are under stress, where the question is whether the loop settles at all."""
BAND = 0.1
"""Settled, as a share of a large error. It is never under two counts."""
VARIANTS, HARD = 1024, 4
"""One variant in four has twice the spread and one more period of delay. A search uses up any
margin that it is not paid for."""
FINE = 0.004
"""An offset that matters, as such a share, if that is over two counts."""
LOAD = 0.05
UNLIMITED = -math.inf, math.inf


def open_rig(name: str) -> Plant:
    return rig_plant(read_rig(name), name)


def rig_plant(rig: Rig, path: str | Path) -> Plant:
    """`path` names the plant, and is where the description's Python files are looked for."""
    if rig.dynamics is None:
        raise InkloopError(f"{path} has no [dynamics]; add them, or fit them with inkloop identify")
    if not rig.dynamics.function:
        import_module("scipy.linalg")  # Its own BLAS must be loaded to be limited.
    # On small matrices, BLAS threads only spin.
    with located(path), threadpool_limits(1):
        designed = design(rig)
        functions = equations(rig, path) if rig.dynamics.function else None
        if functions:
            check_substeps(rig, rig.dynamics, functions)
        return _Maker(str(path), rig, rig.dynamics, designed, functions).plant(None)


@dataclass(frozen=True)
class _Maker:
    name: str
    rig: Rig
    dynamics: Dynamics
    design: Design
    functions: Equations | None

    def plant(self, stress: Stress | None) -> Plant:
        rig, chain, functions = self.rig, self.design.chain, self.functions
        settle = self.design.settle / rig.period
        stretch = math.ceil(STRETCH * settle * (PATIENCE if stress else 1))
        bank, states, longest = self._variants(stress)
        ring = 2 ** math.ceil(math.log2(longest + 2))
        starts = [(*each.start, each.push) for each in self.dynamics.states.values()]
        tables: list[Sequence[Sequence[float]]] = [
            [self._input(signal) for signal in chain.inputs],
            [self._output(signal, states) for signal in chain.outputs],
            [(0, 0, len(chain.inputs) + output) for output, _ in channels(rig)],
            starts or [(0.0, 0.0, 0.0)] * states,
            [(s.low, s.high, s.low, s.resolution) for s in chain.set_points],
        ]
        tables.append(self._goals(states, sum(map(len, tables[:-1])), stress is not None))
        counts = [len(table) for table in tables]
        header = [
            *((functions.slope.address, functions.measure.address) if functions else (0, 0)),
            *(self.dynamics.substeps, rig.period, stretch, STRETCHES * stretch, settle),
            *(rig.goal.overshoot / 100, rig.goal.effort, ring, len(bank)),
            *(simulation.HEADER + simulation.WIDTH * sum(counts), bank.shape[1], *counts),
        ]
        data = np.concatenate([packed(header, simulation.WIDTH, *tables), bank.ravel()])
        vectors = simulation.CELLS + simulation.CELL * sum(counts) + ring * sum(counts[:2])
        memory = vectors + counts[2] + 2 * counts[0] + 5 * states

        def post_mortem(state: Vector, moved: bool) -> str:
            u, now, then = np.split(state[vectors:], np.cumsum([counts[2], states + counts[0]]))
            parameters = data[int(state[simulation.VARIANT]) + simulation.CELL * sum(counts[:3]) :]
            return self._cause(parameters, now[:states], u, then[: len(now)], moved)

        slow = functions.slow if functions else None
        kernel = Kernel(
            _interpreted(functions) if functions and slow else simulation.step, data, memory
        )
        return Plant(
            name=self.name,
            inputs=chain.inputs,
            outputs=chain.outputs,
            reset=kernel,
            step=kernel,
            horizon=STRETCHES * stretch,
            period=rig.period,
            task="hold",
            remake=partial(rig_plant, rig, self.name) if slow and not stress else None,
            signal_chain=chain,
            # A bound method: it also keeps the compiled functions alive while the plant is.
            stressed=self.plant,
            slow=slow,
            post_mortem=post_mortem,
            fingerprint=_fingerprint(rig, functions),
        )

    def _cause(self, parameters: Vector, x: Vector, u: Vector, then: Vector, moved: bool) -> str:
        """Why a step from the states x ended at `then`: the states, and then the true inputs."""
        dynamics = self.dynamics
        values = parameters[: len(dynamics.parameters)], x, u
        if self.functions and (
            fault := self.functions.fault(values, self.rig.period, moved * dynamics.substeps)
        ):
            return fault
        names = list(dynamics.states) or [f"state_{i + 1}" for i in range(len(x))]
        what = what_diverged([*names, *self.rig.inputs], then)
        return f"{what} when its states were {named(names, x)}"

    def _variants(self, stress: Stress | None) -> tuple[Matrix, int, float]:
        """A row of parameters for each variant, the number of states, and the longest delay."""
        rig, rng = self.rig, np.random.default_rng(0)
        count = VARIANTS if len(self.dynamics.a) + len(self.dynamics.transfer) < 8 else 128

        hard = (np.arange(count) % HARD == 0) & (rig.spread > 0 and stress is None)
        stress = stress or Stress()

        def vary(value: float, own: float | None = None) -> Vector:
            draws = rng.uniform(-1, 1, count)
            usual = rig.spread if stress.spread is None else stress.spread
            spread = np.minimum((usual if own is None else own) * (1 + hard), 0.9)
            return np.asarray(value * (1 + spread * (np.sign(draws) if stress.extremes else draws)))

        def cell(lag: float = 0.0, *rest: float | Vector) -> Matrix:
            ratio = vary(lag) / rig.period
            keep = np.exp(-1 / ratio) if lag else ratio
            columns = [keep, ratio * (1 - keep), *rest, *[0.0] * (simulation.CELL - 2 - len(rest))]
            return np.column_stack(np.broadcast_arrays(*columns))

        cells = [cell(s.lag, vary(s.delay) / rig.period) for s in rig.inputs.values()]
        cells += [
            cell(a.lag, 0.0, vary(a.dead_band), vary(a.friction), stress.gain)
            for a in rig.outputs.values()
        ]
        late = stress.delay + hard
        cells += [cell(0.0, vary(delay) / rig.period + late) for _, delay in channels(rig)]
        longest = max(float(each[:, simulation.DELAY].max()) for each in cells)
        if self.functions:
            values = [vary(p.value, p.spread) for p in self.dynamics.parameters.values()]
            return np.column_stack([*cells, *values]), len(self.dynamics.states), longest
        system = linear(rig, self.dynamics, vary)
        stepped = np.hstack([system.held(rig.period), system.matrix[:, system.states :]])
        if not np.abs(stepped).max() < 1e12:
            raise RigError("they run away within one period; shorten it or check them", "dynamics")
        return np.hstack([*cells, stepped.reshape(count, -1)]), system.states, longest

    def _input(self, signal: Signal) -> Sequence[float]:
        sensor, encoder = self.rig.inputs[signal.name], bool(signal.per_count)
        step = max(sensor.resolution, abs(signal.resolution) if signal.counts or encoder else 0)
        turn = (signal.wraps and not encoder) * (signal.high - signal.low)
        grid = 0.0 if encoder else signal.low, step, sensor.rest
        return *(signal.valid or UNLIMITED), *grid, sensor.noise, sensor.bias, turn, encoder

    def _output(self, signal: Signal, states: int) -> Sequence[float]:
        actuator, place = self.rig.outputs[signal.name], ("outputs", signal.name)
        step = signal.resolution if signal.counts or signal.discrete else 0.0
        load = LOAD * (signal.high - signal.low) if actuator.load is None else actuator.load
        speed = self._truth(actuator.against, states, *place) if actuator.against else (0, False)
        rest, idle = (0.0, signal.safe) if self.functions else (actuator.rest, 0.0)
        return signal.low, signal.high, signal.low, step, rest, signal.safe, load, *speed, idle

    def _goals(self, states: int, first_set_point: int, strict: bool) -> list[Sequence[float]]:
        """A row for each thing that is tracked or limited. An unlimited plant could run away
        to infinity, so each input also has limits far outside its range."""
        rig, chain, goals = self.rig, self.design.chain, list[Sequence[float]]()
        inputs = {signal.name: signal for signal in chain.inputs}
        for name in dict.fromkeys([*self.design.weights, *rig.goal.limits, *inputs]):
            key = "track" if name in self.design.weights else "limits"
            watched, signal = self._truth(name, states, "goal", key), inputs.get(name)
            scale, far, turn, count = self.design.scales.get(name, 1.0), UNLIMITED, 0.0, 0.0
            if signal is not None:
                turn = signal.wraps * (signal.high - signal.low)
                count = max(abs(signal.resolution), rig.inputs[name].resolution)
                if not (signal.wraps or signal.per_count):
                    far = signal.low - 4 * signal.half_width, signal.high + 4 * signal.half_width
            set_point = (
                first_set_point + list(rig.set_points).index(name) if name in rig.set_points else 0
            )
            weight = self.design.weights.get(name, 0.0)
            band = max(BAND, 2 * count / scale) if strict and weight else math.inf
            share = weight / sum(self.design.weights.values())
            limits, fine = rig.goal.limits.get(name, far), max(2 * count / scale, FINE)
            goals.append([*limits, *watched, set_point, share, scale, turn, band, fine])
        return goals

    def _truth(self, name: str, states: int, *place: str) -> tuple[int, bool]:
        """Where the simulation holds a quantity, and whether it is the rate of what is there."""
        found = {state: (i, False) for i, state in enumerate(self.dynamics.states)}
        found |= {sensor: (states + i, False) for i, sensor in enumerate(self.rig.inputs)}
        for feature in self.design.chain.derived:
            if feature.kind == "rate" and feature.of in self.rig.inputs:
                found.setdefault(feature.signal.name, (found[feature.of][0], True))
        check_name("input, state or rate", name, found, *place)
        return found[name]


def _fingerprint(rig: Rig, functions: Equations | None) -> str:
    """The pins do not change how the plant behaves, and nor do a file's line endings."""
    content = {key: part for key, part in rig.content.items() if key not in ("pins", "firmware")}
    return digest(
        content, [source.splitlines() for source in functions.sources] if functions else []
    )


def _interpreted(functions: Equations) -> Callback:
    """The same step, but one that passes on a Ctrl-C that struck in the user's functions."""
    entry = ENTRY(simulation.step.address)
    kept = [
        c.raised for c in (functions.slope, functions.measure) if not isinstance(c, CompiledKernel)
    ]

    def body(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
        status = int(entry(data, state, action, out))
        errors = [raised.pop() for raised in kept if raised]
        if errors:
            raise errors[0]
        return status

    return Callback(body)
