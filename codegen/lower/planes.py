"""Lowering IDS planes.

With triangular sets and no trust the rules' weights sum to one, so the output is nested
interpolation. Otherwise each firing rule is weighed, and the total is divided out.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np

from inkloop.base.arrays import Integers, Matrix
from inkloop.base.text import counted
from inkloop.codegen.ir.builder import Builder
from inkloop.codegen.ir.ops import HIGHEST, LOWEST, ONE, Cells
from inkloop.codegen.lower.style import Bits, Lowered, Style, fixed_point
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.planes import Planes

WINDOW = 4
"""Gaussian sets that fire at once: the next ones out weigh less than 2^-16."""
BELL_SPANS = 32
MAX_NOTES = 256


@dataclass(frozen=True)
class _Group:
    """The planes over one input: where their knots lie, and the inputs that choose among them."""

    feature: int
    knots: int
    values: slice
    axes: tuple[tuple[int, int], ...]
    """For each input with several sets: its number, and the knots from one set to the next."""


def plane_styles(planes: Planes) -> list[Style]:
    return [Style(bits, cells) for bits in get_args(Bits) for cells in get_args(Cells)]


def simpler_planes(planes: Planes) -> list[Planes]:
    """Triangular sets without trust, which need no division; then ever fewer knots."""
    steps = [planes.knots] if planes.trust or planes.shape != "triangular" else []
    steps += [
        tuple(min(knots, most) for knots in planes.knots)
        for most in (33, 17, 9, 5, 3, 2)
        if most < max(planes.knots)
    ]
    return [Planes(sets=planes.sets, knots=knots, zoom=planes.zoom) for knots in steps]


def lower_planes(b: Builder, chain: Chain, planes: Planes, values: Matrix, style: Style) -> Lowered:
    x = list(range(planes.features))
    for i in x:
        for count in {planes.sets[i], planes.knots[i]} - {0, 1}:
            places = np.linspace(-1, 1, count)
            b.mark(i, [*places, *(places * (planes.zoom or 1))])
    if style.mirrored:
        planes, values = _upper_half(planes, values)
        b.note = "The policy is odd, so only the upper half of its first input is stored"
        x = [b.op("mirror", "mirrored", [i, 0]) for i in x]
        x[0] = b.op("scale", "half", [x[0]], 0, HIGHEST, 2 * ONE, LOWEST * ONE)
    if planes.zoom:
        b.note = f"Fuzzy scaling: within {planes.zoom:g} of the centre, the same rules apply again"
        reach, peak = min(int(planes.zoom * -LOWEST), HIGHEST), 0
        for i in x:
            b.mark(i, [-planes.zoom, planes.zoom])
            peak = b.op("peak", "peak", [peak, i])
        gain = HIGHEST * ONE // reach
        near = [b.op("scale", "near", [i], -reach, reach, gain, ONE // 2 - reach * gain) for i in x]
        x = [b.op("pick", "zoomed", [peak, near[i], i], reach) for i in x]

    groups = list(_groups(planes))
    weighed = planes.shape == "gaussian" or planes.trust is not None
    unit = 256 if style.cells == "byte" else 1
    registers, headroom = [], []
    for signal, column in zip(chain.actions, values.T, strict=True):
        if weighed:
            (whole,), bits = fixed_point([column], unit)
            parts = [whole[group.values] for group in groups]
        else:
            parts, bits = fixed_point([column[g.values] / len(groups) for g in groups], unit)
        tables = [
            _paths(b, chain, planes, group, part, signal, style, bits)
            for group, part in zip(groups, parts, strict=True)
        ]
        combine = _weighted_mean if weighed else _interpolated
        action = combine(b, planes, groups, tables, x, style)
        if planes.zoom:
            gain = min(round(planes.zoom * ONE), ONE - 1)
            bias = LOWEST * gain + ONE // 2
            shrunk = b.op("scale", "shrunk", [action], LOWEST, HIGHEST, gain, bias)
            action = b.op("pick", "zoomed", [peak, shrunk, action], reach)
        registers.append(b.op("mirror", "mirrored", [action, 0]) if style.mirrored else action)
        headroom.append(bits)
    return Lowered(registers, headroom, counted(sum(planes.planes), "rule"), style.words)


def _upper_half(table: Planes, values: Matrix) -> tuple[Planes, Matrix]:
    """Of a table with an odd number of knots on its first input, which varies slowest."""
    count = max(table.sets[0], table.knots[0])
    sets, knots = (
        (n[0] // 2 + 1 if n[0] == count else n[0], *n[1:]) for n in (table.sets, table.knots)
    )
    return Planes(sets=sets, knots=knots), values[len(values) // count * (count // 2) :]


def _groups(planes: Planes) -> Iterator[_Group]:
    start = 0
    for i, knots in enumerate(planes.knots):
        if knots:
            axes, stride = [], knots
            for j in reversed(range(planes.features)):
                if j != i and planes.sets[j] > 1:
                    axes.append((j, stride))
                    stride *= planes.sets[j]
            yield _Group(i, knots, slice(start, start + stride), tuple(reversed(axes)))
            start += stride


def _interpolated(
    b: Builder, planes: Planes, groups: list[_Group], tables: list[int], x: list[int], style: Style
) -> int:
    def blend(table: int, at: int, along: int, offset: int, axes: list[tuple[int, int]]) -> int:
        if not axes:
            return b.op("read", "path", [at, along], table, offset)
        (fraction, stride), *inner = axes
        if not inner and style.bits == 8 and b.tables[table].cells != "slope":
            return b.op("patch", "blend", [at, along, fraction], table, offset, stride)
        low, high = (blend(table, at, along, offset + k * stride, inner) for k in (0, 1))
        return b.lerp("blend", low, high, fraction)

    terms: list[int] = []
    for group, table in zip(groups, tables, strict=True):
        at, along = b.locate(x[group.feature], group.knots - 1, style.bits)
        axes = []
        for j, knots in group.axes:
            stride = _stride(b, table, group, knots)
            cell, fraction = b.locate(x[j], planes.sets[j] - 1, style.bits)
            at = b.index(cell, at, stride)
            axes.append((fraction, stride))
        terms = [b.total([*terms, blend(table, at, along, 0, axes)])]
    return terms[0]


def _weighted_mean(
    b: Builder, planes: Planes, groups: list[_Group], tables: list[int], x: list[int], style: Style
) -> int:
    """Eq. 11-12."""
    gaussian = planes.shape == "gaussian"

    def fire(weight: int, axes: tuple[tuple[int, int], ...]) -> Iterator[tuple[int, int]]:
        """The weight of each firing rule, and how many knots lie between it and the first."""
        if not axes:
            yield weight, 0
            return
        j, stride = axes[0]
        if gaussian:
            bells = _bells(b, x[j], planes.sets[j])[1]
            shares = (b.many("split", "firing", [weight, bell])[1] for bell in bells)
        else:
            along = b.locate(x[j], planes.sets[j] - 1)[1]
            shares = (share for share in b.many("split", "firing", [weight, along]))
        for k, share in enumerate(shares):
            for inner, offset in fire(share, axes[1:]):
                yield inner, offset + k * stride

    # Overlapping Gaussians sum to at most 1.13, and the total weight must stay below one.
    most = sum((1.13 if gaussian else 1.0) ** len(group.axes) for group in groups)
    whole, sums = b.op("share", "k", (), int((ONE - 1) / most)), b.op("empty", "k", ())
    for group, table in zip(groups, tables, strict=True):
        knot, along = b.locate(x[group.feature], group.knots - 1, style.bits)
        at = trust_at = knot
        for j, stride in group.axes:
            sets = planes.sets[j]
            first = _bells(b, x[j], sets)[0] if gaussian else b.locate(x[j], sets - 1)[0]
            at = b.index(first, at, _stride(b, table, group, stride))
            trust_at = b.index(first, trust_at, stride)
        trusts = _trusts(b, planes, group)
        for weight, offset in fire(whole, group.axes):
            if trusts is not None:
                trust = b.op("read", "trust", [trust_at, along], trusts, offset)
                weight = b.many("split", "weight", [weight, b.locate(trust, 1)[1]])[1]
            path = b.op("read", "path", [at, along], table, _stride(b, table, group, offset))
            sums = b.op("gather", "sums", [sums, weight, path])
    return b.op("mean", "mean", [sums])


def _bells(b: Builder, x: int, sets: int) -> tuple[int, list[int]]:
    """The first of the Gaussian sets that x fires, and its membership of each."""
    distances = np.arange(1 - WINDOW, WINDOW - 1)[:, None] + np.linspace(0, 1, BELL_SPANS + 1)
    heights = np.rint(2.0 ** (-4 * distances**2) * (ONE - 1)).astype(np.int64) + LOWEST
    title = "A Gaussian set, less one half; a row for each spacing from its centre"
    table = b.table("bell", heights, title=title)
    cell, along = b.locate(x, sets - 1)
    first = b.const(0)
    if sets > WINDOW:
        first = b.shifted("first", cell, -1, 0, sets - WINDOW)
        cell = b.shifted("within", b.op("index", "within", [first, cell], -1), 0, 0, WINDOW - 2)
    # Interpolating between the extremes turns the share back into a value that can be located.
    knot, along = b.locate(b.lerp("along", b.const(LOWEST), b.const(HIGHEST), along), BELL_SPANS)
    at = b.index(cell, knot, BELL_SPANS + 1)
    rows = (WINDOW - 1 - k for k in range(min(sets, WINDOW)))
    bells = [b.op("read", "bell", [at, along], table, row * (BELL_SPANS + 1)) for row in rows]
    return first, [b.locate(bell, 1)[1] for bell in bells]


def _trusts(b: Builder, planes: Planes, group: _Group) -> int | None:
    if planes.trust is None:
        return None
    trust = np.array(planes.trust[group.values]) / (max(planes.trust) or 1.0)
    rows = np.ceil(trust * (ONE - 1)).astype(np.int64).reshape(-1, group.knots) + LOWEST
    return b.table("trust", rows, title="The trust in each knot of those paths, less one half")


def _stride(b: Builder, table: int, group: _Group, knots: int) -> int:
    """A path with stored slopes has an entry for each span rather than for each knot."""
    return knots - knots // group.knots if b.tables[table].cells == "slope" else knots


def _paths(
    b: Builder,
    chain: Chain,
    planes: Planes,
    group: _Group,
    knots: Integers,
    output: Signal,
    style: Style,
    headroom: int,
) -> int:
    rows, cells = knots.reshape(-1, group.knots), style.cells
    if cells == "slope":
        rises = np.diff(rows)
        if np.abs(rises).max() <= HIGHEST:
            rows = np.stack([rows[:, :-1], rises], axis=-1).reshape(len(rows), -1)
        else:
            cells = "word"
    signals = list(chain.features)
    if style.mirrored:
        signals[0] = signals[0].over(signals[0].centre, signals[0].high)
    over = signals[group.feature]
    span = f"{over.low:g} .. {over.high:g} {over.unit}".strip()
    choices = itertools.product(*(_sets(signals[j], planes.sets[j]) for j, _ in group.axes))
    first = sum(planes.planes[: group.feature]) + 1
    notes = [
        f"Rule {rule}: if {' and '.join(sets)}" if sets else f"Rule {rule}: always"
        for rule, sets in enumerate(itertools.islice(choices, MAX_NOTES), first)
    ]
    one = math.ldexp(128 if cells == "byte" else -LOWEST, -headroom)
    title = f"The paths that {output.name} follows over {over.name} ({span}); {one:g} is full scale"
    title += "; each knot is followed by its rise" * (cells == "slope")
    return b.table("paths", rows, cells=cells, title=title, notes=notes)


def _sets(signal: Signal, count: int) -> list[str]:
    if count <= 3:
        return [f"{signal.name} is {word}" for word in ("low", "middling", "high")[:: 4 - count]]
    centres = np.linspace(signal.low, signal.high, count)
    return [f"{signal.name} is about {centre:.4g} {signal.unit}".strip() for centre in centres]
