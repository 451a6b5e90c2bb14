"""The checks that hold a chip against the reference. None knows what kind of board it has."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.base.errors import InkloopError
from inkloop.base.progress import Progress, Status, quiet
from inkloop.base.seeds import EVAL_SEED
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.ir.units import valid_counts
from inkloop.hil.checks import vectors
from inkloop.hil.checks.closed_loop import (
    Episode,
    at_every_step,
    drive,
    fresh_in_python,
    fresh_on_chip,
    replay,
    same_trace,
)
from inkloop.hil.checks.comparison import Mismatch, Tally, compare, compare_sweeps
from inkloop.hil.checks.device import Device
from inkloop.hil.checks.guard import guard_on_chip, guard_sequences
from inkloop.hil.checks.sweep import covering
from inkloop.hil.link.protocol import GUARD, POLICY, STEP, STEP_FLOAT
from inkloop.trainer.controller.signals import INT16
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import trace

VECTORS = 10_000
SEQUENCE_STEPS, LOOP_STEPS, GUARD_ROWS = 1_000, 1_000, 600
FULL_SWEEP, SWEEP_LENGTH = 65_536, 2_047
SWEEP_TICKS, REQUEST_TICKS = 64_000_000, 4_000_000
"""On an Uno: four seconds for a default sweep, and a quarter of a second for one request."""


@dataclass(frozen=True)
class Plan:
    """`vectors` is the number of random ones sent. `sweep` is for each of the two sweeps."""

    seed: int = 0
    vectors: int = VECTORS
    sweep: int | None = None
    episodes: int = 1
    plant: Plant | None = None


@dataclass(frozen=True)
class Result:
    name: str
    vectors: int
    mismatches: int
    first: Mismatch | None = None
    failure: str | None = None
    seconds: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class Trial:
    device: Device
    program: Program
    reference: Reference
    plan: Plan
    random: np.random.Generator

    def bounds(self, operation: int) -> tuple[Integers, Integers]:
        """The least and the greatest value that each input has in use."""
        counts = [vectors.usual_counts(signal) for signal in self.program.inputs]
        low, high = np.array(counts if operation == STEP else [INT16] * self.program.features).T
        return low, high

    def policy(self, rows: Integers) -> Integers:
        return np.asarray(self.reference.policy(rows), dtype=np.int64)

    def fresh_steps(self, rows: Integers) -> Integers:
        return fresh_in_python(self.reference, rows)


Check: TypeAlias = Callable[[Trial], Tally]


def policy_edges(trial: Trial) -> Tally:
    rows = vectors.edges(trial.program.edges, trial.random)
    return compare(POLICY, rows, trial.policy(rows), lambda: trial.device.policy(rows, timed=True))


def policy_random(trial: Trial) -> Tally:
    rows = vectors.uniform(*trial.bounds(POLICY), (trial.plan.vectors + 1) // 2, trial.random)
    return compare(POLICY, rows, trial.policy(rows), lambda: trial.device.policy(rows))


def step_edges(trial: Trial) -> Tally:
    """The ends of each range, and the readings that would put a plain feature on a knot."""
    knots = np.unique(np.concatenate([*trial.program.edges, vectors.LANDMARKS]))
    shares = (knots - INT16[0]) / (INT16[1] - INT16[0])
    points = [np.rint(np.interp(shares, (0, 1), s.count_range)) for s in trial.program.inputs]
    checked = [valid_counts(s) if s.valid else () for s in trial.program.inputs]
    edges = [[*knots, *ends] for knots, ends in zip(points, checked, strict=True)]
    return _sequence(trial, vectors.edges(edges, trial.random))


def step_random(trial: Trial) -> Tally:
    rows = vectors.uniform(*trial.bounds(STEP), (trial.plan.vectors + 1) // 2, trial.random)
    size = trial.device.batch_rows(STEP)
    expected = np.vstack([trial.fresh_steps(rows[i : i + size]) for i in range(0, len(rows), size)])
    return compare(STEP, rows, expected, lambda: trial.device.bursts(rows))


def step_float(trial: Trial) -> Tally:
    count, size = (trial.plan.vectors + 1) // 2, trial.device.batch_rows(STEP_FLOAT)
    columns = [vectors.readings(signal, count, trial.random) for signal in trial.program.inputs]
    readings, expected = np.column_stack(columns), []
    for start in range(0, count, size):
        trial.reference.reset()
        with np.errstate(invalid="ignore"):  # numpy warns as it widens a signalling NaN
            faults, outputs = trial.reference.steps_float(readings[start : start + size])
        expected.append(np.column_stack([np.ascontiguousarray(outputs, "<f4").view("<i2"), faults]))
    rows = readings.astype("<f4").view("<i2").astype(np.int64)
    return compare(
        STEP_FLOAT, rows, np.vstack(expected), lambda: trial.device.bursts(rows, STEP_FLOAT)
    )


def step_sequence(trial: Trial) -> Tally:
    count = min(SEQUENCE_STEPS, trial.plan.vectors)
    bounds = trial.bounds(STEP)
    rows = vectors.wandering(*bounds, count, trial.random)
    if calm := min(_memory_steps(trial.program), 2 * trial.plan.vectors):
        rows = np.vstack([vectors.wandering(*bounds, calm, trial.random).clip(*bounds), rows])
    set_points = [
        vectors.set_points(signal, len(rows), trial.random) for signal in trial.program.set_points
    ]
    return _sequence(trial, np.column_stack([rows, *set_points]))


def _memory_steps(program: Program) -> int:
    """Steps without a fault that reach a few decisions, and go twice round any delay line."""
    every = program.hold.every if program.hold else 1
    longest = max((slot.length for slot in program.slots), default=1)
    return every * (2 * longest + 2) if every * longest > 1 else 0


def _sequence(trial: Trial, rows: Integers) -> Tally:
    return compare(STEP, rows, trial.fresh_steps(rows), partial(fresh_on_chip, trial.device, rows))


def policy_sweep(trial: Trial) -> Tally:
    return _sweep(trial, POLICY, trial.policy)


def step_sweep(trial: Trial) -> Tally:
    return _sweep(trial, STEP, trial.fresh_steps)


def _sweep(trial: Trial, operation: int, expect: Callable[[Integers], Integers]) -> Tally:
    low, high = trial.bounds(operation)
    # Sized by a sample of its own, so that the check is the same when it is run alone.
    ticks = trial.device.ticks(operation, covering(low, high, 16, 16, trial.random)[0])
    cost = int(np.clip(ticks, 1, 2 * FULL_SWEEP))
    total = min(FULL_SWEEP, SWEEP_TICKS // cost) if trial.plan.sweep is None else trial.plan.sweep
    length = min(SWEEP_LENGTH, REQUEST_TICKS // cost, total) | 1
    sweeps = covering(low, high, total, length, trial.random)
    return compare_sweeps(trial.device, operation, sweeps, expect)


def guard(trial: Trial) -> Tally:
    count = min(GUARD_ROWS, trial.plan.vectors)
    sequences, expected = guard_sequences(trial.program, count, trial.random)
    ask = partial(guard_on_chip, trial.device, sequences)
    return compare(GUARD, np.vstack(sequences), expected, ask)


def closed_loop(trial: Trial) -> Tally:
    """Every step must match, and so must the plant's whole trace under the two controllers."""
    plant, device = trial.plan.plant, trial.device
    assert plant
    plant = at_every_step(plant)
    first = EVAL_SEED + trial.plan.seed
    seeds, horizon = range(first, first + trial.plan.episodes), min(plant.horizon, LOOP_STEPS)
    on_chip, episodes = drive(device, trial.reference, plant, seeds, horizon)
    tally = compare_episodes(device, trial.reference, episodes)

    kernel = Reference(trial.reference.program, every_step=True).kernel
    in_python, again = (trace(plant, kernel, seeds, horizon=horizon) for _ in "12")
    # A plant that does not repeat itself has no one trace to compare with.
    parted = same_trace(in_python, again) and not same_trace(in_python, on_chip)
    return Tally(tally.vectors, 1) if parted and not tally.mismatches else tally


