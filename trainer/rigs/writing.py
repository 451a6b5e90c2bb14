"""A description as the text of a .toml file."""

import re
import tomllib
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from inkloop.base.seal import MARKER
from inkloop.base.text import one_line
from inkloop.trainer.rigs.schema import Rig

_OUR_HEADING = re.compile(rf"\A# {MARKER}.*\n(#.*\n)*\n")
_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*""")
"""A string or a comment."""


def rig_text(rig: Rig, *comment: str, original: str = "") -> str:
    """The text, under lines of comment. That of `original` is kept wherever it still holds."""
    heading = "".join(f"# {one_line(line)}".rstrip() + "\n" for line in comment)
    heading += "\n" * bool(heading)
    if original:
        # tomlkit cannot edit every layout of dotted keys and split tables.
        with suppress(TOMLKitError, ValueError):
            document = tomlkit.parse(_OUR_HEADING.sub("", original))
            _update(document, Rig.model_validate(document.unwrap()).content, rig.content)
            if Rig.model_validate(tomllib.loads(text := document.as_string())) == rig:
                return heading + text + _lost_comments(original, text)
    text = tomlkit.dumps(rig.content)
    return heading + text + _lost_comments(original, text)


def _lost_comments(original: str, text: str) -> str:
    """Those on what was replaced, or just after it."""
    found = _TOKEN.findall(_OUR_HEADING.sub("", original))
    lost = [each.rstrip() for each in found if each.startswith("#") and each.rstrip() not in text]
    return (
        "\n".join(["", "# These comments stood by what was replaced:", *lost, ""]) if lost else ""
    )


def _update(
    table: MutableMapping[str, Any], before: Mapping[str, Any], after: Mapping[str, Any]
) -> None:
    for key in before.keys() - after.keys():
        table.pop(key, None)
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(table.get(key), MutableMapping):
            _update(table[key], before.get(key, {}), value)
        elif _are_tables(value, before.get(key), table.get(key)):
            tables = table[key] if isinstance(table[key], list) else [table[key]]
            for parts in zip(tables, before[key], value, strict=True):
                _update(*parts)
        elif value != before.get(key):
            table[key] = value


def _are_tables(new: Any, old: Any, written: Any) -> bool:
    """Whether both are as many tables, such as the paths of a transfer function."""
    lists = isinstance(new, list) and isinstance(old, list) and len(new) == len(old)
    return lists and isinstance(written, list | Mapping) and all(isinstance(x, dict) for x in new)
