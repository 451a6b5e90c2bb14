"""A two-wheeled robot that must reach a goal in a walled arena (Dias et al., section 3)."""

import math
from collections.abc import Mapping

import numpy as np

from inkloop.base.errors import InkloopError
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import (
    RESERVED,
    RUNNING,
    SUCCEEDED,
    CompiledKernel,
    Kernel,
    Pointer,
    at,
    compiled,
    uniform,
)
from inkloop.trainer.plants.arena import EDGES, HALF_WIDTH, enclosed, reach, touches, wall_data
from inkloop.trainer.plants.khepera_options import ARENA, READINGS, Layout, read_layout
from inkloop.trainer.plants.plant import Plant

MAX_POWER, STRIDE, TURN, RADIUS, GOAL_RADIUS = 20.0, 0.2, 0.5, 0.25, 0.5
HORIZON, DRAWS = 300, 10_000

# The state: every reading in the order of READINGS, then the evaluation function.
BEARING, DISTANCE, FRONT, LEFT, RIGHT, REAR, X, Y, HEADING, WORTH = range(RESERVED, RESERVED + 10)
# The constants. RAYS holds a cosine and a sine for two rays in each of four groups.
GOAL_X, GOAL_Y, INPUTS, STARTS, FIRST_START, SENSED = range(6)
RAYS = SENSED + 4
CHOSEN = RAYS + 16
WALLS = CHOSEN + len(READINGS)


@compiled
def _sense(data: Pointer, state: Pointer, cos: float, sin: float, out: Pointer) -> None:
    """Write the readings, and the paper's evaluation function as we reconstruct it."""
    walls, x, y = at(data, WALLS), state[X], state[Y]
    dx, dy = data[GOAL_X] - x, data[GOAL_Y] - y
    state[DISTANCE] = math.sqrt(dx * dx + dy * dy)
    state[BEARING] = math.atan2(cos * dy - sin * dx, cos * dx + sin * dy)
    for group in range(4):
        if data[SENSED + group]:
            nearest = math.inf
            for number in range(2):
                ray = at(data, RAYS + 4 * group + 2 * number)
                along = reach(walls, x, y, cos * ray[0] - sin * ray[1], sin * ray[0] + cos * ray[1])
                nearest = min(nearest, along)
            state[FRONT + group] = math.exp(min(RADIUS - nearest, 0.0))
    state[WORTH] = -state[DISTANCE] - abs(state[BEARING]) * (1 / math.pi)
    if walls[EDGES]:
        state[WORTH] -= state[FRONT]
    for i in range(int(data[INPUTS])):
        out[i] = state[int(data[CHOSEN + i])]


@compiled
def _blocked(walls: Pointer, x: float, y: float) -> bool:
    return touches(walls, x, y, RADIUS) or enclosed(walls, x, y)


@CompiledKernel
def _reset(data: Pointer, state: Pointer, start: Pointer, out: Pointer) -> int:
    if math.isnan(start[0]) and data[STARTS]:
        start = at(data, int(data[FIRST_START]) + 3 * int(uniform(state, 0.0, data[STARTS])))
    if math.isnan(start[0]):
        edge = data[WALLS + HALF_WIDTH] - 2 * RADIUS
        for _ in range(DRAWS):
            x, y = uniform(state, -edge, edge), uniform(state, -edge, edge)
            arrived = math.hypot(data[GOAL_X] - x, data[GOAL_Y] - y) < GOAL_RADIUS
            if not (arrived or _blocked(at(data, WALLS), x, y)):
                break
        state[X], state[Y], state[HEADING] = x, y, uniform(state, -math.pi, math.pi)
    else:
        state[X], state[Y] = start[0], start[1]
        state[HEADING] = (start[2] + math.pi) % math.tau - math.pi
    _sense(data, state, math.cos(state[HEADING]), math.sin(state[HEADING]), out)
    return RUNNING


