"""Finding a supervised learner by name."""

from collections.abc import Mapping
from importlib import import_module

from inkloop.base.errors import InkloopError, unknown
from inkloop.base.records import parse_options
from inkloop.trainer.families import FAMILIES
from inkloop.trainer.fit.imitation import Supervised

LEARNERS = {
    "auto": ("inkloop.trainer.fit.supervised", None),
    "alm": ("inkloop.trainer.ids.alm", "ids"),
}
"""Each one's module, which has `learn` and `Options`, and the one family that it suits, if any."""


def find_learner(name: str, policy: str, options: Mapping[str, object]) -> Supervised:
    if policy not in FAMILIES:
        raise unknown("policy", policy, FAMILIES)
    if name not in LEARNERS:
        raise unknown("learner", name, LEARNERS)
    source, family = LEARNERS[name]
    if family not in (None, policy):
        raise InkloopError(f"{name} learns only {family} policies; leave out --policy {policy}")
    module = import_module(source)
    parse_options(module.Options, options, name)  # To refuse them before a long log is read.
    learn: Supervised = module.learn
    return learn
