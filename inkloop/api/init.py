"""`init`: write a commented plant description to start from."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from inkloop.base.files import FilePath, write_files
from inkloop.base.replacing import FileKind, check_replaceable

STARTER = FileKind("a new description", b"", (".toml",))
"""It is written to be edited, so it has no seal, and nothing replaces it."""


@dataclass(frozen=True)
class Started:
    path: Path


def init(output: FilePath = "rig.toml") -> Started:
    """The file describes a small heater, and trains as it is. No existing file is replaced."""
    path = Path(output)
    check_replaceable(path, STARTER)
    write_files({path: (files("inkloop.trainer.rigs") / "start.toml").read_text("utf-8")})
    return Started(path)
