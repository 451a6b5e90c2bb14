"""`sweep`: train many seeds and sizes, and see what each byte and cycle buys."""

from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, parallel_config

from inkloop.api.train import Trained, check_workers, choose_family, train
from inkloop.base.errors import InkloopError, check_range
from inkloop.base.extras import install_command
from inkloop.base.files import FilePath
from inkloop.base.progress import Progress, Status, quiet
from inkloop.codegen.model import Model, check_model_destination, save_model
from inkloop.trainer.evaluation.record import Comparison
from inkloop.trainer.learners.runner import cores

MAX_RUNS = 10_000
CONNECT_SECONDS = 10


@dataclass(frozen=True)
class SweepRun:
    policy: str
    max_rules: int | None
    seed: int
    rules: int
    return_mean: float
    success_rate: float | None
    flash_bytes: int
    worst_cycles: int
    best_for_its_cost: bool
    """No other run that passes scores as well with no more flash and no more cycles."""
    path: Path | None
    model: Model = field(repr=False)
    goal_met: bool | None = None
    miss: str | None = None
    control: Comparison | None = None
    """On a described plant, these three are as in the verdict of `train`."""


@dataclass(frozen=True)
class Swept:
    """Every run is scored on the same fresh starts; the costs are an Uno's."""

    plant: str
    steps: int
    cpu_seconds: float
    runs: tuple[SweepRun, ...]


def sweep(
    plant: str,
    output: FilePath | None = None,
    *,
    seeds: int = 4,
    policies: Sequence[str] = ("ids",),
    max_rules: Sequence[int | None] = (None,),
    steps: int | None = None,
    seconds: float | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress = quiet,
) -> Swept:
    """Train once for each policy, size and seed, and keep the models in the folder `output`.

    `cluster` is the address of a Dask scheduler whose workers have inkloop and the plant.
    """
    check_range("seeds", seeds, 1, MAX_RUNS)
    check_workers(workers)
    families = dict.fromkeys(choose_family(policy, "auto", None) for policy in policies)
    plans = list(product(families, dict.fromkeys(max_rules), range(seeds)))
    check_range("the number of runs", len(plans), 1, MAX_RUNS)
    paths = [
        None if output is None else Path(output, f"{policy}-{rules or 'any'}-{seed}.json")
        for policy, rules, seed in plans
    ]
    for path in paths:
        check_model_destination(path)
    shared: dict[str, Any] = {"steps": steps, "seconds": seconds, "workers": 1}
    tasks = (
        delayed(train)(plant, policy=policy, max_rules=rules, seed=seed, **shared)
        for policy, rules, seed in plans
    )
    results: list[Trained] = []
    progress(Status("training", 0.0))
    with _backend(cluster, workers or cores()):
        for result, path in zip(Parallel(return_as="generator")(tasks), paths, strict=True):
            if result.interrupted:
                raise KeyboardInterrupt
            results.append(replace(result, path=save_model(result.model, path)))
            progress(Status("training", len(results) / len(plans)))
    figures = [(-(r.return_mean or 0.0), r.flash_bytes or 0, r.worst_cycles or 0) for r in results]
    passing = [own for own, result in zip(figures, results, strict=True) if not result.miss]
    runs = [
        SweepRun(
            policy=policy,
            max_rules=rules,
            seed=seed,
            rules=result.rules,
            return_mean=-own[0],
            success_rate=result.success_rate,
            flash_bytes=own[1],
            worst_cycles=own[2],
            best_for_its_cost=not result.miss
            and not any(_dominates(other, own) for other in passing),
            path=result.path,
            goal_met=result.goal_met,
            miss=result.miss,
            control=result.control,
            model=result.model,
        )
        for (policy, rules, seed), result, own in zip(plans, results, figures, strict=True)
    ]
    return Swept(
        plant=plant,
        steps=sum(result.steps for result in results),
        cpu_seconds=sum(result.cpu_seconds for result in results),
        runs=tuple(sorted(runs, key=lambda run: (run.flash_bytes, -run.return_mean))),
    )


def _dominates(costs: tuple[float, ...], others: tuple[float, ...]) -> bool:
    return costs != others and all(a <= b for a, b in zip(costs, others, strict=True))


@contextmanager
def _backend(cluster: str | None, workers: int) -> Iterator[None]:
    if cluster is None:
        try:
            with parallel_config(n_jobs=workers):
                yield
        except BrokenExecutor:
            raise InkloopError(
                "a training process died, from the plant's code or for want of memory; "
                "try inkloop train with --workers 1"
            ) from None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InkloopError(f"--cluster needs Dask; run {install_command('distributed')}") from None
    try:
        client = Client(cluster, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InkloopError(f"no Dask scheduler answers at {cluster} ({error}); check it") from None
    with client, parallel_config("dask", n_jobs=-1) as config:
        threads = sum(client.nthreads().values())
        if not threads:
            raise InkloopError(f"the Dask scheduler at {cluster} has no workers; start one")
        # Told of a single thread, joblib would run everything here instead.
        config["backend"].effective_n_jobs = lambda n_jobs: max(2, threads)
        yield
