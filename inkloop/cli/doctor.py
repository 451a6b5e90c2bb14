"""The `doctor` command."""

from typing import TYPE_CHECKING

import typer

import inkloop
from inkloop.cli.app import command, show
from inkloop.cli.options import Json

if TYPE_CHECKING:
    pass


@command("inkloop doctor")
def doctor(as_json: Json = False) -> None:
    """Say what is missing on this machine, and how to get it."""
    result = inkloop.doctor()
    lines = [f"{'ok' if f.ok else 'missing':<9}{f.subject:<14}{f.detail}" for f in result.findings]
    show(result, as_json, *lines)
    if not result.ready:
        raise typer.Exit(1)
