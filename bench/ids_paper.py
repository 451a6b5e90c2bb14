"""Regenerate the figures of docs/papers.md: python bench/ids_paper.py [PART ...] [--seeds N]

Every figure is the integer program's, on starts that it did not train on.
"""

import argparse
import math
import statistics
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from scipy.ndimage import map_coordinates

import inkloop
from inkloop.api.eval import Evaluation
from inkloop.base.arrays import Matrix, Vector

HOLD, STARTS = 50_000, 10
VARIANTS: tuple[Mapping[str, object], ...] = (
    {"mirror": False},
    {"trust": True},
    {"path": "bisector"},
    {"shape": "gaussian"},
    {"sets": 3},
    {"scaling": True},
    {"mode": "episodic"},
    {"critic": "reward"},
)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def middle_and_worst(values: Iterable[float | None], digits: int) -> str:
    found = [math.inf if value is None else value for value in values]
    pair = f"{statistics.median(found):.{digits}f} / {max(found):.{digits}f}"
    return pair.replace("inf", "never")


def balance(options: Mapping[str, object], seeds: int) -> None:
    runs = [
        inkloop.train("pendulum", learner="rlids", options=options, seed=s) for s in range(seeds)
    ]
    scores = [inkloop.eval(run.model, episodes=STARTS, horizon=HOLD) for run in runs]
    trials = [run.facts["trials"] for run in runs if run.facts.get("lasted")]
    row(
        ", ".join(f"{name}={value}".lower() for name, value in options.items()) or "default",
        runs[0].rules,
        f"{len(trials)} of {seeds}" if "lasted" in runs[0].facts else "-",
        f"{statistics.mean(trials):.2f} / {max(trials)}" if trials else "-",
        f"{sum(score.success_rate == 1 for score in scores)} of {seeds}",
        f"{statistics.mean(run.return_mean or 0 for run in runs):.1f}",
        middle_and_worst((s.response.worst.steady_error_pct for s in scores if s.response), 1),
    )


def balance_heading(title: str) -> None:
    columns = "Rules", "Lasted", "Trials, mean / most", "Hold", "Return", "Steady error, %"
    heading(f"{title}: {HOLD:,} steps from each of {STARTS} starts", "Options", *columns)


def pendulum(seeds: int) -> None:
    balance_heading("Pendulum, rlids")
    balance({}, seeds)


def variants(seeds: int) -> None:
    balance_heading("Pendulum, variants of rlids")
    for options in VARIANTS:
        balance(options, seeds)


def steps(plant: str, label: str, scores: list[Evaluation]) -> None:
    responses = [score.response for score in scores if score.response]
    row(
        plant,
        label,
        max(score.rules for score in scores),
        middle_and_worst((r.nominal.rise_s for r in responses), 4),
        middle_and_worst((r.worst.overshoot_pct for r in responses), 2),
        middle_and_worst((r.worst.steady_error_pct for r in responses), 2),
        f"{sum(not r.failures for r in responses)} of {len(responses)}",
    )


def steps_heading(title: str) -> None:
    columns = "Rules", "Rise, s", "Overshoot, %", "Steady error, %", "Never fail"
    heading(f"{title}: median / worst seed", "Plant", "Learner", *columns)


def default(seeds: int) -> None:
    steps_heading("Step responses, default learner")
    for plant, rules in (("ball-beam", 4), ("balancer", 8)):
        runs = (inkloop.train(plant, max_rules=rules, seed=seed) for seed in range(seeds))
        steps(plant, "default", [inkloop.eval(run.model) for run in runs])


def rlids(seeds: int, option: str = "mode", value: str = "episodic") -> None:
    steps_heading("Step responses, rlids")
    for plant, sets in (("ball-beam", 2), ("balancer", 3), ("balancer", 4)):
        options = {"sets": sets, option: value}
        runs = (
            inkloop.train(plant, learner="rlids", options=options, seed=s) for s in range(seeds)
        )
        steps(plant, f"rlids, {option}={value}", [inkloop.eval(run.model) for run in runs])


def rlids_reward(seeds: int) -> None:
    rlids(seeds, "critic", "reward")


def swing_up_teacher(cells: int = 120, sweeps: int = 250) -> Callable[[Vector], float]:
    """Value iteration on Pendulum-v1's equations, then the best torque one step ahead."""
    torques = np.linspace(-2, 2, 9)

    def ahead(angle: Matrix, rate: Matrix, torque: Matrix) -> tuple[Matrix, Matrix]:
        cost = angle**2 + 0.1 * rate**2 + 0.001 * torque**2
        rate = np.clip(rate + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
        turn = (angle + 0.05 * rate + np.pi) / (2 * np.pi) % 1
        return cost, np.array([turn * cells, (rate + 8) / 16 * cells])

    axes = np.linspace(-np.pi, np.pi, cells + 1), np.linspace(-8, 8, cells + 1), torques
    costs, places = ahead(*np.meshgrid(*axes, indexing="ij"))
    to_go = np.zeros((cells + 1, cells + 1))
    for _ in range(sweeps):
        to_go = (costs + 0.99 * map_coordinates(to_go, places, order=1)).min(axis=-1)
    fine = np.linspace(-2, 2, 41)

    def teacher(readings: Vector) -> float:
        cost, place = ahead(np.arctan2(readings[1], readings[0]), readings[2], fine)
        return float(fine[np.argmin(cost + 0.99 * map_coordinates(to_go, place, order=1))])

    return teacher


def distil(seeds: int, policy: str = "ids") -> None:
    columns = "Rules, most", "Teacher", "Student", "Loss, %: median / worst", "CPU s"
    heading("Pendulum-v1, distilled from value iteration", "Policy", *columns)
    teacher = swing_up_teacher()
    fits = [
        inkloop.fit(teacher, plant="gym:Pendulum-v1", policy=policy, seed=seed)
        for seed in range(seeds)
    ]
    aim, returns = fits[0].teacher_return_mean or 0, [fit.return_mean or 0 for fit in fits]
    row(
        policy,
        max(fit.rules for fit in fits),
        f"{aim:.1f}",
        f"{statistics.mean(returns):.1f}",
        middle_and_worst((100 * (found / aim - 1) for found in returns), 1),
        f"{statistics.mean(fit.cpu_seconds for fit in fits):.1f}",
    )


def distil_tree(seeds: int) -> None:
    distil(seeds, "politree")


def main() -> None:
    every: list[Callable[[int], None]] = [
        pendulum,
        variants,
        default,
        rlids,
        rlids_reward,
        distil,
        distil_tree,
    ]
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    if set(arguments.parts) - set(parts) or arguments.seeds < 1:
        parser.error(f"choose parts from {', '.join(parts)}, and at least one seed")
    for name in arguments.parts or parts:
        parts[name](arguments.seeds)


if __name__ == "__main__":
    main()
