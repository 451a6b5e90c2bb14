"""Fitting a reference model of first or second order, with a delay, to a frequency response."""

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.trainer.controller.chain import MAX_MODEL_DELAY, ReferenceModel
from inkloop.trainer.feedback.frequency import Complex, Loop

WORST_FIT = 0.35
"""The RMS relative error, up to a little past the bandwidth, beyond which a model is of no use."""


def fit_model(
    loop: Loop, bandwidth: float, of: str, output: str, order: int
) -> ReferenceModel | None:
    """The model, steered at about the loop's bandwidth and with no bias, unless it fits badly."""
    rig = loop.rig
    plant = loop.sensed[:, list(rig.inputs).index(of), list(rig.outputs).index(output)]
    used = (loop.omega < 4 * bandwidth) & (np.abs(plant) > 0)
    plant, z, omega = plant[used], loop.z[used], loop.omega[used]
    if len(omega) < 10:
        return None
    # The low frequencies fix the steady gain, and those near the bandwidth shape a step.
    weights = np.where(omega < bandwidth / 5, 0.3, 1.0) / (1 + (omega / (2 * bandwidth)) ** 2)
    weights /= np.linalg.norm(weights)
    columns = np.column_stack([np.ones(len(z)), z - 1, (z - 1) ** 2 / z])
    columns[:, 1] /= z if order == 2 else 1

    def fit(delay: int, lag: float) -> tuple[float, Vector]:
        return _fit(plant * z**delay * (1 + lag - lag / z), columns[:, : order + 1], weights)

    # The whole lag is found as a delay, and then part of it is given to the filter.
    whole = min(range(MAX_MODEL_DELAY + 1), key=lambda delay: fit(delay, 0)[0])
    options = [
        (delay, max(total - delay, 1e-3))
        for delay in np.unique(np.linspace(0, whole, 8).astype(int)).tolist()
        for total in (whole * np.linspace(1, 1.6, 7) + np.linspace(-0.5, 1, 7)).tolist()
    ]
    delay, lag = min(options, key=lambda option: fit(*option)[0])
    error, (constant, linear, *square) = fit(delay, lag)
    leading = square[0] if square else linear
    if not error < WORST_FIT or not leading:
        return None
    gain, stiffness, damping = 1 / leading, constant / leading, linear / leading if square else 1.0
    if not (-0.5 < damping < 1.5 and -0.2 < stiffness < 1.9):
        return None
    model = ReferenceModel(
        of=of, output=output, damping=damping, stiffness=stiffness, gain=gain, delay=delay,
        bias=0.0, error_gain=0.0, filter=lag * loop.interval,
    )  # fmt: skip
    return steered(model, 3 * bandwidth * loop.interval, 0.8)


def steered(model: ReferenceModel, speed: float, damping_ratio: float) -> ReferenceModel:
    """With gains that put its poles at that speed, in radians a decision, until it saturates."""
    if model.damping == 1:
        wanted, brake = 1 - np.exp(-speed), 0.0
    else:
        poles = np.exp(min(speed, 2.0) * np.roots([1, 2 * damping_ratio, 1]))
        wanted, brake = np.prod(1 - poles).real, 1 - np.prod(poles).real - model.damping
    gains = {"error_gain": (wanted - model.stiffness) / model.gain, "rate_gain": brake / model.gain}
    return model.model_copy(update={name: float(gain) for name, gain in gains.items()})


def _fit(plant: Complex, columns: Complex, weights: Vector) -> tuple[float, Vector]:
    """Levy's method: the polynomial whose product with the response is nearest to one."""
    rows = (plant * weights)[:, None] * columns
    rows = np.vstack([rows.real, rows.imag])
    sizes, wanted = np.linalg.norm(rows, axis=0), np.r_[weights, 0 * weights]
    found = np.linalg.lstsq(rows / sizes, wanted)[0]
    return float(np.linalg.norm(rows / sizes @ found - wanted)), found / sizes
