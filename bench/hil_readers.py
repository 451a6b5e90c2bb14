"""Feed damaged input to everything in hil/ that reads: a result or an InkloopError must follow.

python bench/hil_readers.py MODEL [--seconds 60]

MODEL has pins. Each reader gets that many seconds of seeded cases, and its slowest is reported.
"""

import argparse
import json
import random
import struct
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import inkloop
from inkloop.codegen.model import Model
from inkloop.hil.app.config import Application
from inkloop.hil.build import elf
from inkloop.hil.checks.golden import read_golden
from inkloop.hil.link import frames, link, protocol
from inkloop.hil.link.protocol import Identity, Request

ODD = [None, True, -1, 1.5, 1e400, 2**70, 40_000, "", "1", "\ud800", [], {}, [[]], [[[]]], [None]]


@dataclass(frozen=True)
class Samples:
    """Sound input, to be damaged."""

    model: Model
    app: Application
    golden: bytes
    firmware: bytes
    folder: Path


def samples(model: Path, folder: Path) -> Samples:
    from inkloop.hil.target import open_target

    target = open_target(model)
    assert target.model
    inkloop.hil(model, checks=["policy-edges"], record=folder / "golden.json")
    project = inkloop.flash(model, "sim-m0").project
    golden = json.loads((folder / "golden.json").read_text())
    golden["episodes"] = [golden["episodes"][0][:4]] * 2
    firmware = next(project.rglob("firmware.elf")).read_bytes()
    return Samples(target.model, target.application, json.dumps(golden).encode(), firmware, folder)


def damaged(data: bytes, draw: random.Random, among: Sequence[int] = ()) -> bytes:
    changed = bytearray(data)
    for _ in range(draw.choice([1, 1, 2, 8])):
        at = draw.choice(among) if among else draw.randrange(len(changed) + 1)
        size = draw.choice([1, 1, 2, 4])
        new = draw.choice([draw.randbytes(size), b"\xff" * size, bytes(size)])
        changed[at : at + size] = new if among else draw.choice([new, new, b"", new * 2])
    return bytes(changed[: draw.randrange(len(data) + 1)] if draw.random() < 0.1 else changed)


class Babbler:
    """A port that answers each frame, but damages some replies before it seals them, and after."""

    name, failure = "babbler", None

    def __init__(self, draw: random.Random) -> None:
        self._draw, self._waiting, self._rate = draw, b"", draw.choice([0.05, 0.3, 0.9])

    def write(self, data: bytes) -> None:
        draw, body = self._draw, frames.decode(data.strip(frames.END))
        assert body
        hello = protocol.IDENTITY.pack(1, 1, 7, draw.random() < 0.8, 0, 0, *[63] * 8)
        payload = body[2:] if body[0] else hello
        reply = bytes([body[0] | protocol.REPLY, body[1]]) + payload
        if draw.random() < self._rate:
            refusal = bytes([protocol.REFUSAL, body[1], draw.randrange(4)])
            reply = draw.choice([damaged(reply, draw)] * 9 + [refusal])
        frame = frames.encode(reply)
        self._waiting += damaged(frame, draw) if draw.random() < self._rate / 2 else frame

    def read(self, most: int) -> bytes:
        data, self._waiting = self._waiting[:most], self._waiting[most:]
        return data


def frames_from_a_board(_: Samples, draw: random.Random) -> None:
    sizes = [draw.choice([0, 1, 57, 300]) for _ in range(draw.randrange(12))]
    kinds = protocol.POLICY, protocol.STEP | protocol.TIMED
    requests = [Request(draw.choice(kinds), draw.randbytes(size), size) for size in sizes]
    with patch.multiple(link, FIRST_PAUSE=1e-4, GIVE_UP_SECONDS=0.05):
        replies = link.Link(Babbler(draw)).exchange(requests)  # type: ignore[arg-type]
    assert [len(reply) for reply in replies] == sizes


