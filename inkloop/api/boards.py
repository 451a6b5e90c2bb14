"""`boards`: what this machine can talk to."""

from dataclasses import dataclass

from inkloop.hil.boards import KNOWN
from inkloop.hil.doctor import obstacle
from inkloop.hil.link.ports import UsbPort, usb_ports


@dataclass(frozen=True)
class ListedBoard:
    id: str
    description: str
    emulated: bool
    missing: str | None


@dataclass(frozen=True)
class Boards:
    boards: tuple[ListedBoard, ...]
    ports: tuple[UsbPort, ...]


def boards() -> Boards:
    """The emulated boards, some common real ones, and the USB serial ports."""
    listed = [
        ListedBoard(b.id, b.description, bool(b.emulator), obstacle(b)) for b in KNOWN.values()
    ]
    return Boards(tuple(listed), tuple(usb_ports()))
