/* A rig's sensors and actuators, in counts. pins.cpp is generated from its [pins] table. */
#ifndef PINS_H
#define PINS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

extern const int16_t pins_safe[];

/* Sets up the outputs, at their safe values. */
void pins_hold(void);
void pins_write(const int16_t out[]);
/* Sets the cut-off pin, if there is one. */
void pins_power(uint8_t on);
/* Sets up the inputs. Returns 0 if the board cannot serve one of them. */
uint8_t pins_listen(void);
void pins_read(int16_t in[]);

#ifdef __cplusplus
}
#endif

#endif
