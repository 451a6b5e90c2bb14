"""A description as the text of a .toml file."""

from collections.abc import Iterator
from typing import Any

import tomli_w

from inkloop.base.text import one_line
from inkloop.trainer.rigs.schema import Rig


def rig_text(rig: Rig, *comment: str) -> str:
    """The file's text, without the keys that are at their defaults, under lines of comment."""
    content = rig.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    lines = map(one_line, comment)
    heading = "".join(f"# {line}".rstrip() + "\n" for line in lines)
    return heading + "\n" * bool(heading) + "\n".join(_tables(content, ())).lstrip("\n") + "\n"


def _tables(table: dict[str, Any], keys: tuple[str, ...], listed: bool = False) -> Iterator[str]:
    """As a person would lay it out: the library puts each number of a list on its own line."""
    nested = {
        key: value
        for key, value in table.items()
        if isinstance(value, dict) or (isinstance(value, list) and {*map(type, value)} == {dict})
    }
    if keys and (len(nested) < len(table) or not table):
        name = ".".join(map(_key, keys))
        yield f"\n[[{name}]]" if listed else f"\n[{name}]"
    yield from (f"{_key(key)} = {_value(v)}" for key, v in table.items() if key not in nested)
    for key, value in nested.items():
        for each in value if isinstance(value, list) else [value]:
            yield from _tables(each, (*keys, key), isinstance(value, list))


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")


def _value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_key(k)} = {_value(v)}' for k, v in value.items())}}}"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")
