/* wired BOOTLOADER.hex [IMAGE]: the Uno of uno.c, with its pins joined to a simulation.
 *
 * Its clock runs only when standard input says so. Each line there is
 *   CYCLES PATIENCE RESET  ADC0 .. ADC5  ENCODERS (PIN_A PIN_B POSITION)...
 * and the answer is the cycles that were run, then WHEN PIN LEVEL for each pin that changed.
 * A level is a duty from 0 to 255, or -1 for a pin that is not driven.
 *
 * The clock stops early once the serial line has been quiet for PATIENCE cycles, unless that is
 * 0. However slow the host is, the chip then never sees it fall silent. */
#include "uno.h"

#include <simavr/avr_adc.h>
#include <simavr/avr_ioport.h>

enum { PINS = 20, CHANNELS = 6, MILLIVOLTS = 5000, MOST_ENCODERS = 9 };
enum { ADMUX = 0x7C, WDTCSR = 0x60, WDIF = 0x80, WDE = 0x08 };

static const struct {
    char name;
    int first_pin, address; /* of PINx, which DDRx and PORTx follow */
} ports[] = {{'D', 0, 0x29}, {'B', 8, 0x23}, {'C', 14, 0x26}};

/* simavr leaves phase-correct PWM off the pins, so a duty is read from its timer's registers. */
static const struct {
    int control, connected, compare;
} timers[PINS] = {
    [6] = {0x44, 0x80, 0x47}, [5] = {0x44, 0x20, 0x48},  [9] = {0x80, 0x80, 0x88},
    [10] = {0x80, 0x20, 0x8A}, [11] = {0xB0, 0x80, 0xB3}, [3] = {0xB0, 0x20, 0xB4},
};

typedef struct {
    int a, b;
    long long position, target;
    avr_cycle_count_t spacing;
} encoder_t;

static encoder_t encoders[MOST_ENCODERS];
static int levels[PINS];
static long long elapsed;
static avr_cycle_count_t slice_start, booted;
static FILE *changes;

static int port_of(int pin)
{
    return (pin >= 8) + (pin >= 14);
}

static int level_of(int pin)
{
    const uint8_t *registers = avr->data + ports[port_of(pin)].address;
    const int bit = 1 << (pin - ports[port_of(pin)].first_pin);
    if (!(registers[1] & bit)) {
        return -1;
    }
    if (timers[pin].control && (avr->data[timers[pin].control] & timers[pin].connected)) {
        return avr->data[timers[pin].compare];
    }
    return (registers[2] & bit) ? 255 : 0;
}

static long long into_slice(void)
{
    return avr->cycle > slice_start ? (long long)(avr->cycle - slice_start) : 0;
}

static void note_changes(avr_t *chip, avr_cycle_count_t unused)
{
    for (int pin = 2; pin < PINS; pin++) {
        const int level = level_of(pin);
        if (level != levels[pin]) {
            fprintf(changes, " %lld %d %d", elapsed + into_slice(), pin, levels[pin] = level);
        }
    }
}

/* An outside level must be declared as well as raised, or the pin's pull-up overrides it. */
static void drive(int pin, int high)
{
    static uint8_t masks[3], values[3];
    const int port = port_of(pin), number = pin - ports[port].first_pin, bit = 1 << number;
    masks[port] |= bit;
    values[port] = (uint8_t)(high ? values[port] | bit : values[port] & ~bit);
    avr_ioport_external_t outside = {ports[port].name, masks[port], values[port]};
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL(ports[port].name), &outside);
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(ports[port].name), number), high);
    /* A reset clears this register, and simavr passes on only changes. */
    uint8_t *input = avr->data + ports[port].address;
    *input = (uint8_t)(high ? *input | bit : *input & ~bit);
}

static void show_phase(const encoder_t *encoder)
{
    drive(encoder->a, (encoder->position + 1) >> 1 & 1);
    drive(encoder->b, encoder->position >> 1 & 1);
}

