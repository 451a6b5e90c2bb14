"""A model on a board: what `hil` and the pytest fixture both work with."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from inkloop.api.plants import PlantSource, plant_for, plant_if_known
from inkloop.api.wiring import description_of, open_target
from inkloop.codegen.files import FilePath
from inkloop.codegen.reference import Reference
from inkloop.hil import checks, ports, project
from inkloop.hil.boards import DEFAULT, find_board
from inkloop.hil.boards.board import Board
from inkloop.hil.checks import FIRST_EPISODE, VECTORS, Plan, Result
from inkloop.hil.closed_loop import Episode, drive
from inkloop.hil.connection import install
from inkloop.hil.device import Device, open_device
from inkloop.hil.elf import Contents, read_contents
from inkloop.hil.firmware import Settings, controller_bytes
from inkloop.hil.golden import compare_golden, read_golden, write_golden
from inkloop.hil.protocol import BAUD, CLOCK_OVERFLOW, POLICY, STEP
from inkloop.model import Model, ModelSource, read_model
from inkloop.trainer.errors import CheckFailed, InkloopError, check_range, unknown
from inkloop.trainer.progress import Progress, Status, quiet
from inkloop.trainer.rollout import Trace
from inkloop.trainer.score import Score, score_of

MOST_VECTORS, MOST_SWEEP, MOST_EPISODES = 1_000_000, 100_000_000, 1_000
_UNMEASURED = {
    "worst_cycles": "no step was timed: the board has no cycle counter, a step outran it, or no "
    "step check ran; hold that budget on an emulated board",
    "flash_bytes": "flash is measured only on firmware that this run builds; name the board too",
}


@dataclass(frozen=True)
class Session:
    model: Model
    name: str
    """The model's file."""
    board: str | None
    """None if the port was tested as it was found."""
    device: Device
    build: project.Build | None
    where: tuple[str, ...]
    """The options that reach this board again."""

    @cached_property
    def image(self) -> Contents | None:
        """The whole firmware, if it was built here."""
        return read_contents(self.build.elf) if self.build else None

    @property
    def flash_bytes(self) -> int | None:
        """The controller's code and tables."""
        return controller_bytes(self.image, in_ram=False) if self.image else None

    @property
    def ram_bytes(self) -> int:
        """The controller's state, and its static data if it has any."""
        static = controller_bytes(self.image, in_ram=True) if self.image else 0
        return self.device.identity.state_bytes + static

    @property
    def worst_cycles(self) -> int | None:
        """The longest `step` so far, in `device.identity.clock`; None if it cannot be counted."""
        return self._worst(STEP)

    @property
    def worst_policy_cycles(self) -> int | None:
        return self._worst(POLICY)

    def measured(self, figure: Literal["worst_cycles", "flash_bytes"]) -> int:
        """For a budget, which must not pass for want of a figure."""
        value: int | None = getattr(self, figure)
        if value is None:
            raise InkloopError(_UNMEASURED[figure])
        return value

    def _worst(self, operation: int) -> int | None:
        ticks = self.device.worst_ticks[operation]
        return ticks if 0 < ticks < CLOCK_OVERFLOW else None

    def check(
        self, plan: Plan, names: Sequence[str] = (), progress: Progress = quiet
    ) -> list[Result]:
        """Each failure ends with the command that repeats it."""
        results = checks.run_checks(self.device, self.model.program, plan, names, progress)
        return [self._repeatable(r, self._options(r.name, plan)) for r in results]

    def score(
        self, episodes: int = 5, seed: int = FIRST_EPISODE, plant: PlantSource | None = None
    ) -> Score:
        """The closed-loop score with the chip in control, on the starts that `eval` uses."""
        traced, _ = self._drive(episodes, seed, plant)
        return score_of(plant_for(self.model, plant), traced.outcomes)

    def record(
        self,
        path: FilePath,
        episodes: int = 1,
        seed: int = FIRST_EPISODE,
        plant: PlantSource | None = None,
    ) -> None:
        """Keep closed-loop episodes as a golden trace, unless the chip got them wrong."""
        recorded = self._drive(episodes, seed, plant)[1]
        tally = checks.compare_episodes(self.device, Reference(self.model.program), recorded)
        if tally.mismatches:
            raise CheckFailed(f"{path} was not written: {tally.first}")
        write_golden(Path(path), self.model.program, recorded)

    def replay(self, path: FilePath, tolerance: int = 0) -> Result:
        """Give the chip a golden trace's inputs, and compare its outputs with the trace's."""
        episodes = read_golden(Path(path), self.model.program)
        result = checks.judged("golden", lambda: compare_golden(self.device, episodes, tolerance))
        return self._repeatable(result, ["--golden", str(path), "--tolerance", str(tolerance)])

    def _drive(
        self, episodes: int, seed: int, plant: PlantSource | None
    ) -> tuple[Trace, list[Episode]]:
        check_range("episodes", episodes, 1, MOST_EPISODES)
        found, reference = plant_for(self.model, plant), Reference(self.model.program)
        return drive(self.device, reference, found, range(seed, seed + episodes))

    def _options(self, check: str, plan: Plan) -> list[str]:
        changed = [
            name
            for name in ("vectors", "sweep", "episodes")
            if getattr(plan, name) != getattr(Plan, name)
        ]
        options = [part for name in changed for part in (f"--{name}", str(getattr(plan, name)))]
        if check == "closed-loop" and plan.plant:
            options += ["--plant", plan.plant.name]
        return ["--check", check, "--seed", str(plan.seed), *options]

    def _repeatable(self, result: Result, options: Sequence[str]) -> Result:
        if result.failure is None:
            return result
        command = shlex.join(["inkloop", "hil", self.name, *self.where, *options])
        return replace(result, failure=f"{result.failure}\nrepeat it with: {command}")


