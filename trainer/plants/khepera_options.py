"""The options of the Khepera plants, from Python values or from their typed form.

Typed, `:` joins the numbers of a point, `/` the items of a list and `;` the polygons:

    khepera:arena=10,goal=8:-8,obstacles=-1:-1/1:-1/0:2;3:3/4:3/4:4,readings=bearing/front
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import AfterValidator, Field, field_validator

from inkloop.base.records import Many, Record, parse_options

Reading: TypeAlias = Literal[
    "bearing", "distance", "front", "left", "right", "rear", "x", "y", "heading"
]
Coordinate: TypeAlias = Annotated[float, Field(ge=-10_000, le=10_000)]
Point: TypeAlias = tuple[Coordinate, Coordinate]
READINGS: tuple[str, ...] = get_args(Reading)
ARENA, GOAL, SQUARE = 7.0, 5.0, 1.5
"""The default half-width; the goal's place and the central square grow in step with it."""
SEPARATORS = {"obstacles": ";/:", "starts": "/:", "readings": "/", "goal": ":"}


def _anticlockwise(corners: tuple[Point, ...]) -> tuple[Point, ...]:
    pairs = zip(corners, [*corners[1:], corners[0]], strict=True)
    area = sum(x * next_y - y * next_x for (x, y), (next_x, next_y) in pairs)
    if not area:
        raise ValueError("this polygon has no area; give its corners in order, as X:Y/X:Y/X:Y")
    return corners if area > 0 else corners[::-1]


Polygon: TypeAlias = Annotated[
    Many[Point], Field(min_length=3, max_length=64), AfterValidator(_anticlockwise)
]


class Layout(Record):
    """The arena, and what the robot senses of it. Angles are in degrees here."""

    arena: float = Field(default=ARENA, ge=2, le=1000)
    """Half the width of the square."""
    goal: Point = (GOAL, GOAL)
    obstacles: Many[Polygon] = Field(default=(), max_length=64)
    view: float = Field(default=30, ge=0, le=180)
    """The angle between the two front sensors."""
    readings: Many[Reading] = Field(default=("bearing", "distance"), min_length=1)
    starts: Many[tuple[Coordinate, Coordinate, Coordinate]] = Field(default=(), max_length=256)
    """The only (x, y, heading) that episodes start from; if none, anywhere."""

    @field_validator("readings")
    @classmethod
    def _distinct(cls, readings: tuple[Reading, ...]) -> tuple[Reading, ...]:
        if len(set(readings)) < len(readings):
            raise ValueError("name each reading once")
        return readings


def read_layout(
    name: str, options: Mapping[str, object], *, central_obstacle: bool
) -> tuple[str, Layout]:
    """The layout with its defaults filled in, and a plant name that makes it again."""
    kind = name.partition(":")[0]
    split = {key: _split(value, SEPARATORS.get(key, "")) for key, value in options.items()}
    given = parse_options(Layout, split, kind)
    goal, side = GOAL * given.arena / ARENA, SQUARE * given.arena / ARENA
    defaults: dict[str, object] = {"goal": (goal, goal)}
    if central_obstacle:
        defaults["obstacles"] = [[(-side, -side), (side, -side), (side, side), (-side, side)]]
    if central_obstacle or given.obstacles:
        defaults["readings"] = ("bearing", "front", "left", "right")
    typed = ",".join(
        f"{key}={_join(getattr(given, key), SEPARATORS.get(key, ''))}" for key in split
    )
    return f"{kind}:{typed}" if typed else kind, parse_options(Layout, defaults | split, kind)


def _split(value: object, separators: str) -> object:
    if not (separators and isinstance(value, str)):
        return value.strip() if isinstance(value, str) else value
    return [_split(part, separators[1:]) for part in value.split(separators[0]) if part.strip()]


def _join(value: Any, separators: str) -> str:
    if not separators:
        return str(value).removesuffix(".0")
    return separators[0].join(_join(part, separators[1:]) for part in value)
