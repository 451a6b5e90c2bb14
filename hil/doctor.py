"""What this machine has of what the boards need."""

import os
from dataclasses import dataclass

from inkloop.base.errors import InkloopError
from inkloop.hil.boards import EMULATED
from inkloop.hil.boards.board import Board, python_package
from inkloop.hil.build import cache
from inkloop.hil.link import ports


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    detail: str


def obstacle(board: Board) -> str | None:
    """What keeps the board from being used here, with the fix."""
    try:
        board.require()
    except InkloopError as error:
        return str(error)
    return None


def examine() -> list[Finding]:
    findings = [_cache()]
    for board in EMULATED.values():
        problem = obstacle(board)
        findings.append(Finding(board.id, problem is None, problem or board.description))
    gym = python_package("gymnasium", ["gymnasium"])
    found = gym.locate() is not None
    findings.append(
        Finding(gym.name, found, "for gym: plants" + f"; run {gym.install}" * (not found))
    )
    for port in ports.usb_ports():
        # Windows ports are not files, and have no permissions to check.
        usable = os.name == "nt" or os.access(port.name, os.R_OK | os.W_OK)
        detail = port.description if usable else ports.permission_advice(port.name)
        findings.append(Finding(port.name, usable, detail))
    return findings


def _cache() -> Finding:
    try:
        return Finding("build cache", True, str(cache.folder("projects").parent))
    except InkloopError as error:
        return Finding("build cache", False, str(error))
