"""Train one loop, and judge the result."""

import ctypes
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from loops_judge import EPISODES, LOAD_STEPS, failure, failures, scenario
from loops_plant import Loop, description, worn
from loops_rival import rival
from loops_sim import PID, Simulator, compiled

import inkloop


@dataclass(frozen=True)
class Training:
    goal_met: bool = False
    cpu_seconds: float | None = None
    worst_cycles: int | None = None
    refusal: str = ""
    crash: str = ""


@dataclass(frozen=True)
class Score:
    """One controller on the scenario. A failure is empty if the loop settles."""

    set_point_iae: float
    load_iae: float
    failure: str
    worn_failure: str

    @property
    def iae(self) -> float:
        return self.set_point_iae + self.load_iae


@dataclass(frozen=True)
class Race:
    name: str
    kind: str
    pid: Score
    pid_peak: float
    training: Training = field(default_factory=Training)
    ours: Score | None = None
    ratio: float | None = None


@dataclass(frozen=True)
class Audit:
    name: str
    kind: str
    impossible: str
    training: Training
    success_rate: float | None = None
    failures: dict[str, int] = field(default_factory=dict)


def rival_alone(loop: Loop) -> Race:
    tuned = rival(loop)
    return Race(loop.name, loop.kind, score(loop, tuned.pid), tuned.peak)


def race(loop: Loop, seed: int, keep: Path | None) -> Race:
    training, program = _train(loop, seed, keep)
    result = replace(rival_alone(loop), training=training)
    if program is None:
        return result
    ours = score(loop, program)
    return replace(result, ours=ours, ratio=ours.iae / result.pid.iae)


def audit(loop: Loop, seed: int, keep: Path | None) -> Audit:
    training, program = _train(loop, seed, keep)
    result = Audit(loop.name, loop.kind, loop.impossible, training)
    if program is None:
        return result
    found = failures(loop, program, seed)
    return replace(result, success_rate=(EPISODES - found.total()) / EPISODES, failures=dict(found))


def score(loop: Loop, controller: PID | ctypes.CDLL) -> Score:
    new, old = (Simulator(each, scenario(loop)).run(controller) for each in (loop, worn(loop)))
    parts = (float(new.iae[holds].sum()) for holds in (~LOAD_STEPS, LOAD_STEPS))
    return Score(*parts, failure(loop, new), failure(loop, old))


def _train(loop: Loop, seed: int, keep: Path | None) -> tuple[Training, ctypes.CDLL | None]:
    with tempfile.TemporaryDirectory() as scratch:
        path = (keep or Path(scratch)) / f"{loop.name}.toml"
        path.write_text(description(loop), encoding="utf-8")
        output = path.with_suffix(".json")
        output.unlink(missing_ok=True)
        try:
            trained = inkloop.train(path, output if keep else None, seed=seed, workers=1)
            program = compiled(trained.model)
        except inkloop.InkloopError as error:
            return Training(refusal=str(error).replace(str(path), path.name)), None
        except Exception as error:  # A crash is a result, and the other loops still run.
            return Training(crash=repr(error)), None
    return Training(bool(trained.goal_met), trained.cpu_seconds, trained.worst_cycles), program
