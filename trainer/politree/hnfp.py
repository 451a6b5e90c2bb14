"""RL-HNFP (Dias et al.): grow a politree while its leaves learn their actions by SARSA."""

import itertools
import math
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import TypeAlias

import numpy as np

from inkloop.base.arrays import Integers, Matrix
from inkloop.base.errors import InkloopError
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import DIVERGED, catching
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.runner import BudgetExhausted, Runner
from inkloop.trainer.learners.survey import measured_chain
from inkloop.trainer.plants.errors import plant_error
from inkloop.trainer.politree.hnfp_options import Options, read_options
from inkloop.trainer.politree.sarsa import GROWTH, Agent, Hyperparameters, World, cycle
from inkloop.trainer.politree.tree import Cell, Politree

SLOPE = 5.0
NEAR_SIGHTED, FAR_SIGHTED = 0.05, 0.95
LAST_RATE = 0.1
"""α falls to this share of its first value."""
CHECKS, CHECK_SHARE, FINALISTS, FINAL_SHARE = 20, 0.12, 5, 0.2
"""How many trees are checked and how many reach the final, with each stage's share of cycles."""
PROBES, MAX_STARTS, MAX_ACTIONS, MAX_Q = 10, 200, 81, 400_000

Entry: TypeAlias = tuple[tuple[float, float], Learned]
"""A tree, after its success rate and its mean return."""


@dataclass(eq=False)
class LearnerState:
    job: Job
    options: Options
    chain: Chain
    actions: Matrix
    discount: float
    tree: Politree
    agent: Agent
    cycles: int = 0
    """Those that it learned from, in earlier runs too."""


def learn(job: Job) -> None:
    """Learn, checking the greedy tree as it goes; the best few trees then meet in a final."""
    options = read_options(job.options)
    chain = measured_chain(job) if job.resume is None else job.resume.controller.chain
    first, used = job.episodes, job.used
    with Runner(job) as runner, suppress(BudgetExhausted):
        runner.stage = "learning by SARSA"
        if job.resume is None:
            run = _begin(runner, options, chain)
        else:
            run = _resume(job, options, job.resume)
        job.keep(_learned(run))
        affordable = min(options.cycles, (job.max_steps - job.steps) / runner.length)
        # A compiled plant's probe times only the compiler, and its checks are quick anyway.
        if not job.plant.compiled and job.episodes > first and job.used > used:
            affordable = min(affordable, (job.episodes - first) * (1 - used) / (job.used - used))
        checks = int(np.clip(affordable * CHECK_SHARE, 1, CHECKS))
        starts = job.seeds(int(np.clip(affordable * CHECK_SHARE / checks, 1, MAX_STARTS)))
        final = job.seeds(int(np.clip(affordable * FINAL_SHARE / FINALISTS, 1, MAX_STARTS)))
        leaders = [] if job.resume is None else _check(runner, _learned(run), starts, [])
        world, cycles = _world(run), options.cycles - FINALISTS * len(final)
        for check in range(1, checks + 1):
            due = first + cycles * check // checks - len(starts)
            # Under a tight budget the checks come sooner, and leave room for the final.
            share = used + (1 - used) * (1 - FINAL_SHARE) * (check - CHECK_SHARE) / checks
            while job.episodes < due and job.used < share:
                done = max((job.episodes - first) / cycles, job.used)
                job.spend(_cycle(run, world, options.rate * LAST_RATE**done), 1, runner.stage)
                if _partition(run):
                    world = _world(run)
            if not leaders:
                job.keep(_learned(run))
            leaders = _check(runner, _learned(run), starts, leaders)
        finished: list[Entry] = []
        for _, learned in leaders:
            finished = _check(runner, learned, final, finished)


def action_set(outputs: tuple[Signal, ...], levels: int) -> Matrix:
    """Every combination of the outputs' levels; if too many, one output moves at a time."""
    axes = [np.linspace(-1, 1, min(signal.levels or levels, MAX_ACTIONS)) for signal in outputs]
    if math.prod(map(len, axes)) <= MAX_ACTIONS:
        return np.array(list(itertools.product(*axes)))
    units = np.eye(len(outputs))
    return np.unique(np.concatenate(list(map(np.outer, axes, units))), axis=0)


def _begin(runner: Runner, options: Options, chain: Chain) -> LearnerState:
    """Step 1, the root cell, after a probe with random actions has shown the reward."""
    job, plant = runner.job, runner.job.plant
    roots = Politree.simplest(len(plant.inputs))
    tree = Politree(
        inputs=roots.inputs, cells=roots.cells, shape="sigmoid", slope=SLOPE, cut=options.cut
    )
    zero_policy = FloatController(chain, Policy(tree, np.zeros((tree.size, len(plant.outputs)))))
    job.keep(Learned(zero_policy))
    affordable = min(options.cycles, job.max_steps / plant.horizon)
    probe = runner.explore(
        zero_policy, job.seeds(int(np.clip(affordable / 20, 1, PROBES))), noise=1.0
    )
    # Only a reward that grades progress towards a goal says at once whether an action was good.
    graded = plant.task == "reach" and np.ptp(probe.rewards) > 0
    discount = options.discount
    if discount is None:
        discount = NEAR_SIGHTED if graded else FAR_SIGHTED
    actions = action_set(plant.outputs, options.levels)
    # Optimistic, so that every action gets tried; the jitter breaks ties.
    hope = 0.0 if graded else max(probe.rewards.max(), 0.0) / (1 - discount)
    q = hope + 1e-9 * job.rng.random((tree.size, len(actions)))
    return LearnerState(job, options, chain, actions, discount, tree, _agent(q, options))


