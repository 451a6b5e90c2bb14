"""The `eval` command."""

from typing import Annotated

import typer

import inkloop
from inkloop.base.seeds import EVAL_SEED
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import Json, ModelFile, OtherPlant
from inkloop.reports.wording import margins_table, response_table, score_line, size


@command("inkloop eval pendulum.json --episodes 1000")
def eval_(
    model: ModelFile,
    plant: OtherPlant = None,
    episodes: Annotated[int, typer.Option(help="How many starts to try.")] = 100,
    seed: Annotated[int, typer.Option(help="The first episode's seed.")] = EVAL_SEED,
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
