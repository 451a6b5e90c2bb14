"""Measures of fit, and the test of whether a parameter earns its place."""

import math
from collections.abc import Sequence

import numpy as np

from inkloop.base.arrays import Matrix, Vector

EXACT = 3e-4
"""An RMS error under this share of a reading's spread is as good as none."""


def fit_pct(readings: Matrix, predicted: Matrix, spreads: Vector) -> Vector:
    """100·(1 − RMS error / standard deviation) for each column."""
    error = np.sqrt(np.mean((readings - predicted) ** 2, axis=0))
    return np.asarray(100 * (1 - error / spreads))


def autocorrelation(signal: Vector) -> Vector:
    size = 2 ** math.ceil(math.log2(2 * len(signal)))
    power = np.abs(np.fft.rfft(signal - signal.mean(), size)) ** 2
    found = np.fft.irfft(power)[: len(signal)]
    return found / (found[0] or 1.0)


def memory(signal: Vector) -> int:
    """The rows that it takes a signal to lose half of its likeness to itself."""
    return int(np.argmax(autocorrelation(signal) < 0.5))


def independent_rows(errors: Vector) -> float:
    """Errors that drift together are fewer witnesses than they are rows."""
    correlation = autocorrelation(errors)
    return len(errors) / (1 + 2 * float(correlation[1 : np.argmax(correlation <= 0)].sum()))


def is_noise(errors: Matrix) -> bool:
    """Whether no column has a pattern left to explain."""
    return all(e.std() < EXACT or independent_rows(e) > 0.7 * len(e) for e in errors.T)


def simplest(candidates: Sequence[tuple[Matrix, int]]) -> int:
    """Which of these (errors, parameters) is best by Schwarz's criterion. The errors have a
    column for each sensor, as shares of its spread."""
    misfits = np.log([np.mean(errors**2, axis=0) + EXACT**2 for errors, _ in candidates])
    closest = candidates[int(misfits.sum(axis=1).argmin())][0]
    rows = np.array([max(independent_rows(column), 20.0) for column in closest.T])
    price = math.log(rows.max())
    return int(np.argmin(misfits @ rows + [price * count for _, count in candidates]))


def lagged(signals: Matrix, first: int, last: int) -> Matrix:
    """For each row from `last` on, the signals from `first` to `last` rows earlier."""
    return np.column_stack([signals[last - k : len(signals) - k] for k in range(first, last + 1)])


def regress(target: Matrix, columns: Matrix) -> Matrix:
    """Least squares by the normal equations, whose cost in memory is nothing like the log's."""
    gram = columns.T @ columns
    sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    scaled = gram / sizes / sizes[:, None]
    weights = np.linalg.lstsq(scaled, ((columns.T @ target).T / sizes).T, rcond=1e-13)[0]
    return np.asarray((weights.T / sizes).T)


def unexplained(target: Vector, columns: Matrix) -> float:
    """The variance that a regression with a constant leaves."""
    target, columns = target - target.mean(), columns - columns.mean(axis=0)
    return float(np.mean((target - columns @ regress(target, columns)) ** 2))


def noise(signal: Vector) -> float:
    """The standard deviation of the white part, from second differences less the largest few."""
    bends = np.diff(signal, 2) ** 2
    # A normal variable's smallest 95% of squares have a mean of 0.759.
    return math.sqrt(float(bends[bends <= np.quantile(bends, 0.95)].mean()) / 0.759 / 6)
