"""The examples that a PID cannot control, as exported C in a simulator of this file's own.

    python bench/beyond_pid.py --jobs 2
    python bench/beyond_pid.py --rigs furuta --policy politree --seeds 3

A swing-up starts hanging, with each parameter off by up to 10%, a load, and the guard on. It
succeeds if nothing trips, and the pole is within 0.2 rad of upright for the last 3 s of 12. It is
up from when it last enters that band. The tracker is compared with perturb and observe.
"""

import argparse
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from guard_sim import compiled
from joblib import Parallel, delayed
from numba import njit
from numpy.typing import NDArray

import inkloop
from inkloop.codegen.model import Model

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
SECONDS, HELD, BAND, SUBSTEPS = 12, 3, 0.2, 10
Array = NDArray[np.float64]


@njit(cache=True)
def accelerations(furuta: bool, p: Array, pole: float, v: float, w: float, u: float) -> Any:
    """Lagrange's equations, as a mass matrix and forces. The pole hangs at zero."""
    mass, length, drag, pole_drag = p[0], p[1], p[2], p[3]
    inertia, moment, sin, cos = mass * length**2 / 3, mass * length / 2, np.sin(pole), np.cos(pole)
    lever = p[5] if furuta else 1.0
    m11, m12 = p[4] + mass * lever**2, moment * lever * cos
    f1, f2 = moment * lever * sin * w * w - drag * v, -9.81 * moment * sin - pole_drag * w
    if furuta:
        m11 += inertia * sin * sin
        f1 += p[6] * (u - p[6] * v) / p[7] - inertia * np.sin(2 * pole) * v * w
        f2 += inertia * np.sin(2 * pole) * v * v / 2
    else:
        f1 += u
    determinant = m11 * inertia - m12 * m12
    return (inertia * f1 - m12 * f2) / determinant, (m11 * f2 - m12 * f1) / determinant


# The parameters; the period, the counts' sizes, the full drive, its dead band, and the stops.
SWUNG = {
    "furuta": (
        [0.024, 0.129, 3e-4, 2e-5, 2.3e-4, 0.085, 0.042, 8.4],
        (0.005, math.tau / 2048, math.tau / 2048, 6.0, 0.3, 2.3),
    ),
    "cart_pole": ([0.15, 0.4, 2, 5e-4, 0.5], (0.01, 5e-5, math.tau / 4096, 5.0, 0.0, 0.4)),
}


@njit(cache=True)
def swing(control: Any, furuta: bool, p: Array, rig: Any, load: float, counters: Any) -> Any:
    """The guard's code, and when the pole came up; infinity if it did not."""
    period, per_place, per_angle, full, dead_band, stop = rig
    place = pole = v = w = up = 0.0
    readings, out, h = np.zeros(2, np.int16), np.zeros(1, np.int16), period / SUBSTEPS
    for k in range(round(SECONDS / period)):
        readings[0] = counters[0] + round(place / per_place)
        readings[1] = counters[1] + round(pole / per_angle)
        code = control(readings.ctypes.data, out.ctypes.data, 1)
        if code or abs(place) > stop:
            return code, np.inf
        u = out[0] * full / 255
        u += load - min(max(u, -dead_band), dead_band)
        for _ in range(SUBSTEPS):  # The midpoint rule.
            a, b = accelerations(furuta, p, pole, v, w, u)
            middle = pole + h / 2 * w, v + h / 2 * a, w + h / 2 * b
            a, b = accelerations(furuta, p, middle[0], middle[1], middle[2], u)
            place, pole, v, w = place + h * middle[1], pole + h * middle[2], v + h * a, w + h * b
        up = up if abs(pole % math.tau - math.pi) <= BAND else (k + 1) * period
    return 0, up if up <= SECONDS - HELD else np.inf


def swings(name: str, model: Model | Path, runs: int) -> tuple[float, float, int]:
    """The share that succeeded, the median time to come up, and the monitors' trips."""
    init, _, control = compiled(model, EXAMPLES / f"{name}.toml")
    (nominal, rig), rng, results = SWUNG[name], np.random.default_rng(0), []
    for _ in range(runs):
        p = nominal * rng.uniform(0.9, 1.1, len(nominal))
        worn = *rig[:4], rig[4] * rng.uniform(0.9, 1.1), rig[5]
        init()
        counters, load = rng.integers(2**16, size=2), rng.uniform(-0.1, 0.1)
        results.append(swing(control, name == "furuta", p, worn, load, counters))
    codes, times = np.transpose(results)
    return float(np.isfinite(times).mean()), float(np.median(times)), int(np.sum(codes % 8 > 2))


def harvest(start: Callable[[], Callable[[float, float], float]], runs: int) -> float:
    """The percentage of the peak power that 100 steps gather. A step moves by at most 0.3 V."""
    rng, shares = np.random.default_rng(0), []
    for sun, heat, volts in rng.uniform([0.2, 0, 13], [1, 65, 18], (runs, 3)):
        open_circuit, grid = 24 - 0.08 * heat + 1.3 * math.log(sun), np.arange(12, 23, 0.1)

        def amps(volts: Any, sun: float = sun, open_circuit: float = open_circuit) -> Any:
            return np.maximum(-5 * sun * np.expm1((volts - open_circuit) / 1.3), 0)

        step, peak = start(), np.max(grid * amps(grid))
        for _ in range(100):
            volts = min(max(volts + step(volts, amps(volts)), 12), 24)
            shares.append(volts * amps(volts) / peak)
    return 100 * float(np.mean(shares))


def perturb_and_observe() -> Callable[[float, float], float]:
    move, before = 0.3, 0.0

    def step(volts: float, amps: float) -> float:
        nonlocal move, before
        move = -0.3 if amps <= 0 else move if volts * amps >= before else -move
        before = volts * amps
        return move

    return step


def tracker(model: Model | Path) -> Callable[[], Callable[[float, float], float]]:
    controller = inkloop.load(model)

    def start() -> Callable[[float, float], float]:
        controller.reset()
        return lambda volts, amps: 0.1 * controller.step([volts, amps])[0]

    return start


def trial(name: str, seed: int, policy: str, runs: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        done = inkloop.train(EXAMPLES / f"{name}.toml", path, seed=seed, policy=policy, workers=1)
        found = swings(name, path, runs) if name in SWUNG else [harvest(tracker(path), runs)]
    tables = sum(table.flash_bytes for table in done.model.program.tables)
    return [bool(done.goal_met), done.cpu_seconds, tables, done.worst_cycles or 0, *found]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rigs", default="furuta,cart_pole,solar", metavar="A,B")
    parser.add_argument("--policy", default="ids")
    parser.add_argument("--seeds", type=int, default=10, metavar="N")
    parser.add_argument("--runs", type=int, default=500, metavar="N", help="for each seed")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes")
    options = parser.parse_args()
    for name in options.rigs.split(","):
        jobs = (delayed(trial)(name, s, options.policy, options.runs) for s in range(options.seeds))
        columns = np.transpose(Parallel(options.jobs)(jobs))
        own = ("succeeds", "up after, s", "guard trips") if name in SWUNG else ("% of the peak",)
        print(f"\n| {name} | Least | Median | Most |\n|---|---|---|---|")
        heads = "passed", "CPU s", "bytes of tables", "Uno cycles", *own
        for head, column in zip(heads, columns, strict=True):
            print(f"| {head} |", *(f"{x:.4g} |" for x in np.quantile(column, [0, 0.5, 1])))
        if name not in SWUNG:
            print(f"Perturb and observe: {harvest(perturb_and_observe, options.runs):.4g}%")


if __name__ == "__main__":
    main()
