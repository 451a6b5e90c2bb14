"""The default learner: two searches, each strong where the other is weak, and one contest.

An actor-critic on a rich structure learns from every step, and finds manoeuvres such as a
swing-up in seconds. Evolution grows a policy from the best linear one, and copes with sparse
rewards and with precision. The winner is then shrunk and smoothed for as long as that
costs next to nothing.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.base.records import Record, parse_options
from inkloop.trainer.controller.chain import Chain, normalise, with_scores
from inkloop.trainer.controller.controller import (
    FloatController,
    with_scaled_scores,
    zero_controller,
)
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.learners import described
from inkloop.trainer.learners.actor_critic import ActorCritic, first_rounds, later_rounds
from inkloop.trainer.learners.baselines import challenge
from inkloop.trainer.learners.budget import StepBudget
from inkloop.trainer.learners.job import Job
from inkloop.trainer.learners.linear import tune_linear
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.learners.shaping import BOLD, grow, overrule, polish, shrink, smooth
from inkloop.trainer.learners.space import transferred
from inkloop.trainer.learners.survey import Survey, ranged, survey, thinned
from inkloop.trainer.learners.symmetry import Mirror
from inkloop.trainer.learners.tournament import FINALISTS, Entry, Tournament, best_of

NARROW, NARROW_AT_RANDOM = 0.6, 0.3
"""An outer limit is replaced if a good controller, or a random one, covers less of it."""
CONTENDER = 0.9
"""The share of the small policy's progress that earns the actor-critic more rounds."""
CLEARLY = 3.0
"""The gain from polishing, in standard errors, that earns more growth."""
POLISHED_VALUES = 400
"""Evolution cannot improve a larger policy in the steps that are left."""
CRITIC_STEPS = 2_500_000
CRITIC_SHARE = {False: 0.85, True: 0.4}
"""Of the steps that are left, by whether there are scores: those need more polishing."""
SCORES_PAY = 0.1
"""The share of the progress over random actions by which scores must beat ordered levels."""
SCORE_BITS = 5
"""A stored model's scores are scaled up by as many, to stand above the noise that explores."""
TRIAL_ROUNDS = 3
"""Of the actor-critic, before that is judged. After one, its policy still leans on its noise."""


@dataclass(frozen=True, eq=False)
class Opening:
    """The first tries with one kind of action, from which the longer searches go on."""

    found: Survey
    learner: ActorCritic
    """On the rich structure."""
    large: Entry
    small: Entry
    linear: Entry

    @property
    def best(self) -> Entry:
        return best_of([self.large, self.small, self.linear])


def learn(job: Job) -> None:
    parse_options(Record, job.options, "auto")
    if job.plant.problem:
        described.learn(job, _learn)
        return
    with Runner(job) as runner, suppress(BudgetExhausted):
        _learn(runner, job.resume.controller if job.resume else None)
    if job.linear is None:
        challenge(job)


def _learn(runner: Runner, start: FloatController | None) -> None:
    job, runner.stage = runner.job, "surveying the plant"
    found = survey(runner)
    budget = StepBudget(runner, afresh=start is None)
    tournament = Tournament(runner, _episodes(budget, 0.003, job.plant.horizon, 100), found.floor)
    if start is None:
        opening = _best_opening(tournament, budget, found)
        found = opening.found
        _search(tournament, budget, opening)
    else:
        start_entry = tournament.enter(with_scaled_scores(start, SCORE_BITS))
        grow(tournament, budget, start_entry, None, budget.until(0.75))
    _finish(tournament, budget, found.mirror if start is None else None)


def _best_opening(tournament: Tournament, budget: StepBudget, found: Survey) -> Opening:
    """Discrete outputs are ordered levels, which cost the chip least, unless scores do better."""
    runner, chain = tournament.runner, with_scores(found.zero_policy.chain)
    if chain is None or runner.job.plant.signal_chain:
        return _opening(tournament, budget, found, 1)
    ordered = _opening(tournament, budget, found, TRIAL_ROUNDS)
    if tournament.saturated:
        return ordered
    zero_policy = zero_controller(chain, found.zero_policy.policy.structure)
    # A mirror flips an action's sign, which means nothing for a score.
    unordered = replace(found, zero_policy=zero_policy, mirror=None)
    scored = _opening(tournament, budget, unordered, TRIAL_ROUNDS)
    rivals = [scored.best.controller, ordered.best.controller]
    ours, theirs = tournament.restart(rivals, _episodes(budget, 0.007, runner.length, 400))
    promise = _promise(ours, scored.learner)
    handicap = ours.score - promise + SCORES_PAY * abs(promise - found.floor)
    chosen = scored if tournament.gains(ours.returns - handicap, theirs.returns) else ordered
    tournament.withdraw(theirs if chosen is scored else ours)
    return chosen


