"""A hand-built controller of the shape that swings up a rotary pendulum."""

import math

import numpy as np

from inkloop.trainer.controller.chain import Chain, Feature
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.planes import Planes


def swing_up(sets=13, knots=(0, 5, 2, 2), size=4.0, wraps=True, closed=True, **options):
    """Random values up to `size`. If `closed`, they are the same at both ends of the angle."""

    def signal(name, unit, reach, **more):
        return Signal(name=name, unit=unit, low=-reach, high=reach, **more)

    error = signal("pole_error", "rad", math.pi)
    chain = Chain(
        inputs=[signal("pole", "rad", math.pi, wraps=wraps), signal("arm", "rad", 2)],
        outputs=[signal("voltage", "V", 10)],
        period=0.005,
        derived=[
            Feature(kind="error", of="pole", target=3.1416, signal=error),
            Feature(kind="rate", of="pole", filter=0.01, signal=signal("pole_rate", "rad/s", 25)),
            Feature(kind="value", of="arm", signal=signal("arm", "rad", 2)),
            Feature(kind="rate", of="arm", filter=0.01, signal=signal("arm_rate", "rad/s", 20)),
        ],
    )
    rng = np.random.default_rng(0)
    own = rng.uniform(-size, size, knots[0])
    blocks = [own, *(rng.uniform(-size, size, (sets, count)) for count in knots[1:])]
    for block in blocks:
        if closed and block.size:
            block[-1] = block[0]
    values = np.concatenate([block.ravel() for block in blocks])[:, None]
    planes = Planes(sets=(sets, 1, 1, 1), knots=knots, **options)
    return FloatController(chain, Policy(planes, values))
