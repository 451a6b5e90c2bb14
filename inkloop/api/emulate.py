"""`emulate`: an emulated board that runs a model until it is stopped."""

from collections.abc import Iterator
from contextlib import contextmanager

from inkloop.base.progress import Progress, Status, quiet
from inkloop.codegen.model import ModelSource
from inkloop.hil.boards import DEFAULT, emulated_board
from inkloop.hil.build import project
from inkloop.hil.build.install import Running, start_emulator
from inkloop.hil.target import open_target


@contextmanager
def emulate(
    model: ModelSource, board: str = DEFAULT, *, progress: Progress = quiet
) -> Iterator[Running]:
    """An emulated board with the agent on it, for the length of a `with` block.

    It serves one client after another at `.port`, and resets for each as an Uno does.
    """
    source, target = open_target(model), emulated_board(board)
    progress(Status(f"building for {board}"))
    build = project.build(target, source.project("agent", target))
    with start_emulator(build, upload=False) as running:
        yield running
