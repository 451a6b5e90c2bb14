/* What the control loop shows to the code that answers the host. */
#ifndef LOOP_H
#define LOOP_H

#include <stdint.h>

#include "rig.h"

enum { NO_FAULT, FAULT_RANGE, FAULT_STALL, FAULT_HUNG, FAULT_HOST, FAULT_RESET, FAULT_WIRING };
/* These three are an input's, in the order of the guard's causes. */
enum { FAULT_FROZEN = FAULT_WIRING + 1, FAULT_LAGGING, FAULT_RUNAWAY };
enum { NOBODY = 0xFF };
/* Stop if the host goes silent; stop rather than lose a row of the log. */
enum { TETHERED = 1, LOSSLESS = 2 };

/* One step. Rows and orders travel as they lie in memory. */
typedef struct {
    uint16_t tick; /* periods since arming, with those that were overrun */
    int16_t in[RIG_INPUTS];
    int16_t computed[RIG_OUTPUTS];
    int16_t applied[RIG_OUTPUTS];
#if RIG_SET_POINTS
    int16_t set_points[RIG_SET_POINTS];
#endif
} row_t;

typedef struct {
    uint32_t steps; /* 0 for no end */
    uint32_t seed;
    uint16_t hold; /* the most steps that a level of the excitation lasts; 0 for none */
    uint8_t run;
    uint8_t flags;
    struct {
        int16_t low, high;
    } spans[RIG_OUTPUTS];
} order_t;

typedef struct {
    uint32_t steps;    /* since arming */
    uint32_t overruns; /* periods that passed without a step */
    uint32_t longest;  /* microseconds from when a step was due until it was done */
    volatile uint8_t armed, fault, culprit;
    uint8_t run; /* how often it has been armed */
} status_t;

#ifdef __AVR__
#define LOG_ROWS ((uint16_t)(RIG_LOG_BYTES / sizeof(row_t)))
#else
#define LOG_ROWS ((uint16_t)(16u * RIG_LOG_BYTES / sizeof(row_t)))
#endif

extern status_t loop_status;
extern row_t loop_now;
extern int32_t loop_readings[RIG_INPUTS]; /* as `in`, but an encoder's counts since arming */

void loop_arm(const order_t *order);
void loop_stop(uint8_t fault, uint8_t culprit);
void loop_set_point(uint16_t index, int16_t counts);
void loop_heard_host(void);
/* The host has every row before this one. */
void loop_acknowledge(uint32_t step);
/* Null if that step is yet to come, or has been overwritten. */
const row_t *loop_row(uint32_t step);

#endif
