"""A project in a folder of the user's, who may add files to it and edit its platformio.ini."""

from collections.abc import Mapping
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.files import write_files
from inkloop.base.replacing import FileKind, objection
from inkloop.base.seal import MANIFEST, digest, file_digest, manifest_text, read_manifest

INI = "platformio.ini"
SOURCE = FileKind("a project's file", b"")


def update(folder: Path, files: Mapping[str, str]) -> None:
    """Put `files` in place of those written last time. Nothing that the user wrote is lost."""
    written = read_manifest(folder)
    if INI not in written and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InkloopError(f"{folder} is not a project of inkloop's; name a new or empty folder")
    sources = [path for part in ("src", "include") for path in (folder / part).rglob("*")]
    names = {path.relative_to(folder).as_posix() for path in sources if path.is_file()}
    found = (names | {INI}) & {*written, *files}
    wanted = {name: digest(text) for name, text in files.items()}
    edited = {
        name
        for name in found
        if objection(folder / name, SOURCE, folder)
        and file_digest(folder / name) != wanted.get(name)
    }
    if theirs := sorted(edited - {INI}):
        raise InkloopError(
            f"{folder / theirs[0]} is not as inkloop wrote it; move it away, or name another folder"
        )
    texts = {folder / name: text for name, text in files.items() if name not in edited}
    # What an earlier firmware left would be compiled into this one.
    for name in found - files.keys():
        (folder / name).unlink()
    others = {name: written[name] for name in written.keys() - found if (folder / name).exists()}
    write_files(texts | {folder / MANIFEST: manifest_text(others | wanted)})
