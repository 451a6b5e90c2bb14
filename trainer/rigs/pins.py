"""`[pins]` and `[firmware]`: how a rig is wired to a board. docs/firmware.md explains each key."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.rigs.schema import Positive, Rig, RigError, Section, Span, check_name
from inkloop.trainer.rigs.toml import located

FULL_DUTY = 255
READS, WRITES = ("analog", "encoder", "read"), ("pwm", "digital", "write")


def _pin(given: object) -> str:
    text = str(given) if isinstance(given, int | str) else ""
    if not re.fullmatch(r"(?:[A-Z][A-Z_]{0,9})?(?:0|[1-9][0-9]?|1[0-9]{2})", text):
        raise ValueError(f'is {given!r}; write a pin as a sketch would, such as 9 or "A0"')
    return text


def _matching(pattern: str, wanted: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"is {text!r}; give {wanted}")
        return text

    return AfterValidator(check)


_LISTED = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
Pin: TypeAlias = Annotated[str, PlainValidator(_pin)]
Pins: TypeAlias = Annotated[tuple[Pin, ...], _LISTED, Field(max_length=2)]
Function: TypeAlias = Annotated[str, _matching(r"[A-Za-z_]\w{0,62}", "the name of a C function")]
Constant: TypeAlias = Annotated[str, _matching(r"[A-Z]\w{0,30}", 'a name such as "EXTERNAL"')]
Source: TypeAlias = Annotated[str, _matching(r"[^\0]*\.(cpp|h)", "a .cpp or .h file")]
Library: TypeAlias = Annotated[
    str, _matching(r"\w[\w ./@^~<>=:+-]*", 'a PlatformIO library, such as "owner/name@^1.2"')
]
Seconds: TypeAlias = Annotated[Positive, Field(le=1000)]


class Wire(Section):
    """One entry of `[pins]`, named after its input or output."""

    analog: Pin | None = None
    encoder: Pins = ()
    read: Function | None = None
    pwm: Pins = ()
    """One pin, or one for each direction."""
    direction: Pins = ()
    digital: Pin | None = None
    write: Function | None = None
    watch: str | None = None
    """The input that must move while this output is saturated."""
    progress: Positive | None = None
    """By how much, in that input's unit."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.kinds) != 1:
            raise ValueError(f"give one of: {', '.join(READS + WRITES)}")
        if len(self.encoder) == 1:
            raise ValueError("an encoder has two pins, as in encoder = [2, 3]")
        if self.direction and len(self.pwm) != 1:
            raise ValueError("direction goes with one pwm pin; remove it or the second pin")
        if (self.watch or self.progress) and self.kinds[0] in READS:
            raise ValueError("watch and progress belong to an output; move them there")
        return self

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in READS + WRITES if getattr(self, kind)]

    @property
    def pins(self) -> tuple[str, ...]:
        listed = self.analog, *self.encoder, *self.pwm, *self.direction, self.digital
        return tuple(pin for pin in listed if pin)


class FirmwareOptions(Section):
    """`[firmware]`. Times are in seconds; one that is left out follows from the rig."""

    autostart: bool = Field(default=False, strict=True)
    cutoff: Pin | None = None
    """High only while the board is armed."""
    guard: bool = Field(default=True, strict=True)
    """Whether the model's monitors are used. If not, the stall check is."""
    stall: Annotated[Positive, Field(le=1e6)] | None = None
    hang: Seconds | None = None
    silence: Annotated[Seconds, Field(ge=0.1)] = 1.0
    limits: dict[str, Span] = Field(default_factory=dict)
    """For features: leaving one is a fault."""
    adc_bits: int = Field(default=10, ge=8, le=15)
    reference: Constant | None = None
    """What to pass to `analogReference`."""
    source: Annotated[tuple[Source, ...], _LISTED] = ()
    """Files beside the .toml that define the functions."""
    libraries: Annotated[tuple[Library, ...], _LISTED] = ()
    setup: Function | None = None
    timer: Function | None = None


