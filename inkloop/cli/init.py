"""The `init` command."""

from pathlib import Path
from typing import Annotated

import typer

import inkloop
from inkloop.base.shell import command_line
from inkloop.cli.app import command, show
from inkloop.cli.options import Json


@command("inkloop init heater.toml")
def init(
    file: Annotated[Path, typer.Argument(help="The description to write.")] = Path("rig.toml"),
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The same.")] = None,
    as_json: Json = False,
) -> None:
    """Write a commented description of a plant, for you to edit."""
    result = inkloop.init(output or file)
    following = command_line("train", result.path, ["-o", "model.json"])
    show(result, as_json, f"wrote {result.path}", f"next: edit it, then run {following}")
