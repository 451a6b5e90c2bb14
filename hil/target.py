"""Finding a rig's pins: in the description that the user names, or else in the model."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from inkloop.base.errors import InkloopError, unknown
from inkloop.base.files import FilePath
from inkloop.codegen.model import Model, ModelSource, read_model
from inkloop.hil.app.config import Application, application, application_project
from inkloop.hil.boards.board import Board
from inkloop.hil.build.agent import DEFAULTS, Settings, agent_project
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.plants import is_description
from inkloop.trainer.rigs.pins import Wiring, wiring
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rigs.toml import located, read_rig

FIRMWARES = "agent", "app", "record"


@dataclass(frozen=True)
class Target:
    """What a firmware is made from."""

    model: Model | None
    wiring: Wiring | None
    folder: Path | None
    """Where the description lies, if the user named it. Only then may its code be used."""

    @cached_property
    def application(self) -> Application:
        if self.wiring is None:
            named = description_of(self.model and self.model.origin.plant) or "RIG.toml"
            raise InkloopError(
                f"this model has no pins; put [pins] in its description and add --plant {named}"
            )
        if self.model is None:
            return application(self.wiring)
        return application(self.wiring, self.model.program, self.model.chain.features)

    def project(self, firmware: str, board: Board, settings: Settings = DEFAULTS) -> dict[str, str]:
        if firmware not in FIRMWARES:
            raise unknown("firmware", firmware, FIRMWARES)
        if firmware != "record" and self.model is None:
            raise InkloopError(
                f"the {firmware} firmware needs a model; train one, or use --firmware record"
            )
        if firmware != "agent":
            app, records = self.application, firmware == "record"
            return application_project(app, board, self.folder, records=records, baud=settings.baud)
        assert self.model
        return agent_project(self.model.program, board, settings, self.wiring, self.folder)


def open_target(source: ModelSource, plant: FilePath | None = None) -> Target:
    """`source` is a model, or a description on its own. Nothing that either names is run."""
    if not isinstance(source, Model) and is_description(str(source)):
        if plant is not None:
            raise InkloopError(f"{source} is a description already; leave out --plant")
        return Target(None, wiring(read_rig(source), str(source)), Path(source).parent)
    model = read_model(source)
    if plant is not None:
        if not is_description(str(plant)):
            raise InkloopError(f"--plant is {plant}, which has no pins; name a .toml file")
        found = Target(model, wiring(read_rig(plant), str(plant)), Path(plant).parent)
    elif model.origin.rig is not None:
        place = "the model" if isinstance(source, Model) else str(source)
        with located(place, "origin", "rig"):
            rig = Rig.model_validate(model.origin.rig)
        _refuse_stale(rig, model.origin.plant)
        found = Target(model, wiring(rig, place), None)
    else:
        return Target(model, None, None)
    assert found.wiring
    if found.wiring.wires:
        _require_match(model, found.wiring)
    return found


def description_of(plant: object) -> str | None:
    """The file, if that is how the plant was named."""
    name = os.fspath(plant) if isinstance(plant, str | os.PathLike) else ""
    return name if is_description(name) else None


def travelling_rig(plant: object) -> dict[str, Any] | None:
    """What a model keeps of its plant's description."""
    path = description_of(plant)
    if path is None or not (rig := read_rig(path)).pins:
        return None
    wiring(rig, path)  # a mistake is cheaper before training than after
    return rig.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def _refuse_stale(stored: Rig, path: str | None) -> None:
    """Someone who has rewired the rig and edited its file must not get the old pins."""

    def hardware(rig: Rig) -> object:
        inputs = {n: (i.range, i.counts, i.per_count, i.valid) for n, i in rig.inputs.items()}
        outputs = {n: (o.range, o.counts, o.safe, o.slew) for n, o in rig.outputs.items()}
        return rig.pins, rig.firmware, rig.goal.limits, inputs, outputs

    if path and is_description(path) and Path(path).is_file():
        with suppress(InkloopError):
            if hardware(read_rig(path)) == hardware(stored):
                return
        raise InkloopError(
            f"the pins, counts or limits in {path} have changed since this model was trained; "
            f"add --plant {path} to use them"
        )


def _require_match(model: Model, found: Wiring) -> None:
    def scale(signal: Signal) -> Signal:
        return signal.model_copy(update={"valid": None, "unit": ""})

    def differs(what: str) -> InkloopError:
        return InkloopError(
            f"{found.place} and the model differ in {what}; train again on {found.place}"
        )

    chain = model.chain
    for ours, theirs in ((found.inputs, chain.inputs), (found.outputs, chain.outputs)):
        if [s.name for s in ours] != [s.name for s in theirs]:
            raise differs(f"their signals (the model's are {', '.join(s.name for s in theirs)})")
        for signal, trained in zip(ours, theirs, strict=True):
            if scale(signal) != scale(trained):
                raise differs(f"the range, counts or safe value of {signal.name}")
    if chain.period not in (None, found.rig.period):
        raise differs(f"their periods ({found.rig.period:g} s and {chain.period:g} s)")
