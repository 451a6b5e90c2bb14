"""Lowering a monitor to 16-bit operations. Only the sum of a slowly sampled drive may be wider."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import product
from string import digits

import numpy as np

from inkloop.codegen.ir.ops import (
    CAUSES,
    FAULT_FROZEN,
    FAULT_RUNAWAY,
    FAULT_STALL,
    HIGHEST,
    LOWEST,
    ONE,
    Stage,
    Watch,
)
from inkloop.codegen.ir.units import conversion
from inkloop.codegen.lower.quantities import Arithmetic, Quantity
from inkloop.codegen.lower.state import Stateful
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.guard.monitor import BEND, CHANGE, LEVEL, Flicker, Monitor, Term

HALF = 16_000
"""Two numbers of this size can be added in 16 bits, with room for rounding."""
PARTS, DRIVEN = 6, 0.1
"""The pieces of a sample's work; and the share of the drive that should move a saturated sensor."""
SURE = 3
"""A threshold, in samples of the whole drive, that one late sample cannot pass."""
EFFORTS = {"const": 0, "scale": 38, "trip": 14, "shrink": 14, "median": 18, "limit": 9, "wrap": 4}
"""About how many AVR cycles an operation takes, where that is not four."""
GAIN_ERROR, SPREAD_ERROR = 0.005, 0.04
"""What may be given up for a factor with fewer bytes, each of which costs an AVR two multiplies."""


def lower_monitor(chain: Chain, monitor: Monitor) -> Watch:
    # Each of the parts after the first begins at the same step as the one before, or at the next.
    phases = {tuple(np.cumsum([0, *cuts]).tolist()) for cuts in product((0, 1), repeat=PARTS - 1)}
    options = (
        _Lowering(chain, monitor, each) for each in sorted(phases) if each[-1] < monitor.every
    )
    lowering = min(options, key=lambda each: each.efforts)
    outputs = tuple(o for o, weight in enumerate(monitor.drives) if weight)
    names = " and ".join(chain.outputs[o].name for o in outputs)
    summary = (
        f"{chain.inputs[monitor.input].name} must answer to {names}, give or take the plant's "
        f"spread and a load of {monitor.balance.allowance:.0%} of the drive; checked every "
        f"{monitor.every * (chain.period or 0):.3g} s"
    )
    return Watch(
        input=monitor.input,
        outputs=outputs,
        summary=summary,
        weak=monitor.weak,
        every=monitor.every,
        slots=tuple(lowering.slots.values()),
        stages=lowering.stages,
    )


