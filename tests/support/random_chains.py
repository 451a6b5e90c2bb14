"""Seeded random signal chains that use every kind of input, feature and drive."""

import numpy as np

from inkloop.trainer.controller.chain import Chain, Drive, Feature
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.learners.space import linear_span
from inkloop.trainer.rigs.features import set_point_signal
from inkloop.trainer.rigs.schema import SetPoint

KINDS = ["value", "error", "rate", "integral", "complementary", "previous", "set_point"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_input(rng, name):
    width, wraps = 10 ** rng.uniform(-2, 3), rng.random() < 0.25
    if rng.random() < 0.3:
        per_count = width / pick(rng, 600, -4096, 200_000)
        fields = {"low": -width / 2, "high": width / 2, "per_count": per_count}
    else:
        low = width * pick(rng, -0.5, 0, rng.uniform(-2, 2))
        counts = pick(rng, None, (0, 1023), (4096, 0), (-500, 500), (-30_000, 31_000))
        fields = {"low": low, "high": low + width, "counts": counts}
    if rng.random() < 0.4:
        margin = width * pick(rng, 0.0207, -0.3)
        fields["valid"] = fields["low"] + margin, fields["high"] - margin
    return Signal(name=name, wraps=wraps, **fields)


def random_output(rng, name, period):
    if rng.random() < 0.15:
        return Signal(name=name, low=-1, high=2, discrete=True, safe_at=pick(rng, None, 1)), Drive()
    high = 10 ** rng.uniform(-1, 2)
    low, counts = pick(rng, (0, (0, 255)), (-high, (-255, 255)), (-high, None), (-high / 3, (9, 0)))
    signal = Signal(name=name, low=low, high=high, counts=counts, safe_at=pick(rng, None, high / 5))
    slew = pick(rng, None, None, high / period * 10 ** rng.uniform(-4, 0.5))
    return signal, Drive(dead_band=pick(rng, 0, high * rng.uniform(0.01, 0.6)), slew=slew)


def random_chain(seed):
    rng = np.random.default_rng(seed)
    period = 10 ** rng.uniform(-3, 1)
    inputs = [random_input(rng, f"x{i}") for i in range(rng.integers(1, 4))]
    driven = [random_output(rng, f"y{o}", period) for o in range(rng.integers(1, 3))]
    known, features, aims = list(inputs), [], {}
    for number in range(rng.integers(2, 7)):
        kind, source = KINDS[(seed + number * pick(rng, 1, 2)) % 7], pick(rng, *known)
        fields, low, high = {"filter": pick(rng, 0, period * 10 ** rng.uniform(0, 2))}, -1.0, 1.0
        if kind == "previous":
            source = pick(rng, *driven)[0]
        elif kind == "set_point" or (kind == "error" and rng.random() < 0.7):
            span = source.centre + source.half_width * np.array([-0.6, 0.7])
            aim = SetPoint(range=span.tolist(), initial=pick(rng, None, source.centre))
            aims.setdefault(source.name, set_point_signal(source, aim))
        size = source.half_width * pick(rng, 1, 0.3, 2)
        if kind in ("value", "previous", "set_point"):
            low, high = source.centre / size - 1, source.centre / size + 1
        elif kind == "rate":
            size /= period * pick(rng, 3, 30)
        elif kind == "integral":
            size, low = size * period * pick(rng, 5, 100, 5000), pick(rng, -1, 0)
            band = pick(rng, None, source.half_width / 7)
            fields = {"output": pick(rng, *driven)[0].name, "band": band}
        elif kind == "complementary":
            gyro = pick(rng, *known)
            size = gyro.half_width * period * 50
            scale = pick(rng, 1, -1) * size / max(-source.low, source.high)
            fields = {"gyro": gyro.name, "scale": scale, "filter": period * 20}
        if source.wraps and kind != "rate":
            fields["filter"] = 0
        signal = Signal(name=f"f{number}", low=low * size, high=high * size)
        features.append(Feature(kind=kind, signal=signal, of=source.name, **fields))
        known.append(signal)
    outputs, drives = zip(*driven, strict=True)
    return Chain(
        inputs=inputs,
        outputs=outputs,
        period=period,
        set_points=list(aims.values()),
        derived=features,
        drives=drives,
    )


def linear_controller(chain, gains):
    """`gains` has a row for the constant and one for each feature, and a column an output."""
    structure = Planes.simplest(len(chain.features))
    return FloatController(
        chain, Policy(structure, linear_span(structure) @ np.array(gains, float))
    )


def random_chained(seed):
    chain = random_chain(seed)
    shape = 1 + len(chain.features), len(chain.outputs)
    return linear_controller(chain, np.random.default_rng(seed).uniform(-0.8, 0.8, shape))
