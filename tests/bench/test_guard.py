from pathlib import Path

import guard_plant
import numpy as np
import pytest
from guard_sim import CONTROL, INIT, NEVER, SET_POINT, Effect, Fault, Script, simulate
from numba import carray, cfunc, types
from scipy import signal

HOT_END = Path(guard_plant.__file__).with_name("guard_rigs") / "hot_end.toml"
COUNTS = types.CPointer(types.int16)
IDLE = INIT(lambda: None), SET_POINT(lambda index, counts: None)


@cfunc(types.intc(COUNTS, COUNTS, types.intc))
def thermostat(readings, out, guarded):
    """40% of full power, until the reading is 300 counts."""
    hot = carray(readings, 1)[0] >= 300
    out[0] = 0 if hot else 102
    return 5 if hot else 0


@pytest.mark.parametrize(
    ("fault", "power"), [(Fault(), 40), (Fault(Effect.STICK, 0, 0, 100.0), 100)]
)
def test_a_hot_end_follows_scipy_up_to_a_trip_and_after_it(fault, power):
    rig = guard_plant.read(HOT_END)
    plant = guard_plant.draw(rig, lambda *_: 1.2, np.random.default_rng(0))
    whole, nothing = np.zeros(1, np.int64), np.zeros((1, 1))
    events = whole, whole[:, None], nothing, nothing, np.ones(1, bool)
    script = Script(*events, np.zeros((2000, 1)), whole, 300)
    program = *IDLE, CONTROL(thermostat.address)

    trace = simulate(*guard_plant.equations(rig), *program, plant, script, fault, True, NEVER)

    # The gain of 4, the lags of 100 s and 2.5 s, and the delay of 5 steps are each 20% larger.
    steps = np.arange(len(trace.true))
    drive = power * ((steps >= 6) & (steps < trace.stop + 6))
    block, sensed = (
        25 + signal.lsim(([4.8], lags), drive, steps / 10, interp=False)[1]
        for lags in ([120, 1], [360, 123, 1])
    )
    assert (trace.code, len(steps)) == (5, trace.stop + 300)
    assert trace.stop == np.argmax(sensed * 1023 / 350 >= 299.5)
    np.testing.assert_allclose(trace.true[:, 0], block, atol=1e-6)
