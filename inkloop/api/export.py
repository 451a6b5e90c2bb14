"""`export`: write a model's program as source files, or its rules for fuzzylite."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from inkloop.base.errors import InkloopError, unknown
from inkloop.base.files import FilePath, write_files
from inkloop.base.replacing import FileKind, objection
from inkloop.base.seal import owner_tag, sealed, tag
from inkloop.codegen.c.names import identifier
from inkloop.codegen.c.packages import FORMATS
from inkloop.codegen.fll import engine
from inkloop.codegen.model import Model, ModelSource, read_model, refuse_miss
from inkloop.codegen.model_description import check_exportable
from inkloop.trainer.plants import is_description

_SOURCE = FileKind("an exported file", b"")
"""Export chooses its files' names, so any that is sealed under one is of the right kind."""


@dataclass(frozen=True)
class Exported:
    name: str
    hash: str
    files: tuple[Path, ...]
    kept: tuple[Path, ...]
    """Examples that the user has edited, and that were therefore left as they are."""
    unguarded: bool
    """Whether its plant is described, and yet its guard has no monitor: `compile` adds them."""


def _package(format: str, model: Model, name: str) -> dict[str, str]:
    return FORMATS[format](model.program, name)


def _fll(model: Model, name: str) -> dict[str, str]:
    rules = model.structure.rules(model.controller.policy.values, model.chain)
    return {f"{name}.fll": engine(rules, model.chain, name, model.hash)}


WRITERS: dict[str, Callable[[Model, str], dict[str, str]]] = {
    **{format: partial(_package, format) for format in FORMATS},
    "fll": _fll,
}


def export(
    model: ModelSource,
    output: FilePath,
    *,
    name: str | None = None,
    format: str = "c",
    plant: FilePath | None = None,
    force: bool = False,
) -> Exported:
    """Write into the folder `output`. `name`, the C prefix, defaults to the model file's stem.

    `plant` is the model's description, which must be named if it has changed since training.
    `force` exports a model that missed its goal.
    """
    if format not in WRITERS:
        raise unknown("format", format, WRITERS)
    stored = read_model(model)
    check_exportable(stored, plant)
    refuse_miss(stored, force)
    given = name or ("controller" if isinstance(model, Model) else Path(model).stem)
    prefix, files, kept = identifier(given), {}, []
    for part, text in WRITERS[format](stored, prefix).items():
        path = Path(output, part)
        # Cleaning can make two names into one, so the controller's file records which it was.
        owner = given if path.stem == prefix != given else ""
        why = objection(path, _SOURCE) if not path.is_dir() else "is a folder"
        if why and part.startswith("examples/"):
            kept.append(path)
            continue
        if why:
            raise _in_the_way(path, why)
        earlier = owner_tag(path.read_bytes()) if path.is_file() else None
        if earlier not in (None, tag(owner)) and name != prefix:
            raise _in_the_way(path, f"holds a controller of another name than {given!r}")
        # The macros are in capitals, and some file systems ignore case.
        for other in path.parent.glob("*.h") if path.name == f"{prefix}.h" else ():
            if other.name != path.name and other.name.lower() == path.name.lower():
                raise _in_the_way(other, f"differs from {path.name} only in case")
        files[path] = sealed(text, owner)
    write_files(files)
    described = is_description(stored.origin.plant or "")
    unguarded = format in FORMATS and described and not stored.program.guard
    return Exported(prefix, stored.hash, tuple(files), tuple(kept), unguarded)


def _in_the_way(path: Path, why: str) -> InkloopError:
    return InkloopError(f"{path} {why}; move it, or choose another --name or folder")
