"""Golden traces: closed-loop episodes kept in a file, to hold later firmware against."""

import json
import re
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from inkloop.base.errors import InkloopError
from inkloop.base.files import read_file
from inkloop.base.records import Record, first_problem
from inkloop.base.replacing import FileKind, write_output
from inkloop.base.seal import MARKER
from inkloop.codegen.ir.program import Program
from inkloop.hil.checks.closed_loop import Episode, replay
from inkloop.hil.checks.comparison import Tally, compare
from inkloop.hil.checks.device import Device
from inkloop.hil.link.protocol import STEP
from inkloop.trainer.controller.signals import INT16

MOST_BYTES, MOST_STEPS, MOST_EPISODES = 8 * 2**20, 250_000, 1_000
GOLDEN = FileKind(
    "a golden trace",
    rb'{"golden": 1, "model": ',
    released=re.compile(rb'.*"episodes": \[\[[\[\]\d\s,-]*}\s*\Z').match,
)

# Stopping at the first fault keeps a file of a million faults cheap to refuse.
_Count = Annotated[int, Field(ge=INT16[0], le=INT16[1], strict=True)]
_Step = Annotated[list[_Count], Field(min_length=3, fail_fast=True)]
_Steps = Annotated[list[_Step], Field(min_length=1, fail_fast=True)]


class _File(Record):
    golden: Literal[1]
    model: str
    generator: str = ""
    inputs: list[str] = Field(fail_fast=True)
    outputs: list[str] = Field(fail_fast=True)
    episodes: list[_Steps] = Field(min_length=1, max_length=MOST_EPISODES, fail_fast=True)
    """A step is its input counts, its output counts and its fault code."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        width = len(self.inputs) + len(self.outputs) + 1
        if any(len(step) != width for steps in self.episodes for step in steps):
            raise ValueError(f"each step must have {width} numbers")
        return self


def write_golden(path: Path, program: Program, episodes: Sequence[Episode]) -> None:
    """One step to a line, so that a diff shows where two recordings part."""
    head = {"golden": 1, "model": program.hash, "generator": MARKER, **_signals(program)}
    blocks = [
        ",\n".join(map(json.dumps, np.hstack([episode.rows, episode.results]).tolist()))
        for episode in episodes
    ]
    body = "\n], [\n".join(blocks)
    raw = f'{json.dumps(head)[:-1]}, "episodes": [[\n{body}\n]]}}\n'.encode()
    _check_size(path, raw)
    write_output(path, GOLDEN, raw)


def read_golden(path: Path, program: Program) -> list[Episode]:
    raw = read_file(path, MOST_BYTES, "a golden trace", "record one with --record")
    _check_size(path, raw)
    try:
        stored = _File.model_validate(json.loads(raw))
    except (ValueError, RecursionError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise InkloopError(f"{path} is not a golden trace ({cause}); record it again") from None
    if _signals(program) != {"inputs": stored.inputs, "outputs": stored.outputs}:
        theirs = f"{reprlib.repr(stored.inputs)} to {reprlib.repr(stored.outputs)}"
        raise InkloopError(
            f"{path} was recorded from {theirs}, not from this model's signals; record it again"
        )
    return [Episode(*np.hsplit(np.array(steps), [len(stored.inputs)])) for steps in stored.episodes]


def compare_golden(device: Device, episodes: Sequence[Episode], tolerance: int = 0) -> Tally:
    """Outputs may be off by `tolerance` counts; fault codes may not."""
    rows = np.vstack([episode.rows for episode in episodes])
    expected = np.vstack([episode.results for episode in episodes])
    allowed = np.array([tolerance] * device.identity.outputs + [0])
    return compare(STEP, rows, expected, lambda: replay(device, episodes), tolerance=allowed)


def _check_size(path: Path, raw: bytes) -> None:
    """Before it is parsed, when each list or key takes fifty times its length."""
    lists, keys = raw.count(b"[") + raw.count(b"{"), raw.count(b":")
    if len(raw) > MOST_BYTES or lists + 10 * keys > MOST_STEPS + 2 * MOST_EPISODES:
        raise InkloopError(
            f"{path} is over the limit for a golden trace ({MOST_STEPS:,} steps in "
            f"{MOST_BYTES >> 20} MB); record fewer --episodes"
        )


def _signals(program: Program) -> dict[str, list[str]]:
    return {
        "inputs": [signal.name for signal in program.inputs]
        + [f"set point of {signal.name}" for signal in program.set_points],
        "outputs": [signal.name for signal in program.outputs],
    }
