"""A linear model of a plant that runs away, fitted over short horizons.

It is one state-space model, because no controller could hold two copies of an unstable mode.
Its states are the readings, and the rates of those whose rate no sensor gives.
"""

import math
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.identify.describing import Ends, describe, rounded
from inkloop.trainer.identify.recording import Recording, excerpt
from inkloop.trainer.identify.simulation import SHORTEST, CandidateModel, Simulation, usual_horizon
from inkloop.trainer.identify.solver import (
    Free,
    Key,
    Values,
    free_dead_bands,
    free_delay,
    prune,
    solve,
)
from inkloop.trainer.identify.statistics import regress, simplest
from inkloop.trainer.rigs.schema import Dynamics, Rig, State

RUNAWAY = 4.0
"""A mode is unstable if it would grow by e to this power within the log."""
GROWTH = 1.5
"""It may grow by e to this power within a horizon."""
MAX_SENSORS = 6
_ACTUATOR = "delay", "dead band", "rest"


@dataclass(frozen=True, eq=False)
class _Form:
    """Each sensor has an equation, for its rate or for its rate's rate. Values keyed
    ("a", sensor, state) and ("b", sensor, actuator) are its coefficients."""

    log: Recording
    base: Rig | None
    hidden: tuple[int, ...]
    """The sensors whose rate is a further state."""

    def dynamics(self, values: Values) -> Dynamics:
        log, p = self.log, len(self.log.sensors)
        n, m = p + len(self.hidden), len(log.actuators)
        a, b = np.zeros((n, n)), np.zeros((n, m))
        for i in range(p):
            row = p + self.hidden.index(i) if i in self.hidden else i
            a[i, row] = 1.0
            a[row] = [values["a", i, k] for k in range(n)]
            b[row] = [values["b", i, j] for j in range(m)]
        names = [*log.sensors, *(f"d({log.sensors[i]})/dt" for i in self.hidden)]
        states = dict.fromkeys(names, State())
        matrices = {"a": a.tolist(), "b": b.tolist(), "c": np.eye(p, n).tolist()}
        return Dynamics.model_validate({**matrices, "states": states})

    def ends(self, values: Values) -> Ends:
        each = range(len(self.log.actuators))
        delays, bands, rests = (
            [values[k, j] for j in each] for k in ("delay", "dead band", "rest")
        )
        levels = [values["level", i] for i in range(len(self.log.sensors))]
        return Ends(levels, self.log.readings, delays, bands, rests)

    def growth(self, values: Values) -> float:
        return float(np.linalg.eigvals(self.dynamics(values).a).real.max())


def fit_unstable(log: Recording, base: Rig | None, anyway: bool) -> CandidateModel | None:
    """None if the plant shows no unstable mode, unless a model is wanted `anyway`."""
    part, sensors = excerpt(log, 1500), range(len(log.sensors))
    if len(sensors) > MAX_SENSORS:
        return None
    paired = {k for i in sensors for j in sensors if _is_rate(part, i, j) for k in (i, j)}
    hidden = dict.fromkeys([(), tuple(i for i in sensors if i not in paired)])
    guesses = [(form, *_guess(form)) for form in (_Form(part, base, each) for each in hidden)]
    rates = [form.growth(values) for form, values, _ in guesses]
    if max(rates) * log.duration < RUNAWAY and not anyway:
        return None
    horizon = _horizon(part, rates[-1])
    fits = [_refine(*guess, horizon) for guess in guesses]
    form, values, _ = fits[simplest([(errors, len(values)) for _, values, errors in fits])]
    if form.growth(values) * log.duration < RUNAWAY and not anyway:
        return None
    values = {key: rounded(value, 8 if key[0] == "level" else 5) for key, value in values.items()}
    rig = describe(log, base, form.dynamics(values), form.ends(values))
    return CandidateModel(rig, moving=True, horizon=_horizon(log, form.growth(values)))


def _horizon(log: Recording, growth: float) -> int:
    return max(SHORTEST, int(min(usual_horizon(log), GROWTH / max(growth, 1e-30) / log.step)))


