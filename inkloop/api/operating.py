"""`connect`, `run` and `simulate`: a rig under a board's control, in the user's units."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from inkloop.api.wiring import Target, open_target
from inkloop.codegen.files import FilePath
from inkloop.hil import ports, project
from inkloop.hil.boards import emulated_board, find_board
from inkloop.hil.connection import upload_port, upload_to
from inkloop.hil.faults import explain
from inkloop.hil.firmware import Settings
from inkloop.hil.link import Link
from inkloop.hil.loop import TETHERED, Loop, Order, Snapshot
from inkloop.hil.protocol import BAUD
from inkloop.hil.wired import SimulatedRig, wired_uno
from inkloop.model import ModelSource
from inkloop.trainer.errors import InkloopError, check_range
from inkloop.trainer.progress import Progress, Status, quiet
from inkloop.trainer.rigs.files import read_rig
from inkloop.trainer.rigs.pins import Wiring, to_units, wiring
from inkloop.trainer.signals import Signal


@dataclass(frozen=True)
class Telemetry:
    """The latest step. Counts and times start from arming."""

    armed: bool
    fault: str | None
    """range, stall, hung, host, reset or wiring."""
    problem: str | None
    """The fault in words."""
    seconds: float
    steps: int
    overruns: int
    longest_step_s: float
    inputs: dict[str, float]
    outputs: dict[str, float]
    set_points: dict[str, float]


class Connection:
    """A board that runs the app firmware."""

    def __init__(self, loop: Loop, simulation: SimulatedRig | None = None) -> None:
        self.loop, self.port = loop, loop.link.port.name
        self.simulation = simulation
        """The rig, if this connection started a simulated one."""

    def read(self) -> Telemetry:
        return self._told(self.loop.look())

    def arm(self, seconds: float | None = None, *, tethered: bool = False) -> Telemetry:
        """Start the controller afresh, clearing any fault, for so long or for good.

        If `tethered`, the outputs go safe when this connection stays silent.
        """
        steps = 0 if seconds is None else self.loop.app.steps_in(seconds)
        return self._told(self.loop.arm(Order(TETHERED * tethered, steps)))

    def disarm(self) -> Telemetry:
        return self._told(self.loop.disarm())

    def set_point(self, name: str, value: float) -> Telemetry:
        return self._told(self.loop.set_point(*self.loop.app.set_point_counts(name, value)))

    def _told(self, seen: Snapshot) -> Telemetry:
        app, state = self.loop.app, seen.state

        def named(signals: tuple[Signal, ...], counts: list[int]) -> dict[str, float]:
            return {s.name: to_units(s, n) for s, n in zip(signals, counts, strict=True)}

        return Telemetry(
            armed=state.armed,
            fault=state.fault,
            problem=explain(app, state),
            seconds=round((state.steps + state.overruns) * app.period, 6),
            steps=state.steps,
            overruns=state.overruns,
            longest_step_s=state.longest_microseconds / 1e6,
            inputs=named(app.wiring.inputs, seen.readings.tolist()),
            outputs=named(app.wiring.outputs, seen.row.applied[0].tolist()),
            set_points=named(app.set_points, seen.row.set_points[0].tolist()),
        )


@contextmanager
def connect(
    model: ModelSource,
    board: str | None = None,
    port: str | None = None,
    *,
    plant: FilePath | None = None,
    keep: bool = False,
    baud: int = BAUD,
    progress: Progress = quiet,
) -> Iterator[Connection]:
    """Flash the app onto `board`, or use what is on `port`. This does not arm it.

    Leaving the `with` block disarms it, unless it is to `keep` running and nothing was raised.
    """
    target = open_target(model, plant)
    with open_loop(target, "app", board, port, baud, progress, real_time=True) as connection:
        yield connection
        if not keep:
            connection.disarm()


def run(
    model: ModelSource,
    board: str | None = None,
    port: str | None = None,
    *,
    plant: FilePath | None = None,
    set_points: Mapping[str, float] | None = None,
    seconds: float | None = None,
    keep: bool = False,
    watch: Callable[[Connection, Telemetry], None] | None = None,
    baud: int = BAUD,
    progress: Progress = quiet,
) -> Telemetry:
    """Arm the rig, and mind it until the time is up, a fault or Ctrl-C.

    `watch` is called many times a second. With `keep`, this returns after the first step.
    """
    target = open_target(model, plant)
    app = target.application
    for name, value in (set_points or {}).items():
        app.set_point_counts(name, value)
    if seconds is not None:
        app.steps_in(seconds)
    if keep and board and not port and find_board(board).emulator:
        raise InkloopError(
            f"--keep needs a board that outlasts this command, and {board} would end with it; "
            "start one with inkloop simulate, and give its --port"
        )
    with open_loop(target, "app", board, port, baud, progress, real_time=seconds is None) as rig:
        for name, value in (set_points or {}).items():
            rig.set_point(name, value)
        now = rig.arm(seconds, tethered=not keep)
        if keep:
            while now.armed and not now.steps:  # the first step may find a sensor broken
                now = rig.read()
            return now
        with suppress(KeyboardInterrupt):
            while now.armed and not now.fault:
                latest, now = now, rig.read()
                if watch and now.armed:
                    watch(rig, now)
                if now.steps == latest.steps:
                    rig.loop.nap()
        return rig.disarm()


@contextmanager
def simulate(rig: FilePath, *, real_time: bool = False, seed: int = 0) -> Iterator[SimulatedRig]:
    """A blank sim-uno at `.port`, wired to the description's dynamics. Flash it as a real one."""
    check_range("seed", seed, 0, 2**32)
    with _simulated(wiring(read_rig(rig), str(rig)), None, real_time, seed) as simulation:
        yield simulation


