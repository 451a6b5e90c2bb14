"""Requests and their replies over a line that loses, damages and repeats bytes.

The line keeps order. So a request is sent again only once the reply to a later frame has shown
that its own will never come, and on silence a hello goes out to be that later frame. A slow chip
is therefore never given the same work twice.
"""

import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle

from inkloop.base.errors import InkloopError
from inkloop.hil.link import frames
from inkloop.hil.link.ports import Port
from inkloop.hil.link.protocol import (
    HEADER,
    HELLO,
    IDENTITY,
    NO_STATE,
    REFUSAL,
    REPLY,
    SWEEP,
    TIMED,
    Identity,
    Request,
    read_hello,
)

GIVE_UP_SECONDS = 10.0
FIRST_PAUSE, SWEEP_PAUSE = 0.03, 0.25
LONGEST_PAUSE = 2.0
"""Between hellos. Some bootloaders start the firmware only after a second of silence."""
MOST_TRIES = 40
LONGEST_FRAME = 512

_HELLO = Request(HELLO, b"", IDENTITY.size)
# A bootloader may be listening, so a hello holds no byte that STK500 takes for a command.
_HELLO_SEQUENCES = [
    sequence
    for sequence in range(256)
    if not any(0x1B <= byte <= 0x7A for byte in frames.encode(bytes([HELLO, sequence])))
]


class StateLost(InkloopError):
    """The board has been reset, and the controller's state with it."""


@dataclass(frozen=True)
class _Sent:
    request: Request
    sequence: int
    index: int = -1


