"""Options and arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inkloop.cli.completion import plant_names

if TYPE_CHECKING:
    pass
if TYPE_CHECKING:
    pass
if TYPE_CHECKING:
    pass
if TYPE_CHECKING:
    pass

Baud = Annotated[int, typer.Option(help="The serial speed.")]
Floats = Annotated[
    bool | None,
    typer.Option("--float/--no-float", help="Build step_float in; by default, unless on an AVR."),
]
Pins = Annotated[
    Path | None,
    typer.Option("--plant", metavar="RIG.toml", help="Its pins, in place of the model's."),
]
BOARDS = "sim-m0, sim-m4, sim-rv32, sim-uno, or a PlatformIO board such as uno."

Board = Annotated[str | None, typer.Option(help="Build and flash first: sim-uno, uno and so on.")]
Port = Annotated[str | None, typer.Option(help="Without --board, use what is there.")]
SetPoints = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A set point.")
]

Form = Annotated[str, typer.Option(help="auto, native (planes or tree) or table.")]
TargetBoard = Annotated[str, typer.Option(help="The board to be fastest on.")]
MaxError = Annotated[
    float | None,
    typer.Option(
        metavar="PCT",
        help="RMS error, in percent of the output's span. By default 0.5, with no loss of control.",
    ),
]
MaxFlash = Annotated[int | None, typer.Option(metavar="BYTES", help="For code and tables.")]

PlantName = Annotated[
    str,
    typer.Argument(
        metavar="PLANT",
        help="A built-in plant, such as pendulum; a .toml file; or gym:ID.",
        autocompletion=plant_names,
    ),
]
Steps = Annotated[int | None, typer.Option(help="The most steps of the plant to learn from.")]

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
NewModel = Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")]
OtherPlant = Annotated[
    str | None, typer.Option("--plant", help="The plant, if not the one the model was made on.")
]
Force = Annotated[bool, typer.Option("--force", help="Use a model that missed its goal.")]
Seed = Annotated[int, typer.Option(help="Chooses the random numbers.")]
