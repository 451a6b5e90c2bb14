"""Learning a swing-up: a balancer first, and then evolution on rules that go round the circle."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.base.progress import Status
from inkloop.trainer.controller.control_kernel import control_kernel
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.kernel import ENDED
from inkloop.trainer.learners.baselines import tuned_pid
from inkloop.trainer.learners.circle import Circle, Space, about_balancer, about_teacher
from inkloop.trainer.learners.cma_es import CMAES
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.plants.plant import Plant
from inkloop.trainer.rigs.swing_up import ANYWHERE, DESCRIBED, NEAR_TARGET, STARTS, SwingProblem
from inkloop.trainer.rollout import run

SECTORS = 12, 8, 4
"""In a turn: the first that the limits on size allow."""
POPULATION, SIGMA, FINE_SIGMA = 24, 0.8, 0.25
EXPLORING, REFINING = 60, 45
"""Generations at first, and in each later round."""
ATTEMPTS = 5
PROMISING = 0.6, 0.95, 0.975
"""The success rate that earns each further round. Without it, a fresh attempt does better."""
ENOUGH, SURE = 0.985, 0.995
"""Success rates for no further attempt, and for no further round."""
MOST_PATIENCE = 4.0
"""If an attempt is often not up in time, episodes double: a weak drive needs many swings."""
SEARCHED, HARDEST = 24, 2
"""A refining generation also meets the worst starts that its mean has among some new ones."""
CHECKED = {True: 300, False: 10}
"""Episodes, by whether the plant is compiled."""


def learn(job: Job, problem: SwingProblem) -> None:
    job.progress(Status("tuning a balancer"))
    balancer = tuned_pid(problem.balancing)[0].controller(job.family)
    search = _Search(job, problem)
    job.linear = problem.on_own_sensors(balancer)
    search.offer(job.linear)
    if job.resume:
        search.offer(job.resume.controller)
    circles = [_circle(problem, balancer, sectors) for sectors in SECTORS]
    allowed = [circle for circle in circles if job.allows(circle.structure(job.family))]
    with suppress(BudgetExhausted):
        for _ in range(ATTEMPTS if allowed else 0):
            if search.best[0] < ENOUGH:
                search.attempt(balancer, allowed[0])


def _circle(problem: SwingProblem, balancer: FloatController, sectors: int) -> Circle:
    chain, closed = balancer.chain, bool(problem.angle.turn)
    angle, kinds = problem.circle(chain), [(f.kind, f.of) for f in chain.specs]
    wanted = "rate", problem.angle.name
    rate = kinds.index(wanted) if wanted in kinds else (angle + 1) % len(kinds)
    odd = closed and problem.is_odd(chain)
    return Circle(len(kinds), angle, rate, sectors * (2 - closed), closed, odd)


@dataclass(eq=False)
class _Evolution:
    space: Space
    strategy: CMAES
    means: list[Vector] = field(default_factory=list)

    def controller(self, weights: Vector) -> FloatController:
        return self.space.start.with_values(self.space.values(weights))

    def returns(self, runner: Runner, rows: Matrix, seeds: Integers, slower: int = 1) -> Matrix:
        start = self.space.start
        chain = start.chain.model_copy(update={"every": slower * start.chain.every})
        return runner.compare(replace(start, chain=chain), self.space.values(rows), seeds).returns

    def generation(self, runner: Runner, seeds: Integers, slower: int = 1) -> None:
        returns = self.returns(runner, self.strategy.ask(), seeds, slower)
        self.strategy.tell(np.argsort(-returns.mean(axis=1), kind="stable"))
        self.means.append(self.strategy.mean)


class _Search:
    def __init__(self, job: Job, problem: SwingProblem) -> None:
        self.job, self.problem = job, problem
        self.best = -1.0, 0.0
        """The success rate and the mean return of what the job has kept."""
        self._unheld = 0.0
        """The share of the last offer's episodes that kept their limits, but were not held."""
        self._patience, self._seeds = 1.0, job.seeds(CHECKED[job.plant.compiled])

    def offer(self, controller: FloatController) -> float:
        """Keep it if it is the best so far. Returns its success rate, as the verdict counts it."""
        usual = self.problem.judged().horizon * self.problem.every
        plant = self.problem.judged(controller.chain.every, round(self._patience * usual))
        for episodes in (CHECKED[False], len(self._seeds)):
            outcomes = run(plant, control_kernel(controller), self._seeds[:episodes])
            if not (success := outcomes.success_rate(plant) or 0.0):
                break
        self._unheld = float(np.mean(outcomes.status == ENDED))
        enough = ENOUGH if self.problem.simulator.cost else 1.0
        score = min(success, enough), float(outcomes.returns.mean()) / self._patience
        if score > self.best and type(controller.policy.structure) is self.job.family:
            self.best = score
            self.job.keep(Learned(controller), score[1] if success else None)
        return success

    def attempt(self, balancer: FloatController, circle: Circle) -> None:
        """Local rules find the manoeuvre most easily, so another family learns it from planes."""
        problem, family = self.problem, self.job.family
        evolution = self._begun(about_balancer(balancer, circle, Planes), SIGMA)
        try:
            self._explore(evolution)
            plant = problem.swinging(problem.every, self._patience)
            success, found = self._rounds(plant, evolution)
            if family is not Planes and success > PROMISING[0]:
                evolution = self._taught(plant, found, circle, family)
                success, found = self._rounds(plant, evolution)
            if problem.simulator.cost and success >= ENOUGH:
                self._round(problem.own_cost(), evolution)
        except BudgetExhausted:
            for mean in evolution.means[-1:]:
                self.offer(problem.on_own_sensors(evolution.controller(mean)))
            raise
        if self._unheld > 0.1:
            self._patience = min(2 * self._patience, MOST_PATIENCE)

    def _explore(self, evolution: _Evolution) -> None:
        """With no load, and half as many decisions, which is quicker to simulate."""
        plant = self.problem.swinging(2 * self.problem.every, self._patience, loaded=False)
        with self._on(plant, "looking for a swing-up") as runner:
            for _ in range(EXPLORING):
                evolution.generation(runner, self._starts([DESCRIBED, DESCRIBED, ANYWHERE]), 2)

    def _taught(
        self, plant: Plant, teacher: FloatController, circle: Circle, family: type[Structure]
    ) -> _Evolution:
        with self._on(plant, "copying the swing-up") as runner:
            seen = runner.explore(teacher, self.job.seeds(40), 0.3)
        visited = seen.watched[:, : circle.features]
        return self._begun(about_teacher(teacher, visited, circle, family), FINE_SIGMA)

    def _rounds(self, plant: Plant, evolution: _Evolution) -> tuple[float, FloatController]:
        results = [self._round(plant, evolution)]
        for least in PROMISING:
            if not least < max(success for success, _ in results) < SURE or results[-1][0] < least:
                break
            results.append(self._round(plant, evolution))
        return max(results, key=lambda result: result[0])

    def _round(self, plant: Plant, evolution: _Evolution) -> tuple[float, FloatController]:
        """Failures are rare by now, so they are sought out. Noise is averaged out at the end."""
        with self._on(plant, "making the swing-up reliable") as runner:
            for _ in range(REFINING):
                tried = self._starts([DESCRIBED] * SEARCHED)
                worst = evolution.returns(runner, evolution.strategy.mean[None], tried)[0].argsort()
                usual = self._starts([DESCRIBED, NEAR_TARGET] + [ANYWHERE] * (self._patience > 1))
                evolution.generation(runner, np.append(usual, tried[worst[:HARDEST]]))
            late = np.array(evolution.means[-32:])
            rows = np.vstack([late[-1], late.mean(axis=0), *late.reshape(4, 8, -1).mean(axis=1)])
            seeds = self._starts([DESCRIBED] * (len(self._seeds) // 2))
            found = evolution.controller(
                rows[evolution.returns(runner, rows, seeds).mean(1).argmax()]
            )
        return self.offer(self.problem.on_own_sensors(found)), found

    def _begun(self, space: Space, sigma: float) -> _Evolution:
        return _Evolution(space, CMAES(len(space.directions), sigma, POPULATION, self.job.rng))

    def _starts(self, kinds: Sequence[int]) -> Integers:
        return np.asarray(self.job.seeds(len(kinds)) // STARTS * STARTS + kinds)

    @contextmanager
    def _on(self, plant: Plant, stage: str) -> Iterator[Runner]:
        with self.job.on(plant), Runner(self.job) as runner:
            runner.stage = stage
            yield runner
