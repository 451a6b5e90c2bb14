"""Read a description, and draw plants from it. No code is shared with inkloop's own reader."""

import inspect
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import cfunc, njit, types
from numpy.typing import NDArray
from scipy import linalg, signal

Array = NDArray[np.float64]
Table = dict[str, Any]
Vary = Callable[..., float]
"""Draws a factor near 1, given a parameter's name and perhaps its own spread."""

EQUATION = types.void(*[types.CPointer(types.float64)] * 4)
"""f(states, drives, parameters, result)."""
Q15 = -32768, 32767
_NUMBERS = "low high scale offset rest delay lag resolution turn dead_band friction"
SIGNAL = np.dtype([*((n, "f8") for n in _NUMBERS.split()), ("against", "i8"), ("encoder", "?")])
"""counts = offset + scale × value. `turn` is the counts at which it wraps. Times are in periods."""


@dataclass(frozen=True)
class Rig:
    path: Path
    period: float
    spread: float
    inputs: Table
    outputs: Table
    set_points: Table
    features: Table
    dynamics: Table

    @property
    def states(self) -> Table:
        """A Python function's states, each as a table with its `start` and `push`."""
        return _tables(self.dynamics["states"], "start") if "function" in self.dynamics else {}


class Plant(NamedTuple):
    """One draw. Its dynamics are driven by channels, each an output with a delay of its own."""

    period: float
    substeps: int
    sensors: NDArray[np.void]
    actuators: NDArray[np.void]
    sources: NDArray[np.int64]
    delays: Array
    start: Array
    rate_parameters: Array
    measure_parameters: Array


def read(path: Path) -> Rig:
    table = {"spread": 0.1, "features": {}} | tomllib.loads(path.read_text(encoding="utf-8"))
    keys = "period", "spread", "inputs", "outputs", "set_points", "features", "dynamics"
    return Rig(path, *(table[key] for key in keys))


def scaling(table: Table) -> tuple[float, float]:
    """A signal's counts for each unit, and its counts at zero."""
    if "per_count" in table:
        return 1 / table["per_count"], 0.0
    low, high = table["range"]
    first, last = table.get("counts", (low, high) if table.get("discrete") else Q15)
    scale = (last - first) / (high - low)
    return scale, first - scale * low


def draw(rig: Rig, vary: Vary, rng: np.random.Generator) -> Plant:
    sensors, actuators = (_signals(rig, tables, vary) for tables in (rig.inputs, rig.outputs))
    sources, delays = np.arange(len(actuators)), np.zeros(len(actuators))
    if "function" in rig.dynamics:
        tables = _tables(rig.dynamics.get("parameters", {}), "value").items()
        rates = measure = np.array(
            [each["value"] * vary(n, each.get("spread")) for n, each in tables]
        )
        starts = [np.atleast_1d(each.get("start", 0)) for each in rig.states.values()]
        start = np.array([rng.uniform(each[0], each[-1]) for each in starts])
        substeps = 2 * rig.dynamics.get("substeps", 1)
    else:
        if "transfer" in rig.dynamics:
            (a, b, c, d), sources, delays = _transfer(rig, vary)
        else:
            a, b, c, d = _state_space(rig, vary)
        rates = np.concatenate([b.shape, [len(a)], np.hstack([a, b]).ravel()])
        measure = np.concatenate([d.shape, [len(a)], np.hstack([c, d]).ravel()])
        start = np.zeros(len(a))
        substeps = 1 + int(3 * rig.period * np.abs(np.linalg.eigvals(a)).max())
    period = float(rig.period)
    return Plant(period, substeps, sensors, actuators, sources, delays, start, rates, measure)


def equations(rig: Rig) -> tuple[Any, Any]:
    """Function pointers for the states' rates, and for the inputs' true values less their rest."""
    if "function" not in rig.dynamics:
        return _affine.ctypes, _affine.ctypes
    places = {"x": rig.states, "u": rig.outputs, "p": rig.dynamics.get("parameters", {})}
    where = {n: f"{array}[{i}]" for array, names in places.items() for i, n in enumerate(names)}

    def pointer(key: str, count: int) -> Any:
        scope = {}
        if key in rig.dynamics:
            file, name = rig.dynamics[key].split(":")
            scope["f"] = _jitted(rig.path.parent / file)[name]
            value = f"f({', '.join(where[n] for n in inspect.signature(scope['f']).parameters)})"
        else:
            value = "".join(f"{where[name]}, " for name in rig.inputs)
        results = "".join(f"out[{i}], " for i in range(count))
        exec(f"def equation(x, u, p, out): {results} = {value}", scope)
        return cfunc(EQUATION, error_model="numpy")(scope["equation"]).ctypes

    return pointer("function", len(rig.states)), pointer("measure", len(rig.inputs))


