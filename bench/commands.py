"""Time and memory of each command and public function, at a usual size and at ten times that.

    python bench/commands.py [WORD ...] [--repeats N]

Only rows that hold one of the words are run. Each figure is the median of the repeats, after one
run that fills the caches. A command is a new process; a function is called in this one.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import inkloop
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model, write_model
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.regression import normal_equations
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.politree.tree import Cell, Politree

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
ROWS = 1_000_000


def tree(cells: int) -> Politree:
    parents = [None, *((n // 4, n % 4) for n in range(cells - 1))]
    return Politree(inputs=2, cells=[Cell(splits=(0, 1), parent=parent) for parent in parents])


STRUCTURES: dict[str, Structure] = {
    "rules-9": Planes(sets=(3, 3, 1), knots=(0, 0, 9)),
    "rules-90": Planes(sets=(9, 10, 1), knots=(0, 0, 9)),
    "cells-8": tree(8),
    "cells-80": tree(80),
    "inputs-3": Planes(sets=(1,) * 3, knots=(9,) * 3),
    "inputs-30": Planes(sets=(1,) * 30, knots=(9,) * 30),
}
MODELS = ["pendulum", "motor", *STRUCTURES]
FOR_EACH_MODEL = [
    "export {} -o out",
    "export {} -o out --format fll",
    "explain {}",
    "compile {} -o again.json",
    "report {} -o report.html",
    "draw {} surface -o surface.png",
    "hil {}",
]
COMMANDS = [
    "--help",
    "init fresh.toml",
    "boards",
    "doctor",
    "demo -o demo",
    "train pendulum -o again.json",
    "train motor.toml -o again.json",
    "sweep pendulum --seeds 2",
    "eval pendulum.json",
    "eval pendulum.json --episodes 100000",
    "eval motor.json",
    "fit 10000.csv --inputs drive,time --outputs bent -o again.json",
    "fit 100000.csv --inputs drive,time --outputs bent -o again.json",
    "identify 10000.csv --inputs drive --outputs speed -o again.toml",
    "identify 100000.csv --inputs drive --outputs speed -o again.toml",
    "flash pendulum.json --board sim-m0",
    "hil pendulum.json --board sim-uno",
    "record motor.json --board sim-uno --seconds 2 -o run.csv",
    "run motor.json --board sim-uno --seconds 2",
    *(line.format(f"{name}.json") for line in FOR_EACH_MODEL for name in MODELS),
]


def write_inputs() -> None:
    rng = np.random.default_rng(0)
    shutil.copy(EXAMPLES / "motor.toml", ".")
    inkloop.train("pendulum", "pendulum.json")
    inkloop.train("motor.toml", "motor.json")
    for name, structure in STRUCTURES.items():
        points = rng.uniform(-1, 1, (20_000, structure.features))
        wanted = np.tanh(points @ rng.normal(0, 2 / np.sqrt(structure.features), points.shape[1]))
        values = normal_equations(structure, points, wanted[:, None], np.ones(len(points))).solve(
            1e-6
        )
        signals = [Signal(name=f"x{i}", low=-1, high=1) for i in range(structure.features + 1)]
        learned = FloatController(
            Chain(inputs=signals[1:], outputs=signals[:1]), Policy(structure, values)
        )
        write_model(make_model(learned, lower(learned), Origin(learner="auto")), f"{name}.json")
    for rows in (10_000, 100_000):
        clock, drive = 0.01 * np.arange(rows), rng.uniform(-1, 1, rows // 50).repeat(50)
        speed = np.convolve(drive, 0.1 * 0.9 ** np.arange(100) * (np.arange(100) > 2))[:rows]
        columns = (
            clock,
            drive,
            speed + rng.normal(0, 0.01, rows),
            np.tanh(drive + clock / clock[-1]),
        )
        header = "time,drive,speed,bent"
        np.savetxt(f"{rows}.csv", np.transpose(columns), "%.6g", ",", header=header, comments="")


def command(line: str) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes."""
    Path("fresh.toml").unlink(missing_ok=True)
    words = [sys.executable, "-m", "inkloop", *shlex.split(line)]
    began = time.perf_counter()
    # A child's peak starts at its parent's, so a small shell stands between.
    script = f"/usr/bin/time -o usage -f '%U %S %M' {shlex.join(words)}"
    subprocess.run(script, shell=True, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    user, system, kilobytes = map(float, Path("usage").read_text().split())
    return time.perf_counter() - began, user + system, kilobytes / 1024


def functions(name: str) -> Iterator[tuple[str, Callable[[], object], int]]:
    """Each with the number of steps that one call makes."""
    path, controller = f"{name}.json", inkloop.load(f"{name}.json")
    low, high = np.array([(signal.low, signal.high) for signal in controller.inputs]).T
    rows = np.random.default_rng(0).uniform(low, high, (ROWS, len(low)))
    samples = rows[:10_000].tolist()
    yield f"load({path})", lambda: inkloop.load(path), 1
    yield f"export({path})", lambda: inkloop.export(path, "out"), 1
    yield f"explain({path})", lambda: inkloop.explain(path), 1
    yield f"step({path}), a list", lambda: list(map(controller.step, samples)), len(samples)
    yield f"step({path}), rows", lambda: controller.step(rows), len(rows)


def timed(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    def wanted(label: str) -> bool:
        return not options.words or any(word in label for word in options.words)

    runs = range(options.repeats + 1)
    write_inputs()
    for line in filter(wanted, COMMANDS):
        wall, cpu, peak = np.median([command(line) for _ in runs][1:], axis=0)
        print(f"{line:<66}{wall:7.2f} s {cpu:7.2f} CPU s {peak:5.0f} MB", flush=True)
    for label, call, steps in (each for name in MODELS for each in functions(name)):
        if wanted(label):
            each = statistics.median([timed(call) for _ in runs][1:]) / steps
            print(f"{label:<66}{1e6 * each:12.3f} µs each, {1 / each:14,.0f} a second", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
