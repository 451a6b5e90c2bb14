"""The whole signal chain in floating point, around a kernel that is only a policy.

`codegen.lower.chain` lowers the same equations to integers.
"""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.trainer.controller.chain import (
    MAX_MODEL_DELAY,
    RAMP,
    SATURATED,
    Chain,
    Drive,
    FeatureKind,
)
from inkloop.trainer.kernel import (
    RESERVED,
    RUNNING,
    CompiledKernel,
    Kernel,
    Pointer,
    at,
    call,
    compiled,
)

VALUE, ERROR, RATE, INTEGRAL, COMPLEMENTARY, PREVIOUS, SET_POINT, FEEDFORWARD, TRAVEL = range(9)
# The data: a header, a row for each input, feature, output and model, and then the policy's own.
POLICY, MEMORY, PERIOD, INPUTS, FEATURES, OUTPUTS, MODELS, HOLDS, HEADER = range(9)
LOW, HIGH, TURN, ENCODER, VALID_LOW, VALID_HIGH, HOME = range(7)
KIND, SOURCE, OTHER, SHARE, SCALE, INTAKE, FOLLOWS, CONSTANT = range(3, 11)
SAFE, KEPT, STEEP, BAND, SLEW = range(2, 7)
SENSOR, ACTUATOR, TARGET, DAMPING, STIFFNESS, GAIN, DELAY, BIAS, MIDDLE = range(9)
ERROR_GAIN, RATE_GAIN, FASTEST, OVERDRIVE, SMOOTHING, WIDTH = range(9, 15)
# The state, after the policy's: three flags, the features, a cell for each input, feature and
# output, and then each model's own.
STARTED, ZEROED, BEGUN, FLAGS = range(4)
NOW, CHANGE, HELD, FIRST, CELL = range(5)
"""HELD is a filter's memory, an encoder's last reading, or the sign that wound an integral."""
MOVED, SIDE, ASKED = range(3)
"""Of an output: how far it is from its safe value, the limit that it has met, and what the policy
asked of it."""
PLACE, SPEED, DRIVE, REFERENCE, CLOCK, OFFERED, SMOOTH, PAST = range(8)
MODEL_STATE = PAST + MAX_MODEL_DELAY


def packed(header: Sequence[float], width: int, *tables: Sequence[Sequence[float]]) -> Vector:
    """A kernel's data: the header, then every row of the tables, padded to one width."""
    rows = [[*row, *[0.0] * (width - len(row))] for table in tables for row in table]
    return np.concatenate([header, np.ravel(rows)])


def chained(chain: Chain, policy: Kernel) -> Kernel:
    """`policy` takes features in their units. The set points follow the readings.

    One call is one decision: the steps that only hold the outputs are left out.
    """
    inputs = [
        (s.low, s.high, s.wraps * (s.high - s.low), bool(s.per_count), *(s.valid or _ANY), s.home)
        for s in chain.inputs
    ]
    names = [s.name for s in (*chain.inputs, *chain.features)]
    set_points, driven = ([s.name for s in side] for side in (chain.set_points, chain.outputs))
    features, modelled = [], [model.of for model in chain.models]
    for feature in chain.specs:
        sources = {"previous": driven, "set_point": set_points, "feedforward": modelled}.get(
            feature.kind, names
        )
        other = set_points.index(feature.of) if feature.of in set_points else -1
        if feature.kind == "complementary":
            other = names.index(feature.gyro or "")
        elif feature.kind == "integral":
            other = driven.index(feature.output or "")
        kind, signal = get_args(FeatureKind).index(feature.kind), feature.signal
        links = kind, sources.index(feature.of), other
        numbers = chain.share(feature), feature.scale, feature.band or math.inf
        follows = modelled.index(feature.of) if feature.of in modelled else -1
        features.append((signal.low, signal.high, 0, *links, *numbers, follows, feature.target))
    outputs, period = [], chain.interval
    for s, drive in zip(chain.outputs, chain.drives or [Drive()] * len(driven), strict=True):
        lost, slew = drive.dead_band / max(-s.low, s.high), (drive.slew or math.inf) * period
        outputs.append((s.low, s.high, s.safe, 1 - lost, lost / RAMP, drive.dead_band, slew))
    models = []
    for m in chain.models:
        i, o, k = names.index(m.of), driven.index(m.output), set_points.index(m.of)
        plant = m.damping, m.stiffness, m.gain, m.delay, m.bias, chain.set_points[k].centre
        fastest = m.fastest(chain.inputs[i], chain.outputs[o])
        over = min(m.overdrive, chain.outputs[o].half_width)
        models.append((i, o, k, *plant, m.error_gain, m.rate_gain, fastest, over, chain.share(m)))
    sizes = len(inputs), len(features), len(outputs)
    header = policy.code.address, policy.memory, period, *sizes, len(models), chain.every > 1
    data = np.concatenate([packed(header, WIDTH, inputs, features, outputs, models), policy.data])
    memory = policy.memory + FLAGS + len(features) + CELL * sum(sizes) + MODEL_STATE * len(models)
    return Kernel(_step, data, memory, (policy,))


