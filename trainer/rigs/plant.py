"""A description as a plant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from inkloop.base.arrays import Matrix, Vector
from inkloop.base.errors import InkloopError
from inkloop.base.seal import digest
from inkloop.trainer.controller.chain import MAX_EVERY, Chain
from inkloop.trainer.controller.chain_kernel import packed
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import ENTRY, Callback, CompiledKernel, Kernel, Pointer
from inkloop.trainer.plants.errors import named, what_diverged
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs import simulation
from inkloop.trainer.rigs.cost import Cost, own_cost
from inkloop.trainer.rigs.equations import Equations, check_substeps, equations
from inkloop.trainer.rigs.features import signal_chain
from inkloop.trainer.rigs.goal import UNLIMITED, Watched, find_truth, watched_signals
from inkloop.trainer.rigs.linear import channels, linear
from inkloop.trainer.rigs.operating_point import NominalDynamics, Truth
from inkloop.trainer.rigs.schema import Actuator, Dynamics, Rig, RigError
from inkloop.trainer.rigs.toml import located

STRETCHES = 4
VARIANTS, HARD = 512, 8
"""One training variant in eight has twice the spread. A search uses up any margin that it is not
paid for."""
LOAD = 0.05
EFFORT_STEPS = 500
"""A change of drive costs as if it lasted this part of the settling time, at any sample rate."""


SWING_FAILURE = 2.5
"""For each step that a failed swing-up cuts off. No step of one with a single travel costs more."""


@dataclass(frozen=True, eq=False)
class Swings:
    """Episodes for learning a swing-up. They have a cost of their own, and those whose seed is 2
    or 3 modulo 4 have other starts."""

    starts: Matrix
    """For each state, the bounds of both kinds."""
    sizes: dict[str, tuple[float, float]]
    """For a signal, its target, and a large travel from there; for the angle, a large rate."""
    angle: str
    turn: float


@dataclass(frozen=True)
class Schedule:
    """How episodes are timed. Times are in steps, each of which is one decision."""

    every: int = 1
    """The periods in a step."""
    stretch: int = 150
    settle: float = 100.0
    """After this, errors cost more."""
    deadline: float | None = None
    """By this, each signal must be within its tolerance. Episodes for training have none."""
    reward: float = 1.0
    """The most that a step earns."""
    swings: Swings | None = None


def open_simulator(rig: Rig, path: str | Path) -> "Simulator":
    """`path` names the plant, and is where the description's Python files are looked for."""
    if rig.dynamics is None:
        raise InkloopError(f"{path} has no [dynamics]; add them, or fit them with inkloop identify")
    import_module("scipy.linalg")  # Its own BLAS must be loaded to be limited.
    # On small matrices, BLAS threads only spin.
    with located(path), threadpool_limits(1):
        chain = signal_chain(rig, MAX_EVERY)
        functions = equations(rig, path) if rig.dynamics.function else None
        if functions:
            check_substeps(rig, rig.dynamics, functions)
        nominal = NominalDynamics(rig, functions)
        watched = watched_signals(rig, chain, nominal.start)
        cost = own_cost(rig, path, nominal.start) if rig.goal.cost else None
        return Simulator(str(path), rig, rig.dynamics, functions, nominal, watched, cost)