class _Lowering(Stateful):
    """The work is shared among steps, so that the longest is short."""

    def __init__(self, chain: Chain, monitor: Monitor, phases: Sequence[int]) -> None:
        self.arguments = len(chain.inputs) + len(chain.outputs)
        super().__init__(self.arguments)
        self.chain, self.monitor, self.signal = chain, monitor, chain.inputs[monitor.input]
        self.numbers: dict[str, int] = {}
        self.made: dict[str, tuple[int, str]] = {}
        """What the parts of this stage have made for later ones: its register, and a note."""
        self.stored: dict[str, int] = {}
        """What this stage has put in slots. A second recall would be merged with the first."""
        self.constants: dict[str, int] = {}
        self.read = sorted({monitor.input, *(term.input for term in monitor.terms)})
        self.declare("age", 0, max(monitor.warm_up), "the samples since init")
        for i in self.read:
            name = chain.inputs[i].name
            self.declare(self.of("last", i), LOWEST, HIGHEST, f"{name} at the last sample")
            self.declare(self.of("earlier", i), LOWEST, HIGHEST, f"{name} at the last step")
        unit = self.gather()
        gather = self.finished("gather", None)
        self.full = self.drive(unit)
        """The whole drive."""
        drive, stages = self.finished("drive", monitor.every - 1), []
        parts = self.sample, self.hold, self.speed, self.acceleration, self.balance, self.frozen
        for part, phase, following in zip(parts, phases, [*phases[1:], None], strict=True):
            part()
            if following != phase:
                for stem, (x, note) in self.made.items() if following else ():
                    self.numbers.pop(
                        stem, None
                    )  # Its bounds may have grown since an earlier stage.
                    self.keep(stem, x, f"{note}, after step {phase + 1}")
                stages.append(self.finished(part.__name__, phase))
        self.stages = (*stages, drive, gather)

    @property
    def efforts(self) -> list[int]:
        """Of each step, the greatest first."""
        efforts = Counter[int | None]()
        for stage in self.stages[:-1]:
            efforts[stage.phase] += sum(EFFORTS.get(op.code, 4) for op in stage.block.ops)
        return sorted(efforts.values(), reverse=True)

    def finished(self, stem: str, phase: int | None) -> Stage:
        block, self.b = self.b.block([]), Arithmetic(self.arguments)
        self.made, self.stored = {}, {}
        return Stage(stem=stem, phase=phase, block=block)

    def of(self, stem: str, i: int) -> str:
        return stem if i == self.monitor.input else f"{stem}{i}"

    def give(self, stem: str, x: int, note: str) -> None:
        """To a later part. It takes a slot only if that part is in another stage."""
        _, low, high = self.b.ranges[x]
        self.constants.pop(stem, None)
        if low == high:
            self.constants[stem] = low
        else:
            self.made[stem] = x, note

    def take(self, stem: str) -> int:
        if stem in self.constants:
            return self.b.const(self.constants[stem])
        return self.made.pop(stem)[0] if stem in self.made else self.kept(stem)

    def declare(self, stem: str, low: int, high: int, note: str) -> int:
        self.numbers[stem] = self.slot(stem.rstrip(digits), low, high, note)
        return self.numbers[stem]

    def kept(self, stem: str) -> int:
        return self.stored[stem] if stem in self.stored else self.recall(self.numbers[stem])

    def keep(self, stem: str, x: int, note: str = "") -> None:
        """The first use declares the slot."""
        if stem not in self.numbers:
            self.declare(stem, *self.b.ranges[x][1:], note)
        self.store(self.numbers[stem], x)
        self.stored[stem] = x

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

    def pick(self, test: int, limit: int, up_to: int, above: int) -> int:
        return self.b.op("pick", "picked", [test, up_to, above], limit)

    def trip(self, x: int, before: int, limit: int, *causes: int) -> None:
        """If both are below -limit, or both above limit."""
        faults = (cause + CAUSES * self.monitor.input for cause in causes)
        self.b.op("trip", "tripped", [x, before], -limit, limit, *faults)

    def gather(self) -> float:
        """At every step. Returns the unit of the sum of the drive."""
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
        x = reduce(b.plus, parts)
        low, high = (monitor.every * end for end in b.ranges[x][1:])
        self.declare("sum", low, high, "the drive, summed between samples")
        self.keep(
            "sum", b.limit(b.plus(self.kept("sum"), x), low, high) if monitor.every > 1 else x
        )
        self.declare("moved", 0, 1, "whether the reading has changed since the last sample")
        change = b.wrap(b.minus(monitor.input, self.kept("earlier")), LOWEST, ONE)
        self.keep("moved", b.choose(change, b.const(1), self.kept("moved")))
        for i in self.read:
            self.keep(self.of("earlier", i), i)
        return unit / monitor.every

    def drive(self, unit: float) -> float:
        """At the step before a sample. Returns the size of the whole drive."""
        lagged = self.lagged(unit)
        full = self.full_drive(lagged)
        self.b.note = f"From here on, the whole drive is {full:.0f}"
        drive = self.scaled("drive", lagged.register, lagged.unit * full)
        self.keep("drive", drive, "the drive that has reached the reading")
        return full

    def sample(self) -> None:
        for i in self.read:
            change = self.median(i)
            for term in (term for term in self.monitor.terms if term.input == i and term.order):
                stem = "change" if term.order == CHANGE else "bending"
                self.give(stem, change, "how far it has moved since the last sample")

    def median(self, i: int) -> int:
        """Of the last sample and the last two readings. Returns how far it is from the first."""
        b, signal, last = self.b, self.chain.inputs[i], self.kept(self.of("last", i))
        b.note = f"{signal.name} moves only as far as two readings in a row agree"
        given, turn = (
            (i, self.kept(self.of("earlier", i))),
            round(2 * signal.half_width / abs(signal.resolution)),
        )
        if signal.wraps or signal.per_count:
            now, earlier = (b.wrap(b.minus(x, last), LOWEST, ONE) for x in given)
            circle = self.chain.goes_short_way(signal) and turn < ONE
            if circle:
                now, earlier = (b.wrap(x, -(turn // 2), turn) for x in (now, earlier))
            change = b.op("median", "change", [b.const(0), now, earlier])
            x = b.minus(i, b.minus(now, change)) if circle else b.plus(last, change)
            x = b.wrap(x, LOWEST, ONE)
        else:
            x = b.op("median", "steady", [last, *given])
            change = b.wrap(b.minus(x, last), LOWEST, ONE)
        self.keep(self.of("last", i), b.choose(self.kept("age"), x, i))
        return change

    def hold(self) -> None:
        b, monitor = self.b, self.monitor
        expected = b.raised(self.kept("drive"), -round(monitor.offset * self.full))
        allowance = b.const(math.ceil(monitor.balance.allowance * self.full) + 1)
        for term in (term for term in monitor.terms if term.order == LEVEL):
            signal, reach = self.chain.inputs[term.input], self.reach(term)
            b.note = f"The drive that it takes to hold {signal.name} there"
            x = self.kept(self.of("last", term.input))
            if signal.per_count:
                self.declare("first", LOWEST, HIGHEST, "the first reading")
                first = self.pick(self.kept("age"), 1, x, self.kept("first"))
                self.keep("first", first)
                x = b.wrap(b.minus(x, first), LOWEST, ONE)
            low, high = sorted(signal.count_range)
            ends = [min(max(term.origin + side * reach, low), high) for side in (-1, 1)]
            x = self.scaled("level", x, term.gain * self.full, term.origin, ends)
            expected, allowance = b.minus(expected, x), b.plus(self.spread(term, x), allowance)
        self.explained(expected, b.limit(allowance, 0, HIGHEST))

    def lagged(self, unit: float) -> Quantity:
        b, lag, x, gain = self.b, self.monitor.lag, self.kept("sum"), 1.0
        if self.monitor.every > 1:
            self.keep("sum", b.const(0))
        b.note = "The drive, as late as it reaches the reading"
        bits = 8 * math.ceil(max(b.reach(x).bit_length() - 15, 0) / 8)
        x = b.shift(x, -bits)
        if not 100 <= b.reach(x) <= lag.share * HALF:
            gain = _factor(0.7 * lag.share * HALF / b.reach(x), 0.3) / ONE
            x = self.scaled("mean", x, gain, error=0.0)
        for samples in range(lag.delay):
            x = self.swap("past", x, f"the drive, at delay {samples + 1}")
        if lag.share < 1:
            low, high = (round((end + np.sign(end)) / lag.share) for end in b.ranges[x][1:])
            self.declare("lagged", low, high, "the drive, through the plant's lag")
            x = b.plus(self.scaled("kept", self.kept("lagged"), 1 - lag.share, error=0.0), x)
            self.keep("lagged", x := b.limit(x, low, high))
        return Quantity(x, unit * 2**bits / gain * lag.share)

    def spread(self, term: Term, x: int) -> int:
        share = (1 + SPREAD_ERROR) * term.spread / abs(term.gain)
        return self.scaled("spread", self.b.op("size", "size", [x]), share, error=SPREAD_ERROR)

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
        widest = max(terms, default=0.0) + 2 * monitor.balance.threshold + sum(terms) + drive
        most = 1.9 * HALF / max(widest, monitor.frozen.threshold + 2 * drive)
        gains = [lagged.unit, *(term.gain for term in monitor.terms)]

        def multiplies(full: float) -> int:
            factors = (abs(_factor(gain * full, GAIN_ERROR)) for gain in gains)
            return sum(byte > 0 for factor in factors for byte in factor.to_bytes(8, "little"))

        return float(min(most * np.linspace(1, 0.7, 120), key=multiplies))

    def speed(self) -> None:
        for term in (term for term in self.monitor.terms if term.order == CHANGE):
            self.b.note = "The drive that this speed takes"
            self.moving("speed", term, self.take("change"))

    def acceleration(self) -> None:
        b = self.b
        for term in (term for term in self.monitor.terms if term.order == BEND):
            b.note = "The drive that this acceleration takes"
            change = self.take("bending")
            x = b.minus(change, self.swap("speed", change, "its last change"))
            self.moving("acceleration", term, b.wrap(x, LOWEST, ONE))

    def moving(self, stem: str, term: Term, x: int) -> None:
        reach = self.reach(term)
        x = self.scaled(stem, x, term.gain * self.full, 0, (-reach, reach))
        left, allowed = self.take("left"), self.take("allowed")
        self.explained(self.b.minus(left, x), self.b.plus(self.spread(term, x), allowed))

    def explained(self, left: int, allowed: int) -> None:
        self.give("left", left, "the drive that the readings do not explain")
        self.give("allowed", allowed, "how much of that a load and the spread do")

    def balance(self) -> None:
        b, monitor, zero = self.b, self.monitor, self.b.const(0)
        left, allowance = self.take("left"), self.take("allowed")
        threshold = math.ceil(monitor.balance.threshold * self.full)
        most = max(min(HIGHEST - b.reach(left), HALF), threshold + 1)
        self.declare("unexplained", -most, most, "the effect that nothing explains, summed")
        b.note = "Sum what a load and the plant's spread do not explain"
        before = self.kept("unexplained")
        x = b.op("shrink", "left", [b.minus(before, left), allowance])
        x, (late, early) = b.limit(x, -most, most), monitor.warm_up
        b.note = "Just after init, an earlier drive may still be at work"
        age = self.kept("age")
        self.keep("age", b.limit(b.raised(age, 1), 0, late))
        young = self.pick(age, early - 1, zero, b.limit(x, -most, 0)) if early < late else zero
        self.keep("unexplained", x := self.pick(age, late - 1, young, x))
        above = FAULT_RUNAWAY if self.slots[self.numbers["drive"]].low >= 0 else FAULT_STALL
        # The median holds a movement back for a sample, if a wrong reading opposes it.
        twice = monitor.balance.threshold < SURE
        b.note = "Trip if it is too large at two samples in a row" * twice
        self.trip(x, before if twice else x, threshold, FAULT_STALL, above)

    def frozen(self) -> None:
        b, monitor, zero = self.b, self.monitor, self.b.const(0)
        rested, threshold = monitor.lag.memory + 1, math.ceil(monitor.frozen.threshold * self.full)
        longest = min(max([rested, *(each.samples for each in monitor.flickers)]) + 1, HALF)
        self.declare("still", 0, longest, "the samples for which the reading has not changed")
        still = b.limit(b.raised(self.kept("still"), 1), 0, longest)
        still = b.choose(self.kept("moved"), zero, still)
        self.keep("still", still := b.choose(self.pinned(), zero, still) if monitor.ends else still)
        self.keep("moved", zero)
        b.note = f"While {self.signal.name} does not change at all, the drive should not either"
        drive = self.kept("drive")
        self.declare("resting", *b.ranges[drive][1:], "the drive when it came to rest")
        self.keep("resting", resting := self.pick(still, rested, drive, self.kept("resting")))
        self.declare("ignored", -threshold - 1, threshold + 1, "the drive since then, summed")
        x = b.plus(self.pick(still, rested, zero, self.kept("ignored")), b.minus(drive, resting))
        x = b.op(
            "shrink", "left", [x, b.const(math.ceil(monitor.frozen.allowance * self.full) + 1)]
        )
        self.trip(x, x, threshold, FAULT_FROZEN, FAULT_FROZEN)
        self.keep("ignored", b.limit(x, -threshold - 1, threshold + 1))
        for flicker in (each for each in monitor.flickers if each.samples < longest):
            x = self.trusted(flicker, still, drive) if flicker.probation else drive
            b.note = f"With over {flicker.drive:.0%} of the drive, it never rests for this long"
            x = self.pick(still, flicker.samples, zero, x)
            self.trip(x, x, max(round(flicker.drive * self.full), 1), FAULT_FROZEN, FAULT_FROZEN)

    def pinned(self) -> int:
        """Whether the sensor is saturated. The balance then starts again, as after init."""
        b, monitor, zero, one = self.b, self.monitor, self.b.const(0), self.b.const(1)
        b.note = f"{self.signal.name} may stay at the end of its range, but not for ever if driven"
        pinned, last, middle = zero, self.kept("last"), sum(self.signal.count_range) / 2
        for end in monitor.ends:
            sides = (end, one, pinned) if end < middle else (end - 1, pinned, one)
            pinned = self.pick(last, *sides)
        self.keep("age", b.choose(pinned, zero, self.kept("age")))
        most = min(monitor.longest_pinned, HALF)
        self.declare("pinned", 0, most + 1, "the samples for which it has been driven there")
        drive = b.op("size", "size", [self.kept("drive")])
        driven = b.plus(self.kept("pinned"), self.pick(drive, round(DRIVEN * self.full), zero, one))
        self.keep("pinned", x := b.choose(pinned, b.limit(driven, 0, most + 1), zero))
        self.trip(x, x, most, FAULT_FROZEN, FAULT_FROZEN)
        return pinned

    def trusted(self, flicker: Flicker, still: int, drive: int) -> int:
        """The drive, or zero while the sensor has not shown its noise."""
        b, zero, most = self.b, self.b.const(0), min(flicker.probation, HALF)
        b.note = "A rest that ends by itself shows that the sensor is quieter than was said"
        self.declare("trust", 0, most, "the samples since it last rested for long")
        trust, rest = self.kept("trust"), flicker.samples // 4
        rested = self.pick(
            self.swap("rest", still, "how long it had rested"),
            rest,
            b.limit(b.raised(trust, 1), 0, most),
            zero,
        )
        self.keep("trust", trust := self.pick(still, rest, rested, trust))
        return self.pick(trust, most - 1, zero, drive)


def _factor(gain: float, error: float) -> int:
    """In 65536ths, with as many low bytes cleared as that relative error allows."""
    options = (round(gain * ONE / step) * step for step in (ONE, 256))
    near = (factor for factor in options if abs(factor - gain * ONE) <= error * abs(gain) * ONE)
    return next(near, round(gain * ONE))
