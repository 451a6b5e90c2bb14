"""What `train` gives with no options.

    python bench/defaults.py gym [--policy politree] [--only ID ...] [--one-core]
    python bench/defaults.py own
    python bench/defaults.py process
    python bench/defaults.py rollouts

`gym` scores the exported C, built with gcc, in a plain Gymnasium loop. With `--one-core` it takes
the default's steps but not its time limit, which gives the same models on a busy machine.
"""

import argparse
import ctypes
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium
import numpy as np
from own_plants import PLANTS

import inkloop
from inkloop.codegen.model import Model
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.controller.regression import least_squares
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.learners.budget import default_steps
from inkloop.trainer.plants import open_plant
from inkloop.trainer.rollout import run

TARGETS = {
    "CartPole-v1": 500,
    "Pendulum-v1": -137,
    "MountainCar-v0": -100.8,
    "MountainCarContinuous-v0": 96,
    "Acrobot-v1": -75,
    "LunarLanderContinuous-v3": 250,
    "LunarLander-v3": 250,
}
RESETS = range(10_000, 10_100)
LONG_RUN = 50_000
WRAPPER = """#include "c.h"
static c_state_t state;
void init(void) { c_init(&state); }
void step(const float *in, float *out) { c_step_float(&state, in, out); }
"""


def episode(library: ctypes.CDLL, env: Any, seed: int) -> float:
    space, total = env.action_space, 0.0
    out = np.zeros(space.shape or 1, np.float32)
    (seen, _), over = env.reset(seed=seed), False
    library.init()
    while not over:
        library.step(np.ascontiguousarray(seen, np.float32).ctypes, out.ctypes)
        seen, reward, ended, cut, _ = env.step(out.copy() if space.shape else int(out[0]))
        total, over = total + reward, ended or cut
    return total


def built(model: Model, folder: Path) -> ctypes.CDLL:
    inkloop.export(model, folder, name="c")
    (folder / "c.c").write_text(WRAPPER)
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "-o", "c.so", "c.c"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "c.so"))


def gym(options: argparse.Namespace) -> None:
    for name in options.only or TARGETS:
        rows = []
        for seed in options.seeds:
            began, plant = time.monotonic(), open_plant(f"gym:{name}")
            limits: dict[str, Any] = {"workers": 1, "steps": default_steps(plant)}
            limits = limits if options.one_core else {}
            result = inkloop.train(plant, policy=options.policy, seed=seed, **limits)
            wall = time.monotonic() - began
            with tempfile.TemporaryDirectory() as folder:
                library, env = built(result.model, Path(folder)), gymnasium.make(name)
                score = np.mean([episode(library, env, reset) for reset in RESETS])
                held = ""
                if name.startswith("CartPole"):
                    env = gymnasium.make(name, max_episode_steps=LONG_RUN)
                    held = f" held {min(episode(library, env, r) for r in RESETS[:3]):.0f}"
            costs = result.flash_bytes, result.worst_cycles
            rows.append((score, wall, result.cpu_seconds, result.steps, result.rules, *costs))
            print(f"  {name} seed {seed} {result.hash}: {_gym_row(rows[-1])}{held}", flush=True)
        middle = [median(column) for column in zip(*rows, strict=True)]
        print(f"{name} (target {TARGETS.get(name)}), median: {_gym_row(middle)}", flush=True)


def _gym_row(row: Any) -> str:
    effort = "return {:.1f}, {:.0f} s, {:.0f} CPU s, {:,.0f} steps, "
    return (effort + "{:g} rules, {:,.0f} B, {:,.0f} cycles").format(*row)


def own(options: argparse.Namespace) -> None:
    for name in options.only or PLANTS:
        for policy in ("ids", "politree"):
            results = [
                inkloop.train(PLANTS[name](name), policy=policy, seed=seed, workers=1)
                for seed in options.seeds
            ]
            ours, linear, idle = np.array(
                [(r.return_mean, r.linear_return_mean, r.idle_return_mean) for r in results]
            ).T
            print(
                f"{name} {policy}: return {median(ours):.6g}, linear {median(linear):.6g}, "
                f"idle {median(idle):.4g}; "
                f"worst seed {np.min((ours - linear) / abs(linear)):+.2%}; "
                f"{median(r.rules for r in results):g} rules, "
                f"{median(r.cpu_seconds for r in results):.1f} CPU s",
                flush=True,
            )


def process(options: argparse.Namespace) -> None:
    """A whole `inkloop train pendulum`, the first time with nothing compiled."""
    with tempfile.TemporaryDirectory() as folder:
        env, times = {**os.environ, "NUMBA_CACHE_DIR": folder}, []
        for seed in [0, *options.seeds]:
            command = ["train", "pendulum", "-o", f"{folder}/m.json", "--seed", str(seed)]
            began = time.monotonic()
            subprocess.run(
                [sys.executable, "-m", "inkloop", *command],
                env=env,
                check=True,
                capture_output=True,
            )
            times.append(time.monotonic() - began)
    first, *warm = times
    print(f"first {first:.1f} s; warm median {median(warm):.2f} s, worst {max(warm):.2f} s")


def rollouts(options: argparse.Namespace) -> None:
    """Steps a CPU second on the pendulum, against the same loop written in plain Python."""
    plant, points = open_plant("pendulum"), np.random.default_rng(0).uniform(-1, 1, (999, 2))
    for planes in (Planes.simplest(2), Planes(sets=(2, 2), knots=(9, 9))):
        policy = least_squares(planes, points, points @ [[1.0], [0.5]])
        kernel = control_kernel(FloatController(plant.chain, policy))
        ours = _rate(lambda kernel=kernel: int(run(plant, kernel, range(20_000)).steps.sum()))
        print(f"{planes.counts['rules']} rules, {planes.size} knots: {ours / 1e6:.1f} M steps/s")
    plain = _rate(lambda: _plain_loop(policy.values.reshape(2, 2, 9).tolist()))
    print(f"plain Python, 4 rules: {plain / 1e6:.2f} M steps/s; compiled is {ours / plain:.0f}x")


def _rate(work: Callable[..., int]) -> float:
    rates = []
    for _ in range(5):
        began = time.process_time()
        rates.append(work() / (time.process_time() - began))
    return median(rates)


def _plain_loop(paths: list[list[list[float]]], steps: int = 100_000) -> int:
    angle = rate = 0.0
    for step in range(steps):
        if step % 200 == 0:
            angle, rate = 0.1, 0.0
        x, action = [min(max(v, -1.0), 1.0) for v in (angle / 0.23, rate / 0.98)], 0.0
        for i in range(2):
            place, high = 4 * (x[i] + 1), (x[1 - i] + 1) / 2
            knot = min(int(place), 7)
            for path, weight in zip(paths[i], (1 - high, high), strict=True):
                action += weight * (path[knot] + (place - knot) * (path[knot + 1] - path[knot])) / 2
        sin, cos = math.sin(angle), math.cos(angle)
        push = (-25 * min(max(action, -1.0), 1.0) - 0.05 * rate * rate * sin) / 1.1
        swing = (9.8 * sin + cos * push) / (0.5 * (4 / 3 - 0.1 * cos * cos / 1.1))
        angle, rate = angle + 0.02 * rate, rate + 0.02 * swing
    return steps


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gym, own, process, rollouts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--policy", default="ids")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--one-core", action="store_true")
    chosen = parser.parse_args()
    parts[chosen.part](chosen)
