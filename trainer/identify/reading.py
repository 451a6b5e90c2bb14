"""From a log's columns to a recording: its clock, and its signals' names."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.base.errors import InkloopError, unknown
from inkloop.trainer.identify.recording import MIN_ROWS, Recording
from inkloop.trainer.logs.reader import read_log
from inkloop.trainer.rigs.schema import Actuator, Rig, Sensor

MAX_GAP = 200
"""In usual steps."""
SLOWEST = 300
"""The most periods of a given plant between rows. More means a clock in other units."""
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
_SPELLINGS = {
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[uµμ]s|usecs?|micros|microseconds?",
    "ns": "ns|nanos|nanoseconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
}


def read_recording(
    path: str | os.PathLike[str],
    time: str | float,
    time_unit: str | None,
    actuators: Sequence[str],
    sensors: Sequence[str],
) -> Recording:
    """`time` is a column, or the seconds between rows."""
    if time_unit is not None and time_unit not in SECONDS:
        raise unknown("time unit", time_unit, SECONDS)
    log = read_log(path, [*actuators, *sensors, *([time] if isinstance(time, str) else [])])
    m, count = len(actuators), len(actuators) + len(sensors)
    if len(log.values) < MIN_ROWS:
        raise InkloopError(f"{path} has {len(log.values)} rows; record at least {MIN_ROWS}")
    for row, column in np.argwhere(np.abs(log.values) > 1e20)[:1]:
        raise InkloopError(
            f"{path}: row {log.rows[row]}, {log.names[column]} is {log.values[row, column]:g}; "
            "mend or delete that row"
        )
    if isinstance(time, str):
        stamps = log.values[:, -1]
        unit = time_unit or _time_unit(log.names[-1], log.units[-1], stamps[0])
        times = _even_out(path, log.names[-1], (stamps - stamps[0]) * SECONDS[unit], log.rows)
    else:
        times = np.linspace(0.0, time * (len(log.values) - 1), len(log.values))
    units = dict(zip(log.names, log.units, strict=True))
    values, names = log.values, log.names
    times = _steadied(times, values[:, m:count])
    found = Recording(times, values[:, :m], values[:, m:count], names[:m], names[m:count], units)
    if not 1e-6 <= found.step <= 1e6:
        raise InkloopError(f"{path}: rows are {found.step:g} s apart; check --time and --time-unit")
    for row in np.flatnonzero(found.gaps > MAX_GAP * found.step)[:1]:
        raise InkloopError(
            f"{path}: row {log.rows[row + 1]} follows a gap of {found.gaps[row]:.4g} s; "
            "split the log there, and give the other part to --check"
        )
    return found


def _time_unit(name: str, unit: str, first: float) -> str:
    """As the heading says; else a date since 1973 shows its unit by its size."""
    word = (unit or re.split(r"[_\s/]", name)[-1]).lower()
    named = [key for key, spellings in _SPELLINGS.items() if re.fullmatch(spellings, word)]
    sized = [key for key in ("ns", "us", "ms") if first * SECONDS[key] > 1e8]
    return [*named, *sized, "s"][0]


def _even_out(path: str | os.PathLike[str], name: str, times: Vector, rows: Integers) -> Vector:
    """Rows that share a tick of a coarse clock are spread between its ticks."""
    for row in np.flatnonzero(np.diff(times) < 0)[:1]:
        raise InkloopError(
            f"{path}: {name} goes backwards at row {rows[row + 1]}; "
            "give one run in order, with --time naming its clock"
        )
    ticks = np.flatnonzero(np.diff(times, prepend=-1.0))
    if len(ticks) < 3:
        raise InkloopError(f"{path}: {name} hardly changes; name the clock's column with --time")
    index = np.arange(len(times))
    overhang = np.maximum(index - ticks[-1], 0) * times[-1] / ticks[-1]
    return np.asarray(np.interp(index, ticks, times[ticks]) + overhang)


def _steadied(times: Vector, readings: Matrix) -> Vector:
    """A host stamps rows as they arrive, often in bursts. If the readings are clearly smoother
    on an even clock that stays close to the stamps, that is the clock they were taken by."""
    even = np.linspace(0, times[-1], len(times))
    share = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
    rows = np.flatnonzero(np.abs(share - 0.5) > 0.05)
    if len(rows) < 10 or np.abs(times - even).max() > 4 * even[1]:
        return times
    before, middle, after = readings[rows], readings[rows + 1], readings[rows + 2]
    stamped, steady = (
        np.abs(before + s * (after - before) - middle).mean(axis=0) + 1e-30
        for s in (share[rows, None], 0.5)
    )
    return even if np.log(steady / stamped).mean() < np.log(0.85) else times


def matched(log: Recording, path: object, rig: Rig, plant: object) -> Recording:
    """The columns under the description's names: by name if they have them, else in order."""

    def order(columns: Sequence[str], names: list[str], option: str) -> list[int]:
        if len(columns) != len(names) or set(columns) & ({*rig.inputs, *rig.outputs} - {*names}):
            raise InkloopError(
                f"{option} must be the columns of {', '.join(names)} in {plant}; "
                "inputs drive the rig, and outputs are its readings"
            )
        return [*map(columns.index, names)] if {*columns} == {*names} else [*range(len(names))]

    commands = log.commands[:, order(log.actuators, list(rig.outputs), "--inputs")]
    readings = log.readings[:, order(log.sensors, list(rig.inputs), "--outputs")]
    if log.step > SLOWEST * rig.period:
        raise InkloopError(
            f"{path}: rows are {log.step:.4g} s apart, and {plant} has a period of "
            f"{rig.period:g} s; if the clock is not in seconds, add --time-unit"
        )
    ends: list[tuple[str, Actuator | Sensor]] = [*rig.outputs.items(), *rig.inputs.items()]
    for (name, end), column in zip(ends, (*commands.T, *readings.T), strict=True):
        (low, high), middle = end.range, np.median(np.abs(column - np.mean(end.range)))
        if middle > 2 * (high - low) and not getattr(end, "per_count", None):
            raise InkloopError(
                f"{path}: {name} runs from {column.min():g} to {column.max():g}, and {plant} "
                f"gives it [{low:g}, {high:g}]; log it in the description's units"
            )
    for i, sensor in enumerate(rig.inputs.values()):
        if sensor.wraps:
            readings[:, i] = np.unwrap(readings[:, i], period=float(np.ptp(sensor.range)))
    return replace(
        log,
        commands=commands,
        readings=readings,
        actuators=tuple(rig.outputs),
        sensors=tuple(rig.inputs),
        units={name: end.unit for name, end in ends},
    )
