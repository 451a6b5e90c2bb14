"""The `sweep` command."""

from pathlib import Path
from typing import Annotated

import typer

import inkloop
from inkloop.base.errors import InkloopError
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import Json, PlantName, Steps
from inkloop.reports.verdict_text import verdict_lines


@command("inkloop sweep pendulum --max-rules 2,4,8 -o models")
def sweep(
    plant: PlantName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder to keep the models in.")
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds for each size.")] = 4,
    policy: Annotated[str, typer.Option(help="ids, politree, or ids,politree.")] = "ids",
    max_rules: Annotated[str | None, typer.Option(help="Sizes to try, such as 4,8,16.")] = None,
    steps: Steps = None,
    seconds: Annotated[float | None, typer.Option(help="The most wall time for each.")] = None,
    workers: Annotated[int | None, typer.Option(help="Cores to use; all by default.")] = None,
    cluster: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    as_json: Json = False,
) -> None:
    """Train several seeds and sizes, and show score against flash and cycles."""
    try:
        sizes = [None] if max_rules is None else [int(size) for size in max_rules.split(",")]
    except ValueError:
        raise InkloopError(f"--max-rules is {max_rules!r}; write it as 4,8,16") from None
    with progress() as report:
        result = inkloop.sweep(
            plant,
            output,
            seeds=seeds,
            policies=[name.strip() for name in policy.split(",")],
            max_rules=sizes,
            steps=steps,
            seconds=seconds,
            workers=workers,
            cluster=cluster,
            progress=report,
        )
    row = "{:1} {:<9}{:>6}{:>5}{:>12}{:>8}{:>8}{:>8}  {}".format
    lines = [
        row(
            "*" * run.best_for_its_cost,
            run.policy,
            run.rules,
            run.seed,
            f"{run.return_mean:.5g}",
            {True: "met", False: "MISSED", None: ""}[run.goal_met],
            run.flash_bytes,
            run.worst_cycles,
            run.path or "",
        ).rstrip()
        for run in result.runs
    ]
    heading = row("", "policy", "rules", "seed", "return", "goal", "flash", "cycles", "").rstrip()
    best = max(result.runs, key=lambda run: (run.goal_met is not False, run.return_mean))
    verdict = verdict_lines(best.control, best.miss) if best.control else []
    opening = [f"the best, {best.policy} with seed {best.seed} and {best.rules} rules:"] * bool(
        verdict
    )
    key = "* nothing here scores as well for less, on an Uno"
    show(result, as_json, heading, *lines, key, *opening, *verdict)
    if best.goal_met is False:
        raise typer.Exit(1)
