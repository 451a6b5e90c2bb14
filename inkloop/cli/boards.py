"""The `boards` command."""

from typing import TYPE_CHECKING

import inkloop
from inkloop.cli.app import command, show
from inkloop.cli.options import Json

if TYPE_CHECKING:
    pass


@command("inkloop boards")
def boards(as_json: Json = False) -> None:
    """List boards and serial ports."""
    result = inkloop.boards()
    lines = [
        f"{board.id:<18}{board.description}{' (see inkloop doctor)' * bool(board.missing)}"
        for board in result.boards
    ]
    lines += ["and any other board in `pio boards` that has the Arduino framework", ""]
    lines += [f"{port.name:<18}{port.description} [{port.usb_id}]" for port in result.ports]
    show(result, as_json, *lines, None if result.ports else "no USB serial port is plugged in")
