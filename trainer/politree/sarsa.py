"""One cycle of RL-HNFP: steps 1 to 5 of Dias et al., and the growth variable of step 6.

The paper prints only eq. 1 and 2, so the other formulas are our reconstruction. A leaf's firing
is the product along its path, which is how the reinforcement reaches it from the root (step 3).
"""

from typing import NamedTuple

import numpy as np

from inkloop.base.arrays import Integers, Matrix, Vector
from inkloop.trainer.controller.control_kernel import drive
from inkloop.trainer.kernel import (
    DIVERGED,
    RAISED,
    RUNNING,
    TIMED_OUT,
    Pointer,
    at,
    call,
    compiled,
    is_finite,
    uniform,
)

EPSILON, GROWTH, LOCAL = range(3)
LEAST_EPSILON, MOST_EPSILON, ADAPTATION = 0.02, 0.4, 0.05
PUNISHMENT, VARIATION, DECREASE, FADED = 2.0, 0.1, 0.5, 1e-3
NOBODY = -1


class Hyperparameters(NamedTuple):
    """The learning constants for one cycle."""

    rate: float
    discount: float
    traces: float
    decrease: bool
    adaptive: bool
    redraw: bool


class Agent(NamedTuple):
    """What is learned. The matrices have a row for each leaf."""

    q: Matrix
    leaves: Matrix
    """EPSILON, GROWTH and the last LOCAL reinforcement."""
    span: Vector
    """The least and the greatest reward so far."""


class World(NamedTuple):
    """The plant and the tree's inference, as kernels, and the scales between them."""

    addresses: tuple[int, int, int]
    """The plant's reset and step, and the tree's basis."""
    constants: Vector
    state: Vector
    layout: Vector
    scratch: Vector
    scales: Matrix
    """Centre, half-width and levels of each input, then of each output."""
    actions: Matrix
    row: Vector
    """The readings, the drives, then the new readings and the reward."""


class Selection(NamedTuple):
    """The leaves that fire, as pairs of index and firing, and the action that each picked."""

    pairs: Vector
    picks: Integers


@compiled
def select(agent: Agent, choice: Selection, count: int, forced: int, rng_state: Pointer) -> float:
    """Step 4: each firing leaf picks ε-greedily. Returns Q(s, a), the mean by firing."""
    value, actions = 0.0, agent.q.shape[1]
    for p in range(count):
        leaf, pick = int(choice.pairs[2 * p]), 0
        if leaf == forced or uniform(rng_state, 0.0, 1.0) < agent.leaves[leaf, EPSILON]:
            pick = int(uniform(rng_state, 0.0, float(actions)))
        else:
            for action in range(1, actions):
                if agent.q[leaf, action] > agent.q[leaf, pick]:
                    pick = action
        choice.picks[p] = pick
        value += choice.pairs[2 * p + 1] * agent.q[leaf, pick]
    return value


@compiled
def reinforce(
    rules: Hyperparameters,
    agent: Agent,
    choice: Selection,
    count: int,
    reward: float,
    ahead: float,
    fell: bool,
) -> None:
    """Steps 3, 5 and 6 for the leaves that acted. `ahead` is Q(s', a').

    Eq. 1 with α in proportion to the firing. A punishment is learned faster than a reward.
    """
    q, leaves, span = agent
    span[0], span[1] = min(span[0], reward), max(span[1], reward)
    standing = (reward - span[0]) / (span[1] - span[0]) if span[1] > span[0] else 1.0
    rate = rules.rate * (PUNISHMENT if fell else 1.0)
    for p in range(count):
        leaf, firing, pick = int(choice.pairs[2 * p]), choice.pairs[2 * p + 1], choice.picks[p]
        error = reward + rules.discount * ahead - q[leaf, pick]
        if firing * standing < leaves[leaf, LOCAL]:
            lowered = max(leaves[leaf, GROWTH] - DECREASE * firing, 0.0)
            leaves[leaf, GROWTH] = lowered if rules.decrease else 0.0
        elif abs(error) > VARIATION * (1.0 - rules.discount) * abs(q[leaf, pick]):
            leaves[leaf, GROWTH] += firing
        leaves[leaf, LOCAL] = firing * standing
        q[leaf, pick] += rate * firing * error
        if rules.adaptive:
            epsilon = leaves[leaf, EPSILON] * (1.0 + (ADAPTATION if fell else -ADAPTATION) * firing)
            leaves[leaf, EPSILON] = min(max(epsilon, LEAST_EPSILON), MOST_EPSILON)


