"""The compiled loop of RLIDS: act, observe, criticise, ink (Sagha et al., eq. 13-16)."""

import math
from typing import NamedTuple

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.control_kernel import drive
from inkloop.trainer.ids.critic import PENALTY, REWARD, criticise, value
from inkloop.trainer.ids.ink import read_paths, spread_ink
from inkloop.trainer.kernel import (
    DIVERGED,
    FAILED,
    RAISED,
    RUNNING,
    SUCCEEDED,
    TIMED_OUT,
    at,
    call,
    compiled,
    is_finite,
    normal,
)

REWARD_RATE, PLAY_RATE = 0.9, 0.05
"""The λ of eq. 13, on entering the reward area and elsewhere."""
DISCOUNT, CRITIC_RATE, FORGETTING = 0.97, 0.2, 0.002
"""For an external reward: eq. 2's discount and α, and how fast the running scales move."""

AGE, REWARDS, PENALTIES, TD_SQUARE, VALUE_MEAN, VALUE_SQUARE, SEEN, TALLY = range(8)
"""A run's running figures. AGE is the steps of the present trial; zero starts a new one."""


class Hyperparameters(NamedTuple):
    """What stays fixed through a run."""

    reset: int
    step: int
    basis: int
    knots: int
    lifetime: int
    areas: bool
    episodic: bool
    bisector: bool
    trusted: bool
    reward_area: float
    penalty_area: float
    noise: float
    width: float


class World(NamedTuple):
    """The plant. `row` is the last readings, the drives, then the new readings and the reward."""

    constants: Vector
    state: Vector
    row: Vector
    inputs: Matrix
    """Each one's centre and half-width."""
    outputs: Matrix
    """Each one's centre, half-width and levels."""
    images: Matrix
    """Signs of the features and actions: all ones, then the plant's mirror if it has one."""


class Agent(NamedTuple):
    """`acting` is the policy's layout and ends with its trusts; `firing` is without either trust
    or scaling."""

    ink: Matrix
    critic: Matrix
    paths: Matrix
    acting: Vector
    firing: Vector
    rng_state: Vector
    tally: Vector


@compiled
def live(
    rules: Hyperparameters, world: World, agent: Agent, scratch: Matrix, steps: int
) -> tuple[int, int]:
    """Learn until the trial ends or `steps` are taken. Returns the steps and the trial's status.

    Each of the ten rows of `scratch` is long enough for any one use.
    """
    inputs, outputs = len(world.inputs), len(world.outputs)
    row, tally, critic = world.row, agent.tally, agent.critic
    constants, state, after = at(world.constants, 0), at(world.state, 0), inputs + outputs
    x, following, actions, image = scratch[0], scratch[1], scratch[2], scratch[3]
    pairs, spare, wet = at(scratch[4], 0), at(scratch[5], 0), scratch[6]
    across, up = scratch[7, : agent.ink.shape[2]], scratch[8, : agent.ink.shape[2]]
    along = scratch[9, : rules.knots]
    trust = agent.acting[len(agent.firing) :]
    status, taken = RUNNING, 0
    if not tally[AGE]:
        spare[0] = math.nan
        status = call(rules.reset, constants, state, spare, at(row, after))
        if status == RAISED or not is_finite(at(row, after), inputs):
            return taken, DIVERGED
    reach = _features(world, following)
    while status == RUNNING and taken < steps:
        for i in range(inputs):
            row[i], x[i] = row[after + i], following[i]
        here = _goodness(rules, critic, x, inputs, reach)
        count = call(rules.basis, at(agent.acting, 0), spare, at(x, 0), pairs)
        # Eq. 16, with α = 1.
        exploration = math.exp(-(here if rules.areas else _standing(tally, here))) - math.exp(-1.0)
        for o in range(outputs):
            action = rules.noise * exploration * normal(at(agent.rng_state, 0))
            for p in range(count):
                action += pairs[2 * p + 1] * agent.paths[int(pairs[2 * p]), o]
            actions[o] = min(max(action, -1.0), 1.0)
            scale = world.outputs[o]
            row[inputs + o] = drive(action, scale[0], scale[1], scale[2])

        row[after + inputs] = math.nan
        status = call(rules.step, constants, state, at(row, inputs), at(row, after))
        tally[AGE] += 1.0
        if status == RAISED or not is_finite(at(row, after), inputs + 1):
            return taken, DIVERGED
        taken += 1
        outside, reach = reach > rules.reward_area, _features(world, following)
        there = _goodness(rules, critic, following, inputs, reach)
        if rules.areas:
            if status == FAILED or reach > rules.penalty_area:
                status, there = FAILED, PENALTY
            rewarded = there == REWARD and reach <= rules.reward_area
            change = amount = (REWARD_RATE if rewarded else PLAY_RATE) * (there - here)
            tally[REWARDS] += rewarded and outside
            if rewarded and rules.episodic and status == RUNNING:
                status = SUCCEEDED
        else:
            future = DISCOUNT * there if status in (RUNNING, TIMED_OUT) else 0.0
            error = row[len(row) - 1] + future - here
            change, amount = CRITIC_RATE * error, _surprise(tally, error, here)
            tally[REWARDS] += status == SUCCEEDED
        tally[PENALTIES] += status == FAILED

        if change:
            for signs in world.images:
                for i in range(after):
                    image[i] = signs[i] * (x[i] if i < inputs else actions[i - inputs])
                criticise(critic, image, inputs, change, rules.width, rules.areas, across, up)
                count = call(rules.basis, at(agent.firing, 0), spare, at(image, 0), pairs)
                applied = at(image, inputs)
                spread_ink(agent.ink, pairs, count, applied, amount, rules.width, along, up, wet)
            read_paths(agent.ink, wet, rules.bisector, agent.paths, trust, rules.trusted)
        if status == RUNNING and tally[AGE] == rules.lifetime:
            status = TIMED_OUT
    return taken, status


@compiled
def _features(world: World, x: Vector) -> float:
    """Scale the new readings into x, and return how far the furthest is from the centre."""
    reach, after = 0.0, len(world.inputs) + len(world.outputs)
    for i in range(len(world.inputs)):
        scaled = (world.row[after + i] - world.inputs[i, 0]) / world.inputs[i, 1]
        x[i] = min(max(scaled, -1.0), 1.0)
        reach = max(reach, abs(x[i]))
    return reach


@compiled
def _goodness(
    rules: Hyperparameters, critic: Matrix, x: Vector, inputs: int, reach: float
) -> float:
    if rules.areas and reach <= rules.reward_area:
        return REWARD
    return value(critic, x, inputs)


@compiled
def _standing(tally: Vector, here: float) -> float:
    """A value of unknown scale, placed among those lately seen on the areas' scale."""
    deviation = math.sqrt(max(tally[VALUE_SQUARE] - tally[VALUE_MEAN] ** 2, 1e-30))
    return float(min(max(0.25 * (here - tally[VALUE_MEAN]) / deviation, PENALTY), 0.5 * REWARD))


@compiled
def _surprise(tally: Vector, error: float, here: float) -> float:
    """The TD error in units of its recent size, so that the reward's own units do not matter."""
    tally[SEEN] += 1.0
    rate = max(FORGETTING, 1.0 / tally[SEEN])
    tally[TD_SQUARE] += rate * (error * error - tally[TD_SQUARE])
    tally[VALUE_MEAN] += rate * (here - tally[VALUE_MEAN])
    tally[VALUE_SQUARE] += rate * (here * here - tally[VALUE_SQUARE])
    return float(min(max(error / math.sqrt(tally[TD_SQUARE] + 1e-300), -3.0), 3.0))
