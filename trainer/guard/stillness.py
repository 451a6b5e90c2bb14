"""What a reading that does not change at all says. It shows a frozen sensor long before a load
would have to be too large."""

import math

import numpy as np

from inkloop.base.arrays import Integers
from inkloop.trainer.guard.balance import SPARE_STEPS, Balance, lagged
from inkloop.trainer.guard.envelope import worst_windows
from inkloop.trainer.guard.healthy import Runs, coarseness
from inkloop.trainer.guard.monitor import Cusum, Flicker
from inkloop.trainer.guard.saturation import run_lengths
from inkloop.trainer.guard.sensed import Sensed
from inkloop.trainer.rigs.plant import largest_load

SURELY = 1e-10
"""The chance that noise leaves a reading the same for as long as trips the guard."""
LEAST_NOISE = 0.25
"""In the sensor's steps. Less may never show."""
STILLER = 8
"""The margin on the longest time for which a reading stays the same in any healthy run."""
SATURATED = 0.85


def frozen_cusum(balance: Balance, runs: Runs) -> Cusum:
    """Once a reading has rested, the drive is that of an equilibrium, and should stay there."""
    sensed, lag, still = balance.sensed, balance.lag, _still(runs, balance.sensed)
    drive, rested = (
        lagged(runs.drives @ balance.drives, runs.ages, lag.delay, lag.share),
        lag.memory + 1,
    )
    moved = drive - drive[np.arange(len(drive)) - np.maximum(still - rested, 0)]
    level, change, bend = sensed.per_step(balance.fitted)
    least = 2 * level + (change + bend / rested) / rested
    for signal, weight in zip(sensed.chain.outputs, balance.drives, strict=True):
        actuator = sensed.problem.rig.outputs[signal.name]
        # Whatever holds a shaft still also holds its load.
        stuck = 2.5 * actuator.friction + actuator.dead_band / 2
        stuck += largest_load(actuator) * bool(stuck)
        least += abs(weight) * (stuck / abs(signal.resolution) + 2 * (not signal.discrete))
    options = [
        (
            allowance,
            max(worst_windows(s * moved - allowance, still > rested)[0].max() for s in (1, -1)),
        )
        for allowance in least * 1.4 ** np.arange(8)
    ]
    horizon = 4 * sensed.horizon / balance.every
    allowance, threshold = min(options, key=lambda each: each[0] + each[1] / horizon)
    spare = max(SPARE_STEPS, sensed.harm / sensed.step / 8) * (level + change) + SPARE_STEPS * bend
    return Cusum(float(allowance), float(2 * threshold + spare))


def flickers(balance: Balance, runs: Runs) -> tuple[Flicker, ...]:
    """A reading must keep changing if its sensor is noisy, or its plant unstable.

    A sensor may be quieter than it is said to be. So with a steady drive its noise counts only
    once it has shown, and where a load could do harm. At full drive it should be moving anyway.
    """
    sensed, found = balance.sensed, []
    problem, periods = sensed.problem, balance.every * sensed.chain.every
    noise = sensed.sensor.noise / coarseness(sensed.sensor)
    level, change, _ = sensed.per_step(balance.fitted)
    main, growth = sensed.outputs[0], sensed.growth

    def samples(noise: float) -> int:
        """From the middle of a step, where it is likeliest to stay."""
        stays = math.log1p(-math.erfc(0.5 / noise / math.sqrt(2)))
        return math.ceil(math.log(SURELY) / stays / periods)

    quiet = noise < LEAST_NOISE
    longest = int(_still(runs, sensed)[runs.quiet == quiet].max()) + 1
    sticks = any(a.friction or a.dead_band for a in problem.rig.outputs.values())
    harmful = growth > -0.01 or 2 * sensed.load > level * sensed.harm / sensed.step / 2
    if longest < runs.ages.max() / 8 and (growth > 1 and not sticks if quiet else harmful):
        limit = max(STILLER * longest, samples(noise / 2) if noise > 2 * LEAST_NOISE else 0)
        settle = problem.settle / problem.rig.period / periods
        found.append(Flicker(limit, 0.0, 0 if quiet else math.ceil(max(2 * settle, limit))))
    drive = np.abs(runs.drives[:, main] * sensed.weights[main])
    saturated = SATURATED * float(drive.max())
    if noise > 2 * LEAST_NOISE:
        limit = max(samples(noise), math.ceil(2 * change / (1 - SATURATED)), 2)
        found.append(Flicker(limit, saturated))
    elif growth > 1 and not found:
        rests = _still(runs, sensed)[drive >= saturated].max()
        found.append(Flicker(STILLER * (int(rests) + 2), saturated))
    return tuple(found)


def _still(runs: Runs, sensed: Sensed) -> Integers:
    """For how many samples each reading has been the same."""
    same = np.diff(runs.readings[:, sensed.input], prepend=0) == 0
    return run_lengths(same & (sensed.ages(runs) > 0))
