"""Keeping numba's cache honest: by itself it misses an edit to a callee in another file."""

import inspect
import zlib
from collections.abc import Callable
from enum import EnumType
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = __name__.partition(".")[0] + "."


def stamped(function: F) -> F:
    """Put a checksum of what the function may use into its name, which names its cache file."""
    checksum, seen, waiting = 0, set(), list[Any]([function])
    while waiting:
        user = waiting.pop()
        scope = user.__globals__
        for name in user.__code__.co_names:
            value: Any = scope.get(name)
            value = getattr(value, "py_func", value)
            if isinstance(value, int | float):
                checksum = zlib.crc32(repr(value).encode(), checksum)
            elif _is_ours(value):
                checksum = zlib.crc32(_source_checksum(inspect.getfile(value)), checksum)
            elif inspect.isfunction(value) and value not in seen:
                seen.add(value)
                waiting.append(value)
                checksum = zlib.crc32(_source_checksum(inspect.getfile(value)), checksum)
    function.__qualname__ += f"_{checksum:08x}"
    return function


def _is_ours(value: object) -> bool:
    """A module of this package, or an enumeration in one."""
    if isinstance(value, EnumType):
        return value.__module__.startswith(_PACKAGE)
    return isinstance(value, ModuleType) and value.__name__.startswith(_PACKAGE)


@cache
def _source_checksum(path: str) -> bytes:
    return zlib.crc32(Path(path).read_bytes()).to_bytes(4)
