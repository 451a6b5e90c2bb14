"""`simulate`: an emulated Uno, wired to a simulated rig."""

from collections.abc import Iterator
from contextlib import contextmanager

from inkloop.base.errors import check_range
from inkloop.base.files import FilePath
from inkloop.hil.app.connection import simulated
from inkloop.hil.boards.simulated_rig import SimulatedRig
from inkloop.trainer.rigs.pins import wiring
from inkloop.trainer.rigs.toml import read_rig


@contextmanager
def simulate(rig: FilePath, *, real_time: bool = False, seed: int = 0) -> Iterator[SimulatedRig]:
    """A blank sim-uno at `.port`, wired to the description's dynamics. Flash it as a real one."""
    check_range("seed", seed, 0, 2**32)
    with simulated(wiring(read_rig(rig), str(rig)), None, real_time, seed) as simulation:
        yield simulation
