"""How long jobs tell their caller where they are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Status:
    """What is being done, the share finished if known, and the best score so far."""

    stage: str
    done: float | None = None
    best: float | None = None


Progress: TypeAlias = Callable[[Status], None]


def quiet(status: Status) -> None:
    """Ignore progress."""
