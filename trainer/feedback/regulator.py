"""A linear quadratic regulator, as gains on a chain's features.

Its gains are low beside those of loop shaping, so it saturates late and catches a wide range of
states. That suits a balancer that a swing-up must hand over to.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.trainer.controller.chain import Feature
from inkloop.trainer.feedback.frequency import Loop
from inkloop.trainer.feedback.loop_shaping import Design, designed
from inkloop.trainer.rigs.linear import Linear


def regulator(
    loop: Loop,
    system: Linear,
    features: Sequence[Feature],
    filters: Vector,
    sizes: Mapping[str, float],
) -> Design:
    """An input that is off by its size costs as much as the full drive. A state that no feature
    shows gets no gain."""
    from scipy.linalg import solve_continuous_are

    rig, n = loop.rig, system.states
    a, b, c = system.matrix[0, :n, :n], system.matrix[0, :n, n:], system.matrix[0, n:, :n]
    halves = np.array([np.ptp(actuator.range) / 2 for actuator in rig.outputs.values()])
    rows = dict(zip(rig.inputs, c, strict=True))
    weighted = np.array([rows[name] / size for name, size in sizes.items() if name in rows])
    for f in features:
        source = rows.get(f.of, np.zeros(n))
        shown = {"value": source, "error": -source, "rate": source @ a}
        shown["complementary"] = f.scale * source
        rows.setdefault(f.signal.name, shown.get(f.kind, np.zeros(n)))
    widths = np.array([[feature.signal.half_width] for feature in features])
    seen = np.array([rows[feature.signal.name] for feature in features]) / widths
    costs = weighted.T @ weighted + 1e-3 * seen.T @ seen
    try:
        riccati = solve_continuous_are(a, b, costs, np.diag(halves**-2.0))
    except (ValueError, np.linalg.LinAlgError):  # No output can hold it.
        riccati = np.zeros((n, n))
    gains = -np.linalg.lstsq(seen.T, riccati @ b * halves**2, rcond=1e-9)[0] / widths
    return designed(loop, features, gains, halves / widths / 2, filters)
