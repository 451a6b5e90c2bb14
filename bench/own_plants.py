"""Varied plants to try the defaults on. The last three had no part in choosing them."""

import math
from collections.abc import Callable

import numpy as np

from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import (
    FAILED,
    RESERVED,
    RUNNING,
    CompiledKernel,
    Kernel,
    Pointer,
    uniform,
)
from inkloop.trainer.plants.plant import Plant

X = RESERVED
MEMORY = RESERVED + 16


@CompiledKernel
def _reset(data: Pointer, state: Pointer, start: Pointer, out: Pointer) -> int:
    """`data` holds the number of readings, then the bounds of each one's start."""
    for i in range(int(data[0])):
        out[i] = state[X + i] = uniform(state, data[1 + 2 * i], data[2 + 2 * i])
    return RUNNING


@CompiledKernel
def _levitator(data: Pointer, s: Pointer, u: Pointer, out: Pointer) -> int:
    """Unstable and one-sided: a ball under a magnet that can only pull."""
    s[X + 1] += 0.002 * (9.8 - 9.8 * (u[0] * 0.02 / s[X]) ** 2)
    s[X] += 0.002 * s[X + 1]
    out[0], out[1], out[2] = s[X], s[X + 1], 1.0 - abs(s[X] - 0.02) / 0.015
    return RUNNING if 0.005 < s[X] < 0.035 else FAILED


@CompiledKernel
def _tank(data: Pointer, s: Pointer, u: Pointer, out: Pointer) -> int:
    """One-sided: a pump fills a tank that drains by itself."""
    s[X] = max(s[X] + 0.5 * (0.0006 * u[0] - 0.02 * math.sqrt(s[X])), 0.0)
    out[0], out[1] = s[X], -abs(s[X] - 0.6) - 1e-6 * u[0] ** 2
    return RUNNING


@CompiledKernel
def _delayed(data: Pointer, s: Pointer, u: Pointer, out: Pointer) -> int:
    """A mass pushed six samples late."""
    for i in range(X + 8, X + 2, -1):
        s[i] = s[i - 1]
    s[X + 2] = u[0]
    s[X + 1] += 0.05 * s[X + 8]
    s[X] += 0.05 * s[X + 1]
    out[0], out[1], out[2] = s[X], s[X + 1], -min(abs(s[X]), 5.0)
    return RUNNING


@CompiledKernel
def _dead_band(data: Pointer, s: Pointer, u: Pointer, out: Pointer) -> int:
    """A motor that does not move below 40% of its drive, with a reward in the millions."""
    drive = math.copysign(max(abs(u[0]) - 100.0, 0.0), u[0])
    s[X + 1] += 0.01 * (0.8 * drive - 8.0 * s[X + 1])
    s[X] += 0.01 * s[X + 1]
    out[0], out[1], out[2] = s[X], s[X + 1], -1e6 * (abs(s[X]) + 1e-6 * u[0] ** 2)
    return RUNNING


@CompiledKernel
def _two_heaters(data: Pointer, s: Pointer, u: Pointer, out: Pointer) -> int:
    """Two outputs: coupled, radiating plates with different set points."""
    flow = 0.02 * (s[X] - s[X + 1])
    for i in range(2):
        loss = 0.01 * (s[X + i] - 20.0) + 4e-11 * ((s[X + i] + 273.0) ** 4 - 293.0**4)
        s[X + i] += 2.0 * (0.014 * u[i] - loss + (flow if i else -flow))
        out[i] = s[X + i]
    out[2] = -abs(s[X] - 55.0) - abs(s[X + 1] - 45.0)
    return RUNNING


@CompiledKernel
def _piezo(data: Pointer, s: Pointer, u: Pointer, out: Pointer) -> int:
    """Tiny units: a stiffening stage in nanometres, with a reward near 1e-18."""
    s[X + 1] += 1e-5 * (u[0] * 2e-3 - 4e6 * s[X] * (1.0 + (s[X] / 5e-9) ** 2) - 50.0 * s[X + 1])
    s[X] += 1e-5 * s[X + 1]
    out[0], out[1], out[2] = s[X], s[X + 1], -(s[X] ** 2)
    return RUNNING


