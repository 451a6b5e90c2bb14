"""Run a plant, healthy or broken, against the exported C. No code is shared with training."""

import ctypes
import subprocess
import tempfile
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from guard_plant import Array, Plant
from numba import njit
from numpy.typing import NDArray

import inkloop

SHIM = """#include "rig.h"
static rig_state_t state;
void init(void) { rig_init(&state); }
void set_point(int index, int counts) { rig_set_point(&state, index, counts); }
int control(const int16_t *in, int16_t *out, int guarded)
{
    const uint8_t fault = rig_step(&state, in, out);
    return guarded ? rig_guard(&state, in, out) : fault;
}
"""
INIT = ctypes.CFUNCTYPE(None)
SET_POINT = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int)
CONTROL = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
NEVER = 2**62


class Effect(IntEnum):
    """What a fault does to its signal, and what the fault's `value` means."""

    NONE = 0
    FREEZE = 1  # the reading, or NaN for the present one
    DETACH = 2  # the time constant with which it returns to rest, in periods
    DRIFT = 3  # the change in each period
    SWAP = 4  # the other input's number
    MIRROR = 5  # the reading that it is mirrored about, or NaN for the present one
    STICK = 6  # the drive, or NaN for the present one
    REVERSE = 7  # the drive is mirrored about the middle of its range
    HOLD = 8  # the share of the states that is kept: 1 for a position and 0 for a speed


class Fault(NamedTuple):
    effect: Effect = Effect.NONE
    signal: int = 0
    step: int = NEVER
    value: float = np.nan


class Script(NamedTuple):
    """What happens in a run. The first five arrays have a row for each event, in order."""

    steps: NDArray[np.int64]
    set_points: NDArray[np.int64]
    loads: Array
    pushes: Array
    inits: NDArray[np.bool_]
    errors: Array
    """Noise and bias, with a row for each step."""
    counters: NDArray[np.int64]
    """What each encoder's counter holds at first."""
    aftermath: int
    """The steps for which a run goes on once it has stopped driving."""


class Trace(NamedTuple):
    code: int
    stop: int
    """The step at which it tripped or the power was cut, or NEVER."""
    true: Array
    commands: Array


def compiled(model: Path, description: Path) -> tuple[Any, ...]:
    """The function pointers of SHIM, for the model's exported C."""
    with tempfile.TemporaryDirectory() as folder:
        inkloop.export(model, folder, name="rig", plant=description, force=True)
        Path(folder, "main.c").write_text(SHIM)
        command = ["gcc", "-O2", "-shared", "-fPIC", "-Wl,-z,defs", "main.c", "-o", "main.so"]
        subprocess.run(command, cwd=folder, check=True)
        library = ctypes.CDLL(str(Path(folder, "main.so")))
    return INIT(("init", library)), SET_POINT(("set_point", library)), CONTROL(("control", library))


