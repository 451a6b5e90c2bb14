"""`demo`: the whole path, from the pendulum to a verified chip."""

from dataclasses import dataclass
from pathlib import Path

from inkloop.api.export import Exported, export
from inkloop.api.hil import Verified, hil
from inkloop.api.report import REPORT, Reported, report
from inkloop.api.train import Trained, train
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, quiet
from inkloop.base.replacing import check_replaceable
from inkloop.hil.boards import DEFAULT, find_board


@dataclass(frozen=True)
class Demonstrated:
    """The headline figures, and each step's own result."""

    passed: bool
    return_mean: float | None
    success_rate: float | None
    rules: int
    vectors: int
    mismatches: int
    flash_bytes: int | None
    ram_bytes: int
    worst_cycles: int | None
    trained: Trained
    exported: Exported
    verified: Verified
    reported: Reported


def demo(output: FilePath = "inkloop-demo", *, progress: Progress = quiet) -> Demonstrated:
    """Train the pendulum, export it into `output`, test it on an emulated chip, and report."""
    find_board(DEFAULT).require()
    model = Path(output, "pendulum.json")
    check_replaceable(model.with_suffix(".html"), REPORT)
    trained = train("pendulum", model, progress=progress)
    if trained.interrupted:
        raise KeyboardInterrupt
    exported = export(model, output)
    verified = hil(model, DEFAULT, progress=progress)
    return Demonstrated(
        passed=verified.passed and bool(trained.goal_met),
        return_mean=trained.return_mean,
        success_rate=trained.success_rate,
        rules=trained.rules,
        vectors=verified.vectors,
        mismatches=verified.mismatches,
        flash_bytes=verified.flash_bytes,
        ram_bytes=verified.ram_bytes,
        worst_cycles=verified.worst_cycles,
        trained=trained,
        exported=exported,
        verified=verified,
        reported=report(model, model.with_suffix(".html"), hil=verified, progress=progress),
    )
