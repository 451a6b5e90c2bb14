/* What runs before main. The emulator has already set the stack pointer. */
#include "chip.h"

extern uint32_t chip_data_load[], chip_data_start[], chip_data_end[], chip_bss_end[];
int main(void);

__attribute__((section(".start"), noreturn)) void _start(void)
{
    const uint32_t *from = chip_data_load;
    volatile uint32_t *to = chip_data_start; /* volatile: no call to memcpy or memset */
    /* Addresses are compared as numbers: to C, the linker's symbols are unrelated arrays. */
    while ((uintptr_t)to < (uintptr_t)chip_data_end) {
        *to++ = *from++;
    }
    while ((uintptr_t)to < (uintptr_t)chip_bss_end) {
        *to++ = 0;
    }
    CHIP_EXIT = (uint32_t)main();
    for (;;) {
    }
}
