"""Searching for the transfer functions, delays and dead bands that a log supports."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from inkloop.trainer.identify.describing import Ends, describe, rounded
from inkloop.trainer.identify.paths import (
    ENOUGH,
    LAGS,
    RICH,
    USUAL,
    Fitter,
    Response,
    Shape,
    polynomials,
)
from inkloop.trainer.identify.recording import Recording, excerpt
from inkloop.trainer.identify.simulation import CandidateModel, started
from inkloop.trainer.identify.solver import (
    Free,
    Key,
    Values,
    best_of,
    free_dead_bands,
    prune,
    trial_delays,
)
from inkloop.trainer.identify.statistics import EXACT, is_noise
from inkloop.trainer.rigs.schema import Dynamics, Rig, Transfer

WORTHWHILE = 1.01
"""The factor by which a further lag or path must lower the RMS error."""


def fit_transfers(log: Recording, base: Rig | None) -> CandidateModel:
    fitter, actuators = Fitter(excerpt(log)), range(len(log.actuators))
    defaults: Values = {("rest", j): 0.0 for j in actuators}
    for j, name in enumerate(log.actuators):
        defaults["dead band", j] = base.outputs[name].dead_band if base else 0.0
    shared = free_dead_bands(log)
    for j, command in enumerate(log.commands.T):
        shared["rest", j] = Free(-np.abs(command).max(), np.abs(command).max(), command.std() / 10)
    responses, values, shared = _search_all(fitter, defaults, shared)
    errors = fitter.errors(responses, values)
    # A false dead band may have decided the shapes, and even made itself look true.
    bands = [key for key in shared if key[0] == "dead band"]
    if free_dead_bands(log) and not is_noise(errors) and (fitter.sparse or not bands):
        other = _search_all(fitter, defaults, {k: f for k, f in shared.items() if k not in bands})
        if not bands or fitter.errors(*other[:2]).std(axis=0).max() < ENOUGH:
            responses, values, shared = other
    if fitter.log is not log:
        fitter = Fitter(log)
        responses = [
            fitter.choose([(replace(each, moving=moving), values) for moving in (False, True)])[0]
            for each in responses
        ]
        values = fitter.solve(responses, values, shared, 8)
    values = {k: 0.0 if k[0] == "delay" and v < log.step / 20 else v for k, v in values.items()}
    candidate = CandidateModel(_rig(fitter, responses, values, base))
    return started(candidate, log) if any(each.moving for each in responses) else candidate


def _search_all(
    fitter: Fitter, known: Values, shared: dict[Key, Free]
) -> tuple[list[Response], Values, dict[Key, Free]]:
    """Each sensor alone, and then all together, since they share the actuators. The last result
    is `shared`, less what the log shows no need for."""
    fits = [_search(fitter, i, known, shared) for i in range(len(fitter.log.sensors))]
    responses, values = [each for each, _ in fits], dict(known)
    for each, own in sorted(fits, key=lambda fit: -np.std(fitter.errors([fit[0]], fit[1]))):
        values |= {key: own[key] for key in fitter.unknowns([each], shared)}
    values, unknowns = (
        fitter.solve(responses, values, shared, 25),
        fitter.unknowns(responses, shared),
    )
    values, kept = prune(lambda v: fitter.errors(responses, v), values, unknowns, known)
    return responses, values, {k: f for k, f in shared.items() if k in kept or k not in unknowns}


def _search(
    fitter: Fitter, sensor: int, known: Values, shared: dict[Key, Free]
) -> tuple[Response, Values]:
    sources = range(len(fitter.log.actuators))
    fits: list[tuple[Response, Values]] = []

    def attempt(response: Response, start: Values) -> None:
        rounds = 20 if response.among(RICH) else 40
        fits.append((response, fitter.solve([response], start, shared, rounds)))

    for moving in (False, True):
        if fitter.sparse:
            fits.append(_modest(fitter, sensor, moving, known, shared))
        for shape in (*USUAL, *RICH):
            best = fitter.choose(fits) if fits else None
            if best and shape in RICH and _is_done(fitter, *best):
                break
            response = Response(sensor, dict.fromkeys(sources, shape), moving)
            attempt(response, _start(fitter, response, known, best[1] if best else None, shared))
        response, values = fitter.choose(fits)
        # A rich shape may have won only by finding the delay and the dead band first.
        for shape in USUAL if response.among(RICH) else ():
            simpler = replace(response, paths=dict.fromkeys(sources, shape))
            attempt(simpler, _start(fitter, simpler, known, values, shared))
        response, values = fitter.choose(fits)
        attempt(replace(response, moving=not response.moving), values)
        response, values = fitter.choose(fits)
        if not (response.moving or _is_hollow(fitter, response, values)):
            break
    if _is_hollow(fitter, response, values):
        response, values = fitter.choose([fit for fit in fits if not _is_hollow(fitter, *fit)])
    for j in sources:
        if len(response.paths) > 1:
            others = {k: shape for k, shape in response.paths.items() if k != j}
            attempt(replace(response, paths=others), values)
            alone = np.std(fitter.errors(fits[-1][:1], fits[-1][1]))
            if alone < WORTHWHILE * np.std(fitter.errors([response], values)) + EXACT:
                response, values = fits[-1]
    return response, values


def _is_hollow(fitter: Fitter, response: Response, values: Values) -> bool:
    """Whether a zero cancels every integrator for longer than the log lasts. Such a pair only
    turns the drive's rest into a transient, and so mimics a start in motion."""
    return all(
        not below[-1] and len(above) > 1 and abs(above[-1]) * fitter.log.duration < abs(above[-2])
        for _, above, below in polynomials(fitter, response, values)[1]
    )


