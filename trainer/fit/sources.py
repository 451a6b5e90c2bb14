"""Where examples come from: a log, arrays, or a teacher function."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.base.errors import InkloopError, unknown
from inkloop.base.files import FilePath
from inkloop.base.options import number
from inkloop.base.records import first_problem
from inkloop.base.text import one_line
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.signals import MAX_INPUTS, MAX_OUTPUTS, Signal
from inkloop.trainer.fit.examples import check_rows
from inkloop.trainer.learners.survey import ranged
from inkloop.trainer.logs.reader import Columns, listed, read_log
from inkloop.trainer.plants.errors import exception_text
from inkloop.trainer.plants.plant import Plant

Ranges: TypeAlias = Mapping[str, tuple[float, float]]
Teacher: TypeAlias = Callable[[Vector], ArrayLike]

PILE = 0.01
"""A column saturates if this share of its rows, and more than one, sits at an extreme."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Examples in the user's units, and the chain that covers them."""

    chain: Chain
    readings: Matrix
    actions: Matrix

    def __getitem__(self, rows: Integers) -> "Dataset":
        return Dataset(self.chain, self.readings[rows], self.actions[rows])


def from_log(
    path: str | os.PathLike[str],
    inputs: Columns | None,
    outputs: Columns | None,
    ranges: Ranges,
    plant: Plant | None,
) -> Dataset:
    """With a plant, the columns default to the names of its signals."""
    reads = listed(inputs) or [s.name for s in (plant.chain.features if plant else ())]
    drives = listed(outputs) or [s.name for s in (plant.outputs if plant else ())]
    if not reads or not drives:
        raise InkloopError("choose the log's columns, such as --inputs angle,rate --outputs force")
    _check_counts(len(reads), len(drives))
    log = read_log(path, [*reads, *drives])
    typed = dict(zip([*reads, *drives], log.names, strict=True))
    named = {typed.get(name, name): bounds for name, bounds in ranges.items()}
    try:
        return _table(log.names, log.units, log.values, len(reads), named, plant)
    except InkloopError as error:
        raise InkloopError(f"{path}: {error}") from None


def from_arrays(
    pair: tuple[ArrayLike, ArrayLike],
    inputs: Columns | None,
    outputs: Columns | None,
    ranges: Ranges,
    plant: Plant | None,
) -> Dataset:
    """Each array has a row for each example, and may be flat if it has one column."""
    advice = "give a log, a teacher function, or a pair of arrays (inputs, outputs)"
    try:
        readings, actions = (np.asarray(side, dtype=np.float64) for side in pair)
    except (TypeError, ValueError) as error:
        raise InkloopError(f"cannot read the examples ({error}); {advice}") from None
    if not {readings.ndim, actions.ndim} <= {1, 2} or len(readings) != len(actions):
        raise InkloopError(
            f"the arrays have shapes {readings.shape} and {actions.shape}; "
            "give each one row for each example"
        )
    values = np.column_stack([readings, actions])
    count = readings.shape[1] if readings.ndim == 2 else 1
    _check_counts(count, values.shape[1] - count)
    names = _names(inputs, count, "input") + _names(outputs, values.shape[1] - count, "output")
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise InkloopError(
            f"{names[column]} is {values[row, column]} at index {row}; drop that row"
        )
    return _table(names, [""] * len(names), values, count, ranges, plant)


def with_safe_values(table: Dataset, safe: Mapping[str, float], stated: Ranges | None) -> Dataset:
    """Each output's range is widened to hold its safe value.

    For a log, `stated` holds the ranges that the user gave. The rest are only the log's extremes,
    which are seldom safe. Zero is, unless the signal is a code far from it, like a servo's pulse.
    """
    given, outputs = {name.casefold(): value for name, value in safe.items()}, []
    for name in sorted(given.keys() - {s.name.casefold() for s in table.chain.outputs}):
        raise unknown("output for a safe value,", name, [s.name for s in table.chain.outputs])
    for signal in table.chain.outputs:
        value = safe.get(signal.name, given.get(signal.name.casefold()))
        guessed = stated is not None and (signal.low, signal.high) not in map(
            tuple, stated.values()
        )
        if value is None and guessed and abs(signal.safe) > 2 * signal.half_width:
            raise InkloopError(
                f"{signal.name} runs from {signal.low:g} to {signal.high:g}, far from zero, so its "
                f"value on a fault is unknown; add --safe {signal.name}=VALUE"
            )
        if value is not None or guessed:
            value = number(signal.name, value or 0.0)
            low, high = min(signal.low, value), max(signal.high, value)
            wide = _signal(signal.name, signal.unit, low, high)
            outputs.append(wide.model_copy(update={"safe_at": value or None}))
        else:
            outputs.append(signal)
    return replace(table, chain=Chain(inputs=table.chain.inputs, outputs=tuple(outputs)))


