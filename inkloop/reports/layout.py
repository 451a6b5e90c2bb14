"""A law, the rules or one point, laid out as lines of plain text."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from inkloop.base.text import one_line
from inkloop.reports.figures import as_term, full, output_figure, range_text, unit
from inkloop.reports.law import Law, law_rows
from inkloop.reports.point import Point
from inkloop.reports.rule_text import clause, method_lines, set_lines, worded_rules
from inkloop.trainer.controller.rules import RuleBase
from inkloop.trainer.controller.signals import Signal

WIDTH = 100
JOINTS = re.compile(r"(?<=,) (?!add )| (?=then |and |with |[+-] [\d.e+-]+ )")
"""Where a rule may go on to another line: never inside a term or a point of a path."""


def law_lines(law: Law) -> Iterator[str]:
    """A line for each term, with the notes in a column."""
    for rows in law_rows(law):
        indent = len(rows[0][0])
        # A later term's sign stands under the equals sign.
        terms = [f"{lead} {term}" if lead else " " * (indent - 1) + term for lead, term, _ in rows]
        column = max(map(len, terms))
        for term, (_, _, note) in zip(terms, rows, strict=True):
            yield f"{term:{column}}  {note}".rstrip()


def rule_lines(base: RuleBase) -> Iterator[str]:
    """The signals, the rules as an indented hierarchy, their sets, and how they combine."""
    gives = "gives" if base.scored else "drives"
    for verb, signals in (("reads", base.inputs), (gives, base.outputs)):
        ranges = [f"{one_line(s.name)}, {range_text(s)};" for s in signals]
        ranges[-1] = ranges[-1].removesuffix(";")
        yield from _packed([verb, *ranges], "    ")
    yield "\nRules"
    digits = len(str(len(base.rules)))
    for rule in worded_rules(base):
        gutter = f"  {rule.number:{digits}}  " if rule.number else "  "
        for depth in range(rule.shared, len(rule.outer)):
            yield from _folded(" " * (len(gutter) + 2 * depth), rule.outer[depth])
        gutter += "  " * len(rule.outer)
        if len(rule.more) == 1:
            yield from _folded(gutter, rule.text)
            yield from _folded(" " * (len(gutter) + 2), *rule.more)
        else:
            # Several paths run on, or a dozen sectors would not fit on a page.
            yield from _folded(gutter, "; ".join([rule.text, *rule.more]))
    if sets := list(set_lines(base)):
        yield "\nSets"
        yield from (f"  {line}" for line in sets)
    else:
        yield ""
    yield from prose_lines(method_lines(base))


def prose_lines(sentences: Iterable[str]) -> list[str]:
    """A long sentence is wrapped, and a short one shares a line with the one before it."""
    wrapped = (textwrap.wrap(one_line(each), WIDTH, break_on_hyphens=False) for each in sentences)
    return _packed([piece for pieces in wrapped for piece in pieces], "")


def _folded(margin: str, text: str) -> list[str]:
    first, *rest = JOINTS.split(text)
    return _packed([margin + first, *rest], " " * (len(margin) + 4))


def _packed(pieces: list[str], indent: str) -> list[str]:
    lines = pieces[:1]
    for piece in pieces[1:]:
        if len(lines[-1]) + len(piece) < WIDTH:
            lines[-1] += f" {piece}"
        else:
            lines.append(indent + piece)
    return lines


def point_lines(base: RuleBase, point: Point) -> Iterator[str]:
    """Which rules fire, how strongly, and what each adds."""
    readings = zip(base.inputs, point.inputs, strict=True)
    yield "at " + ", ".join(f"{one_line(s.name)} = {x:.6g}{unit(s)}" for s, x in readings)
    yield ""
    names = [one_line(s.name) for s in base.outputs]
    rows = [["rule", "strength", "share", *(x for name in names for x in (name, "adds"))]]
    notes = ["if"]
    for fired in point.fired:
        parts = zip(base.outputs, fired.values, fired.adds, strict=True)
        figures = [x for s, value, adds in parts for x in _cells(s, value, adds)]
        rows.append([str(fired.rule), f"{fired.strength:.3f}", f"{fired.share:.1%}", *figures])
        rule = base.rules[fired.rule - 1]
        note = "; ".join(clause(base, group) for group in rule.conditions) or "always"
        over = "" if rule.over is None else f" (path over {one_line(base.inputs[rule.over].name)})"
        notes.append(note + over)
    if point.fired:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row, note in zip(rows, notes, strict=True):
            yield "  ".join([*map(str.rjust, row, widths), note])
    else:
        yield "No rule fires, so each output is at mid-range."
    yield ""
    for s, output, on_chip in zip(base.outputs, point.outputs, point.program_outputs, strict=True):
        limit = f" ({word})" if (word := full(s, output)) else ""
        yield (
            f"{one_line(s.name)} = {output_figure(s, output)}{unit(s)}{limit}; "
            f"the integer program gives {output_figure(s, on_chip)}{unit(s)}"
        )
    for each, level, on_chip in zip(base.scored, point.levels, point.program_levels, strict=True):
        yield f"{one_line(each.signal.name)} = {level:g}; the integer program gives {on_chip:g}"


def _cells(output: Signal, value: float, adds: float) -> tuple[str, str]:
    # What a rule adds is a share of its whole value, so it is measured from zero.
    from_zero = output.model_copy(update={"low": min(output.low, 0), "high": max(output.high, 0)})
    return (
        full(output, value) or output_figure(output, value),
        full(as_term(from_zero), adds) or output_figure(output, adds),
    )