_ANY = -math.inf, math.inf


@compiled
def clamp(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@compiled
def wrap(x: float, low: float, turn: float) -> float:
    """The same place within one turn above `low`. A turn of zero leaves x as it is."""
    return x - turn * np.floor((x - low) / turn) if turn else x


@compiled
def _follow(
    row: Pointer, own: Pointer, sensor: Pointer, actuator: Pointer, target: float, asked: float
) -> None:
    """One decision of a reference model. Feedback has taken `asked` less the model's own drive."""
    error, delay, clock = target - own[PLACE], int(row[DELAY]), int(own[CLOCK])
    hold = row[BIAS] + row[STIFFNESS] / row[GAIN] * (target - row[MIDDLE])
    hold = clamp(hold, actuator[LOW], actuator[HIGH])
    base = clamp(hold + asked - own[DRIVE], actuator[LOW], actuator[HIGH])
    more = row[ERROR_GAIN] * error - row[RATE_GAIN] * own[SPEED]
    offered = clamp(base + more, actuator[LOW] - row[OVERDRIVE], actuator[HIGH] + row[OVERDRIVE])
    more = clamp(offered, actuator[LOW], actuator[HIGH]) - base
    own[DRIVE], own[OFFERED] = hold + more, hold + offered - base
    own[SMOOTH] += row[SMOOTHING] * (own[PLACE] - own[SMOOTH])
    own[REFERENCE] = own[SMOOTH]
    if delay:
        own[REFERENCE], own[PAST + clock] = own[PAST + clock], own[SMOOTH]
        own[CLOCK] = clock + 1 if clock + 1 < delay else 0
    speed = (1.0 - row[DAMPING]) * own[SPEED] + row[STIFFNESS] * error + row[GAIN] * more
    own[SPEED] = clamp(speed, -row[FASTEST], row[FASTEST])
    own[PLACE] = clamp(own[PLACE] + own[SPEED], sensor[LOW], sensor[HIGH])


@CompiledKernel
def _step(data: Pointer, state: Pointer, readings: Pointer, drives: Pointer) -> int:
    inputs, features, outputs = int(data[INPUTS]), int(data[FEATURES]), int(data[OUTPUTS])
    rows, flags, period = at(data, HEADER), at(state, int(data[MEMORY])), data[PERIOD]
    values, cells = at(flags, FLAGS), at(flags, FLAGS + features)
    set_points, first = at(readings, inputs), inputs + features
    started, valid = flags[STARTED], True
    for i in range(inputs):
        row, cell = at(rows, WIDTH * i), at(cells, CELL * i)
        if row[ENCODER]:
            change = flags[ZEROED] * (readings[i] - cell[HELD])
            x = cell[NOW] + change if flags[ZEROED] else row[HOME]
            x, cell[HELD] = wrap(x, row[LOW], row[TURN]), readings[i]
        else:
            x = wrap(readings[i], row[LOW], row[TURN])
            change = wrap(clamp(x, row[LOW], row[HIGH]) - cell[NOW], -row[TURN] / 2, row[TURN])
        valid = valid and row[VALID_LOW] <= x <= row[VALID_HIGH]
        cell[NOW] = x if row[ENCODER] else clamp(x, row[LOW], row[HIGH])
        cell[CHANGE] = started * change
    flags[STARTED], flags[ZEROED] = valid, 1.0
    if not valid:
        for o in range(outputs):
            drives[o] = rows[WIDTH * (first + o) + SAFE]
            cells[CELL * (first + o) + MOVED] = cells[CELL * (first + o) + SIDE] = 0.0
        return RUNNING

    models, owns = int(data[MODELS]), at(cells, CELL * (first + outputs))
    for m in range(models):
        row, own = at(rows, WIDTH * (first + outputs + m)), at(owns, MODEL_STATE * m)
        i, o = int(row[SENSOR]), first + int(row[ACTUATOR])
        sensor = at(rows, WIDTH * i)
        if not started:
            own[SMOOTH] = own[PLACE] = clamp(cells[CELL * i + NOW], sensor[LOW], sensor[HIGH])
            own[SPEED], own[DRIVE], own[CLOCK] = 0.0, cells[CELL * o + ASKED], 0.0
            for k in range(int(row[DELAY])):
                own[PAST + k] = own[PLACE]
        target = set_points[int(row[TARGET])]
        _follow(row, own, sensor, at(rows, WIDTH * o), target, cells[CELL * o + ASKED])

    for f in range(features):
        row, cell = at(rows, WIDTH * (inputs + f)), at(cells, CELL * (inputs + f))
        kind, source, other = int(row[KIND]), int(row[SOURCE]), int(row[OTHER])
        if kind == SET_POINT:
            x = clamp(set_points[source], row[LOW], row[HIGH])
        elif kind == FEEDFORWARD:
            x = clamp(owns[MODEL_STATE * source + OFFERED], row[LOW], row[HIGH])
        elif kind == PREVIOUS:
            x = rows[WIDTH * (first + source) + SAFE] + cells[CELL * (first + source) + MOVED]
            x = clamp(x, row[LOW], row[HIGH])
        elif kind == RATE:
            x = cells[CELL * source + CHANGE] / period
        else:
            x, origin = cells[CELL * source + NOW], at(rows, WIDTH * source)
            if kind == TRAVEL:
                x = cell[FIRST] = (
                    cell[FIRST] if flags[BEGUN] else clamp(x, origin[LOW], origin[HIGH])
                )
            if kind in (ERROR, TRAVEL):
                target = set_points[other] if other >= 0 else row[CONSTANT]
                if row[FOLLOWS] >= 0 and kind == ERROR:
                    target = owns[MODEL_STATE * int(row[FOLLOWS]) + REFERENCE]
                x = wrap(target - x, -origin[TURN] / 2, origin[TURN])
                x = clamp(x, row[LOW], row[HIGH])
            elif kind == VALUE:
                x = clamp(x, row[LOW], row[HIGH])
            else:
                x = row[SCALE] * clamp(x, origin[LOW], origin[HIGH])
        if kind == INTEGRAL:
            if not cells[CELL * (first + other) + SIDE]:
                cell[HELD] = np.sign(x)
            elif np.sign(x) == cell[HELD]:
                x = 0.0
            if data[HOLDS] and not started:
                x = 0.0
            x = cell[NOW] + period * clamp(x, -row[INTAKE], row[INTAKE])
        else:
            before = cell[HELD]
            if kind == COMPLEMENTARY:
                gyro = at(rows, WIDTH * other)
                turned = period * clamp(cells[CELL * other + NOW], gyro[LOW], gyro[HIGH])
                before = clamp(cell[NOW] + turned, row[LOW], row[HIGH])
            x = cell[HELD] = before + row[SHARE] * (x - before) if started else x
        x = values[f] = clamp(x, row[LOW], row[HIGH])
        cell[NOW], cell[CHANGE] = x, started * (x - cell[NOW])
    flags[BEGUN] = 1.0

    status = call(
        int(data[POLICY]), at(rows, WIDTH * (first + outputs + models)), state, values, drives
    )
    actions = at(state, RESERVED + features)
    for o in range(outputs):
        row, cell = at(rows, WIDTH * (first + o)), at(cells, CELL * (first + o))
        cell[ASKED] = drives[o]
        wanted = drives[o] * row[KEPT] + clamp(drives[o] * row[STEEP], -row[BAND], row[BAND])
        wanted = clamp(wanted, row[LOW], row[HIGH])
        before, action = row[SAFE] + cell[MOVED], actions[o] + actions[outputs + o]
        drives[o] = clamp(wanted, before - row[SLEW], before + row[SLEW])
        side = np.sign(wanted - drives[o] or action - clamp(action, -SATURATED, SATURATED))
        # A jump from one limit to the other counts as free, so that each wind-up has its own sign.
        cell[MOVED], cell[SIDE] = drives[o] - row[SAFE], side if side + cell[SIDE] else 0.0
    return status
