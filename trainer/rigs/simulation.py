"""The kernels of a described plant. `rigs.plant` lays out their data.

An episode is a series of stretches: new set points, then new loads and pushes, and so on.
"""

import math
from typing import NamedTuple

import numpy as np

from inkloop.trainer.controller.chain_kernel import clamp, wrap
from inkloop.trainer.kernel import (
    DIVERGED,
    FAILED,
    RESERVED,
    RUNNING,
    CompiledKernel,
    Pointer,
    at,
    call,
    compiled,
    is_finite,
    normal,
    uniform,
)
from inkloop.trainer.rigs.equations import runge_kutta

LATENESS = 3.0
"""How much more an error costs once it should have settled."""
OFFSET_COST = 0.3
"""What any error of over a few counts costs besides, from then on. Without it, a search would
rather leave a small offset than pay for an integral's overshoot."""
SIZE_COST = 0.1
"""The weight of an output's size, against that of its movement."""
FAILURE_COST = 8.0
"""For each step that a failure cuts off."""
SETTLED_FROM = 0.8
"""The part of a stretch after which a strict plant wants its errors within their bands."""

# The header. From INPUTS on, it says how many rows of each kind follow, in this order.
(SLOPE, MEASURE, SUBSTEPS, PERIOD, STRETCH, HORIZON, SETTLE, OVERSHOOT, EFFORT) = range(9)
(RING, VARIANTS, BANK, VARIANT_SIZE) = range(9, 13)
(INPUTS, OUTPUTS, CHANNELS, STATES, SET_POINTS, GOALS, HEADER) = range(13, 20)
WIDTH = 10
# Rows. A quantity is rounded to ORIGIN plus a whole number of STEPs.
LOW, HIGH, ORIGIN, STEP, REST = range(5)
NOISE, BIAS, TURN, ENCODER = range(5, 9)
SAFE, LOAD, AGAINST, CHANGING, IDLE = range(5, 10)
SOURCE = PUSH = 2
WATCHED, RATE, SET_POINT, WEIGHT, SCALE, CIRCLE, BAND, FINE = range(2, 10)
# A variant: a cell for each input, output and channel, then the dynamics' parameters.
KEEP, MEAN, DELAY, DEAD_BAND, FRICTION, GAIN, CELL = range(7)
# The state: these, a cell for each row, the vectors, and a ring of past values for each signal.
CLOCK, VARIANT, CELLS = range(RESERVED, RESERVED + 3)
LAGGED, OFFSET, ZERO, LAST = range(4)
TARGET, DIRECTION, PEAK = range(3)


class View(NamedTuple):
    """Where one episode's parts lie. `now` and `then` hold the states and then the true inputs."""

    data: Pointer
    rows: Pointer
    variant: Pointer
    parameters: Pointer
    state: Pointer
    cells: Pointer
    rings: Pointer
    u: Pointer
    now: Pointer
    then: Pointer
    ring: int
    inputs: int
    channels: int
    states: int
    first_channel: int
    first_state: int
    first_set_point: int
    first_goal: int


@compiled
def _rounded(x: float, row: Pointer) -> float:
    return row[ORIGIN] + row[STEP] * np.rint((x - row[ORIGIN]) / row[STEP]) if row[STEP] else x


@compiled
def _delayed(ring: Pointer, mask: int, clock: int, delay: float) -> float:
    whole = int(delay)
    newer, older = ring[clock - whole & mask], ring[clock - whole - 1 & mask]
    return float(newer + (delay - whole) * (older - newer))


@compiled
def _advance(v: View, move: bool) -> None:
    """Work out `then`: the states a period on, or as they are, and the true inputs there."""
    n, channels, data = v.states, v.channels, v.data
    for i in range(n):
        v.then[i] = v.now[i]
    if data[SLOPE]:
        steps, scratch = int(data[SUBSTEPS]) if move else 0, at(v.then, n + v.inputs)
        runge_kutta(int(data[SLOPE]), v.parameters, v.then, v.u, n, data[PERIOD], steps, scratch)
        call(int(data[MEASURE]), v.parameters, v.then, v.u, at(v.then, n))
        return
    for i in range(0 if move else n, n + v.inputs):
        row, x = at(v.parameters, i * (n + channels)), v.now if i < n else v.then
        total = 0.0 if i < n else v.rows[WIDTH * (i - n) + REST]
        for j in range(n):
            total += row[j] * x[j]
        for j in range(channels):
            total += row[n + j] * v.u[j]
        v.then[i] = total


