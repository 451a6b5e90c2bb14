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
)

BASIS, INPUTS, OUTPUTS, LAYOUT, VALUES, ACTIVE, NOISE, HEADER = range(8)


def control_kernel(controller: FloatController, noise: float = 0.0) -> Kernel:
    """The controller, with Gaussian noise of that deviation added to each action.

    After the reserved part, its state holds the features, the policy's unclamped actions and the
    noise, for learners that trace them. Its data ends with the policy's values.
    """
    chain, policy = controller.chain, controller.policy
    basis, active = policy.structure.basis(), policy.structure.active
    scales = [x for s in chain.features for x in (s.centre, 1 / s.half_width)]
    scales += [x for s in chain.outputs for x in (s.centre, s.half_width, s.levels)]
    inputs, outputs, layout = len(chain.features), len(chain.outputs), HEADER + len(scales)
    header = [basis.code.address, inputs, outputs, layout, layout + len(basis.data), active, noise]
    data = np.concatenate([header, scales, basis.data, policy.values.ravel()])
    kernel = Kernel(_control, data, RESERVED + inputs + 2 * outputs + 2 * active + basis.memory)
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


@CompiledKernel
def _control(data: Pointer, state: Pointer, readings: Pointer, drives: Pointer) -> int:
    short_loops()
    inputs, outputs = int(data[INPUTS]), int(data[OUTPUTS])
    features, actions = at(state, RESERVED), at(state, RESERVED + inputs)
    pairs, values = at(actions, 2 * outputs), at(data, int(data[VALUES]))
    for i in range(inputs):
        scaled = (readings[i] - data[HEADER + 2 * i]) * data[HEADER + 2 * i + 1]
        features[i] = min(max(scaled, -1.0), 1.0)
    scratch = at(pairs, 2 * int(data[ACTIVE]))
    count = call(int(data[BASIS]), at(data, int(data[LAYOUT])), scratch, features, pairs)
    for o in range(outputs):
        action = 0.0
        for p in range(count):
            action += pairs[2 * p + 1] * values[int(pairs[2 * p]) * outputs + o]
        actions[o] = action
        if data[NOISE]:
            actions[outputs + o] = data[NOISE] * normal(state)
            action += actions[outputs + o]
        scale = at(data, HEADER + 2 * inputs + 3 * o)
        drives[o] = drive(action, scale[0], scale[1], scale[2])
    return RUNNING
