"""The one rule for the user's files.

An output replaces only a file of its own kind that inkloop wrote and nobody has edited.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath, check_destination, write_files
from inkloop.base.seal import (
    MANIFEST,
    file_digest,
    has_seal,
    manifest_text,
    owner_tag,
    read_manifest,
    sealed,
)

MAX_BYTES = 2**31
"""Nothing that inkloop writes is as large."""
OPENING = 65_536


@dataclass(frozen=True)
class FileKind:
    name: str
    opening: bytes
    """A regular expression that every file of the kind opens with."""
    suffixes: tuple[str, ...] = ()
    """Those that it may be written under; any, if there are none."""
    released: Callable[[bytes], object] = lambda content: False
    """Whether a file without a seal is one that inkloop 0.1 wrote, which sealed only exports."""


def objection(path: Path, kind: FileKind, folder: Path | None = None) -> str | None:
    """Why the file may not be replaced, if it may not. `folder` holds the manifest."""
    if not path.is_file() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        if not re.match(kind.opening, file.read(OPENING)) or path.stat().st_size > MAX_BYTES:
            return f"exists and is not {kind.name} that inkloop wrote"
    content, real = path.read_bytes(), path if folder else path.resolve()
    listed = read_manifest(folder or real.parent).get(
        real.relative_to(folder or real.parent).as_posix()
    )
    if listed is not None and listed == file_digest(path):
        return None
    if owner_tag(content) is not None if has_seal(content) else kind.released(content):
        return None
    return "was not written to its end by inkloop, or has been edited"


def check_replaceable(path: FilePath | None, kind: FileKind, *sources: object) -> None:
    """Refuse before the work is done. `sources` are the files that the work reads."""
    if path is None:
        return
    check_destination(path, *sources)
    if kind.suffixes and Path(path).suffix.lower() not in kind.suffixes:
        endings = " or ".join(kind.suffixes)
        raise InkloopError(f"{path} cannot hold {kind.name}; end its name in {endings}")
    if why := objection(Path(path), kind):
        raise InkloopError(f"{path} {why}; name another file, or remove it")


def write_output(path: FilePath, kind: FileKind, content: str | bytes) -> None:
    """Seal the content and write it. If the file was edited during the work, both are kept."""
    if why := objection(Path(path), kind):
        other = beside(path, "new")
        write_files({other: sealed(content)})
        raise InkloopError(f"{path} {why}; the result is in {other} instead")
    write_files({Path(path): sealed(content)})


def list_in_manifest(path: Path) -> None:
    """Note a finished file that cannot carry a seal, so that a later one may replace it."""
    folder, name = path.resolve().parent, path.resolve().name
    kept = {n: d for n, d in read_manifest(folder).items() if os.path.lexists(folder / n)}
    write_files({folder / MANIFEST: manifest_text(kept | {name: file_digest(path)})})


def beside(path: FilePath, word: str) -> Path:
    """An unused name in the same folder: NAME.word.SUFFIX, then NAME.word-2.SUFFIX, and so on."""
    given = Path(path)
    names = (f"{given.stem}.{word}{f'-{n}' * (n > 1)}{given.suffix}" for n in count(1))
    return next(other for other in map(given.with_name, names) if not os.path.lexists(other))
