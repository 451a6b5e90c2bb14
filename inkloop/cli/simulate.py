"""The `simulate` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import inkloop
from inkloop.cli.app import command, show
from inkloop.cli.options import Json, Seed

if TYPE_CHECKING:
    pass


@command("inkloop simulate heater.toml")
def simulate(
    rig: Annotated[Path, typer.Argument(metavar="RIG.toml", help="With pins and dynamics.")],
    fast: Annotated[
        bool, typer.Option("--fast", help="Run flat out while spoken to, and else stand still.")
    ] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run a blank sim-uno, wired to a simulated rig, until stopped. It prints its port first."""
    with inkloop.simulate(rig, real_time=not fast, seed=seed) as simulation:
        show({"board": "sim-uno", "port": simulation.port}, as_json, simulation.port)
        sys.stdout.flush()
        simulation.join()