class Liar:
    """A link whose replies are all intact, and of the right length, but hold anything."""

    retries = resets = 0

    def __init__(self, true: Identity, draw: random.Random) -> None:
        numbers = [name for name, value in asdict(true).items() if type(value) is int]
        lie: dict[str, Any] = {draw.choice(numbers): draw.choice([0, 1, 5, 40, 65_535])}
        self.identity = replace(true, **lie) if draw.random() < 0.5 else true
        self.port = MagicMock()
        self.port.name = "liar"
        self._draw, self._left, self._steps, self._run = draw, 3000, 0, 0
        self._fill = draw.choice([draw.randbytes, bytes, lambda size: b"\xff" * size])

    def exchange(self, requests: Sequence[Request]) -> list[bytes]:
        self._left -= len(requests)
        if self._left < 0:
            raise inkloop.InkloopError("the board stopped answering")
        return [self._reply(request) for request in requests]

    def _reply(self, request: Request) -> bytes:
        reply, draw = self._fill(request.reply_bytes), self._draw
        if self.identity.firmware == "agent":
            return reply
        # Unless its status is mostly plausible, a run ends at its first reply.
        self._steps, self._run = self._steps + draw.randrange(3), self._run + (request.kind == 7)
        status = struct.pack("<III4B", self._steps, 0, 9, draw.random() < 0.97, 0, 0, self._run)
        if draw.random() < 0.1:
            status = damaged(status, draw, range(16))[:16]
        return status + reply[len(status) :]


def replies_of_the_agent(given: Samples, draw: random.Random) -> None:
    from inkloop.hil.checks.checks import CHECKS

    program = given.model.program
    widths = len(program.inputs), len(program.outputs), program.features, program.actions
    liar = Liar(Identity("agent", program.hash, "cycles", True, *widths, 1, 59, 59, 63), draw)
    with patch.multiple("inkloop.hil.checks.device", Link=lambda _: liar, Port=MagicMock()):
        checks = [draw.choice(list(CHECKS))]
        result = inkloop.hil(given.model, port="liar", checks=checks, vectors=40, sweep=40)
    assert not result.passed


def replies_of_the_app(given: Samples, draw: random.Random) -> None:
    low, high = int(given.app.hash[4:], 16), int(given.app.hash[:4], 16)
    liar = Liar(
        Identity("record", given.model.hash, None, False, 1, 1, low, high, 0, 9, 200, 0), draw
    )
    with (
        patch.multiple("inkloop.hil.app.connection", Link=lambda _: liar, ports=MagicMock()),
        patch("inkloop.hil.app.client.NAP_SECONDS", 0),
    ):
        if draw.random() < 0.5:
            inkloop.run(given.model, port="liar")
        else:
            inkloop.record(given.model, given.folder / "log.csv", seconds=9, port="liar")


def golden_traces(given: Samples, draw: random.Random) -> None:
    path, node = given.folder / "damaged.json", (whole := json.loads(given.golden))
    while True:
        key = draw.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not isinstance(node[key], list) or draw.random() < 0.3:
            break
        node = node[key]
    node[key] = draw.choice(ODD)
    path.write_bytes(draw.choice([json.dumps(whole).encode(), damaged(given.golden, draw)]))
    for episode in read_golden(path, given.model.program):
        assert episode.rows.dtype.kind == "i" and len(episode.rows) == len(episode.results) > 0


def firmware_files(given: Samples, draw: random.Random) -> None:
    path, size = given.folder / "damaged.elf", len(given.firmware)
    headers = [*range(200), *range(size - 2000, size)]
    path.write_bytes(damaged(given.firmware, draw, headers))
    draw.choice([elf.read_contents, elf.flat_image])(path)


Reader = Callable[[Samples, random.Random], None]
READERS: tuple[Reader, ...] = (
    frames_from_a_board,
    replies_of_the_agent,
    replies_of_the_app,
    golden_traces,
    firmware_files,
)


def outcome(reader: Reader, given: Samples, seed: int) -> str:
    try:
        reader(given, random.Random(seed))
    except inkloop.InkloopError as error:
        assert len(str(error).splitlines()) <= 2
        return "refused"
    return "read"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given = samples(options.model, Path(folder))
        for reader in READERS:
            tally: Counter[str] = Counter()
            slowest, end = 0.0, time.monotonic() + options.seconds
            for seed in count():
                if (started := time.monotonic()) > end:
                    break
                try:
                    tally[outcome(reader, given, seed)] += 1
                except Exception as error:
                    tally[f"FINDING {error!r:.80}"] += 1
                slowest = max(slowest, time.monotonic() - started)
            print(f"{reader.__name__}: {dict(tally)}; slowest {slowest:.2f} s", flush=True)


if __name__ == "__main__":
    main()
