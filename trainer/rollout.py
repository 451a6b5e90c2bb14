"""The episode loop, which runs a controller on a plant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.base.errors import InkloopError
from inkloop.trainer.kernel import (
    RAISED,
    RESERVED,
    RUNNING,
    SUCCEEDED,
    TIMED_OUT,
    CompiledKernel,
    Kernel,
    at,
    call,
    catching,
    compiled,
    is_finite,
    reraising,
    short_loops,
)
from inkloop.trainer.plants.errors import plant_error
from inkloop.trainer.plants.plant import Plant

SLICE = 1_000_000
"""Steps after which the loop returns to Python, so that Ctrl-C is heard."""
LANES = 4
"""Episodes that advance in turn. Each step waits on the one before, so one alone idles the CPU."""
IDLE = -1
RETURN, STEPS, STATUS, UNREST = range(4)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One entry for each episode; for a population, one row of them for each member."""

    table: Matrix

    @property
    def returns(self) -> Matrix:
        return self.table[..., RETURN]

    @property
    def steps(self) -> Integers:
        return self.table[..., STEPS].astype(np.int64)

    @property
    def status(self) -> Integers:
        return self.table[..., STATUS].astype(np.int64)

    @property
    def unrest(self) -> Matrix:
        """Sum of squares of the watched state over the second half of the horizon."""
        return self.table[..., UNREST]

    def success_rate(self, plant: Plant) -> float | None:
        if plant.task is None:
            return None
        return float(np.mean(self.status == (SUCCEEDED if plant.task == "reach" else TIMED_OUT)))


@dataclass(frozen=True, eq=False)
class Trace:
    """Every step of some episodes, one after another. `outcomes.steps` gives their lengths."""

    outcomes: Outcomes
    readings: Matrix
    """What the controller saw."""
    actions: Matrix
    rewards: Vector
    next_readings: Matrix
    watched: Matrix
    """The head of the controller's state after its step."""
    truths: Matrix
    """What the plant wrote after its reward."""


def run(
    plant: Plant,
    controller: Kernel,
    seeds: Sequence[int] | Integers,
    *,
    horizon: int | None = None,
    members: Matrix | None = None,
    watch: int = 0,
) -> Outcomes:
    """One episode for each seed. `members` has other data for the controller, one in each row."""
    data = controller.data[None] if members is None else members
    table, _ = _episodes(plant, controller, data, seeds, None, horizon, watch, 0)
    return Outcomes(table[0] if members is None else table)


def trace(
    plant: Plant,
    controller: Kernel,
    seeds: Sequence[int] | Integers,
    *,
    starts: Matrix | None = None,
    horizon: int | None = None,
    watch: int = 0,
) -> Trace:
    """The same episodes with every step kept, from chosen `starts` (one a seed) if given."""
    inputs, outputs = plant.readings, len(plant.outputs)
    if starts is not None and starts.shape != (len(seeds), plant.start_size):
        raise InkloopError(f"a start of {plant.name} has {plant.start_size} values")
    edges = np.cumsum([inputs, outputs, inputs, 1, plant.truths, watch])
    data = controller.data[None]
    table, logs = _episodes(plant, controller, data, seeds, starts, horizon, watch, edges[-1])
    log = logs[0] if len(logs) == 1 else np.concatenate([np.empty((0, edges[-1])), *logs])
    readings, actions, after, rewards, truths, watched = np.hsplit(log, edges[:-1])
    return Trace(Outcomes(table[0]), readings, actions, rewards[:, 0], after, watched, truths)