def make_plan(
    model: Model,
    names: Sequence[str] = (),
    *,
    plant: PlantSource | None = None,
    seed: int = 0,
    vectors: int = VECTORS,
    sweep: int | None = None,
    episodes: int = 1,
) -> Plan:
    for name in names:
        if name not in checks.CHECKS:
            raise unknown("check", name, checks.CHECKS)
    check_range("seed", seed, 0, 2**32)
    check_range("vectors", vectors, 1, MOST_VECTORS)
    check_range("sweep", sweep, int(any("sweep" in name for name in names)), MOST_SWEEP)
    check_range("episodes", episodes, 1, MOST_EPISODES)
    found = plant_for(model, plant) if "closed-loop" in names else plant_if_known(model, plant)
    return Plan(seed, vectors, sweep, episodes, found)


def model_name(model: ModelSource) -> str:
    return "MODEL" if isinstance(model, Model) else str(model)


def upload_port(board: Board, port: str | None) -> str | None:
    """Where the board's firmware goes; None for an emulator that is yet to be started."""
    if board.emulator is None:
        return port or ports.only_port()
    if port and not board.emulator.bootloader:
        raise InkloopError(
            f"{board.id} takes no uploads; leave out --port to start one, "
            "or --board to test the one that is running"
        )
    return port


@contextmanager
def open_session(
    model: ModelSource,
    board: str | None = None,
    port: str | None = None,
    *,
    plant: PlantSource | None = None,
    baud: int = BAUD,
    floats: bool | None = None,
    progress: Progress = quiet,
) -> Iterator[Session]:
    """Build and flash `board`; with `port` alone, use what is there; with neither, sim-m0."""
    stored, name = read_model(model), model_name(model)
    where = ["--baud", str(baud)] * (baud != BAUD) + ["--float"] * bool(floats)
    settings, build = Settings(baud, floats), None
    with ExitStack() as stack:
        if board or not port:
            target = find_board(board or DEFAULT)
            board, port = target.id, upload_port(target, port)
            progress(Status(f"building for {board}"))
            source = open_target(model, description_of(plant))
            build = project.build(target, source.project("agent", target, settings))
            where += ["--board", board, *(["--port", port] if port else [])]
            port = stack.enter_context(install(build, port, progress))
        else:
            where += ["--port", port]
        device = stack.enter_context(open_device(port, baud))
        if device.identity.hash != stored.hash:
            raise CheckFailed(
                f"{port} runs model {device.identity.hash}, not {name} ({stored.hash}); "
                "run inkloop flash"
            )
        yield Session(stored, name, board, device, build, tuple(where))
