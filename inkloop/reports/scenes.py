"""Built-in plants and swing-ups as shapes. A frame spans [-1, 1] both ways, with y upwards."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.reports.arena import tracked
from inkloop.reports.canvas import BLUE, GREEN, GREY, INK, ORANGE
from inkloop.trainer.plants import mountain_car
from inkloop.trainer.plants.khepera import GOAL_RADIUS, RADIUS
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.swing_up import SwingProblem

MAGNIFIED = 4
"""A lean of a few degrees would hardly show."""


@dataclass(frozen=True, eq=False)
class Shape:
    points: Matrix
    colour: str
    width: float = 0.0
    """Of a line through the points; zero fills them."""


Draw: TypeAlias = Callable[[Matrix, float], list[Shape]]
"""Given the readings so far, and the first output as a share of its limit."""


@dataclass(frozen=True, eq=False)
class Scene:
    plant: Plant
    draw: Draw
    note: str = ""


def _line(colour: str, width: float, *points: tuple[float, float]) -> Shape:
    return Shape(np.array(points), colour, width)


def _disc(x: float, y: float, radius: float, colour: str) -> Shape:
    turn = np.linspace(0, math.tau, 32)
    return Shape(np.column_stack([x + radius * np.cos(turn), y + radius * np.sin(turn)]), colour)


def _arrow(x: float, y: float, push: float) -> list[Shape]:
    tip, head = x + 0.5 * push, math.copysign(min(0.08, abs(push)), push)
    return [
        _line(ORANGE, 0.03, (x, y), (tip, y)),
        _line(ORANGE, 0, (tip + head, y), (tip, y + 0.7 * head), (tip, y - 0.7 * head)),
    ]


def _cart(x: float, floor: float) -> list[Shape]:
    low, high = floor + 0.07, floor + 0.24
    return [
        _line(GREY, 0.015, (-0.95, floor), (0.95, floor)),
        _line(GREY, 0, (x - 0.22, low), (x + 0.22, low), (x + 0.22, high), (x - 0.22, high)),
        *(_disc(x + side, floor + 0.06, 0.06, INK) for side in (-0.13, 0.13)),
    ]


def _pole(angle: float, foot: float, length: float, width: float) -> list[Shape]:
    tip = length * math.sin(MAGNIFIED * angle), foot + length * math.cos(MAGNIFIED * angle)
    return [
        _line("#DDDDDD", 0.01, (0, foot), (0, foot + length + 0.1)),
        _line(BLUE, width, (0, foot), tip),
        _disc(*tip, 0.9 * width + 0.02, BLUE),
    ]


def _pendulum(past: Matrix, push: float) -> list[Shape]:
    return [*_cart(0, -0.7), *_pole(past[-1, 0], -0.46, 1.15, 0.045), *_arrow(0, -0.85, push)]


def _balancer(past: Matrix, push: float) -> list[Shape]:
    return [
        _line(GREY, 0.015, (-0.95, -0.7), (0.95, -0.7)),
        *_pole(past[-1, 0], -0.48, 1.0, 0.13),
        _disc(0, -0.48, 0.22, INK),
        _disc(0, -0.48, 0.07, GREY),
        *_arrow(0, -0.85, push),
    ]


def _ball_beam(plant: Plant) -> Scene:
    def draw(past: Matrix, push: float) -> list[Shape]:
        tilt, along = push * plant.outputs[0].high, 0.9 * past[-1, 0] / plant.inputs[0].high
        cos, sin = math.cos(tilt), math.sin(tilt)
        return [
            _line(GREY, 0, (0, 0), (-0.15, -0.45), (0.15, -0.45)),
            _line(INK, 0.035, (-0.9 * cos, -0.9 * sin), (0.9 * cos, 0.9 * sin)),
            _disc(along * cos - 0.1 * sin, along * sin + 0.1 * cos, 0.085, BLUE),
        ]

    return Scene(plant, draw, "the beam is drawn at the commanded tilt")


def _centering(past: Matrix, push: float) -> list[Shape]:
    x = 0.6 * past[-1, 0]
    return [_line(GREEN, 0.02, (0, -0.35), (0, 0.3)), *_cart(x, -0.2), *_arrow(x, 0.15, 0.5 * push)]


def _mountain_car(past: Matrix, push: float) -> list[Shape]:
    def ground(position: Vector) -> Matrix:
        return np.column_stack([position + 0.3, 0.45 * np.sin(3 * position) - 0.1])

    (x, y), (goal, top) = ground(np.array([past[-1, 0], mountain_car.GOAL]))
    return [
        Shape(ground(np.linspace(mountain_car.LEFT, mountain_car.RIGHT, 60)), GREY, 0.02),
        _line(INK, 0.012, (goal, top), (goal, top + 0.3)),
        _line(GREEN, 0, (goal, top + 0.3), (goal + 0.15, top + 0.24), (goal, top + 0.18)),
        _disc(x, y + 0.08, 0.07, BLUE),
        *_arrow(x, y + 0.27, 0.3 * push),
    ]


def _khepera(plant: Plant) -> Scene:
    twin, layout, pose = tracked(plant)
    scale = 0.9 / layout.arena
    fixed = [
        _line(INK, 0.012, (-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9), (-0.9, -0.9)),
        *(Shape(scale * np.array(corners), GREY) for corners in layout.obstacles),
        _disc(scale * layout.goal[0], scale * layout.goal[1], scale * GOAL_RADIUS, GREEN),
    ]

    def draw(past: Matrix, push: float) -> list[Shape]:
        route, heading = scale * past[:, pose[:2]], past[-1, pose[2]]
        x, y = route[-1]
        nose = x + 0.09 * math.cos(heading), y + 0.09 * math.sin(heading)
        robot = _disc(x, y, max(scale * RADIUS, 0.04), BLUE)
        return [*fixed, Shape(route, BLUE, 0.01), robot, _line(INK, 0.015, (x, y), nose)]

    return Scene(twin, draw)


def swing_up(plant: Plant, problem: SwingProblem) -> Scene:
    """A pole on a cart, whatever the rig looks like. The cart is its first signal with bounds."""
    names = list(problem.rig.inputs)
    angle, travel = problem.angle, next(iter(problem.travelling), None)

    def draw(past: Matrix, push: float) -> list[Shape]:
        lean = (past[-1, names.index(angle.name)] - angle.targets[0]) * math.tau / problem.turn
        x = (
            np.interp(past[-1, names.index(travel.name)], travel.bounds, (-0.6, 0.6))
            if travel
            else 0
        )
        tip = x - 0.7 * math.sin(lean), 0.7 * math.cos(lean)
        stops = (_line(INK, 0.02, (end, -0.16), (end, 0.08)) for end in (-0.83, 0.83))
        pole = _line(BLUE, 0.04, (float(x), 0), tip), _disc(*tip, 0.055, BLUE)
        return [*_cart(float(x), -0.16), *stops, *pole, *_arrow(0, -0.88, push)]

    return Scene(plant, draw, "drawn as a pole on a cart")


_LEAN = f"the lean is drawn {MAGNIFIED} times larger"
SCENES: dict[str, Callable[[Plant], Scene]] = {
    "pendulum": lambda plant: Scene(plant, _pendulum, _LEAN),
    "balancer": lambda plant: Scene(plant, _balancer, _LEAN),
    "ball-beam": _ball_beam,
    "cart-centering": lambda plant: Scene(plant, _centering),
    "mountain-car": lambda plant: Scene(plant, _mountain_car),
    "khepera": _khepera,
    "khepera-obstacle": _khepera,
}
