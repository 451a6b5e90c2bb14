"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

import inkloop
from inkloop.base.shell import command_line
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import Json


@command("inkloop demo -o demo")
def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder to write into.")
    ] = Path("inkloop-demo"),
    as_json: Json = False,
) -> None:
    """Learn to swing up a pendulum, export it as C, and prove it on an emulated Cortex-M0."""
    with progress() as watch:
        result = inkloop.demo(output, progress=watch)
    from inkloop.cli import hil, report, train

    show(
        result,
        as_json,
        *train.summary(result.trained),
        "",
        *(f"wrote {path}" for path in result.exported.files),
        "",
        *hil.summary(result.verified),
        "",
        f"next: {command_line('explain', result.trained.path)}",
        report.open_line(result.reported.path),
    )
    if not result.passed:
        raise typer.Exit(1)
