"""The commands that read a model on the PC."""

from pathlib import Path
from typing import Annotated

import typer

import inkloop
from inkloop.cli.app import Json, ModelFile, OtherPlant, command, progress, show
from inkloop.wording import margins_table, response_table, score_line, size


@command("inkloop eval pendulum.json --episodes 1000")
def eval_(
    model: ModelFile,
    plant: OtherPlant = None,
    episodes: Annotated[int, typer.Option(help="How many starts to try.")] = 100,
    seed: Annotated[int, typer.Option(help="The first episode's seed.")] = 10_000,
    horizon: Annotated[
        int | None, typer.Option(help="Steps in an episode, in place of the plant's limit.")
    ] = None,
    margins: Annotated[
        bool | None,
        typer.Option(
            help="Find the delay and gain margins, beside a PID's. The default for a .toml plant.",
            show_default=False,
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a model's integer program on starts that it did not train on."""
    with progress():
        result = inkloop.eval(
            model, plant, episodes=episodes, seed=seed, horizon=horizon, margins=margins
        )
    show(
        result,
        as_json,
        f"{model}: {size(result.rules, result.cells)}, model {result.hash}, on {result.plant}",
        f"{result.episodes} episodes of {result.steps / result.episodes:.1f} steps on average",
        score_line(result.return_mean, result.return_interval, result.success_rate),
        None if result.response is None else response_table(result.response),
        margins_table(result),
    )


@command("inkloop export pendulum.json -o include")
def export(
    model: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")],
    name: Annotated[
        str | None, typer.Option(help="The C prefix; by default the model file's name.")
    ] = None,
    format: Annotated[str, typer.Option(help="c, arduino, platformio or fll.")] = "c",
    as_json: Json = False,
) -> None:
    """Write a model as C headers, as a library that holds them, or for fuzzylite."""
    result = inkloop.export(model, output, name=name, format=format)
    show(
        result,
        as_json,
        *(f"wrote {path}" for path in result.files),
        *(f"kept {path}, which you have edited" for path in result.kept),
    )
