"""Finding a model's description, and noticing that it has changed. Nothing it names is run."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath, read_file
from inkloop.base.modules import source_digest
from inkloop.codegen.model import Model
from inkloop.trainer.controller.chain import Drive
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.plants import is_description
from inkloop.trainer.rigs.features import set_point_signal
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rigs.toml import located, read_rig

MOST_SOURCE = 2**26
MOST_NEIGHBOURS = 50
"""Files that are read in the search for a description that was renamed."""


def stored_rig(model: Model, place: str = "the model") -> Rig | None:
    """The description as it was at training."""
    with located(place, "origin", "rig"):
        return None if model.origin.rig is None else Rig.model_validate(model.origin.rig)


def find_description(model: Model) -> str | None:
    """Its file, edited or not: where the model says, or where it was typed, or under a new name."""
    origin = model.origin
    for place in (origin.path, origin.plant):
        if place and is_description(place) and os.path.isfile(place) and _related(model, place):  # noqa: PTH113
            return _shown(place)
    if origin.path and (stored := stored_rig(model)):
        with suppress(OSError, ValueError):
            for path in sorted(islice(Path(origin.path).parent.glob("*.toml"), MOST_NEIGHBOURS)):
                with suppress(InkloopError):
                    if _same(read_rig(path), stored):
                        return _shown(path)
    return None


def changed_description(model: Model, *, wiring_only: bool = False) -> str | None:
    """The description, or one of its Python files, if it is no longer as it was at training."""
    path, stored = find_description(model), stored_rig(model)
    if path is None or stored is None:
        return None
    with suppress(InkloopError):
        now = read_rig(path)
        # Pins that were added after training contradict nothing.
        if not stored.pins:
            stored = stored.model_copy(update={"pins": now.pins, "firmware": now.firmware})
        if _hardware(now) == _hardware(stored) if wiring_only else _same(now, stored):
            return None if wiring_only else _changed_code(model, Path(path).parent)
    return path


def refuse_changed(model: Model, *, wiring_only: bool = False) -> None:
    """Someone who has rewired the rig and edited its file must not get the old pins."""
    rewired = changed_description(model, wiring_only=True)
    if path := rewired or (not wiring_only and changed_description(model)):
        if is_description(path):  # To say at once if --plant would not help.
            require_same_signals(model, read_rig(path), path)
        what = "pins, counts or limits" if rewired else "dynamics, goal or other settings"
        raise InkloopError(
            f"the {what} in {path} have changed since this model was trained; "
            f"train again, or add --plant {find_description(model)} to use the model with them"
        )


def check_exportable(model: Model, plant: FilePath | None) -> None:
    """Exported C holds the signals' scales and limits, and nothing on a board can amend them."""
    if plant is None:
        refuse_changed(model)
    if path := plant or find_description(model):
        require_same_signals(model, read_rig(path), str(path), with_limits=True)


def require_same_signals(model: Model, rig: Rig, place: str, *, with_limits: bool = False) -> None:
    """Refuse a description whose counts mean something else than they did to the program."""

    def scale(signal: Signal) -> Signal:
        return signal.model_copy(update={"unit": ""} | ({} if with_limits else {"valid": None}))

    def differs(what: str) -> InkloopError:
        return InkloopError(f"{place} and the model differ in {what}; train again on {place}")

    chain = model.chain
    for ours, theirs in ((rig.inputs, chain.inputs), (rig.outputs, chain.outputs)):
        if list(ours) != [s.name for s in theirs]:
            raise differs(f"their signals (the model's are {', '.join(s.name for s in theirs)})")
        for trained in theirs:
            if scale(ours[trained.name].signal(trained.name)) != scale(trained):
                raise differs(f"the range, counts or safe value of {trained.name}")
    if chain.period not in (None, rig.period):
        raise differs(f"their periods ({rig.period:g} s and {chain.period:g} s)")
    drives = chain.drives or [Drive()] * len(chain.outputs)
    for (name, actuator), drive in zip(rig.outputs.items(), drives, strict=True):
        if actuator.slew != drive.slew and not chain.plain:
            raise differs(f"the slew limit of {name}")
    sources = {signal.name: signal for signal in (*chain.features, *chain.inputs)}
    for trained in chain.set_points if with_limits else ():
        wanted = rig.set_points.get(trained.name)
        with located(place):
            if not wanted or scale(set_point_signal(sources[trained.name], wanted)) != scale(
                trained
            ):
                raise differs(f"the set point of {trained.name}")


def _changed_code(model: Model, folder: Path) -> str | None:
    """A file that is missing is no evidence of a change: models travel."""
    for name, known in model.origin.code.items():
        with suppress(InkloopError, ValueError, OSError):
            path = folder / name
            if path.is_file() and source_digest(read_file(path, MOST_SOURCE, "code", "")) != known:
                return _shown(os.path.normpath(path))
    return None


def _same(rig: Rig, other: Rig) -> bool:
    """Dictionaries are equal in any order, but the order of signals is that of their arrays."""
    return rig == other and [*rig.inputs, *rig.outputs] == [*other.inputs, *other.outputs]


def _hardware(rig: Rig) -> object:
    inputs = [(n, i.range, i.counts, i.per_count, i.home, i.valid) for n, i in rig.inputs.items()]
    outputs = [(n, o.range, o.counts, o.safe, o.slew) for n, o in rig.outputs.items()]
    return rig.pins, rig.firmware, rig.goal.limits, inputs, outputs


def _related(model: Model, path: str) -> bool:
    """Another project's rig.toml shares no signal's name and no pin with the model."""
    try:
        rig = read_rig(path)
    except InkloopError:
        return True
    names = {signal.name for signal in (*model.chain.inputs, *model.chain.outputs)}
    pins = stored.pins.values() if (stored := stored_rig(model)) else ()
    return bool(names & {*rig.inputs, *rig.outputs}) or any(p in pins for p in rig.pins.values())


def _shown(path: FilePath) -> str:
    """From the current folder, if it lies within."""
    with suppress(ValueError):
        return str(Path(path).relative_to(Path.cwd()))
    return str(path)
