/* Read, check, step, write, log: once a period. docs/firmware.md gives the rules that it keeps. */
#include "loop.h"

#include "app.h"
#include "pins.h"
#include "stall.h"

#if RIG_WATCHES_FEATURES
static void check_features(const int16_t features[]);
#define MODEL_WATCH check_features
#endif

#if RIG_CONTROLLED
#include "model.h"
static model_state_t state;
#endif

/* So that a supply that sags under load, or the reset after an upload, does not pulse the rig. */
#define AUTOSTART_MICROSECONDS UINT32_C(2000000)

typedef struct {
    int32_t low, high; /* valid counts */
    uint8_t encoder;
} sensor_t;

static const sensor_t sensors[RIG_INPUTS] = RIG_SENSORS;

status_t loop_status;
#if RIG_SET_POINTS
row_t loop_now = {.set_points = RIG_FIRST_SET_POINTS};
#else
row_t loop_now;
#endif
int32_t loop_readings[RIG_INPUTS];

static order_t order;
static row_t rows[LOG_ROWS];
static uint16_t next_row, rows_held;
static uint32_t due, heard, acknowledged;
static uint8_t starting, zeroed;
static volatile uint8_t alive;

/* What to report after a reset. The hash tells it from what power-up leaves in RAM. */
static void keep(uint8_t fault, uint8_t culprit)
{
    port_kept = RIG_HASH ^ (uint16_t)((uint16_t)culprit << 8 | fault);
}

void loop_stop(uint8_t fault, uint8_t culprit)
{
    pins_power(0);
    starting = 0;
    if (loop_status.armed) {
        loop_status.armed = 0;
        loop_status.fault = fault;
        loop_status.culprit = culprit;
        keep(fault, culprit);
    }
    pins_write(pins_safe);
}

#if RIG_WATCHES_FEATURES
/* Some things, such as a robot's lean or a belt's speed, no single sensor shows. */
static void check_features(const int16_t features[])
{
    stall_see_features(features);
#if RIG_LIMITS
    static const struct {
        int16_t low, high;
        uint8_t feature;
    } limits[RIG_LIMITS] = RIG_FEATURE_LIMITS;
    for (uint8_t i = 0; i < RIG_LIMITS; i++) {
        const int16_t value = features[limits[i].feature];
        if (value < limits[i].low || value > limits[i].high) {
            loop_stop(FAULT_RANGE, (uint8_t)(RIG_INPUTS + i));
        }
    }
#endif
}
#endif

#if RIG_RECORDS
typedef struct {
    int16_t low, high;
    int32_t slew; /* in 256ths of a count a step */
} reach_t;

static const reach_t reaches[RIG_OUTPUTS] = RIG_REACHES;

static struct {
    int32_t slewed;
    int16_t level;
    uint16_t left;
} excitations[RIG_OUTPUTS];

/* A whole number from 0 to `most`, from the top half of a linear congruential generator. */
static uint16_t draw(uint16_t most)
{
    order.seed = order.seed * UINT32_C(1664525) + UINT32_C(1013904223);
    return (uint16_t)((order.seed >> 16) * ((uint32_t)most + 1u) >> 16);
}

