"""Learning from a teacher function, which is asked again at the states that the student visits.

This is DAgger (Ross, Gordon and Bagnell, 2011).
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.base.progress import Status, quiet
from inkloop.base.seeds import TRAINING_SEEDS
from inkloop.trainer.controller.chain import in_units
from inkloop.trainer.controller.chain_kernel import chained
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.fit.examples import Examples, examples_of, hold_out
from inkloop.trainer.fit.sources import Dataset, Teacher, ask
from inkloop.trainer.fit.supervised import FitConfig
from inkloop.trainer.kernel import RESERVED, RUNNING, Callback, Kernel, Pointer, python_controller
from inkloop.trainer.learners.runner import joined
from inkloop.trainer.learners.survey import ranged
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import Trace, run, trace

Supervised: TypeAlias = Callable[[FitConfig, Examples], Policy]

ROUNDS, RESHAPING = 9, 3
"""The most rounds, and how many share one search for a structure."""
JUDGING_EPISODES, CLOSE_ENOUGH = 40, 0.015
NARROW = 0.05
"""Limits of which the episodes cover less than this give way to what was seen."""
EXPLORATION = 0.1
"""Noise on the student's actions, so that it also learns the way back from a slip."""


def teacher_kernel(teacher: Teacher, plant: Plant) -> Kernel:
    """The teacher as a controller, held to the plant's range and levels.

    On a described plant it takes the policy's place in the chain, and is given the features.
    """
    if plant.signal_chain:
        return chained(plant.chain, _policy_kernel(teacher, plant))
    return python_controller(
        lambda readings: _applied(plant, ask(teacher, readings, len(plant.outputs))),
        len(plant.inputs),
        lambda: None,
    )


def _policy_kernel(teacher: Teacher, plant: Plant) -> Kernel:
    """It lays out its state as a control kernel does."""
    signals, count = (*plant.chain.features, *plant.outputs), len(plant.chain.features)
    scales = [(signal.centre, signal.half_width) for signal in signals]

    def body(data: Pointer, state: Pointer, features: Pointer, drives: Pointer) -> int:
        wanted = _applied(plant, ask(teacher, features[:count], len(plant.outputs)))
        for i, value in enumerate(features[:count] + wanted):
            state[RESERVED + i] = (value - scales[i][0]) / scales[i][1]
        for o, drive in enumerate(wanted):
            drives[o] = drive
        return RUNNING

    return Kernel(Callback(body), memory=RESERVED + count + 2 * len(plant.outputs))


def imitate(
    learn: Supervised, config: FitConfig, teacher: Teacher, plant: Plant, samples: int
) -> tuple[FloatController, Dataset, Dataset]:
    """Start from the teacher's own episodes, add `samples` of the student's states each round, and
    keep the student with the best return. Also gives the rows learned from and those held out."""
    seeds = config.rng.integers(*TRAINING_SEEDS, size=JUDGING_EPISODES)
    expert = teacher_kernel(teacher, plant)
    config.progress(Status("watching the teacher"))
    target = float(run(plant, expert, seeds).returns.mean())
    table = config.rng.permutation(_visit(plant, expert, config.rng, samples))
    count, fresh = len(plant.chain.features), table[:samples]
    kept = held = table[:0]
    best, best_return, policy = None, -math.inf, None
    for number in range(ROUNDS):
        learning, reporting = hold_out(len(fresh), config.rng)
        kept = config.rng.permutation(np.vstack([kept, fresh[learning]]))
        held = np.vstack([held, fresh[reporting]])
        chain = ranged(plant, plant.chain, kept[:, :count], NARROW, None)
        examples = examples_of(chain, kept[:, :count], kept[:, count:])
        this_round = replace(config, progress=quiet, earlier=policy if number % RESHAPING else None)
        policy = learn(this_round, examples)
        student = FloatController(chain, policy)
        found = float(run(plant, control_kernel(student), seeds).returns.mean())
        if best is None or found > best_return:
            best, best_return = student, found
        config.progress(Status("relabelling the student's states", (number + 1) / ROUNDS, found))
        if number == ROUNDS - 1 or (number and best_return >= target - CLOSE_ENOUGH * abs(target)):
            break
        states = _visit(plant, control_kernel(student, EXPLORATION), config.rng, samples)
        states = config.rng.permutation(states)[:samples, :count]
        labels = [_applied(plant, ask(teacher, state, len(plant.outputs))) for state in states]
        fresh = np.hstack([states, labels])
    best = best or student
    learned, unseen = (
        Dataset(best.chain, rows[:, :count], rows[:, count:]) for rows in (kept, held)
    )
    return best, learned, unseen


def _applied(plant: Plant, actions: list[float]) -> list[float]:
    return list(map(Signal.quantize, plant.outputs, actions))


def _visit(plant: Plant, controller: Kernel, rng: np.random.Generator, steps: int) -> Matrix:
    """What the policy saw and asked for, over whole episodes that hold that many steps."""
    signals = (*plant.chain.features, *plant.outputs) if plant.signal_chain else ()
    traces: list[Trace] = []
    while (missing := steps - sum(len(part.rewards) for part in traces)) > 0:
        seeds = rng.integers(*TRAINING_SEEDS, size=math.ceil(missing / plant.horizon))
        traces.append(trace(plant, controller, seeds, watch=len(signals)))
    seen = joined(traces)
    return in_units(signals, seen.watched) if signals else np.hstack([seen.readings, seen.actions])
