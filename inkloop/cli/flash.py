"""The `flash` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import inkloop
from inkloop.base.shell import command_line
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import BOARDS, Baud, Floats, Force, Json, ModelFile, Pins
from inkloop.hil.link.protocol import BAUD

if TYPE_CHECKING:
    pass


@command("inkloop flash pendulum.json --board uno")
def flash(
    model: ModelFile,
    board: Annotated[str, typer.Option(help=BOARDS)],
    port: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    firmware: Annotated[
        str, typer.Option(help="agent answers hil; app controls a rig; record excites one.")
    ] = "agent",
    plant: Pins = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to keep the PlatformIO project.")
    ] = None,
    upload: Annotated[bool, typer.Option(help="Upload after building.")] = True,
    baud: Baud = BAUD,
    floats: Floats = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a PlatformIO project for a board, build it and upload it."""
    with progress() as report:
        result = inkloop.flash(
            model,
            board,
            port,
            firmware=firmware,
            plant=plant,
            output=output,
            upload=upload,
            baud=baud,
            force=force,
            floats=floats,
            progress=report,
        )
    what = f"the {firmware} of model {result.hash}" if int(result.hash, 16) else "the recorder"
    lines = [f"built {what} for {board} in {result.project}"]
    if result.port:
        verb = {"agent": "hil", "app": "run"}.get(firmware, firmware)
        options: list[object] = ["--port", result.port, *(["--plant", plant] if plant else [])]
        if firmware == "record":
            options += ["--seconds", "N", "--excite", "OUTPUT=LOW:HIGH", "-o", "log.csv"]
        if baud != BAUD:
            options += ["--baud", baud]
        following = command_line(verb, model, options)
        lines += [f"uploaded; it answers on {result.port}", f"next: {following}"]
    else:
        starts = "emulate" if firmware == "agent" else "simulate"
        lines.append("not uploaded" + f"; inkloop {starts} runs an emulated board" * upload)
    show(result, as_json, *lines)
