"""How long do the commands that use a board take, in seconds of wall and CPU time?

python bench/hil_speed.py MODEL... [--rig MODEL] [--runs 3]

`first` is with an empty build cache, `new` with a model that it has not seen, and `warm` the
fastest of the runs after that. The rig is a model with pins and dynamics.
"""

import argparse
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inkloop.hil.boards import EMULATED


def timed(words: list[str]) -> tuple[float, float]:
    """`emulate` is timed until it has printed its port."""

    def clocks() -> tuple[float, float]:
        return time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wall, cpu = clocks()
    command = [sys.executable, "-m", "inkloop", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        if words[0] == "emulate" and run.stdout and run.stdout.readline():
            run.send_signal(signal.SIGINT)
        errors = run.communicate()[1]
    assert run.returncode in (0, 130), errors
    return clocks()[0] - wall, clocks()[1] - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--rig")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def row(*words: str, builds: bool = True) -> None:
        found = {}
        if builds:
            found["first"] = timed([*words])
            shutil.rmtree(Path(os.environ["INKLOOP_CACHE"], "projects"))
            found["new"] = timed([*words])
        found["warm"] = min(timed([*words]) for _ in range(options.runs))
        cells = [f"{name} {wall:5.2f} ({cpu:5.2f})" for name, (wall, cpu) in found.items()]
        print(f"{' '.join(words[:4]):<52}{'  '.join(cells):>60}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            for board in EMULATED:
                os.environ["INKLOOP_CACHE"] = tempfile.mkdtemp(dir=folder)
                row("hil", model, "--board", board)
        for words in (["flash", "--board", "sim-m0"], ["emulate", "--board", "sim-uno"]):
            row(words[0], options.models[0], *words[1:])
        row("boards", builds=False)
        row("doctor", builds=False)
        if options.rig:
            ten_seconds = options.rig, "--board", "sim-uno", "--seconds", "10"
            row("record", *ten_seconds, "-o", f"{folder}/log.csv")
            row("run", *ten_seconds)


if __name__ == "__main__":
    main()
