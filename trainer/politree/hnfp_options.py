"""The switches of RL-HNFP. The paper gives no constants; these are ours."""

from collections.abc import Mapping

from pydantic import Field

from inkloop.base.records import Record, parse_options
from inkloop.trainer.politree.tree import MAX_DEPTH

ORIGINAL = {
    "decrease": False,
    "min_domain": 2.0 ** (1 - MAX_DEPTH),
    "cut": 0.0,
    "adaptive": False,
    "redraw": False,
}
"""What turns off each of the paper's five extensions (section 2.4)."""


class Options(Record):
    original: bool = False
    """Turn off every extension that is not set by name."""
    decrease: bool = True
    """When a partition's reinforcement falls, lower its growth variable instead of zeroing it."""
    min_domain: float = Field(default=1 / 8, gt=0, le=1)
    """The narrowest cell, as a share of an input's range."""
    cut: float = Field(default=0.005, ge=0, le=0.5)
    """The output jumps by about this share of its span where a rule drops out."""
    adaptive: bool = True
    """Each partition explores more after a punishment and less after a reward."""
    redraw: bool = True
    """After a punishment, the strongest partition draws its next action at random."""
    traces: float = Field(default=0.0, ge=0, le=1)
    """λ of the eligibility traces."""

    cycles: int = Field(default=5000, ge=20, le=10**9)
    """Episodes in all, the probe and the checks included."""
    rate: float = Field(default=0.2, gt=0, le=0.5)
    discount: float | None = Field(default=None, ge=0, lt=1)
    """γ; by default chosen from what the probe shows of the reward."""
    epsilon: float = Field(default=0.2, ge=0, le=1)
    growth: float = Field(default=12.0, gt=0)
    """The scale of the growth function; more gives smaller trees."""
    levels: int = Field(default=3, ge=2, le=33)
    """Evenly spaced actions for each continuous output."""


def read_options(given: Mapping[str, object]) -> Options:
    options = parse_options(Options, given, "hnfp")
    if not options.original:
        return options
    return Options.model_validate(ORIGINAL | options.model_dump(exclude_unset=True))
