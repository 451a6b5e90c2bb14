"""A project in a folder of the user's, who may add files to it and edit its platformio.ini."""

import json
from collections.abc import Mapping
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.files import write_files
from inkloop.base.seal import digest

INI, MANIFEST = "platformio.ini", ".inkloop.json"


def update(folder: Path, files: Mapping[str, str]) -> None:
    """Put `files` in place of those written last time. Nothing that the user wrote is lost."""
    written = _written(folder)
    sources = [path for part in ("src", "include") for path in (folder / part).rglob("*")]
    found = {
        name: digest(path.read_text(encoding="utf-8", errors="replace"))
        for path in (folder / INI, *sources)
        if ((name := path.relative_to(folder).as_posix()) in written or name in files)
        and path.is_file()
    }
    wanted = {name: digest(text) for name, text in files.items()}
    edited = {name for name in found if found[name] not in (written.get(name), wanted.get(name))}
    if theirs := sorted(edited - {INI}):
        raise InkloopError(
            f"{folder / theirs[0]} is not as inkloop wrote it; move it away, or name another folder"
        )
    texts = {folder / name: text for name, text in files.items() if name not in edited}
    # What an earlier firmware left would be compiled into this one.
    for name in found.keys() - files.keys():
        (folder / name).unlink()
    write_files(texts | {folder / MANIFEST: json.dumps(wanted, indent=2) + "\n"})


def _written(folder: Path) -> dict[str, str]:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return {}
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InkloopError(
            f"{folder} is not a project of inkloop's; name a new or empty folder"
        ) from None
