"""The `explain` command."""

from typing import Annotated

import typer

import inkloop
from inkloop.base.options import split_pairs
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
    """Print a model's law or rules in your names and units."""
    from inkloop.reports.layout import law_lines, point_lines, prose_lines, rule_lines

    pairs = [*(at or ()), *(more or ())]
    result = inkloop.explain(model, split_pairs(pairs) if pairs else None)
    gap, law, chain = result.gap, result.law, prose_lines(result.chain)
    if result.at is not None:
        body = ["", *chain, *[""] * bool(chain), *point_lines(result.base, result.at), ""]
    elif law is not None:
        body = [*law_lines(law), *chain]
    else:
        body = [*chain, *rule_lines(result.base)]
    kind = f"{law.kind}; " if law else ""
    show(
        result,
        as_json,
        f"{model}: {kind}{size(result.rules, result.cells)}, model {result.hash}",
        *body,
        *(line for check in result.guard for line in prose_lines([f"Guard: {check}."])),
        f"Gap: at {gap.points} points the {result.form} program is within {gap.worst_pct:.2g}% of "
        f"an output's span, {gap.rms_pct:.2g}% RMS.",
        "For a closer program, run inkloop compile with --form native and a smaller --max-error."
        if gap.worst_pct > WIDE_GAP
        else None,
    )
