"""Choosing the fastest program that is accurate enough and small enough."""

import math
from dataclasses import dataclass, replace

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.base.errors import InkloopError
from inkloop.codegen.lower.lowering import FAITHFUL, lower
from inkloop.codegen.lower.style import Style
from inkloop.codegen.optimize.approximation import approximation_error
from inkloop.codegen.optimize.candidates import Candidate, Candidates
from inkloop.codegen.optimize.closed_loop import Trials, fewest_steps
from inkloop.codegen.optimize.costs import AVR, Core
from inkloop.trainer.controller.controller import FloatController, with_scaled_scores
from inkloop.trainer.plants.plant import Plant

FORM_NAMES = ("auto", "native", "table")
DEFAULT_ERROR = 0.5
NEAR_BEST = 3
SMALL = 1024
"""Bytes that a program may take for speed's sake, unless the user allows more."""
DEFAULT_WORST = 0.9
"""Anywhere, in percent: so that the printed rules describe what ships to within 1%."""
_WHOLE = (Style(8), Style(8, "byte"), Style())
LARGEST_STYLES = (*_WHOLE, *(replace(style, mirrored=True) for style in _WHOLE))


@dataclass(frozen=True)
class Budget:
    form: str = "auto"
    core: Core = AVR
    max_error: float | None = None
    """In percent. None asks for DEFAULT_ERROR, and for no loss that a score could show."""
    max_flash: int | None = None


class Search:
    """`chosen` is the answer. `notes` says why a faster candidate was refused on the plant."""

    def __init__(
        self,
        controller: FloatController,
        budget: Budget,
        plant: Plant | None,
        points: Matrix | None,
        seed: int,
        steps: float = math.inf,
    ) -> None:
        rng, controller = np.random.default_rng(seed), with_scaled_scores(controller)
        self.budget, self.notes = budget, dict[Candidate, str | None]()
        if plant is not None and plant.problem:
            plant = plant.problem.training(controller.chain.every)
        untried = plant is not None and steps < fewest_steps(plant)
        self._trials = (
            Trials(plant, lower(controller), rng, steps) if plant and not untried else None
        )
        regions = [points, self._trials.visited if self._trials else None]
        known = [rows for rows in regions if rows is not None and len(rows)]
        everywhere = points is None or not len(points)
        approximation = approximation_error(controller, known, everywhere, plant is not None, rng)
        self._worst = DEFAULT_WORST if budget.max_error is None else math.inf
        self._pool = Candidates(controller, approximation, budget.core, self._worst)
        self.faithful = self._pool.add(controller.policy, FAITHFUL)
        self._limit = DEFAULT_ERROR if budget.max_error is None else budget.max_error
        self._flash = budget.max_flash or math.inf
        self.chosen = self.faithful if untried else self._choose()

    @property
    def candidates(self) -> list[Candidate]:
        return [c for c in self._pool.all if self.budget.form in ("auto", c.program.form)]

    def _choose(self) -> Candidate:
        form, target, pool = self.budget.form, self._limit, self._pool
        default, worst = self.budget.max_error is None, self._worst
        if form != "table":
            pool.add_native(target)
        if form != "native":
            if default and not self._trials:
                # Nothing can show what is good enough, so stay near what a small table can hold.
                best = pool.add_largest_table(Style(8), min(self._flash, SMALL), target)
                target = min([target, *(NEAR_BEST * each.error for each in best)])
            usual = math.inf if form == "table" else max(SMALL, self.faithful.flash)
            # A plant may need finer arithmetic than the error alone asks for.
            for share in (1, 1 / 8) if default and self._trials else (1,):
                so_far = self._fastest(target, worst)
                ticks = so_far.ticks if so_far else math.inf
                # A small program wins even at twice the time, if the chain leaves room for one.
                ticks *= 2 if so_far and so_far.flash > SMALL >= pool.least_flash else 1
                pool.add_smallest_tables(target * share, self.budget.max_flash or usual, ticks)
            so_far = self._fastest(target, worst)
            if so_far is None or so_far.flash > SMALL or so_far.ticks > 1.5 * self._least_ticks():
                for style in LARGEST_STYLES:
                    pool.add_largest_table(style, self.budget.max_flash or SMALL, self._limit)
        # The last is reached only if --form or --max-flash rules out the faithful program.
        for limits in ((target, worst), (self._limit, worst), (self._limit, math.inf)):
            if found := self._fastest(*limits):
                return found
        raise self._unmet()

    def _least_ticks(self) -> int:
        return min(each.ticks for each in self.candidates)

    def _fastest(self, error: float, worst: float) -> Candidate | None:
        def rank(each: Candidate) -> tuple[int, int, float]:
            # Unasked, a program may pass the small size only by being twice as fast.
            large = self.budget.max_flash is None and each.flash > SMALL
            return each.ticks * (2 if large else 1), each.flash, each.error

        fitting = [each for each in self.candidates if self._fits(each)]
        return self._first(sorted(fitting, key=rank), error, worst)

    def _fits(self, each: Candidate) -> bool:
        if self.budget.max_flash is not None or each.flash <= SMALL:
            return each.flash <= self._flash
        if each.style.cells == "slope":
            return False
        native = each.program.form == "native"
        return native or self.budget.form == "table" or each.flash < self.faithful.flash

    def _first(self, ordered: list[Candidate], error: float, worst: float) -> Candidate | None:
        for each in ordered:
            if each is self.faithful:
                if each.error <= error or (self.budget.max_error is None and error == self._limit):
                    return each
            elif each.error <= error and each.worst <= worst:
                if self._trials and each not in self.notes:
                    self.notes[each] = self._trials.objection(each.program, self.budget.max_error)
                if not self.notes.get(each):
                    return each
        return None

    def _unmet(self) -> InkloopError:
        """Name the nearest budgets that can be met."""
        budget, fixes = self.budget, []
        if budget.form != "native":
            self._pool.add_smallest_tables(self._limit, math.inf, math.inf)
            for style in LARGEST_STYLES:
                self._pool.add_largest_table(style, budget.max_flash or SMALL, math.inf)
        if budget.form != "table":
            self._pool.add_native(math.inf)
        by_size = sorted(self.candidates, key=lambda each: each.flash)
        smallest = self._first(by_size, self._limit, math.inf)
        if smallest and smallest.flash > self._flash:
            fixes.append(f"--max-flash {smallest.flash}")
        fitting = sorted(filter(self._fits, self.candidates), key=lambda each: each.error)
        for each in fitting[:8]:
            error = _rounded_up(max(each.error, self._limit))
            trials = self._trials if each is not self.faithful else None
            if not (trials and trials.objection(each.program, error)):
                fixes.append(f"--max-error {error:g}")
                break
        if not fixes and budget.form == "table":
            fixes.append("--form auto")
        elif not fixes:
            error = _rounded_up(max(self.faithful.error, self._limit))
            fixes.append(f"--max-error {error:g} with --max-flash {self.faithful.flash}")
        what = "program" if budget.form == "auto" else f"{budget.form} form"
        within = f" in {budget.max_flash:,} bytes" if budget.max_flash else ""
        holds = " and controls the plant as well" if any(self.notes.values()) else ""
        return InkloopError(
            f"no {what} is within {self._limit:g}% RMS{within}{holds}; "
            f"the nearest that can be met is {', or '.join(fixes)}"
        )


def _rounded_up(error: float) -> float:
    """To two figures."""
    unit = 10.0 ** (math.floor(math.log10(error or 1e-6)) - 1)
    return float(f"{math.ceil(error / unit - 1e-9) * unit:.2g}")
