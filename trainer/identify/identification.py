"""Choosing a model for a log, checking it on rows that it has not seen, and refusing a bad one."""

from dataclasses import dataclass, replace

import numpy as np

from inkloop.base.errors import InkloopError
from inkloop.base.progress import Progress, Status
from inkloop.trainer.identify.describing import complete
from inkloop.trainer.identify.faults import shortcoming
from inkloop.trainer.identify.judging import Fits, evidence, judge
from inkloop.trainer.identify.parameters import fit_parameters
from inkloop.trainer.identify.recording import MIN_ROWS, Recording, excerpt
from inkloop.trainer.identify.simulation import CandidateModel, Simulation, started, usual_horizon
from inkloop.trainer.identify.statistics import fit_pct
from inkloop.trainer.identify.transfers import fit_transfers
from inkloop.trainer.identify.unstable import fit_unstable
from inkloop.trainer.rigs.equations import Equations
from inkloop.trainer.rigs.schema import Rig

LEARNED = 0.7, 0.6, 0.5
"""The share of a log that the held-out model learns from: the first that leaves some action."""
OPENING = 0.05
"""The share of a second log that its first state is taken from."""
FAIR, POOR, USELESS = 75.0, 50.0, 20.0
"""Fits, in percent."""
CONVINCING = 25.0
"""The least `evidence` that a reading answers to the commands."""


class Unsupported(InkloopError):
    """The log was read, but no model should be taken from it."""


@dataclass(frozen=True, eq=False)
class Identification:
    rig: Rig
    unstable: bool
    """Whether it can only be judged over short horizons."""
    horizon: int
    whole: Fits
    held_out: Fits | None
    """None if the first rows could not support a model of their own."""


def identify(
    log: Recording,
    second: Recording | None,
    base: Rig | None,
    functions: Equations | None,
    horizon: int | None,
    progress: Progress,
) -> Identification:
    if problem := shortcoming(log):
        raise Unsupported(problem)
    progress(Status("fitting the whole log"))
    found = _fit(log, base, functions)
    horizon = horizon or found.horizon or usual_horizon(log)
    whole, unstable = judge(found, log, log, 0, horizon), found.horizon is not None
    _check(found, log, whole)
    progress(Status("checking on held-out rows"))
    cuts, held_out = [round(share * len(log)) for share in LEARNED], None
    cut = next((c for c in cuts if np.all(log[c:].spreads > 0.1 * log.spreads)), cuts[0])
    if second is not None:
        opening = second[: max(10, round(OPENING * len(second)))]
        opening = opening[: found.horizon + 5] if found.horizon else opening
        held_out = judge(started(found, opening), log, second, 0, horizon)
    elif cut >= MIN_ROWS and not shortcoming(log[:cut]):
        early = _fit(log[:cut], base, functions)
        held_out = judge(early, log[:cut], log, cut, horizon)
    return Identification(complete(found.rig, log, base), unstable, horizon, whole, held_out)


def _fit(log: Recording, base: Rig | None, functions: Equations | None) -> CandidateModel:
    if base is not None and functions is not None:
        return fit_parameters(log, base, functions)
    stable = fit_transfers(log, base)
    fits = fit_pct(log.readings, Simulation(stable, log).free(), log.spreads)
    # Under feedback, a stable model can mimic an unstable plant, but it predicts it badly.
    other = fit_unstable(log, base, anyway=fits.min() < FAIR) if fits.min() < 98 else None
    if other is None or other.horizon is None:
        return stable
    part, rows = excerpt(log), other.horizon
    runs = Simulation(replace(stable, start=None), part), Simulation(other, part)
    rows = max(2, round(rows * log.step / part.step))
    errors = [
        np.log(run.errors(rows, run.process_noise(rows)).std(axis=0) + 1e-9).mean() for run in runs
    ]
    return other if errors[1] < errors[0] + np.log(1.0 if fits.min() < POOR else 0.8) else stable


def _check(found: CandidateModel, log: Recording, whole: Fits) -> None:
    commands, answers = " or ".join(log.actuators), evidence(found, log) > CONVINCING
    if found.horizon is not None or found.functions is not None:
        answers[:] = answers.any()
    for name in np.array(log.sensors)[~answers][:1]:
        raise Unsupported(
            f"{name} does not answer to {commands} above its noise and drift; "
            "check the columns, or record larger and longer steps"
        )
    fits = whole.free if found.horizon is None else whole.short
    # Equations may have a sensor that is mostly noise, such as an accelerometer.
    worst = int(fits.argmax() if found.functions else fits.argmin())
    if fits[worst] < USELESS:
        advice = (
            "check the equations and their bounds" if found.functions else "record larger steps"
        )
        raise Unsupported(
            f"the best model fits only {max(fits[worst], 0):.0f}% of {log.sensors[worst]}; {advice}"
        )
