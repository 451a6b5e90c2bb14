"""Each part of the signal chain against its closed form or SciPy, in floats and in integers."""

import math

import numpy as np
import pytest
from random_chains import linear_controller, random_chained
from scipy.signal import lfilter

from inkloop.codegen.ir.ops import FAULT_NAN, FAULT_RANGE
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.kernel import ENTRY, RESERVED
from inkloop.trainer.rigs.features import signal_chain
from inkloop.trainer.rigs.schema import Rig

PERIOD = 0.01
KERNELS = {"float": control_kernel, "integer": lambda c: Reference(lower(c)).kernel}
both = pytest.mark.parametrize("kind", KERNELS)


def chain_of(features=None, *, x=None, u=None, inputs=None, **tables):
    rig = {
        "period": PERIOD,
        "inputs": inputs or {"x": {"range": [-1, 1], **(x or {})}},
        "outputs": {"u": {"range": [-1, 1], **(u or {})}},
        "features": features or {"x": {}},
    }
    return signal_chain(Rig.model_validate(rig | tables))


def run(kind, controller, rows):
    """The features in their units, and the outputs, for rows of readings and set points."""
    kernel, chain = KERNELS[kind](controller), controller.chain
    entry, state, out = ENTRY(kernel.code.address), np.zeros(kernel.memory), np.zeros(16)
    features, outputs = [], []
    for row in np.ascontiguousarray(np.column_stack(rows), float):
        entry(*(a.ctypes.data_as(ENTRY._argtypes_[0]) for a in (kernel.data, state, row, out)))
        features.append(state[RESERVED : RESERVED + len(chain.features)].copy())
        outputs.append(out[: len(chain.outputs)].copy())
    centres, halves = np.array([(s.centre, s.half_width) for s in chain.features]).T
    return centres + halves * np.array(features), np.array(outputs)


def feature(kind, chain, *rows):
    return run(kind, linear_controller(chain, np.zeros((len(chain.features) + 1, 1))), rows)[0][
        :, -1
    ]


def output(kind, chain, gains, *rows):
    return run(kind, linear_controller(chain, np.array(gains)[:, None]), rows)[1][:, 0]


@both
def test_a_rate_is_the_difference_through_a_first_order_filter(kind):
    x = 0.5 + 0.4 * np.sin(np.arange(300) / 20)
    chain = chain_of({"v": {"kind": "rate", "of": "x", "filter": 0.09, "range": [-3, 3]}})
    wanted = lfilter([0.1], [1, -0.9], np.diff(x, prepend=x[0]) / PERIOD)
    assert feature(kind, chain, x) == pytest.approx(wanted, abs=2e-3)


@both
def test_an_error_of_one_count_is_integrated_without_loss(kind):
    features = {"e": {"kind": "error", "of": "x"}, "i": {"kind": "integral", "of": "e"}}
    chain = chain_of(features, x={"counts": [0, 2000]}, set_points={"x": {"range": [-0.5, 0.5]}})
    total = feature(kind, chain, np.full(1000, 0.249), np.full(1000, 0.25))
    assert total == pytest.approx(0.001 * PERIOD * np.arange(1, 1001), abs=1e-5)


@both
@pytest.mark.parametrize("polarity", [1, -1])
def test_the_integral_holds_in_saturation_and_unwinds_at_once(kind, polarity):
    features = {"x": {}, "i": {"kind": "integral", "of": "x", "range": [-5, 5]}}
    x = np.r_[np.full(500, 0.5), np.full(5, -0.1)]
    u = polarity * output(kind, chain_of(features), [0, polarity, 5 * polarity], x)
    # x + its integral reaches 0.98 with an integral of 0.48; unchecked, that would reach 2.5.
    assert u[499] == pytest.approx(0.985, abs=0.006)
    assert u[504] == pytest.approx(0.38, abs=0.006)


@both
def test_an_integral_that_saturates_the_output_alone_is_not_stuck(kind):
    chain = chain_of({"i": {"kind": "integral", "of": "x", "range": [-5, 5]}})
    u = output(kind, chain, [0, 50], np.r_[np.full(50, 0.9), np.full(20, -0.5)])
    assert u[49] > 0.98 and u[-1] < 0.1


@both
@pytest.mark.parametrize("counts", [None, [0, 4096], [1000, 0]])
def test_an_angle_takes_the_short_way_round(kind, counts):
    circle = {"range": [-math.pi, math.pi], "wraps": True, "counts": counts}
    angle = 2.0 + 0.05 * np.arange(400)
    error = {"e": {"kind": "error", "of": "x", "range": [-4, 4]}}
    chain = chain_of(error, x=circle, set_points={"x": {"range": [-3, 3]}})
    wanted = np.angle(np.exp(1j * (-2.5 - angle)))
    assert feature(kind, chain, angle, np.full(400, -2.5)) == pytest.approx(wanted, abs=0.007)
    chain = chain_of({"v": {"kind": "rate", "of": "x", "filter": 0.1, "range": [-9, 9]}}, x=circle)
    assert feature(kind, chain, angle)[100:] == pytest.approx(5, abs=0.06)


