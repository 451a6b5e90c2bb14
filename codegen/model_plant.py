"""Choosing the plant that a stored model is run on."""

import os
from pathlib import Path
from typing import TypeAlias

from inkloop.base.errors import InkloopError
from inkloop.codegen.lower.chain import lower_chain
from inkloop.codegen.model import Model
from inkloop.trainer.plants import is_description, open_plant, runs_user_code
from inkloop.trainer.plants.plant import Plant

PlantSource: TypeAlias = Plant | str | os.PathLike[str]


def as_plant(plant: PlantSource) -> Plant:
    found = plant if isinstance(plant, Plant) else open_plant(os.fspath(plant))
    if found.signal_chain:
        lower_chain(
            found.signal_chain
        )  # To refuse it before training, if it does not fit integers.
    return found


def plant_if_known(model: Model, plant: PlantSource | None) -> Plant | None:
    """The named plant, else the model's own, unless it has none or that would run user code."""
    stored = model.origin.plant
    if plant is None and (stored is None or _is_lost(stored) or runs_user_code(stored)):
        return None
    found = as_plant(plant or stored or "")
    has, needs = (
        (len(each.inputs), len(each.outputs), [s.levels for s in each.outputs])
        for each in (found, model.chain)
    )
    if has != needs:
        raise InkloopError(
            f"{found.name} has {has[0]} inputs and {has[1]} outputs with levels {has[2]}, but the "
            f"model has {needs[0]} and {needs[1]} with {needs[2]}; name a plant that matches"
        )
    offered, wanted = ([s.name for s in each.set_points] for each in (found, model.chain))
    if wanted and offered != wanted:
        raise InkloopError(
            f"the model follows set points for {', '.join(wanted)}, but {found.name} has "
            f"{', '.join(offered) or 'none'}; name a plant that matches"
        )
    return found


def plant_for(model: Model, plant: PlantSource | None) -> Plant:
    """As `plant_if_known`, for commands that cannot do without one."""
    found = plant_if_known(model, plant)
    if found is not None:
        return found
    if model.origin.plant is None:
        raise InkloopError("this model was made without a plant; name one with --plant")
    if _is_lost(model.origin.plant):
        raise InkloopError(
            f"this model's plant, {model.origin.plant}, is not in this folder; "
            "give its path with --plant"
        )
    raise InkloopError(
        f"this model's plant runs your own code, which a model file may not start; "
        f"if you trust it, add --plant {model.origin.plant}"
    )


def _is_lost(name: str) -> bool:
    """A description is stored by the path that was typed, and models travel."""
    return is_description(name) and not Path(name).is_file()
