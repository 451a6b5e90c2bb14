"""A model on a board: what `hil` and the pytest fixture both work with."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from inkloop.base.errors import CheckFailed, InkloopError, check_range, unknown
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, Status, quiet
from inkloop.base.replacing import check_replaceable
from inkloop.base.seeds import EVAL_SEED
from inkloop.base.shell import command_line
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.model import Model, ModelSource, read_model
from inkloop.codegen.model_plant import PlantSource, plant_for, plant_if_known
from inkloop.hil.boards import DEFAULT, find_board
from inkloop.hil.build import project
from inkloop.hil.build.agent import Settings, controller_bytes
from inkloop.hil.build.elf import Contents, read_contents
from inkloop.hil.build.install import install, upload_port
from inkloop.hil.checks import checks
from inkloop.hil.checks.checks import VECTORS, Plan, Result
from inkloop.hil.checks.closed_loop import Episode, at_every_step, drive
from inkloop.hil.checks.device import Device, open_device
from inkloop.hil.checks.golden import (
    GOLDEN,
    MOST_EPISODES,
    compare_golden,
    read_golden,
    write_golden,
)
from inkloop.hil.link.protocol import BAUD, CLOCK_OVERFLOW, GUARD, POLICY, STEP
from inkloop.hil.target import description_of, open_target
from inkloop.trainer.evaluation.score import Score, score_of
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import Trace

MOST_VECTORS, MOST_SWEEP = 1_000_000, 100_000_000
GOLDEN_STEPS = 20_000
"""The most of a described plant's episode that a golden trace keeps."""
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

    @property
    def worst_guard_cycles(self) -> int | None:
        return self._worst(GUARD)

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
        return [self._repeatable(r, _options(r.name, plan)) for r in results]

    def score(
        self, episodes: int = 5, seed: int = EVAL_SEED, plant: PlantSource | None = None
    ) -> Score:
        """The closed-loop score with the chip in control, on the starts that `eval` uses."""
        traced, _ = self._drive(episodes, seed, plant)
        return score_of(plant_for(self.model, plant), traced.outcomes)

    def record(
        self,
        path: FilePath,
        episodes: int = 1,
        seed: int = EVAL_SEED,
        plant: PlantSource | None = None,
    ) -> None:
        """Keep closed-loop episodes as a golden trace, unless the chip got them wrong."""
        check_replaceable(path, GOLDEN)
        recorded = self._drive(episodes, seed, plant, GOLDEN_STEPS)[1]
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
        self, episodes: int, seed: int, plant: PlantSource | None, most: int | None = None
    ) -> tuple[Trace, list[Episode]]:
        check_range("episodes", episodes, 1, MOST_EPISODES)
        found, reference = (
            at_every_step(plant_for(self.model, plant)),
            Reference(self.model.program),
        )
        horizon = min(found.horizon, most) if most and found.problem else None
        return drive(self.device, reference, found, range(seed, seed + episodes), horizon)

    def _repeatable(self, result: Result, options: Sequence[str]) -> Result:
        if result.failure is None:
            return result
        command = command_line("hil", self.name, [*self.where, *options])
        return replace(result, failure=f"{result.failure}\nrepeat it with: {command}")


def _options(check: str, plan: Plan) -> list[str]:
    options = ["--check", check, "--seed", str(plan.seed)]
    for name in ("vectors", "sweep", "episodes"):
        if getattr(plan, name) != getattr(Plan, name):
            options += [f"--{name}", str(getattr(plan, name))]
    return options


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
    if names and "closed-loop" not in names and plant is None:
        return Plan(seed, vectors, sweep, episodes)
    found = plant_for(model, plant) if "closed-loop" in names else plant_if_known(model, plant)
    return Plan(seed, vectors, sweep, episodes, found)


def model_name(model: ModelSource) -> str:
    return "MODEL" if isinstance(model, Model) else str(model)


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
    where = ["--baud", str(baud)] * (baud != BAUD)
    if floats is not None:
        where.append("--float" if floats else "--no-float")
    if plant is not None:  # its pins are the ones that the agent holds safe
        where += ["--plant", plant.name if isinstance(plant, Plant) else str(plant)]
    settings, build = Settings(baud, floats), None
    with ExitStack() as stack:
        if board or not port:
            target = find_board(board or DEFAULT)
            board, port = target.id, upload_port(target, port)
            progress(Status(f"building for {board}"))
            files = open_target(model, description_of(plant)).project("agent", target, settings)
            where += ["--board", board, *(["--port", port] if port else [])]
            target.require()
            with ThreadPoolExecutor(1) as meanwhile:
                meanwhile.submit(Reference, stored.program)  # numba loads while the tools run
                build = project.build(target, files)
                port = stack.enter_context(install(build, port, progress))
        else:
            where += ["--port", port]
        device = stack.enter_context(open_device(port, baud))
        _require_model(device, stored, name)
        yield Session(stored, name, board, device, build, tuple(where))


def _require_model(device: Device, model: Model, name: str) -> None:
    found, program, port = device.identity, model.program, device.link.port.name
    if found.hash != model.hash:
        raise CheckFailed(
            f"{port} runs model {found.hash}, not {name} ({model.hash}); run inkloop flash"
        )
    widths = len(program.inputs), len(program.outputs), program.features, program.actions
    if (found.inputs, found.outputs, found.features, found.actions) != widths:
        raise CheckFailed(f"{port} has the hash of {name} but other signals; run inkloop flash")
