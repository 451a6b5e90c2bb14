"""How well `inkloop identify` recovers known plants, and fits published logs.

    python bench/identify.py [--seeds N] [--logs FOLDER] [--rows N]

The synthetic plants are simulated by SciPy, with ten steps to a row.
"""

import argparse
import resource
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import signal

import inkloop
from inkloop.base.arrays import Matrix, Vector

if TYPE_CHECKING:
    from inkloop.api.identify import Identified

FINE = 10


@dataclass(frozen=True)
class Known:
    numerator: tuple[float, ...]
    denominator: tuple[float, ...]
    period: float
    commands: tuple[float, float]
    hold: int
    """The mean rows between changes of the command."""
    rest: float = 0.0
    load: float = 0.0
    """The deviation of a slow random load, as a share of the largest command."""


PLANTS = {
    "motor speed": Known((0.8,), (0.15, 1), 0.01, (-255, 255), 30),
    "motor position": Known((0.015,), (0.08, 1, 0), 0.01, (-255, 255), 20),
    "heater": Known((0.7,), (1200, 100, 1), 1.0, (0, 100), 80, rest=21),
    "loaded motor": Known((0.8,), (0.15, 1), 0.01, (-255, 255), 30, load=0.02),
    "resonance": Known((2.0,), (0.01, 0.04, 1), 0.02, (-12, 12), 15),
}
PENDULUM = """
import math

def slope(position, velocity, torque, inertia, weight, damping, friction):
    drag = damping * velocity + friction * math.tanh(20 * velocity)
    return velocity, (torque - weight * math.sin(position) - drag) / inertia
"""
PENDULUM_RIG = """
period = 0.005
inputs.position.range = [-7, 7]
inputs.velocity.range = [-20, 20]
outputs.torque.range = [-4, 4]
[dynamics]
function = "pendulum.py:slope"
states = ["position", "velocity"]
[dynamics.parameters]
inertia = { value = 0.1, bounds = [0.01, 1] }
weight = { value = 2, bounds = [0.1, 10] }
damping = { value = 0.1, bounds = [0, 1] }
friction = { value = 0.1, bounds = [0, 1] }
"""


