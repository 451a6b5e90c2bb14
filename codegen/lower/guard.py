"""Lowering a monitor to 16-bit operations. Only the sum of a slowly sampled drive may be wider."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from inkloop.codegen.ir.ops import (
    CAUSES,
    FAULT_FROZEN,
    FAULT_RUNAWAY,
    FAULT_STALL,
    HIGHEST,
    LOWEST,
    ONE,
    Watch,
)
from inkloop.codegen.ir.units import conversion
from inkloop.codegen.lower.quantities import Quantity
from inkloop.codegen.lower.state import Stateful
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.guard.monitor import BEND, LEVEL, Monitor, Term

HALF = 16_000
"""Two numbers of this size can be added in 16 bits, with room for rounding."""
GAIN_ERROR, SPREAD_ERROR = 0.005, 0.04
"""What may be given up for a factor with fewer bytes, each of which costs an AVR two multiplies."""


def lower_monitor(chain: Chain, monitor: Monitor) -> Watch:
    lowering = _Lowering(chain, monitor)
    lowering.watch()
    outputs = tuple(o for o, weight in enumerate(monitor.drives) if weight)
    names = " and ".join(chain.outputs[o].name for o in outputs)
    summary = (
        f"{chain.inputs[monitor.input].name} must answer to {names}, give or take the plant's "
        f"spread and a load of {monitor.balance.allowance:.0%} of the drive; checked every "
        f"{monitor.every * (chain.period or 0):.3g} s"
    )
    slots, block = tuple(lowering.slots.values()), lowering.b.block([])
    return Watch(input=monitor.input, outputs=outputs, summary=summary, slots=slots, block=block)


class _Lowering(Stateful):
    def __init__(self, chain: Chain, monitor: Monitor) -> None:
        super().__init__(len(chain.inputs) + len(chain.outputs))
        self.chain, self.monitor, self.signal = chain, monitor, chain.inputs[monitor.input]

    def watch(self) -> None:
        b, monitor, name = self.b, self.monitor, self.signal.name
        lagged = self.lagged(self.sampled(self.drive()))
        full = self.full_drive(lagged)
        b.note = f"From here on, the whole drive is {full:.0f}"
        gain, offset = lagged.unit * full, -monitor.offset * full
        drive = self.scaled("drive", lagged.register, gain, offset=offset)
        most = max(monitor.warm_up)
        clock = self.slot("age", 0, most, "the samples since init")
        age = self.recall(clock)
        self.store(clock, b.limit(b.raised(age, 1), 0, most))
        change = self.change()

        terms = [self.term(term, full, change, age) for term in monitor.terms]
        b.note = "What the plant's spread and a load can explain"
        allowance = b.const(math.ceil(monitor.balance.allowance * full) + 1)
        for term, x in zip(monitor.terms, terms, strict=True):
            spread = (1 + SPREAD_ERROR) * term.spread / abs(term.gain)
            size = b.op("size", "size", [x])
            allowance = b.plus(self.scaled("spread", size, spread, error=SPREAD_ERROR), allowance)
        self.balance(b.minus(reduce(b.plus, terms), drive), allowance, age, lagged.register, full)
        b.note = f"While {name} does not change at all, the drive should stay where it was"
        self.frozen(change, drive, lagged.register, full)

    def scaled(
        self,
        stem: str,
        x: int,
        gain: float,
        origin: int = 0,
        within: Sequence[int] = (LOWEST, HIGHEST),
        offset: float = 0.0,
        error: float = GAIN_ERROR,
    ) -> int:
        """(x - origin)·gain + offset, with x first clamped."""
        b = self.b
        low, high = max(within[0], b.ranges[x].low), min(within[1], b.ranges[x].high)
        if gain == 1:
            return b.raised(b.limit(x, low, high), round(offset) - origin)
        factor = _factor(gain, error)
        bias = (low - origin) * factor + round(offset) * ONE + ONE // 2
        return b.op("scale", stem, [x], low, high, factor, bias)

    def drive(self) -> Quantity:
        """Of the outputs together, beyond their dead bands and from their safe values."""
        b, monitor, parts = self.b, self.monitor, []
        used = [(o, gain) for o, gain in enumerate(monitor.drives) if gain]
        alone = len(used) == 1 and abs(used[0][1]) > 1 / 1100
        unit = abs(used[0][1]) if alone else 1 / (1024 if monitor.every < 8 else 256)
        for o, weight in used:
            signal, (middle, band) = self.chain.outputs[o], monitor.dead_bands[o]
            b.note = f"What {signal.name} does to the plant"
            gain, counts = weight / unit, sorted(signal.count_range)
            x = self.scaled("applied", len(self.chain.inputs) + o, gain, middle, counts)
            if band:
                safe = conversion(signal).rest - middle
                x = b.op("shrink", "applied", [x, b.const(round(band * abs(gain)))])
                x = b.raised(x, -round((safe - min(max(safe, -band), band)) * gain))
            parts.append(x)
        return Quantity(reduce(b.plus, parts), unit)

    def sampled(self, drive: Quantity) -> Quantity:
        """Its mean since the last sample. Other steps end here."""
        b, x, every = self.b, drive.register, self.monitor.every
        if every == 1:
            return Quantity(self.swap("past", x, "the last drive"), drive.unit)
        low, high = (every * end for end in b.ranges[x][1:])
        slot = self.slot("sum", low, high, "the drive, summed since the last sample")
        countdown = self.slot("countdown", 0, every - 1, "steps until a sample")
        b.note = f"Take a sample at one step in {every}"
        left, total = self.recall(countdown), self.recall(slot)
        self.store(slot, b.choose(left, b.limit(b.plus(total, x), low, high), x))
        again = b.choose(left, b.limit(b.raised(left, -1), 0, every - 1), b.const(every - 1))
        self.store(countdown, again)
        b.op("wait", "waiting", [left])
        bits = 8 * math.ceil(max(b.reach(total).bit_length() - 15, 0) / 8)
        return Quantity(b.shift(total, -bits), drive.unit * 2**bits / every)

    def lagged(self, drive: Quantity) -> Quantity:
        b, lag, x, gain = self.b, self.monitor.lag, drive.register, 1.0
        b.note = "The drive, as late as it reaches the reading"
        if not 100 <= b.reach(x) <= lag.share * HALF:
            gain = _factor(0.7 * lag.share * HALF / b.reach(x), 0.3) / ONE
            x = self.scaled("mean", x, gain, error=0.0)
        for samples in range(lag.delay):
            x = self.swap("past", x, f"the drive, {samples + 1} samples ago")
        if lag.share < 1:
            low, high = (round((end + np.sign(end)) / lag.share) for end in b.ranges[x][1:])
            slot = self.slot("lagged", low, high, "the drive, through the plant's lag")
            x = b.plus(self.scaled("kept", self.recall(slot), 1 - lag.share, error=0.0), x)
            self.store(slot, x := b.limit(x, low, high))
        return Quantity(x, drive.unit / gain * lag.share)

    def reach(self, term: Term) -> int:
        """The counts that a term is clamped to: enough that a jump alone trips the guard."""
        monitor, own = self.monitor, [t for t in self.monitor.terms if t.input == term.input]
        leads = term.input == monitor.input and term.order == max(t.order for t in own)
        jump = (2 * monitor.balance.threshold + 2) / (abs(term.gain) - term.spread) * leads
        return min(math.ceil(max(1.5 * term.reach, jump)), HIGHEST if term.order else ONE)

    def full_drive(self, lagged: Quantity) -> float:
        """As large as lets every sum fit, or a little less if that saves multiplies."""
        monitor = self.monitor
        drive = self.b.reach(lagged.register) * lagged.unit + abs(monitor.offset)
        terms = [abs(term.gain) * self.reach(term) for term in monitor.terms]
        widest = max(terms) + 2 * monitor.balance.threshold + sum(terms) + drive
        most = 1.9 * HALF / max(widest, 2 * (monitor.frozen.threshold + 2 * drive))
        gains = [lagged.unit, *(term.gain for term in monitor.terms)]

        def multiplies(full: float) -> int:
            factors = (abs(_factor(gain * full, GAIN_ERROR)) for gain in gains)
            return sum(np.count_nonzero(list(factor.to_bytes(8, "little"))) for factor in factors)

        return float(min(most * np.linspace(1, 0.7, 120), key=multiplies))

    def change(self) -> int:
        b, signal, x = self.b, self.signal, self.monitor.input
        b.note = f"How far {signal.name} has moved"
        turn = ONE
        if signal.wraps and not signal.per_count:
            turn = round(2 * signal.half_width / abs(signal.resolution))
            x = b.wrap(x, min(signal.count_range), turn)
        return b.wrap(b.minus(x, self.swap("last", x, "the last reading")), -(turn // 2), turn)

    def term(self, term: Term, full: float, change: int, age: int) -> int:
        b, signal, reach, x = self.b, self.chain.inputs[term.input], self.reach(term), change
        what = ("level", "speed", "acceleration")[term.order]
        b.note = f"The drive that the {what} of {signal.name} calls for"
        low, high = term.origin - reach, term.origin + reach
        if term.order == BEND:
            x = b.wrap(b.minus(x, self.swap("moved", x, "its last change")), LOWEST, ONE)
        elif term.order == LEVEL and signal.per_count:
            slot = self.slot("position", LOWEST, HIGHEST, "its counts since init")
            x = b.plus(self.recall(slot), self.pick(age, 0, b.const(0), x))
            self.store(slot, x := b.wrap(x, LOWEST, ONE))
        elif term.order == LEVEL:
            first, last = sorted(signal.count_range)
            x, low, high = term.input, *(min(max(end, first), last) for end in (low, high))
        return self.scaled(what, x, term.gain * full, term.origin, (low, high))

    def pick(self, test: int, limit: int, up_to: int, above: int) -> int:
        return self.b.op("pick", "picked", [test, up_to, above], limit)

    def trip(self, test: int, cause: int) -> None:
        self.b.op("trip", "tripped", [test, cause])

    def fault(self, cause: int) -> int:
        return self.b.const(cause + CAUSES * self.monitor.input)

    def balance(self, residual: int, allowance: int, age: int, drive: int, full: float) -> None:
        """A glitch passes the threshold at one sample, and takes itself back at the next."""
        b, monitor, zero = self.b, self.monitor, self.b.const(0)
        threshold = math.ceil(monitor.balance.threshold * full)
        most = max(min(HIGHEST - b.reach(residual), HALF), threshold + 1)
        slot = self.slot("unexplained", -most, most, "the effect that nothing explains, summed")
        before = self.recall(slot)
        b.note = "Sum what is left. Just after init, an earlier drive may still be at work"
        x = b.limit(b.op("shrink", "left", [b.plus(before, residual), allowance]), -most, most)
        late, early = monitor.warm_up
        young = self.pick(age, early - 1, zero, b.limit(x, -most, 0)) if early < late else zero
        self.store(slot, x := self.pick(age, late - 1, young, x))
        b.note = "Trip if it is too large at two samples in a row"
        twice = self.pick(b.op("mirror", "alike", [before, x]), threshold, zero, b.const(1))
        along = b.op("mirror", "along", [x, drive]) if b.ranges[drive].low < 0 else x
        cause = self.pick(along, 0, self.fault(FAULT_STALL), self.fault(FAULT_RUNAWAY))
        self.trip(self.pick(b.op("size", "size", [x]), threshold, zero, twice), cause)

    def frozen(self, change: int, drive: int, driven: int, full: float) -> None:
        b, monitor, zero = self.b, self.monitor, self.b.const(0)
        rested, threshold = monitor.lag.memory + 1, math.ceil(monitor.frozen.threshold * full)
        longest = min(max(rested, monitor.longest_still), HIGHEST - 2) + 1
        clock = self.slot("still", 0, longest, "the samples for which the reading has not changed")
        still = b.choose(change, zero, b.limit(b.raised(self.recall(clock), 1), 0, longest))
        self.store(clock, still)
        anchor = self.slot("resting", *b.ranges[drive][1:], "the drive when it came to rest")
        resting = self.recall(anchor)
        self.store(anchor, self.pick(still, rested, drive, resting))
        slot = self.slot("ignored", -threshold - 1, threshold + 1, "the drive since then, summed")
        x = b.plus(self.recall(slot), b.minus(drive, resting))
        x = b.op("shrink", "left", [x, b.const(math.ceil(monitor.frozen.allowance * full) + 1)])
        x = self.pick(still, rested, zero, b.limit(x, -threshold - 1, threshold + 1))
        self.store(slot, x)
        stuck = self.pick(still, longest - 1, zero, driven) if monitor.longest_still else zero
        test = self.pick(b.op("size", "size", [x]), threshold, stuck, b.const(1))
        self.trip(test, self.fault(FAULT_FROZEN))


def _factor(gain: float, error: float) -> int:
    """In 65536ths, with as many low bytes cleared as that relative error allows."""
    options = (round(gain * ONE / step) * step for step in (ONE, 256))
    near = (factor for factor in options if abs(factor - gain * ONE) <= error * abs(gain) * ONE)
    return next(near, round(gain * ONE))