def _episodes(
    plant: Plant,
    controller: Kernel,
    members: Matrix,
    seeds: Sequence[int] | Integers,
    starts: Matrix | None,
    horizon: int | None,
    watch: int,
    width: int,
) -> tuple[Matrix, list[Matrix]]:
    """The outcomes, and for each slice a log of that width."""
    inputs, outputs, horizon = plant.readings, len(plant.outputs), horizon or plant.horizon
    table = np.zeros((len(members), len(seeds), 4))
    if starts is None:
        starts = np.full((len(seeds), 1), math.nan)
    # A Python kernel has one state of its own, and a log is written one episode at a time.
    interleave = plant.compiled and isinstance(controller.code, CompiledKernel) and not width
    lanes = LANES if interleave else 1
    # The last readings, the actions, then the new readings and the reward: a row of the log.
    rows, states = (
        np.zeros((lanes, 2 * inputs + outputs + 1 + plant.truths)),
        np.empty((lanes, plant.step.memory)),
    )
    begun, logs = 0, []
    while left := len(members) * len(seeds) - begun:
        log = np.empty((min(left * horizon, SLICE + horizon) if width else 0, width))
        with reraising(controller), catching(plant.reset, plant.step) as raised:
            begun, logged, broken, step = _loop(
                (plant.reset.code.address, plant.step.code.address, controller.code.address),
                (inputs, outputs, horizon, watch),
                plant.step.data,
                states,
                np.ascontiguousarray(members),
                np.empty((lanes, controller.memory)),
                np.array(seeds, dtype=np.float64),
                np.ascontiguousarray(starts, dtype=np.float64),
                rows,
                table.reshape(-1, 4),
                log,
                np.full(lanes, IDLE),
                begun,
            )
        if raised or broken != IDLE:
            raise plant_error(plant, raised, states[broken], rows[broken], step)
        logs.append(log[:logged])
    return table, logs


@compiled
def _loop(
    addresses: tuple[int, int, int],
    sizes: tuple[int, int, int, int],
    constants: Vector,
    plants: Matrix,
    members: Matrix,
    controllers: Matrix,
    seeds: Vector,
    starts: Matrix,
    rows: Matrix,
    table: Matrix,
    log: Matrix,
    running: Integers,
    begun: int,
) -> tuple[int, int, int, int]:
    """Begin episodes for a slice of steps and finish them. Returns how many have been begun,
    how many steps logged, the lane whose plant broke, if any, and at which step."""
    short_loops()
    reset, step, control = addresses
    inputs, outputs, horizon, watch = sizes
    spent = logged = 0
    while True:
        busy = False
        for lane in range(len(rows)):
            plant, controller = (
                at(plants, lane * plants.shape[1]),
                at(controllers, lane * controllers.shape[1]),
            )
            row = at(rows, lane * rows.shape[1])
            after = at(row, inputs + outputs)
            if running[lane] == IDLE:
                if begun == len(table) or spent >= SLICE:
                    continue
                running[lane], episode = begun, begun % len(seeds)
                begun += 1
                for i in range(plants.shape[1]):
                    plant[i] = 0.0
                for i in range(controllers.shape[1]):
                    controller[i] = 0.0
                # The controller's noise must not repeat the draws that chose the start.
                plant[0], controller[0], controller[1] = seeds[episode], seeds[episode], 2.0**40
                start = at(starts, episode * starts.shape[1])
                status = call(reset, at(constants, 0), plant, start, after)
                if status == RAISED or not is_finite(after, inputs):
                    return begun, logged, lane, 0
            busy = True
            for i in range(inputs):
                row[i] = after[i]
            data = at(members, running[lane] // len(seeds) * members.shape[1])
            if call(control, data, controller, row, at(row, inputs)) == RAISED:
                return begun, logged, IDLE, 0
        if not busy:
            return begun, logged, IDLE, 0
        for lane in range(len(rows)):
            if running[lane] == IDLE:
                continue
            row, outcome = at(rows, lane * rows.shape[1]), at(table, running[lane] * 4)
            after, plant = at(row, inputs + outputs), at(plants, lane * plants.shape[1])
            # A compiled step that raises is cut short without a status, and leaves this as it is.
            after[inputs] = math.nan
            status = call(step, at(constants, 0), plant, at(row, inputs), after)
            outcome[STEPS] += 1
            if status == RAISED or not is_finite(after, inputs + 1):
                return begun, logged, lane, int(outcome[STEPS])
            spent += 1
            outcome[RETURN] += after[inputs]
            if 2 * outcome[STEPS] > horizon:
                for i in range(watch):
                    outcome[UNREST] += controllers[lane, RESERVED + i] ** 2
            if len(log):
                for i in range(rows.shape[1]):
                    log[logged, i] = row[i]
                for i in range(watch):
                    log[logged, rows.shape[1] + i] = controllers[lane, RESERVED + i]
                logged += 1
            if status != RUNNING or outcome[STEPS] == horizon:
                outcome[STATUS], running[lane] = status or TIMED_OUT, IDLE
