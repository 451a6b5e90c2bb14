"""Numbers as the rules show them: rounded to suit their signal, and "full" at a limit."""

import math

from inkloop.base.text import one_line
from inkloop.trainer.controller.signals import Signal

DIGITS = 4
"""Significant digits of a gain, and of an output's half-width. Inputs get one more, as a set or a
path can be steep."""
NEGLIGIBLE = 0.5 * 10 ** (1 - DIGITS)
"""The most that those digits hide, as a share of an output's half-width."""


def figure(value: float, scale: float, digits: int) -> str:
    """As many decimals as give `scale` that many significant digits, less trailing zeros."""
    return f"{round(float(value), digits - 1 - math.floor(math.log10(scale))) + 0.0:.12g}"


def input_figure(signal: Signal, value: float) -> str:
    return figure(value, signal.half_width, DIGITS + 1)


def output_figure(signal: Signal, value: float) -> str:
    return figure(value, signal.half_width, DIGITS)


def full(output: Signal, value: float) -> str | None:
    """What a value is called if it is at or beyond a limit."""
    if abs(value - output.centre) < (1 - NEGLIGIBLE) * output.half_width:
        return None
    return "full high" if value > output.centre else "full low"


def output_text(output: Signal, value: float) -> str:
    return full(output, value) or output_figure(output, value) + unit(output)


def unit(signal: Signal) -> str:
    return f" {one_line(signal.unit)}" if signal.unit else ""


def range_text(signal: Signal) -> str:
    kind = "the whole numbers " if signal.discrete else ""
    return f"{kind}from {signal.low:.10g} to {signal.high:.10g}{unit(signal)}"


def pair_text(first: str, word: str, second: str) -> str:
    return f"±{second}" if first == f"-{second}" else f"{first} {word} {second}"


def datum(signal: Signal) -> float:
    """What a signal is measured from: zero, or the middle of a range that does not hold zero."""
    return 0.0 if signal.low <= 0 <= signal.high else signal.centre


def as_term(output: Signal) -> Signal:
    """The range of one term of a sum. It may be negative where the output cannot, and it is full
    when it is as large as the output's largest drive."""
    reach = max(output.high - datum(output), datum(output) - output.low)
    return output.model_copy(update={"low": -reach, "high": reach})