def compare_episodes(device: Device, reference: Reference, episodes: Sequence[Episode]) -> Tally:
    rows = np.vstack([episode.rows for episode in episodes])
    got = np.vstack([episode.results for episode in episodes])
    expected = np.vstack([fresh_in_python(reference, episode.rows) for episode in episodes])
    return compare(STEP, rows, expected, lambda: replay(device, episodes), got)


CHECKS: dict[str, Check] = {
    "policy-edges": policy_edges,
    "policy-random": policy_random,
    "policy-sweep": policy_sweep,
    "step-edges": step_edges,
    "step-random": step_random,
    "step-sequence": step_sequence,
    "step-sweep": step_sweep,
    "step-float": step_float,
    "guard": guard,
    "closed-loop": closed_loop,
}


def applicable(device: Device, program: Program, plan: Plan) -> list[str]:
    left_out = {"closed-loop"} if plan.plant is None else set()
    left_out |= {"policy-sweep", "step-sweep"} if plan.sweep == 0 else set()
    left_out |= set() if device.identity.floats else {"step-float"}
    left_out |= set() if program.guard else {"guard"}
    return [name for name in CHECKS if name not in left_out]


def judged(name: str, check: Callable[[], Tally]) -> Result:
    started = time.monotonic()
    tally = check()
    failure = (
        str(tally.first or "the plant's trace differs from Python's") if tally.mismatches else None
    )
    seconds = round(time.monotonic() - started, 3)
    return Result(name, tally.vectors, tally.mismatches, tally.first, failure, seconds)


def run_checks(
    device: Device,
    program: Program,
    plan: Plan,
    names: Sequence[str] = (),
    progress: Progress = quiet,
) -> list[Result]:
    """Run the named checks, or all that apply. Each draws from its own seeded stream."""
    if "step-float" in names and not device.identity.floats:
        raise InkloopError("this agent was built without step_float; build it with --float")
    if "guard" in names and not program.guard:
        raise InkloopError("this model's guard has no monitor to check; leave out --check guard")
    reference, results = Reference(program), []
    chosen = list(names or applicable(device, program, plan))
    for done, name in enumerate(chosen):
        progress(Status("checking the chip against Python", done / len(chosen)))
        trial = Trial(
            device, program, reference, plan, np.random.default_rng([plan.seed, *name.encode()])
        )
        results.append(judged(name, partial(CHECKS[name], trial)))
    return results
