"""What inkloop knows about a board."""

import importlib.util
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.extras import install_command
from inkloop.codegen.optimize.costs import M0, Core

SIM_PLATFORM = "inkloop-sim"
SIM_EXTRA = "SCons", "unicorn", "ziglang"


@dataclass(frozen=True)
class Need:
    """Something that must be installed. `locate` gives its file, or None."""

    name: str
    locate: Callable[[], Path | None]
    install: str

    def path(self) -> Path:
        found = self.locate()
        if found is None:
            raise InkloopError(f"{self.name} is not installed; run {self.install}")
        return found


def python_package(name: str, extra: Sequence[str] = SIM_EXTRA) -> Need:
    """`extra` is what to install along with it."""

    def locate() -> Path | None:
        spec = importlib.util.find_spec(name)
        return Path(spec.origin) if spec and spec.origin else None

    return Need(name, locate, install_command(*extra))


def executable(name: str, install: str) -> Need:
    return Need(name, lambda: Path(found) if (found := shutil.which(name)) else None, install)


SCONS = python_package("SCons")


@dataclass(frozen=True)
class Emulator:
    needs: tuple[Need, ...]
    serve: Callable[[Path | None], Sequence[object]]
    """The command that runs a flat image, or a blank chip, and prints its port."""
    run: Callable[[Path, Path, Path], Sequence[object]]
    """The command that runs an image from an input file to an output file."""
    environment: Callable[[], dict[str, str]]
    """What the platform's build scripts need to be told."""
    bootloader: bool = False
    """Whether firmware reaches it through its port, as on a real board."""


@dataclass(frozen=True)
class Board:
    id: str
    description: str
    platform: str
    core: Core = M0
    """What `compile` counts cycles for. An unknown core is taken to be a Cortex-M0."""
    arduino: bool = True
    emulator: Emulator | None = None

    def require(self) -> list[Path]:
        """The files of everything that it needs, or one error that says how to install them."""
        needs = self.emulator.needs if self.emulator else ()
        missing = [need for need in needs if need.locate() is None]
        if missing:
            names = ", ".join(need.name for need in missing)
            commands = ", and ".join(dict.fromkeys(need.install for need in missing))
            raise InkloopError(f"{self.id} needs {names}; run {commands}")
        return [need.path() for need in needs]
