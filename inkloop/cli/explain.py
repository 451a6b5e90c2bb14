"""The `explain` command."""

from typing import Annotated

import typer

import inkloop
from inkloop.base.options import split_pairs
from inkloop.base.text import one_line
from inkloop.cli.app import command, show
from inkloop.cli.options import Json, ModelFile
from inkloop.reports.wording import size

WIDE_GAP = 1.0
"""Percent of the span."""


@command("inkloop explain pendulum.json --at angle=0.05 rate=-0.2")
def explain(
    model: ModelFile,
    at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE ...",
            help="Show the rules that fire at this point. Other inputs are at mid-range.",
        ),
    ] = None,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="NAME=VALUE")] = None,
    as_json: Json = False,
) -> None:
    """Print a model's rules in your names and units."""
    from inkloop.reports.rule_text import point_lines, rule_lines

    pairs = [*(at or ()), *(more or ())]
    result = inkloop.explain(model, split_pairs(pairs) if pairs else None)
    gap = result.gap
    show(
        result,
        as_json,
        f"{model}: {size(result.rules, result.cells)}, model {result.hash}",
        *(("", *result.chain, "") if result.chain else ()),
        *(rule_lines(result.base) if result.at is None else point_lines(result.base, result.at)),
        "" if result.guard else None,
        *(f"Guard: {one_line(line)}." for line in result.guard),
        "",
        f"Gap: the integer program ({result.form} form) is within {gap.worst_pct:.2g}% of an "
        f"output's span of these rules,\n{gap.rms_pct:.2g}% RMS, at {gap.points} random points.",
        "For a closer program, run inkloop compile with --form native and a smaller --max-error."
        if gap.worst_pct > WIDE_GAP
        else None,
    )
