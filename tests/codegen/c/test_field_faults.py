"""Faults that users of similar tools meet, looked for in exported C as a compiler builds it."""

import ctypes
import subprocess

import numpy as np
import pytest
from application_support import described, linear_model

import inkloop

OVEN = """
period = 0.1
[inputs.temperature]
range = [0, 200]
[outputs.heater]
range = [0, 100]
slew = 500
[set_points.temperature]
range = [20, 180]
[goal]
settle = 20
"""


def compiled(model, folder):
    """A function that makes another instance of the exported controller."""
    inkloop.export(model, folder, name="m")
    (folder / "m.c").write_text(
        '#include "m.h"\n'
        "void init(m_state_t *s) { m_init(s); }\n"
        "void aim(m_state_t *s, int counts) { m_set_point(s, 0, counts); }\n"
        "int step(m_state_t *s, float *in, float *out) { return m_step_float(s, in, out); }\n"
    )
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "m.c", "-o", "m.so"], cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "m.so"))

    class Instance:
        def __init__(self, counts=0):
            self.state = ctypes.create_string_buffer(b"\xa5" * 256)
            library.init(self.state)
            library.aim(self.state, counts)

        def __call__(self, *readings):
            out = ctypes.c_float()
            given = (ctypes.c_float * len(readings))(*readings)
            self.fault = library.step(self.state, given, ctypes.byref(out))
            return out.value

    return Instance


def law(strain, pressure):
    return 40 + 5e6 * strain + 0.01 * (pressure - 101_000)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """From a log of tiny strains, and of large pressures with none near 101 kPa."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("fitted")
    strain = rng.uniform(-2e-6, 2e-6, 400)
    pressure = 101_000 + rng.choice([-1, 1], 400) * rng.uniform(800, 2000, 400)
    rows = np.column_stack([strain, pressure, law(strain, pressure)])
    np.savetxt(folder / "log.csv", rows, delimiter=",", header="strain,pressure,valve", comments="")
    inkloop.fit(folder / "log.csv", folder / "m.json", inputs="strain,pressure", outputs="valve")
    return compiled(folder / "m.json", folder)()


def test_tiny_readings_are_not_truncated_to_a_constant(fitted):
    strains = np.linspace(-1.9e-6, 1.9e-6, 50)
    valves = [fitted(strain, 102_000) for strain in strains]
    assert np.all(np.diff(valves) > 0)
    assert valves == pytest.approx(law(strains, 102_000), abs=0.5)


def test_the_scaling_of_raw_readings_is_exported_with_the_policy(fitted):
    for pressure in (99_100, 100_000, 102_900):
        assert fitted(0, pressure) == pytest.approx(law(0, pressure), abs=0.5)


def test_a_gap_in_the_examples_is_bridged_and_beyond_them_the_edge_is_held(fitted):
    assert (fitted(0, 101_000), fitted.fault) == (pytest.approx(40, abs=0.5), 0)
    for far, edge in ((1e30, 103_000), (-np.inf, 99_000)):
        assert (fitted(0, far), fitted.fault) == (pytest.approx(law(0, edge), abs=2), 0)


@pytest.fixture(scope="module")
def oven(tmp_path_factory):
    """A PI controller, whose set point is 100 degrees unless it is given other counts."""
    folder = tmp_path_factory.mktemp("oven")
    return compiled(linear_model(described(folder, OVEN), [4, 1]), folder)


def heat(controller, steps, temperature=20.0, gain=2.0):
    """The temperatures of an oven with a time constant of 10 s."""
    path = []
    for _ in range(steps):
        temperature += (20 + gain * controller(temperature) - temperature) / 100
        path.append(temperature)
    return np.array(path)


def test_an_hour_of_saturation_winds_nothing_up(oven):
    peaks = []
    for steps in (600, 36_000):
        controller = oven()
        stuck = heat(controller, steps, gain=0.5)[-1]  # its door is open
        assert controller(stuck) > 95
        after = heat(controller, 1500, stuck)
        assert after[-1] == pytest.approx(100, abs=0.1)
        peaks.append(after.max())
    assert peaks[1] == pytest.approx(peaks[0], abs=0.1)
    assert peaks[1] < 110


def test_two_instances_keep_their_own_state_and_set_point(oven):
    aims, readings = (-8000, 3000), np.random.default_rng(0).uniform(70, 110, (300, 2))
    alone = [list(map(oven(aim), column)) for aim, column in zip(aims, readings.T, strict=True)]
    left, right = map(oven, aims)
    assert [(left(a), right(b)) for a, b in readings] == list(zip(*alone, strict=True))
    assert np.mean(alone[0]) + 20 < np.mean(alone[1])


def test_one_nan_gives_the_safe_output_once_and_poisons_nothing(oven):
    controller = oven()
    steady = controller(heat(controller, 1500)[-1])
    assert steady == pytest.approx(40, abs=0.5)
    assert (controller(np.nan), controller.fault) == (0, 1)
    assert (controller(100), controller.fault) == (pytest.approx(steady, abs=0.5), 0)