def _resume(job: Job, options: Options, earlier: Learned) -> LearnerState:
    chain, tree = earlier.controller.chain, earlier.controller.policy.structure
    actions = action_set(chain.outputs, options.levels)
    try:
        q = np.array(earlier.memory["q"], dtype=np.float64).reshape(tree.size, len(actions))
        discount, cycles = float(earlier.facts["discount"]), int(earlier.facts["cycles"])
        valid = np.isfinite(q).all() and 0 <= discount < 1 and cycles >= 0
    except (KeyError, TypeError, ValueError, OverflowError):
        valid = False
    if not (valid and isinstance(tree, Politree)):
        raise InkloopError(
            f"the resumed model has no Q values for {len(actions)} actions; "
            "resume a model that hnfp made with the same levels, or start afresh"
        )
    if not job.allows(tree):
        raise InkloopError(
            "the resumed tree is over the size limit and hnfp never prunes; raise it"
        )
    if {"cut", "original"} & {key.replace("-", "_") for key in job.options}:
        tree = Politree(**{**dict(tree), "cut": options.cut})
    discount = discount if options.discount is None else options.discount
    return LearnerState(job, options, chain, actions, discount, tree, _agent(q, options), cycles)


def _agent(q: Matrix, options: Options) -> Agent:
    leaves = np.tile([options.epsilon, 0.0, 0.0], (len(q), 1))
    return Agent(q, leaves, np.array([math.inf, -math.inf]))


def _cycle(run: LearnerState, world: World, rate: float) -> int:
    """Steps 2 to 5 through one episode. Returns its length."""
    job, plant, options = run.job, run.job.plant, run.options
    rules = Hyperparameters(
        rate, run.discount, options.traces, options.decrease, options.adaptive, options.redraw
    )
    horizon = int(min(plant.horizon, job.max_steps - job.steps))
    with catching(plant.reset, plant.step) as raised:
        steps, status = cycle(rules, world, run.agent, int(job.seeds(1)[0]), horizon)
    if raised or status == DIVERGED:
        raise plant_error(plant, raised, world.state, world.row, steps)
    run.cycles += 1
    return steps


def _world(run: LearnerState) -> World:
    plant, basis = run.job.plant, run.tree.basis()
    signals = (*run.chain.inputs, *run.chain.outputs)
    return World(
        addresses=(plant.reset.code.address, plant.step.code.address, basis.code.address),
        constants=plant.step.data,
        state=np.zeros(plant.step.memory),
        layout=basis.data,
        scratch=np.zeros(basis.memory),
        scales=np.array([(s.centre, s.half_width, s.levels) for s in signals], dtype=np.float64),
        actions=run.actions,
        row=np.zeros(len(signals) + len(plant.inputs) + 1),
    )


def _partition(run: LearnerState) -> bool:
    """Step 6: split the leaf whose growth variable most exceeds the growth function, if allowed.

    The new cell splits on its parent's inputs, and its leaves inherit all that the leaf knew.
    """
    tree, (q, leaves, span) = run.tree, run.agent
    leaf = int(leaves[:, GROWTH].argmax())
    if leaves[leaf, GROWTH] <= run.options.growth * math.sqrt(run.cycles):
        return False
    leaves[leaf, GROWTH] = 0.0
    place = tree.leaves[leaf]
    if 0.5 ** (tree.domains[place[0]].depth + 1) < run.options.min_domain:
        return False
    splits = tree.cells[place[0]].splits
    try:
        larger = tree.with_cells((*tree.cells, Cell(splits=splits, parent=place)))
    except ValueError:
        return False
    if not run.job.allows(larger) or larger.size * len(run.actions) > MAX_Q:
        return False
    rows = [*range(leaf), *range(leaf + 1, tree.size), *[leaf] * 2 ** len(splits)]
    run.tree, run.agent = larger, Agent(q[rows], leaves[rows], span)
    return True


def _check(runner: Runner, learned: Learned, starts: Integers, leaders: list[Entry]) -> list[Entry]:
    """Rank a tree among those tried on the same starts, and keep it if it leads. It wins ties."""
    outcomes = runner.score(learned.controller, starts)
    score = outcomes.success_rate(runner.job.plant) or 0.0, float(outcomes.returns.mean())
    ranked = sorted([(score, learned), *leaders], key=itemgetter(0), reverse=True)
    if ranked[0][1] is learned:
        runner.job.keep(learned, score[1])
    return ranked[:FINALISTS]


def _learned(run: LearnerState) -> Learned:
    """The greedy tree: each leaf holds its action of the highest Q."""
    greedy = Policy(run.tree, run.actions[run.agent.q.argmax(axis=1)])
    facts = {"cycles": run.cycles, "discount": run.discount}
    return Learned(FloatController(run.chain, greedy), facts, {"q": run.agent.q.tolist()})
