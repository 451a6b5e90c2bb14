"""Turn a textbook process into a loop with units, ranges, counts and a period."""

from dataclasses import dataclass, replace
from random import Random

import numpy as np
from loops_plant import INTEGRATOR, Drive, Factors, Loop, Sensor, product, stretched
from scipy import signal

SENSORS = (
    ("°C", -50, 280),
    ("°C", 0, 500),
    ("bar", 0, 16),
    ("kPa", 80, 120),
    ("m", -0.5, 0.5),
    ("L/min", 0, 60),
    ("rpm", -3000, 3000),
    ("V", 0, 3.3),
)
TWO_SIDED = (Drive("V", (-12, 12), 0), Drive("%", (-100, 100), 0), Drive("N m", (-0.4, 0.4), 0))
OFFSET = (Drive("%", (0, 100), 0, 50), Drive("mA", (4, 20), 0, 12), Drive("V", (0, 10), 0, 5))
ONE_SIDED = (Drive("%", (0, 100), 0), Drive("W", (0, 1500), 0), Drive("V", (0, 24), 0))
TRAVEL = 2.0
"""The time in which full drive takes a unit integrator across its set points."""


@dataclass(frozen=True)
class Process:
    """A transfer function of unit gain, in its own unit of time."""

    poles: Factors
    delay: float = 0.0
    zeros: Factors = ()

    @property
    def integrates(self) -> bool:
        return INTEGRATOR in self.poles

    @property
    def roots(self) -> list[complex]:
        return [root for each in self.poles if each != INTEGRATOR for root in np.roots(each)]

    @property
    def unstable(self) -> bool:
        return any(root.real > 0 for root in self.roots)


def lags(*times: float) -> Factors:
    return tuple((float(time), 1.0) for time in times if time)


def resonance(time: float, damping: float) -> Factors:
    return ((time**2, 2 * damping * time, 1.0),)


def rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def settling_time(process: Process) -> float:
    """The 2% settling time, with unstable poles mirrored, plus the time that feedback needs."""
    roots = [complex(-abs(root.real), root.imag) for root in process.roots]
    total = sum(-1 / root.real for root in roots)
    own = 0.0
    if roots:
        poles = np.poly(roots).real
        times = np.linspace(0, 8 * total, 1000)
        _, response = signal.step((product(process.zeros), poles / poles[-1]), T=times)
        own = float(times[np.flatnonzero(abs(response - 1) > 0.02)[-1] + 1])
    if process.integrates:
        return own + 2 * TRAVEL + 8 * process.delay
    return own + (12 if process.unstable else 4) * process.delay


def dressed(
    name: str, kind: str, process: Process, *, periods: float = 0, one_sided: bool = False
) -> Loop:
    """A loop whose set points need half of its drive. Its name seeds every choice.

    It settles in `periods` periods, by default in 50 to 500.
    """
    random = Random(name)
    settling = settling_time(process)
    if not periods:
        # Nobody would sample too slowly to see a resonance or a fall.
        quick = [abs(root) for root in process.roots if root.real > 0 or abs(root.imag) > 1e-3]
        least = 8 * settling * max(quick, default=0)
        periods = max(50 * 10 ** random.random(), least)
    period = random.choice((0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0))
    if periods > 2000:
        period = random.choice((0.001, 0.002, 0.005, 0.01))
    scale = rounded(period * periods / settling)

    drives = ONE_SIDED if one_sided else TWO_SIDED if process.unstable else TWO_SIDED + OFFSET
    drive = replace(random.choice(drives), top=2 ** random.choice((8, 8, 10, 12)) - 1)
    unit, low, high = random.choice(SENSORS)
    half = rounded((high - low) * random.uniform(0.15, 0.22), 2)
    middle = rounded(low + (high - low) * random.uniform(0.5, 0.56))
    rest = middle - 2 * half if one_sided else middle
    sensor = Sensor(unit, (low, high), 2 ** random.choice((10, 12)) - 1, rest)
    noise = random.choice((0, 0, 0, 0.5, 1)) * sensor.count
    gain = 4 * half / drive.width / (TRAVEL if process.integrates else 1)
    return Loop(
        name=name,
        kind=kind,
        period=period,
        sensor=replace(sensor, noise=rounded(noise, 2)),
        drive=drive,
        set_points=(middle - half, middle + half),
        gain=gain / scale if process.integrates else gain,
        zeros=tuple(stretched(each, scale) for each in process.zeros),
        poles=tuple(
            each if each == INTEGRATOR else stretched(each, scale) for each in process.poles
        ),
        delay=process.delay * scale,
        unit_gain=gain,
        settling=rounded(settling * scale),
    )
