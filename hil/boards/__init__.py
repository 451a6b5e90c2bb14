"""Boards by name. A new emulated board is a module here and one entry in `EMULATED`."""

import re
from difflib import get_close_matches

from inkloop.base.errors import InkloopError, unknown
from inkloop.hil.boards import physical, simavr, unicorn
from inkloop.hil.boards.board import Board

DEFAULT = "sim-m0"
EMULATED = {board.id: board for board in (*unicorn.BOARDS, *simavr.BOARDS)}
KNOWN = EMULATED | {board.id: board for board in physical.COMMON}


def emulated_board(id: str) -> Board:
    if id not in EMULATED:
        raise unknown("emulated board", id, EMULATED)
    return EMULATED[id]


def find_board(id: str) -> Board:
    if id.lower().startswith(("sim-", "sim_")):
        return emulated_board(id)
    # An id names a section of platformio.ini, where PlatformIO allows only these characters.
    board = KNOWN.get(id) or (physical.look_up(id) if re.fullmatch(r"(?a)[\w-]+", id) else None)
    if board is None:
        close = "".join(
            f" (did you mean {name}?)" for name in get_close_matches(id.lower(), KNOWN, 1)
        )
        raise InkloopError(
            f"unknown board {id!r}{close}; see inkloop boards, or pio boards with a network"
        )
    return board
