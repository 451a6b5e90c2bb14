"""`compile`: choose a model's integer program. `train` and `fit` end the same way."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from threadpoolctl import threadpool_limits

from inkloop.api.plants import PlantSource, plant_if_known
from inkloop.codegen.candidates import Candidate
from inkloop.codegen.costs import AVR, M0, M4, RV32, Core
from inkloop.codegen.files import FilePath
from inkloop.codegen.program import Program
from inkloop.codegen.search import FORM_NAMES, Budget, Search
from inkloop.model import (
    Model,
    ModelSource,
    check_model_destination,
    make_model,
    read_model,
    write_model,
)
from inkloop.trainer.arrays import Matrix
from inkloop.trainer.controller import Controller
from inkloop.trainer.errors import check_range, unknown
from inkloop.trainer.plant import Plant
from inkloop.trainer.progress import Progress, Status, quiet

CORES = {"uno": AVR, "sim-uno": AVR, "sim-m0": M0, "sim-m4": M4, "sim-rv32": RV32}
PLATFORM_CORES = {"atmelavr": AVR, "atmelmegaavr": AVR, "teensy": M4}
"""For other boards. Any other platform is ranked as a Cortex-M0."""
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


@dataclass(frozen=True)
class Compiled(Choice):
    model: Model = field(repr=False)
    path: Path | None
    hash: str
    plant: str | None
    """The plant on which the choice was checked."""
    ram_bytes: int = 0


def compile(
    model: ModelSource,
    output: FilePath | None = None,
    *,
    form: str = "auto",
    board: str = "uno",
    max_error: float | None = None,
    max_flash: int | None = None,
    plant: PlantSource | None = None,
    seed: int = 0,
    progress: Progress = quiet,
) -> Compiled:
    """Lower the learned controller again, and write the model to `output` if given.

    `max_error` is RMS, in percent of the output's span; `max_flash` counts code and tables.
    """
    check_budget(form, board, max_error, max_flash)
    check_range("seed", seed, 0)
    stored = read_model(model)
    check_model_destination(output)
    found, controller = plant_if_known(stored, plant), stored.controller
    choice = best_program(
        controller, found, None, seed, form, board, max_error, max_flash, progress
    )
    made = make_model(controller, choice.program, stored.origin)
    if output is not None:
        write_model(made, output)
    return Compiled(
        **vars(choice),
        model=made,
        path=None if output is None else Path(output),
        hash=made.hash,
        plant=found.name if found else None,
    )


def check_budget(form: str, board: str, max_error: float | None, max_flash: int | None) -> Budget:
    """Refuse bad options; call this before any long work."""
    if form not in FORM_NAMES:
        raise unknown("form", form, FORM_NAMES)
    check_range("max-error", max_error, 0, 100)
    check_range("max-flash", max_flash, 1)
    return Budget(form, _core(board), max_error, max_flash)


def best_program(
    controller: Controller,
    plant: Plant | None = None,
    points: Matrix | None = None,
    seed: int = 0,
    form: str = "auto",
    board: str = "uno",
    max_error: float | None = None,
    max_flash: int | None = None,
    progress: Progress = quiet,
    steps: float = math.inf,
) -> Choice:
    """The fastest program within the budget; with the default budget there always is one.

    `points` are rows of features, in [-1, 1], at which the error matters. `steps` limits the
    trials on the plant; if too few, nothing is tried and the faithful form is chosen.
    """
    budget = check_budget(form, board, max_error, max_flash)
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


def _core(board: str) -> Core:
    if board in CORES:
        return CORES[board]
    from inkloop.hil.boards import find_board

    return PLATFORM_CORES.get(find_board(board).platform, M0)


def _trade_off(search: Search) -> list[Candidate]:
    """The chosen and the faithful program, and a spread of those that nothing beats all round."""
    front: list[Candidate] = []
    for each in sorted(search.candidates, key=lambda c: (c.ticks, c.flash, c.error)):
        if not any(o.flash <= 1.1 * each.flash and o.error <= 1.25 * each.error for o in front):
            front.append(each)
    spread = front[:: -(-len(front) // (MAX_OPTIONS - 2))]
    shown = dict.fromkeys([search.chosen, search.faithful, *spread])
    return sorted(shown, key=lambda c: (c.ticks, c.flash, c.error))
