"""Pictures over time: responses, and the learning curve."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from inkloop.base.arrays import Matrix, Vector
from inkloop.reports.canvas import BLUE, GREY, INK, ORANGE, Picture, legend, name_axes, some_of
from inkloop.reports.subject import Subject, episodes
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.evaluation.response import SETTLED
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import Trace, trace

SHARES = (1.0, 0.65, 0.3, -0.3, -0.65, -1.0)
"""Of the nominal start."""
MOST_INPUTS, MOST_OUTPUTS, MOST_EPISODES, MOST_POINTS = 4, 2, 5, 600


def response(subject: Subject) -> Picture | None:
    """Steps from the nominal start, or steps of the set points, or else plain episodes."""
    plant, run = subject.plant, subject.run
    if plant is None or run is None:
        return None
    name, caption = "Episodes", "The integer program from fresh starts; the first is in bold."
    count = MOST_EPISODES
    if plant.nominal_start:
        starts, count = np.outer(SHARES, plant.nominal_start), len(SHARES)
        run = trace(plant, subject.reference.kernel, range(count), starts=starts)
        name = "Step responses"
        caption = "The integer program from the nominal start (bold) and from others on both sides."
    elif plant.set_points:
        name, count = "Step responses", 1
        caption = "The integer program through one episode of changing set points."
    set_points = {s.name: len(plant.inputs) + k for k, s in enumerate(plant.set_points)}
    read = {s.name: (s, run.readings[:, i]) for i, s in enumerate(plant.inputs)}
    for i, signal in enumerate(subject.base.inputs):
        if signal.name in set_points and signal.name not in read and run.watched.size:
            read[signal.name] = signal, subject.feature_in_units(run.watched, i)
    shown = [
        (
            signal,
            values,
            run.readings[:, set_points[signal.name]] if signal.name in set_points else None,
        )
        for signal, values in sorted(read.values(), key=lambda each: each[0].name not in set_points)
    ][:MOST_INPUTS]
    shown += [(s, run.actions[:, o], None) for o, s in enumerate(plant.outputs[:MOST_OUTPUTS])]
    caption += some_of(len(shown), len(read) + len(plant.outputs), "signals")
    return Picture(name, caption, [partial(_over_time, plant, run, count, *each) for each in shown])


def lively_steps(values: Vector) -> int:
    """The steps of a response that are worth watching: twice as many as it takes to settle."""
    moving = np.flatnonzero(np.abs(values) > SETTLED * abs(values[0]))
    return min(2 * int(moving.max(initial=0)) + 10, len(values))


def _over_time(
    plant: Plant,
    run: Trace,
    count: int,
    signal: Signal,
    values: Vector,
    set_point: Vector | None,
    axes: Axes,
) -> None:
    end = max(map(lively_steps, episodes(run, run.readings[:, 0]))) if plant.nominal_start else None

    def points(series: Matrix) -> tuple[Vector, Matrix]:
        kept = np.arange(len(series[:end]))[:: len(series) // MOST_POINTS + 1]
        return np.asarray(kept * (plant.period or 1.0)), series[kept]

    first, *others = episodes(run, values)[:count]
    held = "steps-post" if signal in plant.outputs else "default"
    for series in others:
        axes.plot(*points(series), color=GREY, lw=0.7, drawstyle=held)
    axes.plot(*points(first), color=BLUE, lw=1.6, drawstyle=held, label="measured")
    if set_point is not None:
        axes.plot(
            *points(episodes(run, set_point)[0]), "--", color=ORANGE, lw=1.2, label="set point"
        )
        legend(axes)
    name_axes(axes, "time (s)" if plant.period else "time (steps)", signal)


def learning_curve(subject: Subject) -> Picture | None:
    origin = subject.model.origin
    if not origin.curve:
        return None

    def panel(axes: Axes) -> None:
        kept = origin.curve[:: len(origin.curve) // MOST_POINTS + 1]
        steps, scores = np.array([*kept, (origin.steps, origin.curve[-1][1])]).T
        axes.step(steps, scores, where="post", color=BLUE, lw=1.6, label="best so far")
        if origin.scores is not None:
            if origin.scores.linear_return_mean is not None:
                linear = origin.scores.linear_return_mean
                axes.axhline(linear, ls="--", color=ORANGE, lw=1.2, label="tuned linear")
            shipped = origin.scores.return_mean
            axes.plot(origin.steps, shipped, "o", color=INK, ms=4, label="integer program")
        axes.set_xlim(left=0)
        name_axes(axes, "training (plant steps)", "mean return (per episode)")
        legend(axes)

    caption = (
        "The score of the controller that the learner would have kept, on its own starts. "
        "It can fall when the learner draws new ones."
    )
    return Picture("Learning curve", caption, [panel])
