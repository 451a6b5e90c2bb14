"""The whole signal chain in floating point, around a kernel that is only a policy.

`codegen.lower.chain` lowers the same equations to integers.
"""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.trainer.controller.chain import RAMP, SATURATED, Chain, Drive, FeatureKind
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

VALUE, ERROR, RATE, INTEGRAL, COMPLEMENTARY, PREVIOUS, SET_POINT = range(7)
# The data: a header, a row for each input, feature and output, and then the policy's own.
POLICY, MEMORY, PERIOD, INPUTS, FEATURES, OUTPUTS, HEADER = range(7)
LOW, HIGH, TURN, ENCODER, VALID_LOW, VALID_HIGH = range(6)
KIND, SOURCE, OTHER, SHARE, SCALE, INTAKE, WIDTH = range(3, 10)
SAFE, KEPT, STEEP, BAND, SLEW = range(2, 7)
# The state, after the policy's: two flags, the features, and a cell for each row of the data.
STARTED, ZEROED, FLAGS = range(3)
NOW, CHANGE, HELD, CELL = range(4)
"""HELD is a filter's memory, an encoder's last reading, or the sign that wound an integral."""
MOVED, SIDE = range(2)
"""Of an output: how far it is from its safe value, and the limit that it has met."""


def packed(header: Sequence[float], width: int, *tables: Sequence[Sequence[float]]) -> Vector:
    """A kernel's data: the header, then every row of the tables, padded to one width."""
    rows = [[*row, *[0.0] * (width - len(row))] for table in tables for row in table]
    return np.concatenate([header, np.ravel(rows)])


def chained(chain: Chain, policy: Kernel) -> Kernel:
    """`policy` takes features in their units. The set points follow the readings."""
    inputs = [
        (s.low, s.high, s.wraps * (s.high - s.low), bool(s.per_count), *(s.valid or _ANY))
        for s in chain.inputs
    ]
    names = [s.name for s in (*chain.inputs, *chain.features)]
    set_points, driven = ([s.name for s in side] for side in (chain.set_points, chain.outputs))
    features = []
    for feature in chain.specs:
        sources = {"previous": driven, "set_point": set_points}.get(feature.kind, names)
        other = set_points.index(feature.of) if feature.of in set_points else -1
        if feature.kind == "complementary":
            other = names.index(feature.gyro or "")
        elif feature.kind == "integral":
            other = driven.index(feature.output or "")
        kind, signal = get_args(FeatureKind).index(feature.kind), feature.signal
        links = kind, sources.index(feature.of), other
        numbers = chain.share(feature), feature.scale, feature.band or math.inf
        features.append((signal.low, signal.high, 0, *links, *numbers))
    outputs, period = [], chain.period or 1.0
    for s, drive in zip(chain.outputs, chain.drives or [Drive()] * len(driven), strict=True):
        lost, slew = drive.dead_band / max(-s.low, s.high), (drive.slew or math.inf) * period
        outputs.append((s.low, s.high, s.safe, 1 - lost, lost / RAMP, drive.dead_band, slew))
    sizes = len(inputs), len(features), len(outputs)
    header = policy.code.address, policy.memory, period, *sizes
    data = np.concatenate([packed(header, WIDTH, inputs, features, outputs), policy.data])
    memory = policy.memory + FLAGS + len(features) + CELL * sum(sizes)
    return Kernel(_step, data, memory, (policy,))


_ANY = -math.inf, math.inf


@compiled
def clamp(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@compiled
def wrap(x: float, low: float, turn: float) -> float:
    """The same place within one turn above `low`. A turn of zero leaves x as it is."""
    return x - turn * np.floor((x - low) / turn) if turn else x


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
            x, cell[HELD] = wrap(cell[NOW] + change, row[LOW], row[TURN]), readings[i]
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

    for f in range(features):
        row, cell = at(rows, WIDTH * (inputs + f)), at(cells, CELL * (inputs + f))
        kind, source, other = int(row[KIND]), int(row[SOURCE]), int(row[OTHER])
        if kind == SET_POINT:
            x = clamp(set_points[source], row[LOW], row[HIGH])
        elif kind == PREVIOUS:
            x = rows[WIDTH * (first + source) + SAFE] + cells[CELL * (first + source) + MOVED]
            x = clamp(x, row[LOW], row[HIGH])
        elif kind == RATE:
            x = cells[CELL * source + CHANGE] / period
        else:
            x, origin = cells[CELL * source + NOW], at(rows, WIDTH * source)
            if kind == ERROR:
                x = wrap(
                    (set_points[other] if other >= 0 else 0.0) - x, -origin[TURN] / 2, origin[TURN]
                )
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

    status = call(int(data[POLICY]), at(rows, WIDTH * (first + outputs)), state, values, drives)
    actions = at(state, RESERVED + features)
    for o in range(outputs):
        row, cell = at(rows, WIDTH * (first + o)), at(cells, CELL * (first + o))
        wanted = drives[o] * row[KEPT] + clamp(drives[o] * row[STEEP], -row[BAND], row[BAND])
        wanted = clamp(wanted, row[LOW], row[HIGH])
        before, action = row[SAFE] + cell[MOVED], actions[o] + actions[outputs + o]
        drives[o] = clamp(wanted, before - row[SLEW], before + row[SLEW])
        side = np.sign(wanted - drives[o] or action - clamp(action, -SATURATED, SATURATED))
        # A jump from one limit to the other counts as free, so that each wind-up has its own sign.
        cell[MOVED], cell[SIDE] = drives[o] - row[SAFE], side if side + cell[SIDE] else 0.0
    return status
