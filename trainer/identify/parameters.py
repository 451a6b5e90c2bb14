"""Fitting the parameters of the user's own equations, over longer and longer horizons."""

import math
from dataclasses import dataclass, replace

import numpy as np

from inkloop.trainer.identify.describing import Ends, describe, rounded
from inkloop.trainer.identify.recording import Recording, excerpt
from inkloop.trainer.identify.simulation import (
    PROCESS_NOISES,
    SHORTEST,
    CandidateModel,
    Simulation,
    usual_horizon,
)
from inkloop.trainer.identify.solver import (
    Errors,
    Free,
    Key,
    Values,
    best_of,
    free_dead_bands,
    free_delay,
    prune,
    solve,
    trial_delays,
)
from inkloop.trainer.rigs.equations import Equations
from inkloop.trainer.rigs.schema import Dynamics, Parameter, Rig, RigError

DRAWS = 24
"""Starts within the bounds that are tried beside the user's values."""
LOST = 0.7
"""An error of this share of the spread means that a simulation has parted from the log."""
WORSE = 1.3
"""The most that a longer horizon's fit may multiply the errors over the shortest."""
MOST_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class _Problem:
    rig: Rig
    dynamics: Dynamics
    functions: Equations

    def candidate(self, values: Values) -> CandidateModel:
        parameters = {
            name: each.model_copy(update={"value": _decoded(each, values["parameter", name])})
            for name, each in self.dynamics.parameters.items()
        }
        outputs = {
            name: each.model_copy(
                update={"delay": values["delay", j], "dead_band": values["dead band", j]}
            )
            for j, (name, each) in enumerate(self.rig.outputs.items())
        }
        dynamics = self.dynamics.model_copy(update={"parameters": parameters})
        start = [value for key, value in values.items() if key[0] == "start"]
        rig = self.rig.model_copy(update={"outputs": outputs, "dynamics": dynamics})
        return CandidateModel(rig, self.functions, np.array(start) if start else None, moving=True)

    def errors(self, log: Recording, horizon: int | None, near: Values) -> Errors:
        """With the filter that suits the values `near`."""
        process_noise = (
            Simulation(self.candidate(near), log).process_noise(horizon) if horizon else 0.0
        )
        return self.errors_with(log, horizon, process_noise)

    def errors_with(self, log: Recording, horizon: int | None, process_noise: float) -> Errors:
        return lambda values: Simulation(self.candidate(values), log).errors(horizon, process_noise)


def fit_parameters(log: Recording, rig: Rig, functions: Equations) -> CandidateModel:
    """Short horizons have few false minima, and long ones pin down the slow effects."""
    assert rig.dynamics is not None
    problem, part = _Problem(rig, rig.dynamics, functions), excerpt(log)
    bounded, defaults = _bounded(rig.dynamics), _actuators(rig, rig.dynamics)
    unknowns = bounded | free_dead_bands(log)
    unknowns |= {("delay", j): free_delay(log) for j in range(len(rig.outputs))}
    values = defaults | {
        ("parameter", name): _encoded(each, each.value)
        for name, each in rig.dynamics.parameters.items()
    }
    values, horizon = _lengthen(problem, part, _opening(problem, part, values, bounded), unknowns)
    errors, free = problem.errors(part, horizon, values), not _is_lost(problem, part, None, values)
    if free:
        part = log if len(log) <= MOST_ROWS else excerpt(log, MOST_ROWS)
        run = Simulation(problem.candidate(values), part)
        for i, (x, initial_std) in enumerate(zip(run.start, run.initial_std, strict=True)):
            values["start", i], unknowns["start", i] = x, Free(-np.inf, np.inf, initial_std / 10)
        errors = problem.errors(part, None, values)
        values = solve(errors, values, unknowns)
    values, _ = prune(errors, values, unknowns, defaults)
    found = problem.candidate(values)
    rows = None if free else min(usual_horizon(log), round(horizon * part.step / log.step))
    start = found.start if part is log else None
    return replace(found, rig=_written(found, part, rig), start=start, horizon=rows)