@compiled
def _command(v: View, action: Pointer, clock: int) -> float:
    """Pass each action through its dead band and lag into its ring. Returns the effort."""
    effort = 0.0
    for o in range(v.inputs, v.first_channel):
        row, cell, varied = at(v.rows, WIDTH * o), at(v.cells, CELL * o), at(v.variant, CELL * o)
        command = _rounded(clamp(action[o - v.inputs], row[LOW], row[HIGH]), row)
        half = (row[HIGH] - row[LOW]) / 2
        effort += abs(command - cell[LAST]) / half + SIZE_COST * ((command - row[SAFE]) / half) ** 2
        drive = command - clamp(command, -varied[DEAD_BAND], varied[DEAD_BAND])
        drive = varied[GAIN] * drive - row[REST]
        # The dynamics see the lag's mean over the period.
        v.rings[v.ring * o + (clock & v.ring - 1)] = drive + varied[MEAN] * (cell[LAGGED] - drive)
        cell[LAST], cell[LAGGED] = command, drive + varied[KEEP] * (cell[LAGGED] - drive)
    return effort


@compiled
def _deliver(v: View, clock: int) -> None:
    """Each channel takes its output's delayed drive, and the load."""
    for c in range(v.first_channel, v.first_state):
        o = int(v.rows[WIDTH * c + SOURCE])
        drive = _delayed(at(v.rings, v.ring * o), v.ring - 1, clock, v.variant[CELL * c + DELAY])
        v.u[c - v.first_channel] = drive + v.cells[CELL * o + OFFSET]


@compiled
def _rub(v: View, o: int) -> None:
    """Dry friction takes whatever value, within its size, leaves the speed nearest to zero."""
    row, most = at(v.rows, WIDTH * o), v.variant[CELL * o + FRICTION]
    speed, helped, hindered = int(row[AGAINST]), 0.0, 0.0
    for attempt in range(3):
        more = most if attempt == 0 else -2.0 * most
        if attempt == 2:
            stop = (helped + hindered) / (hindered - helped or math.inf)
            more = most * (1.0 + clamp(stop, -1.0, 1.0))
        for c in range(v.channels):
            v.u[c] += more if v.rows[WIDTH * (v.first_channel + c) + SOURCE] == o else 0.0
        if attempt < 2:
            _advance(v, True)
            helped, hindered = hindered, v.then[speed] - row[CHANGING] * v.now[speed]
            if not math.isfinite(hindered):
                return


@compiled
def _judge(v: View, clock: int) -> tuple[float, bool]:
    """The cost of the errors after that many steps, and whether a limit is passed."""
    data, stretch, cost, failed = v.data, int(v.data[STRETCH]), 0.0, False
    number, age = (clock - 1) // stretch, (clock - 1) % stretch + 1
    late = 1.0 + LATENESS * min(age / data[SETTLE], 1.0) ** 2
    for g in range(v.first_goal, v.first_goal + int(data[GOALS])):
        row, cell = at(v.rows, WIDTH * g), at(v.cells, CELL * g)
        place = int(row[WATCHED])
        zero = v.cells[CELL * (place - v.states) + ZERO] if place >= v.states else 0.0
        x = (v.then[place] - v.now[place]) / data[PERIOD] if row[RATE] else v.then[place] - zero
        target = v.cells[CELL * int(row[SET_POINT]) + TARGET] if row[SET_POINT] else 0.0
        error = wrap(target - x, -row[CIRCLE] / 2, row[CIRCLE]) / row[SCALE]
        if age == 1:
            cell[DIRECTION] = np.sign(error) if row[SET_POINT] and number % 2 == 0 else 0.0
            cell[PEAK] = data[OVERSHOOT] * abs(error)
        past = max(-error * cell[DIRECTION] - cell[PEAK], 0.0)
        cell[PEAK] += past
        offset = abs(error) / (abs(error) + row[FINE]) if age > data[SETTLE] else 0.0
        cost += row[WEIGHT] * (late * abs(error) + OFFSET_COST * offset + stretch * past)
        unsettled = age > SETTLED_FROM * stretch and abs(error) > row[BAND]
        failed = failed or unsettled or not row[LOW] <= x <= row[HIGH]
    return cost, failed


