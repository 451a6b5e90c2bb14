"""Models of the guard's benchmark rigs, each trained once in a process."""

from functools import cache
from pathlib import Path

import inkloop

ROOT = Path(__file__).parents[2]


def rig_path(name):
    own = ROOT / "bench/guard_rigs" / f"{name}.toml"
    return own if own.exists() else ROOT / "examples" / own.name


@cache
def guarded_model(name):
    return inkloop.train(rig_path(name), steps=4_000_000, workers=1).model