def steps(rng: np.random.Generator, span: tuple[float, float], hold: int, rows: int) -> Vector:
    """Random levels for random times, after ten rows of zero."""
    lengths = rng.integers(hold // 3 + 1, 5 * hold // 3 + 1, 3 * rows // hold + 1)
    levels = np.repeat(np.rint(rng.uniform(*span, len(lengths))), lengths)
    return np.concatenate([np.zeros(10), levels])[:rows]


def response(plant: Known, commands: Vector, delay: float, dead_band: float) -> Vector:
    drive = np.sign(commands) * np.maximum(np.abs(commands) - dead_band, 0)
    late = np.concatenate([np.zeros(round(FINE * delay / plant.period)), np.repeat(drive, FINE)])
    b, a, _ = signal.cont2discrete((plant.numerator, plant.denominator), plant.period / FINE)
    return np.asarray(plant.rest + signal.lfilter(b[0], a, late)[::FINE][: len(commands)])


def synthetic(
    plant: Known, delay: float, dead_band: float, seed: int, rows: int = 1500, noise: float = 0.02
) -> Matrix:
    """Times, commands and readings. The noise is a share of the readings' spread over 500 rows."""
    rng = np.random.default_rng(seed)
    commands = steps(rng, plant.commands, plant.hold, rows)
    readings = response(plant, commands, delay, dead_band)
    if plant.load:
        wander = signal.lfilter([1], [1, -0.99], rng.normal(size=rows))
        load = plant.load * plant.commands[1] * wander / wander.std()
        readings += response(plant, load, 0, 0) - plant.rest
    readings += rng.normal(0, noise * readings[:500].std(), rows)
    return np.column_stack([np.arange(rows) * plant.period, commands, readings])


def balanced(seed: int, delay: int, dead_band: float, rows: int = 1500) -> Matrix:
    """y'' = 30y − 0.5y' + 8u at 100 Hz, held up by a PD controller with an excitation added."""
    rng, x, table = np.random.default_rng(seed), np.zeros(2), np.zeros((rows, 3))
    system = np.array([[0, 1], [30, -0.5]]), np.array([[0], [8]]), np.eye(2), np.zeros((2, 1))
    a, b, *_ = signal.cont2discrete(system, 0.01)
    excitation = steps(rng, (-100, 100), 15, rows) / 50
    for k in range(rows):
        reading = x[0] + rng.normal(0, 0.002)
        rate = (reading - table[k - 2, 2]) / 0.02
        table[k] = 0.01 * k, excitation[k] - 12 * reading - 1.5 * rate, reading
        late = table[k - delay, 1]
        x = a @ x + b[:, 0] * (late - np.clip(late, -dead_band, dead_band))
    return table


def save(path: Path, table: Matrix, header: str = "time,u,y") -> Path:
    np.savetxt(path, table, "%.15g", ",", header=header, comments="")
    return path


def published(logs: Path, folder: Path, name: str) -> "Identified":
    (folder / "pendulum.py").write_text(PENDULUM)
    (folder / "pendulum.toml").write_text(PENDULUM_RIG)
    return inkloop.identify(logs / name, folder / "found.toml", **_options(logs, folder)[name])


def _options(logs: Path, folder: Path) -> dict[str, dict[str, Any]]:
    pendulum = {"plant": folder / "pendulum.toml", "check": logs / "pendulum_swingup.csv"}
    return {
        "tclab_step_no_header.csv": {"time": 1, "inputs": 2, "outputs": 3},
        "tclab_two_heaters.txt": {"inputs": "2,3", "outputs": "4,5"},
        # 150 rows of the second log.
        "pendulum_ident.csv": {**pendulum, "horizon": 0.5},
        "balancer_ident.csv": {"time": "timestamp", "inputs": "pwm", "outputs": "angle,pos"},
    }


def _recovery(folder: Path, seeds: int) -> None:
    print("plant: worst error of delay in rows, and of dead band; false dead bands; CPU seconds")
    for name in [*PLANTS, "unstable"]:
        late, wide, false, seconds = [], [], 0, []
        for seed in range(seeds):
            rng, banded = np.random.default_rng([seed, 1]), seed % 4 != 3
            if plant := PLANTS.get(name):
                period, delay = plant.period, plant.period * int(rng.integers(0, 150)) / FINE
                band: float = banded * rng.uniform(0.08, 0.4) * plant.commands[1]
                table = synthetic(plant, delay, band, seed)
            else:
                period, rows, band = 0.01, int(rng.integers(0, 4)), banded * rng.uniform(0.2, 0.6)
                delay, table = period * rows, balanced(seed, rows, band)
            found = inkloop.identify(save(folder / "log.csv", table), inputs="u", outputs="y")
            late.append(abs(found.delay_s - delay) / period)
            wide.append(abs(found.dead_band / band - 1) if band else 0.0)
            false += bool(found.dead_band and not band)
            seconds.append(found.cpu_seconds)
        met = sum(rows <= 1 and share <= 0.1 for rows, share in zip(late, wide, strict=True))
        figures = f"{max(late):.2f}, {max(wide):.1%}; {false}; {np.median(seconds):.1f}"
        print(f"{name}: {figures}; within one row and 10% on {met} of {seeds}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--logs", type=Path, help="the folder of the published logs")
    parser.add_argument("--rows", type=int, help="also time one log of this length")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.seeds:
            _recovery(folder, options.seeds)
        for log in _options(options.logs, folder) if options.logs else ():
            found = published(options.logs, folder, log)
            told = *found.dynamics, *found.actuators, *found.sensors, *found.warnings
            print(
                f"{log}: {found.cpu_seconds:.1f} s, horizon {found.horizon_s} s", *told, sep="\n  "
            )
        if options.rows:
            table = synthetic(PLANTS["motor speed"], 0.034, 40, 0, options.rows)
            found = inkloop.identify(save(folder / "log.csv", table), inputs="u", outputs="y")
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(
                f"{found.rows:,} rows: {found.cpu_seconds:.1f} s, {peak:.0f} MB", *found.actuators
            )


if __name__ == "__main__":
    main()
