"""Options as people type them."""

import math
from contextlib import suppress

from inkloop.base.errors import InkloopError


def split_pairs(pairs: list[str]) -> dict[str, str]:
    """Turn `NAME=VALUE` strings into a dictionary."""
    for pair in pairs:
        if "=" not in pair:
            raise InkloopError(f"{pair!r} has no value; write NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in (p.rpartition("=") for p in pairs)}


def number(name: str, given: float | str) -> float:
    with suppress(TypeError, ValueError):
        if math.isfinite(float(given)):
            return float(given)
    raise InkloopError(f"{name} is {given!r}; give a plain number, such as 0.5, without a unit")


def split_spans(option: str, pairs: list[str]) -> dict[str, tuple[float, float]]:
    """Turn `NAME=LOW:HIGH` strings into a dictionary."""
    spans = {}
    for name, text in split_pairs(pairs).items():
        low, colon, high = text.partition(":")
        if not colon:
            raise InkloopError(f"{option} {name} is {text!r}; give both limits, as in {name}=0:1")
        spans[name] = number(name, low), number(name, high)
    return spans


def split_numbers(pairs: list[str]) -> dict[str, float]:
    return {name: number(name, text) for name, text in split_pairs(pairs).items()}
