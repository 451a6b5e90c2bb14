"""Units, counts and faults, against closed forms."""

import copy
import math

import numpy as np
import pytest
from random_models import random_signal

from inkloop.base.errors import InkloopError
from inkloop.codegen.ir.reference import FAULT_NAN, Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.plants import open_plant
from inkloop.trainer.rollout import trace

VOLTS = Signal(name="volts", low=0, high=5, counts=(0, 1023))
HEATER = Signal(name="heater", low=0, high=100, counts=(0, 255))


def wire(source, sink, knots=2):
    """A controller whose action is its one feature."""
    policy = Policy(Planes(sets=(1,), knots=(knots,)), np.linspace(-1, 1, knots)[:, None])
    return Reference(lower(FloatController(Chain(inputs=[source], outputs=[sink]), policy)))


@pytest.mark.parametrize("seed", range(60))
def test_a_wire_maps_one_range_onto_the_other_and_never_leaves_it(seed):
    rng = np.random.default_rng(seed)
    source, sink = random_signal(rng, "x"), random_signal(rng, "y")
    share = np.linspace(-0.2, 1.2, 500)
    readings = source.low + share * (source.high - source.low)
    found = wire(source, sink).steps_float(readings[:, None])[1][:, 0]
    steps = [1 / abs(np.diff(s.count_range)[0]) for s in (source, sink)]
    slack = steps[0] / 2 + steps[1] * (1 if sink.discrete else 0.5) + 7e-4
    slack *= 2 if sink.discrete else 1
    assert np.abs((found - sink.low) / (sink.high - sink.low) - share.clip(0, 1)).max() <= slack
    assert np.float32(sink.low) <= found.min() and found.max() <= np.float32(sink.high)


def test_declared_counts_come_through_a_wire_unchanged():
    counts = np.arange(-50, 1100)[:, None]
    assert (wire(VOLTS, VOLTS).steps(counts)[1] == counts.clip(0, 1023)).all()


def test_discrete_levels_share_the_action_equally():
    gears = Signal(name="gear", low=-1, high=2, discrete=True)
    levels = wire(Signal(name="x", low=-1, high=1), gears).steps(np.arange(-32768, 32768)[:, None])
    values, counts = np.unique(levels[1], return_counts=True)
    assert values.tolist() == [-1, 0, 1, 2]
    assert np.abs(counts - 16384).max() <= 1


def test_nan_turns_a_heater_off_and_infinity_is_clamped():
    reference = wire(VOLTS, HEATER)
    fault, drive = reference.step_float([math.nan])
    assert (fault, drive.tolist()) == (FAULT_NAN, [0.0])
    fault, drive = reference.step_float([math.inf])
    assert (fault, drive.tolist()) == (0, [pytest.approx(100)])
    with pytest.raises(InkloopError, match="NaN"):
        reference.to_counts([math.nan])


def test_readings_round_to_the_nearest_count():
    volts = np.array([[0.0], [0.002], [0.003], [2.5025], [7.0]])
    assert wire(VOLTS, HEATER).to_counts(volts)[:, 0].tolist() == [0, 0, 1, 512, 1023]
    assert wire(VOLTS, HEATER).to_units([51]) == pytest.approx([20])


@pytest.mark.parametrize("method", ["step", "steps", "policy", "step_float", "to_counts"])
def test_a_row_of_the_wrong_width_is_refused(method):
    with pytest.raises(InkloopError, match="give 1 to a row"):
        getattr(wire(VOLTS, HEATER), method)([1, 2])


def test_numbers_beyond_16_bits_are_clamped_before_they_index_a_table():
    found = wire(VOLTS, HEATER, 9).policy([[-1e300], [2**40], [math.nan]])
    assert found[:, 0] == pytest.approx([-32768, 32767, 0], abs=2)


def test_a_copy_has_buffers_of_its_own():
    twin = copy.deepcopy(wire(VOLTS, HEATER))
    assert twin.step_float([1.0])[1] == pytest.approx([20], abs=0.2)


def test_the_edges_are_the_knots():
    assert wire(VOLTS, HEATER, 5).program.edges == ((-32768, -16384, 0, 16384, 32767),)


def test_the_kernel_in_a_rollout_is_step_float():
    plant = open_plant("pendulum")
    policy = Policy(Planes.simplest(2), np.array([[-2.0], [2], [-1], [1]]))
    reference = Reference(lower(FloatController(plant.chain, policy)))
    steps = trace(plant, reference.kernel, [1, 2, 3])
    assert [
        reference.step_float(row)[1].tolist() for row in steps.readings
    ] == steps.actions.tolist()
