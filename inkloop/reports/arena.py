"""Khepera's paths in its arena."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Polygon

from inkloop.base.options import split_pairs
from inkloop.base.seeds import EVAL_SEED
from inkloop.reports.canvas import BLUE, GREEN, GREY, INK, ORANGE, Picture, legend, name_axes
from inkloop.reports.subject import Subject, episodes, failed
from inkloop.trainer.plants import BUILT_IN
from inkloop.trainer.plants.khepera import GOAL_RADIUS, khepera
from inkloop.trainer.plants.khepera_options import Layout, read_layout
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import trace

POSE = ("x", "y", "heading")
PATHS = 12


def tracked(plant: Plant) -> tuple[Plant, Layout, list[int]]:
    """The same robot with its pose after its own readings, where a controller does not look.

    Also its arena, and which readings hold the pose.
    """
    kind, _, rest = plant.name.partition(":")
    options = split_pairs(rest.split(",")) if rest else {}
    _, layout = read_layout(plant.name, options, central_obstacle=kind != "khepera")
    readings = [*dict.fromkeys([*layout.readings, *POSE])]
    twin = khepera("khepera", layout.model_dump() | {"readings": readings})
    return twin, layout, [readings.index(name) for name in POSE]


def paths(subject: Subject) -> Picture | None:
    plant = subject.plant
    if plant is None or not BUILT_IN.get(plant.name.partition(":")[0], "").startswith("khepera:"):
        return None
    twin, layout, pose = tracked(plant)
    run = trace(twin, subject.reference.kernel, range(EVAL_SEED, EVAL_SEED + PATHS))
    arrived = np.logical_not(failed(twin, run.outcomes))

    def panel(axes: Axes) -> None:
        for corners in layout.obstacles:
            axes.add_patch(Polygon(np.array(corners), color=GREY))
        axes.add_patch(Circle(layout.goal, GOAL_RADIUS, color=GREEN, label="goal"))
        looks = {True: ("-", BLUE, "arrived"), False: ("--", ORANGE, "ran out of time")}
        before, after = (
            episodes(run, rows[:, pose[:2]]) for rows in (run.readings, run.next_readings)
        )
        routes = [np.vstack([start[:1], rest]) for start, rest in zip(before, after, strict=True)]
        for outcome, (dash, colour, name) in looks.items():
            for n, number in enumerate(np.flatnonzero(arrived == outcome)):
                axes.plot(*routes[number].T, dash, color=colour, lw=1, label=None if n else name)
        for number in np.flatnonzero(~arrived):
            axes.plot(*routes[number][-1], "x", color=ORANGE, ms=6, mew=1.5)
        axes.plot(*np.transpose([r[0] for r in routes]), "o", ms=3, color=INK, label="start")
        walls = -layout.arena, layout.arena
        axes.set(xlim=walls, ylim=walls, aspect="equal")
        axes.spines[:].set_visible(True)
        name_axes(axes, "x (arena units)", "y (arena units)")
        legend(axes)

    caption = f"The integer program from {PATHS} fresh starts; {arrived.sum()} reached the goal."
    if not arrived.all():
        caption += f" A cross marks where each of the {(~arrived).sum()} that failed ended."
    return Picture("Paths in the arena", caption, [panel])
