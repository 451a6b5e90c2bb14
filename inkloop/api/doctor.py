"""`doctor`: what this machine lacks for the boards."""

from dataclasses import dataclass

from inkloop.hil.boards import DEFAULT
from inkloop.hil.doctor import Finding, examine


@dataclass(frozen=True)
class Diagnosis:
    ready: bool
    """Whether the default board can be used."""
    findings: tuple[Finding, ...]


def doctor() -> Diagnosis:
    """What is missing on this machine, and how to get it."""
    findings = examine()
    essential = [finding for finding in findings if finding.subject in (DEFAULT, "build cache")]
    return Diagnosis(all(finding.ok for finding in essential), tuple(findings))
