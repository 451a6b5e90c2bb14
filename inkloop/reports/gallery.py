"""Which pictures there are. A new policy family registers its own here."""

from collections.abc import Callable
from typing import TypeAlias

from inkloop.reports import arena, behaviour, ids, politree, surfaces
from inkloop.reports.canvas import Picture
from inkloop.reports.subject import Subject

Painter: TypeAlias = Callable[[Subject], Picture | None]
"""Gives None if the subject holds nothing for this picture."""

COMMON: dict[str, Painter] = {
    "response": behaviour.response,
    "paths": arena.paths,
    "surface": surfaces.surface,
    "learning-curve": behaviour.learning_curve,
    "error": surfaces.error,
}
OF_FAMILY: dict[str, dict[str, Painter]] = {
    "ids": {"planes": ids.planes, "critic": ids.critic, "rewards": ids.rewards},
    "politree": {"partition": politree.partition, "tree": politree.tree},
}
NEEDS = {
    "response": "a plant; name one with --plant",
    "paths": "a Khepera plant",
    "learning-curve": "a model that was scored as it trained; train for more steps",
    "critic": "a model from --learner rlids",
    "rewards": "a model from --learner rlids",
    "animation": "a built-in plant or a swing-up",
}
"""What each picture that can be missing is missing."""


def own_painters(subject: Subject) -> dict[str, Painter]:
    return OF_FAMILY.get(subject.model.structure.family, {})
