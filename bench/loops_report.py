"""A line for each loop, and the summaries."""

from collections.abc import Iterable, Iterator, Sequence
from math import inf, nan
from statistics import median

from loops_bound import Floor
from loops_trial import Audit, Race, Score, Training

CLEARLY_FAILS, PASSES = 0.95, 0.98
_SETTLES = f"{'settles':<14}{'worn':<14}"
_TRAINING = f"{'goal_met':<9}{'CPU s':>6}{'cycles':>7}"
RIVAL_HEAD = f"{'loop':<24}{'peak':>6}{'IAE':>11}  {_SETTLES}".rstrip()
RACE_HEAD = f"{'loop':<24}{'IAE/PID':>8}{'set':>7}{'load':>7}  {_SETTLES}{_TRAINING}"
AUDIT_HEAD = f"{'loop':<16}{'kind':<12}{'impossible':<13}{_TRAINING}{'success':>9}  failures"
FLOOR_HEAD = f"{'loop':<24}{'IAE/PID':>8}"


def floor_line(floor: Floor) -> str:
    return f"{floor.name:<24}" + (f"{floor.ratio:8.2f}" if floor.ratio else "")


def floor_summary(floors: Sequence[Floor]) -> Iterator[str]:
    ratios = [floor.ratio for floor in floors if floor.ratio]
    yield f"Median of {len(ratios)}: {median(ratios or [nan]):.3f}."


def rival_line(race: Race) -> str:
    return f"{race.name:<24}{race.pid_peak:6.2f}{race.pid.iae:11.4g}  {_settles(race.pid)}".rstrip()


def race_line(race: Race) -> str:
    ours, pid = race.ours, race.pid
    if ours is None:
        return f"{race.name:<24}{_training(race.training)}"
    parts = f"{ours.set_point_iae / pid.set_point_iae:7.2f}{ours.load_iae / pid.load_iae:7.2f}"
    return f"{race.name:<24}{race.ratio:8.2f}{parts}  {_settles(ours)}{_training(race.training)}"


def audit_line(audit: Audit) -> str:
    start = f"{audit.name:<16}{audit.kind:<12}{audit.impossible:<13}{_training(audit.training)}"
    if audit.success_rate is None:
        return start
    reasons = ", ".join(f"{reason} {count}" for reason, count in audit.failures.items())
    return f"{start}{audit.success_rate:9.0%}  {reasons}".rstrip()


def rival_summary(races: Sequence[Race]) -> Iterator[str]:
    yield f"The PID settles {_settled([race.pid for race in races])}."


def race_summary(races: Sequence[Race]) -> Iterator[str]:
    """A loop with no controller has not settled, and its ratio is infinite."""
    yield f"{'kind':<12}{'median':>8}{'worst':>8}  settles"
    kinds = {race.kind: [each for each in races if each.kind == race.kind] for race in races}
    for kind, group in (kinds | {"all": races}).items():
        ratios = [inf if race.ratio is None else race.ratio for race in group]
        settled = _settled([race.ours for race in group])
        yield f"{kind:<12}{median(ratios):8.2f}{max(ratios):8.2f}  {settled}"
    yield from rival_summary(races)
    yield _named("False passes", (r for r in races if r.training.goal_met and r.ours.failure))
    yield from _training_summary(races)


def audit_summary(audits: Sequence[Audit]) -> Iterator[str]:
    passed = [audit for audit in audits if audit.training.goal_met]
    possible = [audit for audit in audits if not audit.impossible]
    missed = [audit for audit in possible if not audit.training.goal_met]
    impossible = len(audits) - len(possible)
    yield f"{len(audits)} descriptions, {impossible} impossible; {len(passed)} met their goal."
    yield _named("False passes", (a for a in passed if a.success_rate < CLEARLY_FAILS))
    yield _named("Passed though impossible", (a for a in passed if a.impossible))
    yield _named("False misses", (a for a in missed if (a.success_rate or 0) >= PASSES))
    yield _named("Refused though not made impossible", (a for a in missed if a.training.refusal))
    yield from _training_summary(audits)


def _training_summary(results: Sequence[Race | Audit]) -> Iterator[str]:
    yield _named("Refusals", (result for result in results if result.training.refusal))
    yield _named("Crashes", (result for result in results if result.training.crash))
    if seconds := [r.training.cpu_seconds for r in results if r.training.cpu_seconds is not None]:
        yield f"Training: median {median(seconds):.1f} CPU s, most {max(seconds):.1f}."


def _named(title: str, results: Iterable[Race | Audit]) -> str:
    names = [result.name for result in results]
    return f"{title}: {len(names)}" + (f" ({', '.join(names)})" if names else "")


def _settled(scores: Sequence[Score | None]) -> str:
    new = sum(not score.failure for score in scores if score)
    old = sum(not score.worn_failure for score in scores if score)
    return f"{new} of {len(scores)}, {old} worn"


def _settles(score: Score) -> str:
    return f"{score.failure or 'yes':<14}{score.worn_failure or 'yes':<14}"


def _training(training: Training) -> str:
    if training.cpu_seconds is None:
        reason = f"CRASH: {training.crash}" if training.crash else f"refused: {training.refusal}"
        return " ".join(reason.split())
    met = "yes" if training.goal_met else "no"
    return f"{met:<9}{training.cpu_seconds:6.1f}{training.worst_cycles!s:>7}"
