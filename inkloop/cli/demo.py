"""The first command to try."""

from pathlib import Path
from typing import Annotated

import typer

import inkloop
from inkloop.cli.app import Json, command, progress, show
from inkloop.hil.shell import command_line


@command("inkloop demo -o demo")
def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder to write into.")
    ] = Path("inkloop-demo"),
    as_json: Json = False,
) -> None:
    """Train a pendulum, export it as C, and prove it on an emulated Cortex-M0."""
    with progress() as report:
        result = inkloop.demo(output, progress=report)
    from inkloop.cli import hardware, reporting, training

    show(
        result,
        as_json,
        *training.summary(result.trained),
        "",
        *(f"wrote {path}" for path in result.exported.files),
        "",
        *hardware.summary(result.verified),
        "",
        f"next: {command_line('explain', result.trained.path)}",
        reporting.open_line(result.reported.path),
    )
    if not result.passed:
        raise typer.Exit(1)
