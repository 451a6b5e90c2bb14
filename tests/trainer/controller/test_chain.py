"""Each part of the signal chain against its closed form or SciPy, in floats and in integers."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from random_chains import changed, following, linear_controller, random_chained, random_held
from scipy.signal import lfilter

from inkloop.codegen.c.emit import headers
from inkloop.codegen.ir.ops import FAULT_NAN, FAULT_RANGE
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.kernel import ENTRY, RESERVED
from inkloop.trainer.rigs.features import signal_chain
from inkloop.trainer.rigs.schema import Rig

PERIOD = 0.01
AIMED = {"set_points": {"x": {"range": [-0.5, 0.5]}}}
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
    return run_kernel(KERNELS[kind](controller), controller.chain, rows)


def run_kernel(kernel, chain, rows):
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
        rows = [*waves(controller.chain, rng, 150)]
        halves = [s.half_width for s in controller.chain.features]
        floats, integers = (run(kind, controller, rows)[0] / halves for kind in KERNELS)
        close.append(np.abs(floats - integers).max())
    assert np.median(close) < 0.001
    assert np.mean(np.array(close) < 0.02) >= 0.9, [(n, c) for n, c in enumerate(close) if c > 0.02]


def held(chain, every, gains):
    return Reference(lower(linear_controller(changed(chain, every=every), gains)))


def test_an_output_is_held_and_a_new_set_point_waits_for_the_next_decision():
    chain = chain_of({"e": {"kind": "error", "of": "x", "range": [-1, 1]}}, **AIMED)
    reference, x = held(chain, 5, [[0], [1]]), np.linspace(-0.4, 0.4, 20)[:, None]
    before = reference.steps_float(x[:7])[1]
    reference.set_point(0, 8192)
    u = np.r_[before, reference.steps_float(x[7:])[1]]
    assert u[:, 0] == pytest.approx(np.repeat([0, 0, 0.25, 0.25] - x[::5, 0], 5), abs=2e-4)


def test_a_reset_decides_at_once():
    reference = held(chain_of(), 100, [[0], [1]])
    reference.steps_float(np.full((3, 1), 0.5))
    reference.reset()
    assert reference.step_float([-0.25])[1] == pytest.approx([-0.25], abs=2e-4)


@pytest.mark.parametrize(("every", "slew"), [(7, 2), (50, 0.01), (1_000_000, 3)])
def test_a_held_output_slews_at_every_step(every, slew):
    chain = chain_of(u={"slew": slew, "safe": -0.5})
    u = held(chain, every, [[0], [1]]).steps_float(np.full((200, 1), 0.8))[1][:, 0]
    assert u == pytest.approx(np.minimum(-0.5 + slew * PERIOD * np.arange(200), 0.8), abs=3e-4)


@pytest.mark.parametrize(("bad", "fault"), [(0.95, FAULT_RANGE), (math.nan, FAULT_NAN)])
def test_a_fault_between_decisions_is_safe_at_once_and_the_next_step_decides(bad, fault):
    chain = chain_of(x={"valid": [-0.9, 0.9]}, u={"safe": -0.5})
    x = np.array([0.1, 0.2, bad, 0.3, 0.4, 0.5, 0.6, 0.7])
    faults, u = held(chain, 4, [[0], [1]]).steps_float(x[:, None])
    assert faults.tolist() == [0, 0, fault, 0, 0, 0, 0, 0]
    assert u[:, 0] == pytest.approx([0.1, 0.1, -0.5, 0.3, 0.3, 0.3, 0.3, 0.7], abs=2e-4)


@both
def test_the_decision_that_a_fault_brings_forward_adds_nothing_to_an_integral(kind):
    features = {"i": {"kind": "integral", "of": "x", "range": [-1, 1]}}
    chain = changed(chain_of(features, x={"valid": [-0.9, 0.9]}), every=10)
    x = np.r_[0.5, 0.5, np.tile([0.95, 0.5], 20), 0.5]
    assert feature(kind, chain, x)[-2:] == pytest.approx([0.05, 0.1], abs=2e-4)


@pytest.mark.parametrize("wraps", [True, False])
def test_an_encoders_rate_survives_whole_turns_between_decisions_and_a_long_run(wraps):
    inputs = {"x": {"range": [-500, 500], "per_count": 1, "wraps": wraps}}
    chain = chain_of(
        {"v": {"kind": "rate", "of": "x", "filter": 0, "range": [-4e6, 4e6]}}, inputs=inputs
    )
    counts = (30_000 * np.arange(20_000)).astype(np.int16)
    u = held(chain, 10, [[0], [1]]).steps(counts[:, None])[1][10:, 0]
    assert u == pytest.approx(30_000 / PERIOD / 4e6 * 32768, abs=4)


def waves(chain, rng, count):
    """Readings and set points that lie on counts, and mostly within their ranges."""
    for s in (*chain.inputs, *chain.set_points):
        wave = np.sin(np.arange(count) / rng.uniform(10, 40)) * rng.uniform(0.3, 1.1)
        origin = 0 if s.per_count else s.low
        counts = np.rint((s.centre + s.half_width * wave - origin) / s.resolution)
        value = origin + counts * s.resolution
        yield value if s in chain.inputs else value.clip(s.low, s.high)


def test_stepping_at_every_period_gives_the_decisions_of_the_kernel_that_skips():
    for seed in range(40):
        every, controller = 2 + seed % 4, random_chained(seed, 2 + seed % 4, modelled=True)
        inputs = [s.model_copy(update={"valid": None}) for s in controller.chain.inputs]
        chain = changed(controller.chain, inputs=inputs)
        program = lower(replace(controller, chain=chain))
        rows = np.array([*waves(chain, np.random.default_rng(seed), 130 * every)])
        stepped = pickle.loads(pickle.dumps(Reference(program, every_step=True))).kernel
        features, outputs = run_kernel(stepped, chain, rows)
        wanted, decided = run_kernel(Reference(program).kernel, chain, rows[:, ::every])
        assert np.array_equal(features, wanted.repeat(every, 0)), seed
        for o, drive in enumerate(chain.drives):
            if drive.slew:
                count = abs(chain.outputs[o].resolution)
                assert np.abs(np.diff(outputs[:, o])).max() <= drive.slew * chain.period + 2 * count
                assert np.array_equal(outputs[every::every, o], decided[:-1, o]), seed
            else:
                assert np.array_equal(outputs[:, o], decided[:, o].repeat(every)), seed


def modelled(x=None, **fields):
    error = {"e": {"kind": "error", "of": "x", "range": [-2, 2]}}
    return following(chain_of(error, x=x, **AIMED), **fields)


def followed(kind, chain, x, target):
    """The reference, and the feedforward, under a policy that passes the feedforward on."""
    features = run(kind, linear_controller(chain, [[0], [0], [2]]), [x, target])[0]
    return features[:, 0] + x, features[:, 1]


SECOND = {"damping": 0.1, "stiffness": 0.01, "gain": 0.02, "error_gain": 3, "rate_gain": 15}
REVERSED = SECOND | {"gain": -0.02, "error_gain": -3, "rate_gain": -15}


@both
@pytest.mark.parametrize("fields", [{}, SECOND, REVERSED], ids=["first", "second", "reversed"])
@pytest.mark.parametrize(("delay", "lag"), [(0, 0), (1, 0.03), (2, 0), (37, 0.2), (100, 0)])
def test_the_reference_is_what_the_modelled_plant_does_with_the_feedforward(
    kind, fields, delay, lag
):
    chain = modelled(delay=delay, filter=lag, overdrive=0.2, **fields)
    m, target = chain.models[0], np.repeat([0.5, -0.5], 300)
    reference, drive = followed(kind, chain, np.zeros(600), target)
    plant = [0] * (delay + 1) + [m.gain], [1, m.damping + m.stiffness - 2, 1 - m.damping]
    share = PERIOD / (PERIOD + lag)
    wanted = lfilter([share], [1, share - 1], lfilter(*plant, drive.clip(-1, 1)))
    assert reference == pytest.approx(wanted, abs=5e-4)
    assert reference[[299, 599]] == pytest.approx([0.5, -0.5], abs=1e-3)
    assert np.abs(drive).max() == pytest.approx(1.2, abs=5e-4)


@both
@pytest.mark.parametrize("delay", [1, 20])
def test_after_a_fault_the_model_starts_from_the_reading_with_no_past(kind, delay):
    chain = modelled({"valid": [-0.9, 0.9]}, delay=delay)
    x = np.r_[np.zeros(70), 0.95, np.full(70, -0.25)]
    again = followed(kind, chain, x, np.full(141, 0.5))[0][71:]
    assert again[: delay + 1] == pytest.approx(-0.25, abs=2e-4)
    assert again == pytest.approx(followed(kind, chain, x[71:], np.full(70, 0.5))[0], abs=1e-9)


def test_integer_models_follow_float_ones_on_random_chains():
    for seed in range(80):
        chain, rng = random_held(seed).chain, np.random.default_rng(seed)
        gains = np.zeros((1 + len(chain.features), len(chain.outputs)))
        gains[0], gains[-1] = 0.1, 1
        rows = [np.full(900, s.to_units(round(s.to_counts(s.centre)))) for s in chain.inputs]
        for s in chain.set_points:
            ends = [s.to_units(n) for n in (*s.count_range, rng.integers(*sorted(s.count_range)))]
            rows.append(np.repeat(ends, 300))
        controller, halves = linear_controller(chain, gains), [s.half_width for s in chain.features]
        floats, integers = (run(kind, controller, rows)[0] / halves for kind in KERNELS)
        gaps = np.abs(floats - integers)[:, len(halves) - 2 * len(chain.models) :]
        assert gaps.max(initial=0) < 0.005, seed


def test_a_delay_line_takes_two_bytes_a_decision_even_over_all_16_bits():
    program = lower(linear_controller(modelled(delay=100), np.zeros((3, 1))))
    (past,) = (slot for slot in program.slots if slot.length > 1)
    assert (past.length, past.low, past.high) == (100, -32768, 32767)


def test_a_model_that_the_integers_could_not_follow_is_refused():
    chain = modelled()
    with pytest.raises(ValueError, match="first-order model keeps no rate"):
        modelled(rate_gain=1)
    relay = chain.outputs[0].model_copy(update={"discrete": True})
    with pytest.raises(ValueError, match="continuous output for a model"):
        changed(chain, outputs=[relay])
    with pytest.raises(ValueError, match="input with a set point for a model"):
        changed(chain, derived=(), set_points=())


def test_readings_far_from_zero_keep_their_resolution():
    x, aim = {"range": [1e7 - 2, 1e7 + 2]}, {"x": {"range": [1e7 - 0.5, 1e7 + 0.5]}}
    chain = chain_of({"e": {"kind": "error", "of": "x", "range": [-2, 2]}}, x=x, set_points=aim)
    near = np.linspace(-1, 1, 37)
    found = feature("integer", chain, 1e7 + near, np.full(37, 1e7 + 0.3))
    assert found == pytest.approx(0.3 - near, abs=3e-4)
    header = headers(lower(linear_controller(chain, [[0], [1]])), "m")["m.h"]
    assert "x: 9999998 to 10000002, as counts -32768 to 32767; a float is too coarse" in header
