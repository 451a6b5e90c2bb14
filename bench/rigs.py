"""Default training on described plants, beside a PID that is tuned by the same search.

    python bench/rigs.py [--seeds N] [PLANT.toml ...]

Every figure of ours is the integer program's, on episodes that training never drew.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import inkloop
from inkloop.codegen.ir.reference import Reference
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.kernel import Kernel
from inkloop.trainer.learners.baselines import pid_chain, tuned_pid
from inkloop.trainer.plants import open_plant
from inkloop.trainer.plants.plant import Plant, Stress
from inkloop.trainer.rigs.plant import STRETCHES
from inkloop.trainer.rigs.toml import read_rig
from inkloop.trainer.rollout import run, trace

EXAMPLES = Path(__file__).parent.parent / "examples"
RIGS = [str(EXAMPLES / f"{name}.toml") for name in ("motor", "ball_beam", "heater", "robot")]
SEEDS = range(10_000, 10_300)
STRESSES = {
    "settles": Stress(),
    "±20% and a period late": Stress(delay=1, spread=0.2),
    "the same, all at the extremes": Stress(delay=1, spread=0.2, extremes=True),
}


def cost(plant: Plant, controller: Kernel) -> float:
    return 1 - float(run(plant, controller, SEEDS).returns.mean()) / plant.horizon


def steady_error(plant: Plant, controller: Kernel, episodes: int = 25) -> float:
    """The worst mean error over the last fifth of a long stretch, in counts of the sensor."""
    assert plant.stressed is not None
    patient, aim = plant.stressed(Stress()), plant.set_points[0]
    seen = trace(patient, controller, SEEDS[:episodes])
    if np.any(seen.outcomes.steps < patient.horizon):
        return np.inf
    column = [signal.name for signal in plant.inputs].index(aim.name)
    errors = seen.readings[:, len(plant.inputs)] - seen.readings[:, column]
    stretches = errors.reshape(episodes * STRETCHES, -1)
    tails = stretches[:, -stretches.shape[1] // 5 :]
    count = max(abs(aim.resolution), read_rig(plant.name).inputs[aim.name].resolution)
    return float(np.abs(tails.mean(axis=1)).max() / count)


def survival(plant: Plant, controller: Kernel, stress: Stress) -> float:
    """The share of episodes that pass no limit, and settle after every step and every load."""
    assert plant.stressed is not None
    worse = plant.stressed(stress)
    return run(worse, controller, SEEDS).success_rate(worse) or 0.0


def report(name: str, seed: int) -> None:
    plant = open_plant(name)
    trained = inkloop.train(plant, seed=seed, workers=1)
    ours, pid = Reference(trained.model.program).kernel, control_kernel(tuned_pid(plant, seed))
    costs = {"ours": cost(plant, ours), "PID": cost(plant, pid)}
    if plant.chain.drives:
        bare = pid_chain(plant.chain).model_copy(update={"drives": ()})
        uncompensated = tuned_pid(replace(plant, signal_chain=bare), seed)
        costs["PID without dead-band compensation"] = cost(plant, control_kernel(uncompensated))
    assert trained.linear_return_mean is not None and trained.return_mean is not None
    linear = (plant.horizon - trained.linear_return_mean) / (plant.horizon - trained.return_mean)
    print(
        f"{Path(name).name}, seed {seed}: {trained.rules} rules, {trained.cpu_seconds:.0f} CPU s, "
        f"at most {trained.worst_cycles} cycles on an Uno",
        "cost: " + ", ".join(f"{who} {value:.4f}" for who, value in costs.items()),
        f"ours over the PID's {costs['ours'] / costs['PID']:.2f}, "
        f"over linear gains on our own features {1 / linear:.2f}",
        f"steady error {steady_error(plant, ours):.2f} counts",
        ", ".join(f"{label} {survival(plant, ours, s):.1%}" for label, s in STRESSES.items()),
        sep="\n  ",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=RIGS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with threadpool_limits(1):
        for seed in range(options.seeds):
            for name in options.plants:
                report(name, seed)


if __name__ == "__main__":
    main()
