"""A board that runs the agent, as functions of integers."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np
from numpy.typing import ArrayLike

from inkloop.base.arrays import Integers
from inkloop.base.errors import InkloopError
from inkloop.hil.checks.sweep import Sweep
from inkloop.hil.link.link import Link, StateLost
from inkloop.hil.link.ports import Port
from inkloop.hil.link.protocol import (
    BAUD,
    FRESH,
    GUARD,
    HEADER,
    OPERATION,
    POLICY,
    SET_POINT,
    STEP,
    STEP_FLOAT,
    SWEEP,
    TICKS,
    TIMED,
    Request,
)

BATCH_BYTES = 59
"""Framed, this fills an Uno's serial buffer, so the next batch can wait there."""
MOST_RESETS = 3
"""While one step is being tried."""


def pack(operation: int, results: Integers) -> bytes:
    """Results as the chip sends them: 16-bit outputs, then a step's fault in one byte."""
    raw = np.ascontiguousarray(results, dtype="<i2").view(np.uint8)
    return (raw[:, :-1] if operation == STEP else raw).tobytes()


class Device:
    """A result has a row for each row of inputs: the outputs and, after a step, the fault code."""

    def __init__(self, link: Link) -> None:
        self.link, self.identity = link, link.identity
        if self.identity.firmware != "agent":
            raise InkloopError(
                f"{link.port.name} runs the {self.identity.firmware} firmware, which may be "
                "driving a rig; make the rig safe, then put the agent on it with inkloop flash"
            )
        self.worst_ticks = {POLICY: 0, STEP: 0, GUARD: 0}
        """The longest timed call so far."""
        self._last_ticks = 0
        self._history: list[Request] = []

    def reset(self) -> None:
        """Start the controller afresh."""
        self._history = []

    def policy(self, rows: ArrayLike, *, timed: bool = False) -> Integers:
        requests = self._batches(POLICY | TIMED * timed, rows)
        return self._unpack(POLICY, self._ask(requests))

    def steps(self, rows: ArrayLike) -> Integers:
        """Timed steps that carry on from the last one."""
        replies = [self._carry_on(request) for request in self._batches(STEP | TIMED, rows)]
        return self._unpack(STEP, replies)

    def guard(self, row: Integers) -> Integers:
        """A row is a number of calls, the inputs and the outputs. Its result has the sum of the
        guard's slots between the outputs and the fault."""
        size = 2 * self.identity.outputs + 3
        reply = self._carry_on(Request(GUARD | TIMED, row.astype("<i2").tobytes(), size + TICKS))
        return np.frombuffer(reply + b"\0", "<i2").astype(np.int64)

    def set_point(self, index: int, counts: int) -> None:
        self._carry_on(Request(SET_POINT, np.array([index, counts], "<i2").tobytes(), 0))

    def bursts(self, rows: ArrayLike, operation: int = STEP) -> Integers:
        """Steps at the line's full speed. The controller starts afresh at each `batch_rows`.

        For STEP_FLOAT, each float is two columns: its low and its high word.
        """
        self.reset()
        return self._unpack(operation, self._ask(self._batches(operation | FRESH, rows)))

    def sweep(self, operation: int, sweep: Sweep) -> int:
        """The checksum of the packed results. Steps start afresh, and `steps` can carry on."""
        request = Request(operation | SWEEP | TIMED, sweep.payload(), 2 + TICKS)
        if operation == STEP:
            self.reset()
        reply = self._carry_on(request) if operation == STEP else self._ask([request])[0]
        return int.from_bytes(reply, "little")

    def ticks(self, operation: int, sweep: Sweep) -> int:
        """The longest call in the sweep."""
        self.sweep(operation, sweep)
        return self._last_ticks

    def _shape(self, kind: int) -> tuple[int, int]:
        """Inputs in a row, and bytes in its result."""
        if kind & OPERATION == POLICY:
            return self.identity.features, 2 * self.identity.actions
        words = 2 if kind & OPERATION == STEP_FLOAT else 1
        return words * self.identity.inputs, 2 * words * self.identity.outputs + 1

    def batch_rows(self, kind: int) -> int:
        width, result = self._shape(kind)
        room = min(self.identity.request_bytes, BATCH_BYTES) - HEADER
        if 2 * width > room:  # not even one row could wait there, so send all that the agent takes
            room = self.identity.request_bytes - HEADER
        reply_room = self.identity.reply_bytes - HEADER - TICKS * bool(kind & TIMED)
        return max(1, min(room // (2 * width), reply_room // result))

    def _batches(self, kind: int, given: ArrayLike) -> list[Request]:
        width, result = self._shape(kind)
        rows = np.asarray(given)
        if rows.ndim != 2 or rows.shape[1] != width or np.any(rows.astype("<i2") != rows):
            raise InkloopError(f"the chip takes rows of {width} whole numbers that fit 16 bits")
        size, ticks = self.batch_rows(kind), TICKS * bool(kind & TIMED)
        batches = (rows[start : start + size] for start in range(0, len(rows), size))
        return [Request(kind, b.astype("<i2").tobytes(), len(b) * result + ticks) for b in batches]

    def _unpack(self, operation: int, replies: Sequence[bytes]) -> Integers:
        raw = np.frombuffer(b"".join(replies), np.uint8).reshape(-1, self._shape(operation)[1])
        if operation != POLICY:
            raw = np.hstack([raw, np.zeros((len(raw), 1), np.uint8)])
        return raw.view("<i2").astype(np.int64)

    def _ask(self, requests: Sequence[Request]) -> list[bytes]:
        replies = self.link.exchange(requests)
        if not requests or not requests[0].kind & TIMED:
            return replies
        operation = requests[0].kind & OPERATION
        self._last_ticks = max(int.from_bytes(reply[-TICKS:], "little") for reply in replies)
        self.worst_ticks[operation] = max(self.worst_ticks[operation], self._last_ticks)
        return [reply[:-TICKS] for reply in replies]

    def _carry_on(self, request: Request) -> bytes:
        """After a reset, the state is rebuilt by repeating everything since the fresh start."""
        if not self._history:
            request = Request(request.kind | FRESH, request.payload, request.reply_bytes)
        self._history.append(request)
        with suppress(StateLost):
            return self._ask([request])[0]
        for _ in range(MOST_RESETS - 1):
            with suppress(StateLost):
                return self._replay()
        return self._replay()

    def _replay(self) -> bytes:
        for request in self._history:
            reply = self._ask([request])[0]
        return reply


@contextmanager
def open_device(port: str, baud: int = BAUD) -> Iterator[Device]:
    with closing(Port(port, baud)) as opened:
        yield Device(Link(opened))