@contextmanager
def open_loop(
    target: Target,
    firmware: str,
    board: str | None,
    port: str | None,
    baud: int,
    progress: Progress,
    *,
    real_time: bool = False,
) -> Iterator[Connection]:
    """An emulated board without a port gets a simulated rig. Any error disarms the board."""
    if firmware == "app" and target.model is None:
        raise InkloopError("a description has no controller; give a model from inkloop train")
    app, settings, simulation = target.application, Settings(baud), None
    with ExitStack() as stack:
        if board is None:
            port = port or ports.only_port()
        else:
            found = find_board(board)
            files = target.project(firmware, found, settings)
            port = upload_port(found, port)
            if port is None:
                _require_dynamics(app.wiring, target.folder)
            progress(Status(f"building the {firmware} firmware for {board}"))
            build = project.build(found, files)
            if port is None:
                simulation = stack.enter_context(_simulated(app.wiring, build.image, real_time))
                port = simulation.port
            else:
                port = upload_to(build, port, progress)
        loop = Loop(Link(stack.enter_context(closing(ports.Port(port, baud)))), app)
        try:
            yield Connection(loop, simulation)
        except BaseException:
            with suppress(InkloopError):
                loop.disarm()
            raise


def _require_dynamics(found: Wiring, folder: Path | None) -> None:
    if found.rig.dynamics is None:
        raise InkloopError(
            f"{found.place} has no [dynamics] to simulate; add them, or give the --port of a board"
        )
    if found.rig.dynamics.function and folder is None:
        raise InkloopError(
            "this model's plant runs your own code, which a model file may not start; "
            "name its .toml with --plant"
        )


@contextmanager
def _simulated(
    found: Wiring, image: Path | None, real_time: bool, seed: int = 0
) -> Iterator[SimulatedRig]:
    from inkloop.trainer.rigs.stepper import Stepper

    emulated_board("sim-uno").require()
    _require_dynamics(found, Path())
    found.require_every_wire()
    physics = Stepper(found.rig, found.place, seed)
    with wired_uno(found, physics, image, real_time=real_time) as simulation:
        yield simulation
