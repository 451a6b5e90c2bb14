"""Finding the structure: growing a policy while that pays, and shrinking it while that is free."""

from dataclasses import dataclass

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.controller import FloatController, decisions
from inkloop.trainer.controller.regression import least_squares, unclamped
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.learners.actor_critic import ActorCritic
from inkloop.trainer.learners.budget import StepBudget
from inkloop.trainer.learners.evolution import evolve
from inkloop.trainer.learners.job import Learned
from inkloop.trainer.learners.smoothing import smoothed
from inkloop.trainer.learners.space import bounded, everywhere, free_directions, transferred
from inkloop.trainer.learners.survey import thinned
from inkloop.trainer.learners.symmetry import Mirror
from inkloop.trainer.learners.tournament import Entry, Tournament, best_of, ranking

SIGMA, POLISH = 0.5, 0.15
"""The search's first step, as a share of the size of the output: after growth, and otherwise."""
OVERRULED = 0.98
"""The share of the states at one end of a feature in which a raised score wins."""
SHARES = (0.1, 0.3, 0.5)
"""Of all the states, in which a score that is raised everywhere wins."""
PATIENCE = 3
MOST_VALUES = 400
PROBE_STEPS, PROBE_NOISE = 6000, 0.3


@dataclass(frozen=True)
class Pace:
    growth: float
    """The least factor by which a step enlarges a small policy."""
    share: float
    """Of the budget that is left, for tuning one step."""
    tries: int
    """Steps in a row that may gain nothing; one more on a compiled plant."""


STEADY, BOLD = Pace(1.3, 0.2, 2), Pace(2.0, 0.14, 3)
"""Growing from nothing on a small budget cannot afford small steps."""


def grow(
    tournament: Tournament,
    budget: StepBudget,
    line: Entry,
    mirror: Mirror | None,
    end: float,
    pace: Pace = STEADY,
) -> None:
    """Refine where the critic asks for most, tune, and repeat."""
    tournament.runner.stage = "growing the policy"
    job, failures, best = tournament.job, 0, line
    while failures < pace.tries + job.plant.compiled and job.steps < end:
        start = line.controller
        visited = _visited(tournament, start)
        probe = ActorCritic(tournament.runner, start, mirror)
        for _ in range(2):
            batch = probe.explore(PROBE_STEPS, PROBE_NOISE * _output_size(start, visited))
        structure = start.policy.structure
        while structure.size < min(pace.growth * line.size, line.size + 12):
            options = (_closed(s, mirror) for s in structure.finer(batch.points, batch.need))
            larger = next((s for s in options if job.allows(s) and s.size <= MOST_VALUES), None)
            if larger is None:
                break
            structure = larger
        start = transferred(start, start.chain, structure, visited, mirror)
        line = _tuned(tournament, start, visited, mirror, SIGMA, min(end, budget.until(pace.share)))
        failures = 0 if tournament.beats(line, best) else failures + 1
        if tournament.beats(best, line):
            line = best
        best = best_of([best, line])


def polish(
    tournament: Tournament, start: FloatController, mirror: Mirror | None, end: float
) -> Entry:
    return _tuned(tournament, start, _visited(tournament, start), mirror, POLISH, end)