@CompiledKernel
def _crane(data: Pointer, s: Pointer, u: Pointer, out: Pointer) -> int:
    """A trolley must stop at zero without swinging its load."""
    s[X + 1] += 0.05 * u[0]
    s[X + 3] += 0.05 * (-9.8 * math.sin(s[X + 2]) - u[0] * math.cos(s[X + 2])) / 2.0
    s[X] += 0.05 * s[X + 1]
    s[X + 2] += 0.05 * s[X + 3]
    for i in range(4):
        out[i] = s[X + i]
    out[4] = -min(abs(s[X]), 10.0) - 5.0 * min(abs(s[X + 2]), 1.0)
    return RUNNING


@CompiledKernel
def _van_der_pol(data: Pointer, s: Pointer, u: Pointer, out: Pointer) -> int:
    """A limit cycle to be quenched with little effort."""
    s[X + 1] += 0.05 * ((1.0 - s[X] ** 2) * s[X + 1] - s[X] + u[0])
    s[X] += 0.05 * s[X + 1]
    out[0], out[1], out[2] = s[X], s[X + 1], -(s[X] ** 2) - s[X + 1] ** 2 - u[0] ** 2
    return RUNNING


@CompiledKernel
def _chain_of_masses(data: Pointer, s: Pointer, u: Pointer, out: Pointer) -> int:
    """Eight inputs and two outputs: four masses on springs, pushed at both ends."""
    for i in range(4):
        left, right = s[X + i - 1] if i else 0.0, s[X + i + 1] if i < 3 else 0.0
        push = u[0] if i == 0 else u[1] if i == 3 else 0.0
        s[X + 4 + i] += 0.1 * (left + right - 2.0 * s[X + i] + push)
    out[8] = 0.0
    for i in range(4):
        s[X + i] += 0.1 * s[X + 4 + i]
        out[i], out[4 + i] = s[X + i], s[X + 4 + i]
        out[8] -= abs(s[X + i])
    return RUNNING


Bounds = tuple[float, float]


def _plant(
    step: CompiledKernel, inputs: list[tuple[Bounds, Bounds]], outputs: list[Bounds], horizon: int
) -> Callable[[str], Plant]:
    """Each input is its range and the bounds of its start."""
    data = np.array([len(inputs), *(edge for _, start in inputs for edge in start)], dtype=float)
    return lambda name: Plant(
        name=name,
        inputs=tuple(Signal(name=f"x{i}", low=a, high=b) for i, ((a, b), _) in enumerate(inputs)),
        outputs=tuple(Signal(name=f"u{i}", low=a, high=b) for i, (a, b) in enumerate(outputs)),
        reset=Kernel(_reset, data),
        step=Kernel(step, data, MEMORY),
        horizon=horizon,
    )


def _about_zero(limit: float, start: float) -> tuple[Bounds, Bounds]:
    return (-limit, limit), (-start, start)


PLANTS = {
    "levitator": _plant(
        _levitator, [((0.005, 0.035), (0.015, 0.025)), _about_zero(0.5, 0.05)], [(0, 2)], 200
    ),
    "tank": _plant(_tank, [((0, 1.2), (0, 1.2))], [(0, 100)], 150),
    "delayed": _plant(_delayed, [_about_zero(2, 1), _about_zero(2, 0.5)], [(-1, 1)], 150),
    "dead-band": _plant(_dead_band, [_about_zero(4, 3), _about_zero(16, 0)], [(-255, 255)], 150),
    "two-heaters": _plant(_two_heaters, [((10, 90), (20, 70))] * 2, [(0, 100)] * 2, 100),
    "piezo": _plant(_piezo, [_about_zero(1e-8, 5e-9), _about_zero(3e-5, 5e-6)], [(-5, 5)], 300),
    "crane": _plant(
        _crane,
        [_about_zero(4, 3), _about_zero(3, 0), _about_zero(0.6, 0.1), _about_zero(1.5, 0)],
        [(-2, 2)],
        200,
    ),
    "van-der-pol": _plant(_van_der_pol, [_about_zero(3, 2.5), _about_zero(4, 2.5)], [(-1, 1)], 200),
    "masses": _plant(
        _chain_of_masses,
        [_about_zero(2, 1)] * 4 + [_about_zero(2, 0.5)] * 4,
        [(-0.5, 0.5)] * 2,
        200,
    ),
}
