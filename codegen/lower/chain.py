"""Lowering the signal chain: counts to Q15 features, and Q15 actions to counts.

`trainer.controller.chain_kernel` holds the same equations in floating point.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from inkloop.base.errors import InkloopError
from inkloop.codegen.ir.builder import Builder
from inkloop.codegen.ir.ops import HIGHEST, LOWEST, ONE, Block, Hold, Slot
from inkloop.codegen.ir.units import conversion, valid_counts
from inkloop.codegen.lower.quantities import ROOM, Arithmetic, Quantity
from inkloop.codegen.lower.reference_model import Followed, follow
from inkloop.codegen.lower.state import Stateful
from inkloop.trainer.controller.chain import RAMP, SATURATED, Chain, Drive, Feature, names
from inkloop.trainer.controller.signals import INT16, Signal

FINE = 2**11
"""Steps in half of a feature's range, at least, for a filter's stall and an integral's rounding."""


@dataclass(frozen=True)
class LoweredChain:
    sense: Block
    drive: Block
    slots: tuple[Slot, ...]
    hold: Hold | None


@lru_cache(maxsize=8)
def lower_chain(chain: Chain) -> LoweredChain:
    """The search for a program lowers one chain many times over."""
    try:
        lowering = _Lowering(chain)
        sense, drive = lowering.sense(), lowering.drive()
        return LoweredChain(sense, drive, tuple(lowering.slots.values()), lowering.hold())
    except (ValueError, ArithmeticError) as error:
        raise InkloopError(
            f"the signal chain does not fit 32-bit integers ({str(error).splitlines()[0]}); give "
            "each feature a range of at least a few counts of its source"
        ) from None


