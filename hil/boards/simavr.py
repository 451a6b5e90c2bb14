"""sim-uno: simavr's ATmega328P with the real Arduino core and bootloader. Linux only."""

from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.seal import digest
from inkloop.codegen.optimize.costs import AVR
from inkloop.hil.boards.board import SCONS, SIM_PLATFORM, Board, Emulator, Need, executable
from inkloop.hil.build import cache, process

_APT = "sudo apt install gcc gcc-avr avr-libc libsimavr-dev arduino-core-avr avrdude"
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")


def _file(name: str, path: Path) -> Need:
    return Need(name, lambda: path if path.exists() else None, _APT)


# Debian's build of Optiboot does not fit its section, so this is the older Nano's bootloader.
_BOOTLOADER = _file("arduino-core-avr", ARDUINO / "bootloaders/atmega/ATmegaBOOT_168_atmega328.hex")
_SIMAVR = _file("libsimavr-dev", Path("/usr/include/simavr/sim_avr.h"))
_CC = executable("cc", _APT)


def _runner(name: str) -> Path:
    """One of the programs in `firmware/simavr`, compiled for this machine."""

    def make(folder: Path) -> None:
        source = cache.FIRMWARE / "simavr" / f"{name}.c"
        command = [_CC.path(), "-O2", source, "-o", folder / name, "-lsimavr", "-lutil"]
        status, log = process.run(command)
        if status:
            raise InkloopError(f"cannot compile {source} ({log.strip()[:200]}); run {_APT}")

    key = digest(name, cache.sources("simavr"), _SIMAVR.path().stat().st_mtime)
    return cache.made_once("simavr", key, make) / name


def wired_command(image: Path | None) -> list[Path]:
    """As the emulator's `serve`, for an Uno whose pins and clock its caller drives."""
    return [_runner("wired"), _BOOTLOADER.path(), *([image] if image else [])]


BOARDS = (
    Board(
        "sim-uno",
        "Arduino Uno in simavr; counts cycles",
        SIM_PLATFORM,
        AVR,
        emulator=Emulator(
            needs=(
                SCONS,
                _CC,
                executable("avr-gcc", _APT),
                _file("avr-libc", Path("/usr/lib/avr/include/avr/io.h")),
                executable("avrdude", _APT),
                _SIMAVR,
                _BOOTLOADER,
            ),
            serve=lambda image: [_runner("uno"), _BOOTLOADER.path(), *([image] if image else [])],
            run=lambda image, given, output: [_runner("probe"), image, given, output],
            environment=lambda: {"INKLOOP_ARDUINO_CORE": str(ARDUINO)},
            bootloader=True,
        ),
    ),
)
