"""Rollouts for a learner: spread over the cores and charged to its job.

An episode depends only on its seed, so results do not depend on how the work was divided.
"""

import math
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields
from functools import partial
from statistics import median_low
from threading import Thread
from typing import Any, Self, TypeVar

import numpy as np

from inkloop.base.arrays import Integers, Matrix
from inkloop.base.errors import InkloopError
from inkloop.trainer.controller.control_kernel import control_kernel, population
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.learners.job import Job
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rollout import Outcomes, Trace, run, trace

T = TypeVar("T")

WORTH_A_THREAD, WORTH_A_PROCESS = 20_000, 500
"""Steps below which handing work over costs more than it saves."""
WORTH_STARTING = 30_000
"""Steps of a Python plant after which other processes are started."""

_copy: list[Plant] = []
"""In a worker process, its own plant."""


class BudgetExhausted(Exception):
    """The job's steps or time have run out."""


class Runner:
    """Threads share a compiled plant; a plant written in Python is copied into processes."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.stage = "training"
        self.length = float(job.plant.horizon)
        """The mean length of the latest episodes."""
        self.rate = math.inf
        """Steps a second of wall time, lately, with the learner's own work."""
        self._clock = time.monotonic()
        self._batches: deque[tuple[int, float]] = deque(maxlen=50)
        self._pool: Any = ThreadPoolExecutor(job.workers) if job.plant.compiled else None
        self._started: list[Future[object]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._started:
            self._hand_over()
            self._pool.shutdown(kill_workers=True)
        elif self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def _hand_over(self) -> None:
        """loky prints a KeyError if it is shut down before it has passed every task on."""
        with suppress(BrokenExecutor):
            last, deadline = self._pool.submit(_there, _nothing), time.monotonic() + 1
            while not (last.running() or last.done()) and time.monotonic() < deadline:
                time.sleep(0.001)

    def score(
        self, controller: FloatController, seeds: Integers, horizon: int | None = None
    ) -> Outcomes:
        values = controller.policy.values.reshape(1, -1)
        return Outcomes(self.compare(controller, values, seeds, horizon).table[0])

    def compare(
        self,
        controller: FloatController,
        values: Matrix,
        seeds: Integers,
        horizon: int | None = None,
    ) -> Outcomes:
        """Run the controller once with each row of flattened values, all from the same starts."""
        ways = self._ways(len(values) * len(seeds))
        if len(values) >= ways:
            parts, axis = [(part, seeds) for part in np.array_split(values, ways)], 0
        else:
            parts, axis = [(values, part) for part in np.array_split(seeds, ways)], 1
        tables = self._map([partial(_compare, controller, *part, horizon) for part in parts])
        return self._charged(Outcomes(np.concatenate(tables, axis)))

    def race(self, controllers: Sequence[FloatController], seeds: Integers) -> Outcomes:
        """As `compare`, for controllers whose chains also differ, but only in their numbers."""
        ways = min(self._ways(len(controllers) * len(seeds)), len(controllers))
        parts = np.array_split(np.arange(len(controllers)), ways)
        tasks = [partial(_race, [controllers[n] for n in part], seeds) for part in parts]
        return self._charged(Outcomes(np.concatenate(self._map([*tasks]))))

    def explore(self, controller: FloatController, seeds: Integers, noise: float = 0.0) -> Trace:
        """Trace the controller under action noise, watching its features, actions and noise."""
        parts = np.array_split(seeds, self._ways(len(seeds)))
        found = joined(self._map([partial(_explore, controller, part, noise) for part in parts]))
        self._charged(found.outcomes)
        return found

    def _ways(self, episodes: int) -> int:
        job = self.job
        steps = episodes * self.length
        late = time.monotonic() + steps / self.rate > job.began + job.seconds
        if job.over or late or job.steps + steps > job.max_steps:
            job.cut_short = True
            raise BudgetExhausted
        if job.plant.compiled:
            return max(1, min(job.workers, episodes, int(steps / WORTH_A_THREAD)))
        if job.workers > 1 and job.plant.remake and not self._pool and job.steps > WORTH_STARTING:
            from joblib.externals.loky import ProcessPoolExecutor

            self._pool = ProcessPoolExecutor(
                job.workers - 1, initializer=_adopt, initargs=(job.plant.remake,)
            )
            self._started = [self._pool.submit(_there, _nothing) for _ in range(job.workers - 1)]
        # A plant that cannot be copied, such as a rig on a serial port, stays in this process.
        if not self._started or not all(f.done() and not f.exception() for f in self._started):
            return 1
        return max(1, min(job.workers, episodes, int(steps / WORTH_A_PROCESS)))

    def _map(self, tasks: list[Callable[[Plant], T]]) -> list[T]:
        plant = self.job.plant
        if plant.compiled:
            threads = [self._pool.submit(task, plant) for task in tasks[1:]]
            return [tasks[0](plant), *(thread.result() for thread in threads)]
        try:
            processes = [self._pool.submit(_there, task) for task in tasks[1:]]
            first, others = tasks[0](plant), [process.result() for process in processes]
        except BrokenExecutor:
            raise InkloopError(
                f"a process that ran {plant.name} crashed or was killed; use --workers 1 to see why"
            ) from None
        self.job.worker_seconds += sum(seconds for _, seconds in others)
        return [first, *(result for result, _ in others)]

    def _charged(self, outcomes: Outcomes) -> Outcomes:
        steps = outcomes.steps
        self.length = float(steps.mean())
        self.job.spend(int(steps.sum()), steps.size, self.stage)
        then, self._clock = self._clock, time.monotonic()
        self._batches.append((int(steps.sum()), self._clock - then))
        if len(self._batches) > 1:
            # A batch that waited for the compiler says nothing of those to come.
            slowest = 10 * median_low(seconds / count for count, seconds in self._batches)
            taken = sum(min(seconds, slowest * count) for count, seconds in self._batches)
            self.rate = sum(count for count, _ in self._batches) / max(taken, 1e-9)
        return outcomes


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def joined(traces: list[Trace]) -> Trace:
    """Several traces as one."""
    if len(traces) == 1:
        return traces[0]
    columns = [np.concatenate([getattr(t, f.name) for t in traces]) for f in fields(Trace)[1:]]
    return Trace(Outcomes(np.concatenate([t.outcomes.table for t in traces])), *columns)


def _compare(
    controller: FloatController, values: Matrix, seeds: Integers, horizon: int | None, plant: Plant
) -> Matrix:
    kernel, watch = control_kernel(controller), controller.policy.structure.features
    members = population(kernel, values)
    return run(plant, kernel, seeds, horizon=horizon, members=members, watch=watch).table


def _race(controllers: list[FloatController], seeds: Integers, plant: Plant) -> Matrix:
    kernels = [control_kernel(controller) for controller in controllers]
    return run(plant, kernels[0], seeds, members=np.array([each.data for each in kernels])).table


def _explore(controller: FloatController, seeds: Integers, noise: float, plant: Plant) -> Trace:
    watch = controller.policy.structure.features + 2 * controller.policy.values.shape[1]
    return trace(plant, control_kernel(controller, noise), seeds, watch=watch)


def _adopt(remake: Callable[[], Plant]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr  # What the plant prints must not reach the caller's results.
    Thread(target=_leave_with, args=(os.getppid(),), daemon=True).start()
    _copy.append(remake())


def _leave_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _there(task: Callable[[Plant], T]) -> tuple[T, float]:
    began = time.process_time()
    return task(_copy[0]), time.process_time() - began


def _nothing(plant: Plant) -> None:
    """Finishes when the worker is ready."""
