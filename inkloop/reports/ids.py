"""The pictures of Sagha et al.: ink on the planes, the reward-penalty plane, and the tallies."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, PowerNorm
from pydantic import ConfigDict, ValidationError

from inkloop.base.arrays import Matrix, Vector
from inkloop.base.errors import InkloopError
from inkloop.base.records import Record
from inkloop.reports.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Picture,
    amount,
    colour_bar,
    legend,
    make_room,
    name_axes,
    name_axis,
    some_of,
    title,
)
from inkloop.reports.subject import Subject
from inkloop.reports.surfaces import heat_map
from inkloop.trainer.controller.chain import in_units
from inkloop.trainer.controller.rules import Rule, RuleBase, fire, half_span
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.critic import CELLS
from inkloop.trainer.ids.ink import LEVELS, paths_and_trust
from inkloop.trainer.ids.packing import unpack

MOST_PLANES, MOST_MOMENTS = 9, 6
DAMAGED = "this model's record of its ink is damaged; restore it from a copy or train again"


class Moment(Record):
    step: int
    critic: dict[str, Any]


class Diary(Record):
    """The part of a learner's memory that can be drawn."""

    model_config = ConfigDict(extra="ignore")

    ink: dict[str, Any] | None = None
    history: tuple[tuple[int, int, int], ...] = ()
    moments: tuple[Moment, ...] = ()


def planes(subject: Subject) -> Picture:
    base, packed = subject.base, _diary(subject).ink
    count, outputs, most = len(base.rules), len(base.outputs), MOST_PLANES * subject.room
    states = subject.visited if len(subject.visited) else subject.typical[None]
    use = fire(base, in_units(base.inputs, states)).shares.sum(axis=1)
    busiest = sorted(np.argsort(-use, kind="stable")[: max(most // outputs, 1)].tolist())
    shown = [(number, output) for number in busiest for output in range(outputs)][:most]
    caption = "Each plane is a rule, and the solid line is its narrow path."
    inks: list[Matrix | None] = [None] * count
    trusts = [None if rule.trust is None else np.array(rule.trust) for rule in base.rules]
    if packed is None:
        caption += " Dotted lines mark the output's range. Only the rlids learner keeps its ink."
    else:
        ink = _unpacked(packed, (subject.model.structure.size, outputs, LEVELS))
        ends = np.cumsum([len(rule.values[0]) for rule in base.rules])[:-1]
        inks = [*np.split(ink, ends)]
        caption += " The darker the blue, the more ink."
        if trusts[0] is None:
            trusts = [*np.split(paths_and_trust(ink)[1], ends)]
    if trusts[0] is not None:
        used = "" if base.rules[0].trust else ", which this policy does not use"
        caption += f" The dashed line is trust{used}."
    panels = [partial(_plane, base, n, output, inks[n], trusts[n]) for n, output in shown]
    return Picture("Planes", caption + some_of(len(shown), count * outputs, "planes"), panels)


def _plane(
    base: RuleBase, number: int, output: int, ink: Matrix | None, trust: Vector | None, axes: Axes
) -> None:
    rule = base.rules[number]
    over, signal = base.inputs[rule.over or 0], base.outputs[output]
    places = np.linspace(over.low, over.high, len(rule.values[output]))
    if ink is None:
        for limit in signal.low, signal.high:
            axes.axhline(limit, ls=":", color=GREY, lw=1)
    else:
        low, high = signal.centre - half_span(signal), signal.centre + half_span(signal)
        band = Signal(name=signal.name, low=low, high=high)
        heat_map(axes, over, band, ink[:, output].T, cmap="Blues", norm=PowerNorm(0.5, vmin=0))
    knots = "o" if len(places) <= 17 else ""
    axes.plot(places, rule.values[output], color=ORANGE, lw=2, marker=knots, ms=3.5)
    name_axes(axes, over, signal)
    title(axes, f"Rule {number + 1}: {_when(base, rule)}")
    if trust is not None:
        make_room(axes)
        beside = axes.twinx()
        beside.plot(places, trust, "--", color=INK, lw=1)
        beside.set_ylim(0, 1.05)
        beside.spines["right"].set_visible(True)
        name_axis(beside.yaxis, "trust (0 to 1)")


def _when(base: RuleBase, rule: Rule) -> str:
    terms = [(base.inputs[t.input], t.centre) for group in rule.conditions for t in group]
    return ", ".join(f"{s.name} about {amount(s, centre)}" for s, centre in terms) or "always"


def critic(subject: Subject) -> Picture | None:
    moments, inputs = _diary(subject).moments, subject.base.inputs
    if not moments:
        return None

    def panel(moment: Moment, axes: Axes) -> None:
        values, name = _unpacked(moment.critic, (CELLS, CELLS)), "value (reward)"
        if len(inputs) == 1:
            axes.plot(np.linspace(inputs[0].low, inputs[0].high, CELLS), values.diagonal(), c=BLUE)
            name_axes(axes, inputs[0], name)
        else:
            scale = CenteredNorm(halfrange=np.abs(values).max() or 1.0)
            image = heat_map(axes, inputs[0], inputs[1], values.T, cmap="RdBu", norm=scale)
            colour_bar(axes, image, name)
        title(axes, f"after {moment.step:,} steps")

    picks = np.linspace(0, len(moments) - 1, min(len(moments), MOST_MOMENTS))
    caption = (
        "What the critic made of each state as it learned: high leads to reward, low to penalty."
    )
    caption += some_of(1, len(inputs) * (len(inputs) - 1) // 2, "pairs of inputs")
    return Picture(
        "Reward-penalty plane", caption, [partial(panel, moments[round(pick)]) for pick in picks]
    )


def rewards(subject: Subject) -> Picture | None:
    history = _diary(subject).history
    if not history:
        return None

    def panel(axes: Axes) -> None:
        steps, earned, failed = np.array([(0, 0, 0), *history], dtype=float).T
        axes.plot(steps, earned, color=BLUE, label="rewards")
        axes.plot(steps, failed, "--", color=ORANGE, label="penalties")
        name_axes(axes, "learning (plant steps)", "running total (count)")
        legend(axes)

    caption = "A reward is an arrival at the goal, and a penalty is a failure."
    return Picture("Rewards and penalties", caption, [panel])


def _diary(subject: Subject) -> Diary:
    try:
        return Diary.model_validate(subject.model.origin.memory)
    except ValidationError:
        raise InkloopError(DAMAGED) from None


def _unpacked(packed: dict[str, Any], shape: tuple[int, ...]) -> Matrix:
    try:
        return unpack(packed, shape)
    except ValueError:
        raise InkloopError(DAMAGED) from None
