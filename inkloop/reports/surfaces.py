"""Pictures over the policy's inputs: the control surface, and the integer program's error."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.ticker import MaxNLocator

from inkloop.base.arrays import Matrix, Vector
from inkloop.reports.canvas import (
    BLUE,
    DIVERGING,
    INK,
    ORANGE,
    Panel,
    Picture,
    amount,
    colour_bar,
    label,
    legend,
    name_axes,
    name_axis,
    short,
    some_of,
)
from inkloop.reports.subject import Subject
from inkloop.trainer.controller.regression import evaluate
from inkloop.trainer.controller.signals import Signal

SIDE, MESH, LINE, MOST_SLICES, ERROR_POINTS = 81, 25, 401, 6, 2000
BUSY = 1000
"""A policy that uses more values than this at one point is sampled more coarsely."""


def surface(subject: Subject) -> Picture:
    inputs, outputs = subject.base.inputs, range(len(subject.model.chain.outputs))
    slices = [(pair, output) for pair in subject.pairs for output in outputs]
    most = MOST_SLICES * subject.room
    panels: list[Panel] = [partial(_slice, subject, *each) for each in slices[:most]]
    caption = "What the integer program's policy gives."
    if subject.run is not None:
        caption += " Dots are states that it visited."
    if len(inputs) == 2 and len(subject.base.outputs) == 1:
        panels.append(partial(_relief, subject))
    if len(inputs) > 2:
        held = subject.typical[None]
        values = ", ".join(
            f"{s.name} = {amount(s, subject.feature_in_units(held, i)[0])}"
            for i, s in enumerate(inputs)
        )
        caption += f" A slice holds its other inputs at {values}. Flat slices are left out."
    return Picture("Control surface", caption + some_of(most, len(slices), "slices"), panels)


def heat_map(axes: Axes, x: Signal, y: Signal, values: Matrix, **colours: Any) -> Any:
    """`values` has a row for each y, and its outer samples lie on the ends of the ranges."""
    dx, dy = x.half_width / (values.shape[1] - 1), y.half_width / (values.shape[0] - 1)
    extent = x.low - dx, x.high + dx, y.low - dy, y.high + dy
    image = axes.imshow(
        values, origin="lower", extent=extent, aspect="auto", interpolation="none", **colours
    )
    axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
    name_axes(axes, x, y)
    return image


def _side(subject: Subject) -> int:
    return SIDE if subject.model.structure.active <= BUSY else MESH


def _slice(subject: Subject, pair: tuple[int, ...], output: int, axes: Axes) -> None:
    signal, inputs = subject.model.chain.outputs[output], [subject.base.inputs[i] for i in pair]
    dots = [subject.feature_in_units(subject.visited, i) for i in pair]
    if len(pair) == 1:
        rows = subject.grid(pair, LINE)
        axes.plot(subject.feature_in_units(rows, 0), subject.output_in_units(rows, output), c=BLUE)
        dots.append(subject.output_in_units(subject.visited, output))
        name_axes(axes, inputs[0], signal)
    else:
        side = _side(subject)
        values = subject.output_in_units(subject.grid(pair, side), output).reshape(side, side)
        image = heat_map(axes, inputs[0], inputs[1], values, **_colours(subject, signal))
        colour_bar(axes, image, signal)
    axes.plot(*dots, "o", ms=2.6, color="white", mec=INK, mew=0.5)


def _colours(subject: Subject, output: Signal) -> dict[str, Any]:
    """Levels that have no order get unrelated colours, not a scale."""
    if output.name not in subject.model.chain.scored:
        return {"cmap": DIVERGING, "norm": Normalize(output.low, output.high)}
    palette = colormaps["tab10" if output.levels <= 10 else "tab20"]
    return {
        "cmap": ListedColormap(palette(np.arange(output.levels))),
        "norm": Normalize(output.low - 0.5, output.high + 0.5),
    }


def _relief(subject: Subject, flat: Axes) -> None:
    """The same surface in three dimensions, in place of the axes that it is given."""
    left, bottom, width, height = flat.get_position().bounds
    box = left - 0.2 * width, bottom - 0.07 * height, 1.15 * width, 1.27 * height
    axes: Any = flat.figure.add_axes(box, projection="3d")
    flat.remove()
    rows, signal = subject.grid((0, 1), MESH), subject.base.outputs[0]
    columns = *(subject.feature_in_units(rows, i) for i in (0, 1)), subject.output_in_units(rows, 0)
    axes.plot_surface(
        *(column.reshape(MESH, MESH) for column in columns),
        cmap=DIVERGING,
        norm=Normalize(signal.low, signal.high),
        edgecolor="#00000050",
        linewidth=0.2,
    )
    axes.view_init(28, -128)
    signals = *subject.base.inputs, signal
    for axis, each in zip((axes.xaxis, axes.yaxis, axes.zaxis), signals, strict=True):
        name_axis(axis, label(each, 22))
        # Ticks at the ends of two axes would meet in a corner.
        ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(each.low, each.high)
        inner = [tick for tick in ticks if abs(tick - each.centre) < 0.89 * each.half_width]
        axis.set_ticks(inner if len(short(inner[0], 8)) < 6 else inner[::2])
    axes.tick_params(pad=0)


def errors(subject: Subject, features: Matrix) -> Vector:
    """The integer program's action less the float policy's, in percent of the span, for
    whichever output is furthest off."""
    gaps = 50 * (subject.actions(features) - evaluate(subject.model.controller.policy, features))
    return np.asarray(gaps[np.arange(len(gaps)), np.abs(gaps).argmax(axis=1)])


def error(subject: Subject) -> Picture:
    shape = ERROR_POINTS, len(subject.base.inputs)
    samples = {"anywhere": errors(subject, np.random.default_rng(0).uniform(-1, 1, shape))}
    if subject.run is not None:
        samples["where visited"] = errors(subject, subject.visited)
    pair, name = subject.pairs[0], "error (% of span)"
    inputs = [subject.base.inputs[i] for i in pair]

    def where(axes: Axes) -> None:
        side = LINE if len(pair) == 1 else _side(subject)
        rows = subject.grid(pair, side)
        gaps = errors(subject, rows)
        if len(pair) == 1:
            axes.plot(subject.feature_in_units(rows, 0), gaps, color=BLUE, lw=1)
            name_axes(axes, inputs[0], name)
            return
        most = max(np.abs(gaps).max(), 0.001)
        colours = {"cmap": "PuOr_r", "norm": Normalize(-most, most)}
        image = heat_map(axes, inputs[0], inputs[1], gaps.reshape(side, side), **colours)
        colour_bar(axes, image, name)

    def how_often(axes: Axes) -> None:
        shares = np.linspace(0, 100, 201)
        for (place, gaps), colour, dash in zip(
            samples.items(), (BLUE, ORANGE), ("-", "--"), strict=False
        ):
            axes.plot(np.percentile(np.abs(gaps), shares), shares, dash, color=colour, label=place)
        name_axes(axes, f"size of {name}", "states within it (%)")
        legend(axes)

    figures = "; ".join(
        f"{place}, {np.sqrt(np.mean(gaps**2)):.2g}% RMS and {np.abs(gaps).max():.2g}% at worst "
        f"in {len(gaps):,} states"
        for place, gaps in samples.items()
    )
    caption = (
        "The integer program less the float policy that was learned, before rounding to counts "
        f"or levels: {figures}."
    )
    return Picture("Error of the integer program", caption, [where, how_often])
