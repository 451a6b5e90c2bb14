"""sim-uno with a simulated rig on its ADC, PWM and encoder pins. Both run on the chip's clock."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.base.errors import InkloopError, check_range, unknown
from inkloop.codegen.ir.units import conversion
from inkloop.hil.app.config import REPLY_BYTES, row_words
from inkloop.hil.boards import simavr
from inkloop.hil.build import process
from inkloop.hil.build.install import port_of
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.rigs.pins import FULL_DUTY, Wire, Wiring

HERTZ = 16_000_000
FIRST_ANALOG, PINS, FULL_SCALE = 14, 20, 1023
FLOATING = -1
HISTORY = 100_000


class Physics(Protocol):
    """Readings and drives are in the user's units, and in the description's order."""

    @property
    def period(self) -> float: ...

    def reset(self) -> Vector: ...

    def step(self, drives: Sequence[float], loads: Sequence[float]) -> Vector: ...


class SimulatedRig:
    """The rig is held still, as a hand holds a robot, until it is first driven or loaded."""

    def __init__(
        self, child: process.Child, port: str, wiring: Wiring, physics: Physics, real_time: bool
    ) -> None:
        self.port = port
        self.levels = dict.fromkeys(range(2, PINS), FLOATING)
        """Each pin's duty, from 0 to 255, or FLOATING."""
        self.changes: deque[tuple[float, int, int]] = deque(maxlen=HISTORY)
        """The latest changes of `levels`: seconds, pin, level."""
        self._child, self._wiring, self._physics = child, wiring, physics
        self._inputs, self._outputs = wiring.inputs, wiring.outputs
        self._safe = [conversion(signal).rest for signal in self._outputs]
        self._pins = {name: _numbers(wiring, name, wire) for name, wire in wiring.wires.items()}
        self._patience = 0 if real_time else round(HERTZ * _patience(wiring))
        self._loads = dict.fromkeys(wiring.rig.outputs, 0.0)
        self._forced: dict[str, float] = {}
        self._stuck: dict[str, float] = {}
        cutoff = wiring.options.cutoff
        self._cutoff = cutoff and _numbers(wiring, "cutoff", Wire(digital=cutoff))[0]
        self._truth = physics.reset()
        self._cycles = self._stepped = self._free_until = 0
        self._held, self._pressed, self._stopping = True, False, False
        self._began = time.monotonic()
        self._error: Exception | None = None
        self._changed = threading.Condition()

    @property
    def seconds(self) -> float:
        return self._cycles / HERTZ

    @property
    def readings(self) -> dict[str, float]:
        """What the sensors give, unless forced."""
        return dict(zip(self._wiring.rig.inputs, self._truth.tolist(), strict=True))

    def wait(self, seconds: float) -> None:
        """Let simulated time pass, to the end of a step, whether or not the host speaks."""
        check_range("seconds", seconds, 0)
        with self._changed:
            self._free_until = self._cycles + round(min(seconds, 1e9) * HERTZ)
            self._changed.wait_for(lambda: self._stepped >= self._free_until or self._stopping)
        self.check()

    def load(self, output: str, drive: float) -> None:
        """From now on, disturb the rig as that much more drive would."""
        if output not in self._loads:
            raise unknown("output", output, self._loads)
        self._loads[output], self._held = drive, False

    def force(self, sensor: str, reading: float | None) -> None:
        """Make a sensor stick at a reading, as a broken one would. None mends it."""
        if sensor not in self._wiring.rig.inputs:
            raise unknown("input", sensor, self._wiring.rig.inputs)
        others = {name: value for name, value in self._forced.items() if name != sensor}
        self._forced = others if reading is None else {**others, sensor: reading}

    def stick(self, output: str, drive: float | None) -> None:
        """Make an actuator ignore its pins, as a shorted transistor would. None mends it."""
        if output not in self._loads:
            raise unknown("output", output, self._loads)
        others = {name: value for name, value in self._stuck.items() if name != output}
        self._stuck = others if drive is None else {**others, output: drive}

    def restore(self) -> None:
        """Put the rig back at its start, unloaded, and hold it there."""
        with self._changed:
            self._loads = dict.fromkeys(self._loads, 0.0)
            self._truth, self._held = self._physics.reset(), True

    def press_reset(self) -> None:
        self._pressed = True

    def join(self) -> None:
        """Block until the simulation fails, or Ctrl-C."""
        while not self._stopping:
            time.sleep(0.2)
        self.check()

    def check(self) -> None:
        """Raise whatever stopped the simulation."""
        if self._error is not None:
            raise InkloopError(f"the simulated rig stopped: {self._error}") from self._error

    def _serve(self) -> None:
        try:
            while not self._stopping:
                counts = self._run(round(self._physics.period * HERTZ))
                with self._changed:
                    self._held &= counts == self._safe
                    if not self._held:
                        drives = map(Signal.to_units, self._outputs, counts)
                        self._truth = self._physics.step([*drives], [*self._loads.values()])
                    self._stepped = self._cycles
                    self._changed.notify_all()
        except Exception as error:
            self._error = None if self._stopping else error
        finally:
            with self._changed:
                self._stopping = True
                self._changed.notify_all()

    def _run(self, period: int) -> list[float]:
        """Run the chip to the end of this step. Returns each output's mean counts."""
        start, end = self._cycles, (self._cycles // period + 1) * period
        sums = np.zeros(len(self._outputs))
        while self._cycles < end and not self._stopping:
            patience = self._patience * (start >= self._free_until)
            pressed, self._pressed = self._pressed, False
            # In real time a slow rig's step is cut up, so that the host is still answered.
            cycles = min(end - self._cycles, HERTZ // 20 if self._patience else HERTZ // 100)
            words = [cycles, patience, int(pressed), *self._sensors()]
            answer = [int(w) for w in self._child.ask(" ".join(map(str, words)) + "\n").split()]
            if not answer:
                raise InkloopError(f"sim-uno ended ({self._child.log().strip()[-200:]})")
            since = 0
            for when, pin, level in zip(answer[1::3], answer[2::3], answer[3::3], strict=True):
                sums += (when - since) * self._drives()
                since, self.levels[pin] = when, level
                self.changes.append(((self._cycles + when) / HERTZ, pin, level))
            sums += (answer[0] - since) * self._drives()
            self._cycles += answer[0]
            self._pace()
        return list((sums / max(self._cycles - start, 1)).tolist())

    def _pace(self) -> None:
        """In real time, never run ahead of the wall clock, nor hurry to catch up with it."""
        if not self._patience:
            ahead = self._began + self.seconds - time.monotonic()
            self._began -= min(ahead, 0.0)
            time.sleep(max(ahead, 0.0))

    def _sensors(self) -> list[int]:
        analog, encoders, forced = [0] * (PINS - FIRST_ANALOG), [], self._forced
        if not np.isfinite(self._truth).all():
            raise InkloopError("its dynamics ran away; check them")
        for signal, truth in zip(self._inputs, self._truth, strict=True):
            counts, pins = (
                signal.to_counts(forced.get(signal.name, truth)),
                self._pins[signal.name],
            )
            if signal.per_count:
                encoders.append([*pins, round(min(max(counts, -1e15), 1e15))])
            else:
                analog[pins[0] - FIRST_ANALOG] = round(min(max(counts, 0), FULL_SCALE))
        return [*analog, len(encoders), *(word for encoder in encoders for word in encoder)]

    def _drives(self) -> Vector:
        """A pin that floats is taken to be pulled to its safe level, and the cut-off pin to low."""
        if self._cutoff and self.levels[self._cutoff] <= 0:
            return np.array(self._safe, dtype=np.float64)
        counts, stuck = [], self._stuck
        for signal, safe in zip(self._outputs, self._safe, strict=True):
            levels = [self.levels[pin] for pin in self._pins[signal.name]]
            wire = self._wiring.wires[signal.name]
            driven = safe if FLOATING in levels else _driven(wire, levels)
            counts.append(signal.to_counts(stuck[signal.name]) if signal.name in stuck else driven)
        return np.array(counts, dtype=np.float64)


@contextmanager
def wired_uno(
    wiring: Wiring, physics: Physics, image: Path | None = None, *, real_time: bool = False
) -> Iterator[SimulatedRig]:
    """An Uno that runs `image`, or a blank one.

    Unless in `real_time`, it runs flat out while the host talks to it, and otherwise stands still.
    """
    with process.child(simavr.wired_command(image), talks=True) as child:
        rig = SimulatedRig(child, port_of(child, "sim-uno"), wiring, physics, real_time)
        thread = threading.Thread(target=rig._serve, daemon=True)
        thread.start()
        try:
            yield rig
        except InkloopError:
            rig.check()  # a likelier cause than the silence that followed it
            raise
        finally:
            rig._stopping = True
            thread.join()


def _driven(wire: Wire, levels: list[int]) -> float:
    if wire.digital:
        return levels[0] / FULL_DUTY
    if len(wire.pwm) == 2:
        return levels[0] - levels[1]
    if len(wire.direction) == 2:
        return levels[0] * (levels[1] - levels[2]) / FULL_DUTY
    return -levels[0] if wire.direction and not levels[1] else levels[0]


def _numbers(wiring: Wiring, name: str, wire: Wire) -> list[int]:
    known = {str(n): n for n in range(2, PINS)}
    known |= {f"A{n - FIRST_ANALOG}": n for n in range(FIRST_ANALOG, PINS)}
    numbers = [known.get(pin, 0) for pin in wire.pins]
    if not numbers or min(numbers) < (FIRST_ANALOG if wire.analog else 2):
        raise InkloopError(
            f"{wiring.place}, [pins]: {name} cannot be simulated; "
            "give it pins of an Uno, from 2 to 13 or A0 to A5, and no function"
        )
    return numbers


def _patience(wiring: Wiring) -> float:
    """Seconds in which the chip logs well under one reply's worth of rows."""
    rig = wiring.rig
    row_bytes = 2 * row_words(len(rig.inputs), len(rig.outputs), len(rig.set_points))
    return max(min(REPLY_BYTES / row_bytes * rig.period, wiring.options.silence) / 4, 0.003)
