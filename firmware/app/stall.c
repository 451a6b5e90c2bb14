/* Three tests, none of which knows which output moves which input. See docs/guard.md. */
#include "stall.h"

#include "loop.h"
#include "pins.h"

#if RIG_STALL_STEPS

/* A drive is measured in sixteenths of the way from safe to its far end. Timers count in 256ths
 * of a step, so the square of a drive can be added to one. */
#define FULL 16u
#define STEP (FULL * FULL)
#define PATIENCE (RIG_STALL_STEPS * STEP)
#define JUMP_STEPS (RIG_STALL_STEPS / 8u + 3u)

/* An input, or after those a feature that has a set point. */
typedef struct {
    int32_t progress; /* the least counts that are a movement */
    int32_t jump;     /* the most that it moves in a step, unless it is that fast by nature */
    uint8_t set_point, feature;
    uint8_t tracked;
    uint8_t settles; /* whether it may rest while an output is saturated */
    uint8_t ignores; /* a drive below this may fail to move it */
} gauge_t;

typedef struct {
    int16_t easy_low, easy_high; /* it is saturated outside these */
    int32_t sixteenths;          /* in 65536 counts */
    uint8_t dead;                /* a drive below this may do nothing */
    uint8_t watched;             /* the one input that must answer, if the user has said */
} actuator_t;

static const gauge_t gauges[RIG_GAUGE_COUNT] = RIG_GAUGES;
static const actuator_t actuators[RIG_OUTPUTS] = RIG_ACTUATORS;

static int32_t values[RIG_GAUGE_COUNT];

static struct {
    int32_t first, mark, fastest;
    uint32_t jumped;
    uint8_t travelled;
    int16_t drives[RIG_OUTPUTS]; /* when it last moved */
    uint32_t efforts[RIG_OUTPUTS];
} inputs[RIG_INPUTS];

void stall_see_features(const int16_t features[])
{
    for (uint8_t g = 0; g < RIG_GAUGE_COUNT; g++) {
        if (gauges[g].feature != NOBODY) {
            values[g] = features[gauges[g].feature];
        }
    }
}

/* An encoder's position may wrap round. */
static int32_t distance(int32_t a, int32_t b)
{
    const uint32_t apart = (uint32_t)a - (uint32_t)b;
    return (int32_t)((apart >> 31 ? 0u - apart : apart) & INT32_MAX);
}

static uint8_t is_saturated(uint8_t o)
{
    const int16_t drive = loop_now.applied[o];
    return drive < actuators[o].easy_low || drive > actuators[o].easy_high;
}

static uint8_t may_move(uint8_t o, uint8_t g)
{
    return actuators[o].watched == NOBODY || actuators[o].watched == g;
}

enum { PUSHED = 1, DRIVEN = 2, IDLE = 4 };

/* Whether any output that may move it is saturated, is not safe, or is safe and can go no lower. */
static uint8_t drives_of(uint8_t g)
{
    uint8_t found = 0;
    for (uint8_t o = 0; o < RIG_OUTPUTS; o++) {
        const int16_t safe = pins_safe[o];
        const uint8_t one_sided = safe == actuators[o].easy_low || safe == actuators[o].easy_high;
        if (may_move(o, g) && loop_now.applied[o] != safe) {
            found |= is_saturated(o) ? PUSHED | DRIVEN : DRIVEN;
        } else if (may_move(o, g) && one_sided) {
            found |= IDLE;
        }
    }
    return found;
}

/* What an output has asked of an input in this step, and had no answer to. */
static uint16_t effort(uint8_t i, uint8_t o)
{
    const int32_t changed = distance(loop_now.applied[o], inputs[i].drives[o]);
    const int32_t driven = distance(loop_now.applied[o], pins_safe[o]);
    const uint16_t drive =
        (uint16_t)(((changed < driven ? changed : driven) * actuators[o].sixteenths) >> 16);
    if (is_saturated(o) && (!gauges[i].settles || drive > (RIG_CONTROLLED ? 3u : FULL - 3u))) {
        return STEP;
    }
    return drive < actuators[o].dead || drive < gauges[i].ignores ? 0 : (uint16_t)(drive * drive);
}

/* A reading that jumps and stays there has come off the rig. Without a controller to pull it back,
 * it must first have shown that it is slow. */
static void check_jump(uint8_t i, int32_t change, uint8_t moved)
{
    const uint8_t slow = inputs[i].travelled && change / 8 > inputs[i].fastest;
    if (change > gauges[i].jump && (RIG_CONTROLLED || slow)) {
        inputs[i].jumped = 1;
    } else if (moved) {
        inputs[i].jumped = 0;
    } else if (inputs[i].jumped && (drives_of(i) & (RIG_CONTROLLED ? PUSHED : DRIVEN))) {
        inputs[i].jumped++;
    }
    if (inputs[i].jumped > JUMP_STEPS) {
        loop_stop(FAULT_LAGGING, i);
    }
    inputs[i].fastest = change > inputs[i].fastest ? change : inputs[i].fastest;
    inputs[i].travelled |= distance(values[i], inputs[i].first) / 8 > inputs[i].fastest;
}