def overrule(tournament: Tournament, best: Entry, end: float) -> Entry:
    """Raise one score until its level wins somewhere new, for as long as some such change pays.

    Small steps in a score that never wins there change nothing, so no other search finds these.
    """
    runner, job = tournament.runner, tournament.job
    runner.stage = "trying other levels"
    while job.steps < end:
        start = best.controller
        rivals = bounded(start.policy.values.ravel() + _raises(start, _visited(tournament, start)))
        for episodes, survivors in ((1, len(rivals) // 4), (2, 4), (8, 1)):
            rivals = rivals[ranking(runner.compare(start, rivals, job.seeds(episodes)))[:survivors]]
        entry = tournament.enter(start.with_values(rivals[0]))
        if not tournament.beats(entry, best):
            break
        best = entry
    return best


def _raises(controller: FloatController, visited: Matrix) -> Matrix:
    """Changes of the values that each make one level win in more of the visited states.

    For each end of each feature, its score gains a ramp from the middle of the visited range. Or
    it gains a constant, to win where it came closest.
    """
    policy, low, high = controller.policy, visited.min(axis=0), visited.max(axis=0)
    points = np.vstack([visited, everywhere(policy.structure)[: len(visited) // 10]])
    places = (2 * points - low - high) / np.maximum(high - low, 1e-3)
    ramps = np.clip(np.hstack([places, -places]), 0, 1)
    shapes = least_squares(policy.structure, points, ramps, ridge=1e-6).values.T
    actions, moves = unclamped(policy, visited), []
    for columns in controller.chain.score_columns:
        lags = actions[:, columns].max(axis=1, keepdims=True) - actions[:, columns]
        levels = np.eye(actions.shape[1])[columns]
        for ramp, shape in zip(ramps[: len(visited)].T, shapes, strict=True):
            far = ramp >= ramp.max() / 2
            needed = np.quantile(lags[far] / np.maximum(ramp[far, None], 0.5), OVERRULED, axis=0)
            moves.append(np.kron(shape, needed[:, None] * levels))
        for needed in np.quantile(lags, SHARES, axis=0):
            moves.append(np.kron(np.ones(policy.structure.size), needed[:, None] * levels))
    return np.vstack(moves)


def shrink(tournament: Tournament, mirror: Mirror | None, end: float) -> None:
    """Bisect, among ever smaller copies of the winner, for the last that is not outweighed."""
    winner = tournament.winner.controller
    ladder = _ever_smaller(tournament, winner, mirror)
    good, bad = -1, len(ladder)
    while bad - good > 1 and tournament.job.steps < end:
        rung = (good + bad) // 2
        entry = tournament.enter(ladder[rung])
        spare = (end - tournament.job.steps) / 2
        if tournament.beats(tournament.best, entry) and spare > 10 * tournament.cost:
            entry = polish(tournament, ladder[rung], mirror, tournament.job.steps + spare)
        good, bad = (good, rung) if tournament.outweighs(tournament.best, entry) else (rung, bad)


def smooth(tournament: Tournament, mirror: Mirror | None) -> None:
    """Keep the smoothest copy of the winner that the best does not outweigh."""
    winner = tournament.winner
    if winner.size > MOST_VALUES:
        return
    tournament.runner.stage = "smoothing"
    for copy in smoothed(winner.controller, _visited(tournament, winner.controller), mirror):
        entry = tournament.enter(copy)
        if not tournament.outweighs(tournament.best, entry):
            tournament.job.keep(Learned(copy), entry.score)
            return


def _ever_smaller(
    tournament: Tournament, start: FloatController, mirror: Mirror | None
) -> list[FloatController]:
    """At each step, the smaller structure that changes the actions least for what it saves."""
    visited = _visited(tournament, start)[::2]

    def decided(controller: FloatController) -> Matrix:
        return decisions(controller.chain, unclamped(controller.policy, visited))

    wanted = decided(start)
    ladder, structure, error = [], start.policy.structure, 0.0
    while (options := structure.coarser()) and not tournament.job.over:
        copies = [transferred(start, start.chain, s, visited, mirror) for s in options[:12]]
        errors = [float(np.mean((decided(c) - wanted) ** 2)) for c in copies]
        saved = structure.size - np.array([s.size for s in options[:12]])
        choice = int(np.argmin((np.maximum(np.array(errors) - error, 0) + 1e-9) / saved))
        structure, error = options[choice], errors[choice]
        if error > 0.5 * np.mean(wanted**2):
            break
        if _closed(structure, mirror) == structure:
            ladder.append(copies[choice])
    return ladder


def _tuned(
    tournament: Tournament,
    start: FloatController,
    visited: Matrix,
    mirror: Mirror | None,
    sigma: float,
    end: float,
) -> Entry:
    moves = free_directions(start, visited, mirror)
    return evolve(tournament, start, moves, sigma * _output_size(start, visited), end, PATIENCE)


def _visited(tournament: Tournament, controller: FloatController) -> Matrix:
    runner = tournament.runner
    seeds = runner.job.seeds(max(4, int(PROBE_STEPS / runner.length)))
    seen = runner.explore(controller, seeds, PROBE_NOISE / 3)
    points = seen.watched[:, : controller.policy.structure.features]
    # Half are spaced evenly along the path, not in time, or a settled state would be all there is.
    travelled = np.cumsum(np.minimum(np.abs(np.diff(points, axis=0, append=0)).sum(axis=1), 0.2))
    moving = np.searchsorted(travelled, np.linspace(0, travelled[-1], len(points), endpoint=False))
    return thinned(np.vstack([points, points[moving]]))


def _output_size(controller: FloatController, visited: Matrix) -> float:
    """A policy that lives deep in saturation needs steps to match. Scores have no other scale."""
    size = float(np.sqrt(np.mean(unclamped(controller.policy, visited) ** 2)))
    scores_only = len(controller.chain.scored) == len(controller.chain.outputs)
    return size if scores_only and size else max(1.0, size)


def _closed(structure: Structure, mirror: Mirror | None) -> Structure:
    return structure if mirror is None else structure.symmetric(mirror.features)
