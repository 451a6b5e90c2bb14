"""A plant on the PC with the chip as its controller."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.codegen.ir.reference import Reference
from inkloop.hil.checks.device import Device
from inkloop.trainer.kernel import python_controller
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import Trace, trace


@dataclass(frozen=True, eq=False)
class Episode:
    """What crossed the line from a fresh start: counts in; counts and a fault code out.

    Each row of counts holds the inputs, and then the set points that were in force.
    """

    rows: Integers
    results: Integers


def at_every_step(plant: Plant) -> Plant:
    """The chip is called at each period, also where a simulation skips to the next decision."""
    return plant.problem.judged(1) if plant.problem else plant


def drive(
    device: Device,
    reference: Reference,
    plant: Plant,
    seeds: Sequence[int],
    horizon: int | None = None,
) -> tuple[Trace, list[Episode]]:
    """The reference only converts between the plant's units and the chip's counts."""
    logs: list[list[tuple[Integers, Integers]]] = []

    def reset() -> None:
        device.reset()
        logs.append([])

    def step(readings: list[float]) -> Iterable[float]:
        inputs = device.identity.inputs
        set_points = [
            reference.set_point_counts(k, set_point)
            for k, set_point in enumerate(readings[inputs:])
        ]
        counts = np.array([*reference.to_counts(readings[:inputs]), *set_points], dtype=np.int64)
        for k, set_point in enumerate(set_points):
            if not logs[-1] or logs[-1][-1][0][inputs + k] != set_point:
                device.set_point(k, set_point)
        result = device.steps(counts[None, :inputs])[0]
        logs[-1].append((counts, result))
        return reference.to_units(result[:-1])

    wanted = len(plant.inputs) + len(reference.program.set_points)
    traced = trace(plant, python_controller(step, wanted, reset), seeds, horizon=horizon)
    return traced, [Episode(*map(np.array, zip(*log, strict=True))) for log in logs]


def _stretches(
    rows: Integers, inputs: int, set_point: Callable[[int, int], None]
) -> Iterator[Integers]:
    """The inputs of each run of rows that share their set points, once those have been set."""
    changes = np.flatnonzero(np.diff(rows[:, inputs:], axis=0).any(axis=1)) + 1
    for stretch in np.split(rows, changes):
        for index, counts in enumerate(stretch[:1, inputs:].ravel().tolist()):
            set_point(index, counts)
        yield stretch[:, :inputs]


def fresh_in_python(reference: Reference, rows: Integers) -> Integers:
    reference.reset()
    parts = _stretches(rows, len(reference.program.inputs), reference.set_point)
    return np.vstack([np.column_stack(reference.steps(part)[::-1]) for part in parts])


def fresh_on_chip(device: Device, rows: Integers) -> Integers:
    device.reset()
    parts = _stretches(rows, device.identity.inputs, device.set_point)
    return np.vstack([device.steps(part) for part in parts])


def replay(device: Device, episodes: Sequence[Episode]) -> Integers:
    """The chip's results for the episodes' inputs, one after another."""
    return np.vstack([fresh_on_chip(device, episode.rows) for episode in episodes])


def same_trace(first: Trace, second: Trace) -> bool:
    return all(
        np.array_equal(getattr(first, part), getattr(second, part))
        for part in ("readings", "actions", "rewards")
    )
