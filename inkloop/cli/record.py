"""The `record` command."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import inkloop
from inkloop.base.options import split_numbers, split_spans
from inkloop.base.shell import command_line
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import Baud, Board, Force, Json, Pins, Port, Seed, SetPoints
from inkloop.hil.link.protocol import BAUD
from inkloop.reports.wording import timing_line

if TYPE_CHECKING:
    pass


@command("inkloop record rig.toml --board uno --excite heater=0:60 --seconds 1800 -o log.csv")
def record(
    source: Annotated[
        Path, typer.Argument(metavar="RIG.toml|MODEL", help="A model keeps the rig under control.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
    seconds: Annotated[float, typer.Option(help="How long to record.")],
    excite: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OUTPUT=LOW:HIGH", help="Drive it at random levels, or add them to a model's."
        ),
    ] = None,
    hold: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The longest that a level lasts.")
    ] = None,
    board: Board = None,
    port: Port = None,
    plant: Pins = None,
    set_points: SetPoints = None,
    seed: Seed = 0,
    baud: Baud = BAUD,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Excite a rig within your limits, or watch its controller, and log every step."""
    limits = split_spans("--excite", excite or [])
    with progress() as report, _stopped_gently():
        result = inkloop.record(
            source,
            output,
            seconds=seconds,
            board=board,
            port=port,
            plant=plant,
            excite=limits,
            hold=hold,
            set_points=split_numbers(set_points or []),
            seed=seed,
            baud=baud,
            force=force,
            progress=report,
        )
    rig = str(plant or source)
    clock = ["--time", result.time_column] * (result.time_column != "time")
    following = command_line("identify", result.path, ["--plant", rig, *clock, "-o", "plant.toml"])
    checked = f"{result.mismatches:,} mismatches with Python in {result.vectors:,} steps"
    show(
        result,
        as_json,
        f"{result.path}: {result.steps:,} rows over {result.seconds:g} s" if result.path else None,
        timing_line(result.overruns, result.longest_step_s),
        f"{output} is as it was" if result.path not in (None, output) else None,
        checked if result.vectors else None,
        "interrupted; the outputs are safe" if result.interrupted else None,
        f"FAILED: {result.problem}" if result.problem else None,
        f"next: {following}" if limits and result.passed and rig.endswith(".toml") else None,
    )
    if not result.passed:
        raise typer.Exit(1)


@contextmanager
def _stopped_gently() -> Iterator[None]:
    """Take `kill` or a closed terminal for Ctrl-C, so that a long recording is not lost."""
    stops = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP")]
    fatal = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]
    for stop in fatal:
        signal.signal(stop, signal.default_int_handler)
    try:
        yield
    finally:
        for stop in fatal:
            signal.signal(stop, signal.SIG_DFL)
