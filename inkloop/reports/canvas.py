"""Pictures as panels of one size: together in a figure, or each an SVG so that a page can reflow.

Margins are fixed and labels are cut to fit them, as automatic layout would double the time.
"""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias
from unicodedata import east_asian_width

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from inkloop.trainer.controller.signals import Signal

BLUE, ORANGE, GREEN, GREY, INK = "#0072B2", "#D55E00", "#009E73", "#8C8C8C", "#1A1A1A"
"""Okabe and Ito's colours. Lines that share a panel also differ in dash or width."""
DIVERGING = "RdBu_r"
WIDTH, HEIGHT, LEFT, BOTTOM, TOP, RIGHT, BAR = 3.9, 3.0, 0.8, 0.5, 0.42, 0.25, 0.72
"""Inches. BAR is what a colour bar or a second scale takes from the plot."""
LABEL, TITLE = 32, 44
"""The most characters in an axis's label, and in a line of a title."""
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "text.parse_math": False,
}

Panel: TypeAlias = Callable[[Axes], None]


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    panels: Sequence[Panel]


class Sheet(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_svg_(self) -> str:
        return rendered(self, "svg").decode()


def figure(picture: Picture) -> Figure:
    """The panels in a grid, under the title and the caption."""
    count = len(picture.panels)
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    caption = textwrap.wrap(printable(picture.caption), 56 * columns)
    height = rows * HEIGHT + 0.45 + 0.16 * len(caption)
    with _styled():
        sheet = Sheet((columns * WIDTH, height))
        inches: dict[str, Any] = {"transform": sheet.dpi_scale_trans, "va": "top"}
        sheet.text(0.15, height - 0.12, picture.title, size=11, weight="bold", **inches)
        sheet.text(0.15, height - 0.37, "\n".join(caption), size=8.5, **inches)
        for number, panel in enumerate(picture.panels):
            panel(_axes(sheet, number % columns, rows - 1 - number // columns))
    return sheet


def inline_svg(panel: Panel, salt: str) -> str:
    """One panel as an element for a page. `salt` keeps its ids apart from its neighbours'."""
    with _styled():
        sheet = Sheet((WIDTH, HEIGHT))
        panel(_axes(sheet, 0, 0))
    text = rendered(sheet, "svg", salt).decode()
    return re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :])


def rendered(sheet: Figure, format: str, salt: str = "inkloop") -> bytes:
    """The same figure gives the same bytes."""
    undated: dict[str, Any] = {
        "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
        "pdf": {"CreationDate": None},
    }
    file = io.BytesIO()
    with _styled({"svg.hashsalt": salt}):
        sheet.savefig(file, format=format, dpi=120, metadata=undated.get(format))
    return file.getvalue()


@contextmanager
def _styled(*more: dict[str, str]) -> Iterator[None]:
    with style.context(["default", STYLE, *more]), warnings.catch_warnings():
        # SVG holds the text itself, and the reader's fonts draw it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _axes(sheet: Figure, column: int, row: int) -> Axes:
    across, up = sheet.get_size_inches()
    left, bottom = (column * WIDTH + LEFT) / across, (row * HEIGHT + BOTTOM) / up
    size = (WIDTH - LEFT - RIGHT) / across, (HEIGHT - BOTTOM - TOP) / up
    return sheet.add_axes((left, bottom, *size))


def name_axes(axes: Axes, x: Signal | str, y: Signal | str) -> None:
    name_axis(axes.xaxis, x)
    name_axis(axes.yaxis, y)


def name_axis(axis: Axis, what: Signal | str) -> None:
    whole = isinstance(what, Signal) and what.discrete
    axis.set_label_text(what if isinstance(what, str) else label(what))
    # Ticks far from zero are long, and fewer fit side by side.
    ticks = 3 if isinstance(what, Signal) and not _round_ticks(what) else 5
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=whole))
    axis.set_major_formatter(lambda value, _: short(value, 8))


def _round_ticks(signal: Signal) -> bool:
    return 0.01 < signal.half_width < 1e8 and abs(signal.centre) < 100 * signal.half_width


def make_room(axes: Axes) -> tuple[float, float, float, float]:
    """Narrow the plot, and return a place for a bar beside it."""
    left, bottom, width, height = axes.get_position().bounds
    inch = width / (WIDTH - LEFT - RIGHT)
    axes.set_position((left, bottom, width - BAR * inch, height))
    return left + width - (BAR - 0.08) * inch, bottom, 0.1 * inch, height


def colour_bar(axes: Axes, colours: ScalarMappable, what: Signal | str) -> None:
    bar = axes.figure.colorbar(colours, cax=axes.figure.add_axes(make_room(axes)))
    name_axis(bar.ax.yaxis, what)


def title(axes: Axes, text: str) -> None:
    """At a fixed height, which spares matplotlib from measuring every tick."""
    lines = textwrap.wrap(printable(text), TITLE, max_lines=2, placeholder=" …")
    axes.set_title("\n".join(fitted(line, TITLE) for line in lines), y=1.0)


def legend(axes: Axes) -> None:
    """Above the plot, where it hides no data."""
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        frameon=False,
        borderaxespad=0.1,
        borderpad=0.1,
        labelspacing=0.2,
        columnspacing=1,
    )


def label(signal: Signal, room: int = LABEL) -> str:
    unit = fitted(signal.unit or ("level" if signal.discrete else "no unit"), room // 3 + 1)
    return f"{fitted(signal.name, room - _width(unit) - 3)} ({unit})"


def amount(signal: Signal, value: float) -> str:
    """A value to a thousandth of the range or so, with its unit."""
    rounded = round(value, 2 - math.floor(math.log10(signal.half_width)))
    return f"{short(rounded, 8)} {signal.unit}".rstrip()


def short(value: float, digits: int) -> str:
    """A number in few characters."""
    scale, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k")
    forms = [f"{value + 0.0:.{digits}g}"]
    if 1e4 <= abs(value) < 1e9:
        forms.append(f"{value / scale:.{digits}g}{suffix}")
    return re.sub(r"e\+?(-?)0*", r"e\1", min(forms, key=len)).replace("-", "−")


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text)


def fitted(text: str, room: int) -> str:
    text = printable(text)
    if _width(text) <= room:
        return text
    while _width(text) >= room:
        text = text[:-1]
    return text + "…"


def _width(text: str) -> int:
    return sum(2 if east_asian_width(c) in "WF" or c in "MWmw@" else 1 for c in text)


def some_of(shown: int, total: int, what: str) -> str:
    """A caption's admission that a picture leaves something out."""
    return f" Shown: {shown} of {total:,} {what}." if shown < total else ""
