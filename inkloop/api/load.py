"""`load`: a stored controller to call from Python, with the chip's arithmetic."""

import math

import numpy as np
from numpy.typing import ArrayLike

from inkloop.base.arrays import Matrix, Vector
from inkloop.base.errors import InkloopError, unknown
from inkloop.codegen.ir.reference import Reference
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
        self._kind: type = np.int64 if all(s.discrete for s in self.outputs) else np.float64

    def reset(self) -> None:
        """Forget the filters and integrals, and go back to the initial set points."""
        self._reference.reset()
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

    def _steps(self, rows: Matrix) -> Matrix:
        actions: Matrix = np.empty((len(rows), len(self.outputs)), self._kind)
        self.faults = np.empty(len(rows), np.uint8)
        for first in range(0, len(rows), CHUNK):
            part = slice(first, first + CHUNK)
            self.faults[part], actions[part] = self._reference.steps_float(rows[part])
            self.fault = int(self.faults[part][-1])
        return actions

    def _misread(self, what: str) -> InkloopError:
        names = ", ".join(signal.name for signal in self.inputs)
        return InkloopError(f"step got {what}; give a number for each of {names}, or rows of them")

    def _repr_html_(self) -> str:
        """For notebooks: the surface, the family's pictures and the rules. No plant is run."""
        from inkloop.reports.page import notebook_view
        from inkloop.reports.subject import Subject

        return notebook_view(Subject(self.model))

    def __repr__(self) -> str:
        reads, drives = (", ".join(s.name for s in side) for side in (self.inputs, self.outputs))
        return f"<Controller {self.model.hash}: {reads} -> {drives}>"


def load(model: ModelSource) -> Controller:
    """Open a model file. No code in it, or named by it, is run."""
    return Controller(read_model(model))