def _opening(tournament: Tournament, budget: StepBudget, found: Survey, rounds: int) -> Opening:
    runner, job, mirror = tournament.runner, tournament.job, found.mirror
    simplest = found.zero_policy.policy.structure
    rich = _rich(job, simplest.features)
    runner.stage = "trying an actor-critic"
    chain = ranged(job.plant, found.zero_policy.chain, found.readings, NARROW_AT_RANDOM, mirror)
    learner = _actor_critic(runner, chain, rich, mirror)
    large = first_rounds(tournament, learner, rounds, budget.until(0.4))
    small = first_rounds(
        tournament, _actor_critic(runner, chain, simplest, mirror), 2, budget.until(0.04)
    )
    runner.stage = "tuning a linear controller"
    share = 0.2 if job.plant.signal_chain else 0.08
    linear = tune_linear(tournament, found, budget.until(0.5, max(200_000, share * budget.left)))
    return Opening(found, learner, large, small, linear)


def _search(tournament: Tournament, budget: StepBudget, opening: Opening) -> None:
    runner, job, found = tournament.runner, tournament.job, opening.found
    learner, large, small, linear = opening.learner, opening.large, opening.small, opening.linear
    simplest, rich = small.controller.policy.structure, large.controller.policy.structure
    chain, mirror, job.linear = large.controller.chain, found.mirror, linear.controller
    start = small.controller if tournament.beats(small, linear) else linear.controller

    seen = np.vstack([_covered(tournament), found.readings[::4]])
    chain = ranged(job.plant, chain, seen, NARROW, mirror)
    if _far_apart(chain, large.controller.chain) and not chain.scored:
        learner = _actor_critic(runner, chain, rich, mirror)
    if _far_apart(chain, start.chain):
        points = np.clip(normalise(chain.features, seen), -1, 1)
        start = transferred(start, chain, simplest, points, mirror)
    entrants = dict.fromkeys([large.controller, start, linear.controller])
    large, line, *_ = tournament.restart([*entrants], _episodes(budget, 0.007, runner.length, 400))
    if tournament.saturated:
        return

    if chain.scored:
        line = overrule(tournament, line, budget.until(0.05))
    if job.plant.compiled:
        grow(tournament, budget, line, mirror, budget.until(0.6))
    if _promise(large, learner) - found.floor > CONTENDER * (line.score - found.floor):
        if chain.scored:
            overruled = overrule(tournament, large, budget.until(0.15))
            if overruled is not large:
                learner.controller = overruled.controller
        runner.stage = "training the actor-critic"
        most = CRITIC_STEPS if rich != simplest else CRITIC_STEPS / 5
        later_rounds(tournament, learner, budget.until(CRITIC_SHARE[bool(chain.scored)], most))
    if not job.plant.compiled and not tournament.beats(tournament.best, line):
        grow(tournament, budget, line, mirror, budget.until(0.75), BOLD)


def _finish(tournament: Tournament, budget: StepBudget, mirror: Mirror | None) -> None:
    runner, best = tournament.runner, tournament.best
    features = len(best.controller.chain.features)
    if (
        tournament.saturated
        and tournament.winner.size <= tournament.job.family.simplest(features).size
    ):
        return
    if best.controller.chain.scored:
        best = overrule(tournament, best, budget.until(0.3))
    if best.controller.policy.values.size <= POLISHED_VALUES:
        runner.stage = "polishing"
        # Without the mirror: a plant may be only nearly symmetric.
        polished = polish(tournament, best.controller, None, budget.until(0.25))
        if tournament.gains(polished.returns, best.returns, CLEARLY):
            grow(tournament, budget, polished, None, budget.until(0.6))
    episodes = max(len(tournament.seeds), _episodes(budget, 0.25 / FINALISTS, runner.length, 1000))
    tournament.restart([entry.controller for entry in tournament.leaders()], episodes)
    runner.stage = "shrinking"
    shrink(tournament, mirror, budget.until(0.9 if tournament.job.plant.problem else 0.75))
    if not tournament.job.plant.problem:
        smooth(tournament, mirror)


def _promise(entry: Entry, learner: ActorCritic) -> float:
    """Without their noise, scores that are nearly tied can do far worse than they soon will."""
    return max(entry.score, learner.explored) if entry.controller.chain.scored else entry.score


def _far_apart(chain: Chain, other: Chain) -> bool:
    """Whether some range is so different that it is worth starting again."""
    ratios = [a.half_width / b.half_width for a, b in zip(chain.inputs, other.inputs, strict=True)]
    return max(max(ratios), 1 / min(ratios)) > 1.5


def _covered(tournament: Tournament) -> Matrix:
    """The readings of the leader's better episodes: the others may wander anywhere."""
    seen = tournament.runner.explore(
        tournament.best.controller, tournament.job.seeds(min(20, len(tournament.seeds))), 0.2
    )
    better = seen.outcomes.returns >= np.quantile(seen.outcomes.returns, 0.25)
    return thinned(seen.readings[np.repeat(better, seen.outcomes.steps)])


def _rich(job: Job, features: int) -> Structure:
    """The family's rich structure, cut down to the job's limits."""
    structure = job.family.rich(features)
    while not job.allows(structure):
        fewer = [s for s in structure.coarser() if s.counts != structure.counts]
        structure = max(fewer, key=lambda s: s.size, default=job.family.simplest(features))
    return structure


def _actor_critic(
    runner: Runner, chain: Chain, structure: Structure, mirror: Mirror | None
) -> ActorCritic:
    return ActorCritic(runner, zero_controller(chain, structure), mirror)


def _episodes(budget: StepBudget, share: float, length: float, most: int) -> int:
    return int(np.clip(share * budget.left / length, 8, most))