def _tables(given: Table, key: str) -> Table:
    """A bare value is short for a table with that one key."""
    return {name: each if isinstance(each, dict) else {key: each} for name, each in given.items()}


@cache
def _jitted(path: Path) -> Table:
    scope: Table = {}
    exec(compile(path.read_text(encoding="utf-8"), path, "exec"), scope)
    scope |= {name: njit(each) for name, each in scope.items() if inspect.isfunction(each)}
    return scope


@cfunc(EQUATION, cache=True)
def _affine(x: Array, u: Array, p: Array, out: Array) -> None:
    """out = M (x, u). `p` holds the lengths of out, u and x, and then M by rows."""
    drives, states = int(p[1]), int(p[2])
    for row in range(int(p[0])):
        first, total = 3 + row * (states + drives), 0.0
        for i in range(states):
            total += p[first + i] * x[i]
        for i in range(drives):
            total += p[first + states + i] * u[i]
        out[row] = total


def _signals(rig: Rig, tables: Table, vary: Vary) -> NDArray[np.void]:
    signals = np.zeros(len(tables), SIGNAL)
    units = {"delay": rig.period, "lag": rig.period, "dead_band": 1, "friction": 1}
    for each, (name, table) in zip(signals, tables.items(), strict=True):
        each["low"], each["high"] = table["range"]
        each["scale"], each["offset"] = scaling(table)
        each["rest"], each["resolution"] = table.get("rest", 0), table.get("resolution", 0)
        each["encoder"] = "per_count" in table
        each["turn"] = np.ptp(table["counts"]) if table.get("wraps") else 0
        each["against"] = list(rig.states).index(table["against"]) if "against" in table else -1
        for key, unit in units.items():
            each[key] = table[key] * vary(f"{name} {key}") / unit if key in table else 0
    return signals


def _state_space(rig: Rig, vary: Vary) -> tuple[Array, ...]:
    a, b, c = (np.array(rig.dynamics[key], float) for key in "abc")
    d = np.array(rig.dynamics.get("d", np.zeros((len(c), b.shape[1]))), float)
    speed, gains = vary("speed"), np.array([vary(f"{name} gain") for name in rig.outputs])
    return speed * a, speed * b * gains, c, d * gains


def _transfer(rig: Rig, vary: Vary) -> tuple[tuple[Array, ...], NDArray[np.int64], Array]:
    paths, inputs, outputs = rig.dynamics["transfer"], list(rig.inputs), list(rig.outputs)
    paths = paths if isinstance(paths, list) else [paths]
    blocks, delays = [], []
    for path in paths:
        numerator = vary("gain") * _varied(path["numerator"], vary)
        blocks.append(signal.tf2ss(numerator, _varied(path["denominator"], vary)))
        delays.append(path["delay"] * vary("delay") / rig.period if "delay" in path else 0.0)
    a, b, c, d = (linalg.block_diag(*each) for each in zip(*blocks, strict=True))
    adds = np.array([[path.get("to", inputs[0]) == name for path in paths] for name in inputs])
    sources = np.array([outputs.index(path.get("from", outputs[0])) for path in paths])
    return (a, b, adds @ c, adds @ d), sources, np.array(delays)


def _varied(coefficients: list[float], vary: Vary) -> Array:
    """The polynomial with each time constant changed, and the same lowest term."""
    varied = np.trim_zeros(np.array(coefficients, float))[-1:]
    for root in np.roots(coefficients):
        if root == 0:
            varied = np.append(varied, 0)
        elif root.imag >= 0:
            time = -vary(f"{1 / abs(root):.3g} s") / root
            factor = [abs(time) ** 2, 2 * time.real, 1] if root.imag else [time.real, 1]
            varied = np.convolve(varied, factor)
    return varied
