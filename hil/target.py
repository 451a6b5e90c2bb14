"""Finding a rig's pins: in the description that the user names, or else in the model."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from inkloop.base.errors import InkloopError, unknown
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, Status
from inkloop.base.text import one_line
from inkloop.codegen.model import Model, ModelSource, read_model, refuse_miss
from inkloop.codegen.model_description import (
    find_description,
    refuse_changed,
    require_same_signals,
    stored_rig,
)
from inkloop.hil.app.config import Application, application, application_project
from inkloop.hil.boards.board import Board
from inkloop.hil.build.agent import DEFAULTS, Settings, agent_project
from inkloop.trainer.plants import is_description
from inkloop.trainer.rigs.pins import Wiring, wiring
from inkloop.trainer.rigs.toml import read_rig

FIRMWARES = "agent", "app", "record"


@dataclass(frozen=True)
class Target:
    """What a firmware is made from."""

    model: Model | None
    wiring: Wiring | None
    folder: Path | None
    """Where the description lies, if the user named it. Only then may its code be used."""
    lost: bool = False
    """Whether the pins are from the model's copy of a description that was not found."""

    def announce(self, progress: Progress) -> None:
        """Someone may have rewired the rig since, so say which pins are about to be used."""
        if self.lost and self.model and self.wiring:
            pins = (
                f"{name} on {' and '.join(w.pins)}"
                for name, w in self.wiring.wires.items()
                if w.pins
            )
            text = f"{self.model.origin.plant} was not found; using the pins of training: "
            progress(Status(one_line(text + ", ".join(pins))))

    @cached_property
    def application(self) -> Application:
        if self.wiring is None:
            named = (self.model and find_description(self.model)) or "RIG.toml"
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


def open_target(
    source: ModelSource,
    plant: FilePath | None = None,
    *,
    to_control: bool = False,
    force: bool = False,
) -> Target:
    """`source` is a model, or a description on its own. Nothing that either names is run.

    A model that is `to_control` the rig needs all of its description unchanged, not only its pins,
    and must have met its goal unless it is forced.
    """
    if not isinstance(source, Model) and is_description(str(source)):
        if plant is not None:
            raise InkloopError(f"{source} is a description already; leave out --plant")
        return Target(None, wiring(read_rig(source), str(source)), Path(source).parent)
    model = read_model(source)
    if plant is not None and not is_description(str(plant)):
        raise InkloopError(f"--plant is {plant}, which has no pins; name a .toml file")
    place = "the model" if isinstance(source, Model) else str(source)
    rig = stored_rig(model, place) if plant is None else None
    if plant is None and ((rig and rig.pins) or to_control):
        refuse_changed(model, wiring_only=not to_control)
    refuse_miss(model, force or not to_control)
    lost = plant is None and rig is not None and find_description(model) is None
    if not (rig and rig.pins) and (path := plant or find_description(model)):
        rig, place = read_rig(path), str(path)
    if rig is None or not (rig.pins or plant):
        return Target(model, None, None)
    found = wiring(rig, place)
    if found.wires:
        require_same_signals(model, rig, place)
    return Target(model, found, None if plant is None else Path(plant).parent, lost)


def description_of(plant: object) -> str | None:
    """The file, if that is how the plant was named."""
    name = os.fspath(plant) if isinstance(plant, str | os.PathLike) else ""
    return name if is_description(name) else None
