"""How much of an Uno's 115200-baud line do batches use, and how much faster is a sweep?

python bench/hil_throughput.py MODEL

sim-uno is held to the wall clock, so the host's delays count, and is timed by its own cycles.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from hil_line import Line

import inkloop
from inkloop.hil.build.install import Running
from inkloop.hil.checks import vectors
from inkloop.hil.checks.checks import FULL_SWEEP, SWEEP_LENGTH
from inkloop.hil.checks.device import Device, open_device
from inkloop.hil.checks.sweep import covering
from inkloop.hil.link.protocol import POLICY
from inkloop.trainer.controller.signals import INT16

HERTZ = 16_000_000
BYTES_PER_SECOND = HERTZ / 1360
"""The nearest that an Uno comes to 115200 baud is 117,647."""
ROWS = 5_000


def simulated_seconds(board: Running, work: Callable[[], object]) -> float:
    before = int(board.child.ask("c"))
    work()
    return (int(board.child.ask("c")) - before) / HERTZ


def measure(board: Running, device: Device) -> str:
    random, width = np.random.default_rng(0), device.identity.features
    low, high = np.array([INT16] * width).T
    rows = vectors.uniform(low, high, ROWS, random)
    sweeps = covering(low, high, FULL_SWEEP, SWEEP_LENGTH, random)
    policy, step = (
        ROWS / simulated_seconds(board, partial(batches, rows))
        for batches in (device.policy, device.bursts)
    )
    seconds = simulated_seconds(board, lambda: [device.sweep(POLICY, each) for each in sweeps])
    swept = sum(each.count for each in sweeps) / seconds
    shares = [f"{rate:,.0f} ({2 * width * rate / BYTES_PER_SECOND:.0%})" for rate in (policy, step)]
    return f"{shares[0]} | {shares[1]} | {swept:,.0f} ({swept / policy:.1f}×)"


def main(model: str) -> None:
    print("Inputs a second. A batch's share of the line counts its input values only.")
    print("| Added delay | Policy batches | Step batches | Policy sweep |\n|---|---|---|---|")
    with inkloop.emulate(model, "sim-uno") as board, tempfile.TemporaryDirectory() as folder:
        board.child.ask("p")
        with open_device(board.port) as device:
            print(f"| none | {measure(board, device)} |")
        for milliseconds in (1, 2, 4):
            line = Line(board.port, Path(folder, "tty"), latency=milliseconds / 1000)
            with line, open_device(line.port) as device:
                print(f"| {milliseconds} ms | {measure(board, device)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
