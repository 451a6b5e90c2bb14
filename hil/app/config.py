"""The app and record firmwares: what they are told about a rig, and their project."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from inkloop.base.errors import InkloopError, check_range, unknown
from inkloop.base.seal import digest
from inkloop.codegen.c.emit import headers
from inkloop.codegen.ir.ops import WIDEST
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.units import conversion, valid_counts
from inkloop.hil.app.pin_code import pin_files, render
from inkloop.hil.app.stall import StallCheck, stall_check
from inkloop.hil.boards.board import Board
from inkloop.hil.build import cache
from inkloop.hil.build.project import project_ini
from inkloop.hil.link.protocol import BAUD
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.rigs.features import tracked
from inkloop.trainer.rigs.pins import Wiring
from inkloop.trainer.rigs.schema import Rig, RigError, check_name
from inkloop.trainer.rigs.toml import located

NO_MODEL = "00000000"
PERIODS = 0.0005, 1000.0
LOG_BYTES, REPLY_BYTES, STATUS_BYTES = 768, 200, 16
CHECK_BYTES = 150
"""What the guard and the stall check may take before the log gives way to them."""
WATCH_SECONDS = 0.016


@dataclass(frozen=True)
class Sensor:
    """As `sensor_t` in firmware/app/loop.c."""

    low: int
    high: int
    encoder: bool


@dataclass(frozen=True)
class Reach:
    """What an excitation keeps to: `reach_t`."""

    low: int
    high: int
    slew: int


@dataclass(frozen=True)
class Limit:
    """On a feature, in Q15."""

    low: int
    high: int
    feature: int


@dataclass(frozen=True)
class Application:
    """A rig, its controller if it has one, and the limits that the chip holds it to."""

    wiring: Wiring
    program: Program | None
    sensors: tuple[Sensor, ...]
    reaches: tuple[Reach, ...]
    limits: dict[str, Limit]
    stall: StallCheck | None
    hang: float

    @property
    def period(self) -> float:
        """As the chip keeps it, in whole microseconds."""
        return round(self.wiring.rig.period, 6)

    @property
    def set_points(self) -> tuple[Signal, ...]:
        return self.program.set_points if self.program else ()

    @property
    def row_words(self) -> int:
        return row_words(len(self.sensors), len(self.reaches), len(self.set_points))

    def steps_in(self, seconds: float, most: int = 2**32 - 1) -> int:
        check_range("seconds", seconds, self.period, math.floor(most * self.period))
        return round(seconds / self.period)

    def set_point_counts(self, name: str, value: float) -> tuple[int, int]:
        """Its index and counts. A slip of the finger is refused, not clamped to a limit."""
        names = [signal.name for signal in self.set_points]
        if name not in names:
            raise unknown("set point", name, names or ["(there are none)"])
        signal = self.set_points[names.index(name)]
        low, high = sorted(signal.count_range)
        counts = signal.to_counts(value)
        if not low - 1 <= counts <= high + 1:
            span = f"from {signal.low:.4g} to {signal.high:.4g}"
            raise InkloopError(f"set point {name} is {value:g}; it must be {span}")
        return names.index(name), min(max(round(counts), low), high)

    @property
    def model_hash(self) -> str:
        return self.program.hash if self.program else NO_MODEL

    @property
    def hash(self) -> str:
        """Covers what the host must agree with the chip on. It is never zero, as new RAM may be.

        It digests the names of the records and of their fields. To rename one would make every
        board that is already flashed look rewired, so a test holds its value.
        """
        wiring = self.wiring
        ends = [(s.low, s.high, s.counts, s.per_count) for s in (*wiring.inputs, *wiring.outputs)]
        tables = [each.model_dump() for each in (*wiring.wires.values(), wiring.options)]
        limits = self.sensors, self.reaches, self.limits
        times = self.stall, self.hang, self.period
        whole = digest(self.model_hash, ends, tables, limits, times)
        return f"{int(whole[:8], 16) | 2**31:08x}"


def row_words(inputs: int, outputs: int, set_points: int) -> int:
    """A row of the log opens with its tick, and has each output as computed and as applied."""
    return 1 + inputs + 2 * outputs + set_points


def application(
    wiring: Wiring, program: Program | None = None, features: Sequence[Signal] = ()
) -> Application:
    """`features` are the program's."""
    rig, options = wiring.rig, wiring.options
    with located(wiring.place):
        _require_enough(wiring)
        sensors = tuple(_sensor(wiring, signal) for signal in wiring.inputs)
        limits = {name: _limit(wiring, name, features) for name in options.limits if program}
        stall = stall_check(wiring, program, features)
    hang = options.hang or min(max(2 * rig.period, 0.04), 2.0)
    reaches = tuple(_reach(wiring, signal) for signal in wiring.outputs)
    made = Application(wiring, program, sensors, reaches, limits, stall, hang)
    if 2 + STATUS_BYTES + 2 * made.row_words + 4 * len(sensors) > REPLY_BYTES:
        raise InkloopError(f"{wiring.place} has too many signals for one reply; remove some")
    return made


