"""`export`: write a model's program as source files, or its rules for fuzzylite."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from inkloop.codegen.emit import MARKER
from inkloop.codegen.files import FilePath, write_files
from inkloop.codegen.fll import engine
from inkloop.codegen.names import identifier
from inkloop.codegen.packages import FORMATS
from inkloop.model import Model, ModelSource, read_model
from inkloop.trainer.errors import InkloopError, unknown


@dataclass(frozen=True)
class Exported:
    name: str
    hash: str
    files: tuple[Path, ...]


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
    model: ModelSource, output: FilePath, *, name: str | None = None, format: str = "c"
) -> Exported:
    """Write into the folder `output`. `name`, the C prefix, defaults to the model file's stem."""
    if format not in WRITERS:
        raise unknown("format", format, WRITERS)
    stored = read_model(model)
    prefix = identifier(name or ("controller" if isinstance(model, Model) else Path(model).stem))
    files = {Path(output, path): text for path, text in WRITERS[format](stored, prefix).items()}
    for path in files:
        if path.is_file() and not _generated(path):
            raise InkloopError(
                f"{path} exists and was not written by inkloop; move it, or choose another "
                "--name or folder"
            )
    write_files(files)
    return Exported(prefix, stored.hash, tuple(files))


def _generated(path: Path) -> bool:
    with path.open("rb") as file:
        return MARKER.encode() in file.read(1024)
