"""`load`: a stored controller to call from Python, with the chip's arithmetic."""

import math

import numpy as np
from numpy.typing import ArrayLike

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.base.errors import InkloopError, unknown
from inkloop.codegen.ir.faults import fault_text
from inkloop.codegen.ir.guard import GuardReference
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.ir.units import conversion
from inkloop.codegen.model import Model, ModelSource, read_model

CHUNK = 8192
"""Rows at a time, so that each pass over them finds them in the cache."""


class Controller:
    """Gives exactly what the generated `step_float` gives for the same float32 readings."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.inputs, self.outputs = model.chain.inputs, model.chain.outputs
        self.set_points = model.chain.set_points
        self.fault = 0
        """The last step's fault code. If it is not zero, that step gave the safe output."""
        self.faults = np.empty(0, np.uint8)
        """A code for each of the last rows that `step` was given."""
        self._reference = Reference(model.program)
        self._guard = GuardReference(self._reference)
        self._kind: type = np.int64 if all(s.discrete for s in self.outputs) else np.float64

    def reset(self) -> None:
        """Forget the filters, integrals and faults, and go back to the initial set points."""
        self._guard.reset()
        self.fault = 0

    def set_point(self, name: str, value: float) -> None:
        """In the user's units. As on the chip, it is rounded to counts and clamped to its range."""
        names = [signal.name for signal in self.set_points]
        if not names:
            raise InkloopError(f"this model has no set point {name!r}; declare one in its plant")
        if name not in names:
            raise unknown("set point", name, names)
        if math.isnan(value):
            raise InkloopError(f"the set point of {name} is NaN; give a number")
        index = names.index(name)
        self._reference.set_point(index, self._reference.set_point_counts(index, value))

    def step(self, readings: ArrayLike) -> Vector | Matrix:
        """Readings to actions, in the user's units. A discrete action is its level's number.

        Rows of readings are consecutive steps, and give a row of actions each.
        """
        try:
            values = np.asarray(readings, dtype=np.float64)
        except (TypeError, ValueError):
            raise self._misread("something that is not an array of numbers") from None
        if values.ndim == 2 and values.shape[1] == len(self.inputs):
            return self._steps(values)
        if values.size != len(self.inputs):
            raise self._misread(f"readings of shape {values.shape}")
        self.fault, actions = self._reference.step_float(values.ravel())
        return np.asarray(actions, dtype=self._kind)

    def guard(self, readings: ArrayLike, outputs: ArrayLike) -> int | Integers:
        """Call it after each step, with the outputs that you are about to apply.

        From the first fault until `reset` it returns that fault, and overwrites `outputs`, if that
        is a list or an array, with the safe values. Rows are a log: they give a code each, and are
        left as they are.
        """
        widths = len(self.inputs), len(self.outputs)
        try:
            given = [np.asarray(part, dtype=np.float64) for part in (readings, outputs)]
            logged = given[0].ndim == 2 and given[0].shape[1] == widths[0]
            count = len(given[0]) if logged else 1
            rows = np.hstack([p.reshape(count, n) for p, n in zip(given, widths, strict=True)])
        except (TypeError, ValueError, OverflowError):
            reads, drives = self._names
            raise InkloopError(
                f"guard takes a number for each of {reads}, and then for each of {drives}; "
                "or as many rows of each"
            ) from None
        if logged:
            return self._guard.replay(rows)
        faults = self._guard.faults(rows, in_units=True)
        if faults[0] and isinstance(outputs, list):
            outputs[:] = self.safe.tolist()
        elif faults[0] and isinstance(outputs, np.ndarray) and outputs.flags.writeable:
            outputs[...] = self.safe.reshape(outputs.shape)
        return int(faults[0])

    @property
    def safe(self) -> Vector:
        """The outputs that a fault gives."""
        counts = [conversion(signal).rest for signal in self.outputs]
        return np.asarray(self._reference.to_units(counts), dtype=self._kind)

    @property
    def problem(self) -> str | None:
        """The guard's fault in words."""
        fault = self._reference.latch()
        return fault_text(self.model.program, fault) if fault else None

    @property
    def _names(self) -> list[str]:
        return [", ".join(s.name for s in side) for side in (self.inputs, self.outputs)]

    def _steps(self, rows: Matrix) -> Matrix:
        actions: Matrix = np.empty((len(rows), len(self.outputs)), self._kind)
        self.faults = np.empty(len(rows), np.uint8)
        for first in range(0, len(rows), CHUNK):
            part = slice(first, first + CHUNK)
            self.faults[part], actions[part] = self._reference.steps_float(rows[part])
            self.fault = int(self.faults[part][-1])
        return actions

    def _misread(self, what: str) -> InkloopError:
        names = self._names[0]
        return InkloopError(f"step got {what}; give a number for each of {names}, or rows of them")

    def _repr_html_(self) -> str:
        """For notebooks: the surface, the family's pictures and the rules. No plant is run."""
        from inkloop.reports.page import notebook_view
        from inkloop.reports.subject import Subject

        return notebook_view(Subject(self.model))

    def __repr__(self) -> str:
        reads, drives = self._names
        return f"<Controller {self.model.hash}: {reads} -> {drives}>"


def load(model: ModelSource) -> Controller:
    """Open a model file. No code in it, or named by it, is run."""
    return Controller(read_model(model))
