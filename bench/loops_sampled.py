"""The exact discretisation of a loop under a zero-order hold, with any delay."""

from dataclasses import dataclass

import numpy as np
from loops_plant import Array, Loop, product, stretched
from numpy.typing import NDArray
from scipy.linalg import expm


@dataclass(frozen=True)
class Sampled:
    """x' = phi x + gamma (u, load, the u before, the load before), `delay` periods late.

    The drive's, the path's and the sensor's delays are one. That is exact for the readings, and
    shows the true value late by the sensor's delay.
    """

    phi: Array
    gamma: Array
    c_true: Array
    c_sensed: Array
    delay: int

    def response(self, angles: Array) -> NDArray[np.complex128]:
        """From the drive to the reading, at frequencies in radians a period."""
        z = np.exp(1j * angles)[:, None, None]
        drive = self.gamma[:, 0:1] + self.gamma[:, 2:3] / z
        states = np.linalg.solve(z * np.eye(len(self.phi)) - self.phi, drive)[..., 0]
        return states @ self.c_sensed * np.exp(-1j * angles * self.delay)


def sampled(loop: Loop) -> Sampled:
    """Åström and Wittenmark's sampling of a system with a delay, with the lags as states."""
    # A unit of time near the plant's own keeps the companion matrix well scaled.
    unit = loop.settling / 10
    poles = product(tuple(stretched(each, 1 / unit) for each in loop.poles))
    zeros = product(tuple(stretched(each, 1 / unit) for each in loop.zeros))
    order = len(poles) - 1
    size = order + bool(loop.drive.lag) + bool(loop.sensor.lag)
    drive, load = size, size + 1
    rates = np.zeros((size + 2, size + 2))
    rates[0, :order] = -poles[1:] / poles[0]
    rates[1:order, : order - 1] = np.eye(order - 1)
    rates[0, load] = 1
    rates[0, order if loop.drive.lag else drive] = 1
    if loop.drive.lag:
        rates[order, [order, drive]] = np.array([-unit, unit]) / loop.drive.lag
    c_true = c_sensed = np.zeros(size)
    c_true[order - len(zeros) : order] = loop.gain * zeros / poles[0]
    if loop.sensor.lag:
        c_sensed = np.eye(size)[-1]
        rates[size - 1, :size] = (c_true - c_sensed) * unit / loop.sensor.lag

    whole, part = divmod((loop.drive.delay + loop.delay + loop.sensor.delay) / loop.period, 1)
    early, late = (expm(rates * share * loop.period / unit) for share in (part, 1 - part))
    carry = late[:size, :size]
    gamma = np.hstack([late[:size, size:], carry @ early[:size, size:]])
    return Sampled(carry @ early[:size, :size], gamma, c_true, c_sensed, int(whole))
