"""The `eval` command."""

from typing import Annotated

import typer

import inkloop
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import Json, ModelFile, OtherPlant
from inkloop.reports.verdict_text import verdict_lines
from inkloop.reports.wording import margins_table, response_table, score_line, size


@command("inkloop eval pendulum.json --episodes 1000")
def eval_(
    model: ModelFile,
    plant: OtherPlant = None,
    episodes: Annotated[int | None, typer.Option(help="How many starts to try.")] = None,
    seed: Annotated[int | None, typer.Option(help="The first episode's seed.")] = None,
    horizon: Annotated[
        int | None, typer.Option(help="Steps in an episode, in place of the plant's limit.")
    ] = None,
    margins: Annotated[
        bool | None,
        typer.Option(
            help="Tune a PID to compare with, and find the margins. The default for a .toml plant.",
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
        *(
            verdict_lines(result.control, result.miss)
            if result.control
            else [margins_table(result)]
        ),
        "missed the plant's goal" if result.goal_met is False and not result.control else None,
    )
    if result.goal_met is False:
        raise typer.Exit(1)
