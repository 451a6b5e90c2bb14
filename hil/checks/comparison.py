"""Telling a wrong chip from a right one, and both from a bad line."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.base.errors import InkloopError
from inkloop.hil.checks.device import Device, pack
from inkloop.hil.checks.sweep import Sweep
from inkloop.hil.link.frames import checksum
from inkloop.hil.link.protocol import GUARD, POLICY, STEP, STEP_FLOAT


@dataclass(frozen=True)
class Mismatch:
    """`index` is the row's place in its check."""

    function: str
    index: int
    inputs: tuple[float, ...]
    expected: tuple[float, ...]
    got: tuple[float, ...]
    expected_fault: int
    got_fault: int

    def __str__(self) -> str:
        def result(outputs: tuple[float, ...], fault: int) -> str:
            return f"{list(outputs)}" + (f" with fault {fault}" if fault else "")

        return (
            f"{self.function}({list(self.inputs)}) "
            f"gave {result(self.got, self.got_fault)} on the chip, "
            f"expected {result(self.expected, self.expected_fault)}"
        )


@dataclass(frozen=True)
class Tally:
    vectors: int
    mismatches: int
    first: Mismatch | None = None


def compare(
    operation: int,
    rows: Integers,
    expected: Integers,
    ask: Callable[[], Integers],
    got: Integers | None = None,
    tolerance: Integers | int = 0,
) -> Tally:
    """Compare the chip's results, from `ask` unless already `got`.

    A CRC lets one damaged frame in 65,536 through, so a difference must show twice to count.
    """
    got = ask() if got is None else got
    wrong = np.flatnonzero((np.abs(got - expected) > tolerance).any(axis=1))
    if not len(wrong):
        return Tally(len(rows), 0)
    at = int(wrong[0])
    if not np.array_equal(ask()[at], got[at]):
        raise _unrepeatable(rows[at])
    return Tally(len(rows), len(wrong), _mismatch(operation, at, rows[at], expected[at], got[at]))


def compare_sweeps(
    device: Device, operation: int, sweeps: list[Sweep], expect: Callable[[Integers], Integers]
) -> Tally:
    """Each sweep whose checksum differs counts as one mismatch; the first is traced to its row."""
    vectors, mismatches, first = 0, 0, None
    for sweep in sweeps:
        expected = expect(sweep.rows())
        if device.sweep(operation, sweep) != checksum(pack(operation, expected)):
            mismatches += 1
            first = first or _bisect(device, operation, sweep, expected, vectors)
        vectors += sweep.count
    return Tally(vectors, mismatches, first)


def _bisect(
    device: Device, operation: int, sweep: Sweep, expected: Integers, offset: int
) -> Mismatch:
    right, wrong = 0, sweep.count
    while wrong - right > 1:
        middle = (right + wrong) // 2
        same = device.sweep(operation, sweep.head(middle)) == checksum(
            pack(operation, expected[:middle])
        )
        right, wrong = (middle, wrong) if same else (right, middle)
    row = sweep.rows()[right]
    if operation == STEP:
        device.sweep(STEP, sweep.head(right))
    got = (device.steps if operation == STEP else device.policy)(row[None])[0]
    if np.array_equal(got, expected[right]):
        raise _unrepeatable(row)
    return _mismatch(operation, offset + right, row, expected[right], got)


def _mismatch(
    operation: int, at: int, row: Integers, expected: Integers, got: Integers
) -> Mismatch:
    def numbers(words: Integers) -> tuple[float, ...]:
        return tuple(
            (words.astype("<i2").view("<f4") if operation == STEP_FLOAT else words).tolist()
        )

    if operation == POLICY:
        return Mismatch("policy", at, numbers(row), numbers(expected), numbers(got), 0, 0)
    name = {STEP: "step", STEP_FLOAT: "step_float", GUARD: "guard"}[operation]
    faults = int(expected[-1]), int(got[-1])
    return Mismatch(name, at, numbers(row), numbers(expected[:-1]), numbers(got[:-1]), *faults)


def _unrepeatable(row: Integers) -> InkloopError:
    return InkloopError(
        f"the chip gave two different answers around the input {row.tolist()}: the line is very "
        "noisy, or the firmware reads memory that it never set; check the cable and run again"
    )
