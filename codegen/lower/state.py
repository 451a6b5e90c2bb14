"""What a signal chain keeps from one step to the next."""

from inkloop.codegen.ir.ops import Slot
from inkloop.codegen.lower.quantities import Arithmetic


class Stateful:
    """A builder, and the slots that its blocks share, by number."""

    def __init__(self, arguments: int) -> None:
        self.b = Arithmetic(arguments)
        self.slots: dict[int, Slot] = {}

    def slot(
        self, stem: str, low: int, high: int, note: str, cleared: bool = False, length: int = 1
    ) -> int:
        low, high = min(low, 0), max(high, 0)
        slot = Slot(stem=stem, low=low, high=high, note=note, cleared=cleared, length=length)
        free = sum(each.length for each in self.slots.values())
        number = next((n for n, each in self.slots.items() if each == slot), free)
        self.slots[number] = slot
        return number

    def recall(self, number: int) -> int:
        slot = self.slots[number]
        return self.b.op("recall", slot.stem, [], number, slot.low, slot.high)

    def store(self, number: int, x: int) -> None:
        slot = self.slots[number]
        self.b.op("store", slot.stem, [x], number, slot.low, slot.high)

    def swap(self, stem: str, x: int, note: str, cleared: bool = False) -> int:
        """Keep a register for the next step, and return what the last step kept."""
        slot = self.slot(stem, *self.b.ranges[x][1:], note, cleared)
        before = self.recall(slot)
        self.store(slot, x)
        return before

    def started(self) -> int:
        return self.swap("started", self.b.const(1), "whether the last step ran", cleared=True)

    def delayed(self, x: int, steps: int, what: str) -> int:
        """What x was that many steps ago. Until then, what it was at the first step."""
        b, (low, high) = self.b, self.b.ranges[x][1:]
        if steps <= 1:
            return (
                b.choose(self.started(), self.swap("past", x, f"the last {what}"), x)
                if steps
                else x
            )
        past = self.slot("past", low, high, f"the last {steps} of {what}", length=steps)
        first = self.slot("first", low, high, f"the first {what}")
        # The clock passes below `steps` only once: while the array is being filled.
        clock = self.slot("clock", 0, 2 * steps - 1, f"the place in the past of {what}", True)
        now = self.recall(clock)
        filled = b.limit(b.raised(now, 1 - steps), 0, 1)
        later = b.choose(b.raised(now, 1 - 2 * steps), b.raised(now, 1), b.const(steps))
        self.store(clock, b.limit(later, 0, 2 * steps - 1))
        origin = b.choose(self.started(), self.recall(first), x)
        self.store(first, origin)
        slot = self.slots[past]
        old = b.op("exchange", "past", [b.wrap(now, 0, steps), x], past, slot.low, slot.high, steps)
        return b.choose(filled, old, origin)
