"""The user's equations as kernels, and their integration."""

import inspect
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numba.core.errors import NumbaError
from numba.extending import register_jitable

from inkloop.base.arrays import Vector
from inkloop.trainer.kernel import (
    RUNNING,
    Callback,
    CompiledKernel,
    Kernel,
    Pointer,
    at,
    call,
    compiled,
    reraising,
)
from inkloop.trainer.plants.errors import exception_text, named
from inkloop.trainer.rigs.functions import Fault, Function, Loader
from inkloop.trainer.rigs.schema import MAX_SUBSTEPS, Dynamics, Rig, RigError

TRIAL_STEPS, EXPLOSION = 40, 1e6
"""Runge-Kutta steps that are tried from the start, and the growth in them that is suspect."""


@dataclass(frozen=True, eq=False)
class Equations:
    """Each kernel takes the parameters, the states and the outputs, and writes its results.

    Where its function raises, compiled or not, a kernel writes NaN; `fault` finds out why.
    """

    slope: CompiledKernel | Callback
    measure: CompiledKernel | Callback
    slow: str | None
    """Why a function runs in the interpreter, if one does."""
    functions: tuple[Function, ...]
    """The slope's, and then the measure's if it has one."""
    names: tuple[tuple[str, ...], ...]
    """Of the parameters, the states and the outputs."""
    sources: dict[str, str]
    """Digests of the files that define the functions, and of those that they import."""

    def fault(self, values: Sequence[Vector], seconds: float, substeps: int) -> str | None:
        """Repeat a step and its measurement in the interpreter, and say what a function did wrong.

        `values` are as `names`.
        """
        parameters, x, u = (np.array(part, dtype=np.float64) for part in values)
        slope = Kernel(Callback(lambda *pointers: self._checked(0, *pointers)))
        try:
            with reraising(slope):
                _integrate(slope.code.address, parameters, x, u, seconds, substeps, x.repeat(3))
            if len(self.functions) > 1:
                self._checked(1, parameters, x, u, {})
        except Fault as fault:
            return str(fault)
        return None

    def _checked(self, which: int, *pointers: Pointer) -> int:
        *given, out = pointers
        values = {
            name: part[i]
            for names, part in zip(self.names, given, strict=True)
            for i, name in enumerate(names)
        }
        for i, value in enumerate(self.functions[which].checked(values).flat):
            out[i] = value
        return RUNNING


def equations(rig: Rig, path: str | Path) -> Equations:
    """Load the functions that the description at `path` names, and compile them if numba can."""
    dynamics = rig.dynamics
    assert dynamics is not None and dynamics.function is not None
    names = tuple(dynamics.parameters), tuple(dynamics.states), tuple(rig.outputs)
    cells = {
        name: f"{array}[{i}]"
        for array, part in zip(("parameters", "x", "u"), names, strict=True)
        for i, name in enumerate(part)
    }
    sample = dict(zip(cells, np.concatenate(nominal_values(rig, dynamics)), strict=True))
    loader, functions = Loader(path, list(cells), "dynamics"), []

    def kernel(
        key: str, text: str, results: Sequence[str]
    ) -> tuple[CompiledKernel | Callback, str]:
        functions.append(function := loader.function(key, text, results))
        return function_kernel(loader, key, function, cells, sample)

    slope, slow = kernel("function", dynamics.function, list(dynamics.states))
    if dynamics.measure:
        measure, also = kernel("measure", dynamics.measure, list(rig.inputs))
    else:
        measure, also = _kernel([f"out[{i}] = {cells[n]}" for i, n in enumerate(rig.inputs)])
    return Equations(slope, measure, slow or also or None, tuple(functions), names, loader.sources)


def check_substeps(rig: Rig, dynamics: Dynamics, found: Equations) -> None:
    """Refuse equations that blow up only because their steps are too long.

    Every episode would fail at once, and look like a plant that nothing can control.
    """
    parameters, start, safe = nominal_values(rig, dynamics)
    # An odd nudge, since a plant at rest stays there however it is integrated.
    u = safe + [np.ptp(each.range) / math.pi**2 for each in rig.outputs.values()]
    size = max(*np.abs(start), *(abs(end) for s in rig.inputs.values() for end in s.range))

    def explodes(finer: int) -> bool:
        x, seconds = start.copy(), TRIAL_STEPS * rig.period / dynamics.substeps
        with reraising(Kernel(found.slope)):
            _integrate(
                found.slope.address, parameters, x, u, seconds, TRIAL_STEPS * finer, x.repeat(3)
            )
        return not np.abs(x).max() < (EXPLOSION if finer == 1 else EXPLOSION**0.5) * size

    if not explodes(1):
        return
    for finer in (2**n for n in range(1, 10) if 2**n * dynamics.substeps <= MAX_SUBSTEPS):
        if not explodes(finer):
            enough = min(2 * finer * dynamics.substeps, MAX_SUBSTEPS)
            raise RigError(
                f"the equations diverge from {named(dynamics.states, start)}, as they are too "
                f"quick for a step of {rig.period / dynamics.substeps:.3g} s; "
                f"set substeps = {enough}",
                "dynamics",
            )


