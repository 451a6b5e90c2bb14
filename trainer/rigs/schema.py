"""The tables of a plant's .toml file. docs/plants.md explains every key.

Inputs and outputs are the controller's: an input is a sensor, and an output is an actuator.
"""

import struct
from collections.abc import Iterable
from typing import Annotated, Any, Self, TypeAlias

from pydantic import ConfigDict, Field, field_validator, model_validator

from inkloop.base.errors import unknown
from inkloop.base.records import Many, Record
from inkloop.trainer.controller.chain import Drive, FeatureKind, check_drive
from inkloop.trainer.controller.signals import MAX_INPUTS, MAX_OUTPUTS, Signal

MAX_STATES, MAX_PATHS, MAX_PARAMETERS, MAX_SUBSTEPS = 32, 64, 256, 1000
ANY_SIGNAL = "*"
MAX_DELAY = 1_000_000
"""In periods."""

Number: TypeAlias = Annotated[float, Field(strict=True, gt=-1e30, lt=1e30)]
Size: TypeAlias = Annotated[Number, Field(ge=0)]
Positive: TypeAlias = Annotated[Number, Field(gt=0)]
Share: TypeAlias = Annotated[Number, Field(ge=0, le=0.9)]
Span: TypeAlias = tuple[Number, Number]
Polynomial: TypeAlias = Annotated[Many[Number], Field(min_length=1, max_length=MAX_STATES + 1)]
Rows: TypeAlias = Many[Annotated[Many[Number], Field(max_length=MAX_STATES)]]


class RigError(ValueError):
    """A problem that one table finds with another. `place` is the other's keys."""

    def __init__(self, cause: object, *place: str | int) -> None:
        super().__init__(str(cause))
        self.place = place


