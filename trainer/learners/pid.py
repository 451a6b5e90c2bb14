"""The PID that a learned controller is held against."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from inkloop.trainer.chain import Chain
from inkloop.trainer.controller import Controller
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.job import Job
from inkloop.trainer.learners.linear import tune_alone
from inkloop.trainer.plant import Plant

EPISODES, STEPS = 5000, (2_000_000, 10_000_000)
"""The search gets that many episodes, within those bounds."""


def pid_chain(chain: Chain) -> Chain:
    """The chain without what a PID lacks: past outputs, feed-forward, and a band on an integral.

    It keeps the anti-windup, the filters and the dead-band compensation.
    """
    signals, kept = {s.name: s for s in (*chain.inputs, *chain.features)}, []
    for feature in chain.derived:
        if feature.band:
            wider, signal = math.sqrt(signals[feature.of].half_width / feature.band), feature.signal
            signal = signal.over(signal.low * wider, signal.high * wider)
            kept.append(feature.model_copy(update={"band": None, "signal": signal}))
        elif feature.kind not in ("previous", "set_point"):
            kept.append(feature)
    with suppress(ValueError):
        return Chain(**{**dict(chain), "derived": tuple(kept)})
    return chain  # Its features lean on those that would go.


def tuned_pid(
    plant: Plant, seed: int = 0, workers: int = 1, steps: int | None = None
) -> Controller:
    """A gain for each feature and output, by the search that the default learner starts with.

    On a plant that only scales its inputs, this is saturated state feedback.
    """
    if plant.described:
        plant = replace(plant, described=pid_chain(plant.described))
    job = Job(plant, Planes, np.random.default_rng(seed), workers=workers)
    return tune_alone(job, 50, steps or float(np.clip(EPISODES * plant.horizon, *STEPS)))
