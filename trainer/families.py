"""The policy families. A new one is registered here, and its lowering in `codegen.lower.forms`."""

from typing import Annotated, TypeAlias

from pydantic import Field

from inkloop.base.errors import InkloopError, check_range
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.politree.tree import Politree

FAMILIES: dict[str, type[Structure]] = {"ids": Planes, "politree": Politree}
StoredStructure: TypeAlias = Annotated[Planes | Politree, Field(discriminator="family")]


def size_limits(family: str, rules: int | None, cells: int | None) -> dict[str, int]:
    """The bounds that were given, keyed as a structure's `counts` are."""
    limits = {kind: n for kind, n in {"rules": rules, "cells": cells}.items() if n is not None}
    for kind, limit in limits.items():
        check_range(f"max-{kind}", limit, 1)
        if kind not in FAMILIES[family].simplest(1).counts:
            raise InkloopError(f"a policy of the {family} family has no {kind}; use --max-rules")
    return limits
