"""The faults of a step and of the guard, in words."""

from collections.abc import Sequence

from inkloop.codegen.ir.ops import (
    CAUSES,
    FAULT_FROZEN,
    FAULT_NAN,
    FAULT_RANGE,
    FAULT_RUNAWAY,
    FAULT_STALL,
)
from inkloop.codegen.ir.program import Program

WORDS = {
    FAULT_NAN: "a reading or an output was NaN",
    FAULT_RANGE: "a reading left its valid range",
    FAULT_FROZEN: "{input} has stopped changing, though {drives} should move it: "
    "its sensor is frozen or unplugged, or the rig is jammed",
    FAULT_STALL: "{input} does not follow {drives}: its sensor is detached, frozen, reversed or "
    "swapped, or the actuator is dead, stuck or overloaded",
    FAULT_RUNAWAY: "{input} moves further than {drives} can explain: "
    "the actuator is stuck on, or the sensor is frozen, swapped or drifting",
}


def cause_text(cause: int, name: str, outputs: Sequence[str]) -> str:
    return WORDS[cause].format(input=name, drives=" and ".join(outputs) or "the drive")


def fault_text(program: Program, fault: int) -> str:
    number, cause = divmod(fault, CAUSES)
    outputs = next((watch.outputs for watch in program.guard if watch.input == number), ())
    names = [program.outputs[o].name for o in outputs]
    return cause_text(cause, program.inputs[number].name, names)