static avr_cycle_count_t next_edge(avr_t *chip, avr_cycle_count_t when, void *argument)
{
    encoder_t *encoder = argument;
    encoder->position += encoder->target > encoder->position ? 1 : -1;
    show_phase(encoder);
    return encoder->position == encoder->target ? 0 : when + encoder->spacing;
}

static long long read_number(void)
{
    long long value;
    if (scanf("%lld", &value) != 1) {
        exit(0);
    }
    return value;
}

static void take_inputs(long long cycles)
{
    const int reference = avr->data[ADMUX] >> 6 == 3 ? ADC_VREF_V110 : MILLIVOLTS;
    for (int channel = 0; channel < CHANNELS; channel++) {
        const uint32_t millivolts = (uint32_t)((read_number() * reference + 1022) / 1023);
        avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, channel), millivolts);
    }
    const long long count = read_number();
    for (encoder_t *encoder = encoders; encoder < encoders + count; encoder++) {
        encoder->a = (int)read_number();
        encoder->b = (int)read_number();
        encoder->target = read_number();
        show_phase(encoder);
        avr_cycle_timer_cancel(avr, next_edge, encoder);
        const long long edges = llabs(encoder->target - encoder->position);
        if (edges) {
            encoder->spacing = cycles > edges ? (avr_cycle_count_t)(cycles / edges) : 1;
            avr_cycle_timer_register(avr, (encoder->spacing + 1) / 2, next_edge, encoder);
        }
    }
}

/* The datasheet has a watchdog reset the chip if its interrupt is still unserved at the next
 * time-out. simavr leaves that out. */
static void mind_watchdog(long long cycles)
{
    static long long unserved;
    const uint8_t control = avr->data[WDTCSR];
    const int prescaler = (control & 7) | (control >> 2 & 8);
    unserved = (control & WDIF) && (control & WDE) ? unserved + cycles : 0;
    if (unserved >= (2048LL << prescaler) * HERTZ / 128000) {
        reset();
    }
}

static avr_cycle_count_t wake(avr_t *chip, avr_cycle_count_t when, void *unused)
{
    return 0;
}

/* The bootloader's time-outs keep to the wall clock, so its silence does not count. */
static avr_cycle_count_t quiet_cycles(void)
{
    return avr->pc >= bootloader ? 0 : avr->cycle - (booted > last_traffic ? booted : last_traffic);
}

static void run_for(long long cycles, avr_cycle_count_t patience)
{
    /* Or a sleeping chip would skip past the end. */
    avr_cycle_timer_register(avr, (avr_cycle_count_t)cycles, wake, NULL);
    for (elapsed = 0; elapsed < cycles;) {
        if (patience && quiet_cycles() > patience) {
            listen_to_host(20000000, to_chip_start == to_chip_end);
            feed_uart();
            if (quiet_cycles() > patience) {
                return;
            }
        }
        slice_start = avr->cycle;
        const int waiting = run_slice(cycles - elapsed < SLICE ? cycles - elapsed : SLICE);
        const long long ran = into_slice();
        note_changes(avr, 0);
        elapsed += ran;
        mind_watchdog(ran);
        const int booting = avr->pc >= bootloader;
        keep_time((avr_cycle_count_t)ran, waiting && booting);
        booted = booting ? avr->cycle : booted;
        feed_uart();
    }
}

int main(int count, char **arguments)
{
    commands = -1;
    power_on(count, arguments);
    avr->sleep = note_changes;
    avr->vcc = avr->avcc = avr->aref = MILLIVOLTS;
    memset(levels, -1, sizeof levels);
    for (;;) {
        char *text;
        size_t length;
        const long long cycles = read_number(), patience = read_number();
        if (read_number()) {
            reset();
        }
        take_inputs(cycles);
        changes = open_memstream(&text, &length);
        run_for(cycles, (avr_cycle_count_t)patience);
        fclose(changes);
        printf("%lld%s\n", elapsed, text);
        fflush(stdout);
        free(text);
    }
}
