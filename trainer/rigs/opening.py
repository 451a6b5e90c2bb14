"""From a description to its kind of control problem."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.plant import Schedule, Simulator, open_simulator
from inkloop.trainer.rigs.problem import ControlProblem, CostProblem, at_random
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rigs.swing_up import as_swing_up
from inkloop.trainer.rigs.toml import located, read_rig

DEARER = 10
"""How much more a failure costs than the dearest step under random drive."""


def open_rig(name: str) -> Plant:
    return rig_plant(read_rig(name), name)


def rig_plant(rig: Rig, path: str | Path) -> Plant:
    """With the episodes that the verdict rests on."""
    simulator = open_simulator(rig, path)
    with located(path), threadpool_limits(1):
        simulator = _priced(simulator) if simulator.cost else simulator
        problem = (ControlProblem if simulator.tracked else CostProblem)(simulator)
        return as_swing_up(problem).judged()


def _priced(simulator: Simulator) -> Simulator:
    """The user's cost has any size, and failing must never be cheaper than going on."""
    seen = at_random(replace(simulator, failure=0.0).plant(Schedule()))
    return replace(simulator, failure=DEARER * (float(np.abs(1 - seen.rewards).max()) or 1.0))
