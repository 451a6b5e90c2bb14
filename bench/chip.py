"""Time, flash, RAM and stack on the emulated chips, beside the rivals' in the same run.

python bench/chip.py surfaces | rivals | examples [MODEL ...]

Every figure is the worst over the inputs tried, call included, and every output of ours is checked
against the reference. `rivals` needs the `bench` extra.
"""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from chip_measure import BOARDS, ENTRIES, Measured, measure, measure_program, trying_rows
from chip_rivals import Rival, Surface, emlearn_network, emlearn_tree, hand_table

import inkloop
from inkloop.base.arrays import Matrix, Vector
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Model, read_model
from inkloop.codegen.optimize.costs import cost
from inkloop.hil.boards import find_board

SAMPLES, CHECKED = 5000, 4000
SURFACES: dict[str, Surface] = {
    "tanh(1.5x + y + 0.5xy)": lambda p: np.tanh(1.5 * p[:, 0] + p[:, 1] + 0.5 * p.prod(axis=1)),
    "sin(2x) cos(2y)": lambda p: np.sin(2 * p[:, 0]) * np.cos(2 * p[:, 1]),
    "2 exp(-2x² - 2y²) - 1": lambda p: 2 * np.exp(-2 * (p**2).sum(axis=1)) - 1,
    "0.7xy + 0.3x³": lambda p: 0.7 * p.prod(axis=1) + 0.3 * p[:, 0] ** 3,
}
EXAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "pendulum": ("pendulum", {}),
    "pendulum, rlids": ("pendulum", {"learner": "rlids"}),
    "ball-beam": ("ball-beam", {}),
    "balancer": ("balancer", {}),
    "CartPole-v1": ("gym:CartPole-v1", {}),
    "mountain-car": ("mountain-car", {"policy": "politree"}),
    "cart-centering": ("cart-centering", {"policy": "politree"}),
    "khepera": ("khepera", {"policy": "politree"}),
    "khepera-obstacle": ("khepera-obstacle", {"policy": "politree"}),
    "khepera-obstacle, hnfp": ("khepera-obstacle", {"learner": "hnfp"}),
}


def samples(inputs: int = 2) -> Matrix:
    return np.random.default_rng(1).uniform(-1, 1, (SAMPLES, inputs))


def fitted(surface: Surface, **options: Any) -> Program:
    points = samples()
    model: Model = inkloop.fit((points, surface(points)), **options).model
    return model.program


def error_pct(found: Vector, wanted: Vector) -> float:
    return 50 * float(np.sqrt(np.mean((found - wanted) ** 2)))


def our_error(program: Program, surface: Surface) -> float:
    points = np.random.default_rng(2).uniform(-1, 1, (CHECKED, 2))
    return error_pct(Reference(program).steps_float(points)[1][:, 0], surface(points))


def run_rival(rival: Rival, surface: Surface, board: str, optimise: str, inputs: int = 2) -> str:
    count = CHECKED // (8 if rival.needs_libc else 1)
    uniform = np.random.default_rng(2).integers(-32768, 32768, (count, inputs)).astype(np.int16)
    rows = rival.encode(np.vstack([uniform, trying_rows(inputs, 100)]))
    found = measure(board, optimise, rival.sources(board), rival.function, rows, rival.outputs)
    error = error_pct(rival.decode(found.outputs)[:count], surface(uniform / 32768))
    return f"{rival.name} | {board} | {optimise} | {figures(found)} | {error:.3f}"


def figures(found: Measured) -> str:
    return f"{found.ticks:,} | {found.flash:,} | {found.ram} | {found.stack}"


def surfaces(targets: list[tuple[str, str]]) -> Iterator[str]:
    """`fit` with default settings against the hand-written table."""
    yield "surface | policy | board | flags | ticks | flash | RAM | stack | RMS error %"
    for number, (name, surface) in enumerate(SURFACES.items()):
        ways: list[dict[str, Any]] = [{}, {"policy": "politree"}, {"max_flash": 480}]
        for options in ways[: 2 if number else 3]:
            program = fitted(surface, **options)
            label = f"fit {options or ''} ({program.summary})"
            for board, optimise in targets:
                found = figures(measure_program(program, "policy", board, optimise))
                error = our_error(program, surface)
                yield f"{name} | {label} | {board} | {optimise} | {found} | {error:.3f}"
        for board, optimise in targets:
            yield f"{name} | {run_rival(hand_table(surface), surface, board, optimise)}"


def rivals(targets: list[tuple[str, str]]) -> Iterator[str]:
    """All on the first surface; the four-input network ignores its last two inputs."""
    yield "rival | board | flags | ticks | flash | RAM | stack | RMS error %"
    first = next(iter(SURFACES.values()))

    def surface(points: Matrix) -> Vector:
        return first(points[:, :2])

    two, four = samples(), samples(4)
    # emlearn compiles each model for the host, into the working folder.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        entrants = [
            (hand_table(surface), 2),
            *((emlearn_tree(two, surface(two), depth), 2) for depth in (6, 8)),
            (emlearn_network(two, surface(two), (16,)), 2),
            (emlearn_network(four, surface(four), (16, 16)), 4),
        ]
    for (rival, inputs), (board, optimise) in product(entrants, targets):
        yield run_rival(rival, surface, board, optimise, inputs)


def examples(targets: list[tuple[str, str]], paths: list[Path]) -> Iterator[str]:
    """Each model as it was saved; on the Uno, also the policy of its faithful native form."""
    yield "model | form | entry | board | flags | ticks | flash | RAM | stack | promised ticks"
    models = ((path.stem, read_model(path)) for path in paths)
    trained = ((n, inkloop.train(plant, **how).model) for n, (plant, how) in EXAMPLES.items())
    for name, model in models if paths else trained:
        native = lower(model.controller)
        for board, optimise in targets:
            runs = [(model.program, entry) for entry in ENTRIES]
            runs += [(native, "policy")] * (board == "sim-uno" and native != model.program)
            for program, entry in runs:
                found = figures(measure_program(program, entry, board, optimise, count=300))
                promised = (
                    f"{cost(program, find_board(board).core).ticks:,}" if entry == "step" else ""
                )
                form = f"{program.form}: {program.summary}"
                yield f"{name} | {form} | {entry} | {board} | {optimise} | {found} | {promised}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", choices=["surfaces", "rivals", "examples"])
    parser.add_argument("models", nargs="*", type=Path, help="instead of training the examples")
    parser.add_argument("--board", action="append", choices=BOARDS, help="default: all four")
    parser.add_argument("-O", action="append", choices=["s", "2"], help="default: both")
    options = parser.parse_args()
    targets = list(product(options.board or BOARDS, [f"-O{o}" for o in options.O or "s2"]))
    tables = {
        "surfaces": surfaces(targets),
        "rivals": rivals(targets),
        "examples": examples(targets, options.models),
    }
    for what in [options.what] if options.what else tables:
        heading = next(tables[what])
        print(f"\n| {heading} |\n|{'---|' * (heading.count('|') + 1)}")
        for row in tables[what]:
            print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
