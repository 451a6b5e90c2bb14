import dataclasses

import numpy as np
import pytest

from inkloop.trainer.evaluation.response import figures, step_response
from inkloop.trainer.kernel import python_controller
from inkloop.trainer.plants import open_plant

TIME = np.arange(0, 20, 0.01)


def test_a_first_order_decay_has_its_closed_form_figures():
    found = figures(-3 * np.exp(-TIME / 0.7), 0.01)
    assert found.rise_s == pytest.approx(0.7 * np.log(9), abs=1e-4)
    assert found.settling_s == pytest.approx(0.7 * np.log(50), abs=1e-4)
    assert found.overshoot_pct == 0


def test_a_second_order_response_has_its_closed_form_overshoot():
    damping, ring = 0.4, np.sqrt(1 - 0.4**2)
    y = np.exp(-damping * TIME) * (np.cos(ring * TIME) + damping / ring * np.sin(ring * TIME))
    found = figures(y, 0.01)
    assert found.overshoot_pct == pytest.approx(100 * np.exp(-np.pi * damping / ring), abs=1e-3)
    assert found.settling_s == pytest.approx(TIME[np.abs(y) > 0.02][-1] + 0.005, abs=0.005)


def test_a_response_that_stops_short_never_rises_or_settles():
    found = figures(0.25 + 0.75 * np.exp(-TIME), 0.01)
    assert (found.rise_s, found.settling_s) == (None, None)
    assert found.steady_error_pct == pytest.approx(25)


def test_the_sweep_finds_trouble_on_the_other_side():
    def lopsided(x):
        return [0.3 * x[0] + 0.45 * x[1] if x[0] > 0 else 0.0]

    found = step_response(open_plant("ball-beam"), python_controller(lopsided, 2, lambda: None))
    assert found.nominal.rise_s < 4
    assert found.worst.rise_s is None
    assert found.worst.steady_error_pct == pytest.approx(100)


def test_falls_are_counted_and_a_plant_without_a_nominal_start_has_no_response():
    plant, idle = open_plant("balancer"), python_controller(lambda x: [0.0], 2, lambda: None)
    found = step_response(plant, idle)
    assert found.failures == found.starts == 30
    assert step_response(dataclasses.replace(plant, nominal_start=()), idle) is None