@compiled
def credit(
    rules: Hyperparameters, q: Matrix, choice: Selection, count: int, target: float, traces: Matrix
) -> None:
    """Give earlier choices their share of this step's error, then make this one eligible.

    `traces` has a column for each action, and a last one that is zero once all have faded.
    """
    error, actions = target, q.shape[1]
    for p in range(count):
        error -= choice.pairs[2 * p + 1] * q[int(choice.pairs[2 * p]), choice.picks[p]]
    for leaf in range(len(q)):
        if traces[leaf, actions]:
            for action in range(actions + 1):
                faded = traces[leaf, action] * rules.discount * rules.traces
                traces[leaf, action] = faded if faded > FADED else 0.0
            for action in range(actions):
                q[leaf, action] += rules.rate * error * traces[leaf, action]
    for p in range(count):
        leaf, pick = int(choice.pairs[2 * p]), choice.picks[p]
        traces[leaf, pick] = min(traces[leaf, pick] + choice.pairs[2 * p + 1], 1.0)
        traces[leaf, actions] = max(traces[leaf, actions], traces[leaf, pick])


@compiled
def strongest(choice: Selection, count: int) -> int:
    """The leaf that contributed most to an action."""
    leaf, most = NOBODY, 0.0
    for p in range(count):
        if choice.pairs[2 * p + 1] > most:
            leaf, most = int(choice.pairs[2 * p]), choice.pairs[2 * p + 1]
    return leaf


@compiled
def cycle(
    rules: Hyperparameters, world: World, agent: Agent, seed: int, horizon: int
) -> tuple[int, int]:
    """Learn through one episode. Returns its steps and the plant's last status."""
    reset, step, basis = world.addresses
    scales, row, size = world.scales, world.row, len(agent.q)
    outputs = world.actions.shape[1]
    inputs = len(scales) - outputs
    constants, state, after = at(world.constants, 0), at(world.state, 0), at(row, inputs + outputs)
    # The dice's seed and count, a NaN that asks for a drawn start, then the features.
    work = np.zeros(3 + inputs)
    last = Selection(np.empty(2 * size), np.empty(size, np.int64))
    now = Selection(np.empty(2 * size), np.empty(size, np.int64))
    traces = np.zeros((size if rules.traces else 0, agent.q.shape[1] + 1))
    for i in range(len(world.state)):
        state[i] = 0.0
    state[0], work[0], work[1], work[2] = seed, seed, 2.0**40, np.nan
    status = call(reset, constants, state, at(work, 2), after)
    steps, acted, previous = 0, 0, -np.inf
    while status != RAISED:
        if not is_finite(after, inputs + (steps > 0)):
            return steps, DIVERGED
        reward, firing, ahead = after[inputs], 0, 0.0
        fell = steps > 0 and reward < previous
        if status in (RUNNING, TIMED_OUT):
            for i in range(inputs):
                row[i] = after[i]
                work[3 + i] = min(max((after[i] - scales[i, 0]) / scales[i, 1], -1.0), 1.0)
            layout, scratch = at(world.layout, 0), at(world.scratch, 0)
            firing = call(basis, layout, scratch, at(work, 3), at(now.pairs, 0))
            forced = strongest(last, acted) if fell and rules.redraw else NOBODY
            ahead = select(agent, now, firing, forced, at(work, 0))
        if steps:
            if rules.traces:
                credit(rules, agent.q, last, acted, reward + rules.discount * ahead, traces)
            reinforce(rules, agent, last, acted, reward, ahead, fell)
            previous = reward
        if status != RUNNING or steps == horizon:
            break
        for o in range(outputs):
            action = 0.0
            for p in range(firing):
                action += now.pairs[2 * p + 1] * world.actions[now.picks[p], o]
            scale = at(scales, 3 * (inputs + o))
            row[inputs + o] = drive(action, scale[0], scale[1], scale[2])
        after[inputs] = np.nan
        status = call(step, constants, state, at(row, inputs), after)
        last, now, acted, steps = now, last, firing, steps + 1
    return steps, status
