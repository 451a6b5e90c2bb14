"""`hil`, `flash` and `emulate`: a model on a board."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from inkloop.api.plants import PlantSource, plant_for
from inkloop.api.sessions import Session, make_plan, model_name, open_session, upload_port
from inkloop.api.wiring import open_target
from inkloop.codegen.files import FilePath, check_destination, write_files
from inkloop.hil import project
from inkloop.hil.application import NO_MODEL
from inkloop.hil.boards import DEFAULT, emulated_board, find_board
from inkloop.hil.checks import FIRST_EPISODE, VECTORS, Result
from inkloop.hil.connection import Running, start_emulator, upload_to
from inkloop.hil.elf import read_contents
from inkloop.hil.firmware import Settings, controller_bytes
from inkloop.hil.golden import read_golden
from inkloop.hil.junit import junit as junit_xml
from inkloop.hil.link import identify
from inkloop.hil.protocol import BAUD
from inkloop.model import ModelSource, read_model
from inkloop.trainer.errors import CheckFailed, InkloopError, check_range
from inkloop.trainer.progress import Progress, Status, quiet


@dataclass(frozen=True)
class Verified:
    passed: bool
    board: str | None
    port: str
    hash: str
    vectors: int
    mismatches: int
    flash_bytes: int | None
    """The controller's code and tables; None if the firmware was not built by this run."""
    ram_bytes: int
    worst_cycles: int | None
    """The longest `step`, call included, in `cycle_unit`."""
    worst_policy_cycles: int | None
    cycle_unit: str | None
    return_mean: float | None
    """With the chip in control; measured only for `min_return`."""
    retries: int
    resets: int
    checks: tuple[Result, ...]


def hil(
    model: ModelSource,
    board: str | None = None,
    port: str | None = None,
    *,
    plant: PlantSource | None = None,
    checks: Sequence[str] = (),
    seed: int = 0,
    vectors: int = VECTORS,
    sweep: int | None = None,
    episodes: int = 1,
    golden: FilePath | None = None,
    tolerance: int = 0,
    record: FilePath | None = None,
    max_cycles: int | None = None,
    max_flash: int | None = None,
    min_return: float | None = None,
    junit: FilePath | None = None,
    baud: int = BAUD,
    floats: bool | None = None,
    progress: Progress = quiet,
) -> Verified:
    """Compare a chip with the reference. `board` is built and flashed; `port` alone is not.

    A mismatch or a missed budget gives `passed=False`. A board that holds another model raises
    CheckFailed, and one that cannot be reached raises InkloopError.
    """
    check_destination(junit)
    with _reported(junit, f"inkloop hil {model_name(model)}") as results:
        stored = read_model(model)
        plan = make_plan(
            stored, checks, plant=plant, seed=seed, vectors=vectors, sweep=sweep, episodes=episodes
        )
        check_destination(record)
        check_range("tolerance", tolerance, 0)
        if record is not None or min_return is not None:
            plant_for(stored, plan.plant)
        if golden is not None:
            read_golden(Path(golden), stored.program)

        floats = "step-float" in checks or floats
        with open_session(
            model, board, port, plant=plant, baud=baud, floats=floats, progress=progress
        ) as session:
            results += session.check(plan, checks, progress)
            if golden is not None:
                results.append(session.replay(golden, tolerance))
            loop = (episodes, FIRST_EPISODE + seed, plan.plant)
            score = None if min_return is None else session.score(*loop).return_mean
            results += _budgets(session, max_cycles, max_flash, min_return, score)
            passed = all(result.failure is None for result in results)
            if record is not None and passed:
                session.record(record, *loop)
            link = session.device.link
            return Verified(
                passed=passed,
                board=session.board,
                port=link.port.name,
                hash=stored.hash,
                vectors=sum(result.vectors for result in results),
                mismatches=sum(result.mismatches for result in results),
                flash_bytes=session.flash_bytes,
                ram_bytes=session.ram_bytes,
                worst_cycles=session.worst_cycles,
                worst_policy_cycles=session.worst_policy_cycles,
                cycle_unit=link.identity.clock,
                return_mean=score,
                retries=link.retries,
                resets=link.resets,
                checks=tuple(results),
            )


