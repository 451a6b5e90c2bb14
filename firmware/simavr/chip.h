/* What both simavr programs share: an ATmega328P at 16 MHz, loaded from a flat image. */
#ifndef CHIP_H
#define CHIP_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <simavr/sim_avr.h>

#define HERTZ 16000000

static void fail(const char *what)
{
    perror(what);
    exit(2);
}

static void log_errors(avr_t *chip, const int level, const char *format, va_list arguments)
{
    (void)chip;
    if (level == LOG_ERROR) {
        vfprintf(stderr, format, arguments);
    }
}

static avr_t *make_chip(void)
{
    avr_global_logger_set(log_errors);
    avr_t *chip = avr_make_mcu_by_name("atmega328p");
    if (!chip || avr_init(chip)) {
        fail("atmega328p");
    }
    chip->frequency = HERTZ;
    return chip;
}

/* Returns the image's length. */
static size_t load_image(avr_t *chip, const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file) {
        fail(path);
    }
    const size_t length = fread(chip->flash, 1, chip->flashend + 1, file);
    fclose(file);
    return length;
}

#endif
