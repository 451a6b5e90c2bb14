"""The base of every record that is stored in a file or typed by a user."""

from collections.abc import Mapping
from typing import Annotated, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from inkloop.base.errors import InkloopError, unknown
from inkloop.base.text import one_line


class Record(BaseModel):
    """Frozen, finite, and strict about its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


R = TypeVar("R", bound=Record)
T = TypeVar("T")
Many: TypeAlias = Annotated[tuple[T, ...], Field(fail_fast=True)]
"""Checked up to its first bad item: a report on each of a million would take gigabytes."""


def first_problem(error: ValidationError) -> str:
    """Where validation first failed, and why, in one line."""
    problem = error.errors(include_url=False)[0]
    place = ".".join(str(part) for part in problem["loc"])
    cause = problem["msg"].removeprefix("Value error, ")
    return one_line((f"{place[:200]}: {cause}" if place else cause)[:500])


def parse_options(kind: type[R], options: Mapping[str, object], owner: str) -> R:
    """Check the options that a user gave to a plant or a learner."""
    named = {key.replace("-", "_"): value for key, value in options.items()}
    for key in named:
        if not kind.model_fields:
            raise InkloopError(f"{owner} takes no options; remove {key!r}")
        if key not in kind.model_fields:
            raise unknown(f"{owner} option", key, kind.model_fields)
    try:
        return kind.model_validate(named)
    except ValidationError as error:
        raise InkloopError(f"{owner} option {first_problem(error)}") from None
