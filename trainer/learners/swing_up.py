"""Learning a swing-up: a balancer first, and then evolution on rules that go round the circle."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from inkloop.base.arrays import Integers, Vector
from inkloop.base.progress import Status
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.learners.baselines import tuned_pid
from inkloop.trainer.learners.circle import Circle, Space, round_space
from inkloop.trainer.learners.cma_es import CMAES
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.swing_up import ANYWHERE, DESCRIBED, NEAR_TARGET, STARTS, SwingProblem
from inkloop.trainer.rollout import run

SECTORS = 12, 8, 4
"""In a turn: the first that the limits on size allow."""
POPULATION, SIGMA = 24, 0.8
EXPLORING, REFINING, ROUNDS = 60, 50, 3
"""Generations at first and in each later round, and the most such rounds."""
PATIENCES = 1.0, 1.0, 2.0, 4.0
"""The length of the episodes in each attempt. A weak drive needs many swings."""
SEARCHED, HARDEST = 24, 2
"""A refining generation also meets the worst starts that its mean has among some new ones."""
HOPELESS, NEARLY, SURE = 0.5, 0.975, 0.995
"""Success rates: for a fresh attempt, for no further attempt, and for no further round."""
CHECKED = {True: 200, False: 10}
"""Episodes, by whether the plant is compiled."""


def learn(job: Job, problem: SwingProblem) -> None:
    job.progress(Status("tuning a balancer"))
    balancer = tuned_pid(problem.balancing)[0].controller(job.family)
    search = _Search(job, problem)
    job.linear = problem.on_own_sensors(balancer)
    search.offer(job.linear, CHECKED[False])
    if job.resume:
        search.offer(job.resume.controller)
    space = _space(job, problem, balancer)
    with suppress(BudgetExhausted):
        for patience in PATIENCES if space else ():
            if space and search.best[0] < (SURE if job.resume else NEARLY):
                search.attempt(space, patience)


def _space(job: Job, problem: SwingProblem, balancer: FloatController) -> Space | None:
    chain = balancer.chain
    angle, kinds = problem.circle(chain), [(f.kind, f.of) for f in chain.specs]
    wanted = "rate", problem.angle.name
    rate = kinds.index(wanted) if wanted in kinds else (angle + 1) % len(kinds)
    closed = bool(problem.angle.turn)
    for sectors in (each * (2 - closed) for each in SECTORS):
        if job.allows(structure := job.family.round(len(kinds), angle, rate, sectors)):
            return round_space(
                balancer,
                structure,
                Circle(angle, rate, sectors, closed, closed and problem.is_odd(chain)),
            )
    return None


class _Search:
    def __init__(self, job: Job, problem: SwingProblem) -> None:
        self.job, self.problem = job, problem
        self.best = -1.0, 0.0
        """The success rate and the mean return of what the job has kept."""
        self._patience = 1.0
        self._seeds = job.seeds(CHECKED[job.plant.compiled])

    def offer(self, controller: FloatController, episodes: int | None = None) -> float:
        """Keep it if it is the best so far. Returns its success rate, as the verdict counts it."""
        usual = self.problem.judged().horizon * self.problem.every
        plant = self.problem.judged(controller.chain.every, round(self._patience * usual))
        outcomes = run(plant, control_kernel(controller), self._seeds[:episodes])
        success = outcomes.success_rate(plant) or 0.0
        if episodes and success == 1:
            return self.offer(controller)
        if (success, mean := float(outcomes.returns.mean()) / self._patience) > self.best:
            self.best = success, mean
            self.job.keep(Learned(controller), mean if success else None)
        return success

    def attempt(self, space: Space, patience: float) -> None:
        """The manoeuvre is found with half as many decisions, which is quicker to simulate."""
        problem, means, self._patience = self.problem, list[Vector](), patience
        strategy = CMAES(len(space.directions), SIGMA, POPULATION, self.job.rng)
        coarse, fine = (problem.swinging(n * problem.every, patience) for n in (2, 1))
        try:
            with self._on(coarse, "looking for a swing-up") as runner:
                for _ in range(EXPLORING):
                    seeds = self._starts([DESCRIBED, DESCRIBED, ANYWHERE])
                    means.append(_generation(runner, space, strategy, seeds, 2))
            for _ in range(ROUNDS):
                if not HOPELESS < self._refined(fine, space, strategy, means) < SURE:
                    break
            if problem.simulator.cost and self.best[0] >= NEARLY:
                self._refined(problem.own_cost(), space, strategy, means)
        except BudgetExhausted:
            for mean in means[-1:]:
                self.offer(problem.on_own_sensors(space.start.with_values(space.values(mean))))
            raise

    def _refined(self, plant: Plant, space: Space, strategy: CMAES, means: list[Vector]) -> float:
        """Failures are rare by now, so they are sought out. Noise is averaged out at the end."""
        with self._on(plant, "making the swing-up reliable") as runner:
            for _ in range(REFINING):
                tried = self._starts([DESCRIBED] * SEARCHED)
                returns = runner.compare(
                    space.start, space.values(strategy.mean[None]), tried
                ).returns
                usual = self._starts([DESCRIBED, NEAR_TARGET])
                seeds = np.append(usual, tried[np.argsort(returns[0])[:HARDEST]])
                means.append(_generation(runner, space, strategy, seeds, 1))
            values = space.values(np.array([np.mean(means[-n:], axis=0) for n in (1, 5, 12, 25)]))
            seeds = self._starts([DESCRIBED] * (len(self._seeds) // 2))
            best = runner.compare(space.start, values, seeds).returns.mean(axis=1).argmax()
        return self.offer(self.problem.on_own_sensors(space.start.with_values(values[best])))

    def _starts(self, kinds: Sequence[int]) -> Integers:
        return np.asarray(self.job.seeds(len(kinds)) // STARTS * STARTS + kinds)

    @contextmanager
    def _on(self, plant: Plant, stage: str) -> Iterator[Runner]:
        job, own = self.job, self.job.plant
        job.plant = plant
        try:
            with Runner(job) as runner:
                runner.stage = stage
                yield runner
        finally:
            job.plant = own


def _generation(
    runner: Runner, space: Space, strategy: CMAES, seeds: Integers, slower: int
) -> Vector:
    chain = space.start.chain
    start = replace(space.start, chain=chain.model_copy(update={"every": slower * chain.every}))
    outcomes = runner.compare(start, space.values(strategy.ask()), seeds)
    strategy.tell(np.argsort(-outcomes.returns.mean(axis=1), kind="stable"))
    return strategy.mean
