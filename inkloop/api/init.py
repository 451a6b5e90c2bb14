"""`init`: write a commented plant description to start from."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath, check_destination, write_files
from inkloop.trainer.plants import is_description


@dataclass(frozen=True)
class Started:
    path: Path


def init(output: FilePath = "rig.toml") -> Started:
    """The file describes a small heater, and trains as it is. No existing file is replaced."""
    path = Path(output)
    if not is_description(path.name):
        raise InkloopError(f"{path} would not be taken for a plant; end its name with .toml")
    if path.exists():
        raise InkloopError(f"{path} exists already; edit it, or name another file")
    check_destination(path)
    write_files({path: (files("inkloop.trainer.rigs") / "start.toml").read_text("utf-8")})
    return Started(path)
