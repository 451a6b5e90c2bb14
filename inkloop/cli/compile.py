"""The `compile` command."""

from typing import TYPE_CHECKING

import typer

import inkloop
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import (
    Form,
    Json,
    MaxError,
    MaxFlash,
    ModelFile,
    NewModel,
    OtherPlant,
    Seed,
    TargetBoard,
)
from inkloop.reports.verdict_text import guard_lines, kept_line, verdict_lines

if TYPE_CHECKING:
    from inkloop.api.compile import Compiled


@command("inkloop compile pendulum.json -o small.json --max-flash 400")
def compile_(
    model: ModelFile,
    output: NewModel,
    form: Form = "auto",
    board: TargetBoard = "uno",
    max_error: MaxError = None,
    max_flash: MaxFlash = None,
    plant: OtherPlant = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Choose the fastest integer program within an error and a size."""
    with progress() as report:
        result = inkloop.compile(
            model,
            output,
            form=form,
            board=board,
            max_error=max_error,
            max_flash=max_flash,
            plant=plant,
            seed=seed,
            progress=report,
        )
    judged = f"checked in closed loop on {result.plant}" if result.plant else "not run on a plant"
    show(
        result,
        as_json,
        *_trade_off(result),
        f"{result.path}: model {result.hash}, {result.form} form ({result.summary})",
        f"step takes at most {result.worst_cycles:,} {result.unit} on the {result.core}, "
        f"and about {result.flash_bytes:,} bytes of flash",
        f"{result.error_pct:.2g}% RMS from the learned policy; {judged}",
        *(guard_lines(result.model.program) if result.control else ()),
        *(verdict_lines(result.control, result.miss) if result.control else ()),
        kept_line(result.path, output),
    )
    if result.miss:
        raise typer.Exit(1)


def _trade_off(result: "Compiled") -> list[str]:
    lines = [f"  {result.unit:>12} {'bytes':>7} {'RMS':>8} {'worst':>7}  form"]
    for option in result.options:
        lines.append(
            f"{'*' if option.chosen else ' '} {option.worst_cycles:>12,} {option.flash_bytes:>7,} "
            f"{option.error_pct:>7.3f}% {option.worst_error_pct:>6.2f}%  "
            f"{option.form}: {option.summary}" + (f" ({option.refused})" if option.refused else "")
        )
    return lines