@CompiledKernel
def _step(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
    """Turn, then advance unless that would touch something."""
    left = min(max(action[0], -MAX_POWER), MAX_POWER)
    right = min(max(action[1], -MAX_POWER), MAX_POWER)
    heading = state[HEADING] + TURN / (2 * MAX_POWER) * (right - left)
    if abs(heading) > math.pi:
        heading -= math.copysign(math.tau, heading)
    cos, sin = math.cos(heading), math.sin(heading)
    advance = STRIDE / (2 * MAX_POWER) * (left + right)
    x, y = state[X] + advance * cos, state[Y] + advance * sin
    if not touches(at(data, WALLS), x, y, RADIUS):
        state[X], state[Y] = x, y
    state[HEADING], before = heading, state[WORTH]
    _sense(data, state, cos, sin, out)
    arrived = state[DISTANCE] < GOAL_RADIUS
    worth = -GOAL_RADIUS if arrived else state[WORTH]
    out[int(data[INPUTS])] = (worth - before) * (1 / STRIDE) - 1.0
    return SUCCEEDED if arrived else RUNNING


def khepera(name: str, options: Mapping[str, object]) -> Plant:
    """The empty arena, unless `obstacles` are given. `Layout` lists the options.

    Each step costs 1 and earns the rise of the evaluation function, in strides. The earnings of
    every successful path from one start are equal, so the quickest wins.
    """
    return _plant(*read_layout(name, options, central_obstacle=False))


def khepera_obstacle(name: str, options: Mapping[str, object]) -> Plant:
    """The same with a square in the centre, unless `obstacles` are given."""
    return _plant(*read_layout(name, options, central_obstacle=True))


def _plant(name: str, layout: Layout) -> Plant:
    walls = wall_data(layout.arena, layout.obstacles)
    for place in (layout.goal, *(start[:2] for start in layout.starts)):
        # The first test needs no compiled code, and settles the plain arenas.
        outside = max(map(abs, place)) > layout.arena - RADIUS
        if outside or (_near(layout, *place) and _blocked(np.array(walls, dtype=float), *place)):
            raise InkloopError(
                f"{name}: the robot does not fit at ({place[0]:g}, {place[1]:g}); "
                f"keep the goal and the starts {RADIUS} clear of walls and obstacles"
            )
    sensed = [group in layout.readings for group in READINGS[2:6]]
    sensed[0] |= bool(layout.obstacles)
    rays = np.radians([layout.view / 2, -layout.view / 2, 45, 90, -45, -90, 165, -165])
    data = np.zeros(WALLS)
    data[:SENSED] = *layout.goal, len(layout.readings), len(layout.starts), WALLS + len(walls)
    data[SENSED:CHOSEN] = *sensed, *np.column_stack([np.cos(rays), np.sin(rays)]).ravel()
    for i, reading in enumerate(layout.readings):
        data[CHOSEN + i] = RESERVED + READINGS.index(reading)
    starts = [(x, y, math.radians(heading)) for x, y, heading in layout.starts]
    return Plant(
        name=name,
        inputs=tuple(_signal(reading, layout) for reading in layout.readings),
        outputs=tuple(
            Signal(name=f"{side}_motor", low=-MAX_POWER, high=MAX_POWER)
            for side in ("left", "right")
        ),
        reset=Kernel(_reset),
        step=Kernel(_step, np.concatenate([data, walls, np.ravel(starts)]), WORTH + 1),
        horizon=round(HORIZON * max(layout.arena / ARENA, 1)),
        task="reach",
        start_size=3,
    )


def _near(layout: Layout, x: float, y: float) -> bool:
    """Whether the robot there would overlap the bounding box of some obstacle."""
    return any(
        np.all(np.min(corners, 0) - RADIUS <= (x, y))
        and np.all(np.max(corners, 0) + RADIUS >= (x, y))
        for corners in layout.obstacles
    )


def _signal(reading: str, layout: Layout) -> Signal:
    if reading in ("bearing", "heading"):
        return Signal(name=reading, unit="rad", low=-math.pi, high=math.pi)
    if reading in ("x", "y"):
        return Signal(name=reading, low=-layout.arena, high=layout.arena)
    farthest = math.ceil(math.hypot(*(layout.arena + abs(along) for along in layout.goal)))
    return Signal(name=reading, low=0, high=farthest if reading == "distance" else 1)