class _Lowering(Stateful):
    """Every slot starts at zero, so set points and outputs are kept as offsets from their rest."""

    def __init__(self, chain: Chain) -> None:
        self.chain, self.period = chain, chain.interval
        super().__init__(len(chain.inputs))
        self.signals = {signal.name: signal for signal in (*chain.features, *chain.inputs)}
        self.values: dict[str, Quantity] = {}
        self.changes: dict[str, int] = {}
        self.moved: dict[int, int] = {}
        self.sides: dict[int, int] = {}
        self.models: dict[str, Followed] = {}
        self.drives = chain.drives or (Drive(),) * len(chain.outputs)
        for signal in chain.set_points:
            scale = conversion(signal)
            note = f"the set point of {signal.name}, less {scale.rest} counts"
            self.slot("aim", scale.low - scale.rest, scale.high - scale.rest, note)

    def sense(self) -> Block:
        b, chain = self.b, self.chain
        if chain.plain:
            return b.block([_feature(b, i, signal) for i, signal in enumerate(chain.inputs)])
        # Encoders are followed before any check, so that a fault loses none of their counts.
        readings = [self.reading(i, signal) for i, signal in enumerate(chain.inputs)]
        for signal, q in zip(chain.inputs, readings, strict=True):
            if signal.valid:
                low, high = valid_counts(signal)
                if low > b.ranges[q.register].low or high < b.ranges[q.register].high:
                    b.note = (
                        f"{signal.name} is valid from {signal.valid[0]:g} to {signal.valid[1]:g}"
                    )
                    checked = b.op("check", "valid", [q.register], low, high)
                    q = q if signal.per_count else replace(q, register=checked)
            self.values[signal.name] = (
                q if signal.per_count else b.clamped(q, signal.low, signal.high)
            )
        if chain.every > 1:
            self.wait()
        for model in chain.models:
            output = chain.outputs[names(chain.outputs).index(model.output)]
            signal, target = self.signals[model.of], self.set_point(model.of)
            middle = chain.set_points[names(chain.set_points).index(model.of)].centre
            reading = self.within_range(model.of)
            self.models[model.of] = follow(
                self, model, signal, output, reading, target, middle, chain.share(model)
            )
        results = []
        for number, feature in enumerate(chain.specs):
            signal = feature.signal
            b.note = f"Feature {number + 1}, {signal.name}: {feature.kind} of {feature.of}"
            q = self.feature(feature)
            unit = signal.half_width / -LOWEST
            results.append(b.converted(q, unit, signal.centre, LOWEST, HIGHEST))
            self.values.setdefault(signal.name, b.clamped(q, signal.low, signal.high))
        return b.block(results)

    def wait(self) -> None:
        """Most steps end here. An output with a slew limit moves on towards its last decision."""
        b = self.b
        for o, (signal, drive) in enumerate(zip(self.chain.outputs, self.drives, strict=True)):
            if drive.slew:
                b.note = f"{signal.name}: by at most {drive.slew:g} a second"
                bits, step, safe = self.slewing(o)
                wanted, slot = self.previous(signal.name).register, self.slots[self.moved[o]]
                ramp = self.slot("ramp", slot.low, slot.high, f"{signal.name}, on its way", True)
                before = self.recall(ramp)
                x = b.plus(before, b.limit(b.minus(wanted, before), -step, step))
                self.store(ramp, x := b.limit(x, slot.low, slot.high))
                self.keep(o, "sent", _counts(b, b.raised(b.shift(x, -bits), safe), signal))
        b.note = f"Decide at one step in {self.chain.every}"
        left = self.recall(self.countdown())
        again = b.choose(left, b.raised(left, -1), b.const(self.chain.every - 1))
        self.store(self.countdown(), b.limit(again, 0, self.chain.every - 1))
        b.op("wait", "waiting", [left])

    def countdown(self) -> int:
        return self.slot("countdown", 0, self.chain.every - 1, "steps until a decision", True)

    def held(self, o: int, stem: str) -> int:
        signal = self.chain.outputs[o]
        stem, scale = stem if self.drives[o].slew else "sent", conversion(signal)
        note = f"{signal.name}, less {scale.rest} counts"
        return self.slot(stem, scale.low - scale.rest, scale.high - scale.rest, note, True)

    def keep(self, o: int, stem: str, counts: int) -> None:
        self.store(
            self.held(o, stem), self.b.raised(counts, -conversion(self.chain.outputs[o]).rest)
        )

    def hold(self) -> Hold | None:
        if self.chain.every == 1:
            return None
        sent, decided = (
            tuple(self.held(o, stem) for o in range(len(self.drives)))
            for stem in ("sent", "decided")
        )
        return Hold(every=self.chain.every, countdown=self.countdown(), sent=sent, decided=decided)

    def reading(self, x: int, signal: Signal) -> Quantity:
        b, name = self.b, signal.name
        if not signal.per_count:
            if signal.wraps:
                x = b.wrap(x, min(signal.count_range), _turn(signal))
            return _counted(x, signal)
        b.note = f"{name}: an encoder, differenced modulo 65536"
        change = b.wrap(b.minus(x, self.swap("count", x, f"the last count of {name}")), LOWEST, ONE)
        if self.chain.goes_short_way(signal) and _turn(signal) < ONE:
            change = b.wrap(change, -(_turn(signal) // 2), _turn(signal))
        zeroed = self.swap("zeroed", b.const(1), "whether the encoders have been read")
        change = b.choose(zeroed, change, b.const(0))
        if any((feature.kind, feature.of) == ("rate", name) for feature in self.chain.derived):
            self.changes[name] = self.since_decision(change, name)
        low, high = -ROOM, ROOM
        if signal.wraps:
            low = round(min(signal.to_counts(signal.low), signal.to_counts(signal.high)))
            high = low + _turn(signal) - 1
        slot = self.slot("position", min(low, 0), max(high, 0), f"the counts that {name} has moved")
        x = b.plus(self.recall(slot), change)
        x = b.wrap(x, low, _turn(signal)) if signal.wraps else b.limit(x, low, high)
        self.store(slot, x)
        return Quantity(x, signal.per_count, signal.home)

    def since_decision(self, change: int, name: str) -> int:
        """The position cannot show this: it may have gone round, or have met its bound."""
        if self.chain.every == 1:
            return change
        b = self.b
        slot = self.slot("turned", -ROOM, ROOM, f"the counts of {name} since the last decision")
        total = b.limit(b.plus(self.recall(slot), change), -ROOM, ROOM)
        self.store(slot, b.choose(self.recall(self.countdown()), total, b.const(0)))
        return total

    def feature(self, feature: Feature) -> Quantity:
        b, signal = self.b, feature.signal
        if feature.kind == "integral":
            return self.integral(feature)
        if feature.kind == "complementary":
            return self.complementary(feature)
        if feature.kind == "rate":
            return self.filtered(self.rate(feature.of), feature)
        sources = {"travel": self.travel, "previous": self.previous, "set_point": self.set_point}
        sources["error"] = lambda name: self.error(name, target=feature.target)
        sources["feedforward"] = lambda name: self.models[name].drive
        q = sources.get(feature.kind, self.values.__getitem__)(feature.of)
        return self.filtered(b.clamped(q, signal.low, signal.high), feature)

    def set_point(self, name: str) -> Quantity:
        number = [signal.name for signal in self.chain.set_points].index(name)
        signal = self.chain.set_points[number]
        q = _counted(self.recall(number), signal)
        return Quantity(q.register, q.unit, q.offset + q.unit * conversion(signal).rest)

    def travel(self, name: str) -> Quantity:
        b, q = self.b, self.within_range(name)
        slot = self.slot("origin", *b.ranges[q.register][1:], f"the first {name}")
        begun = self.swap("begun", b.const(1), "whether any step has run")
        self.store(slot, first := b.choose(begun, self.recall(slot), q.register))
        return self.error(name, replace(q, register=first))

    def error(self, name: str, value: Quantity | None = None, target: float = 0.0) -> Quantity:
        b, q, signal = self.b, value or self.values[name], self.signals[name]
        if name in self.models and value is None:
            wanted, rest = self.models[name].reference, 0.0
        elif any(set_point.name == name for set_point in self.chain.set_points):
            set_point = self.set_point(name)
            q = b.refined(q, set_point.unit)
            wanted, rest = b.converted(set_point, q.unit, q.offset, -ROOM, ROOM), 0.0
        else:
            counts = round(q.place(target))
            wanted, rest = b.const(counts), target - q.offset - counts * q.unit
        x = b.minus(wanted, q.register)
        if signal.wraps:
            turn = round((signal.high - signal.low) / abs(q.unit))
            x = b.raised(x, -turn * round(sum(b.ranges[x][1:]) / 2 / turn))
            x = b.wrap(x, -(turn // 2), turn)
        return Quantity(x, q.unit, rest)

    def rate(self, name: str) -> Quantity:
        b, q, signal = self.b, self.values[name], self.signals[name]
        change = self.changes.get(name)
        if change is None:
            change = b.minus(q.register, self.swap("last", q.register, f"the last {name}"))
            if signal.wraps:
                change = b.wrap(change, -(_turn(signal) // 2), _turn(signal))
        change = b.limit(b.choose(self.started(), change, b.const(0)), -ROOM, ROOM)
        return Quantity(change, q.unit / self.period)

    def filtered(self, q: Quantity, feature: Feature) -> Quantity:
        share = self.chain.share(feature)
        if share == 1:
            return q
        q = self.b.refined(q, share * feature.signal.half_width / FINE)
        low, high = self.b.ranges[q.register][1:]
        slot = self.slot("filter", low, high, f"{feature.signal.name}, filtered")
        return self.towards(q, self.recall(slot), share, slot, low, high)

    def towards(self, q: Quantity, x: int, share: float, slot: int, *bounds: int) -> Quantity:
        """Move x a share of the way to q, or all the way at the first step, and keep it."""
        b = self.b
        x = b.plus(x, b.times(b.minus(q.register, x), share))
        x = b.limit(b.choose(self.started(), x, q.register), *bounds)
        self.store(slot, x)
        return Quantity(x, q.unit, q.offset)

    def within_range(self, name: str) -> Quantity:
        return self.b.clamped(self.values[name], self.signals[name].low, self.signals[name].high)

    def complementary(self, feature: Feature) -> Quantity:
        b, signal, source = self.b, feature.signal, self.within_range(feature.of)
        q = Quantity(source.register, source.unit * feature.scale, source.offset * feature.scale)
        finest = max(abs(end - q.offset) for end in (signal.low, signal.high)) * 256 / ROOM
        share = self.chain.share(feature)
        q = b.refined(q, max(share * signal.half_width / FINE, finest))
        low, high = q.bounds(signal.low, signal.high)
        slot = self.slot("filter", low, high, f"{signal.name}, filtered")
        gyro = self.within_range(feature.gyro or "")
        turned = b.converted(gyro, q.unit / self.period, 0.0, low - high, high - low)
        ahead = b.limit(b.plus(self.recall(slot), turned), low, high)
        return self.towards(q, ahead, share, slot, low, high)

    def integral(self, feature: Feature) -> Quantity:
        """Held while its output is at a limit and its source keeps the sign that took it there."""
        b, signal, q = self.b, feature.signal, self.within_range(feature.of)
        largest = max(-signal.low, signal.high) / self.period
        # The source's own unit adds up with no rounding at all, if it suits the range.
        unit = q.unit
        coarsest = min(signal.half_width / self.period / FINE, (feature.band or math.inf) / 128)
        while abs(unit) > min(coarsest, abs(q.unit) / (256 if q.offset else 1)):
            unit /= 256
        while largest / abs(unit) > ROOM:
            unit *= 2
        most = min(math.ceil(feature.band / abs(unit)), ROOM // 2) if feature.band else ROOM // 2
        x = b.converted(q, unit, 0.0, -most, most)
        output = [s.name for s in self.chain.outputs].index(feature.output or "")
        note = f"the limit that {feature.output} has met"
        side = self.recall(self.sides.setdefault(output, self.slot("side", -1, 1, note, True)))
        wound = self.slot("wound", -1, 1, f"the sign that wound {signal.name} to it")
        sign, zero = b.op("sign", "sign", [x]), b.const(0)
        x = b.choose(side, b.choose(b.minus(sign, self.recall(wound)), x, zero), x)
        self.store(wound, b.choose(side, self.recall(wound), sign))
        if self.chain.every > 1:
            # A fault brings the next decision forward, so a loose wire would wind it up.
            x = b.choose(self.started(), x, zero)
        low, high = Quantity(0, unit * self.period).bounds(signal.low, signal.high)
        slot = self.slot("integral", low, high, signal.name)
        total = b.limit(b.plus(self.recall(slot), x), low, high)
        self.store(slot, total)
        return Quantity(total, unit * self.period)

    def previous(self, name: str) -> Quantity:
        o = [signal.name for signal in self.chain.outputs].index(name)
        signal, (bits, _, safe) = self.chain.outputs[o], self.slewing(o)
        low, high = signal.count_range if signal.discrete else INT16
        note = f"the last {name}, from its safe value"
        self.moved[o] = self.slot("moved", low - safe << bits, high - safe << bits, note, True)
        unit = 1.0 if signal.discrete else signal.half_width / -LOWEST / 2**bits
        return Quantity(self.recall(self.moved[o]), unit, signal.safe)

    def slewing(self, o: int) -> tuple[int, int, int]:
        """Bits below an action's own, the slew of one step in those, and the safe action."""
        signal, slew = self.chain.outputs[o], self.drives[o].slew
        if signal.discrete:
            return 0, ONE, round(signal.safe)
        action = Quantity(0, signal.half_width / -LOWEST, signal.centre)
        most = min(slew * self.period / self.chain.every / action.unit, ONE) if slew else ONE
        bits = 0 if most >= 1024 else 8 if most >= 4 else 13
        return bits, max(int(most * 2**bits), 1), min(round(action.place(signal.safe)), HIGHEST)

    def drive(self) -> Block:
        self.b = Arithmetic(len(self.chain.actions))
        return self.b.block([self.output(o) for o in range(len(self.chain.outputs))])

    def output(self, o: int) -> int:
        b, signal, columns = self.b, self.chain.outputs[o], self.chain.columns[o]
        if signal.name in self.chain.scored:
            return _winner(b, range(columns.start, columns.stop), signal)
        action = columns.start
        x, (bits, step, safe) = self.past_dead_band(o, action), self.slewing(o)
        most, blocked = min(step * self.chain.every, ROOM), None
        if self.drives[o].slew:
            b.note = f"{signal.name}: by at most {self.drives[o].slew:g} a second"
            before = self.previous(signal.name).register
            wanted = b.minus(b.shift(b.raised(x, -safe), bits), before)
            allowed = b.limit(wanted, -most, most)
            blocked, slot = b.minus(wanted, allowed), self.slots[self.moved[o]]
            moved = b.limit(b.plus(before, allowed), slot.low, slot.high)
            self.store(self.moved[o], moved)
            x = b.raised(b.shift(moved, -bits), safe)
        counts = _counts(b, x, signal)
        if o in self.moved and blocked is None:
            self.store(self.moved[o], b.raised(counts if signal.discrete else x, -safe))
        if o in self.sides:
            b.note = f"{signal.name}: the limit that it has met, for the integrals"
            edge = round(SATURATED * -LOWEST)
            beyond = b.minus(action, b.limit(action, -edge, edge))
            side = b.op(
                "sign", "sign", [beyond if blocked is None else b.choose(blocked, blocked, beyond)]
            )
            same = b.plus(side, self.recall(self.sides[o]))
            self.store(self.sides[o], b.choose(same, side, b.const(0)))
        for model in self.chain.models:
            if model.output == signal.name:
                self.store(self.models[model.of].asked, action)
        if self.chain.every > 1:
            self.keep(o, "decided", counts)
            if self.drives[o].slew:
                return b.raised(self.recall(self.held(o, "sent")), conversion(signal).rest)
        return counts

    def past_dead_band(self, o: int, action: int) -> int:
        b, signal, band = self.b, self.chain.outputs[o], self.drives[o].dead_band
        if not band:
            return action
        b.note = f"{signal.name}: skip the dead band of {band:g}"
        unit, reach = signal.half_width / -LOWEST, max(-signal.low, signal.high)
        zero, ramp = round(-signal.centre / unit), math.ceil(RAMP * reach / unit)
        x = b.raised(action, -zero)
        skipped = b.times(b.limit(x, -ramp, ramp), band / unit / ramp)
        total = b.plus(b.times(x, 1 - band / reach), skipped)
        return b.limit(b.raised(total, zero), LOWEST, HIGHEST)


def _counted(x: int, signal: Signal) -> Quantity:
    return Quantity(x, signal.resolution, signal.low - signal.count_range[0] * signal.resolution)


def _turn(signal: Signal) -> int:
    return round((signal.high - signal.low) / abs(signal.resolution))


def _feature(builder: Builder, counts: int, signal: Signal) -> int:
    first, last = signal.count_range
    if (first, last) == INT16:
        return counts
    low, high = sorted((first, last))
    span = high - low
    gain = (ONE * ONE - ONE - 1) // span
    # A gain without a low byte saves two multiplies on an 8-bit core. It is taken if the ends of
    # the range move by at most 0.05% of it.
    if gain % 256 * span < ONE * ONE // 1000:
        gain -= gain % 256
    gain = gain if first < last else -gain
    builder.note = f"{signal.name}: counts {first} to {last} become -1 to 1"
    return builder.op("scale", "feature", [counts], low, high, gain, (ONE - gain * span) // 2)


def _winner(b: Arithmetic, scores: range, signal: Signal) -> int:
    """The level of the first of the highest scores."""
    first = signal.count_range[0]
    highest, winner = scores[0], b.const(first)
    for level, score in enumerate(scores[1:], first + 1):
        b.note = f"{signal.name} is {level} if that scores higher than every level before it"
        higher = b.limit(b.minus(score, highest), 0, 1)
        highest, winner = b.choose(higher, score, highest), b.choose(higher, b.const(level), winner)
    return winner


def _counts(builder: Builder, action: int, signal: Signal) -> int:
    first, last = signal.count_range
    if (first, last) == INT16 and not signal.discrete:
        return action
    builder.note = f"{signal.name}: -1 to 1 become counts {first} to {last}"
    gain, half = (signal.levels, 0) if signal.discrete else (last - first, ONE // 2)
    return builder.op("scale", "counts", [action], LOWEST, HIGHEST, gain, first * ONE + half)
