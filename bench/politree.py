"""Measure the politree learners: python bench/politree.py [hnfp] [extensions] [default] [others].

Every figure is the integer program's, on starts that training never drew, and a median of seeds.
"""

import argparse
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

import inkloop
from inkloop.api.eval import Evaluation
from inkloop.api.train import Trained
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model
from inkloop.trainer.learners.job import Job
from inkloop.trainer.plants import open_plant
from inkloop.trainer.politree.hnfp import learn
from inkloop.trainer.politree.hnfp_options import ORIGINAL
from inkloop.trainer.politree.tree import Politree
from inkloop.trainer.rollout import trace

STARTS, LONG_STARTS = 1000, 200
PAPER_BUDGETS = {"khepera": (1000, 19), "khepera-obstacle": (5000, 40)}
"""Cycles and cells, from table 1 of Dias et al."""
CORNER = "khepera:starts=-5:-5:0/-5:-5:90/-5:-5:135/-5:-5:-135"
TEST_POSES = [(-5, -5, 45), (-5, -5, -135), (-5, 5, -90), (5, -5, 0)]
VARIANTS: dict[str, Mapping[str, object]] = {
    "all five extensions": {},
    **{f"{name}={value}": {name: value} for name, value in ORIGINAL.items()},
    "cut=0.05": {"cut": 0.05},
    "original=True": {"original": True},
    "traces=0.9": {"traces": 0.9},
    "discount=0.7": {"discount": 0.7},
    "discount=0.7, traces=0.9": {"discount": 0.7, "traces": 0.9},
}


@dataclass(frozen=True)
class Runs:
    """One training and one evaluation for each seed."""

    trained: Sequence[Trained]
    scored: Sequence[Evaluation]

    @property
    def success(self) -> str:
        rates = [100 * (score.success_rate or 0) for score in self.scored]
        return f"{median(rates):.1f} ({min(rates):.1f})"

    @property
    def steps(self) -> str:
        return f"{median(score.steps / score.episodes for score in self.scored):.1f}"

    @property
    def cells(self) -> str:
        return f"{median(score.cells or 0 for score in self.scored):g}"

    @property
    def gap(self) -> str:
        """The worst over the seeds of what `explain` prints."""
        return f"{max(inkloop.explain(made.model).gap.worst_pct for made in self.trained):.2f}"

    @property
    def seconds(self) -> str:
        return f"{median(made.cpu_seconds for made in self.trained):.1f}"


def measure(
    plant: str,
    seeds: range,
    learner: str = "auto",
    options: Mapping[str, object] | None = None,
    max_cells: int | None = None,
    scored_on: str | None = None,
) -> Runs:
    trained = [
        inkloop.train(
            plant,
            policy="politree",
            learner=learner,
            seed=seed,
            options=options,
            max_cells=max_cells,
            workers=1,
        )
        for seed in seeds
    ]
    return Runs(trained, [inkloop.eval(t.model, scored_on, episodes=STARTS) for t in trained])


def study(plant: str, seeds: range, options: Mapping[str, object]) -> list[str]:
    """RL-HNFP's success, steps and cells, with the faithful program and no search for a faster."""
    found, models = open_plant(plant), []
    for seed in seeds:
        job = Job(found, Politree, np.random.default_rng(seed), options=options)
        learn(job)
        assert job.best is not None
        controller = job.best.controller
        models.append(make_model(controller, lower(controller), Origin(learner="hnfp")))
    runs = Runs((), [inkloop.eval(model, found, episodes=STARTS) for model in models])
    return [runs.success, runs.steps, runs.cells]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def hnfp(seeds: range) -> None:
    """The paper's two tasks within its budgets, then its test of generalisation."""
    heading("Plant", "Cycles", "Cell limit", "Success % (worst)", "Steps", "Cells", "Gap %")
    for plant, (cycles, cells) in PAPER_BUDGETS.items():
        runs = measure(plant, seeds, "hnfp", {"cycles": cycles}, cells)
        spent = max(made.episodes for made in runs.trained)
        row(plant, spent, cells, runs.success, runs.steps, runs.cells, runs.gap)
    cycles, cells = PAPER_BUDGETS["khepera"]
    runs = measure(CORNER, seeds, "hnfp", {"cycles": cycles}, cells, scored_on="khepera")
    row("from the corner", cycles, cells, runs.success, runs.steps, runs.cells, runs.gap)
    arena, poses = open_plant("khepera"), np.array(TEST_POSES) * [1, 1, math.pi / 180]
    reached = []
    for made in runs.trained:
        paths = trace(arena, Reference(made.model.program).kernel, range(len(poses)), starts=poses)
        reached.append(round(len(poses) * (paths.outcomes.success_rate(arena) or 0)))
    print(f"\nTest poses reached from the corner, of {len(poses)}, for each seed: {reached}")


def extensions(seeds: range) -> None:
    """One change at a time, with no limit on the cells."""
    heading("Options", "Free: success %", "Steps", "Cells", "Obstacle: success %", "Steps", "Cells")
    for name, options in VARIANTS.items():
        figures: list[str] = []
        for plant, (cycles, _) in PAPER_BUDGETS.items():
            figures += study(plant, seeds, {"cycles": cycles, **options})
        row(name, *figures)


def others(seeds: range) -> None:
    """RL-HNFP as it stands, on plants that its constants were not chosen for."""
    heading("Plant", "Success % (worst)", "Steps", "Cells")
    for plant in ("pendulum", "ball-beam", "cart-centering", "mountain-car"):
        row(plant, *study(plant, seeds, {"cycles": 2000}))


def default(seeds: range) -> None:
    """The default learner with no options."""
    heading("Plant", "Target", "Success % (worst)", "Steps", "Cells", "CPU s")
    for plant, target in {
        "khepera": "99%, 45 steps, 9 cells, 5 s",
        "khepera-obstacle": "99%, 52 steps, 10 cells, 5 s",
        "cart-centering": "110 steps",
    }.items():
        runs = measure(plant, seeds)
        row(plant, target, runs.success, runs.steps, runs.cells, runs.seconds)

    car = measure("mountain-car", seeds, scored_on="gym:MountainCar-v0")
    mean = median(score.return_mean for score in car.scored)
    row(
        "mountain-car", "-100.8 on MountainCar-v0", "", f"return {mean:.1f}", car.cells, car.seconds
    )

    made = measure("pendulum", seeds).trained
    held = Runs(made, [inkloop.eval(t.model, episodes=LONG_STARTS, horizon=50_000) for t in made])
    row("pendulum", "holds 50,000 steps", held.success, held.steps, held.cells, held.seconds)


PARTS: dict[str, Callable[[range], None]] = {
    part.__name__: part for part in (hnfp, extensions, others, default)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all if none")
    parser.add_argument("--seeds", type=int, default=10)
    given = parser.parse_args()
    if not set(given.parts) <= set(PARTS) or given.seeds < 1:
        parser.error(f"give at least one seed, and parts from {', '.join(PARTS)}")
    for name in given.parts or PARTS:
        PARTS[name](range(given.seeds))


if __name__ == "__main__":
    main()
