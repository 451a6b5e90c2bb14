"""An identified plant in words, and what its user should know before trusting it."""

import numpy as np

from inkloop.base.errors import InkloopError
from inkloop.base.text import counted
from inkloop.trainer.identify.describing import drive_ranges, steady_gains
from inkloop.trainer.identify.identification import Identification
from inkloop.trainer.identify.recording import Recording
from inkloop.trainer.identify.solver import free_dead_bands
from inkloop.trainer.rigs.equations import Equations
from inkloop.trainer.rigs.plant import Schedule, open_simulator
from inkloop.trainer.rigs.schema import Rig, Transfer

DOUBTFUL = 60.0
"""A fit, in percent."""


def summary(rig: Rig) -> list[str]:
    dynamics = rig.dynamics
    assert dynamics is not None
    if dynamics.function:
        return [f"{name} = {p.value:.4g}" for name, p in dynamics.parameters.items() if p.bounds]
    if dynamics.a:
        return [f"{len(dynamics.a)} states: {', '.join(_modes(np.linalg.eigvals(dynamics.a)))}"]
    return [f"{' to '.join(rig.ends(path))}: {_path(path)}" for path in dynamics.transfer]


def _path(path: Transfer) -> str:
    words = [f"gain {path.numerator[-1]:.4g}", *_modes(np.roots(path.denominator))]
    zeros = len(path.numerator) - 1
    words += [counted(zeros, "zero")] if zeros else []
    words += [f"{path.delay:.3g} s more delay"] if path.delay else []
    return ", ".join(words)


def _modes(poles: np.ndarray) -> list[str]:
    words = []
    for pole in sorted(poles[poles.imag >= 0], key=abs):
        # Rounding can part equal lags into a pair that is barely complex.
        if pole.imag > -0.15 * pole.real and pole.imag:
            damping = -pole.real / abs(pole)
            words.append(f"a mode at {abs(pole) / 2 / np.pi:.3g} Hz with damping {damping:.2g}")
        elif pole.real > 0:
            words.append(f"a runaway that doubles in {np.log(2) / pole.real:.3g} s")
        else:
            word = f"a lag of {-1 / pole.real:.3g} s" if pole.real else "an integrator"
            words += [word] * (2 if pole.imag else 1)
    return words


def remarks(
    found: Identification, log: Recording, base: Rig | None, functions: Equations | None
) -> list[str]:
    rig, told = found.rig, _doubts(found, log)
    assert rig.dynamics is not None
    shown = free_dead_bands(log)
    for j, (name, actuator) in enumerate(rig.outputs.items()):
        if ("dead band", j) not in shown:
            told.append(f"{name} has steps of one size, which cannot show a dead band; vary them")
        if base is None and not actuator.range[0] <= 0 <= actuator.range[1]:
            safe = actuator.signal(name).safe
            told.append(f"{name} was never zero, so a fault sets it to {safe:g}; check range, safe")
    if unchecked := [n for n, s in rig.inputs.items() if not (s.valid or s.per_count or s.wraps)]:
        told.append(
            f"no valid range is given for {', '.join(unchecked)}, so a broken sensor will not be "
            "noticed and may get full drive; add one before you drive the rig"
        )
    for name, each in rig.dynamics.parameters.items():
        for bound in each.bounds or ():
            if abs(each.value - bound) < 1e-3 * (abs(bound) or np.ptp(each.bounds or 0)):
                told.append(f"{name} ended at its bound of {bound:g}; the log may not determine it")
    if functions and functions.slow:
        told.append(f"{functions.slow}, so fitting and training are slow")
    try:
        if functions is None:
            open_simulator(rig, "the result").plant(Schedule())
    except InkloopError as error:
        told.append(f"train will refuse {error}")
    if base is not None and functions is None:
        told += _unreachable(rig, log)
        if any(a.friction for a in base.outputs.values()):
            told.append("friction is left out, because the fitted dead band stands for it")
    return told


def _doubts(found: Identification, log: Recording) -> list[str]:
    whole, held, told = found.whole, found.held_out, []
    if held is None:
        told.append("the first 70% supports no model, so nothing was held out; add --check LOG")
    for i, name in enumerate(log.sensors):
        if (whole.short if found.unstable else whole.free)[i] < DOUBTFUL:
            told.append(f"{name} fits poorly; record larger steps, or give equations with --plant")
        elif held is not None and (held.short if found.unstable else held.free)[i] < DOUBTFUL:
            told.append(f"{name} is predicted poorly on held-out rows; record more steps")
    return told


def _unreachable(rig: Rig, log: Recording) -> list[str]:
    told, drives = [], drive_ranges(rig)
    for (name, sensor), gains in zip(
        rig.inputs.items(), steady_gains(rig, 1e4 * log.duration), strict=True
    ):
        low, high = sensor.rest + np.sort(gains[:, None] * drives, axis=1).sum(axis=0)
        set_point, margin = rig.set_points.get(name), 1e-3 * (high - low)
        if (
            set_point
            and not low - margin <= set_point.range[0] <= set_point.range[1] <= high + margin
        ):
            told.append(f"{name} can be held from {low:.4g} to {high:.4g}; narrow its set points")
    return told
