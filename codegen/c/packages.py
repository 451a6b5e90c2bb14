"""The formats that a program is exported in, each as files by relative path."""

import json
from collections.abc import Callable

from inkloop.base.seal import MARKER
from inkloop.codegen.c.emit import environment, headers
from inkloop.codegen.c.names import identifier
from inkloop.codegen.ir.program import Program

UNSTATED_PERIOD = 0.01
"""For the example sketch of a model that has no sample period."""


def arduino(program: Program, name: str) -> dict[str, str]:
    """A library for the Arduino IDE, with an example sketch."""
    name = identifier(name)
    return {
        "library.properties": _render("arduino/library.properties.j2", program, name),
        **_sources(program, name),
        "examples/Control/Control.ino": _render("arduino/sketch.cpp.j2", program, name),
    }


def platformio(program: Program, name: str) -> dict[str, str]:
    """A library for a PlatformIO project's `lib` folder, with an example project."""
    name = identifier(name)
    manifest = {
        "name": name,
        "version": f"1.0.0+{program.hash}",
        "description": f"{MARKER}: a fuzzy controller in integers, model {program.hash}.",
        "frameworks": "*",
        "platforms": "*",
        "headers": f"{name}.h",
    }
    return {
        "library.json": json.dumps(manifest, indent=2) + "\n",
        **_sources(program, name),
        "examples/control/platformio.ini": _render("platformio/platformio.ini.j2", program, name),
        "examples/control/src/main.cpp": _render("arduino/sketch.cpp.j2", program, name),
    }


def _sources(program: Program, name: str) -> dict[str, str]:
    return {f"src/{file}": text for file, text in headers(program, name).items()}


def _render(template: str, program: Program, name: str) -> str:
    microseconds = min(max(1e6 * (program.period or UNSTATED_PERIOD), 1), 2**32 - 1)
    return (
        environment()
        .get_template(template)
        .render(
            name=name,
            NAME=name.upper(),
            program=program,
            microseconds=round(microseconds),
        )
    )


FORMATS: dict[str, Callable[[Program, str], dict[str, str]]] = {
    "c": headers,
    "arduino": arduino,
    "platformio": platformio,
}
