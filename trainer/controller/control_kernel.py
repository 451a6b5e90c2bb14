"""A floating-point controller as a kernel, for rollouts."""

import numpy as np

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.chain_kernel import chained
from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.kernel import (
    RESERVED,
    RUNNING,
    CompiledKernel,
    Kernel,
    Pointer,
    at,
    call,
    compiled,
    normal,
    short_loops,
    uniform,
)

BASIS, INPUTS, OUTPUTS, ACTIONS, LAYOUT, VALUES, ACTIVE, NOISE, HEADER = range(9)
CENTRE, HALF_WIDTH, LEVELS, SCORED, WIDTH = range(5)


def control_kernel(controller: FloatController, noise: float = 0.0) -> Kernel:
    """The controller, with Gaussian noise of that deviation added to each action.

    Scores get Gumbel noise of that scale, so a level is drawn from their softmax.
    After the reserved part, its state holds the features, the policy's unclamped actions and the
    noise, for learners that trace them. Its data ends with the policy's values.
    """
    chain, policy = controller.chain, controller.policy
    basis, active = policy.structure.basis(), policy.structure.active
    scales = [x for s in chain.features for x in (s.centre, 1 / s.half_width)]
    for s in chain.outputs:
        scales += [s.centre, s.half_width, s.levels, s.name in chain.scored]
    inputs, actions, layout = len(chain.features), policy.values.shape[1], HEADER + len(scales)
    sizes = inputs, len(chain.outputs), actions
    header = [basis.code.address, *sizes, layout, layout + len(basis.data), active, noise]
    data = np.concatenate([header, scales, basis.data, policy.values.ravel()])
    kernel = Kernel(_control, data, RESERVED + inputs + 2 * actions + 2 * active + basis.memory)
    return kernel if chain.plain else chained(chain, kernel)


def population(kernel: Kernel, values: Matrix) -> Matrix:
    """The data of a control kernel once for each row of flattened policy values."""
    data = np.tile(kernel.data, (len(values), 1))
    data[:, -values.shape[1] :] = values
    return data


@compiled
def drive(action: float, centre: float, half_width: float, levels: float) -> float:
    """An action as the plant receives it: clamped, put on a level if discrete, and scaled."""
    action = min(max(action, -1.0), 1.0)
    if levels:
        return centre - half_width + min(np.floor((action + 1.0) * 0.5 * levels), levels - 1.0)
    return centre + half_width * action


@compiled
def _winner(scores: Pointer, noises: Pointer, levels: float, noise: float, state: Pointer) -> int:
    winner, highest = 0, -np.inf
    for k in range(int(levels)):
        if noise:
            noises[k] = -noise * np.log(-np.log(uniform(state, 1e-300, 1.0)))
        if scores[k] + noises[k] > highest:
            winner, highest = k, scores[k] + noises[k]
    return winner


@CompiledKernel
def _control(data: Pointer, state: Pointer, readings: Pointer, drives: Pointer) -> int:
    short_loops()
    inputs, width = int(data[INPUTS]), int(data[ACTIONS])
    features, actions = at(state, RESERVED), at(state, RESERVED + inputs)
    pairs, values = at(actions, 2 * width), at(data, int(data[VALUES]))
    for i in range(inputs):
        scaled = (readings[i] - data[HEADER + 2 * i]) * data[HEADER + 2 * i + 1]
        features[i] = min(max(scaled, -1.0), 1.0)
    scratch = at(pairs, 2 * int(data[ACTIVE]))
    count = call(int(data[BASIS]), at(data, int(data[LAYOUT])), scratch, features, pairs)
    for a in range(width):
        action = 0.0
        for p in range(count):
            action += pairs[2 * p + 1] * values[int(pairs[2 * p]) * width + a]
        actions[a] = action
    first, noises = 0, at(actions, width)
    for o in range(int(data[OUTPUTS])):
        row = at(data, HEADER + 2 * inputs + WIDTH * o)
        if row[SCORED]:
            level = _winner(at(actions, first), at(noises, first), row[LEVELS], data[NOISE], state)
            drives[o] = row[CENTRE] - row[HALF_WIDTH] + level
            first += int(row[LEVELS])
            continue
        action = actions[first]
        if data[NOISE]:
            noises[first] = data[NOISE] * normal(state)
            action += noises[first]
        drives[o] = drive(action, row[CENTRE], row[HALF_WIDTH], row[LEVELS])
        first += 1
    return RUNNING
