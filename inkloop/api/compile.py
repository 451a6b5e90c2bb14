"""`compile`: choose a model's integer program. `train` and `fit` end the same way."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from inkloop.base.errors import check_range, unknown
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, quiet
from inkloop.codegen.model import (
    Model,
    ModelSource,
    check_model_destination,
    make_model,
    read_model,
    save_model,
    with_origin,
)
from inkloop.codegen.model_description import require_same_signals
from inkloop.codegen.model_guard import guarded
from inkloop.codegen.model_plant import PlantSource, plant_if_known, plant_origin
from inkloop.codegen.model_verdict import judged_if_described
from inkloop.codegen.optimize.choice import Choice, best_program
from inkloop.codegen.optimize.search import FORM_NAMES, Budget
from inkloop.hil.boards import find_board
from inkloop.trainer.evaluation.record import Comparison


@dataclass(frozen=True)
class Compiled(Choice):
    model: Model = field(repr=False)
    path: Path | None
    hash: str
    plant: str | None
    """The plant on which the choice was checked."""
    ram_bytes: int = 0
    """Static RAM, apart from the state that the caller declares. There is none."""
    goal_met: bool | None = None
    miss: str | None = None
    control: Comparison | None = None
    """On a described plant, these three are as in the verdict of `train`."""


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
    budget = check_budget(form, board, max_error, max_flash)
    check_range("seed", seed, 0)
    stored = read_model(model, to_compile=True)
    check_model_destination(output, base=model)
    found, controller = plant_if_known(stored, plant), stored.controller
    choice = best_program(controller, budget, found, None, seed, progress)
    program = choice.program.model_copy(update={"guard": stored.program.guard})
    choice = replace(choice, program=guarded(program, controller, found))
    made = make_model(controller, choice.program, stored.origin)
    if found and found.problem:  # The verdict is to be on this plant, as it is now.
        require_same_signals(stored, found.problem.rig, found.name)
        made = with_origin(made, **plant_origin(found))
    made, verdict = judged_if_described(made, found, progress)
    return Compiled(
        **vars(choice),
        model=made,
        path=save_model(made, output, base=model),
        goal_met=verdict.goal_met,
        miss=verdict.miss,
        control=verdict.control,
        hash=made.hash,
        plant=found.name if found else None,
    )


def check_budget(form: str, board: str, max_error: float | None, max_flash: int | None) -> Budget:
    """Refuse bad options; call this before any long work."""
    if form not in FORM_NAMES:
        raise unknown("form", form, FORM_NAMES)
    check_range("max-error", max_error, 0, 100)
    check_range("max-flash", max_flash, 1)
    return Budget(form, find_board(board).core, max_error, max_flash)
