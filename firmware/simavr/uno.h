/* An Uno's bootloader, serial line and reset, behind a pseudo-terminal. */
#ifndef UNO_H
#define UNO_H

#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pty.h>
#include <string.h>
#include <sys/inotify.h>
#include <time.h>
#include <unistd.h>

#include "chip.h"

#include <simavr/avr_extint.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_hex.h>

enum { MCUSR = 0x54, EXTRF = 2, UCSR0A = 0xC0, U2X0 = 2, UBRR0L = 0xC4, UBRR0H = 0xC5 };
/* The host's side of the line is served once per byte at 115200 baud. */
enum { SLICE = HERTZ / 11520 };

static avr_t *avr;
static avr_uart_t *uart;
static avr_irq_t *uart_input;
static int commands, line, opens, paced;
static uint32_t bootloader;

static uint8_t to_chip[4096], to_host[256];
static size_t to_chip_start, to_chip_end, to_host_end;
static avr_cycle_count_t last_traffic;

static void flush_to_host(void)
{
    /* With nobody reading, the bytes are lost, as on a wire. */
    if (to_host_end && write(line, to_host, to_host_end) < 0) {
        tcflush(line, TCOFLUSH);
    }
    to_host_end = 0;
}

static void chip_sent(avr_irq_t *irq, uint32_t byte, void *unused)
{
    if (to_host_end == sizeof to_host) {
        flush_to_host();
    }
    to_host[to_host_end++] = (uint8_t)byte;
    last_traffic = avr->cycle;
}

static void reset(void)
{
    avr_reset(avr);
    /* Or simavr would poll pin 2 or 3 at every cycle while it is low. A reset undoes this. */
    avr_extint_set_strict_lvl_trig(avr, 0, 0);
    avr_extint_set_strict_lvl_trig(avr, 1, 0);
    avr->state = cpu_Running;
    avr->pc = bootloader;
    avr->data[MCUSR] |= EXTRF;
    to_chip_start = to_chip_end = to_host_end = 0;
    last_traffic = avr->cycle;
}

static void obey(void)
{
    char command;
    if (read(0, &command, 1) != 1) {
        exit(0);
    }
    if (command == 'r') {
        reset();
    }
    paced |= command == 'p';
    printf("%llu\n", (unsigned long long)avr->cycle);
    fflush(stdout);
}

/* Waits up to `nanoseconds` for the host, and takes in whatever it did. */
static void listen_to_host(int64_t nanoseconds, int heed_line)
{
    const struct timespec patience = {nanoseconds / 1000000000, nanoseconds % 1000000000};
    struct pollfd sources[] = {
        {commands, POLLIN, 0}, {opens, POLLIN, 0}, {heed_line ? line : -1, POLLIN, 0}};
    if (ppoll(sources, 3, &patience, NULL) <= 0) {
        return;
    }
    if (sources[0].revents) {
        obey();
    }
    char events[1024];
    if (sources[1].revents && read(opens, events, sizeof events) > 0) {
        reset();
    }
    if (sources[2].revents) {
        const ssize_t count = read(line, to_chip, sizeof to_chip);
        to_chip_start = 0;
        to_chip_end = count > 0 ? (size_t)count : 0;
    }
}

static int64_t wall_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* A chip that waits for the host keeps to the wall clock, so that its timeouts mean what they
 * say and an idle board costs little. At work, it runs as fast as it can. */
static void keep_time(avr_cycle_count_t cycles, int waiting)
{
    static int64_t due;
    const int64_t now = wall_nanoseconds();
    const int64_t slack = 1000000;
    if (due < now - slack || !(waiting || paced)) {
        due = now - (paced ? slack : 0);
    }
    due += waiting || paced ? (int64_t)cycles * 1000000000 / HERTZ : 0;
    const int64_t ahead = due - now;
    const int starved = to_chip_start == to_chip_end;
    listen_to_host(ahead > (paced ? 0 : slack) ? ahead : 0, starved);
}

static void feed_uart(void)
{
    /* simavr's own byte time counts a parity bit that 8N1 does not have. */
    const unsigned divisor = (unsigned)(avr->data[UBRR0H] << 8 | avr->data[UBRR0L]) + 1;
    uart->cycles_per_byte = 10 * divisor * (avr->data[UCSR0A] & U2X0 ? 8 : 16);

    /* simavr paces its queue at that rate. Two bytes in it keep the line full. */
    while (to_chip_start < to_chip_end &&
           ((uart->input.write - uart->input.read) & (uart_fifo_fifo_size - 1)) < 3) {
        avr_raise_irq(uart_input, to_chip[to_chip_start++]);
        last_traffic = avr->cycle;
    }
}

static void skip_sleep(avr_t *chip, avr_cycle_count_t cycles) {}

static void open_line(void)
{
    int port;
    char name[PATH_MAX];
    struct termios raw = {0};
    cfmakeraw(&raw);
    raw.c_cflag |= CREAD | B115200;
    if (openpty(&line, &port, name, &raw, NULL) || fcntl(line, F_SETFL, O_NONBLOCK)) {
        fail("pseudo-terminal");
    }
    /* A pseudo-terminal has no DTR, so the open itself is the signal. */
    opens = inotify_init();
    if (opens < 0 || inotify_add_watch(opens, name, IN_OPEN) < 0) {
        fail("inotify");
    }
    printf("%s\n", name);
    fflush(stdout);
}

static void connect_uart(void)
{
    for (avr_io_t *io = avr->io_port; io; io = io->next) {
        if (!strcmp(io->kind, "uart")) {
            uart = (avr_uart_t *)io;
        }
    }
    uart->flags = 0; /* neither echo to the console nor nap while polled */
    uart_input = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT);
    avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT),
                            chip_sent, NULL);
}

static void load_bootloader(const char *path)
{
    uint32_t length;
    uint8_t *code = read_ihex_file(path, &length, &bootloader);
    if (!code) {
        fail(path);
    }
    memcpy(avr->flash + bootloader, code, length);
    free(code);
}

static void power_on(int count, char **arguments)
{
    if (count < 2) {
        exit(2);
    }
    avr = make_chip();
    avr->sleep = skip_sleep;
    if (count > 2) {
        load_image(avr, arguments[2]);
    }
    load_bootloader(arguments[1]);
    connect_uart();
    open_line();
    reset();
}

/* Runs at least so many cycles. Returns whether the chip is only waiting for the host. */
static int run_slice(avr_cycle_count_t cycles)
{
    const avr_cycle_count_t started = avr->cycle;
    int slept = 0;
    while (avr->cycle - started < cycles) {
        const int state = avr_run(avr);
        slept |= state == cpu_Sleeping;
        if (state != cpu_Running && state != cpu_Sleeping) {
            reset();
            break;
        }
    }
    const int quiet = avr->cycle - last_traffic > 4 * SLICE;
    if (paced || quiet || (to_host_end && to_host[to_host_end - 1] == 0)) {
        flush_to_host();
    }
    return quiet && (slept || avr->pc >= bootloader);
}

#endif
