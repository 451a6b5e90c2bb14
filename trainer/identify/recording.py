"""A log as times, commands and readings."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.trainer.identify.statistics import memory, noise

MIN_ROWS, EXCERPT = 30, 3000
TICKS = 20
"""A linear model's steps are rounded to this part of the usual one, without drift."""


@dataclass(frozen=True, eq=False)
class Recording:
    """A row's readings were taken just before its commands, which hold until the next row."""

    times: Vector
    commands: Matrix
    readings: Matrix
    actuators: tuple[str, ...]
    sensors: tuple[str, ...]
    units: dict[str, str]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Integers) -> "Recording":
        times, commands, readings = self.times[rows], self.commands[rows], self.readings[rows]
        return replace(self, times=times - times[0], commands=commands, readings=readings)

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    @cached_property
    def gaps(self) -> Vector:
        return np.diff(self.times)

    @cached_property
    def step(self) -> float:
        """A mean, which a coarse clock does not bias, of the gaps near the median."""
        middle = np.quantile(self.gaps, 0.5, method="lower")
        return float(self.gaps[np.abs(self.gaps / middle - 1) < 0.55].mean())

    @cached_property
    def spreads(self) -> Vector:
        return np.asarray(np.maximum(self.readings.std(axis=0), 1e-30))

    @cached_property
    def noise(self) -> Vector:
        return np.asarray(np.maximum([noise(y) for y in self.readings.T], 1e-3 * self.spreads))

    @cached_property
    def rounded_gaps(self) -> tuple[Vector, Integers]:
        """The distinct lengths of step, and which of them follows each row."""
        tick = self.step / TICKS
        lengths, which = np.unique(np.diff(np.rint(self.times / tick)), return_inverse=True)
        return lengths * tick, which

    def drive(self, actuator: int, dead_band: float, rest: float = 0.0) -> Vector:
        command = self.commands[:-1, actuator]
        return np.asarray(command - np.clip(command, -dead_band, dead_band) - rest)

    def delayed(self, drive: Vector, delay: float, moving: bool) -> Vector:
        """The mean of a delayed drive over each step. Before the log, a moving plant had the
        first row's drive, and any other had none."""
        if not delay:
            return drive
        area = np.concatenate([[0.0], np.cumsum(drive * self.gaps)])
        before = drive[0] * moving * np.minimum(self.times - delay, 0.0)
        moved = np.interp(self.times - delay, self.times, area) + before
        return np.asarray(np.diff(moved) / self.gaps)


def excerpt(log: Recording, rows: int = EXCERPT) -> Recording:
    """About so many rows to search on: thinned as far as the signals allow, then the liveliest."""
    if len(log) <= 1.5 * rows:
        return log
    slowness = min(memory(column) for column in (*log.commands.T, *log.readings.T))
    kept = np.arange(len(log)) % max(1, min(len(log) // rows, slowness // 20)) == 0
    changes = np.append(False, np.diff(log.commands, axis=0).any(axis=1))
    thinned = log[np.flatnonzero(kept | changes if changes.sum() < kept.sum() / 2 else kept)]
    if len(thinned) <= 1.5 * rows:
        return thinned

    def liveliness(first: int) -> float:
        part = thinned[first : first + rows]
        return float(np.prod(part.commands.std(axis=0)) * part.spreads.prod() ** 0.1)

    firsts = range(0, len(thinned) - rows + 1, rows // 2)
    first = max(firsts, key=liveliness)
    return thinned[first : first + rows]
