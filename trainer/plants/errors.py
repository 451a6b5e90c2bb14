"""Saying how and where a plant broke: it raised, returned NaN, or diverged."""

import sysconfig
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.base.errors import InkloopError
from inkloop.base.text import one_line
from inkloop.trainer.kernel import RUNAWAY
from inkloop.trainer.plants.plant import Plant


class PlantError(InkloopError):
    """The plant could not take a step."""


def plant_error(
    plant: Plant, raised: Sequence[BaseException], state: Vector, row: Vector, step: int
) -> BaseException:
    """What to raise when the plant's `step`, counted from 1, or its reset, step 0, went wrong.

    `row` is the readings and the actions before it, and then the readings and reward after it.
    """
    error = raised[0] if raised else None
    if isinstance(error, InkloopError | KeyboardInterrupt):
        return error
    readings = [s.name for s in plant.inputs] + [f"{s.name}_set_point" for s in plant.set_points]
    actions = [s.name for s in plant.outputs]
    if error is not None:
        cause = f"raised {exception_text(error)}"
    elif plant.post_mortem is not None:
        cause = plant.post_mortem(state, step > 0)
    else:
        cause = what_diverged([*readings, "reward"], row[len(readings) + len(actions) :])
    episode = f"the episode with seed {state[0]:.0f}"
    if step:
        seen, done = named(readings, row), named(actions, row[len(readings) :])
        before = f"readings {seen} and actions {done}"
        place = f"step {step} of {episode}, from {before}; fix the plant there or end its episode"
    else:
        place = f"the reset of {episode}; fix the plant there"
    found = PlantError(one_line(f"{plant.name} {cause}, in {place}"))
    found.__cause__ = error
    return found


def what_diverged(names: Sequence[str], values: Vector) -> str:
    """The first of these values that is NaN or has run away."""
    wrong = int(np.argmin(np.abs(values) < RUNAWAY))
    verb = "returned" if np.isnan(values[wrong]) else "diverged to"
    return f"{verb} {names[wrong]}={values[wrong]:.6g}"


def named(names: Iterable[str], values: Iterable[float]) -> str:
    return ", ".join(f"{name}={value:.6g}" for name, value in zip(names, values, strict=False))


def exception_text(error: BaseException) -> str:
    """Its kind and its text, and the innermost line of the user's own code, else of a library."""
    ours = Path(__file__).parents[1]
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", str(ours)))
    ]
    installed = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
    frames = [frame for frame in frames if not frame.filename.startswith(installed)] or frames
    where = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    text = " ".join(str(error).split())[:160]
    return type(error).__name__ + (f" ({text})" if text else "") + where
