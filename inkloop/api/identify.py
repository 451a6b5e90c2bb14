"""`identify`: fit a plant's description to a log, and say how well it predicts."""

import os
import time as clock
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from inkloop.base.errors import InkloopError, check_range
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, quiet
from inkloop.base.replacing import FileKind, check_replaceable, write_output
from inkloop.base.seal import MARKER
from inkloop.trainer.identify import identification
from inkloop.trainer.identify.faults import repaired
from inkloop.trainer.identify.identification import Identification, Unsupported
from inkloop.trainer.identify.judging import Fits
from inkloop.trainer.identify.reading import SLOWEST, matched, read_recording
from inkloop.trainer.identify.recording import Recording
from inkloop.trainer.identify.remarks import remarks, summary
from inkloop.trainer.logs.reader import Columns, listed
from inkloop.trainer.rigs.equations import equations
from inkloop.trainer.rigs.schema import Rig
from inkloop.trainer.rigs.toml import located, read_rig
from inkloop.trainer.rigs.writing import rig_text

MAX_ACTUATORS, MAX_SENSORS = 4, 8
DESCRIPTION = FileKind("a description", f"# {MARKER}".encode(), (".toml",))


@dataclass(frozen=True)
class FitScores:
    """Fits in percent: from the commands alone, over short horizons, and a linear model's there."""

    free_pct: float
    short_pct: float
    linear_pct: float


@dataclass(frozen=True)
class SensorFit:
    name: str
    whole: FitScores
    holdout: FitScores | None
    holdout_model_pct: float | None
    """The whole log, simulated by the model that did not see the held-out rows."""


@dataclass(frozen=True)
class ActuatorFit:
    name: str
    unit: str
    delay_s: float
    dead_band: float


@dataclass(frozen=True)
class Identified:
    """Each fit is the worst sensor's. `delay_s` and `dead_band` are the largest actuator's."""

    rig: Rig = field(repr=False)
    path: Path | None
    rows: int
    unstable: bool
    """If so, `fit_pct` and `holdout_fit_pct` are over short horizons."""
    fit_pct: float
    holdout_fit_pct: float | None
    horizon_s: float
    short_fit_pct: float
    linear_fit_pct: float
    delay_s: float
    dead_band: float
    sensors: tuple[SensorFit, ...]
    actuators: tuple[ActuatorFit, ...]
    parameters: dict[str, float]
    dynamics: tuple[str, ...]
    """In words."""
    warnings: tuple[str, ...]
    cpu_seconds: float


def identify(
    log: FilePath,
    output: FilePath | None = None,
    *,
    time: str | int | None = None,
    inputs: Columns | None = None,
    outputs: Columns | None = None,
    plant: FilePath | None = None,
    check: FilePath | None = None,
    horizon: float | None = None,
    time_unit: str | None = None,
    period: float | None = None,
    progress: Progress = quiet,
) -> Identified:
    """`inputs` are the columns that drove the rig, and `outputs` those that it answered with.

    With `plant`, its description is kept and its dynamics are filled in, or the parameters of its
    equations are fitted. `check` is a second log to score on, in place of this one's last rows.
    """
    cpu = clock.process_time()
    check_range("period", period, 1e-6, 1e6)
    if time is not None and period is not None:
        raise InkloopError("--period is for a log without a clock; leave out it or --time")
    check_replaceable(output, DESCRIPTION, log, check, plant)
    base = None if plant is None else read_rig(plant)
    actuators = listed(inputs) or list(base.outputs if base else ())
    sensors = listed(outputs) or list(base.inputs if base else ())
    own = base is not None and base.dynamics is not None and base.dynamics.function is not None
    _check_counts(len(actuators), len(sensors), own)

    def read(path: FilePath) -> tuple[FilePath, Recording]:
        found = read_recording(path, period or str(time or "time"), time_unit, actuators, sensors)
        return path, matched(found, path, base, plant) if base else found

    (first, *others), warnings = repaired([read(p) for p in (log, check) if p is not None])
    second, rows = next(iter(others), None), None
    if horizon is not None:
        longest = min(first.duration, (second or first).duration) / 4
        check_range("horizon", horizon, float(f"{0.99 * first.step:.3g}"), float(f"{longest:.3g}"))
        rows = round(horizon / first.step)
    if second is not None and abs(np.log(second.step / first.step)) > np.log(SLOWEST):
        raise InkloopError(f"{check} and {log} have clocks in different units; make them agree")
    functions = equations(base, Path(plant)) if base and plant and own else None
    try:
        with threadpool_limits(1), located(plant or log):
            found = identification.identify(first, second, base, functions, rows, progress)
    except Unsupported as error:
        raise InkloopError(f"{log}: {error}") from None
    warnings += remarks(found, first, base, functions)
    result = _result(found, first, output, warnings, clock.process_time() - cpu)
    if output is not None:
        rig = _moved(found.rig, Path(plant).parent, Path(output).parent) if plant else found.rig
        heading = f"Identified from {Path(log).name}, with a fit of {result.fit_pct:.1f}%."
        key = "[inputs] are the controller's sensors, and [outputs] its actuators."
        original = Path(plant).read_text(encoding="utf-8-sig") if plant else ""
        text = rig_text(rig, MARKER, heading, *result.dynamics, key, original=original)
        write_output(output, DESCRIPTION, text)
    return result