static int32_t clamp(int32_t value, int32_t low, int32_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* Random levels show a dead band, and holds spread over four octaves show both delay and gain. */
static int16_t excite(uint8_t o)
{
    const reach_t *reach = &reaches[o];
    if (loop_status.steps == 0) {
        excitations[o].slewed = pins_safe[o] * INT32_C(256);
        /* A few steps at rest come first, to show where the rig starts from. */
        excitations[o].level = RIG_CONTROLLED ? 0 : pins_safe[o];
        excitations[o].left = order.hold >> 4;
    }
    if (excitations[o].left) {
        excitations[o].left--;
    } else {
        const int32_t low = order.spans[o].low;
        const uint16_t hold = (uint16_t)(order.hold - 1u) >> draw(3);
        excitations[o].level = (int16_t)(low + draw((uint16_t)(order.spans[o].high - low)));
        excitations[o].left = (uint16_t)(hold - draw(hold >> 1));
    }
    const int32_t base = RIG_CONTROLLED ? loop_now.computed[o] : 0;
    const int32_t aim = clamp(base + excitations[o].level, reach->low, reach->high) * 256;
    const int32_t from = excitations[o].slewed;
    excitations[o].slewed = clamp(aim, from - reach->slew, from + reach->slew);
    return (int16_t)((excitations[o].slewed + 128) >> 8);
}
#endif

static void sense(void)
{
    int16_t in[RIG_INPUTS];
    pins_read(in);
    for (uint8_t i = 0; i < RIG_INPUTS; i++) {
        if (sensors[i].encoder) {
            const int16_t moved = (int16_t)((uint16_t)in[i] - (uint16_t)loop_now.in[i]);
            const uint32_t position = (uint32_t)loop_readings[i] + (uint32_t)(int32_t)moved;
            loop_readings[i] = zeroed ? (int32_t)position : 0;
        } else {
            loop_readings[i] = in[i];
        }
        loop_now.in[i] = in[i];
    }
    zeroed = 1;
}

static void decide(void)
{
    for (uint8_t i = 0; i < RIG_INPUTS; i++) {
        if (loop_readings[i] < sensors[i].low || loop_readings[i] > sensors[i].high) {
            loop_stop(FAULT_RANGE, i);
            return;
        }
    }
#if RIG_CONTROLLED
    if (model_step(&state, loop_now.in, loop_now.computed)) {
        loop_stop(FAULT_RANGE, NOBODY);
        return;
    }
#endif
    for (uint8_t o = 0; o < RIG_OUTPUTS; o++) {
        loop_now.applied[o] = RIG_CONTROLLED ? loop_now.computed[o] : pins_safe[o];
#if RIG_RECORDS
        if (order.hold) {
            loop_now.applied[o] = excite(o);
        }
#endif
    }
#if RIG_GUARDED
    const uint8_t fault = model_guard(&state, loop_now.in, loop_now.applied);
    if (fault) {
        const uint8_t cause = INKLOOP_FAULT_CAUSE(fault) - INKLOOP_FAULT_FROZEN;
        loop_stop((uint8_t)(FAULT_FROZEN + cause), INKLOOP_FAULT_INPUT(fault));
    }
#endif
    stall_check();
}

static void step(void)
{
    if (order.steps && loop_status.steps == order.steps && loop_status.armed) {
        loop_stop(NO_FAULT, NOBODY);
    }
    if ((order.flags & LOSSLESS) && loop_status.steps - acknowledged >= LOG_ROWS) {
        loop_stop(FAULT_HOST, NOBODY);
    }
    const uint8_t logged = loop_status.armed;
    sense();
    if (loop_status.armed) {
        decide();
    }
    if (loop_status.armed) {
        pins_write(loop_now.applied);
        pins_power(1);
    }
    /* Not an `else`: app_watch may have struck during that write, which then undid its work. */
    if (!loop_status.armed) {
        pins_power(0);
        pins_write(pins_safe);
        for (uint8_t o = 0; o < RIG_OUTPUTS; o++) {
            loop_now.applied[o] = pins_safe[o];
        }
    }
    if (logged) {
        rows[next_row] = loop_now;
        next_row = next_row + 1u < LOG_ROWS ? (uint16_t)(next_row + 1u) : 0;
        rows_held = rows_held < LOG_ROWS ? (uint16_t)(rows_held + 1u) : rows_held;
        loop_status.steps++;
        const uint32_t taken = port_microseconds() - due;
        loop_status.longest = taken > loop_status.longest ? taken : loop_status.longest;
    }
}

void loop_arm(const order_t *given)
{
    if (loop_status.fault == FAULT_WIRING) {
        return;
    }
    order = *given;
    if (RIG_RECORDS) {
        order.flags |= TETHERED;
    }
#if RIG_CONTROLLED
    model_init(&state);
#endif
#if RIG_SET_POINTS
    for (uint8_t i = 0; i < RIG_SET_POINTS; i++) {
        model_set_point(&state, i, loop_now.set_points[i]);
    }
#endif
    starting = zeroed = 0;
    loop_now.tick = rows_held = 0;
    loop_status.steps = loop_status.overruns = loop_status.longest = acknowledged = 0;
    loop_status.fault = NO_FAULT;
    loop_status.run = order.run;
    due = heard = port_microseconds();
    keep(FAULT_RESET, NOBODY);
    loop_status.armed = 1;
}

void loop_set_point(uint16_t index, int16_t counts)
{
#if RIG_SET_POINTS
    if (index < RIG_SET_POINTS) {
        loop_now.set_points[index] = counts;
        model_set_point(&state, (uint8_t)index, counts);
    }
#else
    (void)index;
    (void)counts;
#endif
}

void loop_heard_host(void)
{
    heard = port_microseconds();
}

void loop_acknowledge(uint32_t number)
{
    acknowledged = number;
}

const row_t *loop_row(uint32_t number)
{
    if (loop_status.steps - number - 1u >= rows_held) {
        return 0;
    }
    const uint16_t back = (uint16_t)(loop_status.steps - number);
    return &rows[back > next_row ? next_row + LOG_ROWS - back : (uint16_t)(next_row - back)];
}

void app_begin(uint8_t wired)
{
    const uint32_t kept = port_kept ^ RIG_HASH;
    if (!wired) {
        loop_status.fault = FAULT_WIRING;
    } else if (kept >> 16 == 0 && (uint8_t)kept <= FAULT_RUNAWAY && (uint8_t)kept != FAULT_WIRING) {
        loop_status.fault = (uint8_t)kept;
        loop_status.culprit = (uint8_t)(kept >> 8);
    }
    starting = RIG_AUTOSTART && !loop_status.fault;
    due = heard = port_microseconds();
    step();
}

uint32_t app_poll(void)
{
    const uint32_t now = port_microseconds();
    alive = 1;
    if (starting && now >= AUTOSTART_MICROSECONDS) {
        const order_t endless = {.run = 1};
        loop_arm(&endless);
        return 0;
    }
    if (loop_status.armed && (order.flags & TETHERED) && now - heard > RIG_SILENCE) {
        loop_stop(FAULT_HOST, NOBODY);
    }
    if ((int32_t)(due - now) > 0) {
        return due - now;
    }
    /* Missed steps are dropped, not crowded in, and the rest stay on their grid. */
    while (now - due >= RIG_PERIOD) {
        due += RIG_PERIOD;
        loop_now.tick++;
        loop_status.overruns += loop_status.armed;
    }
    step();
    due += RIG_PERIOD;
    loop_now.tick++;
    return 0;
}

void app_watch(void)
{
    static uint32_t missed;
    missed = alive ? 0 : missed + 1u;
    alive = 0;
    if (missed >= RIG_HANG_WATCHES && loop_status.armed) {
        loop_stop(FAULT_HUNG, NOBODY);
    }
}
