"""How much more delay, and what error of gain, a controller survives on a built-in plant."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from inkloop.trainer.kernel import CompiledKernel, Kernel, Pointer, at, call
from inkloop.trainer.plants.errors import PlantError
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import run

EPISODES, SURVIVING = 40, 0.9
MOST_DELAY = 255
"""In periods."""
GAIN_STEP, GAIN_STEPS = 2 ** (1 / 8), 31
"""Gains are tried in steps of 9%, from about a fifteenth to fifteen times."""

STEP, DELAY, GAIN, OUTPUTS, MEMORY, RESET, SAFE = range(7)


@dataclass(frozen=True)
class Stress:
    """How a plant is made worse than the one that was trained on."""

    delay: int = 0
    """More periods between a command and its effect."""
    gain: float = 1.0


@dataclass(frozen=True)
class Margins:
    """Each is the furthest at which nine episodes in ten succeed, with the other left as it is."""

    delay_steps: int
    delay_s: float
    delay_capped: bool
    """Whether no delay that was tried was too long."""
    gain: tuple[float, float] | None
    """None if the controller does not even succeed on the plant as it is."""


def has_margins(plant: Plant) -> bool:
    return bool(plant.task == "hold" and plant.period and plant.compiled)


def margins_of(plant: Plant, controller: Kernel, seed: int) -> Margins:
    def survives(stress: Stress) -> bool:
        worse = stressed(plant, stress)
        try:
            outcomes = run(worse, controller, range(seed, seed + EPISODES))
        except PlantError:
            # Stress may drive the plant where its equations do not hold.
            if stress == Stress():
                raise
            return False
        return (outcomes.success_rate(worse) or 0) >= SURVIVING

    if not survives(Stress()):
        return Margins(0, 0.0, False, None)
    delay = _furthest(lambda n: survives(Stress(delay=n)), MOST_DELAY)
    down = _furthest(lambda n: survives(Stress(gain=GAIN_STEP**-n)), GAIN_STEPS)
    up = _furthest(lambda n: survives(Stress(gain=GAIN_STEP**n)), GAIN_STEPS)
    gains = GAIN_STEP**-down, GAIN_STEP**up
    return Margins(delay, delay * (plant.period or 1.0), delay == MOST_DELAY, gains)


def stressed(plant: Plant, stress: Stress) -> Plant:
    """The plant with its commands delayed and scaled on their way in."""
    outputs, inner = len(plant.outputs), plant.step
    header = inner.code.address, stress.delay, stress.gain, outputs, inner.memory
    safe = [signal.safe for signal in plant.outputs]
    data = np.concatenate([header, [plant.reset.code.address], safe, inner.data])
    memory = inner.memory + outputs * (stress.delay + 2)
    step = Kernel(_step, data, memory, (plant.reset, inner))
    return replace(plant, reset=Kernel(_reset), step=step)


def _furthest(holds: Callable[[int], bool], most: int) -> int:
    """Out from zero by doubling, so that the first failure is found, and then by bisection."""
    good, bad = 0, 1
    while bad <= most and holds(bad):
        good, bad = bad, 2 * bad + 1
    bad = min(bad, most + 1)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good


@CompiledKernel
def _reset(data: Pointer, state: Pointer, start: Pointer, out: Pointer) -> int:
    return call(int(data[RESET]), at(data, SAFE + int(data[OUTPUTS])), state, start, out)


@CompiledKernel
def _step(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
    """After the plant's state come the command that arrives, and the queue, oldest first."""
    outputs, waiting = int(data[OUTPUTS]), int(data[OUTPUTS] * data[DELAY])
    arriving = at(state, int(data[MEMORY]))
    queue = at(arriving, outputs)
    for o in range(outputs):
        queue[waiting + o] = action[o] - data[SAFE + o]
        arriving[o] = data[SAFE + o] + data[GAIN] * queue[o]
    for i in range(waiting):
        queue[i] = queue[i + outputs]
    return call(int(data[STEP]), at(data, SAFE + outputs), state, arriving, out)