def _opening(problem: _Problem, log: Recording, given: Values, bounded: dict[Key, Free]) -> Values:
    """From the user's values and from the best of some others, and then over a grid of delays.

    Wrong values favour a filter that distrusts the commands, and under feedback that favours
    wrong values. So each degree of trust has its own try.
    """
    rng, found = np.random.default_rng(0), []
    for process_noise in PROCESS_NOISES[1:]:
        errors = problem.errors_with(log, SHORTEST, process_noise)
        draws = [{k: rng.uniform(f.low, f.high) for k, f in bounded.items()} for _ in range(DRAWS)]
        for start in (given, best_of(errors, (given | draw for draw in draws))):
            found.append(solve(errors, start, bounded, 10))
    values = best_of(lambda each: problem.errors(log, SHORTEST, each)(each), found)
    errors = problem.errors(log, SHORTEST, values)
    for j in range(len(log.actuators)):
        values = best_of(errors, [values, *(values | {("delay", j): d} for d in trial_delays(log))])
    return values


def _lengthen(
    problem: _Problem, log: Recording, values: Values, unknowns: dict[Key, Free]
) -> tuple[Values, int]:
    """The fit at the longest horizon that the equations can follow, and that horizon."""
    for _ in range(2):
        near = problem.errors(log, SHORTEST, values)
        values = solve(near, values, unknowns, 12)
    horizon, least = SHORTEST, near(values).std(axis=0)
    while 9 * horizon < len(log) and not _is_lost(problem, log, 3 * horizon, values):
        trial = solve(problem.errors(log, 3 * horizon, values), values, unknowns, 12)
        # Over too long a horizon, an unstable plant is best fitted by a false and stable one.
        worse = np.log(near(trial).std(axis=0) / least).mean() > math.log(WORSE)
        if worse and _is_lost(problem, log, None, values):
            break
        values, horizon = trial, 3 * horizon
    return values, horizon


def _is_lost(problem: _Problem, log: Recording, horizon: int | None, values: Values) -> bool:
    errors = np.sqrt(np.mean(problem.errors(log, horizon, values)(values) ** 2, axis=0))
    return bool(errors.min() > LOST or errors.max() > 2 * LOST)


def _written(found: CandidateModel, log: Recording, base: Rig) -> Rig:
    dynamics, actuators = found.rig.dynamics, found.rig.outputs.values()
    assert dynamics is not None
    parameters = dict(dynamics.parameters)
    for name, each in parameters.items():
        if each.bounds:
            value = float(np.clip(rounded(each.value), *each.bounds))
            parameters[name] = each.model_copy(update={"value": value})
    ends = Ends(
        sensor_rests=log.readings[0].tolist(),
        errors=log.readings,
        delays=[each.delay for each in actuators],
        dead_bands=[each.dead_band for each in actuators],
        rests=[each.rest for each in actuators],
    )
    return describe(log, base, dynamics.model_copy(update={"parameters": parameters}), ends)


def _actuators(rig: Rig, dynamics: Dynamics) -> Values:
    found: Values = {}
    for j, (name, each) in enumerate(rig.outputs.items()):
        if each.friction and each.against not in dynamics.states:
            raise RigError(
                "must name a state, for identify to follow it", "outputs", name, "against"
            )
        found |= {("dead band", j): each.dead_band, ("delay", j): each.delay}
    return found


def _bounded(dynamics: Dynamics) -> dict[Key, Free]:
    found: dict[Key, Free] = {}
    for name, each in dynamics.parameters.items():
        if each.bounds:
            low, high = (_encoded(each, bound) for bound in each.bounds)
            found["parameter", name] = Free(low, high, (high - low) / 5)
    return found


def _encoded(parameter: Parameter, value: float) -> float:
    """One that must be positive is searched by its logarithm, since bounds may span decades."""
    return math.log(value) if parameter.bounds and parameter.bounds[0] > 0 else value


def _decoded(parameter: Parameter, value: float) -> float:
    return math.exp(value) if parameter.bounds and parameter.bounds[0] > 0 else value
