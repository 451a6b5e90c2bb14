"""`demo`: the whole path, from a described swing-up to a verified chip."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from inkloop.api.export import Exported, export
from inkloop.api.hil import Verified, hil
from inkloop.api.report import REPORT, Reported, report
from inkloop.api.train import Trained, train
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, quiet
from inkloop.base.replacing import FileKind, check_replaceable, objection, write_output
from inkloop.base.seal import MARKER
from inkloop.hil.boards import DEFAULT, find_board

SOURCES = {"pendulum.toml": "cart_pole.toml", "cart_pole.py": "cart_pole.py"}
SOURCE = FileKind("the demo's plant", f"# {MARKER}".encode(), (".toml", ".py"))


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
    """Learn to swing up a cart-pole, export it, test it on an emulated chip, and report.

    Its description goes into `output` too. If that has been edited, the edited one is trained.
    """
    find_board(DEFAULT).require()
    model = Path(output, "pendulum.json")
    check_replaceable(page := model.with_suffix(".html"), REPORT)
    for name, example in SOURCES.items():
        if objection(path := Path(output, name), SOURCE) is None:
            text = (files("inkloop.examples") / example).read_text(encoding="utf-8")
            write_output(
                path, SOURCE, f"# {MARKER}. You may edit it and run the demo again.\n{text}"
            )
    plant = model.with_suffix(".toml")
    trained = train(plant, model, progress=progress)
    model = trained.path or model
    if trained.interrupted:
        raise KeyboardInterrupt
    exported = export(model, output)
    verified = hil(model, DEFAULT, plant=plant, progress=progress)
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
        reported=report(model, page, plant=plant, hil=verified, progress=progress),
    )
