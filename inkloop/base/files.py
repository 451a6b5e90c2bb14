"""Reading files within a limit, and writing them whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from inkloop.base.errors import InkloopError

FilePath: TypeAlias = str | os.PathLike[str]


def check_destination(path: FilePath | None, *sources: object) -> None:
    """Refuse before the work is done, rather than lose it to a path that cannot be written.

    `sources` are what the work reads. Those that are files must not be replaced.
    """
    if path is None:
        return
    if Path(path).is_dir():
        raise InkloopError(f"{path} is a folder; name a file in it")
    folder = next(parent for parent in Path(path).absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InkloopError(f"cannot write {path}: {folder} is not a folder that you can write to")
    if any(same_file(path, source) for source in sources):
        raise InkloopError(f"{path} is one of the files to read; give the result another name")


def same_file(path: FilePath, other: object) -> bool:
    with suppress(OSError, ValueError):
        return isinstance(other, str | os.PathLike) and Path(path).samefile(other)
    return False


def read_file(path: FilePath, most_bytes: int, kind: str, advice: str) -> bytes:
    """No more than the limit is ever read, whatever the path names."""
    try:
        with Path(path).open("rb") as file:
            raw = file.read(most_bytes + 1)
    except OSError as error:
        raise InkloopError(f"{path}: {error.strerror}; {advice}") from None
    if len(raw) > most_bytes:
        raise InkloopError(f"{path} is over {most_bytes >> 20} MB, the limit for {kind}; {advice}")
    return raw


def write_files(files: Mapping[Path, str | bytes]) -> None:
    """Write every file or none. Each is complete on disk before any takes its place."""
    staged: dict[Path, Path] = {}
    folders: list[Path] = []
    path = Path()
    try:
        for path, text in files.items():
            target = Path(os.path.realpath(path))
            if target.exists() and not target.is_file():
                raise InkloopError(f"cannot write {path}: it is not a file; choose another path")
            folders += [folder for folder in reversed(target.parents) if not folder.exists()]
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f".inkloop-{secrets.token_hex(8)}.tmp")
            staged[draft] = target
            with draft.open("xb") as file:
                file.write(text.encode() if isinstance(text, str) else text)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
        for draft, path in staged.items():
            draft.replace(path)
        folders.clear()
    except OSError as error:
        raise InkloopError(
            f"cannot write {path}: {error.strerror}; fix that or choose another path"
        ) from None
    finally:
        for draft in staged:
            with suppress(OSError):
                draft.unlink()
        for folder in reversed(folders):
            with suppress(OSError):
                folder.rmdir()
