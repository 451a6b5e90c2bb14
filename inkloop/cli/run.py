"""The `run` command."""

import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

import inkloop
from inkloop.base.errors import InkloopError, check_range
from inkloop.base.options import split_numbers
from inkloop.cli.app import command, show
from inkloop.cli.options import Baud, Board, Force, Json, ModelFile, Pins, Port, SetPoints
from inkloop.hil.link.protocol import BAUD
from inkloop.reports.wording import timing_line

if TYPE_CHECKING:
    from inkloop.hil.app.connection import Connection, Telemetry


@command("inkloop run heater.json --board uno --set temperature=45")
def run(
    model: ModelFile,
    board: Board = None,
    port: Port = None,
    plant: Pins = None,
    set_points: SetPoints = None,
    seconds: Annotated[float | None, typer.Option(help="Disarm after this long.")] = None,
    every: Annotated[float, typer.Option(metavar="SECONDS", help="Between lines.")] = 1.0,
    keep: Annotated[bool, typer.Option("--keep", help="Arm it, and leave it running.")] = False,
    baud: Baud = BAUD,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Arm a rig and show what it does. Type NAME=VALUE to move a set point; Ctrl-C disarms."""
    check_range("every", every, 0)
    result = inkloop.run(
        model,
        board,
        port,
        plant=plant,
        set_points=split_numbers(set_points or []),
        seconds=seconds,
        keep=keep,
        watch=_watcher(every, as_json),
        baud=baud,
        force=force,
        progress=lambda status: print(status.stage, file=sys.stderr),
    )
    timing = timing_line(result.overruns, result.longest_step_s)
    ended = f"disarmed after {result.seconds:g} s; {timing}"
    failure = f"FAILED: {result.problem}" if result.fault else None
    show(result, as_json, "armed, and left running" if result.armed else ended, failure)
    if result.fault:
        raise typer.Exit(1)


def _watcher(every: float, as_json: bool) -> "Callable[[Connection, Telemetry], None]":
    typed: queue.SimpleQueue[str] = queue.SimpleQueue()
    reader = threading.Thread(target=_pass_lines, args=(typed,), daemon=True)
    due = 0.0

    def watch(rig: "Connection", now: "Telemetry") -> None:
        nonlocal due
        if reader.ident is None:
            reader.start()
        while not typed.empty():
            try:
                for name, value in split_numbers(typed.get().split(",")).items():
                    rig.set_point(name, value)
            except InkloopError as error:
                print(f"ignored: {error}", file=sys.stderr)
        if now.seconds >= due:
            due = now.seconds + max(every - 1e-7, 1e-7)
            print(_line(now), file=sys.stderr if as_json else sys.stdout, flush=True)

    return watch


def _pass_lines(typed: "queue.SimpleQueue[str]") -> None:
    # Unbuffered, because a thread that holds sys.stdin's lock would abort Python as it exits.
    with suppress(OSError), open(sys.stdin.fileno(), "rb", 0, closefd=False) as keys:
        for line in keys:
            if line.strip():
                typed.put(line.decode(errors="replace").strip())


def _line(now: "Telemetry") -> str:
    values = [f"{name} {value:<9.5g}" for name, value in (now.inputs | now.outputs).items()]
    set_points = [f"[{name}={value:.5g}]" for name, value in now.set_points.items()]
    late = [f"{now.overruns} overruns"] * bool(now.overruns)
    return "  ".join([f"{now.seconds:8.2f} s", *values, *set_points, *late]).rstrip()
