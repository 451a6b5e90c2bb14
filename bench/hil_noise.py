"""Do runs over a noisy line pass, with the closed-loop trace of a clean one?

python bench/hil_noise.py MODEL [--runs 100] [--board sim-m0] [--rate 0.001]
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hil_line import Line, Noise

import inkloop
from inkloop.api.hil import Verified, hil
from inkloop.codegen.model import ModelSource
from inkloop.hil.checks.checks import VECTORS


@dataclass(frozen=True)
class Outcome:
    result: Verified
    trace: bytes
    faults: int


def run(model: ModelSource, port: str, seed: int, rate: float, vectors: int = VECTORS) -> Outcome:
    up, down = Noise(2 * seed, rate), Noise(2 * seed + 1, rate)
    with tempfile.TemporaryDirectory() as folder, Line(port, Path(folder, "tty"), up, down) as line:
        trace = Path(folder, "trace.json")
        result = hil(model, port=line.port, record=trace, vectors=vectors)
        return Outcome(
            result, trace.read_bytes() if result.passed else b"", up.faults + down.faults
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--board", default="sim-m0")
    parser.add_argument("--rate", type=float, default=0.001)
    options = parser.parse_args()
    with inkloop.emulate(options.model, options.board) as board:
        clean = run(options.model, board.port, 0, 0)
        runs = [run(options.model, board.port, seed, options.rate) for seed in range(options.runs)]
    same = sum(each.result.passed and each.trace == clean.trace for each in runs)
    print(f"{same} of {len(runs)} runs passed with the clean trace")
    print(f"{sum(each.faults for each in runs):,} bytes damaged, dropped or repeated")
    print(f"{sum(each.result.retries for each in runs):,} requests sent again")


if __name__ == "__main__":
    main()
