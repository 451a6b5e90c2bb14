"""The active learning method: ink the data, read off paths and spread, partition, and repeat."""

from contextlib import suppress
from itertools import product

import numpy as np
from pydantic import Field

from inkloop.base.arrays import Matrix, Vector
from inkloop.base.errors import InkloopError
from inkloop.base.progress import Status
from inkloop.base.records import parse_options
from inkloop.trainer.controller.controller import Policy
from inkloop.trainer.fit.examples import Examples
from inkloop.trainer.fit.supervised import FitConfig, FittedPolicy, divide, smallest_good
from inkloop.trainer.ids.ink import LEVELS, paths_and_trust, spread_ink
from inkloop.trainer.ids.options import InkOptions
from inkloop.trainer.ids.planes import MAX_KNOTS, Planes
from inkloop.trainer.kernel import at, call, compiled

MOST_RULES, MOST_ROWS, PATIENCE = 64, 200_000, 2
DROPS = (0.15, 0.3, 0.6, 1.2)
"""The widths that are tried when none is given: sparse data needs wide drops."""


class Options(InkOptions):
    """With `sets` given, the partition is fixed."""

    knots: int = Field(default=33, ge=2, le=MAX_KNOTS)
    trust: bool = True


def learn(config: FitConfig, examples: Examples) -> Policy:
    """Partition the input whose division most narrows the spread, while unseen rows gain."""
    options = parse_options(Options, config.options, "alm")
    fitting, judging = divide(examples)
    inputs, outputs = examples.points.shape[1], examples.targets.shape[1]

    def judged(planes: Planes, ink: Matrix) -> FittedPolicy:
        policy = _policy(planes, ink, options)
        return FittedPolicy(policy, judging.errors(policy))

    def planes_of(sets: tuple[int, ...]) -> Planes:
        return options.model_copy(update={"sets": sets}).planes(inputs, outputs, config.allows)

    planes = planes_of(options.sets or (1,))
    widths = (options.drop,) if "drop" in options.model_fields_set else DROPS
    seen: dict[FittedPolicy, tuple[Planes, float]] = {}
    idle = 0
    while True:
        config.progress(Status("inking planes"))
        least = min((c.loss for c in seen), default=np.inf)
        trials = {judged(planes, inked(planes, fitting, width)): width for width in widths}
        best = min(trials, key=lambda c: c.loss)
        seen[best] = planes, trials[best]
        idle = 0 if best.loss < 0.98 * least else idle + 1
        if options.sets or idle >= PATIENCE or best.loss <= (2 * config.tolerance) ** 2:
            break
        finer = []
        # Two sets see nothing of an even function, so adding two is tried as well as one.
        for i, more in product(range(inputs), (1, 2)):
            with suppress(InkloopError):
                sets = tuple(m + more * (j == i) for j, m in enumerate(planes.sets))
                finer.append(planes_of(sets))
        finer = [p for p in finer if planes.counts["rules"] < p.counts["rules"] <= MOST_RULES]
        if not finer:
            break
        planes = min(finer, key=lambda p: spread(inked(p, fitting[:4000], widths[0])))
    planes, width = seen[smallest_good(list(seen), config.tolerance)]
    return _policy(planes, inked(planes, examples[:MOST_ROWS], width), options)


def spread(ink: Matrix) -> float:
    """The variance of the ink about its narrow paths, weighted by how much there is."""
    paths, _ = paths_and_trust(ink)
    distance = np.linspace(-1, 1, LEVELS) - paths[..., None]
    return float(np.sum(ink * distance**2) / np.sum(ink))


def inked(planes: Planes, examples: Examples, width: float) -> Matrix:
    """The planes after one drop for each example."""
    ink = np.zeros((planes.size, examples.targets.shape[1], LEVELS))
    basis, rows = planes.basis(), np.hstack([examples.points, examples.targets])
    scratch = (np.zeros(size) for size in (2 * planes.active, planes.knots[0], LEVELS, planes.size))
    _ink_rows(basis.code.address, basis.data, np.zeros(basis.memory), rows, width, ink, *scratch)
    return ink


def _policy(planes: Planes, ink: Matrix, options: Options) -> Policy:
    paths, trust = paths_and_trust(ink, options.path == "bisector")
    if options.trust:
        planes = planes.model_copy(update={"trust": tuple(trust.tolist())})
    return Policy(planes, paths)


@compiled
def _ink_rows(
    basis: int,
    layout: Vector,
    scratch: Vector,
    rows: Matrix,
    width: float,
    ink: Matrix,
    pairs: Vector,
    across: Vector,
    up: Vector,
    wet: Vector,
) -> None:
    for row in range(len(rows)):
        point = at(rows, row * rows.shape[1])
        count = call(basis, at(layout, 0), at(scratch, 0), point, at(pairs, 0))
        actions = at(point, rows.shape[1] - ink.shape[1])
        spread_ink(ink, at(pairs, 0), count, actions, 1.0, width, across, up, wet)