def _is_done(fitter: Fitter, response: Response, values: Values) -> bool:
    errors = fitter.errors([response], values)
    return is_noise(errors) or (fitter.sparse and errors.std() < ENOUGH and len(response.paths) > 1)


def _modest(
    fitter: Fitter, sensor: int, moving: bool, known: Values, shared: dict[Key, Free]
) -> tuple[Response, Values]:
    """Try each number of lags on each path. Of those that fit alike, take the fewest, and then
    the smallest gains, which claim the least about what the log has not shown."""
    sizes = fitter.log.commands.std(axis=0)
    shapes, sources = [Shape(lags=n + 1) for n in range(len(LAGS))], range(len(sizes))
    mixes = product(shapes, repeat=2) if len(sizes) == 2 else ([s] * len(sizes) for s in shapes)
    fullest = Response(sensor, dict.fromkeys(sources, shapes[-1]), moving, modest=True)
    start, fits = _start(fitter, fullest, known, None, shared), []
    for mix in mixes:
        response = replace(fullest, paths=dict(enumerate(mix)))
        fits.append((response, fitter.solve([response], start, shared, 40)))
    errors = [fitter.errors([response], values).std() + EXACT for response, values in fits]

    def claim(fit: tuple[Response, Values]) -> tuple[int, float]:
        return fit[0].size, sum(
            abs(gain[-1]) * sizes[j] for j, gain, _ in polynomials(fitter, *fit)[1]
        )

    alike = (fit for fit, e in zip(fits, errors, strict=True) if e < WORTHWHILE * min(errors))
    return min(alike, key=claim)


def _start(
    fitter: Fitter,
    response: Response,
    known: Values,
    best: Values | None,
    shared: dict[Key, Free],
) -> Values:
    """The best of a coarse grid, taken one coordinate at a time."""
    log, i, values = fitter.log, response.sensor, dict(known)
    times = np.log(np.geomspace(log.step, log.duration / 3, 15))
    for j, shape in response.paths.items():
        values |= {(kind, i, j): times[6] for kind in (*LAGS, "pair")} | {("damping", i, j): 0.0}
        values["delay", i, j] = best["delay", i, j] if best else _echo(log, i, j)
        values["dead band", j] = (best or known)["dead band", j]
        if shape.integrators and ("rest", j) in shared and log.commands[:, j].min() >= 0:
            values["rest", j] = float(log.drive(j, values["dead band", j]).mean())

    def timings(j: int) -> Iterator[Values]:
        shape = response.paths[j]
        for time in times if shape.pair else times[::2] if shape.lags else ():
            for damping in (0.2, -2.0) if shape.pair else (0.2,):
                own = time - shape.pair, time - 2, time - 3, time, damping
                yield {(k, i, j): v for k, v in zip((*LAGS, "pair", "damping"), own, strict=True)}
        if best and shape.pair:
            yield {(kind, i, j): best[kind, i, j] for kind in ("lag", "pair", "damping")}

    def delays(j: int) -> Iterator[Values]:
        trials = [values["delay", i, j] / 2, _echo(log, i, j), *trial_delays(log)]
        return ({response.key("delay", j): delay} for delay in trials)

    def bands(j: int) -> Iterator[Values]:
        # Below the smallest command, a dead band is only an offset, and has no slope to follow.
        if free := shared.get(("dead band", j)):
            for share in (0.15, 0.3, 0.5):
                yield {("dead band", j): free.high * share}

    for changes in (timings, delays, bands) if best else (timings, delays, timings, bands):
        for j in response.paths:
            trials = [values, *(values | change for change in changes(j))]
            values = best_of(lambda v: fitter.errors([response], v), trials)
    return values


def _echo(log: Recording, sensor: int, actuator: int) -> float:
    """The delay at which the changes of a reading most resemble those of a command."""
    changes = (np.diff(log.readings[:, sensor]), np.diff(log.commands[:, actuator]))
    reading, command = (np.fft.rfft(change, 2 * len(log)) for change in changes)
    correlation = np.abs(np.fft.irfft(reading * command.conj())[1 : len(log) // 5])
    return log.step * int(np.argmax(correlation >= 0.8 * correlation.max()))


def _rig(fitter: Fitter, responses: list[Response], values: Values, base: Rig | None) -> Rig:
    log, found = fitter.log, [polynomials(fitter, each, values) for each in responses]
    delays = [
        min((values[r.key("delay", j)] for r in responses if j in r.paths), default=0.0)
        for j in range(len(log.actuators))
    ]
    paths = [
        Transfer(
            source=log.actuators[j],
            target=log.sensors[each.sensor],
            numerator=tuple(map(rounded, above)),
            denominator=tuple(map(rounded, below)),
            delay=rounded(values[each.key("delay", j)] - delays[j]),
        )
        for each, (_, own) in zip(responses, found, strict=True)
        for j, above, below in own
    ]
    ends = Ends(
        sensor_rests=[rest for rest, _ in found],
        errors=fitter.errors(responses, values) * log.spreads,
        delays=delays,
        dead_bands=[values["dead band", j] for j in range(len(delays))],
        rests=[values["rest", j] for j in range(len(delays))],
    )
    return describe(log, base, Dynamics(transfer=tuple(paths)), ends)
