"""The 32-bit boards, which need only pip: built with ziglang and run by Unicorn."""

import sys
from pathlib import Path

from inkloop.codegen.optimize.costs import M0, M4, RV32, Core
from inkloop.hil.boards.board import SCONS, SIM_PLATFORM, Board, Emulator, python_package
from inkloop.hil.build import cache

_NEEDS = (SCONS, python_package("ziglang"), python_package("unicorn"))


def _board(id: str, description: str, processor: str, core: Core) -> Board:
    chip = [sys.executable, "-P", Path(__file__).with_name("unicorn_chip.py"), processor]
    emulator = Emulator(
        needs=_NEEDS,
        serve=lambda image: [*chip, image],
        run=lambda image, given, output: [*chip, image, given, output],
        environment=lambda: {"ZIG_GLOBAL_CACHE_DIR": str(cache.folder("zig"))},
    )
    return Board(id, description, SIM_PLATFORM, core, arduino=False, emulator=emulator)


BOARDS = (
    _board("sim-m0", "Cortex-M0 in Unicorn; counts instructions", "cortex-m0", M0),
    _board("sim-m4", "Cortex-M4F in Unicorn; counts instructions", "cortex-m4", M4),
    _board("sim-rv32", "RV32IMC in Unicorn; counts instructions", "rv32", RV32),
)
