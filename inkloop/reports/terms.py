"""What an output is made of, in words: gains for what is straight, and corners for a path."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.base.text import one_line
from inkloop.reports.figures import (
    DIGITS,
    NEGLIGIBLE,
    datum,
    figure,
    full,
    output_figure,
    output_text,
    unit,
)
from inkloop.trainer.controller.signals import Signal

COLLINEAR = 1e-5
"""A knot this near the line between its neighbours, as a share of the path's rise, is no corner."""


@dataclass(frozen=True)
class Gain:
    """The term `gain` × (input - `origin`)."""

    input: Signal
    gain: float
    origin: float

    @property
    def ends(self) -> tuple[float, float]:
        """Its least and its greatest value."""
        low, high = (self.gain * (x - self.origin) for x in (self.input.low, self.input.high))
        return min(low, high), max(low, high)


@dataclass(frozen=True)
class Line:
    output: Signal
    constant: float
    gains: tuple[Gain, ...]


def line_of(output: Signal, level: float, slopes: Mapping[Signal, float]) -> Line:
    """`level` is the output when every input is at its datum. Gains that do nothing are dropped."""
    gains = [
        Gain(signal, slope, datum(signal))
        for signal, slope in slopes.items()
        if abs(slope) * signal.half_width > NEGLIGIBLE * output.half_width
    ]
    least, most = (level + sum(gain.ends[end] for gain in gains) for end in (0, 1))
    if least >= output.high or most <= output.low:
        return Line(output, level, ())
    if gains and abs(level - output.centre) > (1 + NEGLIGIBLE) * output.half_width:
        # A constant beyond a limit says little. Where the steepest term cancels it says more.
        steepest = max(gains, key=lambda gain: np.ptp(gain.ends))
        origin = steepest.origin + (datum(output) - level) / steepest.gain
        gains[gains.index(steepest)], level = replace(steepest, origin=origin), datum(output)
    return Line(output, level, tuple(gains))


def line_terms(line: Line) -> list[str]:
    """One for each gain, with its sign. The first also holds the constant."""
    output = line.output
    if not line.gains:
        return [output_text(output, line.constant)]
    first, *rest = (f"{'+-'[g.gain < 0]} {_gain_text(output, g)}" for g in line.gains)
    if (constant := output_figure(output, line.constant)) != "0":
        return [f"{constant}{unit(output)} {first}", *rest]
    return [first[0].strip("+") + first[2:], *rest]


def _gain_text(output: Signal, term: Gain) -> str:
    signal, size = term.input, abs(term.gain)
    name = one_line(signal.name)
    if (origin := figure(abs(term.origin), signal.half_width, DIGITS + 2)) != "0":
        name = f"({name} {'-+'[term.origin < 0]} {origin})"
    units = unit(output) + (f" per{unit(signal)}" if signal.unit else "")
    return f"{figure(size, size, DIGITS)}{units * (signal.unit != output.unit)} × {name}"


def places(over: Signal, knots: Vector) -> Vector:
    return np.linspace(over.low, over.high, len(knots))


def slope_of(over: Signal, output: Signal, knots: Vector) -> float | None:
    """None unless the path is straight."""
    bend = np.abs(knots - np.linspace(knots[0], knots[-1], len(knots))).max()
    if bend > NEGLIGIBLE * output.half_width:
        return None
    return float(knots[-1] - knots[0]) / (over.high - over.low)


def path_text(over: Signal, output: Signal, knots: Vector) -> str:
    """Its corners, among them the places where it meets a limit."""
    x = places(over, knots)
    crossings = [
        x[k] + (x[k + 1] - x[k]) * (limit - knots[k]) / (knots[k + 1] - knots[k])
        for limit in (output.low, output.high)
        for k in np.flatnonzero((knots[:-1] - limit) * (knots[1:] - limit) < 0)
    ]
    every = np.union1d(x, crossings)
    limited = np.interp(every, x, knots).clip(output.low, output.high)

    def said(y: float) -> str:
        return full(output, y) or output_figure(output, y)

    return "a path " + _curve(over, every, limited, output.half_width, said, unit(output))


def trust_text(over: Signal, trust: Vector) -> str:
    return "trust " + _curve(over, places(over, trust), trust, 0.1, "{:.4g}".format)


def _curve(
    over: Signal, x: Vector, y: Vector, rise: float, said: Callable[[float], str], units: str = ""
) -> str:
    """Places get three digits of the shortest distance in which y changes by `rise`.

    Only the first place and the first value carry their units, which keeps most paths to a line.
    """
    corners, slack = [0], COLLINEAR * np.ptp(y)
    for k in range(1, len(x) - 1):
        last = corners[-1]
        share = (x[k] - x[last]) / (x[k + 1] - x[last])
        if abs(y[last] + share * (y[k + 1] - y[last]) - y[k]) > slack:
            corners.append(k)
    corners.append(len(x) - 1)
    steepest = np.abs(np.diff(y[corners]) / np.diff(x[corners])).max()
    scale = rise / max(steepest, rise / over.half_width)
    phrases, place_units = [], unit(over)
    for value, run in groupby(corners, key=lambda k: said(float(y[k]))):
        level = list(run)
        start, stop = (figure(x[k], scale, 3) for k in (level[0], level[-1]))
        stop, place_units = stop + place_units, ""
        if not value.startswith("full"):
            value, units = value + units, ""
        where = {
            (True, True): "throughout",
            (True, False): f"until {stop}",
            (False, True): f"from {start}",
            (False, False): f"from {start} to {stop}",
        }[level[0] == 0, level[-1] == len(x) - 1]
        phrases.append(f"{value} at {stop}" if len(level) == 1 else f"{value} {where}")
    return f"over {one_line(over.name)}: {', '.join(phrases)}"
