"""The report as HTML, and the shorter view that a notebook shows."""

import base64
import hashlib
from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from inkloop.reports.canvas import inline_svg, printable
from inkloop.reports.film import film
from inkloop.reports.gallery import COMMON, Painter, own_painters
from inkloop.reports.law import law_rows, linear_law
from inkloop.reports.layout import law_lines, rule_lines
from inkloop.reports.rule_text import method_lines, set_lines
from inkloop.reports.subject import Subject
from inkloop.reports.tables import least_width, rule_folds, signal_rows, wrappable
from inkloop.reports.verdict_text import verdict_rows
from inkloop.reports.wording import response_rows, size
from inkloop.trainer.controller.chain import chain_lines, in_units

MOST_TEXT, MOST_VIEWED = 60_000, 8_000
"""Characters of rules in words in a notebook, and numbers for a report's rule viewer."""


def report_page(subject: Subject, **verdict: Any) -> str:
    script = (files("inkloop.reports") / "templates/viewer.js").read_text(encoding="utf-8")
    animation = film(subject)
    return _render(
        "report.html.j2",
        subject,
        (COMMON | own_painters(subject)).values(),
        animation=animation and base64.b64encode(animation).decode(),
        chain=chain_lines(subject.model.chain),
        law=linear_law(subject.base, subject.model.chain),
        folds=rule_folds(subject.base),
        levels=max((len(rule.conditions) for rule in subject.base.rules), default=0),
        sets=list(set_lines(subject.base)),
        method=list(method_lines(subject.base)),
        viewer=_viewer(subject),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **verdict,
    )


def notebook_view(subject: Subject) -> str:
    painters = [COMMON["surface"], *own_painters(subject).values()]
    return _render("notebook.html.j2", subject, painters, words=_words(subject))


def _render(template: str, subject: Subject, painters: Iterable[Painter], **more: Any) -> str:
    model = subject.model
    pictures = [
        (
            picture,
            [
                Markup(inline_svg(panel, f"{model.hash} {picture.title} {number}"))
                for number, panel in enumerate(picture.panels)
            ],
        )
        for painter in painters
        if (picture := painter(subject))
    ]
    counts = model.structure.counts
    return (
        _environment()
        .get_template(template)
        .render(
            model=model,
            size=size(counts["rules"], counts.get("cells")),
            pictures=pictures,
            **more,
        )
    )


@cache
def _environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("inkloop.reports"),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        printable=printable,
        figure=format,
        response_rows=response_rows,
        verdict_rows=verdict_rows,
        signal_rows=signal_rows,
        law_rows=law_rows,
        least_width=least_width,
        wrappable=wrappable,
    )
    return templates


def _words(subject: Subject) -> str:
    if law := linear_law(subject.base, subject.model.chain):
        return "\n".join([law.kind, *law_lines(law)])
    lines, length = [], 0
    for line in rule_lines(subject.base):
        length += len(line)
        if length > MOST_TEXT:
            lines.append("… inkloop explain prints the rest.")
            break
        lines.append(line)
    return "\n".join(lines)


def _viewer(subject: Subject) -> dict[str, Any] | None:
    base = subject.base
    terms = sum(len(group) for rule in base.rules for group in rule.conditions)
    if subject.model.structure.size * len(base.outputs) + 2 * terms > MOST_VIEWED:
        return None
    inputs, outputs = (
        [
            s.model_dump(include={"low", "high", "discrete"})
            | {"name": printable(s.name), "unit": printable(s.unit)}
            for s in side
        ]
        for side in (base.inputs, base.outputs)
    )
    return {
        "inputs": inputs,
        "outputs": outputs,
        "rules": [asdict(rule) for rule in base.rules],
        "scored": [
            {"name": printable(each.signal.name), "low": each.signal.low, "scores": each.scores}
            for each in base.scored
        ],
        "cut": base.cut,
        "zoom": base.zoom,
        "start": in_units(base.inputs, subject.typical[None])[0].tolist(),
    }
