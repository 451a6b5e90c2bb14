"""The programs worth considering for one controller: native and folded, in every style."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from inkloop.codegen.ir.ops import Block
from inkloop.codegen.ir.program import Program
from inkloop.codegen.lower.forms import FORMS
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.lower.style import Style
from inkloop.codegen.optimize.approximation import ApproximationError, levelled, refits
from inkloop.codegen.optimize.costs import Core, cost
from inkloop.codegen.optimize.grids import (
    COUNTS,
    MAX_STORED,
    QUICK_COUNTS,
    Axis,
    Grid,
    ladder,
    survey,
)
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import evaluate

CELL_BYTES = {"byte": 1, "word": 2, "slope": 4}
TABLE_STYLES = (Style(8, "byte"), Style(8, "slope"), Style(8), Style(16), Style(16, "slope"))
MARGINS = (1.5, 1.0, 0.7, 0.45, 0.25)
"""Estimates are rough, so the smallest grid within each of these shares of the aim is tried."""
LEVELLING_GAIN = 2.5
"""About the most by which levelling can lower a fit's worst error."""


@dataclass(frozen=True, eq=False)
class Candidate:
    program: Program
    style: Style
    ticks: int
    flash: int
    error: float
    worst: float


class Candidates:
    """A growing collection. Nothing is fitted or lowered twice.

    `worst` is the largest error that a table should have anywhere.
    """

    def __init__(
        self,
        controller: FloatController,
        approximation: ApproximationError,
        core: Core,
        worst: float,
    ) -> None:
        self._chain, self._policy = controller.chain, controller.policy
        self._approximation, self._core, self._worst = approximation, core, worst
        self._levelled: dict[Policy, Policy] = {}
        self._fits: dict[tuple[int, ...], list[tuple[Policy, float]]] = {}
        self._ladders: dict[tuple[tuple[int, ...], int, bool], list[Grid]] = {}
        self._floors: dict[tuple[tuple[int, ...], Style], int] = {}
        self._made: dict[tuple[Policy, Style], Candidate] = {}

    @property
    def all(self) -> list[Candidate]:
        return list(self._made.values())

    @cached_property
    def least_flash(self) -> int:
        """What the signal chain takes around a policy that does nothing."""
        program = next(iter(self._made.values())).program
        nothing = Block(ops=(), results=(0,) * program.actions)
        return cost(program.model_copy(update={"policy": nothing, "tables": ()}), self._core).flash

    def add(self, policy: Policy, style: Style, form: str = "native", shape: str = "") -> Candidate:
        if (policy, style) not in self._made:
            program = lower(FloatController(self._chain, policy), style, form, shape)
            price, errors = cost(program, self._core), self._approximation.of_program(program)
            self._made[policy, style] = Candidate(program, style, price.ticks, price.flash, *errors)
        return self._made[policy, style]

    def add_native(self, target: float) -> None:
        """The learned structure, and those simpler ones of its family that can be refitted."""
        form, policies = FORMS[type(self._policy.structure)], [self._policy]
        for structure in form.simpler(self._policy.structure):
            if structure.size <= MAX_STORED and structure.active <= 128:
                near = [
                    p
                    for p in refits(self._approximation, structure)
                    if self._approximation.of_policy(p) <= target
                ]
                if not near:
                    break
                policies += near
        for policy in policies:
            for style in form.styles(policy.structure):
                self.add(policy, style)

    def add_smallest_tables(self, target: float, flash: float, ticks: float) -> None:
        """Tables just large enough for the RMS error `aim`, if they can fit the flash
        and take fewer ticks."""
        mirrored = [replace(s, mirrored=True) for s in TABLE_STYLES if s.cells != "slope"]
        ways = [*product(TABLE_STYLES, (QUICK_COUNTS, COUNTS)), *product(mirrored, [COUNTS])]
        for style, counts in ways:
            room = flash - self.least_flash
            grids = [g for g in self._ladder(style, counts) if self._cell_bytes(g, style) <= room]
            quick = counts is QUICK_COUNTS
            tiers = [
                [grid for grid in grids if grid.error <= margin * target] for margin in MARGINS
            ]
            # Quick grids are few, and a larger one may be faster for needing no headroom.
            for grid in tiers[0][:4] if quick else dict.fromkeys(t[0] for t in tiers if t):
                if self._least_ticks(grid, style) > ticks:
                    break
                made = self._tables(grid, style, target)
                if not quick and any(
                    each.error <= target and each.worst <= self._worst for each in made
                ):
                    break

    def add_largest_table(self, style: Style, flash: float, target: float) -> list[Candidate]:
        """The most accurate tables of this style that fit, unless they are far from `aim`."""
        code, fitting = max(100, self.least_flash), []
        for grid in reversed(self._ladder(style)):
            cells = self._cell_bytes(grid, style)
            if grid.error > 2 * target:
                break
            if cells + code <= flash:
                made = self._tables(grid, style, np.inf)
                fitting += [each for each in made if each.flash <= flash]
                code = max(each.flash for each in made) - cells
                if cells + code <= flash:
                    break
                code = code if fitting else min(each.flash for each in made) - cells
        return fitting

    def _tables(self, grid: Grid, style: Style, target: float) -> list[Candidate]:
        if grid.counts not in self._fits:
            fits = map(self._symmetric, refits(self._approximation, grid.planes))
            self._fits[grid.counts] = [
                (policy, self._approximation.of_policy(policy)) for policy in fits
            ]
        shape, made = f"{'x'.join(map(str, grid.counts))} knots", []
        for policy in (policy for policy, error in self._fits[grid.counts] if error <= target):
            made.append(self.add(policy, style, "table", shape))
            if self._worst < made[-1].worst < LEVELLING_GAIN * self._worst:
                if policy not in self._levelled:
                    level = levelled(self._approximation, policy, self._worst)
                    self._levelled[policy] = self._symmetric(level)
                made.append(self.add(self._levelled[policy], style, "table", shape))
        return made

    def _symmetric(self, table: Policy) -> Policy:
        return (
            Policy(table.structure, (table.values - table.values[::-1]) / 2) if self._odd else table
        )

    def _least_ticks(self, grid: Grid, style: Style) -> int:
        """The price of a blank table that is located the same way, which needs no fitting."""
        counts = tuple(count if count in QUICK_COUNTS else 5 for count in grid.counts)
        if (counts, style) not in self._floors:
            planes = replace(grid, counts=counts).planes
            blank = Policy(
                planes, np.tile(np.arange(len(self._chain.actions)) / 16, (planes.size, 1))
            )
            program = lower(FloatController(self._chain, blank), style)
            self._floors[counts, style] = cost(program, self._core).ticks
        return self._floors[counts, style]

    def _cell_bytes(self, grid: Grid, style: Style) -> int:
        return grid.stored * CELL_BYTES[style.cells] * len(self._chain.actions)

    def _ladder(self, style: Style, counts: tuple[int, ...] = COUNTS) -> list[Grid]:
        key = counts, style.bits, style.mirrored
        if key not in self._ladders:
            possible = self._odd or not style.mirrored
            self._ladders[key] = ladder(self._axes, *key) if possible else []
        return self._ladders[key]

    @cached_property
    def _axes(self) -> list[Axis]:
        return survey(self._approximation)

    @cached_property
    def _odd(self) -> bool:
        """Whether F(-x) = -F(x), to within 0.1% of the span."""
        return self._approximation.error(-evaluate(self._policy, -self._approximation.points)) < 0.1