def from_teacher(
    teacher: Teacher,
    inputs: Columns | None,
    outputs: Columns | None,
    ranges: Ranges,
    samples: int,
    rng: np.random.Generator,
) -> Dataset:
    """Ask at random points. The inputs default to every range that is not an output's."""
    names = listed(inputs) or [name for name in ranges if name not in listed(outputs)]
    if not names or not set(names) <= set(ranges):
        raise InkloopError("a teacher needs a plant, or ranges={'x': (low, high)} for each input")
    signals = [_signal(name, "", *ranges[name]) for name in names]
    lows, highs = [s.low for s in signals], [s.high for s in signals]
    readings = rng.uniform(lows, highs, (samples, len(names)))
    count = len(listed(outputs)) or len(ask(teacher, readings[0], None))
    actions = [ask(teacher, row, count) for row in readings]
    return from_arrays((readings, actions), names, outputs, ranges, None)


def ask(teacher: Teacher, readings: ArrayLike, outputs: int | None) -> list[float]:
    """The teacher's actions for one row of readings, checked."""
    try:
        answer = teacher(np.array(readings, dtype=np.float64))
    except Exception as error:
        raise InkloopError(
            f"the teacher raised {exception_text(error)}, given {np.asarray(readings).tolist()}; "
            "fix it there"
        ) from error
    try:
        actions: list[float] = np.array(answer, dtype=np.float64).ravel().tolist()
    except (TypeError, ValueError):
        actions = []
    if not 0 < len(actions) == (outputs or len(actions)) or not all(map(math.isfinite, actions)):
        raise InkloopError(
            f"the teacher returned {one_line(repr(answer)):.60} "
            f"at {np.asarray(readings).tolist()}; "
            f"return a finite number for each output{f' ({outputs})' if outputs else ''}"
        )
    return actions


def _table(
    names: Sequence[str],
    units: Sequence[str],
    values: Matrix,
    inputs: int,
    ranges: Ranges,
    plant: Plant | None,
) -> Dataset:
    check_rows(len(values))
    for place, (name, column) in enumerate(zip(names, values.T, strict=True)):
        if names.count(name) > 1:
            raise InkloopError(f"two signals are called {name!r}; give each its own name")
        if column.min() == column.max():
            role = "input" if place < inputs else "output"
            raise InkloopError(
                f"{role} {name!r} is constant ({column[0]:g} in every row), so there is nothing "
                f"to learn from it; leave it out of --{role}s"
            )
    readings, actions = values[:, :inputs], values[:, inputs:]
    if plant is not None:
        reads = len(plant.chain.features)
        if ranges or (inputs, actions.shape[1]) != (reads, len(plant.outputs)):
            raise InkloopError(
                f"{plant.name} has {reads} inputs and {len(plant.outputs)} outputs, "
                "with their own ranges; give that many columns, in its order, and no range"
            )
        return Dataset(ranged(plant, plant.chain, readings, 0.0, None), readings, actions)
    given = {name.casefold(): bounds for name, bounds in ranges.items()}
    for name in sorted(given.keys() - {name.casefold() for name in names}):
        raise unknown("signal in a range,", name, names)
    signals = []
    for name, unit, column in zip(names, units, values.T, strict=True):
        low, high = ranges.get(name) or given.get(name.casefold()) or _bounds(column)
        signals.append(_signal(name, unit, low, high))
        if low >= column.max() or high <= column.min():
            raise InkloopError(f"no row of {name!r} lies inside {low:g}:{high:g}; check its unit")
    chain = Chain(inputs=tuple(signals[:inputs]), outputs=tuple(signals[inputs:]))
    return Dataset(chain, readings, actions)


def _signal(name: str, unit: str, low: float, high: float) -> Signal:
    try:
        return Signal(name=name, unit=unit, low=low, high=high)
    except ValidationError as error:
        raise InkloopError(f"signal {name[:40]!r}: {first_problem(error)}") from None


def _bounds(column: Vector) -> tuple[float, float]:
    """The extremes, moved out to round figures unless the column saturates there."""
    low, high = float(column.min()), float(column.max())
    if not 1e-30 < high - low < 1e30:
        return low, high
    digits = 2 - math.floor(math.log10(high - low))
    step, many = 2 * 10.0**-digits, max(PILE * len(column), 1)
    if np.count_nonzero(column == low) <= many:
        low = min(low, round(math.floor(low / step + 1e-9) * step, digits))
    if np.count_nonzero(column == high) <= many:
        high = max(high, round(math.ceil(high / step - 1e-9) * step, digits))
    return low, high


def _names(given: Columns | None, count: int, role: str) -> list[str]:
    names = listed(given) or [f"{role}_{n + 1}" for n in range(count)]
    if len(names) != count:
        raise InkloopError(f"there are {len(names)} names for {count} {role}s; give one for each")
    return names


def _check_counts(inputs: int, outputs: int) -> None:
    for role, count, limit in (("inputs", inputs, MAX_INPUTS), ("outputs", outputs, MAX_OUTPUTS)):
        if not 1 <= count <= limit:
            raise InkloopError(f"there are {count} {role}; give from 1 to {limit}")


Source: TypeAlias = FilePath | tuple[ArrayLike, ArrayLike] | Teacher


def dataset(
    examples: Source,
    inputs: Columns | None,
    outputs: Columns | None,
    ranges: Ranges,
    plant: Plant | None,
    samples: int,
    rng: np.random.Generator,
) -> Dataset:
    if isinstance(examples, str | os.PathLike):
        return from_log(examples, inputs, outputs, ranges, plant)
    if callable(examples):
        return from_teacher(examples, inputs, outputs, ranges, samples, rng)
    return from_arrays(examples, inputs, outputs, ranges, plant)
