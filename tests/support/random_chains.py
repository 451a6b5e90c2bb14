"""Seeded random signal chains that use every kind of input, feature and drive."""

import numpy as np

from inkloop.trainer.controller.chain import Chain, Drive, Feature, ReferenceModel
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.feedback.reference_model import steered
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


def random_set_point(rng, source):
    span = source.centre + source.half_width * np.array([-0.6, 0.7])
    return set_point_signal(
        source, SetPoint(range=span.tolist(), initial=pick(rng, None, source.centre))
    )


def random_model(rng, signal, output, interval):
    """A lag, an integrator or a second-order plant, of either sign, steered faster than it is."""
    pace, second = 10 ** rng.uniform(-2.5, -0.7), rng.random() < 0.6
    push = pace ** (1 + second)
    model = ReferenceModel(
        of=signal.name,
        output=output.name,
        damping=pace * pick(rng, 0, 0.4, 2, 5.5) if second else 1,
        stiffness=push * pick(rng, 1, 1, 0, -0.2),
        gain=push * pick(rng, 1, -1, 3) * signal.half_width / output.half_width,
        delay=pick(rng, 0, 1, 2, 100, int(rng.integers(3, 100))),
        bias=output.centre + output.half_width * rng.uniform(-0.2, 0.2),
        error_gain=0,
        overdrive=output.half_width * pick(rng, 0, 0.1, 3),
        filter=interval * pick(rng, 0, 0.3, 20),
    )
    return steered(model, pace * rng.uniform(1.5, 6), 0.8)


def random_chain(seed, every=1, modelled=False):
    """If `modelled`, each input that can have a reference model gets one, while outputs last."""
    rng = np.random.default_rng(seed)
    period = 10 ** rng.uniform(-3, 1)
    inputs = [random_input(rng, f"x{i}") for i in range(rng.integers(1, 4))]
    driven = [random_output(rng, f"y{o}", period) for o in range(rng.integers(1, 3))]
    known, features, aims = list(inputs), [], {}
    for number in range(rng.integers(2, 7)):
        kind, source = KINDS[(seed + number * pick(rng, 1, 2)) % 7], pick(rng, *known)
        fields, low, high = {"filter": pick(rng, 0, period * 10 ** rng.uniform(0, 2))}, -1.0, 1.0
        kind = "travel" if kind == "set_point" and (seed + number) % 3 == 0 else kind
        if kind == "previous":
            source = pick(rng, *driven)[0]
        elif kind in ("set_point", "travel") or (kind == "error" and rng.random() < 0.7):
            aims.setdefault(source.name, random_set_point(rng, source))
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
    models = []
    followed = [signal for signal in inputs if modelled and not signal.wraps]
    for source, output in zip(followed, (o for o in outputs if not o.discrete), strict=False):
        aims.setdefault(source.name, random_set_point(rng, source))
        models.append(random_model(rng, source, output, period))
        for kind, about in (("error", 0), ("feedforward", output.centre)):
            size = 2 * (source if kind == "error" else output).half_width
            signal = Signal(name=f"{source.name}_{kind}", low=about - size, high=about + size)
            features.append(Feature(kind=kind, signal=signal, of=source.name))
    return Chain(
        inputs=inputs,
        outputs=outputs,
        period=period / every,
        every=every,
        models=models,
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


def following(chain, **fields):
    """The chain, with a model of a lag from its first output to its first input."""
    sensor, output = chain.inputs[0], chain.outputs[0]
    scale = sensor.half_width / output.half_width
    lag = {"damping": 1, "stiffness": 0.05, "gain": 0.05 * scale, "error_gain": 2 / scale}
    usual = {"of": sensor.name, "output": output.name, "delay": 0, "bias": output.centre}
    drive = Signal(
        name="drive", low=output.low - output.half_width, high=output.high + output.half_width
    )
    derived = (*chain.derived, Feature(kind="feedforward", signal=drive, of=sensor.name))
    return changed(chain, derived=derived, models=[ReferenceModel(**usual | lag | fields)])


def changed(chain, **fields):
    return Chain(**dict(chain) | fields)


def random_chained(seed, every=1, modelled=False):
    chain = random_chain(seed, every, modelled)
    shape = 1 + len(chain.features), len(chain.outputs)
    return linear_controller(chain, np.random.default_rng(seed).uniform(-0.8, 0.8, shape))


def random_held(seed):
    """With reference models, and three times in four with steps that only hold the outputs."""
    return random_chained(seed, (1, 2, 7, 40_000)[seed % 4], modelled=True)
