"""A board that runs the app or record firmware, in counts."""

import struct
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.base.errors import InkloopError
from inkloop.codegen.ir.ops import FAULT_FROZEN
from inkloop.hil.app.config import REPLY_BYTES, STATUS_BYTES, Application
from inkloop.hil.link.link import Link
from inkloop.hil.link.protocol import HEADER, SET_POINT, Request

STATUS, LOG, ARM, DISARM = range(5, 9)
TETHERED, LOSSLESS = 1, 2
FAULTS = (None, "range", "stall", "hung", "host", "reset", "wiring", "stall", "stall", "runaway")
FROZEN = 7
"""The first of three faults that are an input's, in the order of the guard's causes."""
NAP_SECONDS = 0.01

_STATUS = struct.Struct("<III4B")


@dataclass(frozen=True)
class LoopState:
    steps: int
    overruns: int
    longest_microseconds: int
    armed: bool
    fault: str | None
    culprit: int
    """The input at fault, or the output to which none answered."""
    run: int
    cause: int | None
    """As the guard numbers it, if an input did not answer to the drive."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Steps, one to a row."""

    ticks: Integers
    """The low 16 bits of the periods since arming."""
    inputs: Integers
    computed: Integers
    applied: Integers
    set_points: Integers


@dataclass(frozen=True, eq=False)
class Snapshot:
    state: LoopState
    row: Rows
    readings: Integers
    """As the row's inputs, but an encoder's counts since arming."""


@dataclass(frozen=True)
class ArmRequest:
    """What a run is to do. Without `hold` there is no excitation, and without `steps` no end."""

    flags: int = 0
    steps: int = 0
    seed: int = 0
    hold: int = 0
    spans: Sequence[tuple[int, int]] = ()


class Loop:
    def __init__(self, link: Link, app: Application) -> None:
        self.link, self.app = link, app
        self._run: int | None = None
        """The run that we armed, until we disarm it."""
        found, port = link.identity, link.port.name
        if found.firmware not in ("app", "record"):
            raise InkloopError(
                f"{port} runs the {found.firmware} firmware, which drives no rig; "
                "add --board to flash it first"
            )
        if found.hash != app.model_hash:
            raise InkloopError(
                f"{port} runs the {found.firmware} firmware of another model ({found.hash}); "
                "add --board to flash it first"
            )
        if f"{found.actions:04x}{found.features:04x}" != app.hash:
            raise InkloopError(
                f"{port} was flashed by another version of inkloop, or with other pins or limits "
                f"than those of {app.wiring.place}; give the same --plant as then, "
                "or add --board to flash it again"
            )

    def look(self) -> Snapshot:
        return self._ask(STATUS)

    def arm(self, request: ArmRequest) -> Snapshot:
        """Start afresh, clearing any fault."""
        run = (self.look().state.run + 1) % 256
        spans = np.array(request.spans or [(0, 0)] * len(self.app.reaches), "<i2")
        head = struct.pack("<IIHBB", request.steps, request.seed, request.hold, run, request.flags)
        self._run = run
        return self._ask(ARM, head + spans.tobytes())

    def disarm(self) -> Snapshot:
        last, self._run = self._ask(DISARM), None
        return last

    def set_point(self, index: int, counts: int) -> Snapshot:
        return self._ask(SET_POINT, struct.pack("<Hh", index, counts))

    def follow(self) -> Iterator[tuple[LoopState, bytes]]:
        """Each poll's state and new rows, from the start of a lossless run to its end."""
        width = 2 * self.app.row_words
        most = (REPLY_BYTES - HEADER - STATUS_BYTES) // width
        first, count = 0, 1
        while True:
            request = Request(LOG, struct.pack("<IB", first, count), STATUS_BYTES + width * count)
            state, rows = self._exchange(request)
            ready = max(state.steps - first, 0) if state.run == self._run else 0
            yield state, rows[: width * ready]
            if ready <= count:
                if state.fault or not state.armed:
                    return
                self.nap()
            # Spare rows cost only time on the line, and missing ones a whole round trip.
            first, count = first + min(ready, count), min(most, ready + 2)

    def nap(self) -> None:
        """Between polls, when there is nothing to fetch."""
        time.sleep(min(self.app.period, NAP_SECONDS))

    def rows(self, log: bytes | bytearray) -> Rows:
        words = np.frombuffer(log, "<i2").reshape(-1, self.app.row_words).astype(np.int64)
        widths = [1, len(self.app.sensors), len(self.app.reaches), len(self.app.reaches)]
        ticks, *rest = np.split(words, np.cumsum(widths), axis=1)
        return Rows(ticks[:, 0] % 2**16, *rest)

    def _ask(self, kind: int, payload: bytes = b"") -> Snapshot:
        width = 2 * self.app.row_words
        size = STATUS_BYTES + width + 4 * len(self.app.sensors)
        state, rest = self._exchange(Request(kind, payload, size))
        readings = np.frombuffer(rest[width:], "<i4").astype(np.int64)
        return Snapshot(state, self.rows(rest[:width]), readings)

    def _exchange(self, request: Request) -> tuple[LoopState, bytes]:
        """The status that every reply opens with, and the rest."""
        reply = self.link.exchange([request])[0]
        steps, overruns, longest, armed, fault, culprit, run = _STATUS.unpack_from(reply)
        if fault >= len(FAULTS):
            raise InkloopError(
                f"{self.link.port.name} reports an unknown fault ({fault}); "
                "make the rig safe, and add --board to flash it again"
            )
        cause = FAULT_FROZEN + fault - FROZEN if fault >= FROZEN else None
        state = LoopState(steps, overruns, longest, bool(armed), FAULTS[fault], culprit, run, cause)
        if self._run not in (None, run):
            # A chip that lost its power has forgotten that it was armed.
            state = replace(state, fault=state.fault or "reset")
        return state, reply[STATUS_BYTES:]
