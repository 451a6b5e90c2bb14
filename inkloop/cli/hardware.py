"""The commands that talk to boards."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import inkloop
from inkloop.cli.app import Json, ModelFile, OtherPlant, Seed, command, progress, show
from inkloop.hil.protocol import BAUD
from inkloop.hil.shell import command_line
from inkloop.trainer.errors import InkloopError

if TYPE_CHECKING:
    from inkloop.api.hardware import Verified

Baud = Annotated[int, typer.Option(help="The serial speed.")]
Floats = Annotated[
    bool | None,
    typer.Option("--float/--no-float", help="Build step_float in; by default, unless on an AVR."),
]
Pins = Annotated[
    Path | None,
    typer.Option("--plant", metavar="RIG.toml", help="Its pins, in place of the model's."),
]
_BOARDS = "sim-m0, sim-m4, sim-rv32, sim-uno, or a PlatformIO board such as uno."


@command("inkloop hil pendulum.json --board sim-uno")
def hil(
    model: ModelFile,
    board: Annotated[str | None, typer.Option(help=f"Build and flash first: {_BOARDS}")] = None,
    port: Annotated[str | None, typer.Option(help="Without --board, test what is there.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write the results as JUnit XML.")] = None,
    plant: OtherPlant = None,
    check: Annotated[list[str] | None, typer.Option(help="Run only this check.")] = None,
    seed: Seed = 0,
    vectors: Annotated[int, typer.Option(help="How many random inputs to send.")] = 10_000,
    sweep: Annotated[
        int | None, typer.Option(help="How many inputs the chip generates in each sweep.")
    ] = None,
    episodes: Annotated[int, typer.Option(help="How many closed-loop episodes to run.")] = 1,
    record: Annotated[Path | None, typer.Option(help="Write a golden trace.")] = None,
    golden: Annotated[Path | None, typer.Option(help="Replay a golden trace.")] = None,
    tolerance: Annotated[int, typer.Option(help="Counts by which a replay may differ.")] = 0,
    max_cycles: Annotated[int | None, typer.Option(help="Fail if a step takes longer.")] = None,
    max_flash: Annotated[int | None, typer.Option(help="Fail above this many bytes.")] = None,
    min_return: Annotated[float | None, typer.Option(help="Fail below this mean return.")] = None,
    baud: Baud = BAUD,
    floats: Floats = None,
    as_json: Json = False,
) -> None:
    """Prove that a chip computes what Python does. The default board is sim-m0."""
    from inkloop.api import hardware

    with progress() as report:
        result = hardware.hil(
            model,
            board,
            port,
            plant=plant,
            checks=check or (),
            seed=seed,
            vectors=vectors,
            sweep=sweep,
            episodes=episodes,
            golden=golden,
            tolerance=tolerance,
            record=record,
            max_cycles=max_cycles,
            max_flash=max_flash,
            min_return=min_return,
            junit=junit,
            baud=baud,
            floats=floats,
            progress=report,
        )
    recorded = f"wrote {record}" if record and result.passed else None
    show(result, as_json, *summary(result), recorded)
    if not result.passed:
        raise typer.Exit(1)


def summary(result: "Verified") -> list[str]:
    lines = [f"model {result.hash} on {result.board or result.port}"]
    for check in result.checks:
        count = f"{check.vectors:>8,} vectors" if check.vectors else ""
        lines.append(f"  {check.name:<14}{count:<18}{'FAILED' if check.failure else 'ok'}")
        lines += [f"    {line}" for line in (check.failure or "").splitlines()]
    costs = [f"{result.flash_bytes:,} bytes of flash"] if result.flash_bytes else []
    costs.append(f"{result.ram_bytes:,} byte{'s' * (result.ram_bytes != 1)} of RAM")
    if result.worst_cycles:
        costs.append(f"at worst {result.worst_cycles:,} {result.cycle_unit} a step")
    lines.append(", ".join(costs))
    if result.retries or result.resets:
        lines.append(f"the link recovered: {result.retries:,} resent, {result.resets} resets seen")
    tally = f"{result.mismatches:,} mismatch{'es' * (result.mismatches != 1)}"
    return [
        *lines,
        f"{'passed' if result.passed else 'FAILED'}: {tally} in {result.vectors:,} vectors",
    ]


@command("inkloop flash pendulum.json --board uno")
def flash(
    model: ModelFile,
    board: Annotated[str, typer.Option(help=_BOARDS)],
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


@command("inkloop boards")
def boards(as_json: Json = False) -> None:
    """List boards and serial ports."""
    result = inkloop.boards()
    lines = [
        f"{board.id:<18}{board.description}{' (see inkloop doctor)' * bool(board.missing)}"
        for board in result.boards
    ]
    lines += ["and any other board in `pio boards` that has the Arduino framework", ""]
    lines += [f"{port.name:<18}{port.description} [{port.usb_id}]" for port in result.ports]
    show(result, as_json, *lines, None if result.ports else "no USB serial port is plugged in")


@command("inkloop doctor")
def doctor(as_json: Json = False) -> None:
    """Say what is missing on this machine, and how to get it."""
    result = inkloop.doctor()
    lines = [f"{'ok' if f.ok else 'missing':<9}{f.subject:<14}{f.detail}" for f in result.findings]
    show(result, as_json, *lines)
    if not result.ready:
        raise typer.Exit(1)
