"""Learning a policy of any family from examples: least squares, coarse to fine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.base.errors import InkloopError
from inkloop.base.progress import Progress, Status, quiet
from inkloop.base.records import Record
from inkloop.trainer.controller.controller import Policy
from inkloop.trainer.controller.regression import design, evaluate
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.fit.examples import Examples, held_count
from inkloop.trainer.fit.solving import scaled, solve

SEARCH_ROWS, MOST_VALUES, MOST_STEPS, MOST_WORK, PASSES = 20_000, 640, 60, 1.5e9, 3
"""Bounds on the search. Work is counted in multiplications, so that results repeat."""
RANKING_WORK, RANKING_ROWS = 1e6, (600, 3000)
TRIED, PATIENCE = 3, 4
"""Larger structures fitted at each step, and steps without gain before growth stops."""
ANCHORS = 2000
"""Points all over the input space, which decide a fit only where the examples are silent."""


class Options(Record):
    """It has none."""


@dataclass(frozen=True, eq=False)
class FitConfig:
    """What a supervised learner is given, besides its examples."""

    family: type[Structure]
    rng: np.random.Generator
    tolerance: float
    """An RMS error, as a share of the output's span, below which smaller is better than closer."""
    limits: Mapping[str, int] = field(default_factory=dict)
    options: Mapping[str, object] = field(default_factory=dict)
    progress: Progress = quiet
    earlier: Policy | None = None
    """A policy fitted to most of the same examples, whose structure may be kept."""

    def allows(self, structure: Structure) -> bool:
        return structure.within(self.limits)


@dataclass(frozen=True, eq=False)
class FittedPolicy:
    policy: Policy
    errors: Vector
    """Squared, on each of the rows that judge."""

    @property
    def size(self) -> int:
        return self.policy.structure.size

    @cached_property
    def loss(self) -> float:
        return float(self.errors.mean())

    def as_good_as(self, other: "FittedPolicy", tolerance: float) -> bool:
        """Within the tolerance, or worse by no more than one standard error, or than 1%."""
        gap = self.errors - other.errors
        standard_error = max(float(gap.std()) / math.sqrt(len(gap)), 0.02 * other.loss)
        return self.loss <= max((2 * tolerance) ** 2, other.loss + min(standard_error, other.loss))


def divide(examples: Examples) -> tuple[Examples, Examples]:
    """Rows to fit candidates on, and other rows to judge them on."""
    some = examples[:SEARCH_ROWS]
    return some[held_count(len(some)) :], some[: held_count(len(some))]


def smallest_good(candidates: list[FittedPolicy], tolerance: float) -> FittedPolicy:
    best = min(candidates, key=lambda c: c.loss)
    good = [c for c in candidates if c.as_good_as(best, tolerance)]
    return min(good, key=lambda c: (c.size, c.loss))


@dataclass(eq=False)
class _Search:
    config: FitConfig
    fitting: Examples
    judging: Examples
    anchors: Matrix
    seen: list[FittedPolicy] = field(default_factory=list)
    work: float = 0.0

    @property
    def best(self) -> FittedPolicy:
        return min(self.seen, key=lambda c: c.loss)

    @property
    def close_enough(self) -> bool:
        return self.best.loss <= (2 * self.config.tolerance) ** 2

    def attempt(self, structure: Structure, guide: Policy | None) -> FittedPolicy:
        self.work += len(self.fitting) * _effort(structure, self.anchors) + _solving(structure)
        policy = solve(structure, self.fitting, self.anchors, guide)
        self.seen.append(FittedPolicy(policy, self.judging.errors(policy)))
        return self.seen[-1]


def learn(config: FitConfig, examples: Examples) -> Policy:
    """Grow while unseen rows gain, prune while they do not lose, then refit on every row.

    It grows again after pruning, because what was dropped made every larger step dearer.
    """
    anchors = config.rng.uniform(-1, 1, (ANCHORS, examples.points.shape[1]))
    if config.earlier is not None:
        return scaled(solve(config.earlier.structure, examples, anchors, config.earlier))
    simplest = config.family.simplest(anchors.shape[1])
    if not config.allows(simplest):
        least = " and ".join(f"{n} {kind}" for kind, n in simplest.counts.items())
        raise InkloopError(f"the smallest policy for these inputs has {least}; raise the limit")
    search = _Search(config, *divide(examples), anchors)
    chosen = search.attempt(simplest, None)
    for _ in range(PASSES):
        before = chosen
        _grow(search, chosen)
        chosen = _prune(search, smallest_good(search.seen, config.tolerance))
        if search.close_enough or chosen is before:
            break
    structure = chosen.policy.structure
    rows = max(SEARCH_ROWS, int(MOST_WORK / 3 / _effort(structure, anchors)))
    return scaled(solve(structure, examples[:rows], anchors, chosen.policy))


def _grow(search: _Search, current: FittedPolicy) -> None:
    config, fitting = search.config, search.fitting
    mark, idle, end = current, 0, search.work + MOST_WORK
    for _ in range(MOST_STEPS):
        config.progress(Status("choosing a structure", best=50 * math.sqrt(search.best.loss)))
        stalled = idle >= PATIENCE and current.size > 1.5 * mark.size
        if search.close_enough or stalled or search.work > end:
            return
        effort = _effort(current.policy.structure, search.anchors)
        some = fitting[: int(np.clip(RANKING_WORK / effort, *RANKING_ROWS))]
        need = some.targets - evaluate(current.policy, some.points)
        options = current.policy.structure.finer(some.points, need)
        search.work += sum(len(some) * effort + _solving(option) for option in options)
        most = min(MOST_VALUES, 2 * len(fitting))
        larger = [option for option in options if config.allows(option) and option.size <= most]
        if not larger:
            return
        tried = [search.attempt(structure, current.policy) for structure in larger[:TRIED]]
        current = max(tried, key=partial(_gain, current))
        mark, idle = (current, 0) if current.loss < 0.99 * mark.loss else (mark, idle + 1)


def _prune(search: _Search, current: FittedPolicy) -> FittedPolicy:
    end = search.work + MOST_WORK
    while search.work < end:
        smaller = sorted(current.policy.structure.coarser(), key=lambda s: s.size)
        tried = (search.attempt(s, current.policy) for s in smaller if s.size < current.size)
        good = next((c for c in tried if c.as_good_as(search.best, search.config.tolerance)), None)
        if good is None:
            break
        current = good
    return current


def _gain(old: FittedPolicy, new: FittedPolicy) -> float:
    """What a step takes off the error, for what it adds to the size."""
    gain = math.log((old.loss + 1e-18) / (new.loss + 1e-18))
    return gain / math.sqrt(new.size - old.size) if gain > 0 and new.size > old.size else gain


def _solving(structure: Structure) -> float:
    """The work of solving, which runs far faster for each multiplication than summing does."""
    return structure.size**3 / 20


def _effort(structure: Structure, anchors: Matrix) -> float:
    """Multiplications to add one row to the normal equations."""
    return float(np.count_nonzero(design(structure, anchors[:4])) / 4) ** 2 + 20
