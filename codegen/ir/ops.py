"""The parts of an integer program. docs/program.md specifies each operation."""

from enum import Enum, IntEnum, auto
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from inkloop.base.records import Many, Record

LOWEST, HIGHEST = -32768, 32767
ONE = 65536
"""What a share, or a gain, of one would be."""
WIDEST = 2**31 - 1
LARGEST_VALUE = 1e30
"""Of a learned policy: in any unit, it and its square are still finite."""
MAX_OPS = 50_000
"""In a program: about a megabyte of code."""
MAX_SPANS = 255
CURVE_SPANS = 128
"""Spans in the table through which a tree's walk may pass its memberships."""
SPLIT_WORDS = 6
LITERALS = ("const", "share", "empty")
"""Operations that compute nothing."""
EFFECTS = ("store", "check", "wait", "trip")
"""Operations that are run for what they do. Each passes its argument on."""
FAULT_NAN, FAULT_RANGE, FAULT_FROZEN, FAULT_STALL, FAULT_RUNAWAY = range(1, 6)
CAUSES = 8
"""A monitor's fault is its cause, plus this many times the number of its input."""
WAITING = -1
"""In place of a fault: this step only holds the outputs."""
MAX_SLOT_LENGTH = 255

Cells = Literal["word", "byte", "slope"]
Stem = Annotated[str, Field(pattern=r"^[a-z]{1,16}$")]
"""The start of a name in the generated C; a number completes it."""


class Kind(Enum):
    """What a register holds."""

    VALUE = auto()
    """A signed 16-bit number."""
    WIDE = auto()
    """A signed 32-bit number. Only the signal chain has them."""
    SHARE = auto()
    """An unsigned 16-bit fraction."""
    BYTE = auto()
    """An unsigned 8-bit fraction."""
    SUMS = auto()
    """A total weight, and the total of the values so weighted."""


class Code(IntEnum):
    """The operations. Files hold their names, in lower case."""

    CONST = auto()
    SHARE = auto()
    LOCATE = auto()
    INDEX = auto()
    READ = auto()
    PATCH = auto()
    LERP = auto()
    ADD = auto()
    SCALE = auto()
    RAMP = auto()
    COARSEN = auto()
    BOOST = auto()
    MIRROR = auto()
    PEAK = auto()
    PICK = auto()
    SPLIT = auto()
    EMPTY = auto()
    GATHER = auto()
    MEAN = auto()
    WALK = auto()
    RECALL = auto()
    STORE = auto()
    CHECK = auto()
    PLUS = auto()
    MINUS = auto()
    TIMES = auto()
    SHIFT = auto()
    LIMIT = auto()
    WRAP = auto()
    SIGN = auto()
    CHOOSE = auto()
    EXCHANGE = auto()
    WAIT = auto()
    SIZE = auto()
    SHRINK = auto()
    TRIP = auto()
    MEDIAN = auto()


class Op(NamedTuple):
    """Reads the registers `args` and fills the next free ones."""

    code: str
    stem: Stem
    args: Many[int] = ()
    constants: Many[int] = ()
    note: str = ""


class Block(Record):
    """Straight-line code. Its first registers hold its arguments."""

    ops: Many[Op] = Field(max_length=MAX_OPS)
    results: Many[int]


class Slot(Record):
    """A number that is kept between steps. It starts at zero, and stays within its bounds."""

    stem: Stem
    low: int = Field(ge=-WIDEST, le=0)
    high: int = Field(ge=0, le=WIDEST)
    note: str = ""
    cleared: bool = False
    """Whether a fault puts it back to zero."""
    length: int = Field(default=1, ge=1, le=MAX_SLOT_LENGTH)
    """More than one makes it an array, which takes that many slot numbers."""


class Hold(Record):
    """The slots of a program that decides at only one step in `every`."""

    every: int = Field(ge=2)
    countdown: int
    """The steps that are left to wait."""
    sent: Many[int]
    """What a step that waits gives each output, less its safe counts."""
    decided: Many[int]
    """The same once any slew limit has been met, by the next decision."""


class Stage(Record):
    """Part of a monitor's work. Its block takes the inputs, then the outputs, and has no result."""

    stem: Stem
    phase: int | None = Field(default=None, ge=0)
    """It runs at this one step of the monitor's `every`, or else at all of them."""
    block: Block


class Watch(Record):
    """One monitor of the guard. Its stages share its slots, and run in order."""

    input: int = Field(ge=0)
    outputs: Many[Annotated[int, Field(ge=0)]]
    """Those that should move it."""
    summary: str = ""
    """What trips it, for people."""
    weak: bool = False
    """Whether it allows so much that the firmware should run its stall check too."""
    every: int = Field(ge=1, le=WIDEST)
    slots: Many[Slot] = Field(max_length=MAX_SLOT_LENGTH)
    stages: Many[Stage] = Field(min_length=1, max_length=8)


class Table(Record):
    """Constants in flash.

    A `byte` stands for 256 times its value. `slope` cells come in pairs: a knot, and the rise
    from it to the next.
    """

    stem: Stem
    cells: Cells = "word"
    rows: Many[Many[int]]
    """Stored end to end; the division only lays out the C."""
    title: str = ""
    notes: Many[str] = ()
    """What the first rows mean, one each."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        top = 127 if self.cells == "byte" else HIGHEST
        if not self.rows or not all(
            row and ~top <= min(row) <= max(row) <= top for row in self.rows
        ):
            raise ValueError(f"a table needs rows of numbers from {~top} to {top}")
        return self

    @property
    def numbers(self) -> list[int]:
        return [number for row in self.rows for number in row]

    @property
    def flash_bytes(self) -> int:
        return sum(map(len, self.rows)) * (1 if self.cells == "byte" else 2)
