/* Answers the requests of docs/protocol.md. */
#include "agent.h"

#include "controller.h"
#include "frame.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the agent reads the protocol's little-endian words in place"
#endif

enum { VERSION = 1, FIRMWARE_AGENT = 1 };
enum { HELLO, POLICY, STEP, SET_POINT, STEP_FLOAT, GUARD = 9, OPERATION = 0x0F };
enum { SWEEP = 0x10, FRESH = 0x20, TIMED = 0x40, REPLY = 0x80, REFUSAL = 0xFF };
enum { ACCEPTED, MALFORMED, NO_STATE };

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define MOST_IN LARGER(MODEL_INPUTS, MODEL_FEATURES)
#define MOST_OUT LARGER((1 + AGENT_FLOATS) * MODEL_OUTPUTS, MODEL_ACTIONS)
#define HEADER 2u
#define TICKS 4u
/* Framed, 59 bytes fill an Uno's serial buffer. A wide model gets room for one row. */
#define REQUEST_BYTES LARGER(59u, HEADER + 2u + 8u * MOST_IN)
#define REPLY_BYTES LARGER(59u, HEADER + 1u + 2u * MOST_OUT + TICKS)
#define REQUEST_CAPACITY (REQUEST_BYTES + FRAME_CRC_BYTES)

#if REPLY_BYTES > FRAME_SEAL_LIMIT
#error "this model has too many outputs for one reply"
#endif

typedef void policy_t(const int16_t in[], int16_t out[]);
typedef uint8_t step_t(model_state_t *state, const int16_t in[], int16_t out[]);

static frame_reader_t reader;
static uint16_t request[(REQUEST_CAPACITY + 1u) / 2u];
static uint8_t reply[REPLY_BYTES + FRAME_OVERHEAD];
static uint8_t *reply_end;

/* A repeated request starts again from `state_before`, so it cannot advance `state` twice. */
static model_state_t state, state_before;
static uint8_t last_sequence, has_state, has_served;

static uint8_t clock_kind;
static uint16_t buffer_bytes;
static uint16_t policy_overhead, step_overhead;
static uint32_t ticks;

static void put(uint8_t byte)
{
    *reply_end++ = byte;
}

static void put_word(uint16_t word)
{
    put((uint8_t)word);
    put((uint8_t)(word >> 8));
}

static void put_long(uint32_t value)
{
    put_word((uint16_t)value);
    put_word((uint16_t)(value >> 16));
}

/* The pointers are volatile so that an empty function and the real one are timed by the very
 * same instructions, whose cost then cancels. */
__attribute__((noinline)) static void time_policy(policy_t *volatile policy, const int16_t in[],
                                                  int16_t out[])
{
    port_clock_start();
    policy(in, out);
    ticks = port_clock_stop();
}

__attribute__((noinline)) static uint8_t time_step(step_t *volatile step, const int16_t in[],
                                                   int16_t out[])
{
    port_clock_start();
    const uint8_t fault = step(&state, in, out);
    ticks = port_clock_stop();
    return fault;
}

static void empty_policy(const int16_t in[], int16_t out[])
{
    (void)in;
    (void)out;
}

static uint8_t empty_step(model_state_t *unused, const int16_t in[], int16_t out[])
{
    (void)unused;
    (void)in;
    (void)out;
    return 0;
}

void agent_begin(uint8_t clock, uint8_t call_ticks, uint16_t buffer)
{
    clock_kind = clock;
    buffer_bytes = buffer;
    /* The second pass runs from a warm cache, on chips that have one. */
    for (uint8_t pass = 0; pass < 2; pass++) {
        time_policy(empty_policy, 0, 0);
        policy_overhead = (uint16_t)(ticks - call_ticks);
        time_step(empty_step, 0, 0);
        step_overhead = (uint16_t)(ticks - call_ticks - 1u); /* loading its 0 took one tick */
    }
}

static void hello(void)
{
    put(VERSION);
    put(FIRMWARE_AGENT);
    put_long(MODEL_HASH);
    put(has_served);
    put(clock_kind);
    put(AGENT_FLOATS);
    put_word(MODEL_INPUTS);
    put_word(MODEL_OUTPUTS);
    put_word(MODEL_FEATURES);
    put_word(MODEL_ACTIONS);
    put_word(sizeof state);
    put_word(REQUEST_BYTES);
    put_word(REPLY_BYTES);
    put_word(buffer_bytes);
}

/* Moves each input on by its stride, wrapping from its high bound to its low one. */
static void advance(uint16_t *values, uint16_t width)
{
    const uint16_t *rule = values + width; /* stride, low, high */
    for (; width; width--, values++, rule += 3) {
        const uint16_t room = (uint16_t)(rule[2] - *values);
        const uint16_t from = rule[0] > room ? (uint16_t)(rule[1] - room - 1u) : *values;
        *values = (uint16_t)(from + rule[0]);
    }
}

