/* Compiled apart from controller.c, so that it changes neither the size nor the speed of step. */
#include "controller.h"

#if AGENT_GUARD
__attribute__((noinline, used, flatten)) uint8_t controller_guard(model_state_t *state,
                                                                  const int16_t in[], int16_t out[])
{
    return model_guard(state, in, out);
}
#endif
