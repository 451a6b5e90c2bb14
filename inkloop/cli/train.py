"""The `train` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import inkloop
from inkloop.base.options import split_pairs
from inkloop.base.shell import command_line
from inkloop.cli.app import INTERRUPTED, command, progress, show
from inkloop.cli.completion import names_in
from inkloop.cli.options import Json, NewModel, PlantName, Seed, Steps
from inkloop.reports.verdict_text import guard_lines, kept_line, verdict_lines
from inkloop.reports.wording import score_line, size

if TYPE_CHECKING:
    from inkloop.api.train import Trained

Policy = Annotated[
    str | None,
    typer.Option(
        help="ids (the default) or politree.",
        autocompletion=names_in("inkloop.trainer.families:FAMILIES"),
    ),
]
Learner = Annotated[
    str,
    typer.Option(
        help="auto, or a paper's: rlids or hnfp.",
        autocompletion=names_in("inkloop.trainer.learners:LEARNERS"),
    ),
]


@command("inkloop train gym:CartPole-v1 -o cartpole.json")
def train(
    plant: PlantName,
    output: NewModel,
    policy: Policy = None,
    learner: Learner = "auto",
    seed: Seed = 0,
    seconds: Annotated[float | None, typer.Option(help="The most wall time to take.")] = None,
    steps: Steps = None,
    max_rules: Annotated[int | None, typer.Option(help="The most rules.")] = None,
    max_cells: Annotated[int | None, typer.Option(help="The most cells of a politree.")] = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A setting of the learner.")
    ] = None,
    resume: Annotated[Path | None, typer.Option(help="A model to carry on from.")] = None,
    workers: Annotated[int | None, typer.Option(help="Cores to use; all by default.")] = None,
    as_json: Json = False,
) -> None:
    """Learn a controller on a plant. Ctrl-C saves the best so far."""
    with progress() as report:
        result = inkloop.train(
            plant,
            output,
            policy=policy,
            learner=learner,
            seed=seed,
            seconds=seconds,
            steps=steps,
            max_rules=max_rules,
            max_cells=max_cells,
            options=split_pairs(option or []),
            resume=resume,
            workers=workers,
            progress=report,
        )
    following, saved = "eval" if result.interrupted else "hil", result.path or output
    seeing = command_line("report", saved, ["-o", saved.with_suffix(".html")])
    show(
        result,
        as_json,
        *summary(result),
        kept_line(result.path, output),
        f"see it: {seeing}",
        None if result.miss else f"next: {command_line(following, saved)}",
    )
    if result.interrupted:
        raise typer.Exit(INTERRUPTED)
    if result.goal_met is False:
        raise typer.Exit(1)


def summary(result: "Trained") -> list[str]:
    lines = [
        f"{result.path}: {result.policy}, {size(result.rules, result.cells)}, model {result.hash}",
        f"trained on {result.plant}: {result.steps:,} steps, {result.cpu_seconds:.1f} CPU seconds",
        *(f"{name.replace('_', ' ')}: {value}" for name, value in result.facts.items()),
    ]
    if (chain := result.model.chain).every > 1:
        lines.append(
            f"the plant is slow, so it decides every {chain.interval:.3g} s and holds its outputs "
            f"between; still call it every {chain.period:g} s"
        )
    if result.slow:
        lines.append(f"training was slow, as {result.slow}; keep to math and plain NumPy")
    if result.return_mean is None:
        return [*lines, "interrupted: the best controller so far is saved, and was not scored"]
    price = f"on an Uno: at most {result.worst_cycles:,} cycles, about {result.flash_bytes:,} bytes"
    advice = [result.advice] if result.advice else []
    if result.control:
        opening = f"the integer program on {result.scored_episodes} fresh episodes:"
        lines += [price, *guard_lines(result.model.program)]
        return [*lines, opening, *verdict_lines(result.control, result.miss), *advice]
    assert result.linear_return_mean is not None
    lines += [
        f"on {result.scored_episodes} fresh starts:",
        "  integer program    "
        + score_line(result.return_mean, result.return_interval, result.success_rate),
        "  tuned linear       "
        + score_line(result.linear_return_mean, None, result.linear_success_rate),
        f"  left alone         return {result.idle_return_mean:.5g}",
        price,
    ]
    if not result.learned:
        lines.append("learned nothing: this is not measurably better than leaving the plant alone")
    if result.goal_met is False:
        lines.append("missed the plant's goal; the other --policy may do better")
    return lines + advice
