"""Compiled loops over the rows of a log.

A plant is (slope, measure, substeps, steps, sensing). With the addresses of the user's equations,
`sensing` holds their parameters. Without, x ← steps[which[k]]·[x; u] and y = sensing·[x; u].
"""

from typing import TypeAlias

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.trainer.kernel import at, call, compiled
from inkloop.trainer.rigs.equations import runge_kutta

Packed: TypeAlias = tuple[int, int, int, Matrix, Matrix]


@compiled
def respond(steps: Matrix, which: Integers, drive: Vector, first: int, out: Matrix) -> None:
    """Fill `out` with the leading states of a path with one drive. State `first` starts at one."""
    n = steps.shape[1]
    x, after = np.zeros(n), np.zeros(n)
    if first >= 0:
        x[first] = 1.0
    for k in range(len(drive) + 1):
        for i in range(len(out)):
            out[i, k] = x[i]
        if k < len(drive):
            for i in range(n):
                total = steps[which[k], i, n] * drive[k]
                for j in range(n):
                    total += steps[which[k], i, j] * x[j]
                # Subnormal numbers are slow.
                after[i] = total if abs(total) > 1e-100 else 0.0
            for i in range(n):
                x[i] = after[i]


@compiled
def _advance(plant: Packed, which: int, gap: float, z: Vector, n: int, scratch: Vector) -> None:
    """`z` is the states and then the drives."""
    slope, _, substeps, steps, sensing = plant
    if slope:
        runge_kutta(slope, at(sensing, 0), at(z, 0), at(z, n), n, gap, substeps, at(scratch, 0))
        return
    for i in range(n):
        scratch[i] = 0.0
        for j in range(len(z)):
            scratch[i] += steps[which, i, j] * z[j]
    for i in range(n):
        z[i] = scratch[i]


@compiled
def _read(plant: Packed, z: Vector, n: int, y: Vector) -> None:
    _, measure, _, _, sensing = plant
    if measure:
        call(measure, at(sensing, 0), at(z, 0), at(z, n), at(y, 0))
        return
    for i in range(len(y)):
        y[i] = 0.0
        for j in range(len(z)):
            y[i] += sensing[i, j] * z[j]


@compiled
def _load(z: Vector, n: int, drives: Vector, friction: Matrix) -> None:
    """Each row of `friction` is its size and the state that it opposes."""
    for j in range(len(drives)):
        z[n + j] = drives[j] - friction[j, 0] * np.sign(z[int(friction[j, 1])])


@compiled
def forecast(
    plant: Packed,
    which: Integers,
    gaps: Vector,
    drives: Matrix,
    friction: Matrix,
    states: Matrix,
    horizon: int,
    out: Matrix,
) -> None:
    """Simulate into `out`, taking the next row of `states` every `horizon` rows."""
    n = states.shape[1]
    z, scratch = np.zeros(n + drives.shape[1]), np.zeros(5 * n)
    for i in range(n):
        z[i] = states[0, i]
    _load(z, n, drives[0], friction)
    _read(plant, z, n, out[0])
    for k in range(len(gaps)):
        if k % horizon == 0:
            for i in range(n):
                z[i] = states[k // horizon, i]
        _load(z, n, drives[k], friction)
        _advance(plant, which[k], gaps[k], z, n, scratch)
        _read(plant, z, n, out[k + 1])


@compiled
def observe(
    plant: Packed,
    which: Integers,
    gaps: Vector,
    drives: Matrix,
    friction: Matrix,
    readings: Matrix,
    noise: Vector,
    initial_std: Vector,
    states: Matrix,
) -> None:
    """An extended Kalman filter: fill each row of `states` from that row and the ones before.

    The first row holds a guess. `doubt` is the deviation of that, and then of each drive.
    """
    n, size, sensors = states.shape[1], len(initial_std), len(noise)
    z, moved, nudged, scratch = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(5 * n)
    y, other, gain = np.zeros(sensors), np.zeros(sensors), np.zeros(n)
    p, f, fp = np.zeros((n, n)), np.zeros((size, n)), np.zeros((n, n))
    h = np.zeros((sensors, n))
    for i in range(n):
        z[i], p[i, i] = states[0, i], initial_std[i] ** 2
    _load(z, n, drives[0], friction)
    for k in range(len(readings)):
        _read(plant, z, n, y)
        for j in range(n):
            kept, nudge = z[j], 1e-4 * (abs(z[j]) + initial_std[j]) + 1e-9
            z[j] += nudge
            _read(plant, z, n, other)
            z[j] = moved[j] = kept
            for s in range(sensors):
                h[s, j] = (other[s] - y[s]) / nudge
        for s in range(sensors):
            surprise, variance = readings[k, s] - y[s], noise[s] ** 2
            for i in range(n):
                surprise -= h[s, i] * (z[i] - moved[i])
                gain[i] = 0.0
                for j in range(n):
                    gain[i] += p[i, j] * h[s, j]
                variance += h[s, i] * gain[i]
            for i in range(n):
                z[i] += gain[i] * surprise / variance
                for j in range(n):
                    p[i, j] -= gain[i] * gain[j] / variance
        for i in range(n):
            states[k, i] = z[i]
        if k == len(gaps):
            return
        _load(z, n, drives[k], friction)
        for j in range(size):
            moved[j] = z[j]
        _advance(plant, which[k], gaps[k], moved, n, scratch)
        for j in range(size):
            for i in range(size):
                nudged[i] = z[i]
            nudge = 1e-4 * (abs(z[j]) + initial_std[j]) + 1e-9
            nudged[j] += nudge
            _advance(plant, which[k], gaps[k], nudged, n, scratch)
            for i in range(n):
                f[j, i] = (nudged[i] - moved[i]) / nudge
        for i in range(n):
            z[i] = moved[i]
            for j in range(n):
                fp[i, j] = 0.0
                for c in range(n):
                    fp[i, j] += f[c, i] * p[c, j]
        for i in range(n):
            for j in range(i + 1):
                total = 0.0
                for c in range(size):
                    total += (fp[i, c] if c < n else f[c, i] * initial_std[c] ** 2) * f[c, j]
                p[i, j] = p[j, i] = total


@compiled
def lag(drive: Vector, ratios: Vector, state: float) -> None:
    """Replace a drive by its mean over each step behind a lag of so many steps."""
    for k in range(len(drive)):
        keep, gap = np.exp(-1 / ratios[k]), state - drive[k]
        state = drive[k] + keep * gap
        drive[k] += ratios[k] * (1 - keep) * gap
