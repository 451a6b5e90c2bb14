"""The two ways a command fails, and the wording that they share."""

import math
from collections.abc import Iterable
from difflib import get_close_matches

from inkloop.base.text import one_line

LONGEST_NAME, MOST_CHOICES = 200, 32


class InkloopError(Exception):
    """Bad input, or a board or tool out of reach. The message gives cause, place and fix."""

    exit_status = 2


class CheckFailed(InkloopError):
    """The input was sound and the check ran, but the answer is no."""

    exit_status = 1


def unknown(kind: str, name: str, known: Iterable[str]) -> InkloopError:
    """The error for a name that is not among `known`, with the likeliest correction."""
    choices, name = list(known), name[:LONGEST_NAME]
    close = get_close_matches(name.lower(), choices, n=1)
    hint = f"did you mean {close[0]}? The choices are" if close else "choose from"
    listed = ", ".join(choice[:LONGEST_NAME] for choice in choices[:MOST_CHOICES])
    more = f" and {len(choices) - MOST_CHOICES:,} more" * (len(choices) > MOST_CHOICES)
    return InkloopError(one_line(f"unknown {kind} {name!r}; {hint} {listed}{more}"))


def check_range(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    """Refuse an option that was given and lies outside its range."""
    if value is not None and not low <= value <= high:
        allowed = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InkloopError(f"{name} is {value}; it must be {allowed}")