def nominal_values(rig: Rig, dynamics: Dynamics) -> tuple[Vector, Vector, Vector]:
    """The parameters as written, the middle of the starts, and the safe outputs."""
    return (
        np.array([each.value for each in dynamics.parameters.values()], dtype=np.float64),
        np.array([sum(each.start) / 2 for each in dynamics.states.values()]),
        np.array([each.signal(name).safe for name, each in rig.outputs.items()]),
    )


@compiled
def runge_kutta(
    slope: int,
    parameters: Pointer,
    x: Pointer,
    u: Pointer,
    n: int,
    period: float,
    substeps: int,
    scratch: Pointer,
) -> None:
    """Advance n states by one period with the outputs held. `scratch` has room for 3n."""
    h, trial, rate, total = period / substeps, scratch, at(scratch, n), at(scratch, 2 * n)
    for _ in range(substeps):
        for i in range(n):
            trial[i], total[i] = x[i], 0.0
        for stage in range(4):
            call(slope, parameters, trial, u, rate)
            weight, ahead = 2.0 if 0 < stage < 3 else 1.0, h if stage == 2 else h / 2
            for i in range(n):
                total[i] += weight * rate[i]
                trial[i] = x[i] + ahead * rate[i]
        for i in range(n):
            x[i] += h / 6 * total[i]


@compiled
def _integrate(
    slope: int,
    parameters: Vector,
    x: Vector,
    u: Vector,
    seconds: float,
    steps: int,
    scratch: Vector,
) -> None:
    """Advance x in place. The caller holds `scratch`: numba frees what only a pointer uses."""
    n = len(x)
    runge_kutta(slope, at(parameters, 0), at(x, 0), at(u, 0), n, seconds, steps, at(scratch, 0))


def function_kernel(
    loader: Loader,
    key: str,
    function: Function,
    cells: Mapping[str, str],
    sample: Mapping[str, float],
) -> tuple[CompiledKernel | Callback, str]:
    """Also why it is interpreted, if it is. `cells` says where each argument lies in the kernel's.

    The source holds nothing of the user's but the names of the function's arguments and results.
    """
    try:
        call, places = function.to_compile(sample)
    except Fault as fault:
        raise loader.error(key, f"{fault}; fix it or change the start") from None
    given = ", ".join(f"{name}={cells[name]}" for name in function.arguments)
    results = (f"out[{i}] = found{place}" for i, place in enumerate(places))
    return _kernel([f"found = function({given})", *results], call, function.name)


def _kernel(
    lines: list[str], function: object = None, name: str = "the readings"
) -> tuple[CompiledKernel | Callback, str]:
    scope: dict[str, Any] = {"function": function, "__name__": __name__}
    exec("\n ".join(["def write(parameters, x, u, out):", *lines]), scope)
    write = register_jitable(error_model="numpy")(scope["write"])
    count = len(lines) - (function is not None)

    def body(parameters: Pointer, x: Pointer, u: Pointer, out: Pointer) -> int:
        try:
            write(parameters, x, u, out)
        except Exception:
            for i in range(count):
                out[i] = math.nan
        return RUNNING

    code = CompiledKernel(body, cache=False)
    try:
        _jitable(scope["function"], set())
        _ = code.address
    except Exception as error:
        cause = _objection(error) if isinstance(error, NumbaError) else exception_text(error)
        return Callback(body), f"numba cannot compile {name} ({cause})"
    return code, ""


def _jitable(function: Any, done: set[Any]) -> None:
    """Let numba compile the function, and the functions of the same folder that it calls."""
    if inspect.isfunction(function) and function not in done:
        done.add(function)
        register_jitable(error_model="numpy", boundscheck=True)(function)
        folder = Path(function.__code__.co_filename).parent
        for name in function.__code__.co_names:
            called = function.__globals__.get(name)
            if inspect.isfunction(called) and Path(called.__code__.co_filename).parent == folder:
                _jitable(called, done)


def _objection(error: Exception) -> str:
    """The innermost complaint, out of numba's pages of them."""
    text = re.sub(r"\x1b\[\d+m", "", str(error)).rpartition("Failed in nopython mode")[2]
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    cause = next((line for line in lines if not line.startswith("pipeline")), "no reason given")
    cause = cause.partition(" of type Module")[0][:160]
    where = re.search(r'File "(.+)", line (\d+)', text)
    return f"{cause}, at {Path(where[1]).name}, line {where[2]}" if where else cause
