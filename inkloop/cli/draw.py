"""The `draw` command."""

from pathlib import Path
from typing import Annotated

import typer

import inkloop
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import Json, ModelFile, OtherPlant

PICTURES = (
    "response, surface, learning-curve, error or animation; for IDS planes, critic or rewards; "
    "for a politree partition or tree; for Khepera paths."
)


@command("inkloop draw pendulum.json surface -o surface.png")
def draw(
    model: ModelFile,
    picture: Annotated[str, typer.Argument(metavar="PICTURE", help=PICTURES)],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .png, .svg or .pdf; a .gif for animation.")
    ],
    plant: OtherPlant = None,
    as_json: Json = False,
) -> None:
    """Write one of the report's pictures, or its animation, to a file."""
    with progress():
        result = inkloop.draw(model, picture, output, plant=plant)
    show(result, as_json, f"wrote {result.path}")
