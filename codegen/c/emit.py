"""A program as C: its own header, and the header of primitives that every program shares."""

import re
import textwrap
from functools import cache
from importlib.resources import files
from itertools import zip_longest

import jinja2
import numpy as np

from inkloop.base.seal import MARKER
from inkloop.codegen.c.names import comment, identifier, string_literal
from inkloop.codegen.c.statements import (
    field,
    is_inlined,
    literal,
    slot_bits,
    slot_declaration,
    slot_type,
    statements,
    table_name,
)
from inkloop.codegen.ir.ops import Block, Slot, Table
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.units import conversion

PRIMITIVES = "inkloop.h"
VERSION = 1
"""INKLOOP_VERSION of the primitives that the template calls."""


@cache
def environment() -> jinja2.Environment:
    """The templates of this package, with the filters that make text and numbers into C."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("inkloop.codegen.c"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals.update(marker=MARKER)
    templates.filters.update(
        comment=comment, literal=literal, single=_single, string_literal=string_literal
    )
    return templates


def headers(program: Program, name: str) -> dict[str, str]:
    """The two files, by name. `name` is first cleaned by `identifier`."""
    name = identifier(name)
    scaled_in = program.sense != Block(ops=(), results=tuple(range(len(program.inputs))))
    scaled_out = program.drive != Block(ops=(), results=tuple(range(program.actions)))
    arrays = [("in", "features"), ("in", "out"), ("actions", "out")]
    bodies = {
        role: statements(block, {source: arguments}, program.tables, name, target)
        for (role, block, arguments), (source, target) in zip(program.blocks, arrays, strict=True)
    }
    signals = {"in": len(program.inputs), "out": len(program.outputs)}
    monitors = [
        (
            watch,
            _slots(dict(enumerate(watch.slots))),
            [(stage, statements(stage.block, signals, (), name)) for stage in watch.stages],
        )
        for watch in program.guard
    ]
    text = (
        environment()
        .get_template("controller.h.j2")
        .render(
            version=VERSION,
            name=name,
            NAME=name.upper(),
            program=program,
            hash=program.hash,
            inputs=[(signal, conversion(signal)) for signal in program.inputs],
            outputs=[(signal, conversion(signal)) for signal in program.outputs],
            set_points=[(signal, conversion(signal)) for signal in program.set_points],
            slots=_slots(program.numbered_slots),
            monitors=monitors,
            slot_type=slot_type,
            tables=[
                (table_name(name, program.tables, number), table, _rows(table))
                for number, table in enumerate(program.tables)
            ],
            held=[field(program.numbered_slots[n].stem, n) for n in program.hold.sent]
            if program.hold
            else [],
            scaled_in=scaled_in,
            scaled_out=scaled_out,
            inlined=is_inlined(program.policy),
            **bodies,
        )
    )
    return {f"{name}.h": text, PRIMITIVES: primitives()}


def _slots(numbered: dict[int, Slot]) -> list[tuple[Slot, str, int, str]]:
    """Each with its field's name, its bits and its declaration."""
    return [
        (slot, field(slot.stem, n), slot_bits(slot.low, slot.high), slot_declaration(slot, n))
        for n, slot in numbered.items()
    ]


def primitives() -> str:
    """The shared header, with each core's assembly in place: one file for users to keep."""

    def read(name: str) -> str:
        return (files("inkloop.firmware") / name).read_text("utf-8")

    return re.sub(r'#include "(.+)"\n', lambda found: read(found[1]), read(PRIMITIVES))


def _single(number: float) -> str:
    """The shortest literal that a C compiler reads back as this float32."""
    return f"{np.float32(number)!s}f"


def _rows(table: Table) -> list[tuple[str, list[str]]]:
    """Each row's note, and its numbers as lines."""
    rows = table.rows
    if table.cells == "slope":
        texts = [
            " ".join(f"{{{a},{b}}}," for a, b in zip(r[::2], r[1::2], strict=True)) for r in rows
        ]
    else:
        texts = [" ".join(f"{number}," for number in row) for row in rows]
    lines = [[text] if len(text) <= 96 else textwrap.wrap(text, 96) for text in texts]
    return list(zip_longest(table.notes[: len(rows)], lines, fillvalue=""))  # type: ignore[arg-type]