/* Runs a batch or a sweep of `words` words. */
static uint8_t evaluate(uint8_t kind, uint16_t *in, uint16_t words)
{
    const uint8_t stepping = (kind & OPERATION) != POLICY;
    const uint8_t floats = AGENT_FLOATS && (kind & OPERATION) == STEP_FLOAT;
    const uint16_t width = (uint16_t)(stepping ? MODEL_INPUTS << floats : MODEL_FEATURES);
    const uint8_t results = (uint8_t)(stepping ? MODEL_OUTPUTS << floats : MODEL_ACTIONS);
    const uint8_t row_bytes = (uint8_t)(2u * results + stepping);
#if AGENT_FLOATS
    step_t *const step = floats ? controller_float_step : controller_step;
#else
    step_t *const step = controller_step;
#endif
    int16_t out[MOST_OUT + 1] = {0}; /* a step's fault follows its outputs */
    uint16_t rows = 0;
    uint16_t crc = FRAME_CRC_START;
    uint32_t worst = 0;

    if (kind & SWEEP) {
        if (words != 1u + 4u * width) {
            return MALFORMED;
        }
        rows = *in++;
    } else {
        uint8_t room = (uint8_t)(REPLY_BYTES - HEADER - (kind & TIMED ? TICKS : 0u));
        for (; words >= width && room >= row_bytes; rows++) {
            words = (uint16_t)(words - width);
            room = (uint8_t)(room - row_bytes);
        }
        if (words) {
            return MALFORMED;
        }
    }

    for (; rows; rows--) {
        const int16_t *row = (const int16_t *)in;
        if (kind & TIMED) {
            if (stepping) {
                out[results] = time_step(step, row, out);
            } else {
                time_policy(controller_policy, row, out);
            }
            worst = LARGER(worst, ticks);
        } else if (stepping) {
            out[results] = step(&state, row, out);
        } else {
            controller_policy(row, out);
        }

        if (kind & SWEEP) {
            crc = frame_crc(crc, (const uint8_t *)out, row_bytes);
            advance(in, width);
        } else {
            for (uint8_t i = 0; i < row_bytes; i++) {
                put(((const uint8_t *)out)[i]);
            }
            in += width;
        }
    }

    if (kind & SWEEP) {
        put_word(crc);
    }
    if (kind & TIMED) {
        if (worst != 0 && worst != AGENT_CLOCK_OVERFLOW) {
            worst -= stepping ? step_overhead : policy_overhead;
        }
        put_long(worst);
    }
    return ACCEPTED;
}

#if AGENT_GUARD
/* Calls the guard some times on one row. Only a trip shows in its outputs, so its slots are summed. */
static uint8_t guard(const uint16_t *given, uint16_t words)
{
    int16_t out[MODEL_OUTPUTS];
    uint8_t fault = 0;
    uint32_t worst = 0;
    if (words != 1u + MODEL_INPUTS + MODEL_OUTPUTS || !given[0]) {
        return MALFORMED;
    }
    for (uint16_t calls = given[0]; calls; calls--) {
        __builtin_memcpy(out, given + 1 + MODEL_INPUTS, sizeof out);
        fault = time_step(controller_guard, (const int16_t *)given + 1, out);
        worst = LARGER(worst, ticks);
    }
    for (uint8_t o = 0; o < MODEL_OUTPUTS; o++) {
        put_word((uint16_t)out[o]);
    }
    put_word((uint16_t)(AGENT_GUARD_SUM));
    put(fault);
    put_long(worst != 0 && worst != AGENT_CLOCK_OVERFLOW ? worst - step_overhead : worst);
    return ACCEPTED;
}
#endif

static uint8_t serve(uint8_t kind, uint8_t sequence, uint16_t length)
{
    const uint8_t operation = kind & OPERATION;
    const uint16_t words = (uint16_t)(length - HEADER) >> 1;
    if (operation == HELLO) {
        hello();
        return ACCEPTED;
    }
    const uint8_t guarding = AGENT_GUARD && operation == GUARD;
    if ((operation > (AGENT_FLOATS ? STEP_FLOAT : SET_POINT) && !guarding) || (length & 1u)) {
        return MALFORMED;
    }

    if (sequence == last_sequence) {
        state = state_before;
    } else {
        state_before = state;
    }
    last_sequence = sequence;
    has_served = 1;
    if (kind & FRESH) {
        /* A field that init forgets shows up as a mismatch, and the same one each time. */
        for (uint16_t i = 0; i < sizeof state; i++) {
            ((uint8_t *)&state)[i] = 0xA5;
        }
        controller_init(&state);
        has_state = 1;
    }
    if (operation != POLICY && !has_state) {
        return NO_STATE;
    }

#if AGENT_GUARD
    if (guarding) {
        return guard(request + 1, words);
    }
#endif
    if (operation != SET_POINT) {
        return evaluate(kind, request + 1, words);
    }
    if (words != 2) {
        return MALFORMED;
    }
    controller_set_point(&state, (uint8_t)request[1], (int16_t)request[2]);
    return ACCEPTED;
}

void agent_receive(uint8_t byte)
{
    uint8_t *body = (uint8_t *)request;
    const uint16_t length = frame_read(&reader, body, REQUEST_CAPACITY, byte);
    if (length < HEADER || (body[0] & REPLY)) {
        return;
    }
    reply_end = reply + 1;
    put(body[0] | REPLY);
    put(body[1]);
    const uint8_t status = serve(body[0], body[1], length);
    if (status != ACCEPTED) {
        reply[1] = REFUSAL;
        put(status);
    }
    port_write(reply, frame_seal(reply, (uint8_t)(reply_end - reply - 1)));
}
