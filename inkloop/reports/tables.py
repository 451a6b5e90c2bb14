"""The report's tables and its rules in words, arranged to fit a narrow screen."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from markupsafe import Markup

from inkloop.reports.canvas import printable
from inkloop.reports.figures import range_text
from inkloop.reports.rule_text import WordedRule, worded_rules
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.rules import RuleBase

Rows: TypeAlias = Sequence[Sequence[str]]

LONGEST_WORD = 20
"""A longer word may be broken across lines."""
WHOLE = re.compile(r"\S*\de-\d\S*|-?[\d.,]+ \S{1,3}")
"""What a browser would break and should not: 1e-05 at its hyphen, and 0.2 s before its unit."""
CHARACTER, PADDING = 0.64, 0.7
"""In ems: a digit of a wide font, and the space around a cell."""
FOLD_LINES, LINE = 200, 100
"""The lines of rules in one fold, and the characters that count as a line."""


@dataclass(frozen=True)
class Branch:
    """Consecutive rules under the same outer conditions."""

    headings: list[tuple[int, str]]
    """The conditions that are new here, each with its depth."""
    rules: list[WordedRule]


def wrappable(text: str) -> Markup:
    return Markup(" ").join(map(_marked, _words(printable(text))))


def least_width(rows: Rows) -> int:
    """The ems that a table needs if its cells wrap between words."""
    longest = [
        min(max(len(word) for text in column for word in _words(text)), LONGEST_WORD)
        for column in zip(*rows, strict=True)
    ]
    return round(CHARACTER * sum(longest) + PADDING * len(longest))


def _words(text: str) -> list[str]:
    return [text] if WHOLE.fullmatch(text) else text.split(" ")


def _marked(word: str) -> str:
    if len(word) > LONGEST_WORD:
        return Markup("<span>{}</span>").format(word)
    return Markup('<span class="whole">{}</span>').format(word) if WHOLE.fullmatch(word) else word


def signal_rows(chain: Chain) -> Rows:
    roles = {
        "input": chain.inputs,
        "set point": chain.set_points,
        "feature": [feature.signal for feature in chain.derived],
        "output": chain.outputs,
    }
    rows = [(s.name, role, range_text(s)) for role, signals in roles.items() for s in signals]
    return [("signal", "role", "range"), *rows]


def rule_folds(base: RuleBase) -> list[list[Branch]]:
    """Every rule. A fold restates the conditions above its first, so that it reads alone."""
    folds: list[list[Branch]] = []
    lines = 0
    for rule in worded_rules(base):
        if not folds or lines >= FOLD_LINES:
            folds.append([Branch(list(enumerate(rule.outer)), [])])
            lines = 0
        elif not rule.shared == len(rule.outer) == len(folds[-1][-1].rules[-1].outer):
            folds[-1].append(Branch(list(enumerate(rule.outer))[rule.shared :], []))
        folds[-1][-1].rules.append(rule)
        lines += sum(1 + len(text) // LINE for text in (rule.text, *rule.more))
    return folds
