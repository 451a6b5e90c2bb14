"""The integer program: what is stored, hashed, interpreted and turned into C."""

import hashlib
import json
from itertools import accumulate
from typing import Self

from pydantic import Field, model_validator

from inkloop.base.records import Many, Record
from inkloop.codegen.ir.ops import (
    CAUSES,
    FAULT_FROZEN,
    FAULT_RUNAWAY,
    FAULT_STALL,
    MAX_OPS,
    Block,
    Hold,
    Slot,
    Table,
    Watch,
)
from inkloop.codegen.ir.proof import prove
from inkloop.codegen.ir.units import conversion
from inkloop.trainer.controller.signals import MAX_INPUTS, MAX_OUTPUTS, Signal


class Program(Record):
    """Three blocks run in turn: counts to features, features to actions, actions to counts.

    A program that exists has passed the overflow proof.
    """

    form: str = Field(pattern=r"^[a-z]{1,16}$")
    """`native` or `table`."""
    summary: str = ""
    """The form's choices, for people."""
    inputs: Many[Signal] = Field(min_length=1, max_length=MAX_INPUTS)
    outputs: Many[Signal] = Field(min_length=1, max_length=MAX_OUTPUTS)
    period: float | None = Field(default=None, gt=0)
    edges: Many[Many[int]]
    """For each feature, where the policy changes from one piece to the next."""
    tables: Many[Table]
    sense: Block
    policy: Block
    drive: Block
    set_points: Many[Signal] = Field(default=(), max_length=MAX_INPUTS)
    slots: Many[Slot] = Field(default=(), max_length=8 * MAX_INPUTS)
    """The state. It begins with each set point, less its initial counts."""
    hold: Hold | None = None
    guard: Many[Watch] = Field(default=(), max_length=MAX_INPUTS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (1 <= self.features <= MAX_INPUTS and 1 <= self.actions <= MAX_OUTPUTS):
            raise ValueError("the policy has too few or too many features or actions")
        if (len(self.edges), len(self.drive.results)) != (self.features, len(self.outputs)):
            raise ValueError("the program needs edges for each feature and a drive for each output")
        if any(abs(2 * edge + 1) > 65535 for edges in self.edges for edge in edges):
            raise ValueError("an edge does not fit 16 bits")
        codes = [op.code for _, block, _ in self.blocks for op in block.ops]
        codes += [op.code for w in self.guard for stage in w.stages for op in stage.block.ops]
        if len(codes) > MAX_OPS or codes.count("walk") > 1:
            raise ValueError(f"the limit is {MAX_OPS:,} operations, of which one may be a walk")
        for name, block, arguments in self.blocks:
            reached = prove(name, block, arguments, self.tables)
        for signal, (_, low, high) in zip(self.outputs, reached, strict=True):
            if low < min(signal.count_range) or high > max(signal.count_range):
                raise ValueError(f"the overflow proof fails: {signal.name!r} can leave its counts")
        self._check_state()
        for watch in self.guard:
            self._check_watch(watch)
        return self

    def _check_state(self) -> None:
        """Each store stays within its slot's bounds, so each recall may rely on them."""
        slots = {(s.stem, n, s.low, s.high, s.length) for n, s in self.numbered_slots.items()}
        for name, block, _ in self.blocks:
            for op in block.ops:
                if op.code == "check" and name != "sense":
                    raise ValueError("only readings can be checked")
                if op.code == "trip":
                    raise ValueError("only the guard can trip")
                if op.code == "wait" and (name != "sense" or self.hold is None):
                    raise ValueError("only a program that holds its outputs can wait")
                kept = op.code in ("recall", "store", "exchange")
                use = (op.stem, *op.constants, 1)[:5]
                array = op.code == "exchange"
                if kept and (name == "policy" or use not in slots or array != (use[-1] != 1)):
                    raise ValueError(f"the overflow proof fails: {name} misuses a slot")
        set_points = [(c.low - c.rest, c.high - c.rest) for c in map(conversion, self.set_points)]
        if set_points != [(slot.low, slot.high) for slot in self.slots[: len(set_points)]]:
            raise ValueError("the overflow proof fails: a set point does not fit its slot")
        if any(
            slot.length > 1 and (n < len(set_points) or slot.cleared)
            for n, slot in enumerate(self.slots)
        ):
            raise ValueError("an array is neither a set point nor cleared")
        if self.hold is not None:
            self._check_hold(self.hold)

    def _check_watch(self, watch: Watch) -> None:
        slots = {(s.stem, n, s.low, s.high) for n, s in enumerate(watch.slots)}
        faults = {CAUSES * watch.input + c for c in (FAULT_FROZEN, FAULT_STALL, FAULT_RUNAWAY)}
        if watch.input >= len(self.inputs) or any(o >= len(self.outputs) for o in watch.outputs):
            raise ValueError("a monitor names a signal that the program lacks")
        if any(slot.length > 1 for slot in watch.slots):
            raise ValueError("a monitor has no array")
        if len({stage.stem for stage in watch.stages}) < len(watch.stages):
            raise ValueError("two stages of a monitor have one name")
        for stage in watch.stages:
            results = prove("guard", stage.block, len(self.inputs) + len(self.outputs), ())
            if results or (stage.phase or 0) >= watch.every:
                raise ValueError("a monitor's stage has a result, or never runs")
            for op in stage.block.ops:
                foreign = op.code in ("recall", "store") and (op.stem, *op.constants) not in slots
                if foreign or op.code in ("check", "exchange", "wait"):
                    raise ValueError("the overflow proof fails: the guard misuses a slot")
                if op.code == "trip" and not faults.issuperset(op.constants[2:]):
                    raise ValueError("a monitor gives a fault that is not its own")

    def _check_hold(self, hold: Hold) -> None:
        singles = {n: slot for n, slot in self.numbered_slots.items() if slot.length == 1}
        countdown = singles.get(hold.countdown)
        waits = sum(op.code == "wait" for op in self.sense.ops)
        if not countdown or (waits, countdown.low, countdown.high) != (1, 0, hold.every - 1):
            raise ValueError("a program that holds its outputs waits once, and counts its steps")
        fits = len(hold.sent) == len(hold.decided) == len(self.outputs)
        for scale, *numbers in zip(
            map(conversion, self.outputs), hold.sent, hold.decided, strict=False
        ):
            for slot in map(singles.get, numbers):
                bounds = slot and (slot.low + scale.rest, slot.high + scale.rest)
                fits = fits and bounds == (scale.low, scale.high)
        if not fits:
            raise ValueError("the overflow proof fails: a held output does not fit its slot")

    @property
    def numbered_slots(self) -> dict[int, Slot]:
        numbers = accumulate((slot.length for slot in self.slots), initial=0)
        return dict(zip(numbers, self.slots, strict=False))

    @property
    def features(self) -> int:
        return len(self.sense.results)

    @property
    def actions(self) -> int:
        return len(self.policy.results)

    @property
    def blocks(self) -> tuple[tuple[str, Block, int], ...]:
        """Each block in the order they run, with its name and its number of arguments."""
        return (
            ("sense", self.sense, len(self.inputs)),
            ("policy", self.policy, self.features),
            ("drive", self.drive, self.actions),
        )

    @property
    def hash(self) -> str:
        """Defaults are left out, so that a field added later leaves stored hashes as they are."""
        content = self.model_dump(mode="json", exclude_defaults=True)
        text = json.dumps(content, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()[:8]
