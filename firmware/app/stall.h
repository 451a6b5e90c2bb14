/* What can be told of a broken rig without a model of it. */
#ifndef STALL_H
#define STALL_H

#include <stdint.h>

void stall_see_features(const int16_t features[]);
/* Call this once the step's outputs are in `loop_now`. On a fault it stops the loop. */
void stall_check(void);

#endif
