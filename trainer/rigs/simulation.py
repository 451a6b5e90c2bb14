"""The kernels of a described plant. `rigs.plant` lays out their data.

An episode is a series of stretches: new set points, then new loads and pushes, and so on.
"""

import math
from typing import NamedTuple

import numpy as np

from inkloop.trainer.controller.chain_kernel import clamp, wrap
from inkloop.trainer.kernel import (
    DIVERGED,
    ENDED,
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
LOAD_WEIGHT = 3.0
"""Likewise after a load. Its errors are small, and would otherwise be traded for a faster step."""
OFFSET_COST = 0.1
"""What an error of about the tolerance costs besides, from then on. Without it, a search would
rather leave a small offset than pay for an integral's overshoot."""
OVERSHOOT_COST, MARGIN_COST = 10.0, 4.0
"""The weight of overshoot beyond what is allowed, and the cost of a step right at a limit."""
MOST_COST = 32.0
"""No step costs as much. A failure costs this for every step of the episode, and again for each
that it cuts off, so it is always worse than surviving."""
CALM, TRAVEL, CROWDING, SWING_EFFORT = 0.3, 0.2, 0.5, 0.1
"""A swing-up costs its distance from the target, as a share of half a turn, and these: for speed
near the target, for other signals' travel and its fourth power, and for moving the drive."""
WRONG_WAY = 0.6
"""The least distance that is charged beyond half a turn, on a sensor that does not wrap."""
EDGES = 0.05
"""The share of set points that are drawn at each end of their range."""
HELD_FROM = 2 / 3
"""The part of a stretch after which every tracked signal must be held."""
SWINGS, CHATTER = 4, 0.25
"""An oscillation turns this often while it should be held. A drive that chatters has this share
of its range as its standard deviation."""
LIMIT, INVALID, UNSETTLED, OSCILLATING, CHATTERING, LATE, CAUSES = range(1, 8)
"""Why an episode failed. To this is added CAUSES times the number of the signal."""

# The header. From INPUTS on, it says how many rows of each kind follow, in this order.
(SLOPE, MEASURE, SUBSTEPS, PERIOD, STRETCH, HORIZON, SETTLE, OVERSHOOT, EFFORT) = range(9)
(DEADLINE, JUDGED, REWARD, TRACKED, RING, VARIANTS, BANK, VARIANT_SIZE, WIDENING) = range(9, 18)
(COST, FAILURE, SWINGING) = range(18, 21)
(INPUTS, OUTPUTS, CHANNELS, STATES, SET_POINTS, GOALS, HEADER) = range(21, 28)
WIDTH = 18
# Rows. A quantity is rounded to ORIGIN plus a whole number of STEPs.
LOW, HIGH, ORIGIN, STEP, REST = range(5)
NOISE, BIAS, TURN, ENCODER, HOME = range(5, 10)
SAFE, LOAD, AGAINST, CHANGING, IDLE, RAMP, SWITCHED = range(5, 12)
SOURCE = PUSH = 2
OTHER_STARTS = 3
WATCHED, RATE, SET_POINT, WEIGHT, SCALE, CIRCLE, BAND, RIPPLE, START = range(2, 11)
NEAR_LOW, NEAR_HIGH, HARD_LOW, HARD_HIGH, CONSTANT, BRISK, SWUNG = range(11, 18)
# A variant: a cell for each input, output and channel, then the dynamics' parameters.
KEEP, MEAN, DELAY, DEAD_BAND, FRICTION = range(5)
CELL = 6
# The state: these, a cell for each row, the vectors, and a ring of past values for each signal.
CLOCK, VARIANT, CAUSE, CELLS = range(RESERVED, RESERVED + 4)
LAGGED, OFFSET, ZERO, LAST, TOTAL, SQUARES = range(6)
TARGET, DIRECTION, ALLOWED, EXTREME, TURNS, OUTSIDE = range(6)
HEADING = TARGET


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
        change, span = command - cell[LAST], row[HIGH] - row[LOW]
        effort += 2 * abs(change) / span
        # Between decisions a slew limit makes a ramp, of which the dynamics see the mean.
        drive = command - change * min(abs(change) / row[RAMP], 1.0) / 2
        drive -= clamp(drive, -varied[DEAD_BAND], varied[DEAD_BAND]) + row[REST]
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
def _judge(v: View, clock: int, truths: Pointer) -> tuple[float, int]:
    """The cost of the errors after that many steps, and the cause if a limit is passed.

    `truths` gets the error and the true value of each tracked signal.
    """
    data, stretch, cost, failed = v.data, int(v.data[STRETCH]), 0.0, 0
    number, age = (clock - 1) // stretch, (clock - 1) % stretch + 1
    for g in range(int(data[GOALS])):
        row, cell = at(v.rows, WIDTH * (v.first_goal + g)), at(v.cells, CELL * (v.first_goal + g))
        place = int(row[WATCHED])
        x = (v.then[place] - v.now[place]) / data[PERIOD] if row[RATE] else v.then[place]
        if place >= v.states and not row[RATE] and v.rows[WIDTH * (place - v.states) + ENCODER]:
            x += row[START] - v.cells[CELL * (place - v.states) + ZERO]
        if not (failed or row[LOW] <= x <= row[HIGH]):
            failed = LIMIT + CAUSES * g
        if data[SWINGING]:
            cost += _swinging(row, x, (v.then[place] - v.now[place]) / data[PERIOD])
            continue
        if x < row[NEAR_LOW] or x > row[NEAR_HIGH]:
            side = int(x > row[NEAR_HIGH])
            inside = (x - row[NEAR_LOW + side]) / (row[HARD_LOW + side] - row[NEAR_LOW + side])
            cost += MARGIN_COST * min(inside * inside, 1.0)
        if g >= data[TRACKED]:
            continue
        target = v.cells[CELL * int(row[SET_POINT]) + TARGET] if row[SET_POINT] else row[CONSTANT]
        error = wrap(target - x, -row[CIRCLE] / 2, row[CIRCLE])
        truths[2 * g], truths[2 * g + 1], size = error, x, abs(error)
        if age == 1:
            stepped = row[SET_POINT] or (row[CONSTANT] and not (number or row[CIRCLE]))
            cell[DIRECTION] = np.sign(error) if stepped and number % 2 == 0 else 0.0
            cell[ALLOWED] = data[OVERSHOOT] * size + row[BAND] / 2
        charged = size + OVERSHOOT_COST * max(-error * cell[DIRECTION] - cell[ALLOWED], 0.0)
        if age > data[SETTLE]:
            charged += LATENESS * size + OFFSET_COST * row[SCALE] * size**2 / (
                size**2 + row[BAND] ** 2
            )
        cost += row[WEIGHT] * charged / row[SCALE] * (LOAD_WEIGHT if number % 2 else 1.0)
        cause = _held(data, row, cell, error, age) if data[JUDGED] else 0
        if cause:
            v.state[CAUSE] = v.state[CAUSE] or cause + CAUSES * g
    return cost, failed


@compiled
def _swinging(row: Pointer, x: float, rate: float) -> float:
    """Bounded, so that a search dares to move. BRISK is a large rate, or else a large travel."""
    size = abs(wrap(row[CONSTANT] - x, -row[CIRCLE] / 2, row[CIRCLE]))
    if row[SWUNG]:
        far = 2 * size / row[SWUNG]
        far = max(2 - far, WRONG_WAY) if far > 1 else far
        return float(far + CALM * (1 - far) * min(2 * abs(rate) / row[BRISK], 1.0))
    far = min(size / row[BRISK], 1.0)
    return float(TRAVEL * far + CROWDING * far**4)


@compiled
def _own_cost(v: View) -> float:
    given = at(v.then, 4 * v.states + v.inputs)
    outputs, set_points = v.first_channel - v.inputs, v.first_goal - v.first_set_point
    for o in range(outputs):
        given[o] = v.cells[CELL * (v.inputs + o) + LAST]
    for a in range(set_points):
        given[outputs + a] = v.cells[CELL * (v.first_set_point + a) + TARGET]
    call(int(v.data[COST]), v.parameters, v.then, given, at(given, outputs + set_points))
    return float(given[outputs + set_points])


@compiled
def _held(data: Pointer, row: Pointer, cell: Pointer, error: float, age: int) -> int:
    """Follow one signal through a stretch. At its end, returns why it was not held, if so."""
    if age == 1:
        cell[OUTSIDE] = 0.0
    if abs(error) > row[BAND]:
        cell[OUTSIDE] = age
    if age <= HELD_FROM * data[STRETCH]:
        cell[EXTREME], cell[HEADING], cell[TURNS] = error, 0.0, 0.0
    elif cell[HEADING] * (error - cell[EXTREME]) > 0:
        cell[EXTREME] = error
    elif abs(error - cell[EXTREME]) > row[RIPPLE]:
        cell[HEADING], cell[EXTREME] = np.sign(error - cell[EXTREME]), error
        cell[TURNS] += 1
    if age < data[STRETCH]:
        return 0
    if cell[TURNS] >= SWINGS:
        return OSCILLATING
    if cell[OUTSIDE] > HELD_FROM * data[STRETCH]:
        return UNSETTLED
    return LATE if cell[OUTSIDE] > data[DEADLINE] else 0


@compiled
def _judge_drives(v: View, clock: int) -> None:
    """A slow plant can hide a drive that swings from end to end."""
    stretch = int(v.data[STRETCH])
    age = (clock - 1) % stretch + 1
    count = age - int(HELD_FROM * stretch)
    for o in range(v.inputs, v.first_channel):
        row, cell = at(v.rows, WIDTH * o), at(v.cells, CELL * o)
        x = (cell[LAST] - row[LOW]) / (row[HIGH] - row[LOW])
        cell[TOTAL] = cell[TOTAL] + x if count > 0 else 0.0
        cell[SQUARES] = cell[SQUARES] + x * x if count > 0 else 0.0
        if age == stretch and not (row[SWITCHED] or v.state[CAUSE]):
            variance = cell[SQUARES] / count - (cell[TOTAL] / count) ** 2
            v.state[CAUSE] = (CHATTERING + CAUSES * (o - v.inputs)) * (variance > CHATTER**2)


@compiled
def _sense(v: View, clock: int, out: Pointer) -> int:
    """Write the readings, and move on to `then`. Returns the cause, if one is not valid."""
    invalid = 0
    for i in range(v.inputs):
        row, cell, varied = at(v.rows, WIDTH * i), at(v.cells, CELL * i), at(v.variant, CELL * i)
        ring, before, x = at(v.rings, v.ring * i), v.now[v.states + i], v.then[v.states + i]
        # This lag is exact for a signal that runs straight from one sample to the next.
        x += varied[KEEP] * (cell[LAGGED] - before) - varied[MEAN] * (x - before)
        cell[LAGGED] = ring[clock & v.ring - 1] = x
        x = _delayed(ring, v.ring - 1, clock, varied[DELAY]) + cell[OFFSET] - cell[ZERO]
        x = _rounded(x + row[NOISE] * normal(v.state) if row[NOISE] else x, row)
        out[i] = wrap(x + row[HOME], row[ORIGIN], row[TURN])
        if not (invalid or row[LOW] <= out[i] <= row[HIGH]):
            invalid = INVALID + CAUSES * i
    for i in range(v.states + v.inputs):
        v.now[i] = v.then[i]
    return invalid


@compiled
def _draw(v: View) -> float:
    return clamp(v.data[WIDENING] * uniform(v.state, -1.0, 1.0), -1.0, 1.0)


@compiled
def _begin_stretch(v: View, number: int) -> None:
    if number % 2 == 0:
        for a in range(v.first_set_point, v.first_goal):
            row = at(v.rows, WIDTH * a)
            place = clamp((uniform(v.state, 0.0, 1.0) - EDGES) / (1 - 2 * EDGES), 0.0, 1.0)
            v.cells[CELL * a + TARGET] = _rounded(row[LOW] + place * (row[HIGH] - row[LOW]), row)
        if v.data[WIDENING] == 1 or v.state[0] % 2 == 0:
            return
    for o in range(v.inputs, v.first_channel):
        v.cells[CELL * o + OFFSET] = v.rows[WIDTH * o + LOAD] * _draw(v)
    for i in range(v.states if number else 0):
        v.now[i] += v.rows[WIDTH * (v.first_state + i) + PUSH] * _draw(v)


@compiled
def _begin(v: View) -> None:
    """Draw the states and the biases, and fill each signal's past with its present."""
    kind = int(v.state[0] % 4) if v.data[SWINGING] else 0
    for i in range(v.states):
        row = at(v.rows, WIDTH * (v.first_state + i) + (OTHER_STARTS + kind % 2 * 2) * (kind > 1))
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
    """With a fresh state this begins an episode, and ignores `action`.

    After the reward it writes the cause of any failure so far, and what `_judge` gives.
    """
    fresh, clock, cost, failed = not state[VARIANT], int(state[CLOCK]), 0.0, 0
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
        cost, failed = _judge(v, clock, at(out, inputs + set_points + 2))
        if data[JUDGED] and data[TRACKED]:
            _judge_drives(v, clock)
        cost += (SWING_EFFORT if data[SWINGING] else data[EFFORT]) * effort
        if cost > MOST_COST / 2:
            cost = MOST_COST * (1.0 - MOST_COST / 4 / cost)
        cost = _own_cost(v) if data[COST] else cost
    invalid = _sense(v, clock, out)
    failed = failed or invalid
    if clock % int(data[STRETCH]) == 0:
        _begin_stretch(v, clock // int(data[STRETCH]))
    for a in range(set_points):
        out[inputs + a] = v.cells[CELL * (v.first_set_point + a) + TARGET]
    state[CLOCK] = clock
    if failed:
        lost = max(data[HORIZON] - clock, 0.0) + 1.0
        cost = data[FAILURE] * (lost if data[SWINGING] else lost + data[HORIZON])
    out[inputs + set_points] = data[REWARD] * (1.0 - cost)
    out[inputs + set_points + 1] = failed or state[CAUSE]
    if failed:
        return FAILED
    return ENDED if state[CAUSE] and clock >= data[HORIZON] else RUNNING
