"""An animation of a built-in plant from one start: left alone, and under the integer program."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from inkloop.base.seeds import EVAL_SEED
from inkloop.reports.behaviour import lively_steps
from inkloop.reports.canvas import INK
from inkloop.reports.scenes import SCENES, Scene
from inkloop.reports.subject import Subject
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import idle_controller
from inkloop.trainer.kernel import FAILED, SUCCEEDED
from inkloop.trainer.rollout import Trace, trace

SIDE, HEAD, FOOT, FINE = 220, 26, 22, 2
"""Pixels. Frames are drawn FINE times larger and then reduced, which smooths their edges."""
FRAMES, FRAME_MS, PAUSE_MS = 40, 80, 1200
ENDINGS = {FAILED: "failed", SUCCEEDED: "arrived"}


def film(subject: Subject) -> bytes | None:
    """A looping GIF, or None for a plant that has no scene."""
    plant, model = subject.plant, subject.model
    staged = plant and SCENES.get(plant.name.partition(":")[0])
    if plant is None or not staged:
        return None
    scene = staged(plant)
    starts = np.array([plant.nominal_start]) if plant.nominal_start else None
    idle = control_kernel(idle_controller(model.chain, model.structure))
    before, after = (
        trace(scene.plant, kernel, [EVAL_SEED], starts=starts)
        for kernel in (idle, subject.reference.kernel)
    )
    last = len(after.readings) if starts is None else lively_steps(after.readings[:, 0])
    if before.outcomes.status[0] == FAILED:
        last = max(last, len(before.readings))
    font = ImageFont.load_default(13 * FINE)
    frames = []
    for step in np.unique(np.linspace(0, last, FRAMES).round().astype(int)).tolist():
        image = Image.new("RGB", (2 * SIDE * FINE, (HEAD + SIDE + FOOT) * FINE), "white")
        pen = ImageDraw.Draw(image)
        for place, (name, run) in enumerate({"before": before, "after": after}.items()):
            ending = ENDINGS.get(run.outcomes.status[0]) if step >= len(run.readings) else None
            middle = (place + 0.5) * SIDE * FINE
            heading = f"{name} learning" + (f": {ending}" if ending else "")
            pen.text((middle, HEAD * FINE / 2), heading, INK, font, "mm")
            _paint(pen, middle, scene, run, step)
        clock = f"{step * plant.period:.2f} s" if plant.period else f"step {step}"
        foot = image.height - FOOT * FINE / 2
        pen.text((10 * FINE, foot), clock, INK, font, "lm")
        pen.text((image.width - 10 * FINE, foot), scene.note, "#666666", font, "rm")
        frames.append(image.reduce(FINE))
    palette = frames[len(frames) // 8].quantize(64, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    times = [PAUSE_MS // 2, *[FRAME_MS] * (len(rest) - 1), PAUSE_MS]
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
