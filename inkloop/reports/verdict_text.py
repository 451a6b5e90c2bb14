"""The verdict on a described plant, as every command and the report show it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inkloop.base.text import one_line

if TYPE_CHECKING:
    from inkloop.codegen.ir.program import Program
    from inkloop.trainer.evaluation.record import Comparison, Performance

THIN = 2.2
"""A peak sensitivity."""


def verdict_rows(control: "Comparison") -> list[tuple[str, ...]]:
    """A header, and then a row for each figure: its name, the program's, and the PID's."""
    shown = [each for each in (control.program, control.pid) if each is not None]
    rows = [("", "this model", "tuned PID")[: 1 + len(shown)]]

    def add(label: str, cell: "Callable[[Performance], str]") -> None:
        rows.append((label, *map(cell, shown)))

    add("episodes held", lambda each: f"{each.success_rate:.1%}")
    add("cost", lambda each: f"{each.cost:.4g}")
    for number, signal in enumerate(control.program.tracking):
        name, unit = one_line(signal.signal), one_line(signal.unit)
        for label, key, suffix in (
            ("rise", "rise_s", "s"),
            ("overshoot", "overshoot", unit),
            ("worst overshoot", "worst_overshoot", unit),
            (f"settling to ±{signal.tolerance:g} {unit}".rstrip(), "settling_s", "s"),
            ("steady error", "steady_error", unit),
        ):
            values = [getattr(each.tracking[number], key) for each in shown]
            stepped = any(each.tracking[number].overshoot is not None for each in shown)
            if stepped or key in ("settling_s", "steady_error"):
                absent = "never" if key.endswith("_s") else "not held"
                cells = (absent if x is None else f"{float(f'{x:.3g}'):g} {suffix}" for x in values)
                rows.append((f"{name}: {label}", *map(str.rstrip, cells)))
    if any(each.margins for each in shown):
        add("peak sensitivity", _margin(lambda m: f"{m.peak_sensitivity:.2f}"))
        add("gain margin", _margin(lambda m: _gains(*m.gain)))
        add("phase margin", _margin(lambda m: f"{m.phase_deg:.0f}°"))
        add("delay margin", _margin(lambda m: "any" if m.delay_capped else f"{m.delay_s:.3g} s"))
    return rows


def verdict_sentence(control: "Comparison", miss: str | None) -> str:
    if miss is not None:
        return f"MISSED the goal: {one_line(miss)}"
    if control.idle_cost is not None:
        return (
            f"passed: it keeps within its limits in {control.program.success_rate:.1%} of "
            f"episodes, and left alone the plant would cost {control.idle_cost:.4g}"
        )
    held = " and ".join(
        f"{one_line(s.signal)} within ±{s.tolerance:g} {one_line(s.unit)}".rstrip()
        for s in control.program.tracking
    )
    margins = control.program.margins
    thin = margins and (not margins.gain or margins.peak_sensitivity > THIN)
    caution = ", but its margins are thin, so the description must be accurate" if thin else ""
    return f"passed: it holds {held} in {control.program.success_rate:.1%} of episodes{caution}"


def pid_lines(control: "Comparison") -> list[str]:
    return [
        f"{'the PID:' if n == 0 else '':<9}{one_line(x)}" for n, x in enumerate(control.pid_gains)
    ]


def verdict_lines(control: "Comparison", miss: str | None) -> list[str]:
    rows = verdict_rows(control)
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    table = [
        f"  {label:<{first}}" + "".join(map(str.rjust, cells, (width + 3 for width in others)))
        for label, *cells in rows
    ]
    return [*table, *pid_lines(control), verdict_sentence(control, miss)]


def guard_lines(program: "Program") -> list[str]:
    """For a model of a described plant."""
    weak = ". That is weak: it may miss a dead or stuck actuator"
    lines = [f"guard: {one_line(watch.summary)}{weak * watch.weak}" for watch in program.guard]
    return lines or ["guard: it only latches a step's fault, and does not know the plant"]


def kept_line(path: Path | None, asked: Path) -> str | None:
    """After a miss was saved beside an earlier model."""
    return None if path in (None, asked) else f"{asked} is as it was; this model is in {path}"


def _margin(text: "Callable[[Any], str]") -> "Callable[[Performance], str]":
    return lambda each: text(each.margins) if each.margins and each.margins.gain else "unstable"


def _gains(low: float, high: float) -> str:
    upper = f"×{high:.3g}" if high < 999 else "any"
    return upper if low < 0.002 else f"×{low:.2g} to {upper}"
