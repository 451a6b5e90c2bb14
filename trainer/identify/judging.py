"""Scoring a fitted description on rows that it has and has not seen, beside a linear model."""

from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.identify.recording import Recording
from inkloop.trainer.identify.simulation import CandidateModel, Simulation
from inkloop.trainer.identify.statistics import fit_pct, lagged, regress, unexplained

ORDER = 4
"""The past rows that the linear model reads."""
FILTERED_ROWS = 50_000
"""Short horizons are scored on no more rows than this, to bound the filter's time."""


@dataclass(frozen=True, eq=False)
class Fits:
    """For each sensor: simulated from the commands alone, and over short horizons."""

    free: Vector
    short: Vector
    linear: Vector
    overall: Vector
    """As `free`, but on every row of the log, seen or not."""


def judge(
    candidate: CandidateModel, seen: Recording, log: Recording, first: int, horizon: int
) -> Fits:
    """Score `log` from row `first` on. Both models learned from `seen`."""
    simulated = Simulation(candidate, log).free()
    free = fit_pct(log.readings[first:], simulated[first:], log.spreads)
    process_noise = Simulation(candidate, seen[: FILTERED_ROWS // 10]).process_noise(horizon)
    skipped = max(0, first - FILTERED_ROWS // 5)
    part = log[skipped : first + FILTERED_ROWS]
    rows = slice(max(first - skipped, horizon + 1), None)
    short = Simulation(candidate, part).restarted(horizon, process_noise)
    plain = _autoregression(seen[:FILTERED_ROWS], part, horizon)
    fits = (fit_pct(part.readings[rows], found[rows], log.spreads) for found in (short, plain))
    return Fits(free, next(fits), next(fits), fit_pct(log.readings, simulated, log.spreads))


def _autoregression(seen: Recording, log: Recording, horizon: int) -> Matrix:
    """Each row as a least-squares sum of the last few, run on its own output between restarts."""
    order = min(ORDER, horizon)
    sensors, known = len(log.sensors), np.hstack([seen.readings, seen.commands])
    mean = known.mean(axis=0)
    past = lagged(known - mean, 1, order)
    weights = regress((known - mean)[order:, :sensors], np.column_stack([past, np.ones(len(past))]))
    rows = np.pad(np.hstack([log.readings, log.commands]) - mean, ((0, horizon), (0, 0)), "edge")
    starts, found = np.arange(horizon, len(log), horizon), rows[:, :sensors].copy()
    recent = [rows[starts - k] for k in range(order)]
    reach = 1e3 * seen.spreads
    for ahead in range(1, horizon + 1):
        predicted = np.clip(np.hstack(recent) @ weights[:-1] + weights[-1], -reach, reach)
        found[starts + ahead] = predicted
        recent = [np.hstack([predicted, rows[starts + ahead, sensors:]]), *recent[:-1]]
    return np.asarray(found[: len(log)] + mean[:sensors])


def evidence(candidate: CandidateModel, log: Recording) -> Vector:
    """For each sensor, how much the commands add to what its own past says of its next row, as
    twice a log-likelihood ratio less the columns spent. A drift that fits by chance adds nothing.
    """
    if candidate.horizon is None:
        causes = [column[:, None] for column in Simulation(candidate, log).free().T]
    else:
        actuators = enumerate(candidate.rig.outputs.values())
        drives = [log.delayed(log.drive(j, a.dead_band), a.delay, True) for j, a in actuators]
        causes = [np.pad(np.column_stack(drives), ((1, 0), (0, 0)), "edge")] * len(log.sensors)
    found = []
    for reading, cause in zip(log.readings.T, causes, strict=True):
        own, told = lagged(reading, 1, ORDER), lagged(cause, 0, ORDER)
        alone, both = (unexplained(reading[ORDER:], x) for x in (own, np.hstack([own, told])))
        floor = 1e-14 * reading.var()
        found.append(len(own) * np.log((alone + floor) / (both + floor)) - told.shape[1])
    return np.array(found)
