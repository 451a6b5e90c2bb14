"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

import inkloop
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import Json, ModelFile, OtherPlant


@command("inkloop report pendulum.json -o pendulum.html")
def report(
    model: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")],
    plant: OtherPlant = None,
    hil: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The saved output of inkloop hil --json.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write one page with a model's verdict, pictures and rules. It works offline."""
    with progress() as watch:
        result = inkloop.report(model, output, plant=plant, hil=hil, progress=watch)
    show(result, as_json, result.headline, *result.notes, open_line(result.path))


def open_line(path: Path) -> str:
    """Terminals make a link of a file's address."""
    return f"open the report: {path.absolute().as_uri()}"