def _is_rate(log: Recording, sensor: int, other: int) -> bool:
    span = max(2, usual_horizon(log) // 2)
    area = np.concatenate([[0], np.cumsum(log.readings[1:, other] * log.gaps)])
    changes = [x[span:] - x[:-span] for x in (log.readings[:, sensor], area)]
    return sensor != other and abs(np.asarray(np.corrcoef(changes))[0, 1]) > 0.85


def _guess(form: _Form) -> tuple[Values, dict[Key, Free]]:
    """Regress smoothed derivatives on smoothed signals, at the delay that suits them best."""
    from scipy.ndimage import gaussian_filter1d

    log, base, width = form.log, form.base, max(1.5, usual_horizon(form.log) / 5)
    grid, edge = np.linspace(0, log.duration, len(log)), math.ceil(3 * width)

    def smooth(times: Matrix, signal: Matrix, order: int = 0) -> Matrix:
        found = gaussian_filter1d(np.interp(grid, times, signal), width)
        for _ in range(order):
            found = np.gradient(found, grid)
        return np.asarray(found[edge:-edge])

    levels = log.readings.mean(axis=0)
    readings = (log.readings - levels).T
    states = [smooth(log.times, y) for y in readings]
    states += [smooth(log.times, readings[i], 1) for i in form.hidden]
    slopes = np.column_stack(
        [smooth(log.times, y, 1 + (i in form.hidden)) for i, y in enumerate(readings)]
    )
    bands = [base.outputs[name].dead_band if base else 0.0 for name in log.actuators]
    drives = [log.drive(j, band) for j, band in enumerate(bands)]

    def regression(delay: float) -> tuple[float, float, Matrix, Matrix]:
        middles = log.times[:-1] + log.gaps / 2 + delay
        columns = np.column_stack([*states, *(smooth(middles, u - u.mean()) for u in drives)])
        weights = regress(slopes, columns)
        misfit = np.log(np.var(slopes - columns @ weights, axis=0) + 1e-300).sum()
        return misfit, delay, weights, columns.std(axis=0)

    trials = np.linspace(0, usual_horizon(log) * log.step, 12)
    _, delay, weights, sizes = min(map(regression, trials), key=lambda found: found[0])
    values: Values = {}
    unknowns = free_dead_bands(log)
    for (k, i), weight in np.ndenumerate(weights):
        key = ("a", i, k) if k < len(states) else ("b", i, k - len(states))
        values[key] = float(weight)
        unknowns[key] = Free(-np.inf, np.inf, slopes[:, i].std() / max(sizes[k], 1e-30) + 1e-30)
    values |= {("level", i): float(level) for i, level in enumerate(levels)}
    for j, drive in enumerate(drives):
        values |= {("delay", j): delay, ("dead band", j): bands[j], ("rest", j): drive.mean()}
        unknowns["delay", j] = free_delay(log)
        unknowns["rest", j] = Free(drive.min(), drive.max(), drive.std())
    return values, unknowns


def _refine(
    form: _Form, start: Values, unknowns: dict[Key, Free], horizon: int
) -> tuple[_Form, Values, Matrix]:
    log, first = form.log, form.ends(start)
    rig = describe(log, form.base, form.dynamics(start), first)

    def run(values: Values) -> Simulation:
        outputs = {
            name: actuator.model_copy(
                update={key.replace(" ", "_"): values[key, j] for key in _ACTUATOR}
            )
            for j, (name, actuator) in enumerate(rig.outputs.items())
        }
        changed = rig.model_copy(update={"outputs": outputs, "dynamics": form.dynamics(values)})
        return Simulation(CandidateModel(changed, moving=True), log)

    def errors(values: Values) -> Matrix:
        return run(values).errors(horizon, process_noise)

    values = start
    for rounds in (6, 12):
        process_noise = run(values).process_noise(horizon)
        values = solve(errors, values, unknowns, rounds)
    values, _ = prune(errors, values, unknowns, {k: start[k] for k in start if k[0] == "dead band"})
    return form, values, errors(values)
