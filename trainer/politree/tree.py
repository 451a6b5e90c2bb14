"""The structure of a politree (Dias et al., section 2)."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from inkloop.base.arrays import Matrix, Vector
from inkloop.base.records import Many, Record
from inkloop.trainer.controller.signals import MAX_INPUTS
from inkloop.trainer.controller.structure import MAX_VALUES, Structure

if TYPE_CHECKING:
    from inkloop.trainer.controller.chain import Chain
    from inkloop.trainer.controller.rules import RuleBase
    from inkloop.trainer.kernel import Kernel

MAX_CELLS, MAX_DEPTH, MAX_SPLITS = 1024, 8, 8
ROOT_SPLITS = 4
"""The most inputs that the simplest tree puts in one root."""


class Cell(Record):
    """Halves its domain along each of `splits`. Bit k of a partition is high on `splits[k]`."""

    splits: Many[int] = Field(min_length=1, max_length=MAX_SPLITS)
    parent: tuple[int, int] | None = None
    """The earlier cell and its partition whose consequent this cell is; None for a root."""


@dataclass(frozen=True)
class Domain:
    """The box of feature space that a cell covers, and how many cells lie above it."""

    centre: tuple[float, ...]
    half_width: tuple[float, ...]
    depth: int


class Politree(Structure):
    """A leaf fires with the product of the memberships on its path, and holds a singleton.

    In a cell u = (x - centre) / half-width. "High" is sigmoid(slope·u), or the ramp
    clamp(1/2 + slope·u, 0, 1); "low" is its complement. Several roots are averaged, which lets
    many inputs act without one cell over them all.
    """

    family: Literal["politree"] = "politree"
    inputs: int = Field(ge=1, le=MAX_INPUTS)
    cells: Many[Cell] = Field(min_length=1, max_length=MAX_CELLS)
    shape: Literal["ramp", "sigmoid"] = "ramp"
    slope: float = Field(default=0.5, ge=0.25, le=16)
    cut: float = Field(default=0.0, ge=0, le=0.5)
    """The alpha-cut: weaker partitions are dropped and the rest renormalised (zero if none)."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        taken, depths = set(), list[int]()
        for number, cell in enumerate(self.cells):
            if list(cell.splits) != sorted(set(cell.splits) & set(range(self.inputs))):
                raise ValueError(f"cell {number} must split on distinct inputs, in order")
            if cell.parent is not None:
                above, partition = cell.parent
                exists = 0 <= above < number and 0 <= partition < 2 ** len(self.cells[above].splits)
                if not exists or cell.parent in taken:
                    raise ValueError(f"cell {number} must hang on a free, earlier partition")
                taken.add(cell.parent)
            depths.append(depths[cell.parent[0]] + 1 if cell.parent else 0)
        if max(depths) >= MAX_DEPTH:
            raise ValueError(f"the tree is deeper than the limit of {MAX_DEPTH} cells")
        if self.size > MAX_VALUES:
            raise ValueError(f"the tree has {self.size} leaves; the limit is {MAX_VALUES}")
        return self

    @classmethod
    def simplest(cls, features: int) -> Self:
        width = features if features <= ROOT_SPLITS else 2
        groups = [range(i, min(i + width, features)) for i in range(0, features, width)]
        return cls(inputs=features, cells=tuple(Cell(splits=tuple(group)) for group in groups))

    @classmethod
    def rich(cls, features: int) -> Self:
        from inkloop.trainer.politree.growth import filled

        if ROOT_SPLITS < features <= 6:
            return cls(inputs=features, cells=(Cell(splits=tuple(range(features))),))
        return filled(cls.simplest(features))

    @classmethod
    def round(cls, features: int, angle: int, rate: int, sectors: int) -> Self:
        """A root for each other feature. It splits on the angle, and last on that feature too.

        The ramps are steep: wide ones would need huge values to tell sectors apart.
        """
        cells: list[Cell] = []

        def grow(parent: tuple[int, int] | None, levels: list[set[int]]) -> None:
            cells.append(Cell(splits=tuple(sorted(levels[0])), parent=parent))
            number = len(cells) - 1
            for partition in range(2 ** len(levels[0]) if levels[1:] else 0):
                grow((number, partition), levels[1:])

        for other in sorted(set(range(features)) - {angle}) or [angle]:
            last = [{angle, other}] * (2 if other == rate else 1)
            grow(None, [{angle}] * ((sectors - 1).bit_length() - len(last)) + last)
        return cls(inputs=features, cells=tuple(cells), slope=2.0)

    @cached_property
    def children(self) -> dict[tuple[int, int], int]:
        """The cell that hangs on each (cell, partition) that has one."""
        return {cell.parent: number for number, cell in enumerate(self.cells) if cell.parent}

    @cached_property
    def leaves(self) -> tuple[tuple[int, int], ...]:
        """The (cell, partition) of each value, in order."""
        return tuple(
            (number, partition)
            for number, cell in enumerate(self.cells)
            for partition in range(2 ** len(cell.splits))
            if (number, partition) not in self.children
        )

    @cached_property
    def domains(self) -> tuple[Domain, ...]:
        found: list[Domain] = []
        for cell in self.cells:
            if cell.parent is None:
                found.append(Domain((0.0,) * self.inputs, (1.0,) * self.inputs, 0))
                continue
            above, partition = cell.parent
            centre, half_width = list(found[above].centre), list(found[above].half_width)
            for bit, i in enumerate(self.cells[above].splits):
                half_width[i] /= 2
                centre[i] += half_width[i] if partition >> bit & 1 else -half_width[i]
            found.append(Domain(tuple(centre), tuple(half_width), found[above].depth + 1))
        return tuple(found)

    @property
    def features(self) -> int:
        return self.inputs

    @property
    def size(self) -> int:
        return sum(2 ** len(cell.splits) for cell in self.cells) - len(self.children)

    @property
    def active(self) -> int:
        return self.size

    @property
    def counts(self) -> dict[str, int]:
        return {"rules": self.size, "cells": len(self.cells)}

    def basis(self) -> "Kernel":
        from inkloop.trainer.politree.basis import tree_kernel

        return tree_kernel(self)

    def rules(self, values: Matrix, chain: "Chain") -> "RuleBase":
        from inkloop.trainer.politree.rules import tree_rules

        return tree_rules(self, values, chain)

    def with_cells(self, cells: tuple[Cell, ...]) -> Self:
        return type(self)(
            inputs=self.inputs, cells=cells, shape=self.shape, slope=self.slope, cut=self.cut
        )

    def finer(self, points: Matrix, need: Matrix) -> list[Self]:
        from inkloop.trainer.politree.growth import grown

        return grown(self, points, need)

    def coarser(self) -> list[Self]:
        from inkloop.trainer.politree.growth import pruned

        return pruned(self)

    def symmetric(self, signs: Vector) -> Self:
        from inkloop.trainer.politree.growth import mirrored

        return mirrored(self, signs)
