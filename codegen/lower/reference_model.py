"""Lowering a reference model. `chain_kernel._follow` is the same in floating point."""

import math
from dataclasses import dataclass
from functools import reduce

from inkloop.codegen.ir.ops import HIGHEST, LOWEST
from inkloop.codegen.lower.quantities import ROOM, Quantity
from inkloop.codegen.lower.state import Stateful
from inkloop.trainer.controller.chain import ReferenceModel
from inkloop.trainer.controller.signals import Signal

TERM = ROOM // 2
"""The most that one term of a sum may reach."""


@dataclass(frozen=True)
class Followed:
    reference: int
    """The register of the model's delayed value, in the reading's own counts."""
    drive: Quantity
    asked: int
    """The slot in which the model expects the policy's last action."""


def follow(
    state: Stateful,
    model: ReferenceModel,
    signal: Signal,
    output: Signal,
    reading: Quantity,
    target: Quantity,
    middle: float,
    share: float,
) -> Followed:
    """`middle` is that of the set point's range, and `share` that of the model's filter.

    Drives are worked out as Q15 actions.
    """
    b, name, started = state.b, signal.name, state.started()
    action = output.half_width / -LOWEST

    def total(unit: float, *terms: tuple[float, Quantity]) -> int:
        scaled = [Quantity(q.register, factor * q.unit) for factor, q in terms if factor]
        parts = [b.converted(q, unit, 0.0, -TERM, TERM) for q in scaled]
        return reduce(b.plus, parts or [b.const(0)])

    b.note = f"The reference for {name}: a model of the plant, steered to the set point"
    low, high = reading.bounds(signal.low, signal.high)
    if not signal.per_count:
        # The top of a Q15 range lies past the last count, and would make the past 32 bits wide.
        high = min(high, HIGHEST)
    bits = _spare_bits(max(-low, high))
    unit, low, high = reading.unit / 2**bits, low << bits, high << bits
    kept = state.slot("model", low, high, f"the model's {name}, in 2^-{bits} counts")
    place = b.choose(started, state.recall(kept), b.shift(reading.register, bits))
    error = Quantity(b.minus(b.converted(target, unit, reading.offset, low, high), place), unit)

    fastest = model.fastest(signal, output) / abs(unit)
    finer = _spare_bits(fastest) if model.damping != 1 else 0
    most, speed_slot = math.ceil(fastest * 2**finer), None
    speed = Quantity(b.const(0), unit / 2**finer)
    if model.damping != 1:
        speed_slot = state.slot("speed", -most, most, f"the change of the model's {name}", True)
        speed = Quantity(state.recall(speed_slot), speed.unit)

    slope = model.stiffness / model.gain
    hold = b.const(min(max(round((model.bias - output.centre) / action), LOWEST), HIGHEST))
    if abs(slope) * signal.half_width > action:
        steady = Quantity(
            target.register, slope * target.unit, model.bias + slope * (target.offset - middle)
        )
        hold = b.converted(steady, action, output.centre, LOWEST, HIGHEST)
    asked = state.slot("asked", LOWEST, HIGHEST, f"the last action on {output.name}", True)
    drove = state.slot(
        "drove", 3 * LOWEST, -3 * LOWEST, f"the model's share of {output.name}", True
    )
    feedback = b.minus(state.recall(asked), state.recall(drove))
    base = b.limit(b.plus(hold, feedback), LOWEST, HIGHEST)
    wanted = total(action, (model.error_gain, error), (-model.rate_gain, speed))
    over = min(round(model.overdrive / action), -LOWEST)
    offered = b.limit(b.plus(base, wanted), LOWEST - over, HIGHEST + over)
    more = b.minus(b.limit(offered, LOWEST, HIGHEST), base)
    state.store(drove, b.plus(hold, more))
    drive = b.plus(hold, b.minus(offered, base))

    terms = [(model.stiffness, error), (model.gain, Quantity(more, action))]
    terms.append((-model.damping * (model.damping != 1), speed))
    change = b.limit(b.plus(total(speed.unit, *terms), speed.register), -most, most)
    if speed_slot is not None:
        state.store(speed_slot, change)
    state.store(kept, b.limit(b.plus(place, b.shift(change, -finer)), low, high))
    if share < 1:
        smooth = state.slot("filter", low, high, f"the model's {name}, filtered")
        before = b.choose(started, state.recall(smooth), place)
        place = b.limit(b.plus(before, b.times(b.minus(place, before), share)), low, high)
        state.store(smooth, place)
    reference = state.delayed(b.shift(place, -bits), model.delay, f"reference for {name}")
    return Followed(reference, Quantity(drive, action, output.centre), asked)


def _spare_bits(reach: float) -> int:
    """By how many bits a number may be shifted up. An AVR shifts by whole bytes for free."""
    bits = min(max(math.floor(math.log2(TERM / 2 / max(reach, 1.0))), 0), 16)
    return bits if bits < 16 and bits % 8 > 3 else bits - bits % 8
