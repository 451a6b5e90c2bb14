"""The choices that a form can be lowered with, and the number format that they share."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inkloop.base.arrays import Integers, Matrix
from inkloop.codegen.ir.ops import HIGHEST, LOWEST, Cells

Bits = Literal[16, 8]


@dataclass(frozen=True)
class Style:
    """The defaults are the most faithful."""

    bits: Bits = 16
    """The width of fractions."""
    cells: Cells = "word"
    mirrored: bool = False
    """The policy is odd, and a table: only the upper half of the first input is stored."""
    walked: bool = False
    """A tree is stored as a table to walk, even if it is small enough to unroll."""

    @property
    def words(self) -> str:
        cells = {"word": "16-bit cells", "byte": "8-bit cells", "slope": "stored slopes"}
        return f"{cells[self.cells]}, {self.bits}-bit fractions" + ", mirrored" * self.mirrored


@dataclass(frozen=True)
class Lowered:
    """For each action, its register and how many bits of headroom that has above Q15."""

    registers: list[int]
    headroom: list[int]
    shape: str
    """Its size, for people."""
    manner: str
    """How it is computed, for people."""


def fixed_point(parts: list[Matrix], unit: int = 1) -> tuple[list[Integers], int]:
    """Round tables to multiples of `unit`, with the least headroom at which their sum fits."""
    peak = sum(float(np.abs(part).max()) for part in parts)
    # One table may touch 1 and be clipped there; a sum needs room for each term's rounding.
    top = -LOWEST if len(parts) == 1 else -LOWEST - unit * len(parts)
    headroom = max(0, math.ceil(math.log2(max(peak, 1e-9) * -LOWEST / top) - 1e-9))
    gain = math.ldexp(-LOWEST / unit, -headroom)
    limit = HIGHEST // unit
    rounded = [np.clip(np.rint(part * gain), -limit, limit).astype(np.int64) for part in parts]
    # Past 15 bits every step of the sum saturates the action, so more would change nothing.
    return rounded, min(headroom, 15)
