"""A rig under a board's control, in the user's units."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.base.progress import Progress, Status
from inkloop.hil.app.client import TETHERED, ArmRequest, Loop, Snapshot
from inkloop.hil.app.faults import explain
from inkloop.hil.boards import emulated_board, find_board
from inkloop.hil.boards.simulated_rig import SimulatedRig, wired_uno
from inkloop.hil.build import project
from inkloop.hil.build.agent import Settings
from inkloop.hil.build.install import upload_port, upload_to
from inkloop.hil.link import ports
from inkloop.hil.link.link import Link
from inkloop.hil.target import Target
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.rigs.pins import Wiring


@dataclass(frozen=True)
class Telemetry:
    """The latest step. Counts and times start from arming."""

    armed: bool
    fault: str | None
    """range, stall, runaway, hung, host, reset or wiring."""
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
        return self._told(self.loop.arm(ArmRequest(TETHERED * tethered, steps)))

    def disarm(self) -> Telemetry:
        return self._told(self.loop.disarm())

    def set_point(self, name: str, value: float) -> Telemetry:
        return self._told(self.loop.set_point(*self.loop.app.set_point_counts(name, value)))

    def _told(self, seen: Snapshot) -> Telemetry:
        app, state = self.loop.app, seen.state

        def named(signals: tuple[Signal, ...], counts: list[int]) -> dict[str, float]:
            return {s.name: s.to_units(n) for s, n in zip(signals, counts, strict=True)}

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
    target.announce(progress)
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
                simulation = stack.enter_context(simulated(app.wiring, build.image, real_time))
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
def simulated(
    found: Wiring, image: Path | None, real_time: bool, seed: int = 0
) -> Iterator[SimulatedRig]:
    from inkloop.trainer.rigs.stepper import Stepper

    emulated_board("sim-uno").require()
    _require_dynamics(found, Path())
    found.require_every_wire()
    physics = Stepper(found.rig, found.place, seed)
    with wired_uno(found, physics, image, real_time=real_time) as simulation:
        yield simulation
