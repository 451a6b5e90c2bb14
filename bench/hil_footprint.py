"""What does the agent take on an Uno, beyond the Arduino core and the controller?

python bench/hil_footprint.py MODEL
"""

import sys

from inkloop.codegen.ir.program import Program
from inkloop.codegen.model import read_model
from inkloop.hil.boards import find_board
from inkloop.hil.build import project
from inkloop.hil.build.agent import agent_project
from inkloop.hil.build.elf import read_contents

ECHO = """#include <Arduino.h>
void setup() { Serial.begin(115200); }
void loop() { Serial.write(Serial.read()); }
"""


def agent_bytes(program: Program) -> tuple[int, int]:
    """Flash and static RAM over a sketch that echoes. Two copies of the state are included."""
    board = find_board("sim-uno")
    echo = {"platformio.ini": project.project_ini(board), "src/echo.cpp": ECHO}
    core, agent = (
        read_contents(project.build(board, files).elf)
        for files in (echo, agent_project(program, board))
    )
    prefixes = ("model_", "inkloop_", "controller_")
    controller = sum(symbol.size for symbol in agent.symbols if symbol.name.startswith(prefixes))
    return agent.flash_bytes - core.flash_bytes - controller, agent.ram_bytes - core.ram_bytes


if __name__ == "__main__":
    print("{:,} bytes of flash, {} of RAM".format(*agent_bytes(read_model(sys.argv[1]).program)))
