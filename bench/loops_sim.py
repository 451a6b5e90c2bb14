"""Run a PID or an exported controller against a loop. No code is shared with training."""

import ctypes
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from loops_plant import Array, Loop, Signal
from loops_sampled import sampled

import inkloop

SHIM = """#include "loop.h"
static loop_state_t state;
static void init(void) { loop_init(&state); }
static void set_point(int16_t counts) { loop_set_point(&state, 0, counts); }
static int step(int16_t reading, int16_t *drive) { return loop_step(&state, &reading, drive); }
void *program[] = {init, set_point, step};
"""


@dataclass(frozen=True)
class PID:
    """u = rest + kp (weight r − y) + ki ∫(r − y) − kd s y / (1 + filter s).

    It is sampled by backward differences. r and y are taken from the reading at rest.
    """

    kp: float
    ki: float
    kd: float
    filter: float
    weight: float

    def per_period(self, period: float) -> tuple[float, ...]:
        slow = self.filter + period
        return self.kp, self.ki * period, self.kd / slow, self.filter / slow, self.weight


@dataclass(frozen=True)
class Episode:
    """From rest, each set point is held with its load for `hold` seconds."""

    set_points: Array
    loads: Array
    hold: float
    seed: int = 0
    bias: float = 0.0


@dataclass(frozen=True)
class Trace:
    """A row for each hold. The simulator's next run overwrites `signal` and `applied`."""

    set_points: Array
    signal: Array
    applied: Array
    """The drive, after its dead band."""
    iae: Array
    faults: int


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class _Run(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_long, "order delay holds hold_steps"),
        *_fields(ctypes.c_void_p, "phi gamma c_true c_sensed set_points loads sensor_error"),
        *_fields(ctypes.c_double * 4, "sensor drive"),
        *_fields(ctypes.c_double, "dead_band slew start quantised"),
        *_fields(ctypes.c_void_p, "signal applied iae"),
    )


class Simulator:
    """One episode on one loop, which any number of controllers can run.

    Without `quantised` it has no noise and no rounding, so its cost is smooth.
    """

    def __init__(self, loop: Loop, episode: Episode, *, quantised: bool = True) -> None:
        plant, sensor, drive = sampled(loop), loop.sensor, loop.drive
        shape = len(episode.set_points), round(episode.hold / loop.period)
        set_points, error = episode.set_points, np.full(shape, episode.bias)
        if quantised:
            # A controller is given whole counts, so the error is taken from those.
            low = sensor.range[0]
            set_points = low + np.round((set_points - low) / sensor.count) * sensor.count
            if sensor.noise:
                error += np.random.default_rng(episode.seed).normal(0, sensor.noise, shape)
        arrays = {
            **{name: getattr(plant, name) for name in ("phi", "gamma", "c_true", "c_sensed")},
            "set_points": set_points,
            "loads": episode.loads,
            "sensor_error": error,
            "signal": np.empty(shape),
            "applied": np.empty(shape),
            "iae": np.empty(shape[0]),
        }
        self._period = loop.period
        self._arrays = {name: np.ascontiguousarray(each, float) for name, each in arrays.items()}
        self._run = _Run(
            len(plant.phi),
            plant.delay,
            *shape,
            sensor=_scale(sensor),
            drive=_scale(drive),
            dead_band=drive.dead_band,
            slew=drive.slew * loop.period if drive.slew else np.inf,
            start=np.clip(0, *drive.range),
            quantised=quantised,
            **{name: each.ctypes.data for name, each in self._arrays.items()},
        )

    def run(self, controller: PID | ctypes.CDLL) -> Trace:
        if isinstance(controller, PID):
            choice = (ctypes.c_double * 5)(*controller.per_period(self._period)), None
        else:
            choice = None, ctypes.byref(ctypes.c_void_p.in_dll(controller, "program"))
        faults = _kernel().simulate(ctypes.byref(self._run), *choice)
        kept = (self._arrays[name] for name in ("set_points", "signal", "applied"))
        return Trace(*kept, self._arrays["iae"] * self._period, faults)


def compiled(model: Any) -> ctypes.CDLL:
    """The model's integer program, from its exported C."""
    with tempfile.TemporaryDirectory() as folder:
        inkloop.export(model, folder, name="loop", force=True)
        return _library(SHIM, Path(folder))


def _scale(signal: Signal) -> tuple[float, ...]:
    return signal.range[0], signal.count, signal.top, signal.rest


@cache
def _kernel() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        kernel = _library(Path(__file__).with_suffix(".c").read_text(), Path(folder))
    kernel.simulate.restype = ctypes.c_long
    return kernel


def _library(source: str, folder: Path) -> ctypes.CDLL:
    (folder / "main.c").write_text(source)
    command = ["gcc", "-O2", "-shared", "-fPIC", "main.c", "-o", "main.so"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "main.so"))
