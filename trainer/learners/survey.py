"""A first look at a plant: the ranges that its readings really cover, and its symmetry."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.chain import Chain, normalise
from inkloop.trainer.controller.controller import FloatController, idle_controller, zero_controller
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.runner import BudgetExhausted, Runner, joined
from inkloop.trainer.learners.symmetry import SAMPLES, Mirror, mirror_in
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import Trace

NOISE = 0.7
SHARE = 0.15
"""Of a small budget."""
MARGIN = 1.2
"""How much wider a range is than what was seen."""
FAR_TOO_WIDE = 0.02
"""Random actions reach little, so they narrow only limits of which they cover less than this."""
KEPT_POINTS = 2000


@dataclass(frozen=True, eq=False)
class Survey:
    zero_policy: FloatController
    """The smallest policy, all zeros, in a chain over the measured ranges."""
    mirror: Mirror | None
    readings: Matrix
    points: Matrix
    """Some of the features that were seen."""
    floor: float
    """The mean return of acting at random."""


def survey(runner: Runner) -> Survey:
    """Drive the plant at random for a few thousand steps."""
    job = runner.job
    structure = job.family.simplest(len(job.plant.chain.features))
    zero_policy = zero_controller(job.plant.chain, structure)
    if job.best is None:
        job.keep(Learned(idle_controller(job.plant.chain, structure)))
    traces, steps = list[Trace](), 0
    while len(traces) < 2 or (steps < SAMPLES and job.used < SHARE):
        episodes = min(2 ** len(traces), 1 + int(max(SAMPLES - steps, 0) / runner.length))
        traces.append(runner.explore(zero_policy, job.seeds(episodes), NOISE))
        steps += len(traces[-1].rewards)
    seen = joined(traces)
    chain = ranged(job.plant, zero_policy.chain, seen.readings, FAR_TOO_WIDE, None)
    features = seen.watched[:, : structure.features]
    if chain != zero_policy.chain:
        features = np.clip(normalise(chain.inputs, seen.readings), -1, 1)
    mirror, floor = mirror_in(seen, features, chain), float(seen.outcomes.returns.mean())
    return Survey(
        zero_controller(chain, structure), mirror, thinned(seen.readings), thinned(features), floor
    )


def surveyed(job: Job) -> Survey | None:
    """The survey, for a learner with a loop of its own; None if the job ends first."""
    with Runner(job) as runner, suppress(BudgetExhausted):
        return survey(runner)
    return None


def measured_chain(job: Job) -> Chain:
    """The plant's chain, with a range measured for each input that declares none."""
    found = surveyed(job) if job.plant.unbounded else None
    return found.zero_policy.chain if found else job.plant.chain


def ranged(
    plant: Plant, chain: Chain, readings: Matrix, narrow: float, mirror: Mirror | None
) -> Chain:
    """The chain with ranges that cover these readings, wherever the plant leaves that open.

    An outer limit is replaced if they cover less than the share `narrow` of it.
    """
    if plant.signal_chain:
        return chain
    lows, highs = np.quantile(readings, [0.005, 0.995], axis=0)
    inputs = list(plant.inputs)
    for i, declared in enumerate(plant.inputs):
        middle = chain.inputs[i].centre if mirror and mirror.features[i] < 0 else None
        seen = _covering(declared, lows[i], highs[i], middle)
        if i in plant.unbounded or (
            plant.loose and highs[i] > lows[i] and seen.half_width < narrow * declared.half_width
        ):
            inputs[i] = seen
    return chain.model_copy(update={"inputs": tuple(inputs)})


def thinned(points: Matrix) -> Matrix:
    """At most a few thousand rows, spread over all of them without a regular stride."""
    if len(points) <= KEPT_POINTS:
        return points
    return points.take((np.arange(KEPT_POINTS) * 0.6180339887 % 1 * len(points)).astype(int), 0)


def _covering(signal: Signal, low: float, high: float, middle: float | None) -> Signal:
    """A range in round figures, about `middle` or, if the readings come near it, about zero."""
    if middle is None and min(abs(low), abs(high)) <= high - low:
        middle = 0.0
    reach = (high - low) / 2 if middle is None else max(middle - low, high - middle)
    half = min(max(MARGIN * reach or abs(high) or 1.0, 1e-20), 1e20)
    digits = 1 - int(np.floor(np.log10(half)))
    centre = round((low + high) / 2, digits) if middle is None else middle
    return signal.over(float(centre - round(half, digits)), float(centre + round(half, digits)))