@contextmanager
def _reported(path: FilePath | None, suite: str) -> Iterator[list[Result]]:
    """The report is written even after an error, so that CI never shows an earlier run's pass."""
    results: list[Result] = []
    problem: str | None = "the run was interrupted"
    try:
        yield results
        problem = None
    except CheckFailed as error:
        results.append(Result("model", 0, 0, None, str(error)))
        problem = None
        raise
    except InkloopError as error:
        problem = str(error)
        raise
    finally:
        if path is not None:
            write_files({Path(path): junit_xml(suite, results, problem)})


def _budgets(
    session: Session,
    max_cycles: int | None,
    max_flash: int | None,
    min_return: float | None,
    score: float | None,
) -> Iterator[Result]:
    def held(name: str, kept: bool, failure: str) -> Result:
        return Result(f"{name}-budget", 0, 0, None, None if kept else failure)

    if max_cycles is not None:
        used, unit = session.measured("worst_cycles"), session.device.identity.clock
        yield held(
            "cycle", used <= max_cycles, f"a step takes {used:,} {unit}, over {max_cycles:,}"
        )
    if max_flash is not None:
        used = session.measured("flash_bytes")
        yield held("flash", used <= max_flash, f"it takes {used:,} bytes, over {max_flash:,}")
    if min_return is not None and score is not None:
        yield held(
            "return", score >= min_return, f"the return is {score:.5g}, under {min_return:g}"
        )


@dataclass(frozen=True)
class Flashed:
    board: str
    port: str | None
    """Where the board answers now; None if the firmware was only built."""
    firmware: str
    hash: str
    project: Path
    flash_bytes: int | None
    """The controller's code and tables; None unless in the agent, which keeps them apart."""


def flash(
    model: ModelSource,
    board: str,
    port: str | None = None,
    *,
    firmware: str = "agent",
    plant: FilePath | None = None,
    output: FilePath | None = None,
    upload: bool = True,
    baud: int = BAUD,
    floats: bool | None = None,
    progress: Progress = quiet,
) -> Flashed:
    """Write a PlatformIO project, into `output` or else the cache; build it and upload it.

    Without `port`, the only USB serial port is used. An emulated board is then only built for.
    The pins are those of `plant`, or else the model's. For `record`, a description can be `model`.
    """
    source, target = open_target(model, plant), find_board(board)
    files = source.project(firmware, target, Settings(baud, floats))
    hash = source.model.hash if source.model else NO_MODEL
    port = upload_port(target, port) if upload else None
    progress(Status(f"building for {board}"))
    build = project.build(target, files, None if output is None else Path(output))
    if port:
        port = upload_to(build, port, progress)
        found = identify(port, baud)
        if (found.firmware, found.hash) != (firmware, hash):
            raise InkloopError(
                f"{port} still runs the {found.firmware} of model {found.hash}, so the upload "
                "went to another board; unplug the others and try again"
            )
    size = controller_bytes(read_contents(build.elf), in_ram=False) if firmware == "agent" else None
    return Flashed(board, port, firmware, hash, build.folder, size)


@contextmanager
def emulate(
    model: ModelSource, board: str = DEFAULT, *, progress: Progress = quiet
) -> Iterator[Running]:
    """An emulated board with the agent on it, for the length of a `with` block.

    It serves one client after another at `.port`, and resets for each as an Uno does.
    """
    source, target = open_target(model), emulated_board(board)
    progress(Status(f"building for {board}"))
    build = project.build(target, source.project("agent", target))
    with start_emulator(build, upload=False) as running:
        yield running
