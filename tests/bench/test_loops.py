from dataclasses import replace

import control
import numpy as np
import pytest
from loops_judge import failure, scenario
from loops_plant import INTEGRATOR, product
from loops_rival import tuned
from loops_shape import Process, dressed, lags, resonance
from loops_sim import PID, Episode, Simulator
from scipy import signal

PROCESSES = {
    "inverse": Process(lags(1, 1, 1), 0.4, lags(-0.5)),
    "integrator": Process((INTEGRATOR, *lags(0.5)), 0.5),
    "resonant": Process(resonance(1, 0.2), 0.1),
    "unstable": Process(((1.0, -1.0),), 0.1),
}


def loop_of(name, delay_periods):
    loop = dressed(name, name, PROCESSES[name], periods=60)
    return replace(loop, delay=delay_periods * loop.period)


@pytest.mark.parametrize("name", ["inverse", "integrator", "resonant"])
def test_the_simulator_follows_scipy_through_lags_and_a_fractional_delay(name):
    loop = loop_of(name, 2.25)
    lag = 1.5 * loop.period
    loop = replace(loop, drive=replace(loop.drive, lag=lag))
    episode = Episode(
        np.array(loop.set_points), np.array([0, loop.drive.width / 20]), loop.settling
    )
    trace = Simulator(loop, episode).run(PID(1 / loop.unit_gain, 0, 0, 0, 1))

    def response(values, poles):
        quarters = np.append(np.zeros(9), values.repeat(4))
        times = np.arange(len(quarters)) * loop.period / 4
        system = loop.gain * product(loop.zeros), product(poles)
        return signal.lsim(system, quarters, times, interp=False)[1][::4][: len(values)]

    driven = response(trace.applied.ravel() - loop.drive.rest, loop.poles + lags(lag))
    loaded = response(episode.loads.repeat(trace.signal.shape[1]), loop.poles)
    assert np.ptp(driven) > 0.1 * loop.span
    expected = loop.sensor.rest + driven + loaded
    assert trace.signal.ravel() == pytest.approx(expected, abs=1e-7 * loop.span)


@pytest.mark.parametrize("name", ["inverse", "unstable"])
def test_the_rival_has_the_sensitivity_and_the_response_that_python_control_finds(name):
    loop = loop_of(name, 1)
    rival = tuned(loop)
    pid, z = rival.pid, control.tf([1, 0], [1], loop.period)
    s = (z - 1) / (z * loop.period)
    continuous = control.tf(loop.gain * product(loop.zeros), product(loop.poles))
    plant = control.c2d(continuous, loop.period) / z
    feedback = pid.kp + pid.ki / s + pid.kd * s / (1 + pid.filter * s)
    sensitivity = control.feedback(1, plant * feedback)
    peak = abs(sensitivity(np.exp(1j * np.linspace(1e-3, np.pi, 5000)))).max()
    assert peak == pytest.approx(rival.peak, rel=2e-3)
    assert 1 < rival.peak <= 1.8
    assert abs(feedback(-1)) * loop.unit_gain <= 40

    step = loop.span / 1000
    episode = Episode(np.array([loop.sensor.rest + step]), np.zeros(1), loop.settling)
    ours = Simulator(loop, episode, quantised=False).run(pid).signal[0] - loop.sensor.rest
    closed = control.feedback(plant, feedback) * (pid.kp * pid.weight + pid.ki / s)
    expected = control.step_response(closed, np.arange(len(ours)) * loop.period).outputs
    assert ours / step == pytest.approx(expected, abs=1e-4)


def test_an_offset_and_a_chattering_drive_do_not_count_as_settled():
    loop = loop_of("inverse", 1)
    good = PID(0.5 / loop.unit_gain, 3 / loop.unit_gain / loop.settling, 0, 0, 1)
    simulator = Simulator(loop, scenario(loop))
    assert failure(loop, simulator.run(replace(good, ki=0))) == "error"
    trace = simulator.run(good)
    assert failure(loop, trace) == ""
    trace.applied[3, ::2] += loop.drive.width * 0.7
    assert failure(loop, trace) == "drive swings"
