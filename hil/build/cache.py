"""Folders named by their content, shared safely between runs."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import platformdirs

import inkloop.firmware
from inkloop.base.errors import InkloopError

FIRMWARE = Path(inkloop.firmware.__file__).parent


def folder(*parts: str) -> Path:
    path = Path(os.environ.get("INKLOOP_CACHE") or platformdirs.user_cache_dir("inkloop"), *parts)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InkloopError(
            f"cannot use {path} for builds ({error.strerror}); "
            "set INKLOOP_CACHE to a folder that you can write to"
        ) from None
    return path.resolve()


def sources(name: str) -> dict[str, str]:
    """The text files under a folder of `firmware/`, by relative path."""
    root = FIRMWARE / name
    paths = sorted(p for p in root.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    return {p.relative_to(root).as_posix(): p.read_text(encoding="utf-8") for p in paths}


def write(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def made_once(kind: str, key: str, make: Callable[[Path], None]) -> Path:
    """The folder for `key`. If it is new, `make` fills it before anyone else can see it."""
    final = folder(kind) / key
    if not final.exists():
        draft = Path(tempfile.mkdtemp(prefix=".", dir=final.parent))
        try:
            make(draft)
            draft.rename(final)
        except OSError:
            if not final.exists():  # otherwise another run got there first
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return final
