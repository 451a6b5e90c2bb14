"""The user's own cost of a step, as a kernel."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.trainer.kernel import Callback, CompiledKernel
from inkloop.trainer.rigs.equations import function_kernel, nominal_values
from inkloop.trainer.rigs.functions import Fault, Function, Loader
from inkloop.trainer.rigs.schema import Rig


@dataclass(frozen=True, eq=False)
class Cost:
    """Its kernel takes the parameters; the states and inputs; and the outputs and set points."""

    kernel: CompiledKernel | Callback
    slow: str | None
    function: Function
    places: dict[str, tuple[int, int]]
    """For each name, which of those arrays holds it, and where."""
    sources: dict[str, str]

    def fault(self, *arrays: Vector) -> str | None:
        try:
            self.function.checked({name: arrays[a][i] for name, (a, i) in self.places.items()})
        except Fault as fault:
            return str(fault)
        return None


def own_cost(rig: Rig, path: str | Path, start: Vector) -> Cost:
    """`start` holds the states and the inputs."""
    assert rig.dynamics is not None and rig.goal.cost is not None
    first_input, asked = len(start) - len(rig.inputs), [f"{n}_set_point" for n in rig.set_points]
    places = {name: (0, i) for i, name in enumerate(rig.dynamics.parameters)}
    places |= {name: (1, i) for i, name in enumerate(rig.dynamics.states)}
    places |= {name: (1, i) for i, name in enumerate(rig.inputs, first_input)}
    places |= {name: (2, i) for i, name in enumerate([*rig.outputs, *asked])}
    parameters, _, safe = nominal_values(rig, rig.dynamics)
    middles = [sum(each.range) / 2 for each in rig.set_points.values()]
    arrays, loader = (parameters, start, np.r_[safe, middles]), Loader(path, list(places), "goal")
    function = loader.function("cost", rig.goal.cost, ["the cost"])
    cells = {name: f"{('parameters', 'x', 'u')[a]}[{i}]" for name, (a, i) in places.items()}
    sample = {name: arrays[a][i] for name, (a, i) in places.items()}
    kernel, slow = function_kernel(loader, "cost", function, cells, sample)
    return Cost(kernel, slow or None, function, places, loader.sources)
