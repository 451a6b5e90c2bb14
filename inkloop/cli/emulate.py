"""The `emulate` command."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

import inkloop
from inkloop.base.errors import InkloopError
from inkloop.cli.app import command, show
from inkloop.cli.options import Json, ModelFile

if TYPE_CHECKING:
    pass


@command("inkloop emulate pendulum.json --board sim-uno")
def emulate(
    model: ModelFile,
    board: Annotated[str, typer.Option(help="sim-m0, sim-m4, sim-rv32 or sim-uno.")] = "sim-m0",
    as_json: Json = False,
) -> None:
    """Run an emulated board until stopped. The first line of output is its port."""
    with inkloop.emulate(model, board) as running:
        show({"board": board, "port": running.port}, as_json, running.port)
        sys.stdout.flush()
        running.child.process.wait()
        raise InkloopError(f"{board} stopped by itself; {running.child.log().strip()[-200:]}")
