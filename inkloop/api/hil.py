"""`hil`: proving that a chip computes what Python does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from inkloop.base.errors import CheckFailed, InkloopError, check_range
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, quiet
from inkloop.base.replacing import check_replaceable, write_output
from inkloop.base.seeds import EVAL_SEED
from inkloop.codegen.model import ModelSource, read_model
from inkloop.codegen.model_plant import PlantSource, plant_for
from inkloop.hil.checks.checks import VECTORS, Result
from inkloop.hil.checks.golden import GOLDEN, read_golden
from inkloop.hil.checks.junit import JUNIT, junit_xml
from inkloop.hil.link.protocol import BAUD
from inkloop.hil.session import Session, make_plan, model_name, open_session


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
    worst_guard_cycles: int | None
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
    check_replaceable(junit, JUNIT)
    if junit and record and Path(junit).resolve() == Path(record).resolve():
        raise InkloopError(f"--junit and --record both name {junit}; give each its own file")
    with _reported(junit, f"inkloop hil {model_name(model)}") as results:
        stored = read_model(model)
        plan = make_plan(
            stored, checks, plant=plant, seed=seed, vectors=vectors, sweep=sweep, episodes=episodes
        )
        check_replaceable(record, GOLDEN)
        check_range("tolerance", tolerance, 0, 65_535)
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
            loop = (episodes, EVAL_SEED + seed, plan.plant)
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
                worst_guard_cycles=session.worst_guard_cycles,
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
            write_output(path, JUNIT, junit_xml(suite, results, problem))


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
