"""A rig's pins as source files, for any of the firmwares."""

import re
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path

import jinja2

from inkloop.base.errors import InkloopError
from inkloop.codegen.c import emit
from inkloop.codegen.ir.units import conversion
from inkloop.hil.build import cache
from inkloop.trainer.rigs.pins import FULL_DUTY, Wiring

MOST_SOURCE_BYTES = 2**20
_TAKEN = re.compile(r"setup|loop|main|in|out|app_watch|pins_\w+")
"""A function with such a name could be the firmware's own, which would then call itself."""


def render(template: str, values: Mapping[str, object]) -> str:
    templates = emit.environment().overlay(loader=jinja2.PackageLoader("inkloop.hil.app"))
    return templates.get_template(template).render(values)


def pin_files(wiring: Wiring, folder: Path | None, *, inputs: bool) -> dict[str, str]:
    """Files for a project. The user's own code is taken from `folder`, or else left out."""
    wires, options = wiring.wires, wiring.options
    own = folder is not None and bool(options.source)
    read = [(i, n, wires[n]) for i, n in enumerate(wiring.rig.inputs) if inputs and n in wires]
    driven = [(o, n, wires[n]) for o, n in enumerate(wiring.rig.outputs) if n in wires]
    safe = [conversion(signal).rest for signal in wiring.outputs]
    used = [(wire, pin) for *_, wire in (*read, *driven) for pin in wire.pins]
    abilities = [
        (test, pin, f"[pins]: {pin} is not {what} on this board; choose another")
        for wire, pin in used
        for test, what, applies in (
            ("IS_ANALOG", "an analog pin such as A0", pin == wire.analog),
            ("IS_DIGITAL", "a free digital pin", pin != wire.analog),
            ("IS_PWM", "a PWM pin", pin in wire.pwm),
        )
        if applies
    ]
    pins = [pin for _, pin in used]
    if options.cutoff:
        pins.append(options.cutoff)
        text = f"[firmware]: cutoff {options.cutoff} is not a free digital pin; choose another"
        abilities.append(("IS_DIGITAL", options.cutoff, text))
    values = {
        "own": own,
        "options": options,
        "inputs": read,
        "outputs": driven,
        "safe": safe,
        "abilities": abilities,
        "aliases": [(a, b) for a, b in combinations(pins, 2) if not (a + b).isdecimal()],
        "claims": [
            (pin, len(wire.pins) == 1 and safe[o] == (1 if wire.digital else FULL_DUTY))
            for o, _, wire in driven
            for pin in wire.pins
        ],
        "reads": [wire.read for wire in wires.values() if wire.read],
        "writes": [wire.write for wire in wires.values() if wire.write],
    }
    sources = cache.sources("pins") | {"pins.cpp": render("pins.cpp.j2", values)}
    if folder is not None and own:
        _check_functions(wiring)
        sources["own.h"] = render("own.h.j2", values)
        sources |= dict(_own(folder / name, n, wiring) for n, name in enumerate(options.source))
    return {f"src/{name}": text for name, text in sources.items()}


def holds_a_duty(wiring: Wiring) -> bool:
    """Whether some safe output needs a running timer."""
    return any(
        wiring.wires[signal.name].pwm and abs(conversion(signal).rest) not in (0, FULL_DUTY)
        for signal in wiring.outputs
        if signal.name in wiring.wires
    )


def _check_functions(wiring: Wiring) -> None:
    wired = [wire.read or wire.write for wire in wiring.wires.values()]
    for name in filter(None, (wiring.options.setup, wiring.options.timer, *wired)):
        if _TAKEN.fullmatch(name):
            raise InkloopError(
                f"{wiring.place}: the firmware itself uses the name {name}; rename your function"
            )


def _own(path: Path, number: int, wiring: Wiring) -> tuple[str, str]:
    """Its name in the project, and its text."""
    place = f"{wiring.place}, [firmware]: source names {path}"
    if not path.is_file():
        raise InkloopError(f"{place}, which does not exist; put it beside the .toml")
    if path.stat().st_size > MOST_SOURCE_BYTES:
        raise InkloopError(f"{place}, which is over 1 MB; make it a library")
    if sum(Path(name).name == path.name for name in wiring.options.source) > 1:
        raise InkloopError(f"{place}, and another file of that name; rename one")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InkloopError(f"{place}, which is not UTF-8 text; save it as UTF-8") from None
    if path.suffix == ".h":
        return f"own/{path.name}", text
    # This name reaches a shell. The number tells apart those that are the same once cleaned.
    plain = re.sub(r"(?a)\W", "_", path.stem)
    return f"own/{number + 1}_{plain}.cpp", f'#include "../own.h"\n#line 1\n{text}'
