"""The scenario, the random episodes, and what counts as settled."""

import ctypes
from collections import Counter

import numpy as np
from loops_plant import LOAD_SHARE, Array, Loop, varied
from loops_sim import Episode, Simulator, Trace

SCENARIO = np.array(
    [
        (0.8, 0),
        (0.8, 1),
        (0.8, 0),
        (0.0, 0),
        (0.1, 0),
        (0.1, -1),
        (0.1, 0),
        (1.0, 0),
        (0.9, 0),
        (0.4, 0),
        (0.4, 1),
        (0.45, 1),
    ]
)
"""Each hold's set point as a share of its range, and its load as a share of the declared one."""
LOAD_STEPS = np.diff(SCENARIO[:, 1], prepend=0) != 0
HOLD = 4
"""In settling times. The last quarter of each hold is judged."""
HIGH_FREQUENCY_GAIN = 40
EPISODES = 100


def scenario(loop: Loop, seed: int = 0) -> Episode:
    return _episode(loop, *SCENARIO.T, seed, 0.0)


def failure(loop: Loop, trace: Trace, allowance: float = 0.0) -> str:
    """Why the run fails, or nothing. `allowance` widens the default tolerance."""
    sensor, drive = loop.sensor, loop.drive
    for name, bounds in (("limit", loop.goal.limits), ("valid", sensor.valid)):
        if bounds and (trace.signal.min() < bounds[0] or trace.signal.max() > bounds[1]):
            return name
    if trace.faults:
        return "valid"
    usual = max(0.02 * loop.span, 2 * sensor.count) + allowance
    tolerance = loop.goal.tolerance or usual
    last = trace.signal.shape[1] // 4
    if not np.all(abs(trace.signal[:, -last:] - trace.set_points[:, None]) <= tolerance):
        return "error"
    if drive.discrete:
        return ""  # An on/off drive holds a value only by cycling.
    if _oscillates(trace.signal, max(tolerance, usual) / 3):
        return "signal swings"
    # What the rival's largest gain makes of noise and of a flickering count is no oscillation.
    jitter = HIGH_FREQUENCY_GAIN / loop.unit_gain * np.hypot(sensor.noise, sensor.count / 2)
    calm = min(0.02 * drive.width + drive.count + jitter, 0.3 * drive.width)
    return "drive swings" if _oscillates(trace.applied, calm) else ""


def failures(loop: Loop, program: ctypes.CDLL, seed: int) -> Counter[str]:
    """How many of the random episodes fail for each reason."""
    random, sensor = np.random.default_rng(seed), loop.sensor
    found: Counter[str] = Counter()
    for number in range(EPISODES):
        set_points = random.uniform(0, 1, 2).repeat(2)
        loads = np.append(0, random.uniform(-1, 1, 2).repeat(2)[:3])
        episode = _episode(loop, set_points, loads, number, random.uniform(-1, 1) * sensor.bias)
        trace = Simulator(varied(loop, random), episode).run(program)
        if reason := failure(loop, trace, sensor.bias + 3 * sensor.noise):
            found[reason] += 1
    return found


def _episode(loop: Loop, set_points: Array, loads: Array, seed: int, bias: float) -> Episode:
    # The ends move in to whole counts, so that no controller clamps a set point.
    low, count = loop.sensor.range[0], loop.sensor.count
    first, last = (np.array(loop.set_points) - low) / count
    return Episode(
        low + count * np.interp(set_points, (0, 1), (np.ceil(first), np.floor(last))),
        loads * LOAD_SHARE * loop.drive.width,
        HOLD * max(loop.settling, loop.goal.settle or 0),
        seed,
        bias,
    )


def _oscillates(rows: Array, calm: float) -> bool:
    """In some hold, the last quarter's deviation is over `calm` and 0.7 of the quarter's before."""
    last = rows.shape[1] // 4
    before, after = rows[:, -2 * last : -last].std(axis=1), rows[:, -last:].std(axis=1)
    return bool(np.any((after > calm) & (after > 0.7 * before)))