def application_project(
    app: Application, board: Board, folder: Path | None, *, records: bool, baud: int = BAUD
) -> dict[str, str]:
    """`folder` is where the description lies, if the user named it."""
    wiring, options = app.wiring, app.wiring.options
    if not board.arduino:
        raise InkloopError(f"{board.id} has no pins; use sim-uno or a real board")
    if folder is None and (options.source or options.libraries):
        raise InkloopError(
            "this model's pins call your own code, which a model file may not bring in; "
            "name its .toml with --plant"
        )
    stall = app.stall
    gauges = stall.gauges if stall else {}
    values = {
        "records": records,
        "guarded": app.program is not None and options.guard,
        "controlled": app.program is not None,
        "autostart": options.autostart and not records,
        "model_hash": app.model_hash,
        "hash": app.hash,
        "baud": baud,
        "period": round(app.period * 1e6),
        "silence": round(options.silence * 1e6),
        "stall_steps": stall.steps if stall else 0,
        "watches_features": bool(app.limits) or len(gauges) > len(app.sensors),
        "gauges": _table(gauges, gauges.values()),
        "hang_watches": math.ceil(app.hang / WATCH_SECONDS),
        "log_bytes": _log_bytes(app),
        "reply_bytes": REPLY_BYTES,
        "timer": options.timer,
        "set_points": [conversion(signal).rest for signal in app.set_points],
        "limits": _table(app.limits, app.limits.values()),
        "sensors": _table(wiring.rig.inputs, app.sensors),
        "actuators": _table(wiring.rig.outputs, stall.actuators) if stall else [],
        "reaches": _table(wiring.rig.outputs, app.reaches),
    }
    sources = cache.sources("app") | {"frame.h": cache.sources("agent")["frame.h"]}
    sources["rig.h"] = render("rig.h.j2", values)
    model = headers(app.program, "model") if app.program else {}
    return {
        "platformio.ini": project_ini(board, libraries=options.libraries),
        **{f"include/{name}": text for name, text in model.items()},
        **{f"src/{name}": text for name, text in sources.items()},
        **pin_files(wiring, folder, inputs=True),
    }


def _log_bytes(app: Application) -> int:
    checks = sum(2 * len(watch.slots) for watch in app.program.guard) if app.program else 0
    checks += app.stall.ram_bytes if app.stall else 0
    return max(LOG_BYTES - max(checks - CHECK_BYTES, 0), LOG_BYTES // 3)


def _table(names: Iterable[str], rows: Iterable[Any]) -> list[tuple[str, dict[str, int]]]:
    return list(zip(names, map(asdict, rows), strict=True))


def _require_enough(wiring: Wiring) -> None:
    rig = wiring.rig
    wiring.require_every_wire()
    for name, sensor in rig.inputs.items():
        if sensor.valid is None and not _turns_for_ever(rig, name):
            cause = "is missing; give the readings outside which the outputs must go safe"
            raise RigError(cause, "inputs", name, "valid")
    if not PERIODS[0] <= rig.period <= PERIODS[1]:
        raise RigError(f"must be from {PERIODS[0]:g} to {PERIODS[1]:g} s on a board", "period")


def _turns_for_ever(rig: Rig, name: str) -> bool:
    """Whether it wraps, or is an encoder whose position is asked for nothing, as on a conveyor."""
    sensor = rig.inputs[name]
    return sensor.wraps or bool(sensor.per_count and name not in {*tracked(rig), *rig.set_points})


def _sensor(wiring: Wiring, signal: Signal) -> Sensor:
    """The goal's limits narrow what is valid."""
    valid = (not signal.spins and signal.valid) or (-math.inf, math.inf)
    limit = wiring.rig.goal.limits.get(signal.name, valid)
    span = max(valid[0], limit[0]), min(valid[1], limit[1])
    if signal.per_count and min(-span[0], span[1]) > WIDEST * abs(signal.per_count):
        return Sensor(-WIDEST - 1, WIDEST, True)  # Its position may wrap round.
    if span[0] >= span[1]:
        raise RigError("must overlap the input's valid range", "goal", "limits", signal.name)
    return Sensor(*valid_counts(signal.model_copy(update={"valid": span})), bool(signal.per_count))


def _limit(wiring: Wiring, name: str, features: Sequence[Signal]) -> Limit:
    place, names = ("firmware", "limits"), [feature.name for feature in features]
    if name in wiring.rig.inputs:
        raise RigError("is an input; give it a valid range instead", *place, name)
    check_name("feature", name, names, *place)
    feature = features[names.index(name)]
    low, high = ((end - feature.centre) / feature.half_width for end in wiring.options.limits[name])
    if not -0.999 < low < high < 0.999:
        cause = f"must lie inside [{feature.low:g}, {feature.high:g}], where the feature is clamped"
        raise RigError(f"{cause}, with the lower bound first", *place, name)
    return Limit(round(low * 2**15), round(high * 2**15), names.index(name))


def _reach(wiring: Wiring, signal: Signal) -> Reach:
    rig, scale = wiring.rig, conversion(signal)
    slew = (rig.outputs[signal.name].slew or math.inf) * rig.period / abs(signal.resolution)
    return Reach(scale.low, scale.high, max(1, int(256 * min(slew, 2**16))))
