"""The frequency response of a sampled loop: the linearised plant, the chain, and linear gains.

It is taken just outside the unit circle, so integrators are finite and count as stable.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.chain import Feature
from inkloop.trainer.rigs.features import dead_time, rough_settle
from inkloop.trainer.rigs.linear import Linear, channels
from inkloop.trainer.rigs.operating_point import Truth
from inkloop.trainer.rigs.schema import Actuator, Rig

Complex: TypeAlias = NDArray[np.complex128]
Paths: TypeAlias = dict[int, Complex]
"""A feature's response to each input, and then each output, that it depends on."""

LEAST_NOISE = 1 / 800
"""No real sensor is quieter than this share of how far the outputs can move it."""
SHIFT = 1e-3
"""How far outside the circle, as a share of the slowest rate of the plant."""


@dataclass(frozen=True, eq=False)
class ClosedLoop:
    """Arrays run over the candidates, and then over the frequencies."""

    sensitivity: Complex
    """From a load on each output to the drives that the plant receives."""
    noise: Complex
    """From each input to each output."""
    stable: NDArray[np.bool_]

    @property
    def peak_sensitivity(self) -> Vector:
        """Of each output's loop, opened with the others closed."""
        return np.asarray(np.abs(np.diagonal(self.sensitivity, 0, 2, 3)).max(axis=(1, 2)))