static void follow_input(uint8_t i)
{
    const uint8_t first = loop_status.steps == 0;
    const int32_t change = first ? 0 : distance(loop_readings[i], values[i]);
    const uint8_t moved = distance(loop_readings[i], inputs[i].mark) > gauges[i].progress;
    values[i] = loop_readings[i];
    if (first) {
        inputs[i].first = values[i];
        inputs[i].fastest = inputs[i].jumped = inputs[i].travelled = 0;
    }
    if (first || moved) {
        inputs[i].mark = values[i];
    }
    for (uint8_t o = 0; o < RIG_OUTPUTS; o++) {
        /* A controller holds a reading within its noise while the load wanders. */
        if (first || moved || (RIG_CONTROLLED && change)) {
            inputs[i].drives[o] = first ? pins_safe[o] : loop_now.applied[o];
        }
        const uint16_t asked = effort(i, o);
        /* A test signal often passes through zero, and that is no answer. */
        const uint8_t afresh = first || moved || (RIG_CONTROLLED && !asked);
        const uint32_t before = afresh ? 0 : inputs[i].efforts[o];
        inputs[i].efforts[o] = before > PATIENCE ? before : before + asked;
    }
    if (gauges[i].tracked) {
        check_jump(i, change, moved);
    }
}

/* Some input must answer to each output, and each tracked input to some output. */
static void check_answers(void)
{
    for (uint8_t o = 0; o < RIG_OUTPUTS; o++) {
        uint8_t answered = 0;
        for (uint8_t i = 0; i < RIG_INPUTS; i++) {
            answered |= may_move(o, i) && inputs[i].efforts[o] <= PATIENCE;
        }
        if (!answered) {
            loop_stop(FAULT_STALL, o);
        }
    }
    for (uint8_t i = 0; i < RIG_INPUTS; i++) {
        uint8_t asked = 0, excused = !gauges[i].tracked;
        for (uint8_t o = 0; o < RIG_OUTPUTS; o++) {
            asked |= may_move(o, i);
            excused |= may_move(o, i) && inputs[i].efforts[o] <= PATIENCE;
        }
        if (asked && !excused) {
            loop_stop(FAULT_FROZEN, i);
        }
    }
}

#if RIG_SET_POINTS
/* While an output can do no more, an error must shrink. One that is small has four times as long to
 * reach zero. While an output is off, an error need only not grow, twice running. */
static void check_progress(uint8_t g)
{
    static struct {
        int32_t start, worst;
        uint32_t waited;
        int16_t set_point;
        uint8_t drives, above, grew;
    } all[RIG_GAUGE_COUNT];
    const int16_t set_point = loop_now.set_points[gauges[g].set_point];
    const int32_t error = distance(values[g], set_point), progress = gauges[g].progress;
    const uint8_t above = values[g] > set_point, found = drives_of(g);
    const uint8_t drives = found & PUSHED ? PUSHED : found & IDLE;
    uint8_t afresh = !loop_status.steps || !drives || !error || error < all[g].worst - progress;
    afresh |= set_point != all[g].set_point || above != all[g].above || drives != all[g].drives;
    all[g].waited += error > progress ? STEP : STEP / 4u;
    if (afresh) {
        all[g].grew = 0;
    } else if (all[g].waited <= PATIENCE) {
        all[g].worst = error > all[g].worst ? error : all[g].worst;
        return;
    } else if (drives == PUSHED) {
        loop_stop(FAULT_LAGGING, g);
    } else if (error <= all[g].start + progress) {
        all[g].grew = 0;
    } else if (++all[g].grew == 2) {
        loop_stop(FAULT_RUNAWAY, g);
    }
    all[g].start = all[g].worst = error;
    all[g].waited = 0;
    all[g].set_point = set_point;
    all[g].drives = drives;
    all[g].above = above;
}
#endif

void stall_check(void)
{
    for (uint8_t i = 0; i < RIG_INPUTS; i++) {
        follow_input(i);
    }
    check_answers();
#if RIG_SET_POINTS
    for (uint8_t g = 0; g < RIG_GAUGE_COUNT; g++) {
        if (gauges[g].set_point != NOBODY) {
            check_progress(g);
        }
    }
#endif
}

#else

void stall_see_features(const int16_t features[])
{
    (void)features;
}

void stall_check(void) {}

#endif
