"""The commands that drive a rig."""

import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import inkloop
from inkloop.cli.app import Json, ModelFile, Seed, command, progress, show
from inkloop.cli.hardware import Baud, Pins
from inkloop.hil.protocol import BAUD
from inkloop.hil.shell import command_line
from inkloop.trainer.errors import InkloopError, check_range
from inkloop.trainer.pairs import number, split_pairs, split_spans

if TYPE_CHECKING:
    from inkloop.api.operating import Connection, Telemetry

Board = Annotated[str | None, typer.Option(help="Build and flash first: sim-uno, uno and so on.")]
Port = Annotated[str | None, typer.Option(help="Without --board, use what is there.")]
SetPoints = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A set point.")
]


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
            set_points=_numbers(set_points or []),
            seed=seed,
            baud=baud,
            progress=report,
        )
    rig = str(plant or source)
    clock = ["--time", result.time_column] * (result.time_column != "time")
    following = command_line("identify", output, ["--plant", rig, *clock, "-o", "plant.toml"])
    checked = f"{result.mismatches:,} mismatches with Python in {result.vectors:,} steps"
    show(
        result,
        as_json,
        f"{output}: {result.steps:,} rows over {result.seconds:g} s" if result.path else None,
        _timing(result.overruns, result.longest_step_s),
        checked if result.vectors else None,
        "interrupted; the outputs are safe" if result.interrupted else None,
        f"FAILED: {result.problem}" if result.problem else None,
        f"next: {following}" if limits and result.passed and rig.endswith(".toml") else None,
    )
    if not result.passed:
        raise typer.Exit(1)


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
    as_json: Json = False,
) -> None:
    """Arm a rig and show what it does. Type NAME=VALUE to move a set point; Ctrl-C disarms."""
    check_range("every", every, 0)
    result = inkloop.run(
        model,
        board,
        port,
        plant=plant,
        set_points=_numbers(set_points or []),
        seconds=seconds,
        keep=keep,
        watch=_watcher(every, as_json),
        baud=baud,
        progress=lambda status: print(status.stage, file=sys.stderr),
    )
    ended = (
        f"disarmed after {result.seconds:g} s; {_timing(result.overruns, result.longest_step_s)}"
    )
    failure = f"FAILED: {result.problem}" if result.fault else None
    show(result, as_json, "armed, and left running" if result.armed else ended, failure)
    if result.fault:
        raise typer.Exit(1)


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
                for name, value in _numbers(typed.get().split(",")).items():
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
    aims = [f"[{name}={value:.5g}]" for name, value in now.set_points.items()]
    late = [f"{now.overruns} overruns"] * bool(now.overruns)
    return "  ".join([f"{now.seconds:8.2f} s", *values, *aims, *late]).rstrip()


def _timing(overruns: int, longest: float) -> str:
    return f"{overruns:,} overruns, and the longest step took {1000 * longest:.3g} ms"


def _numbers(pairs: list[str]) -> dict[str, float]:
    return {name: number(name, text) for name, text in split_pairs(pairs).items()}