@dataclass(frozen=True, eq=False)
class Simulator:
    """Makes the plants of one description."""

    name: str
    rig: Rig
    dynamics: Dynamics
    functions: Equations | None
    nominal: NominalDynamics
    watched: tuple[Watched, ...]
    cost: Cost | None = None
    failure: float = simulation.MOST_COST
    """More than any step costs."""
    widening: float = 1.0
    """Parameters, loads and pushes are drawn from this many times their range, and clipped to it.
    Above one, many are at their extremes, and with an odd seed each set point brings a load too."""
    _banks: dict[int, tuple[Matrix, float]] = field(default_factory=dict, init=False)

    @property
    def tracked(self) -> tuple[Watched, ...]:
        return tuple(signal for signal in self.watched if signal.weight)

    @property
    def sources(self) -> dict[str, str]:
        """A digest of each file of the user's that it runs."""
        own = self.cost.sources if self.cost else {}
        return (self.functions.sources if self.functions else {}) | own

    def described(self, rig: Rig) -> "Simulator":
        """For another description of the same equations, which need not be compiled again."""
        assert rig.dynamics is not None
        nominal = NominalDynamics(rig, self.functions)
        watched = watched_signals(rig, signal_chain(rig, MAX_EVERY), nominal.start)
        cost = self.cost if rig.goal.cost else None
        return replace(
            self, rig=rig, dynamics=rig.dynamics, nominal=nominal, watched=watched, cost=cost
        )

    def plant(self, schedule: Schedule) -> Plant:
        with located(self.name), threadpool_limits(1):
            return self._plant(schedule)

    def _plant(self, schedule: Schedule) -> Plant:
        rig, functions, states = self.rig, self.functions, self.nominal.states
        chain, stretch = signal_chain(rig, schedule.every), schedule.stretch
        if schedule.every not in self._banks:
            self._banks[schedule.every] = self._variants(chain.interval)
        bank, longest = self._banks[schedule.every]
        judged = schedule.deadline is not None
        variants = len(bank) - judged * len(bank) // HARD
        ring = 2 ** math.ceil(math.log2(longest + 2))
        starts = [(*each.start, each.push) for each in self.dynamics.states.values()]
        swings, cost = schedule.swings, None if schedule.swings else self.cost
        if swings:
            starts = np.hstack([starts, swings.starts]).tolist()
        tables: list[Sequence[Sequence[float]]] = [
            [self._input(signal) for signal in chain.inputs],
            [self._output(signal, chain) for signal in chain.outputs],
            [(0, 0, len(chain.inputs) + output) for output, _ in channels(rig)],
            starts or [(0.0, 0.0, 0.0)] * states,
            [(s.low, s.high, s.low, s.resolution) for s in chain.set_points],
        ]
        tables.append([self._goal(s, sum(map(len, tables[:-1])), swings) for s in self.watched])
        counts = [len(table) for table in tables]
        header = [
            *((functions.slope.address, functions.measure.address) if functions else (0, 0)),
            *(self._substeps(schedule.every), chain.interval, stretch, STRETCHES * stretch),
            *(schedule.settle, rig.goal.overshoot / 100),
            rig.goal.effort * schedule.settle / EFFORT_STEPS,
            *(schedule.deadline or 0, judged, schedule.reward, len(self.tracked), ring, variants),
            *(simulation.HEADER + simulation.WIDTH * sum(counts), bank.shape[1], self.widening),
            cost.kernel.address if cost else 0,
            *((SWING_FAILURE, True) if swings else (self.failure, False)),
            *counts,
        ]
        data = np.concatenate([packed(header, simulation.WIDTH, *tables), bank.ravel()])
        vectors = simulation.CELLS + simulation.CELL * sum(counts) + ring * sum(counts[:2])
        memory = vectors + counts[2] + 2 * counts[0] + 5 * states + counts[1] + counts[4] + 1

        def post_mortem(state: Vector, moved: bool) -> str:
            """It also keeps the compiled functions alive while the plant is."""
            u, now, then = np.split(state[vectors:], np.cumsum([counts[2], states + counts[0]]))
            parameters = data[int(state[simulation.VARIANT]) + simulation.CELL * sum(counts[:3]) :]
            given = then[len(now) + 3 * states :]
            finite = moved and np.isfinite(then[: len(now)]).all()
            if fault := cost and finite and cost.fault(parameters, then, given):
                return fault
            return self._cause(
                parameters, now[:states], u, then[: len(now)], schedule.every * moved
            )

        slow = (functions and functions.slow) or (cost and cost.slow) or None
        codes = [functions.slope, functions.measure] if functions else []
        codes += [cost.kernel] if cost else []
        kernel = Kernel(_interpreted(codes) if slow else simulation.step, data, memory)
        return Plant(
            name=self.name,
            inputs=chain.inputs,
            outputs=chain.outputs,
            reset=kernel,
            step=kernel,
            horizon=STRETCHES * stretch,
            period=chain.interval,
            task="hold",
            remake=partial(_remade, rig, self.name, schedule, self.failure) if slow else None,
            signal_chain=chain,
            truths=1 + 2 * len(self.tracked),
            slow=slow,
            post_mortem=post_mortem,
            fingerprint=_fingerprint(rig, self.sources),
        )

    def _cause(self, parameters: Vector, x: Vector, u: Vector, then: Vector, every: int) -> str:
        """Why `every` periods from the states x ended at `then`: the states and true inputs."""
        dynamics = self.dynamics
        values = parameters[: len(dynamics.parameters)], x, u
        if self.functions and (
            fault := self.functions.fault(values, every * self.rig.period, self._substeps(every))
        ):
            return fault
        names = list(dynamics.states) or [f"state_{i + 1}" for i in range(len(x))]
        what = what_diverged([*names, *self.rig.inputs], then)
        return f"{what} when its states were {named(names, x)}"

    def _substeps(self, every: int) -> int:
        """As short as the description's, unless the plant is so slow that longer ones will do."""
        if every <= 1 or self.functions is None:
            return every * self.dynamics.substeps
        point = self.nominal.equilibrium({})
        poles = np.linalg.eigvals(
            point.system.matrix[0, : point.system.states, : point.system.states]
        )
        needed = math.ceil(4 * np.abs(poles).max() * every * self.rig.period)
        return min(max(needed, 2), every) * self.dynamics.substeps

    def _variants(self, seconds: float) -> tuple[Matrix, float]:
        """A row of parameters for each variant, the hard ones last, and the longest delay."""
        rig, rng = self.rig, np.random.default_rng(0)
        count = VARIANTS if len(self.dynamics.a) + len(self.dynamics.transfer) < 8 else 128
        hard = (np.arange(count) >= count - count // HARD) & (self.widening == 1)

        def vary(value: float, own: float | None = None) -> Vector:
            spread = np.minimum((rig.spread if own is None else own) * (1 + hard), 0.9)
            draws = np.clip(self.widening * rng.uniform(-1, 1, count), -1, 1)
            return np.asarray(value * (1 + spread * draws))

        def cell(lag: float = 0.0, *rest: float | Vector) -> Matrix:
            ratio = vary(lag) / seconds
            keep = np.exp(-1 / ratio) if lag else ratio
            columns = [keep, ratio * (1 - keep), *rest, *[0.0] * (simulation.CELL - 2 - len(rest))]
            return np.column_stack(np.broadcast_arrays(*columns))

        cells = [cell(s.lag, vary(s.delay) / seconds) for s in rig.inputs.values()]
        cells += [
            cell(a.lag, 0.0, vary(a.dead_band), vary(a.friction)) for a in rig.outputs.values()
        ]
        cells += [cell(0.0, vary(delay) / seconds) for _, delay in channels(rig)]
        longest = max(float(each[:, simulation.DELAY].max()) for each in cells)
        if self.functions:
            values = [vary(p.value, p.spread) for p in self.dynamics.parameters.values()]
            return np.column_stack([*cells, *values]), longest
        system = linear(rig, self.dynamics, vary)
        stepped = np.hstack([system.held(seconds), system.matrix[:, system.states :]])
        if (
            not np.abs(linear(rig, self.dynamics).held(rig.period)).max(initial=0) < 1e12
            or not np.isfinite(stepped).all()
        ):
            raise RigError("they run away within one period; shorten it or check them", "dynamics")
        return np.hstack([*cells, stepped.reshape(count, -1)]), longest

    def _input(self, signal: Signal) -> Sequence[float]:
        sensor, encoder = self.rig.inputs[signal.name], bool(signal.per_count)
        step = max(sensor.resolution, abs(signal.resolution) if signal.counts or encoder else 0)
        turn = (signal.wraps and not encoder) * (signal.high - signal.low)
        grid = 0.0 if encoder else signal.low, step, sensor.rest
        valid = UNLIMITED if signal.spins else signal.valid or UNLIMITED
        return *valid, *grid, sensor.noise, sensor.bias, turn, encoder, signal.home

    def _output(self, signal: Signal, chain: Chain) -> Sequence[float]:
        actuator, speed = self.rig.outputs[signal.name], Truth(0)
        if actuator.against:
            place = self.nominal.states, "outputs", signal.name
            speed = find_truth(self.rig, chain, actuator.against, *place)
        step = signal.resolution if signal.counts or signal.discrete else 0.0
        rest, idle = (0.0, signal.safe) if self.functions else (actuator.rest, 0.0)
        ramp = actuator.slew * chain.interval if actuator.slew and chain.every > 1 else math.inf
        loaded = largest_load(actuator), speed.place, speed.is_rate, idle, ramp, signal.discrete
        return signal.low, signal.high, signal.low, step, rest, signal.safe, *loaded

    def _goal(
        self, signal: Watched, first_set_point: int, swings: Swings | None
    ) -> Sequence[float]:
        aim = signal.targets[0], math.inf
        aim = swings.sizes.get(signal.name, aim) if swings else aim
        turn = swings.turn if swings and swings.angle == signal.name else 0.0
        set_point = 0 if signal.set_point is None else first_set_point + signal.set_point
        found = signal.truth.place, signal.truth.is_rate, set_point, signal.weight, signal.scale
        held = signal.turn, signal.tolerance, signal.ripple, signal.start
        return *signal.limits, *found, *held, *signal.margins, *signal.bounds, *aim, turn


def largest_load(actuator: Actuator) -> float:
    low, high = actuator.range
    return LOAD * (high - low) if actuator.load is None else actuator.load


def _remade(rig: Rig, name: str, schedule: Schedule, failure: float) -> Plant:
    return replace(open_simulator(rig, name), failure=failure).plant(schedule)


def _fingerprint(rig: Rig, sources: dict[str, str]) -> str:
    """The pins do not change how the plant behaves."""
    content = {key: part for key, part in rig.content.items() if key not in ("pins", "firmware")}
    return digest(content, list(sources.values()))


def _interpreted(codes: list[CompiledKernel | Callback]) -> Callback:
    """The same step, but one that passes on a Ctrl-C that struck in the user's functions."""
    entry = ENTRY(simulation.step.address)
    kept = [code.raised for code in codes if not isinstance(code, CompiledKernel)]

    def body(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
        status = int(entry(data, state, action, out))
        errors = [raised.pop() for raised in kept if raised]
        if errors:
            raise errors[0]
        return status

    return Callback(body)
