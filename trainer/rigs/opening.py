"""From a description to its kind of control problem."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from inkloop.base.seeds import TRAINING_SEEDS
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import idle_controller
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.plant import Schedule, Simulator, open_simulator
from inkloop.trainer.rigs.problem import ControlProblem, CostProblem
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rigs.swing_up import SwingProblem, swung_angle
from inkloop.trainer.rigs.toml import located, read_rig
from inkloop.trainer.rollout import trace

SURVEYED, DEARER = 16, 10
"""Episodes of random drive, and how much more than their dearest step a failure costs."""


def open_rig(name: str) -> Plant:
    return rig_plant(read_rig(name), name)


def rig_plant(rig: Rig, path: str | Path) -> Plant:
    """With the episodes that the verdict rests on."""
    simulator = open_simulator(rig, path)
    with located(path), threadpool_limits(1):
        simulator = _priced(simulator) if simulator.cost else simulator
        problem = (ControlProblem if simulator.tracked else CostProblem)(simulator)
        if angle := swung_angle(problem):
            problem = SwingProblem(simulator, angle)
        return problem.judged()


def _priced(simulator: Simulator) -> Simulator:
    """The user's cost has any size, and failing must never be cheaper than going on."""
    plant = replace(simulator, failure=0.0).plant(Schedule())
    idle = idle_controller(plant.chain, Planes.simplest(len(plant.chain.features)))
    seen = trace(plant, control_kernel(idle, 1.0), TRAINING_SEEDS[0] + np.arange(SURVEYED))
    return replace(simulator, failure=DEARER * (float(np.abs(1 - seen.rewards).max()) or 1.0))