class Section(Record):
    """Refuses a key that it does not know, and suggests the nearest."""

    model_config = ConfigDict(populate_by_name=True)

    @model_validator(mode="before")
    @classmethod
    def _keys(cls, given: Any) -> Any:
        keys = [field.serialization_alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in keys and key not in cls.model_fields:
                raise ValueError(str(unknown("key", key, keys)))
        return given

    @field_validator("range", "valid", "bounds", check_fields=False)
    @classmethod
    def _ordered(cls, span: Span | None) -> Span | None:
        if span and span[0] >= span[1]:
            raise ValueError(f"is [{span[0]:g}, {span[1]:g}]; put the lower bound first")
        return span


class Sensor(Section):
    """`[inputs.NAME]`. Times are in seconds, and the rest in the sensor's unit."""

    unit: str = ""
    range: Span
    counts: tuple[int, int] | None = None
    valid: Span | None = None
    wraps: bool = False
    per_count: Number | None = None
    home: Number = 0.0
    """An encoder's position when the controller starts."""
    rest: Number = 0.0
    """With linear dynamics, what it reads while every output is at its own `rest`."""
    noise: Size = 0.0
    """A standard deviation."""
    bias: Size = 0.0
    """The most that it is off by, for a whole episode."""
    resolution: Size = 0.0
    """If coarser than one count."""
    delay: Size = 0.0
    lag: Size = 0.0

    def signal(self, name: str) -> Signal:
        shared = self.model_dump(include={"unit", "counts", "valid", "wraps", "per_count", "home"})
        signal = Signal(name=name, low=self.range[0], high=self.range[1], **shared)
        origin = struct.unpack("f", struct.pack("f", signal.centre))[0]
        # Readings are converted from their safe value, which float32 must then hold exactly.
        exact = signal.coarse and signal.low <= origin <= signal.high
        return signal.model_copy(update={"safe_at": origin}) if exact else signal

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.signal("input")
        return self


class Actuator(Section):
    """`[outputs.NAME]`. A command passes the dead band, the lag and the delay, in that order."""

    unit: str = ""
    range: Span
    counts: tuple[int, int] | None = None
    discrete: bool = False
    safe: Number | None = None
    slew: Positive | None = None
    rest: Number = 0.0
    """Linear dynamics are driven by what is left after the dead band, less this."""
    dead_band: Size = 0.0
    """The half-width about zero. A command u acts as sign(u)·max(|u| - dead_band, 0)."""
    compensate: bool = True
    """Whether the controller skips the dead band."""
    delay: Size = 0.0
    lag: Size = 0.0
    friction: Size = 0.0
    """The drive that dry friction takes, against the speed that `against` names."""
    against: str | None = None
    load: Size | None = None
    """The largest load step, as the drive that would cancel it. By default 5% of the range."""

    def signal(self, name: str) -> Signal:
        shared = self.model_dump(include={"unit", "counts", "discrete"})
        return Signal(name=name, low=self.range[0], high=self.range[1], safe_at=self.safe, **shared)

    @property
    def drive(self) -> Drive:
        skipped = self.compensate and not self.discrete
        return Drive(dead_band=self.dead_band if skipped else 0.0, slew=self.slew)

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_drive(self.signal("this output"), self.drive)
        if self.friction and not self.against:
            raise ValueError('friction opposes a speed; name it, as in against = "speed"')
        return self


class SetPoint(Section):
    """`[set_points.NAME]`, for the input or feature of that name."""

    range: Span
    """Training draws from this, and the controller clamps to it."""
    initial: Number | None = None
    """By default zero, or the nearest to it in range."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.initial is not None and not self.range[0] <= self.initial <= self.range[1]:
            raise ValueError(f"initial is {self.initial:g}; choose a value within the range")
        return self


class FeatureSpec(Section):
    """`[features.NAME]`. A range or a filter that is left out follows from the goal."""

    kind: FeatureKind = "value"
    of: str | None = None
    """By default, the input with the feature's own name."""
    unit: str | None = None
    range: Span | None = None
    filter: Size | None = None
    gyro: str | None = None
    scale: Number = 1.0
    output: str | None = None
    band: Positive | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, kind in (("gyro", "complementary"), ("output", "integral"), ("band", "integral")):
            if getattr(self, key) is not None and self.kind != kind:
                raise ValueError(f'{key} belongs to kind = "{kind}"; remove it')
        if self.scale != 1 and self.kind != "complementary":
            raise ValueError('scale belongs to kind = "complementary"; remove it')
        if self.filter and self.kind == "integral":
            raise ValueError("an integral has no filter; remove it")
        return self


class Goal(Section):
    """`[goal]`. It may name inputs, states, and features that are the rate of an input."""

    track: dict[str, Positive] = Field(default_factory=dict)
    """What should follow its set point, or stay at zero, with weights. By default, whatever has
    a set point. A name, or a list of names, gives each a weight of one."""
    target: dict[str, Number] = Field(default_factory=dict)
    """Constants to reach. Each is tracked."""
    tolerance: dict[str, Positive] = Field(default_factory=dict)
    """How near to its target a tracked signal must stay, in its own unit. A bare number is filed
    under ANY_SIGNAL."""
    settle: Positive | None = None
    """The seconds that a step should take. By default it follows from the dynamics."""
    overshoot: Size = 5.0
    """The percentage of a step that costs nothing extra."""
    effort: Size = 0.1
    """The weight of moving the outputs, against that of the error."""
    limits: dict[str, Span] = Field(default_factory=dict)
    """Leaving one of these fails the episode."""
    cost: str | None = None
    """`FILE.py:NAME`. It takes any of the states, inputs, outputs, set points and parameters, by
    name, and returns what a step costs. Training then lowers that."""

    @field_validator("tolerance", mode="before")
    @classmethod
    def _for_any_signal(cls, value: object) -> object:
        return value if isinstance(value, dict) else {ANY_SIGNAL: value}

    @field_validator("track", mode="before")
    @classmethod
    def _weighted(cls, given: Any) -> Any:
        names = [given] if isinstance(given, str) else given
        listed = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        return dict.fromkeys(names, 1.0) if listed else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, (low, high) in self.limits.items():
            if low >= high:
                raise RigError(f"is [{low:g}, {high:g}]; put the lower bound first", "limits", name)
        return self


class Transfer(Section):
    """`[[dynamics.transfer]]`: polynomials in s, highest power first. Paths to one input add."""

    source: str | None = Field(default=None, validation_alias="from", serialization_alias="from")
    target: str | None = Field(default=None, validation_alias="to", serialization_alias="to")
    """The output and the input. Either may be left out if there is only one."""
    numerator: Polynomial
    denominator: Polynomial
    delay: Size = 0.0
    """On top of the output's own."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.denominator[0] or len(self.numerator) > len(self.denominator):
            raise ValueError(
                "the denominator must not start with zero, nor be shorter than the numerator"
            )
        return self


class Parameter(Section):
    """One entry of `[dynamics.parameters]`. A bare number is its value."""

    value: Number
    bounds: Span | None = None
    """`identify` fits it within these. Without them it is known."""
    spread: Share | None = None
    """In place of the plant's."""

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Parameter) else {"value": given}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bounds and not self.bounds[0] <= self.value <= self.bounds[1]:
            raise ValueError(f"value is {self.value:g}; choose one within the bounds")
        return self


