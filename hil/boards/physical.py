"""Real boards: any that PlatformIO knows and that has an Arduino core."""

import json
from subprocess import TimeoutExpired
from typing import Any

from inkloop.base.errors import InkloopError
from inkloop.codegen.optimize.costs import AVR, M0, M4
from inkloop.hil.boards.board import Board
from inkloop.hil.build import pio

CATALOGUE_SECONDS = 30
CORES = {"atmelavr": AVR, "atmelmegaavr": AVR, "teensy": M4}
"""By PlatformIO's platform."""


def _board(id: str, description: str, platform: str) -> Board:
    return Board(id, description, platform, CORES.get(platform, M0))


COMMON = (
    _board("uno", "Arduino Uno", "atmelavr"),
    _board("nanoatmega328", "Arduino Nano, old bootloader", "atmelavr"),
    _board("nanoatmega328new", "Arduino Nano", "atmelavr"),
    _board("megaatmega2560", "Arduino Mega 2560", "atmelavr"),
    _board("leonardo", "Arduino Leonardo", "atmelavr"),
    _board("esp32dev", "Espressif ESP32 Dev Module", "espressif32"),
    _board("pico", "Raspberry Pi Pico", "raspberrypi"),
    _board("teensy40", "Teensy 4.0", "teensy"),
)
"""Known without asking PlatformIO."""


def catalogue(*, installed: bool) -> list[dict[str, Any]]:
    """PlatformIO's boards: those of the installed platforms, or those of its registry too."""
    command = ["boards", "--json-output", *["--installed"] * installed]
    try:
        _, log = pio.call(command, pio.environment(), CATALOGUE_SECONDS)
    except TimeoutExpired:
        return []
    listings = [line for line in log.splitlines() if line.startswith("[")]
    return json.loads(listings[-1]) if listings else []


def look_up(id: str) -> Board | None:
    for installed in (True, False):
        entries = [entry for entry in catalogue(installed=installed) if entry["id"] == id]
        for entry in entries:
            if "arduino" in (entry.get("frameworks") or ()):
                return _board(id, entry["name"], entry["platform"])
        if entries:
            raise InkloopError(
                f"{id} has no Arduino core, which the agent needs; "
                "build firmware/agent into your own project and test it with --port"
            )
    return None
