/* What a build of the agent may choose. inkloop puts its choices above this line. */
#ifndef AGENT_BAUD
#define AGENT_BAUD 115200
#endif

/* Whether a rig's outputs are held safe, and whether that takes PWM, and so the cycle counter. */
#ifndef AGENT_PINS
#define AGENT_PINS 0
#define AGENT_LEAVES_TIMERS 0
#endif

/* The guard's slots as one number, in terms of `state`. Without this, the guard is left out. */
#ifdef AGENT_GUARD_SUM
#define AGENT_GUARD 1
#else
#define AGENT_GUARD 0
#endif

/* Whether step_float is in the agent. On an AVR it takes a few KB that a model may need. */
#ifndef AGENT_FLOATS
#ifdef __AVR__
#define AGENT_FLOATS 0
#else
#define AGENT_FLOATS 1
#endif
#endif