@compiled
def _sense(v: View, clock: int, out: Pointer) -> bool:
    """Write the readings, and move on to `then`. Returns whether one is not valid."""
    invalid = False
    for i in range(v.inputs):
        row, cell, varied = at(v.rows, WIDTH * i), at(v.cells, CELL * i), at(v.variant, CELL * i)
        ring, before, x = at(v.rings, v.ring * i), v.now[v.states + i], v.then[v.states + i]
        # This lag is exact for a signal that runs straight from one sample to the next.
        x += varied[KEEP] * (cell[LAGGED] - before) - varied[MEAN] * (x - before)
        cell[LAGGED] = ring[clock & v.ring - 1] = x
        x = _delayed(ring, v.ring - 1, clock, varied[DELAY]) + cell[OFFSET] - cell[ZERO]
        x = _rounded(x + row[NOISE] * normal(v.state) if row[NOISE] else x, row)
        out[i] = wrap(x, row[ORIGIN], row[TURN])
        invalid = invalid or not row[LOW] <= out[i] <= row[HIGH]
    for i in range(v.states + v.inputs):
        v.now[i] = v.then[i]
    return invalid


@compiled
def _begin_stretch(v: View, number: int) -> None:
    if number % 2 == 0:
        for a in range(v.first_set_point, v.first_goal):
            row = at(v.rows, WIDTH * a)
            v.cells[CELL * a + TARGET] = _rounded(uniform(v.state, row[LOW], row[HIGH]), row)
        return
    for o in range(v.inputs, v.first_channel):
        v.cells[CELL * o + OFFSET] = v.rows[WIDTH * o + LOAD] * uniform(v.state, -1.0, 1.0)
    for i in range(v.states):
        v.now[i] += v.rows[WIDTH * (v.first_state + i) + PUSH] * uniform(v.state, -1.0, 1.0)


@compiled
def _begin(v: View) -> None:
    """Draw the states and the biases, and fill each signal's past with its present."""
    for i in range(v.states):
        row = at(v.rows, WIDTH * (v.first_state + i))
        v.now[i] = uniform(v.state, row[LOW], row[HIGH])
    for i in range(v.first_channel - 1, -1, -1):
        row, cell = at(v.rows, WIDTH * i), at(v.cells, CELL * i)
        if i == v.inputs - 1:
            _deliver(v, 0)
            _advance(v, False)
        if i < v.inputs:
            cell[LAGGED] = v.now[v.states + i] = v.then[v.states + i]
            cell[ZERO] = row[ENCODER] * cell[LAGGED]
            cell[OFFSET] = uniform(v.state, -row[BIAS], row[BIAS])
        else:
            cell[LAST], cell[LAGGED] = row[SAFE], row[IDLE]
        for k in range(v.ring):
            v.rings[v.ring * i + k] = cell[LAGGED]


@CompiledKernel
def step(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
    """With a fresh state this begins an episode, and ignores `action`."""
    fresh, clock, cost, failed = not state[VARIANT], int(state[CLOCK]), 0.0, False
    effort = 0.0
    if fresh:
        state[VARIANT] = data[BANK] + data[VARIANT_SIZE] * int(uniform(state, 0.0, data[VARIANTS]))
    inputs, channels, n = int(data[INPUTS]), int(data[CHANNELS]), int(data[STATES])
    first_channel, set_points, ring = (
        inputs + int(data[OUTPUTS]),
        int(data[SET_POINTS]),
        int(data[RING]),
    )
    first_state, variant = first_channel + channels, at(data, int(state[VARIANT]))
    rings = at(state, CELLS + CELL * (first_state + n + set_points + int(data[GOALS])))
    u = at(rings, ring * first_channel)
    constants = data, at(data, HEADER), variant, at(variant, CELL * first_state)
    changing = state, at(state, CELLS), rings, u, at(u, channels), at(u, channels + n + inputs)
    firsts = first_channel, first_state, first_state + n, first_state + n + set_points
    v = View(*(constants + changing + (ring, inputs, channels, n) + firsts))
    if fresh:
        _begin(v)
    else:
        effort = _command(v, action, clock)
        _deliver(v, clock)
        for o in range(inputs, first_channel):
            if variant[CELL * o + FRICTION]:
                _rub(v, o)
        _advance(v, True)
    if not is_finite(v.then, n + inputs):
        # The states stay as they were, for the post-mortem.
        out[0] = math.nan
        return DIVERGED
    if not fresh:
        clock += 1
        cost, failed = _judge(v, clock)
        cost += data[EFFORT] * effort
    failed = _sense(v, clock, out) or failed
    if clock % int(data[STRETCH]) == 0:
        _begin_stretch(v, clock // int(data[STRETCH]))
    for a in range(set_points):
        out[inputs + a] = v.cells[CELL * (v.first_set_point + a) + TARGET]
    state[CLOCK] = clock
    out[inputs + set_points] = 1.0 - cost - failed * FAILURE_COST * max(data[HORIZON] - clock, 0.0)
    return FAILED if failed else RUNNING
