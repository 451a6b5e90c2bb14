"""`report`: what was learned, as one page that opens with its verdict."""

import json
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from pydantic import ConfigDict

from inkloop.api.draw import subject_of
from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath, read_file
from inkloop.base.progress import Progress, Status, quiet
from inkloop.base.records import Record
from inkloop.base.replacing import FileKind, check_replaceable, write_output
from inkloop.base.seal import MARKER
from inkloop.codegen.model import Model, ModelSource, read_model
from inkloop.codegen.model_description import changed_description
from inkloop.codegen.model_plant import PlantSource, is_trained_on
from inkloop.codegen.model_verdict import judge_model
from inkloop.codegen.optimize.costs import cost
from inkloop.reports.page import report_page
from inkloop.reports.subject import Subject
from inkloop.reports.verdict_text import verdict_sentence
from inkloop.trainer.evaluation.record import Comparison, Verdict
from inkloop.trainer.evaluation.response import step_response
from inkloop.trainer.evaluation.verdict import Effort
from inkloop.trainer.plants import is_description

if TYPE_CHECKING:
    from inkloop.api.hil import Verified

HilSource: TypeAlias = "Verified | FilePath"

REPORT = FileKind(
    "a report",
    rf'(?s)<!doctype html>.{{0,80}}<meta name="generator" content="{MARKER}'.encode(),
    (".html", ".htm"),
    released=lambda content: content.rstrip().endswith(b"</html>"),
)
EPISODES = 100
PYTHON_STEPS = 10_000
"""Scoring a program again on a plant in Python stops after this many steps."""
BASELINES = "linear_return_mean", "linear_success_rate", "idle_return_mean"


class HilResult(Record):
    """What a report shows of `inkloop hil --json`."""

    model_config = ConfigDict(extra="ignore", from_attributes=True)

    passed: bool
    hash: str
    board: str | None = None
    port: str
    vectors: int
    mismatches: int
    flash_bytes: int | None = None
    worst_cycles: int | None = None
    cycle_unit: str | None = None


@dataclass(frozen=True)
class Reported:
    path: Path
    hash: str
    headline: str
    notes: tuple[str, ...]
    """What the report could not show, and why."""
    return_mean: float | None
    success_rate: float | None
    goal_met: bool | None
    control: Comparison | None
    flash_bytes: int
    worst_cycles: int
    rules: int
    cells: int | None = None


def report(
    model: ModelSource,
    output: FilePath,
    *,
    plant: PlantSource | None = None,
    hil: "HilSource | None" = None,
    progress: Progress = quiet,
) -> Reported:
    """Write one HTML file that needs no network. `hil` is the result of `hil`, or its JSON file."""
    stored = read_model(model)
    check_replaceable(output, REPORT)
    chip = None if hil is None else _hil_result(hil, stored)
    progress(Status("drawing the report"))
    subject, notes = subject_of(stored, plant)
    scores, more = _scores(subject)
    notes += more
    headline, troubled = _headline(scores, chip)
    price = cost(stored.program)
    page = report_page(
        subject,
        marker=MARKER,
        name="Controller" if isinstance(model, Model) else Path(model).stem,
        headline=headline,
        troubled=troubled,
        scores=scores,
        cost=price,
        hil=chip,
        notes=notes,
        response=subject.plant and step_response(subject.plant, subject.reference.kernel),
    )
    write_output(output, REPORT, page)
    return Reported(
        path=Path(output),
        hash=stored.hash,
        headline=headline,
        notes=tuple(notes),
        return_mean=scores.return_mean if scores else None,
        success_rate=scores.success_rate if scores else None,
        goal_met=scores.goal_met if scores else None,
        control=scores.control if scores else None,
        flash_bytes=price.flash,
        worst_cycles=price.ticks,
        **stored.structure.counts,
    )


def _scores(subject: Subject) -> tuple[Verdict | None, list[str]]:
    """Those from training if they are this program's on this plant, else new ones."""
    model, plant, kept = subject.model, subject.plant, subject.model.origin.scores
    if plant is None:
        if kept and (changed := changed_description(model)):
            return None, [f"{changed} has changed since the program was scored."]
        if kept and kept.hash != model.hash:
            return None, ["The program was compiled again after it was scored."]
        if kept and is_description(model.origin.plant or "") and kept.control is None:
            return None, [
                "The program was scored by an older rule, which asked only that no limit be passed."
            ]
        return kept, ["The scores are from training."] * bool(kept and model.origin.plant)
    same = is_trained_on(model, plant)
    if same and kept and kept.hash == model.hash:
        return kept, []
    episodes = None if plant.problem else kept.scored_episodes if same and kept else EPISODES
    scores = judge_model(
        model, plant, Effort(episodes, steps=PYTHON_STEPS, baselines=plant.compiled)
    )
    if not same:
        why = "It is not the plant of training, or has changed since"
        return scores, [
            f"Scored on {plant.name}. {why}{'' if scores.control else ': no baseline'}."
        ]
    if kept is None or plant.problem:
        return scores, []
    baselines = {name: getattr(kept, name) for name in BASELINES}
    fewer = scores.scored_episodes < kept.scored_episodes
    notes = [f"The baselines are from {kept.scored_episodes} starts."] if fewer else []
    return replace(scores, **baselines), notes


def _headline(scores: Verdict | None, chip: HilResult | None) -> tuple[str, bool]:
    """The verdict in a sentence or two, and whether any of it is bad."""
    findings = []
    if scores is None:
        findings.append(("This program has not been scored on a plant.", False))
    elif scores.control:
        sentence = verdict_sentence(scores.control, scores.miss)
        findings.append((f"{sentence[0].upper()}{sentence[1:]}.", not scores.goal_met))
    elif scores.learned is False:
        findings.append(("It is not measurably better than leaving the plant alone.", True))
    elif scores.goal_met is None:
        findings.append(("The plant declares no goal, so judge it by its return.", False))
    elif scores.goal_met:
        findings.append(("The integer program meets the plant's goal.", False))
    else:
        findings.append(("The integer program misses the plant's goal.", True))
    if chip is not None:
        outcome = "passed" if chip.passed else "FAILED"
        findings.append((f"It {outcome} its checks on {chip.board or chip.port}.", not chip.passed))
    return " ".join(text for text, _ in findings), any(bad for _, bad in findings)


def _hil_result(source: HilSource, model: Model) -> HilResult:
    advice = "save one with inkloop hil MODEL --json > FILE"
    try:
        if isinstance(source, str | PathLike):
            result = HilResult.model_validate(
                json.loads(read_file(source, 2**20, "a hil result", advice))
            )
        else:
            result = HilResult.model_validate(source)
    except (ValueError, RecursionError):
        raise InkloopError(f"{source} is not the result of a finished hil run; {advice}") from None
    if result.hash != model.hash:
        raise InkloopError(
            f"the hil result is for model {result.hash!r}, not {model.hash}; run inkloop hil again"
        )
    return result