def _check_counts(actuators: int, sensors: int, own_equations: bool) -> None:
    if not actuators or not sensors:
        raise InkloopError(
            "choose the log's columns, such as --inputs heater --outputs temperature, "
            "or give a description that names them with --plant"
        )
    if not own_equations and (actuators > MAX_ACTUATORS or sensors > MAX_SENSORS):
        raise InkloopError(
            f"identify takes up to {MAX_ACTUATORS} inputs and {MAX_SENSORS} outputs; "
            "choose fewer, or give the equations with --plant"
        )


def _moved(rig: Rig, source: Path, destination: Path) -> Rig:
    """The description names its Python files from its own folder."""
    assert rig.dynamics is not None
    changes = {}
    for key in ("function", "measure"):
        if named := getattr(rig.dynamics, key):
            file, _, name = named.rpartition(":")
            path = os.path.relpath((source / file).resolve(), destination.resolve())
            changes[key] = f"{Path(path).as_posix()}:{name}"
    return rig.model_copy(update={"dynamics": rig.dynamics.model_copy(update=changes)})


def _result(
    found: Identification, log: Recording, path: FilePath | None, warnings: list[str], cpu: float
) -> Identified:
    def scores(fits: Fits, i: int) -> FitScores:
        return FitScores(
            *(max(float(each[i]), -1e6) for each in (fits.free, fits.short, fits.linear))
        )

    def worst(fits: Fits) -> float:
        return max(float((fits.short if found.unstable else fits.free).min()), -1e6)

    rig, whole, held = found.rig, found.whole, found.held_out
    assert rig.dynamics is not None
    actuators = [ActuatorFit(n, a.unit, a.delay, a.dead_band) for n, a in rig.outputs.items()]
    return Identified(
        rig=rig,
        path=None if path is None else Path(path),
        rows=len(log),
        unstable=found.unstable,
        fit_pct=worst(whole),
        holdout_fit_pct=worst(held) if held else None,
        horizon_s=float(f"{found.horizon * log.step:.4g}"),
        short_fit_pct=float(whole.short.min()),
        linear_fit_pct=float(whole.linear.min()),
        delay_s=max(each.delay_s for each in actuators),
        dead_band=max(each.dead_band for each in actuators),
        sensors=tuple(
            SensorFit(
                name,
                scores(whole, i),
                scores(held, i) if held else None,
                max(float(held.overall[i]), -1e6) if held else None,
            )
            for i, name in enumerate(log.sensors)
        ),
        actuators=tuple(actuators),
        parameters={name: p.value for name, p in rig.dynamics.parameters.items() if p.bounds},
        dynamics=tuple(summary(rig)),
        warnings=tuple(warnings),
        cpu_seconds=cpu,
    )