class State(Section):
    """One entry of `[dynamics.states]`. A bare number, or a pair, is its start."""

    start: Span = (0.0, 0.0)
    """An episode draws from this."""
    push: Size = 0.0
    """The largest jump that it is given with each load step."""

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, given: Any) -> Any:
        if isinstance(given, State):
            return given
        table = given if isinstance(given, dict) else {"start": given}
        start = table.get("start")
        return {**table, "start": (start, start)} if isinstance(start, int | float) else table


class Dynamics(Section):
    """`[dynamics]`, in continuous time: `transfer`, or `a`, `b` and `c`, or a `function`."""

    transfer: Many[Transfer] = Field(default=(), max_length=MAX_PATHS)
    a: Rows = ()
    b: Rows = ()
    c: Rows = ()
    d: Rows = ()
    function: str | None = None
    """`FILE.py:NAME`, beside the .toml. It takes any of the states, outputs and parameters, by
    name, and returns the rate of change of each state."""
    measure: str | None = None
    """Such a function that returns each input. Without it, inputs are states of the same name."""
    states: dict[str, State] = Field(default_factory=dict, max_length=MAX_STATES)
    """In order. A list of names starts each at zero."""
    parameters: dict[str, Parameter] = Field(default_factory=dict, max_length=MAX_PARAMETERS)
    substeps: int = Field(default=1, ge=1, le=MAX_SUBSTEPS)
    """Runge-Kutta steps of a function in each period."""

    @field_validator("transfer", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return [given] if isinstance(given, dict) else given

    @field_validator("states", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        listed = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
        return {name: {} for name in given} if listed else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        matrices = self.a or self.b or self.c or self.d
        if [bool(self.transfer), bool(matrices), bool(self.function)].count(True) != 1:
            raise ValueError("give one of: transfer; a, b and c; function")
        if self.function and not self.states:
            raise ValueError('a function needs its states, as in states = ["angle", "rate"]')
        if not self.function and (self.measure or self.parameters):
            raise ValueError("measure and parameters belong to a function; remove them")
        if self.transfer and self.states:
            raise ValueError("a transfer function has no named states; remove them")
        if max(len(self.a), sum(len(path.denominator) - 1 for path in self.transfer)) > MAX_STATES:
            raise ValueError(f"there are over {MAX_STATES} states; use a simpler model")
        return self


class Rig(Section):
    """The whole file. One without dynamics can be recorded and identified, but not trained on."""

    period: Annotated[Number, Field(ge=1e-6, le=1e6)]
    spread: Share = 0.1
    """Each episode draws every physical parameter within this share of its value."""
    inputs: dict[str, Sensor] = Field(min_length=1, max_length=MAX_INPUTS)
    outputs: dict[str, Actuator] = Field(min_length=1, max_length=MAX_OUTPUTS)
    set_points: dict[str, SetPoint] = Field(default_factory=dict)
    features: dict[str, FeatureSpec] = Field(default_factory=dict, max_length=MAX_INPUTS)
    """In order. Without any, they follow from the goal."""
    goal: Goal = Field(default_factory=Goal)
    dynamics: Dynamics | None = None
    pins: dict[str, Any] = Field(default_factory=dict)
    firmware: dict[str, Any] = Field(default_factory=dict)
    """`rigs.pins` reads and checks these two."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for table in ("inputs", "outputs", "features"):
            for name in getattr(self, table):
                if not 1 <= len(name) <= 150:
                    raise RigError("a name has 1 to 150 characters", table)
                if table != "outputs" and name in self.outputs:
                    raise RigError(f"{name} is also an output; rename one of them", table, name)
        for name in self.set_points:
            check_name("input or feature", name, [*self.inputs, *self.features], "set_points")
        for name in self.goal.target.keys() & self.set_points.keys():
            raise RigError("has a set point too; remove one of them", "goal", "target", name)
        for name, target in self.goal.target.items():
            sensor = self.inputs.get(name)
            if sensor and not (sensor.wraps or sensor.range[0] <= target <= sensor.range[1]):
                span = f"[{sensor.range[0]:g}, {sensor.range[1]:g}]"
                cause = f"is {target:g}, which its sensor cannot show; choose a value in {span}"
                raise RigError(cause, "goal", "target", name)
        for table, ends in (("inputs", self.inputs), ("outputs", self.outputs)):
            for name, end in ends.items():
                self._check_delay(end.delay, table, name)
        if self.dynamics is not None:
            self._check_dynamics(self.dynamics)
        return self

    def _check_delay(self, delay: float, *place: str | int) -> None:
        if delay > MAX_DELAY * self.period:
            raise RigError(f"delay is over {MAX_DELAY} periods; give it in seconds", *place)

    def _check_dynamics(self, dynamics: Dynamics) -> None:
        for number, path in enumerate(dynamics.transfer):
            place: tuple[str | int, ...] = "dynamics", "transfer", number
            self._check_delay(path.delay, *place)
            for key, name, names in (
                ("from", path.source, list(self.outputs)),
                ("to", path.target, list(self.inputs)),
            ):
                if name is None and len(names) > 1:
                    raise RigError(f"{key} is missing; choose from {', '.join(names)}", *place)
                if name is not None:
                    check_name("output" if key == "from" else "input", name, names, *place)
        if dynamics.function:
            for name in () if dynamics.measure else self.inputs:
                if name not in dynamics.states:
                    raise RigError(
                        f"input {name} is not a state; name a state so, or add measure", "dynamics"
                    )
            taken = [*dynamics.states, *self.outputs, *dynamics.parameters]
            if twice := next((name for name in taken if taken.count(name) > 1), None):
                raise RigError(f"{twice} names two things; rename one of them", "dynamics")
        elif not dynamics.transfer:
            n, reads, drives = len(dynamics.states or dynamics.a), self.inputs, self.outputs
            shapes = {"a": (n, n), "b": (n, len(drives)), "c": (len(reads), n)}
            shapes |= {"d": (len(reads), len(drives))} if dynamics.d else {}
            for key, (rows, columns) in shapes.items():
                if [len(row) for row in getattr(dynamics, key)] != [columns] * (rows or 1):
                    raise RigError(f"{key} must be {rows or 1} rows of {columns or 1}", "dynamics")

    @property
    def content(self) -> dict[str, Any]:
        """As a file holds it, without the keys that are at their defaults."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def ends(self, path: Transfer) -> tuple[str, str]:
        """The output that a path comes from, and the input that it goes to."""
        return path.source or next(iter(self.outputs)), path.target or next(iter(self.inputs))


def check_name(kind: str, name: str, known: Iterable[str], *place: str | int) -> None:
    if name not in (choices := list(dict.fromkeys(known))):
        raise RigError(unknown(kind, name, choices or ["(there are none)"]), *place)