@dataclass(frozen=True)
class Wiring:
    rig: Rig
    place: str
    """Where the description came from, for messages."""
    wires: dict[str, Wire]
    options: FirmwareOptions

    @property
    def inputs(self) -> tuple[Signal, ...]:
        return tuple(sensor.signal(name) for name, sensor in self.rig.inputs.items())

    @property
    def outputs(self) -> tuple[Signal, ...]:
        return tuple(actuator.signal(name) for name, actuator in self.rig.outputs.items())

    def require_every_wire(self) -> None:
        for name in (*self.rig.inputs, *self.rig.outputs):
            if name not in self.wires:
                example = '"A0"' if name in self.rig.inputs else "9"
                with located(self.place, "pins", name):
                    raise RigError(f"is missing; say how it is wired, as in {name} = {example}")


def wiring(rig: Rig, place: str) -> Wiring:
    """Checks what is declared. Whether that is enough depends on the firmware."""
    with located(place, "firmware"):
        options = FirmwareOptions.model_validate(rig.firmware)
    wires: dict[str, Wire] = {}
    for name, given in rig.pins.items():
        with located(place, "pins"):
            check_name("input or output", name, [*rig.inputs, *rig.outputs])
        with located(place, "pins", name):
            wire = Wire.model_validate(_spelled_out(rig, name, given))
            if name in rig.inputs:
                _check_input(rig.inputs[name].signal(name), wire, options)
            else:
                _check_output(rig.outputs[name].signal(name), wire, rig)
            taken = [pin for each in (*wires.values(), wire) for pin in each.pins]
            if twice := next((pin for pin in wire.pins if taken.count(pin) > 1), None):
                raise RigError(f"pin {twice} is used twice; choose another")
        wires[name] = wire
    if any(options.cutoff in wire.pins for wire in wires.values()):
        with located(place, "firmware", "cutoff"):
            raise RigError(f"pin {options.cutoff} is used twice; choose another")
    functions = [options.setup, options.timer, *(w.read or w.write for w in wires.values())]
    if not options.source and (function := next(filter(None, functions), None)):
        with located(place, "firmware"):
            raise RigError(f'no file defines {function}; name yours, as in source = "rig.cpp"')
    return Wiring(rig, place, wires, options)


def _spelled_out(rig: Rig, name: str, given: Any) -> Any:
    """Bare pins are whatever suits the signal."""
    if isinstance(given, dict):
        return given
    if name in rig.inputs:
        return {"encoder" if rig.inputs[name].per_count else "analog": given}
    return {"digital" if rig.outputs[name].signal(name).levels == 2 else "pwm": given}


def _check_input(signal: Signal, wire: Wire, options: FirmwareOptions) -> None:
    table, full = f"[inputs.{signal.name}]", 2**options.adc_bits
    if wire.kinds[0] not in READS:
        raise RigError(f"{signal.name} is an input; give one of: {', '.join(READS)}")
    if not wire.read and bool(wire.encoder) != bool(signal.per_count):
        raise RigError(f"encoder goes with per_count in {table}; give both or neither")
    if wire.analog and not signal.counts:
        raise RigError(f"an analog pin needs counts in {table}, as in counts = [0, {full - 1}]")
    if wire.analog and max(signal.count_range) > full:
        raise RigError(
            f"the counts in {table} reach {max(signal.count_range)}, but the ADC has "
            f"{options.adc_bits} bits; correct them, or set adc_bits in [firmware]"
        )


def _check_output(signal: Signal, wire: Wire, rig: Rig) -> None:
    low, high = sorted(signal.count_range)
    table = f"[outputs.{signal.name}]"
    if wire.kinds[0] not in WRITES:
        raise RigError(f"{signal.name} is an output; give one of: {', '.join(WRITES)}")
    if wire.watch:
        check_name("input", wire.watch, rig.inputs)
    if wire.digital and (low, high) != (0, 1):
        raise RigError(f"a digital pin needs discrete = true and range = [0, 1] in {table}")
    if wire.pwm and max(-low, high) > FULL_DUTY:
        raise RigError(
            f"PWM runs to {FULL_DUTY}; put counts = [0, 255] or [-255, 255] in {table}, "
            "or give a write function"
        )
    if wire.pwm and low < 0 and len(wire.pins) == 1:
        raise RigError(
            "its counts go below zero; add a direction, as in { pwm = 9, direction = 8 }"
        )
    if wire.pwm and low >= 0 and signal.low < 0 and len(wire.pins) > 1:
        raise RigError(f"it could never reverse; put counts = [-255, 255] in {table}")
