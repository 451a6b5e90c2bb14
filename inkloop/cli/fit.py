"""The `fit` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import inkloop
from inkloop.base.options import split_numbers, split_pairs, split_spans
from inkloop.base.shell import command_line
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import Form, Json, MaxError, MaxFlash, NewModel, Seed, TargetBoard
from inkloop.reports.verdict_text import guard_lines, kept_line, verdict_lines
from inkloop.reports.wording import size

if TYPE_CHECKING:
    from inkloop.api.fit import FitError

WEAK = 0.5
"""Below this share of the variance explained, the fit is called poor."""


@command("inkloop fit log.csv --inputs angle,rate --outputs force -o model.json")
def fit(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A table of examples, such as CSV.")],
    output: NewModel,
    inputs: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Columns, by name or number from 1.")
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option(metavar="Y", help="The columns to learn.")
    ] = None,
    policy: Annotated[str, typer.Option(help="ids or politree.")] = "ids",
    learner: Annotated[str, typer.Option(help="auto, or the IDS paper's alm.")] = "auto",
    option: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A setting of the learner.")
    ] = None,
    range: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LOW:HIGH", help="A signal's range, in place of the log's."),
    ] = None,
    safe: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="An output's value on a fault; zero by default."),
    ] = None,
    plant: Annotated[
        str | None, typer.Option(help="A plant to take the signals from, and to score on.")
    ] = None,
    seed: Seed = 0,
    max_rules: Annotated[int | None, typer.Option(help="The most rules.")] = None,
    max_cells: Annotated[int | None, typer.Option(help="The most cells of a politree.")] = None,
    form: Form = "auto",
    board: TargetBoard = "uno",
    max_error: MaxError = None,
    max_flash: MaxFlash = None,
    as_json: Json = False,
) -> None:
    """Learn a policy from a log of examples, and report its error on held-out rows."""
    with progress() as report:
        result = inkloop.fit(
            log,
            output,
            inputs=",".join(inputs or []),
            outputs=",".join(outputs or []),
            ranges=split_spans("--range", range or []),
            safe=split_numbers(safe or []),
            plant=plant,
            policy=policy,
            learner=learner,
            options=split_pairs(option or []),
            seed=seed,
            max_rules=max_rules,
            max_cells=max_cells,
            form=form,
            board=board,
            max_error=max_error,
            max_flash=max_flash,
            progress=report,
        )
    cost = f"at most {result.worst_cycles:,} {result.unit}, about {result.flash_bytes:,} bytes"
    show(
        result,
        as_json,
        f"{result.path}: {result.policy}, {size(result.rules, result.cells)}, model {result.hash}",
        f"the integer program on {result.holdout_rows:,} held-out rows of {result.rows:,}:",
        *map(_miss, result.errors),
        *(f"on a fault, {s.name} is {s.safe:g}" for s in result.model.chain.outputs if s.safe),
        None if result.return_mean is None else f"on {plant}: return {result.return_mean:.5g}",
        f"on {board}, in {result.form} form: {cost}",
        *(guard_lines(result.model.program) if result.control else ()),
        *(verdict_lines(result.control, result.miss) if result.control else ()),
        kept_line(result.path, output),
        None if result.miss else f"next: {command_line('hil', output)}",
    )
    if result.miss:
        raise typer.Exit(1)


def _miss(miss: "FitError") -> str:
    unit = f" {miss.unit}".rstrip()
    line = (
        f"  {miss.name}: RMS error {miss.rms:.3g}{unit} ({miss.rms_pct:.3g}% of its span), "
        f"worst {miss.worst:.3g}{unit}"
    )
    if miss.r_squared is not None and miss.r_squared < WEAK:
        line += f"\n    a poor fit: the inputs explain {max(miss.r_squared, 0):.0%} of its variance"
    return line
