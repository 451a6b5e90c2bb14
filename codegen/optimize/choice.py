"""The chosen program, and the alternatives to it that are worth showing."""

import math
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

from inkloop.base.arrays import Matrix
from inkloop.base.progress import Progress, Status, quiet
from inkloop.codegen.ir.program import Program
from inkloop.codegen.optimize.candidates import Candidate
from inkloop.codegen.optimize.search import Budget, Search
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.plants.plant import Plant

MAX_OPTIONS = 10


@dataclass(frozen=True)
class Option:
    """One line of the trade-off."""

    form: str
    summary: str
    worst_cycles: int
    flash_bytes: int
    error_pct: float
    worst_error_pct: float
    chosen: bool
    refused: str | None


@dataclass(frozen=True)
class Choice:
    """The figures are upper bounds for `step` on `core`, which counts in `unit`."""

    program: Program = field(repr=False)
    form: str
    summary: str
    core: str
    unit: str
    worst_cycles: int
    flash_bytes: int
    error_pct: float
    worst_error_pct: float
    options: tuple[Option, ...]


def best_program(
    controller: FloatController,
    budget: Budget,
    plant: Plant | None = None,
    points: Matrix | None = None,
    seed: int = 0,
    progress: Progress = quiet,
    steps: float = math.inf,
) -> Choice:
    """The fastest program within the budget; with the default budget there always is one.

    `points` are rows of features, in [-1, 1], at which the error matters. `steps` limits the
    trials on the plant; if too few, nothing is tried and the faithful form is chosen.
    """
    progress(Status("lowering to integers"))
    with threadpool_limits(1):
        search = Search(controller, budget, plant, points, seed, steps)
    best = search.chosen
    return Choice(
        program=best.program,
        form=best.program.form,
        summary=best.program.summary,
        core=budget.core.name,
        unit=budget.core.unit,
        worst_cycles=best.ticks,
        flash_bytes=best.flash,
        error_pct=best.error,
        worst_error_pct=best.worst,
        options=tuple(
            Option(
                each.program.form,
                each.program.summary,
                each.ticks,
                each.flash,
                each.error,
                each.worst,
                each is best,
                search.notes.get(each),
            )
            for each in _trade_off(search)
        ),
    )


def _trade_off(search: Search) -> list[Candidate]:
    """The chosen and the faithful program, and a spread of those that nothing beats all round."""
    front: list[Candidate] = []
    for each in sorted(search.candidates, key=lambda c: (c.ticks, c.flash, c.error)):
        if not any(o.flash <= 1.1 * each.flash and o.error <= 1.25 * each.error for o in front):
            front.append(each)
    spread = front[:: -(-len(front) // (MAX_OPTIONS - 2))]
    shown = dict.fromkeys([search.chosen, search.faithful, *spread])
    return sorted(shown, key=lambda c: (c.ticks, c.flash, c.error))
