"""Default training on the example rigs, beside the tuned PID that its verdict shows.

python bench/rigs.py [--seeds N] [PLANT.toml ...]
"""

import argparse
from pathlib import Path

import inkloop

EXAMPLES = Path(__file__).parent.parent / "examples"
RIGS = [str(EXAMPLES / f"{name}.toml") for name in ("heater", "motor", "ball_beam", "robot")]
HEAD = "plant            seed  cost/PID    held  PID held   peak  CPU s  cycles"


def line(name: str, seed: int) -> str:
    trained = inkloop.train(name, seed=seed, workers=1)
    ours, pid = trained.control.program, trained.control.pid
    peak = ours.margins.peak_sensitivity if ours.margins else float("nan")
    return (
        f"{Path(name).stem:<17}{seed:>4}{ours.cost / pid.cost:10.2f}{ours.success_rate:8.1%}"
        f"{pid.success_rate:10.1%}{peak:7.2f}{trained.cpu_seconds:7.1f}{trained.worst_cycles:8,}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=RIGS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print(HEAD)
    for name in options.plants:
        for seed in range(options.seeds):
            print(line(name, seed), flush=True)


if __name__ == "__main__":
    main()
