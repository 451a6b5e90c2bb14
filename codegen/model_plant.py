"""Choosing the plant that a stored model is run on."""

import os
from pathlib import Path
from typing import Any, TypeAlias

from inkloop.base.errors import InkloopError
from inkloop.codegen.lower.chain import lower_chain
from inkloop.codegen.model import Model
from inkloop.codegen.model_description import find_description, require_same_signals
from inkloop.trainer.plants import is_description, open_plant, runs_user_code
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.pins import wiring
from inkloop.trainer.rigs.toml import read_rig

PlantSource: TypeAlias = Plant | str | os.PathLike[str]


def as_plant(plant: PlantSource) -> Plant:
    found = plant if isinstance(plant, Plant) else open_plant(os.fspath(plant))
    if found.signal_chain:
        lower_chain(
            found.signal_chain
        )  # To refuse it before training, if it does not fit integers.
    return found


def plant_origin(plant: Plant) -> dict[str, Any]:
    """What a model keeps of its plant, as fields of its `Origin`."""
    kept: dict[str, Any] = {"plant": plant.name, "fingerprint": plant.fingerprint}
    if plant.problem is None:
        return kept
    rig, path = plant.problem.rig, Path(plant.name)
    wiring(rig, plant.name)  # A mistake is cheaper before training than after.
    kept["code"] = plant.problem.simulator.sources
    return kept | {"rig": rig.content, "path": str(path.parent.resolve() / path.name)}


def own_plant(model: Model) -> str | None:
    """The name that opens the model's plant from here; None if it has none, or its file is lost."""
    name = model.origin.plant
    return find_description(model) if name and is_description(name) else name


def is_trained_on(model: Model, plant: Plant) -> bool:
    """By content if the user wrote the plant, whatever path names it."""
    if plant.fingerprint is not None:
        return plant.fingerprint == model.origin.fingerprint
    return plant.name == model.origin.plant


def plant_if_known(model: Model, plant: PlantSource | None) -> Plant | None:
    """The named plant, else the model's own, unless it has none or that would run user code."""
    stored = own_plant(model) if plant is None else None
    if plant is None and (stored is None or runs_user_code(stored)):
        return None
    if stored and is_description(stored):
        require_same_signals(model, read_rig(stored), stored)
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
    if found.problem and model.chain.every != found.problem.every:
        return found.problem.judged(model.chain.every)
    return found


def plant_for(model: Model, plant: PlantSource | None) -> Plant:
    """As `plant_if_known`, for commands that cannot do without one."""
    found = plant_if_known(model, plant)
    if found is not None:
        return found
    if model.origin.plant is None:
        raise InkloopError("this model was made without a plant; name one with --plant")
    if own_plant(model) is None:
        raise InkloopError(
            f"this model's plant, {model.origin.plant}, was not found; give its path with --plant"
        )
    raise InkloopError(
        f"this model's plant runs your own code, which a model file may not start; "
        f"if you trust it, add --plant {own_plant(model)}"
    )