class Link:
    """Greets the firmware on `port`; `identity` is its answer."""

    def __init__(self, port: Port) -> None:
        self.port = port
        self.retries = self.resets = 0
        self._sequences, self._hello_sequences = cycle(range(256)), cycle(_HELLO_SEQUENCES)
        self._flight: list[_Sent] = []
        self._bodies: deque[bytes | None] = deque()
        self._partial = self._heard = b""
        self._served = False
        self._progress()
        self._say_hello()
        hello = self._next_reply(answered=False)[1]
        self.identity: Identity = read_hello(hello, port.name)[0]

    def exchange(self, requests: Sequence[Request]) -> list[bytes]:
        """The replies' payloads. Requests may overlap, so none may depend on another."""
        waiting = deque(_Sent(request, -1, index) for index, request in enumerate(requests))
        replies: dict[int, bytes] = {}
        tries: Counter[int] = Counter()
        self._flight = [sent for sent in self._flight if sent.request is _HELLO]
        self._progress()
        resets = self.resets
        while len(replies) < len(requests):
            while waiting and self._has_room(waiting[0].request):
                self._send(waiting.popleft())
            sent, payload, lost = self._next_reply(answered=True)
            if sent.request is _HELLO:
                self._recognise(payload)
            else:
                replies[sent.index], self._served, resets = payload, True, self.resets
                self._progress()
            waiting.extendleft(reversed(lost))
            self.retries += len(lost)
            tries.update(each.index for each in lost)
            if any(tries[each.index] >= MOST_TRIES for each in lost) or self._overdue():
                raise self._stuck(self.resets > resets)
        return [replies[index] for index in range(len(requests))]

    def _has_room(self, request: Request) -> bool:
        """The chip works on one request while the next waits in its serial buffer.

        A timed request masks interrupts, so nothing may arrive meanwhile.
        """
        busy = [sent.request for sent in self._flight if sent.request is not _HELLO]
        fits = HEADER + len(request.payload) + frames.OVERHEAD <= self.identity.buffer_bytes
        return not busy or (len(busy) == 1 and fits and not (busy[0].kind | request.kind) & TIMED)

    def _send(self, sent: _Sent, lead: bytes = b"") -> None:
        if sent.sequence < 0:
            sent = _Sent(sent.request, next(self._sequences), sent.index)
        body = bytes([sent.request.kind, sent.sequence]) + sent.request.payload
        self.port.write(lead + frames.encode(body))
        self._flight.append(sent)
        self._sent_at = time.monotonic()
        if sent.request is not _HELLO:
            self._pause = SWEEP_PAUSE if sent.request.kind & SWEEP else FIRST_PAUSE

    def _say_hello(self) -> None:
        # The leading zero ends whatever the chip has half received.
        self._send(_Sent(_HELLO, next(self._hello_sequences)), frames.END)
        self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def _progress(self) -> None:
        self._deadline, self._pause = time.monotonic() + GIVE_UP_SECONDS, FIRST_PAUSE

    def _overdue(self) -> bool:
        return time.monotonic() > self._deadline

    def _next_reply(self, *, answered: bool) -> tuple[_Sent, bytes, list[_Sent]]:
        """What was answered, with what, and the requests that this shows to be lost."""
        while True:
            while self._bodies:
                body = self._bodies.popleft()
                if body is not None and (reply := self._match(body)):
                    return reply
                quiet = time.monotonic() - self._sent_at
                if body is None and (self._flight[-1].request is not _HELLO or quiet > FIRST_PAUSE):
                    self._say_hello()
            if self._overdue():
                raise self._silent(answered)
            self._read()
            if not self._bodies and time.monotonic() - self._sent_at > self._pause:
                self._say_hello()

    def _read(self) -> None:
        shortest = min(sent.request.reply_bytes for sent in self._flight)
        missing = HEADER + shortest + frames.OVERHEAD - len(self._partial)
        closed = self.port.failure is not None
        data = self.port.read(missing if missing > 0 else max(1, len(self._partial) // 8))
        if closed and self.port.failure is None:
            self._pause = FIRST_PAUSE
        self._heard = (self._heard + data)[-40:]
        *whole, rest = (self._partial + data).split(frames.END)
        self._partial = rest[-LONGEST_FRAME:]
        self._bodies.extend(frames.decode(frame) for frame in whole if frame)

    def _match(self, body: bytes) -> tuple[_Sent, bytes, list[_Sent]] | None:
        kind, sequence, payload = body[0], body[1:HEADER], body[HEADER:]
        for position, sent in enumerate(self._flight):
            if sequence != bytes([sent.sequence]):
                continue
            hello = sent.request is _HELLO
            if kind == REFUSAL and not hello:
                raise self._refusal(payload)
            if kind == sent.request.kind | REPLY and (
                hello or len(payload) == sent.request.reply_bytes
            ):
                lost = [each for each in self._flight[:position] if each.request is not _HELLO]
                del self._flight[: position + 1]
                return sent, payload, lost
        return None

    def _recognise(self, hello: bytes) -> None:
        identity, served = read_hello(hello, self.port.name)
        if identity != self.identity:
            raise InkloopError(
                f"{self.port.name} changed to the {identity.firmware} firmware of model "
                f"{identity.hash} in mid-run; let one program use the board at a time"
            )
        if not served:
            self._note_reset()

    def _note_reset(self) -> None:
        self.resets += self._served
        self._served = False

    def _refusal(self, payload: bytes) -> InkloopError:
        if payload != bytes([NO_STATE]):
            return InkloopError(f"{self.port.name} refused a request; run inkloop flash")
        self._note_reset()
        return StateLost(f"the board on {self.port.name} keeps resetting; check its power supply")

    def _stuck(self, reset: bool) -> InkloopError:
        if reset:
            return InkloopError(
                f"the board on {self.port.name} resets each time it is given the same inputs; "
                "its firmware crashes or its power supply sags"
            )
        return InkloopError(
            f"{self.port.name} loses too many bytes to go on; try another cable or a lower --baud"
        )

    def _silent(self, answered: bool) -> InkloopError:
        name = self.port.name
        if self.port.failure is not None:
            return InkloopError(
                f"{name} was disconnected and did not come back; check the cable and the power"
            )
        if answered:
            return InkloopError(
                f"{name} stopped answering; check the cable and the power, then reset the board"
            )
        heard = f"only noise ({self._heard!r})" if self._heard else "no answer"
        return InkloopError(
            f"{heard} from {name} in {GIVE_UP_SECONDS:g} s; "
            "put the agent on it with inkloop flash, and check --port and --baud"
        )


def identify(port: str, baud: int) -> Identity:
    """What runs on the port. Only hellos are sent, so this is safe with any of our firmwares."""
    with closing(Port(port, baud)) as opened:
        return Link(opened).identity
