"""A described rig that its caller steps, with the parameters as written and no loads of its own."""

import ctypes
from collections.abc import Sequence

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.trainer.kernel import DIVERGED, ENTRY, catching
from inkloop.trainer.plants.errors import plant_error
from inkloop.trainer.rigs.plant import Schedule, open_simulator
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rigs.simulation import CELL, CELLS, CLOCK, OFFSET, VARIANT

SUBSTEPS = 4
"""In each of the rig's periods, since a board's steps fall anywhere between the simulation's."""


class Stepper:
    def __init__(self, rig: Rig, path: str, seed: int = 0) -> None:
        self.period, self._seed = rig.period / SUBSTEPS, seed
        self._inputs = len(rig.inputs)
        self._plant = open_simulator(_calm(rig, self.period), path).plant(Schedule(stretch=2**50))
        kernel = self._plant.step
        self._state, self._drives = np.zeros(kernel.memory), np.zeros(len(rig.outputs))
        self._out = np.zeros(self._plant.readings + 1 + self._plant.truths)
        self._entry = ENTRY(kernel.code.address)
        arrays = kernel.data, self._state, self._drives, self._out
        self._pointers = [array.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for array in arrays]

    def reset(self) -> Vector:
        """The first readings."""
        self._state[:] = 0.0
        self._state[0] = self._seed
        return self._call()

    def step(self, drives: Sequence[float], loads: Sequence[float]) -> Vector:
        """The readings a period later. A load is added to its drive after the dead band."""
        self._drives[:] = drives
        self._state[CELLS + CELL * self._inputs + OFFSET :: CELL][: len(loads)] = loads
        return self._call()

    def _call(self) -> Vector:
        before, fresh = self._out[: self._plant.readings].copy(), not self._state[VARIANT]
        with catching(self._plant.step) as raised:
            status = self._entry(*self._pointers)
        if raised or status == DIVERGED:
            row, step = np.r_[before, self._drives, self._out], int(self._state[CLOCK]) + 1
            raise plant_error(self._plant, raised, self._state, row, 0 if fresh else step)
        return self._out[: self._inputs].copy()


def _calm(rig: Rig, period: float) -> Rig:
    dynamics = rig.dynamics and rig.dynamics.model_copy(
        update={
            "states": {n: s.model_copy(update={"push": 0}) for n, s in rig.dynamics.states.items()},
            "parameters": {
                n: p.model_copy(update={"spread": 0}) for n, p in rig.dynamics.parameters.items()
            },
        }
    )
    # An output without counts is not rounded, so a mean over part of a step stays as it is.
    outputs = {
        name: output.model_copy(update={"counts": None, "discrete": False})
        for name, output in rig.outputs.items()
    }
    goal = rig.goal.model_copy(update={"settle": 100 * period, "cost": None})
    changes = {"period": period, "spread": 0, "dynamics": dynamics, "outputs": outputs}
    return rig.model_copy(update={**changes, "goal": goal})
