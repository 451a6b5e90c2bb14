"""The firmware that carries a model, as the files of a PlatformIO project."""

from dataclasses import dataclass
from pathlib import Path

from inkloop.base.errors import check_range
from inkloop.codegen.c.emit import headers
from inkloop.codegen.c.statements import field
from inkloop.codegen.ir.program import Program
from inkloop.hil.app.pin_code import holds_a_duty, pin_files
from inkloop.hil.boards.board import Board
from inkloop.hil.build import cache
from inkloop.hil.build.elf import Contents
from inkloop.hil.build.project import project_ini
from inkloop.hil.link.protocol import BAUD
from inkloop.trainer.rigs.pins import Wiring


@dataclass(frozen=True)
class Settings:
    baud: int = BAUD
    floats: bool | None = None
    """Whether `step_float` is built in; by default, everywhere but on an AVR."""

    def __post_init__(self) -> None:
        check_range("baud", self.baud, 9_600, 4_000_000)


DEFAULTS = Settings()


def agent_project(
    program: Program,
    board: Board,
    settings: Settings = DEFAULTS,
    wiring: Wiring | None = None,
    folder: Path | None = None,
) -> dict[str, str]:
    """It holds the outputs of `wiring` safe: those with a write function, only given `folder`."""
    port = "arduino.cpp" if board.arduino else "bare.c"
    sources = cache.sources("agent") | {port: cache.sources("ports")[port]}
    chosen = {"AGENT_BAUD": settings.baud, "AGENT_FLOATS": settings.floats}
    pins: dict[str, str] = {}
    libraries: tuple[str, ...] = ()
    if wiring and wiring.wires and board.arduino:
        chosen |= {"AGENT_PINS": 1, "AGENT_LEAVES_TIMERS": holds_a_duty(wiring)}
        pins = pin_files(wiring, folder, inputs=False)
        libraries = wiring.options.libraries if folder else ()
    lines = [
        f"#define {name} {int(value)}\n" for name, value in chosen.items() if value is not None
    ]
    if program.guard:
        lines.append(f"#define AGENT_GUARD_SUM ({_guard_sum(program)})\n")
    sources["settings.h"] = "".join(lines) + sources["settings.h"]
    return {
        "platformio.ini": project_ini(board, libraries=libraries),
        **{f"include/{name}": text for name, text in headers(program, "model").items()},
        **{f"src/{name}": text for name, text in sources.items()},
        **pins,
    }


def _guard_sum(program: Program) -> str:
    """The slots, weighted by 1, 3, 5 and so on."""
    fields = [
        f"state.monitor_{m}.{field(slot.stem, n)}"
        for m, watch in enumerate(program.guard, 1)
        for n, slot in enumerate(watch.slots)
    ]
    return " + ".join(f"{2 * n + 1}u * (unsigned){name}" for n, name in enumerate(fields))


def controller_bytes(contents: Contents, *, in_ram: bool) -> int:
    """What `init` and `step` take in an agent, with their tables; compiler helpers are left out."""
    ours = ("model_", "inkloop_", "controller_init", "controller_step")
    # `step_float` has copies of its own under the same names.
    sizes = {
        symbol.name.partition(".")[0]: symbol.size
        for symbol in sorted(contents.symbols, key=lambda symbol: symbol.size)
        if symbol.in_ram == in_ram and symbol.name.startswith(ours)
    }
    return sum(sizes.values())
