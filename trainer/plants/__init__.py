"""Finding a plant by name."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from inkloop.base.errors import unknown
from inkloop.base.options import split_pairs

if TYPE_CHECKING:
    from inkloop.trainer.plants.plant import Plant

BUILT_IN = {
    "pendulum": "pendulum:pendulum",
    "ball-beam": "ball_beam:ball_beam",
    "balancer": "balancer:balancer",
    "khepera": "khepera:khepera",
    "khepera-obstacle": "khepera:khepera_obstacle",
    "mountain-car": "mountain_car:mountain_car",
    "cart-centering": "cart_centering:cart_centering",
}
"""Each names a function in this package that takes the plant's full name and its options."""


def open_plant(name: str) -> "Plant":
    """The plant called `NAME`, `NAME:OPTION=VALUE,...`, `gym:ID` or `FILE.toml`."""
    if is_description(name):
        from inkloop.trainer.rigs.opening import open_rig

        return open_rig(name)
    kind, _, rest = name.partition(":")
    if kind == "gym":
        from inkloop.trainer.plants.gym import gym_plant

        return gym_plant(rest)
    if kind not in BUILT_IN:
        raise unknown("plant", name, [*BUILT_IN, "gym:ID", "FILE.toml"])
    options = split_pairs(rest.split(",")) if rest else {}
    plant: Plant = resolve_name(f"{__name__}.{BUILT_IN[kind]}")(name, options)
    return plant


def is_description(name: str) -> bool:
    return name.lower().endswith(".toml")


def runs_user_code(name: str) -> bool:
    """Whether opening this plant runs Python that its name, or its file, chooses."""
    if is_description(name):
        from inkloop.trainer.rigs.toml import read_rig

        rig = read_rig(name)
        return bool(rig.goal.cost or (rig.dynamics and rig.dynamics.function))
    kind, _, rest = name.partition(":")
    return kind not in BUILT_IN and (kind != "gym" or ":" in rest)
