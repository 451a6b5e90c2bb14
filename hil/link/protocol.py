"""The messages of docs/protocol.md, apart from how they travel."""

import struct
from dataclasses import dataclass

from inkloop.base.errors import InkloopError

VERSION = 1
BAUD = 115_200
HELLO, POLICY, STEP, SET_POINT, STEP_FLOAT = range(5)
GUARD = 9
OPERATION, SWEEP, FRESH, TIMED, REPLY, REFUSAL = 0x0F, 0x10, 0x20, 0x40, 0x80, 0xFF
NO_STATE = 2
HEADER, TICKS = 2, 4
CLOCK_OVERFLOW = 2**32 - 1

FIRMWARES = {1: "agent", 2: "app", 3: "record"}
CLOCKS = {1: "cycles", 2: "instructions"}
IDENTITY = struct.Struct("<BBIBBB8H")


@dataclass(frozen=True)
class Request:
    kind: int
    payload: bytes
    reply_bytes: int
    """The length of the reply's payload."""


@dataclass(frozen=True)
class Identity:
    """What a firmware says of itself."""

    firmware: str
    hash: str
    clock: str | None
    floats: bool
    """Whether it can run `step_float`."""
    inputs: int
    outputs: int
    features: int
    actions: int
    state_bytes: int
    request_bytes: int
    reply_bytes: int
    buffer_bytes: int


def read_hello(payload: bytes, port: str) -> tuple[Identity, bool]:
    """The firmware's identity, and whether it has served a request since it booted."""
    if payload[:1] != bytes([VERSION]) or len(payload) != IDENTITY.size:
        theirs = payload[0] if payload else "unknown"
        raise InkloopError(
            f"{port} speaks protocol {theirs} and this inkloop speaks {VERSION}; run inkloop flash"
        )
    _, firmware, model, served, clock, floats, *sizes = IDENTITY.unpack(payload)
    name = FIRMWARES.get(firmware, f"unknown ({firmware})")
    return Identity(name, f"{model:08x}", CLOCKS.get(clock), bool(floats), *sizes), bool(served)
