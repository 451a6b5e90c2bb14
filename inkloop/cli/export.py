"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

import inkloop
from inkloop.base.shell import command_line
from inkloop.cli.app import command, show
from inkloop.cli.options import Force, Json, ModelFile


@command("inkloop export pendulum.json -o include")
def export(
    model: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")],
    name: Annotated[
        str | None, typer.Option(help="The C prefix; by default the model file's name.")
    ] = None,
    format: Annotated[str, typer.Option(help="c, arduino, platformio or fll.")] = "c",
    plant: Annotated[
        Path | None,
        typer.Option(metavar="RIG.toml", help="The description, if it changed after training."),
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a model as C headers, as a library that holds them, or for fuzzylite."""
    result = inkloop.export(model, output, name=name, format=format, plant=plant, force=force)
    upgrade = command_line("compile", model, ["--plant", plant or "RIG.toml", "-o", model])
    show(
        result,
        as_json,
        *(f"wrote {path}" for path in result.files),
        *(f"kept {path}, which you have edited" for path in result.kept),
        f"its guard does not know the plant; for one that does, first run {upgrade}"
        if result.unguarded
        else None,
    )
