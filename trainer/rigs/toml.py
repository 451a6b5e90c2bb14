"""Reading a plant's .toml file, and placing its mistakes. No code that it names is run."""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from inkloop.base.errors import InkloopError, unknown
from inkloop.base.text import one_line
from inkloop.trainer.rigs.schema import Rig, RigError

MAX_BYTES, MAX_DEPTH = 250_000, 16

_DEEP_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}"""
)
"""tomllib takes the square of a dotted key's length, in time and in memory."""
_TOO_DEEP = f"tables and lists are nested over {MAX_DEPTH} deep, the limit; flatten them"
_PAIR = "must be a list of numbers in brackets, of the right length, such as [0, 100]"
_CAUSES = {
    "missing": "is missing; add it",
    "float_type": "must be a number, without quotes or a unit",
    "tuple_type": _PAIR,
    "too_short": "is empty; add an entry",
    "dict_type": "must be a table of names and values",
    "model_type": "must be a table of keys and values",
}


def read_rig(path: str | os.PathLike[str]) -> Rig:
    try:
        if not Path(path).is_file():
            raise InkloopError(f"{path}: no such file; inkloop init writes one to start from")
        if Path(path).stat().st_size > MAX_BYTES:
            raise InkloopError(
                f"{path} is over {MAX_BYTES // 1000} kB, the limit for a plant's description; "
                "keep large tables in its Python file"
            )
        text = Path(path).read_text(encoding="utf-8-sig")
        if _DEEP_KEY.search(text):
            raise InkloopError(f"{path}: {_TOO_DEEP}")
        content = tomllib.loads(text)
    except OSError as error:
        raise InkloopError(f"{path}: {error.strerror}; give a file that you can read") from None
    except UnicodeDecodeError:
        raise InkloopError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InkloopError(f"{path}: {_TOO_DEEP}") from None
    except ValueError as error:
        raise InkloopError(f"{path} is not valid TOML: {error}; correct that line") from None
    with located(path):
        _check_bounds(content)
        return Rig.model_validate(content)


def _check_bounds(value: object, *place: str | int) -> None:
    """tomllib bounds neither nesting nor numbers, and `[pins]` may hold any value."""
    if len(place) > MAX_DEPTH:
        raise RigError(_TOO_DEEP, place[0])
    if isinstance(value, int | float) and value and not 1e-100 < abs(value) < 1e30:
        raise RigError("must be zero, or between 1e-100 and 1e30 in size", *place)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_bounds(item, *place, key)


@contextmanager
def located(path: str | os.PathLike[str], *within: str) -> Iterator[None]:
    """Turn a failed validation, of the table `within`, into an error that names file and key."""
    try:
        yield
    except RigError as error:
        raise InkloopError(_message(path, (*within, *error.place), str(error))) from None
    except ValidationError as error:
        problem = error.errors(include_url=False)[0]
        keys, kind = [*within, *problem["loc"]], problem["type"]
        keys += getattr(problem.get("ctx", {}).get("error"), "place", ())
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if kind == "literal_error":
            choices = problem["ctx"]["expected"].replace(" or", ",").replace("'", "").split(", ")
            cause = str(unknown(str(keys.pop()), str(problem["input"]), choices))
        elif kind == "too_long":
            cause = f"has too many entries; the limit is {problem['ctx']['max_length']}"
        elif kind == "missing" and isinstance(keys[-1], int):
            cause = _PAIR
        else:
            cause = _CAUSES.get(kind, cause)
        raise InkloopError(_message(path, keys, cause)) from None


def _message(path: str | os.PathLike[str], place: Sequence[str | int], cause: str) -> str:
    """A cause that opens with its verb is about the last key, and any other about a table."""
    keys = list(place)
    if cause.startswith(("is ", "must ", "has ")):
        while keys and isinstance(keys[-1], int):
            keys.pop()
        cause = f"{keys.pop()} {cause}" if keys else cause
    table = ".".join(key for key in keys if isinstance(key, str))
    number = "".join(f" number {key + 1}" for key in keys if isinstance(key, int))
    return one_line(f"{path}, [{table:.400}]{number}: {cause}" if table else f"{path}: {cause}")
