"""Pictures over time: responses, and the learning curve."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from inkloop.base.arrays import Matrix, Vector
from inkloop.reports.canvas import BLUE, GREY, INK, ORANGE, Picture, legend, name_axes, some_of
from inkloop.reports.subject import Subject, episodes, failed
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.evaluation.response import SETTLED
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import Trace, trace

SHARES = (1.0, 0.65, 0.3, -0.3, -0.65, -1.0)
"""Of the nominal start."""
MOST_INPUTS, MOST_OUTPUTS, MOST_EPISODES, MOST_POINTS = 4, 2, 5, 600


@dataclass(frozen=True, eq=False)
class Episode:
    readings: Matrix
    actions: Matrix
    features: Matrix
    failed: bool


def response(subject: Subject) -> Picture | None:
    """Steps from the nominal start, or steps of the set points, or else plain episodes."""
    plant = subject.plant
    if plant is None or subject.run is None:
        return None
    name, caption, shown = _chosen(subject, plant, _episodes(plant, subject.run))
    set_points = {s.name: len(plant.inputs) + k for k, s in enumerate(plant.set_points)}
    read = {s.name: (s, [e.readings[:, i] for e in shown]) for i, s in enumerate(plant.inputs)}
    for i, signal in enumerate(subject.base.inputs):
        if signal.name in set_points and signal.name not in read:
            read[signal.name] = signal, [subject.feature_in_units(e.features, i) for e in shown]
    signals = [
        (s, values, shown[0].readings[:, set_points[s.name]] if s.name in set_points else None)
        for s, values in sorted(read.values(), key=lambda each: each[0].name not in set_points)
    ][:MOST_INPUTS]
    for o, signal in enumerate(plant.outputs[:MOST_OUTPUTS]):
        signals.append((signal, [e.actions[:, o] for e in shown], None))
    caption += some_of(len(signals), len(read) + len(plant.outputs), "signals")
    return Picture(name, caption, [partial(_over_time, plant, shown, *each) for each in signals])


def _episodes(plant: Plant, run: Trace) -> list[Episode]:
    parts = zip(
        episodes(run, run.readings),
        episodes(run, run.actions),
        episodes(run, run.watched),
        failed(plant, run.outcomes),
        strict=True,
    )
    return [Episode(*each) for each in parts]


def _chosen(
    subject: Subject, plant: Plant, watched: list[Episode]
) -> tuple[str, str, list[Episode]]:
    """A title, a caption and the episodes to draw, with a failure if any was watched."""
    failures = [episode for episode in watched if episode.failed]
    name = "Step responses"
    if plant.nominal_start:
        starts, watch = np.outer(SHARES, plant.nominal_start), len(subject.base.inputs)
        run = trace(plant, subject.reference.kernel, range(len(starts)), starts=starts, watch=watch)
        shown = _episodes(plant, run)
        caption = "The integer program from the nominal start (bold) and from others on both sides."
    elif plant.set_points:
        # Each episode has set points of its own, so only one is drawn.
        shown = (failures or watched)[:1]
        caption = "The integer program through one episode of changing set points."
    else:
        name, shown = "Episodes", watched[:MOST_EPISODES]
        caption = "The integer program from fresh starts; the first is in bold."
    if failures and not any(episode.failed for episode in shown):
        shown.append(failures[0])
    if count := sum(episode.failed for episode in shown):
        caption += f" {count} of the {len(shown)} shown failed (orange, with a cross at the end)."
        caption += f" Of {len(watched)} episodes from fresh starts, {len(failures)} failed."
    elif plant.task is not None:
        caption += " No episode failed."
    return name, caption, shown


def lively_steps(values: Vector) -> int:
    """The steps of a response that are worth watching: twice as many as it takes to settle."""
    moving = np.flatnonzero(np.abs(values) > SETTLED * abs(values[0]))
    return min(2 * int(moving.max(initial=0)) + 10, len(values))


def _over_time(
    plant: Plant,
    shown: list[Episode],
    signal: Signal,
    values: list[Vector],
    set_point: Vector | None,
    axes: Axes,
) -> None:
    end = max(
        lively_steps(e.readings[:, 0]) if plant.nominal_start and not e.failed else len(e.readings)
        for e in shown
    )

    def points(series: Vector) -> tuple[Vector, Vector]:
        last = min(len(series), end) - 1
        kept = np.append(np.arange(0, last, last // MOST_POINTS + 1), last)
        return np.asarray(kept * (plant.period or 1.0)), series[kept]

    held = "steps-post" if signal in plant.outputs else "default"
    failures = [number for number, episode in enumerate(shown) if episode.failed]
    for number in [*range(1, len(shown)), 0]:
        times, series = points(values[number])
        colour, width = (GREY, 0.7) if number else (BLUE, 1.6)
        (line,) = axes.plot(times, series, color=colour, lw=width, drawstyle=held)
        if number == 0 and set_point is not None:
            line.set_label("measured")
        if number in failures:
            line.set(color=ORANGE, linewidth=max(width, 1.1), zorder=3)
            name = "failed" if number == failures[0] else None
            axes.plot(times[-1], series[-1], "x", color=ORANGE, ms=7, mew=2, zorder=4, label=name)
    if set_point is not None:
        axes.plot(*points(set_point), "--", color=INK, lw=1.0, label="set point")
    if failures or set_point is not None:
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
        # The verdict on a described plant is on longer episodes than those of training.
        if origin.scores is not None and origin.scores.control is None:
            if origin.scores.linear_return_mean is not None:
                linear = origin.scores.linear_return_mean
                axes.axhline(linear, ls="--", color=ORANGE, lw=1.2, label="tuned linear")
            shipped = origin.scores.return_mean or 0.0
            axes.plot(origin.steps, shipped, "o", color=INK, ms=4, label="integer program")
        axes.set_xlim(left=0)
        name_axes(axes, "training (plant steps)", "mean return (per episode)")
        legend(axes)

    caption = (
        "The score of the controller that the learner would have kept, on its own starts. "
        "It can fall when the learner draws new ones."
    )
    return Picture("Learning curve", caption, [panel])