@njit(cache=True, error_model="numpy")
def simulate(
    rates: Any,
    measure: Any,
    init: Any,
    set_point: Any,
    control: Any,
    plant: Plant,
    script: Script,
    fault: Fault,
    guarded: bool,
    cut: int,
) -> Trace:
    """Any fault code latches the outputs. Without `guarded`, only the step's own can occur.

    The power is cut at step `cut`, and by a trip if an actuator is at fault.
    """
    sensors, actuators, errors = plant.sensors, plant.actuators, script.errors
    end, inputs, outputs = len(errors), len(sensors), len(actuators)
    true = np.empty((end + script.aftermath, inputs))
    commands, drives = np.empty((len(true), outputs)), np.empty((len(true), outputs))
    loaded, off = np.empty_like(drives), np.empty(outputs)
    for j in range(outputs):
        off[j] = min(max(0.0, actuators[j].low), actuators[j].high)
    lagged, x, u = off.copy(), plant.start.copy(), np.empty(len(plant.sources))
    for c, j in enumerate(plant.sources):
        u[c] = off[j] - actuators[j].rest
    y, sensed, last, work = (
        np.empty(inputs),
        np.empty(inputs),
        np.empty(inputs),
        np.empty((3, len(x))),
    )
    readings, out = np.zeros(inputs, np.int16), np.zeros(outputs, np.int16)
    code, stop, event, k, value, loose = 0, NEVER, -1, 0, fault.value, 0.0

    while k < end:
        while event + 1 < len(script.steps) and script.steps[event + 1] <= k:
            event += 1
            x += script.pushes[event]
            if script.inits[event]:
                init()
            for i, counts in enumerate(script.set_points[event]):
                if script.inits[event] or counts != script.set_points[event - 1, i]:
                    set_point(i, counts)
        effect = fault.effect if k >= fault.step else Effect.NONE

        measure(x.ctypes, u.ctypes, plant.measure_parameters.ctypes, y.ctypes)
        for i in range(inputs):
            sensor = sensors[i]
            true[k, i] = y[i] + sensor.rest
            now = _delayed(true, k, i, sensor.delay, true[0, i])
            if k and sensor.lag:  # exact for a value that moves in a straight line
                gone = -np.expm1(-1 / sensor.lag)
                sensed[i] += gone * (last[i] - sensed[i]) + (1 - sensor.lag * gone) * (
                    now - last[i]
                )
            else:
                sensed[i] = now
            last[i] = now
            if stop <= k:
                continue
            reading = sensed[i] + errors[k, i]
            if i == fault.signal and Effect.FREEZE <= effect <= Effect.MIRROR:
                if k == fault.step:
                    value, loose = reading if np.isnan(value) else value, sensed[i]
                if effect == Effect.FREEZE:
                    reading = value
                elif effect == Effect.DETACH:
                    loose += (loose - true[0, i]) * np.expm1(-1 / value)
                    reading = loose + errors[k, i]
                elif effect == Effect.DRIFT:
                    reading += value * (k - fault.step)
                elif effect == Effect.MIRROR:
                    reading = 2 * value - reading
            readings[i] = _counts(sensor, reading) + script.counters[i]
        if effect == Effect.SWAP:
            i, other = fault.signal, int(value)
            readings[i], readings[other] = readings[other], readings[i]

        if k < stop:
            code = control(readings.ctypes, out.ctypes, guarded)
            if code or k == cut:
                stop, end = k, k + script.aftermath

        for j in range(outputs):
            actuator = actuators[j]
            drive = commands[k, j] = (out[j] - actuator.offset) / actuator.scale
            if k >= cut or (k >= stop and effect >= Effect.STICK):
                drive = off[j]
            elif j == fault.signal and effect == Effect.STICK:
                drive = value = drive if np.isnan(value) else value
            elif j == fault.signal and effect == Effect.REVERSE:
                drive = actuator.low + actuator.high - drive
            drive = _shrunk(drive, actuator.dead_band)
            if actuator.lag:  # the lag's mean over this period
                change = (lagged[j] - drive) * np.expm1(-1 / actuator.lag)
                lagged[j] += change
                drive -= change * actuator.lag
            drives[k, j] = drive
            loaded[k, j] = _delayed(drives, k, j, actuator.delay, off[j]) + script.loads[event, j]

        if effect == Effect.HOLD:
            x *= value
        else:
            for _ in range(plant.substeps):
                speed, against = 0.0, -1
                for c in range(len(u)):
                    j = plant.sources[c]
                    actuator = actuators[j]
                    u[c] = _delayed(loaded, k, j, plant.delays[c], off[j]) - actuator.rest
                    if actuator.friction:
                        speed, against = x[actuator.against], actuator.against
                        sliding = u[c] - actuator.friction * np.sign(speed)
                        u[c] = sliding if speed else _shrunk(u[c], actuator.friction)
                _runge_kutta(
                    rates, x, u, plant.rate_parameters, plant.period / plant.substeps, work
                )
                if speed * x[against] < 0:  # friction stops a shaft, and never reverses it
                    x[against] = 0.0
        k += 1
    return Trace(code, stop, true[:end], commands[:end])


@njit(inline="always")
def _delayed(history: Array, k: int, column: int, delay: float, before: float) -> float:
    at, share = k - int(delay), delay - int(delay)
    newer = history[at, column] if at >= 0 else before
    older = history[at - 1, column] if at >= 1 else before
    return newer + share * (older - newer)


@njit(inline="always")
def _shrunk(drive: float, band: float) -> float:
    return drive - min(max(drive, -band), band)


@njit(inline="always")
def _counts(sensor: Any, reading: float) -> int:
    if sensor.resolution:
        reading = np.rint(reading / sensor.resolution) * sensor.resolution
    if not (sensor.encoder or sensor.turn):
        reading = min(max(reading, sensor.low), sensor.high)
    counts = int(np.rint(sensor.offset + sensor.scale * reading))
    return counts % int(sensor.turn) if sensor.turn else counts


@njit(inline="always")
def _runge_kutta(rates: Any, x: Array, u: Array, parameters: Array, h: float, work: Array) -> None:
    """`work` has room for a slope, the weighted sum of the slopes, and a trial state."""
    slope, total, trial = work[0], work[1], work[2]
    for i in range(len(x)):
        total[i], trial[i] = 0.0, x[i]
    for weight, reach in (1.0, 0.5), (2.0, 0.5), (2.0, 1.0), (1.0, 0.0):
        rates(trial.ctypes, u.ctypes, parameters.ctypes, slope.ctypes)
        for i in range(len(x)):
            total[i] += weight * slope[i]
            trial[i] = x[i] + reach * h * slope[i]
    for i in range(len(x)):
        x[i] += h / 6 * total[i]
