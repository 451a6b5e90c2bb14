"""An animation of a plant from one start: under the integer program, and beside that left alone,
or for a swing-up under the tuned linear controller."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from inkloop.base.seeds import EVAL_SEED
from inkloop.reports.behaviour import lively_steps
from inkloop.reports.canvas import INK
from inkloop.reports.scenes import SCENES, Scene, swing_up
from inkloop.reports.subject import Subject
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import idle_controller
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.kernel import FAILED, SUCCEEDED
from inkloop.trainer.learners.baselines import tuned_pid
from inkloop.trainer.rigs.plant import STRETCHES
from inkloop.trainer.rigs.swing_up import SwingProblem
from inkloop.trainer.rollout import Trace, trace

SIDE, HEAD, FOOT, FINE = 220, 26, 22, 2
"""Pixels. Frames are drawn FINE times larger and then reduced, which smooths their edges."""
FRAMES, FRAME_MS, PAUSE_MS = 40, 80, 1200
ENDINGS = {FAILED: "failed", SUCCEEDED: "arrived"}


def film(subject: Subject) -> bytes | None:
    """A looping GIF, or None for a plant that has no scene."""
    plant, model = subject.plant, subject.model
    problem = plant.problem if plant else None
    if plant and isinstance(problem, SwingProblem):
        scene, names = swing_up(plant, problem), ("linear control", "learned")
        other = tuned_pid(problem)[0].controller(Planes)
        plant = problem.judged(other.chain.every)
        horizon: int | None = plant.horizon // STRETCHES // 2
    elif plant and (staged := SCENES.get(plant.name.partition(":")[0])):
        scene, names = staged(plant), ("before learning", "after learning")
        other, plant, horizon = idle_controller(model.chain, model.structure), scene.plant, None
    else:
        return None
    starts = np.array([plant.nominal_start]) if plant.nominal_start else None
    before, after = (
        trace(each, kernel, [EVAL_SEED], starts=starts, horizon=horizon)
        for each, kernel in (
            (plant, control_kernel(other)),
            (scene.plant, subject.reference.kernel),
        )
    )
    last = len(after.readings) if starts is None else lively_steps(after.readings[:, 0])
    if before.outcomes.status[0] == FAILED:
        last = max(last, len(before.readings))
    font = ImageFont.load_default(13 * FINE)
    frames = []
    for step in np.unique(
        np.linspace(0, last, FRAMES * (2 if horizon else 1)).round().astype(int)
    ).tolist():
        image = Image.new("RGB", (2 * SIDE * FINE, (HEAD + SIDE + FOOT) * FINE), "white")
        pen = ImageDraw.Draw(image)
        for place, (name, run) in enumerate(zip(names, (before, after), strict=True)):
            ending = ENDINGS.get(run.outcomes.status[0]) if step >= len(run.readings) else None
            middle = (place + 0.5) * SIDE * FINE
            heading = name + (f": {ending}" if ending else "")
            pen.text((middle, HEAD * FINE / 2), heading, INK, font, "mm")
            _paint(pen, middle, scene, run, step)
        clock = f"{step * plant.period:.2f} s" if plant.period else f"step {step}"
        foot = image.height - FOOT * FINE / 2
        pen.text((10 * FINE, foot), clock, INK, font, "lm")
        pen.text((image.width - 10 * FINE, foot), scene.note, "#666666", font, "rm")
        frames.append(image.reduce(FINE))
    palette = frames[len(frames) // 8].quantize(64, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    times = [PAUSE_MS // 2, *[FRAME_MS // (2 if horizon else 1)] * (len(rest) - 1), PAUSE_MS]
    file = io.BytesIO()
    first.save(
        file, "GIF", save_all=True, append_images=rest, duration=times, loop=0, optimize=False
    )
    return file.getvalue()


def _paint(pen: ImageDraw.ImageDraw, middle: float, scene: Scene, run: Trace, step: int) -> None:
    past = np.vstack([run.readings[:1], run.next_readings[:step]])
    output, scale = scene.plant.outputs[0], SIDE * FINE / 2
    push = (run.actions[min(step, len(run.actions) - 1), 0] - output.centre) / output.half_width
    for shape in scene.draw(past, float(push)):
        points = (shape.points * [scale, -scale] + [middle, HEAD * FINE + scale]).ravel().tolist()
        if shape.width:
            pen.line(points, shape.colour, round(shape.width * scale))
        else:
            pen.polygon(points, shape.colour)
