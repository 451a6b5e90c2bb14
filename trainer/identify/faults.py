"""Faults of a recording: those that can be mended, and those that rule out any model."""

from dataclasses import replace

import numpy as np

from inkloop.base.files import FilePath
from inkloop.trainer.identify.recording import MIN_ROWS, Recording
from inkloop.trainer.identify.statistics import lagged, regress, unexplained


def despiked(log: Recording) -> tuple[Recording, int]:
    """Replace lone readings that leap far and come straight back, and count them."""
    y = log.readings
    middle = np.median([y[1:-1], y[:-2], y[2:]], axis=0)
    middle = np.vstack([np.median(y[:3], axis=0), middle, np.median(y[-3:], axis=0)])
    span = np.ptp(middle, axis=0)
    usual = np.quantile(np.abs(np.diff(middle, axis=0)), 0.99, axis=0)
    spikes = (np.abs(y - middle) > np.maximum(span / 2, 10 * usual)) & (span > 0)
    return replace(log, readings=np.where(spikes, middle, y)), int(spikes.sum())


def logged_late(log: Recording) -> bool:
    """Whether readings answer a step in its own row: then a row holds the command that led up to
    it. Feedback would also tie them, but against the way that the plant goes on to move."""
    part = log[:100_000]
    if np.diff(part.commands, axis=0).any(axis=1).mean() > 0.1 or len(part) < 100:
        return False
    changes = np.diff(np.hstack([part.commands, part.readings]), axis=0)
    past, m = lagged(changes, 1, 3), len(log.actuators)
    now = changes[3:] - past @ regress(changes[3:], past)
    at_once, next_row = regress(now[:, m:], now[:, :m]), regress(changes[4:, m:], now[:-1, :m])
    share = (at_once * now[:, :m].std(axis=0)[:, None] / (now[:, m:].std(axis=0) + 1e-30)) ** 2
    return bool(np.any((share > max(0.05, 30 / len(part))) & (at_once * next_row > 0)))


def moved_up(log: Recording) -> Recording:
    return replace(log, commands=np.vstack([log.commands[1:], log.commands[-1:]]))


def repaired(logs: list[tuple[FilePath, Recording]]) -> tuple[list[Recording], list[str]]:
    """Logs of one rig with their faults mended, and a warning for each repair."""
    mended, warnings = [], []
    for path, log in logs:
        found, spikes = despiked(log)
        mended.append(found)
        if spikes:
            warnings.append(f"{path}: lone wild readings were replaced by a neighbour ({spikes})")
    if logged_late(mended[0]):
        warnings.append("readings answer a step in its own row, so commands act a row earlier")
        mended = list(map(moved_up, mended))
    return mended, warnings


def shortcoming(log: Recording) -> str | None:
    """Why no model can be learned from these rows, and what to do about it."""
    for name, column in zip(log.actuators, log.commands[:-5].T, strict=True):
        if not np.ptp(column):
            return f"{name} never changes; record some steps of it, starting before the first"
    for name, column in zip(log.sensors, log.readings.T, strict=True):
        if not np.ptp(column):
            return f"{name} never changes; check the sensor, or drive the rig harder"
    for j, name in enumerate(log.actuators[1:], 1):
        if unexplained(log.commands[:, j], log.commands[:, :j]) < 1e-3 * log.commands[:, j].var():
            others = " and ".join(log.actuators[:j])
            return f"{name} moves in step with {others}; change each at different times"
    part = log[:100_000]
    for name, column in zip(log.actuators, part.commands.T, strict=True):
        own, seen = lagged(column, 1, 3), lagged(part.readings, 0, 3)
        alone = unexplained(column[3:], own)
        enough = len(part) > 10 * seen.shape[1] and np.count_nonzero(np.diff(column)) > MIN_ROWS
        fed_back = enough and unexplained(column[3:], np.hstack([own, seen])) < 1e-4 * alone
        if fed_back and alone > 1e-4 * column.var():
            return (
                f"{name} follows from the readings alone, so the log shows the controller and "
                "not the plant; add an excitation to it, as inkloop record does"
            )
    return None