def test_an_encoder_is_followed_across_16_bits_and_through_a_fault():
    inputs = {
        "x": {"range": [-300_000, 300_000], "per_count": 1},
        "guard": {"range": [-1, 1], "valid": [-0.5, 0.5]},
    }
    reference = Reference(lower(linear_controller(chain_of(inputs=inputs), [[0], [1]])))
    moved, guard = 9_000 * np.arange(30), np.where(np.arange(30) // 10 == 1, 30_000, 0)
    faults, out = reference.steps(np.column_stack([(31_000 + moved).astype(np.int16), guard]))
    assert faults.tolist() == [0] * 10 + [FAULT_RANGE] * 10 + [0] * 10
    assert out[:, 0] == pytest.approx(np.where(guard, 0, moved / 300_000 * 32768), abs=4)


@both
def test_a_complementary_filter_blends_as_its_transfer_functions_say(kind):
    rng, inputs = np.random.default_rng(0), {"x": {"range": [-2, 2]}, "g": {"range": [-4, 4]}}
    accelerometer, gyro = rng.normal(0, 0.2, 600), 0.05 + np.sin(np.arange(600) / 9)
    accelerometer[0] = gyro[0] = 0
    blend = {"kind": "complementary", "of": "x", "gyro": "g", "filter": 0.49, "scale": -0.5}
    found = feature(kind, chain_of({"lean": blend}, inputs=inputs), accelerometer, gyro)
    wanted = lfilter([1], [1, -0.98], 0.02 * -0.5 * accelerometer + 0.98 * PERIOD * gyro)
    assert found == pytest.approx(wanted, abs=2e-4)


@both
def test_a_dead_band_is_skipped_on_both_sides_and_zero_stays_zero(kind):
    chain = chain_of(u={"range": [-255, 255], "counts": [-255, 255], "dead_band": 55})
    u = output(kind, chain, [0, 1], [-1, -0.5, -0.01, 0, 0.01, 0.5, 1])
    assert u == pytest.approx([-255, -155, -57, 0, 57, 155, 255], abs=0.01)


@both
def test_a_one_sided_output_is_off_at_the_bottom(kind):
    chain = chain_of(u={"range": [0, 100], "counts": [0, 200], "dead_band": 20})
    u = output(kind, chain, [0, 1.25], [-1, -0.76, 0, 1])
    assert u == pytest.approx([0, 22, 60, 100], abs=0.01)


@both
@pytest.mark.parametrize("slew", [30, 0.05])
def test_the_output_slews_from_its_safe_value_and_a_fault_jumps_back(kind, slew):
    features = {"x": {}, "was": {"kind": "previous", "of": "u"}}
    chain = chain_of(features, x={"valid": [-0.9, 0.9]}, u={"slew": slew, "safe": -0.5})
    x = np.r_[np.full(200, 0.8), 0.95, np.full(200, 0.8)]
    features, u = run(kind, linear_controller(chain, [[0], [1], [0]]), [x])
    ramp = np.minimum(-0.5 + slew * PERIOD * np.arange(1, 201), 0.8)
    assert u[:, 0] == pytest.approx(np.r_[ramp, -0.5, ramp], abs=3e-4)
    assert features[201:, 1] == pytest.approx(u[200:-1, 0], abs=1e-4)


def test_a_fault_keeps_the_integral_and_puts_no_spike_in_a_rate():
    features = {
        "i": {"kind": "integral", "of": "x", "range": [-1, 1]},
        "v": {"kind": "rate", "of": "x", "range": [-1, 1], "filter": 0},
    }
    chain = chain_of(features, x={"valid": [-2, 2]}, u={"safe": 0.25})
    reference = Reference(lower(linear_controller(chain, [[0], [1], [1]])))
    faults, out = reference.steps_float([[0.5], [0.5], [math.nan], [2.5], [-math.inf], [1.5]])
    assert faults.tolist() == [0, 0, FAULT_NAN, FAULT_RANGE, FAULT_RANGE, 0]
    assert out[:, 0] == pytest.approx([0.005, 0.01, 0.25, 0.25, 0.25, 0.02], abs=2e-4)


def test_integers_follow_floats_on_random_chains():
    """Readings lie on counts. A sign or a seam can still fall differently in a few."""
    close = []
    for seed in range(60):
        controller, rng = random_chained(seed), np.random.default_rng(seed)
        rows = []
        for s in (*controller.chain.inputs, *controller.chain.set_points):
            wave = np.sin(np.arange(150) / rng.uniform(10, 40)) * rng.uniform(0.3, 1.1)
            origin = 0 if s.per_count else s.low
            counts = np.rint((s.centre + s.half_width * wave - origin) / s.resolution)
            value = origin + counts * s.resolution
            rows.append(value if s in controller.chain.inputs else value.clip(s.low, s.high))
        halves = [s.half_width for s in controller.chain.features]
        floats, integers = (run(kind, controller, rows)[0] / halves for kind in KERNELS)
        close.append(np.abs(floats - integers).max())
    assert np.median(close) < 0.001
    assert np.mean(np.array(close) < 0.02) >= 0.9, [(n, c) for n, c in enumerate(close) if c > 0.02]
