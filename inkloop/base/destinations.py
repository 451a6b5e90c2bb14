"""Where a run may put its results."""

from collections.abc import Callable
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath, check_destination

OPENING = 65_536


def check_replaceable(path: FilePath | None, kind: str, is_one: Callable[[str], object]) -> None:
    """A result replaces only an earlier one of its kind, which `is_one` tells by its opening."""
    check_destination(path)
    if path is None or not Path(path).is_file():
        return
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        opening = file.read(OPENING)
    if opening and not is_one(opening):
        raise InkloopError(f"{path} exists and is not {kind}; name another file, or remove it")
