"""The rival: the PID of least IAE on the scenario, within bounds on sensitivity and on gain."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from loops_judge import HIGH_FREQUENCY_GAIN, HOLD, SCENARIO, scenario
from loops_plant import INTEGRATOR, Array, Loop, description
from loops_sampled import sampled
from loops_sim import PID, Simulator
from scipy.optimize import Bounds, minimize
from scipy.stats import qmc

CACHE = Path(__file__).parents[1] / "build" / "loops" / "rivals"
VERSION = 1
"""Raise this with any change to the tuning or the simulator, to leave the cache behind."""
PEAK = 1.8
ABOVE_LEAST = 1.1
"""Where `PEAK` cannot be had, the bound is this times the least peak that can."""
MOST_PERIODS = 1000
"""A loop that takes more periods to settle is simulated at a coarser period while it is tuned."""
BOUNDS = Bounds([*np.log([1e-3, 0.3, 1e-6, 1e-5]), 0], [*np.log([40, 2e4, 10, 1]), 2])
"""Of log kp, ki, kd and filter, and the weight, with the gain and the settling time as units."""


@dataclass(frozen=True)
class Rival:
    pid: PID
    peak: float


class Robustness:
    """The frequency response of the sampled loop, at its true period."""

    def __init__(self, loop: Loop) -> None:
        plant = sampled(loop)
        slowest = loop.period / loop.settling
        angles = np.union1d(
            np.geomspace(0.01 * slowest, np.pi, 500),
            np.linspace(0, min(np.pi, 40 / (plant.delay + 1)), 300)[1:],
        )
        self._loop, self._plant, self._back = loop, plant.response(angles), np.exp(-1j * angles)
        self._sum = self._plant / (1 - self._back)
        self._difference = self._plant * (1 - self._back)
        unstable = sum(int(np.sum(np.roots(each).real > 0)) for each in loop.poles)
        self._turn = np.pi * (unstable + (1 + loop.poles.count(INTEGRATOR)) / 2)

    def margin(self, pid: PID) -> float:
        """1 over the peak sensitivity; negative if Nyquist's criterion finds the loop unstable."""
        kp, ki, kd, keep, _ = pid.per_period(self._loop.period)
        derivative = kd * self._difference / (1 - keep * self._back)
        curve = 1 + kp * self._plant + ki * self._sum + derivative
        stable = abs(np.angle(curve[1:] / curve[:-1]).sum() - self._turn) < np.pi / 2
        return float(abs(curve).min()) * (1 if stable else -1)

    def high_frequency_gain(self, pid: PID) -> float:
        """At the Nyquist frequency, with the plant's gain as the unit."""
        kp, ki, kd, keep, _ = pid.per_period(self._loop.period)
        return (kp + ki / 2 + 2 * kd / (1 + keep)) * self._loop.unit_gain


def rival(loop: Loop) -> Rival:
    """The tuned rival, from the cache if it is there."""
    content = VERSION, description(loop), loop.settling, HOLD, SCENARIO.tolist()
    path = CACHE / f"{hashlib.sha256(repr(content).encode()).hexdigest()[:16]}.json"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(json.dumps(asdict(tuned(loop))))
        path.with_suffix(".new").replace(path)
    saved = json.loads(path.read_text())
    return Rival(PID(**saved["pid"]), saved["peak"])


def tuned(loop: Loop, starts: int = 3) -> Rival:
    """SLSQP from several starts on the smooth loop, then Nelder-Mead with noise and rounding."""
    robustness = Robustness(loop)

    def margin(x: Array) -> float:
        return robustness.margin(_pid(loop, x))

    def headroom(x: Array) -> float:
        return float(np.log(HIGH_FREQUENCY_GAIN / robustness.high_frequency_gain(_pid(loop, x))))

    points = qmc.scale(qmc.Sobol(5, seed=0).random(1024), BOUNDS.lb, BOUNDS.ub)
    points[:, 4] = 0.7
    points = sorted((x for x in points if headroom(x) > 0), key=margin, reverse=True)
    if margin(points[0]) < 1 / PEAK:
        safest = [_descend(lambda x: -margin(x), x, headroom) for x in points[:starts]]
        points = sorted((x for x in points + safest if headroom(x) > 0), key=margin, reverse=True)
    best_margin = margin(points[0])
    least = 1 / PEAK if best_margin >= 1 / PEAK else best_margin / ABOVE_LEAST

    def slack(x: Array) -> Array:
        return np.array([margin(x) - least, headroom(x)])

    def allowed(x: Array) -> bool:
        return bool(slack(x).min() >= 0)

    smooth, rough = _cost(loop, quantised=False), _cost(loop, quantised=True)
    briskest = sorted(filter(allowed, points), key=lambda x: -x[1])[:30]
    first = sorted(briskest, key=smooth)[:starts]
    # A derivative near zero has no slope in its logarithm, so one start is given a real one.
    kp, ki = first[0][:2]
    kd = 2 * kp - ki - np.log(4)
    with_derivative = np.clip([kp, ki, kd, kd - kp - np.log(5), 0.7], BOUNDS.lb, BOUNDS.ub)
    found = [_descend(smooth, x, slack) for x in (*first, with_derivative)]
    best = min(filter(allowed, first + found), key=rough)
    best = minimize(
        lambda x: rough(x) if allowed(x) else np.inf,
        best,
        method="Nelder-Mead",
        bounds=BOUNDS,
        options={"maxfev": 200, "initial_simplex": np.vstack([best, best - 0.1 * np.eye(5)])},
    ).x
    return Rival(_pid(loop, best), 1 / margin(best))


def _pid(loop: Loop, x: Array) -> PID:
    gain, time = loop.unit_gain, loop.settling
    gains = np.exp(x[:4]) * [1 / gain, 1 / gain / time, time / gain, time]
    return PID(*gains.tolist(), float(x[4]))


def _cost(loop: Loop, *, quantised: bool) -> Callable[[Array], float]:
    """The logarithm of the IAE, under other noise than the rival is judged in."""
    period = max(loop.period, loop.settling / MOST_PERIODS)
    coarse = replace(
        loop,
        period=period,
        # A longer hold adds half of itself to the delay, and averages less noise.
        delay=max(0.0, loop.delay - (period - loop.period) / 2),
        sensor=replace(loop.sensor, noise=loop.sensor.noise * (loop.period / period) ** 0.5),
    )
    simulator = Simulator(coarse, scenario(loop, seed=1), quantised=quantised)
    return lambda x: float(np.log(simulator.run(_pid(loop, x)).iae.sum()))


def _descend(
    cost: Callable[[Array], float], start: Array, slack: Callable[[Array], Array | float]
) -> Array:
    # SLSQP may end a little outside its constraints, so they are tightened by as much.
    inside = {"type": "ineq", "fun": lambda x: slack(x) - 3e-4}
    options = {"maxiter": 30, "ftol": 1e-5, "eps": 1e-4}
    return minimize(
        cost, start, method="SLSQP", bounds=BOUNDS, constraints=inside, options=options
    ).x
