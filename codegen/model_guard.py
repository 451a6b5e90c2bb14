"""Giving a program the guard of its described plant."""

import math

from threadpoolctl import threadpool_limits

from inkloop.codegen.ir.program import Program
from inkloop.codegen.lower.guard import lower_monitor
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.guard.design import design_guard
from inkloop.trainer.plants.plant import Plant


def guarded(
    program: Program, controller: FloatController, plant: Plant | None, steps: float = math.inf
) -> Program:
    """Other plants state no spread and no load, so nothing can be called unhealthy on them."""
    if plant is None or plant.problem is None:
        return program
    with threadpool_limits(1):
        monitors = design_guard(plant.problem, controller, steps if plant.compiled else 0)
    guard = tuple(lower_monitor(controller.chain, monitor) for monitor in monitors)
    return Program(**{**dict(program), "guard": guard})
