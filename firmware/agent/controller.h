/* The generated controller as real functions, so that each can be timed and sized. */
#ifndef CONTROLLER_H
#define CONTROLLER_H

#include "model.h"
#include "settings.h"

void controller_init(model_state_t *state);
uint8_t controller_step(model_state_t *state, const int16_t in[], int16_t out[]);
void controller_set_point(model_state_t *state, uint8_t index, int16_t counts);
void controller_policy(const int16_t in[], int16_t out[]);
uint8_t controller_guard(model_state_t *state, const int16_t in[], int16_t out[]);
/* step_float, with each float as two words. */
uint8_t controller_float_step(model_state_t *state, const int16_t in[], int16_t out[]);

#endif
