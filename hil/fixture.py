"""A board as a regression test sees it: a controller to step, and claims that raise if untrue."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from inkloop.base.arrays import Vector
from inkloop.base.files import FilePath
from inkloop.base.seeds import EVAL_SEED
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.model import ModelSource
from inkloop.codegen.model_plant import PlantSource
from inkloop.hil.checks.checks import VECTORS, Result
from inkloop.hil.session import Session, make_plan, open_session
from inkloop.trainer.evaluation.score import Score

_TIMED_CHECKS = ("step-edges", "step-sequence", "step-sweep")


class BoardUnderTest:
    def __init__(self, session: Session, plant: PlantSource | None, recording: bool) -> None:
        self.session, self.device = session, session.device
        self.fault = 0
        """The last step's fault code."""
        self._plant, self._recording = plant, recording
        self._reference = Reference(session.model.program)
        self._checked: set[str] = set()

    def reset(self) -> None:
        self.device.reset()
        self.fault = 0

    def step(self, readings: ArrayLike) -> Vector:
        """One step on the chip, from readings to actions in the user's units."""
        result = self.device.steps(self._reference.to_counts(np.ravel(readings))[None])[0]
        self.fault = int(result[-1])
        return self._reference.to_units(result[:-1])

    def verify(
        self, *checks: str, seed: int = 0, vectors: int = VECTORS, sweep: int | None = None
    ) -> None:
        """Assert that the chip equals Python in the named checks, or in all of them."""
        __tracebackhide__ = True
        model = self.session.model
        plan = make_plan(model, checks, plant=self._plant, seed=seed, vectors=vectors, sweep=sweep)
        results = self.session.check(plan, checks)
        self.reset()
        _require(results)
        if sweep is None and vectors >= VECTORS:
            self._checked.update(result.name for result in results)

    def golden(self, path: FilePath, *, episodes: int = 1, tolerance: int = 0) -> None:
        """Assert that the chip repeats a golden trace, which --inkloop-record first rewrites."""
        __tracebackhide__ = True
        if self._recording:
            self.session.record(path, episodes, plant=self._plant)
        _require([self.session.replay(path, tolerance)])

    def score(self, episodes: int = 5, seed: int = EVAL_SEED) -> Score:
        """The closed-loop score with the chip in control."""
        return self.session.score(episodes, seed, self._plant)

    @property
    def worst_cycles(self) -> int:
        """The longest step, whichever tests ran before. Instructions, on the 32-bit emulators."""
        if missing := [name for name in _TIMED_CHECKS if name not in self._checked]:
            self.verify(*missing)
        return self.session.measured("worst_cycles")

    @property
    def flash_bytes(self) -> int:
        return self.session.measured("flash_bytes")

    @property
    def ram_bytes(self) -> int:
        return self.session.ram_bytes


def _require(results: Sequence[Result]) -> None:
    __tracebackhide__ = True
    failures = [f"{result.name}: {result.failure}" for result in results if result.failure]
    if failures:
        raise AssertionError("\n".join(failures))


@contextmanager
def board_under_test(
    model: ModelSource,
    board: str | None = None,
    port: str | None = None,
    plant: PlantSource | None = None,
    *,
    recording: bool = False,
) -> Iterator[BoardUnderTest]:
    with open_session(model, board, port, plant=plant) as session:
        yield BoardUnderTest(session, plant, recording)