class Loop:
    """The plant as the simulation samples it, every `interval` seconds."""

    def __init__(self, rig: Rig, system: Linear, interval: float, per_decade: int = 30) -> None:
        self.rig, self.interval, n = rig, interval, system.states
        matrix, highest = system.matrix[0], math.pi / interval
        poles = np.linalg.eigvals(matrix[:n, :n])
        rates = np.abs(poles)[np.abs(poles) > 1e-9 * max(np.abs(poles).max(initial=0), 1e-300)]
        self.slowest = min(rates.min(initial=highest), 1 / max(rough_settle(rig), dead_time(rig)))
        shift = max(SHIFT * self.slowest, 1e-11 * highest)
        omega = np.geomspace(
            shift / 10, highest, int(per_decade * math.log10(10 * highest / shift))
        )
        ringing = poles[poles.imag > 3 * np.abs(poles.real)]
        widths = np.maximum(np.abs(ringing.real), shift)[:, None]
        peaks = (ringing.imag[:, None] + widths * np.sinh(np.linspace(-6, 6, 25))).ravel()
        self.omega = np.unique(np.r_[omega, peaks[(peaks > 0) & (peaks < highest)]])
        self.s = shift + 1j * self.omega
        self.z = z = np.exp(self.s * interval)
        self._unstable = int(np.count_nonzero(poles.real > shift))

        held = np.nan_to_num(system.held(interval)[0], posinf=0, neginf=0)
        states = np.linalg.solve(z[:, None, None] * np.eye(n) - held[:, :n], held[None, :, n:])
        inputs = matrix[n:, :n] @ states + matrix[n:, n:] / z[:, None, None]
        actuators, paths = list(rig.outputs.values()), channels(rig)
        driving = np.zeros((len(z), len(paths), len(actuators)), complex)
        for c, (o, delay) in enumerate(paths):
            keep, mean = self._lag(actuators[o].lag)
            lagged = 1 - mean + mean * (1 - keep) / (z - keep)
            driving[:, c, o] = kept_share(actuators[o]) * lagged * self._delay(delay)
        self._true = np.concatenate([states, inputs], axis=1) @ driving
        self.sensed = self._true[:, n:].copy()
        """From each output to each input's reading."""
        for i, sensor in enumerate(rig.inputs.values()):
            keep, mean = self._lag(sensor.lag)
            lagged = ((1 - mean) * z + mean - keep) / (z - keep)
            self.sensed[:, i] *= (lagged * self._delay(sensor.delay))[:, None]

    def true(self, truth: Truth) -> Complex:
        """From each output to a true value."""
        rate = (1 - 1 / self.z[:, None]) / self.interval if truth.is_rate else 1.0
        return np.asarray(self._true[:, truth.place] * rate)

    def features(self, features: Sequence[Feature], filters: Matrix) -> list[Paths]:
        """`filters` has a row of time constants for each candidate."""
        z, interval, rig = self.z, self.interval, self.rig
        one = np.ones((len(filters), len(z)), complex)
        known = {name: {n: one} for n, name in enumerate([*rig.inputs, *rig.outputs])}
        found = []
        for feature, seconds in zip(features, filters.T, strict=True):
            share = (interval / (interval + seconds))[:, None]
            smooth = share / (1 - (1 - share) / z)
            factor = {
                "value": smooth,
                "error": -smooth,
                "rate": smooth * (1 - 1 / z) / interval,
                "integral": one * interval / (1 - 1 / z),
                "complementary": smooth * feature.scale,
                "previous": smooth / z,
            }.get(feature.kind)
            paths = {} if factor is None else {n: factor * x for n, x in known[feature.of].items()}
            for n, x in known[feature.gyro].items() if feature.gyro else ():
                paths[n] = paths.get(n, 0) + smooth * (1 - share) / share * interval * x
            known.setdefault(feature.signal.name, paths)
            found.append(paths)
        return found

    def close(self, features: Sequence[Paths], gains: Matrix) -> ClosedLoop:
        """`gains` runs over candidates, features and outputs, and is in their own units."""
        inputs, outputs = self.sensed.shape[1:]
        law = np.zeros((len(gains), len(self.z), outputs, inputs + outputs), complex)
        for f, paths in enumerate(features):
            for n, path in paths.items():
                law[..., n] += path[..., None] * gains[:, None, f]
        inner = np.eye(outputs) - law[..., inputs:]
        whole = inner - np.einsum("mwoi,wip->mwop", law[..., :inputs], self.sensed)
        with np.errstate(all="ignore"):
            if outputs == 1:
                determinant, inverse = whole[..., 0, 0], 1 / whole
                sensitivity, noise = inverse * inner, inverse * law[..., :inputs]
            else:
                determinant, inverse = np.linalg.det(whole), np.linalg.inv(whole)
                sensitivity, noise = inverse @ inner, inverse @ law[..., :inputs]
            # Nyquist: over half the circle, each unstable pole must add half a turn.
            turned = np.angle(determinant[:, 1:] / determinant[:, :-1]).sum(axis=1) / math.pi
        return ClosedLoop(sensitivity, noise, np.abs(turned - self._unstable) < 0.5)

    def jitter(self, closed: ClosedLoop) -> Vector:
        """The most that the sensors' noise can move an output, as a share of its range."""
        blurs = []
        spans = [np.ptp(actuator.range) for actuator in self.rig.outputs.values()]
        for i, (name, sensor) in enumerate(self.rig.inputs.items()):
            signal = sensor.signal(name)
            count = max(abs(signal.resolution), sensor.resolution)
            reach = min(float(np.abs(self.sensed[0, i]) @ spans), 2 * signal.half_width)
            least = 0.0 if signal.per_count else LEAST_NOISE * reach
            blurs.append(max(math.hypot(sensor.noise, count / 12**0.5), least))
        squares = (np.abs(closed.noise) ** 2) @ np.square(blurs)
        return np.asarray((np.sqrt(squares.max(axis=1)) / spans).max(axis=1))

    def _lag(self, seconds: float) -> tuple[float, float]:
        keep = math.exp(-self.interval / seconds) if seconds else 0.0
        return keep, seconds / self.interval * (1 - keep)

    def _delay(self, seconds: float) -> Complex:
        whole, part = divmod(seconds / self.interval, 1)
        return np.asarray(np.exp(-self.s * self.interval * whole) * (1 - part + part / self.z))


def kept_share(actuator: Actuator) -> float:
    """The share of a demand that the plant receives, once a dead band has been skipped."""
    return 1 - actuator.drive.dead_band / max(-actuator.range[0], actuator.range[1])
