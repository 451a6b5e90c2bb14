import struct
import subprocess

import hil_footprint
import hil_fuzz
import numpy as np
import pytest
from hil_support import adder, pendulum_model

from inkloop import InkloopError
from inkloop.hil.boards import EMULATED
from inkloop.hil.checks.device import open_device
from inkloop.hil.link.protocol import CLOCK_OVERFLOW, POLICY, STEP, SWEEP, Request
from inkloop.hil.probe import run_c


@pytest.fixture(scope="module")
def model():
    return pendulum_model()


def test_hostile_bytes_upset_neither_the_sanitizers_nor_the_next_hello(model, tmp_path):
    fuzzer = hil_fuzz.build(model.program, tmp_path, ["cc", "-DSEEDED_RUNS=30000"])
    evaluated = int(subprocess.check_output([fuzzer]))
    assert evaluated > 1000


def test_the_agent_compiles_without_a_warning(model, tmp_path):
    strict = ["cc", "-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-DSEEDED_RUNS=1"]
    assert hil_fuzz.build(model.program, tmp_path, strict).exists()


def test_the_agent_fits_3_kb_of_flash_and_200_bytes_of_ram(model):
    flash, ram = hil_footprint.agent_bytes(model.program)
    assert 500 < flash < 3000
    assert 100 < ram < 200


@pytest.mark.parametrize("board", EMULATED)
def test_a_call_is_timed_exactly(model, board):
    """By the manuals: a nop is 1, and a call with its return is 8 cycles or 2 instructions."""
    body = '__asm__ volatile(".rept 100\\nnop\\n.endr");'
    with adder(model, board, body) as running, open_device(running.port) as device:
        device.policy([[0, 0]], timed=True)
    assert device.worst_ticks[POLICY] == 100 + (8 if board == "sim-uno" else 2)


def test_a_call_that_outruns_the_unos_timer_is_not_reported_as_short(model):
    body = "__builtin_avr_delay_cycles(70000);"
    with adder(model, "sim-uno", body) as running, open_device(running.port) as device:
        device.policy([[0, 0]], timed=True)
    assert device.worst_ticks[POLICY] == CLOCK_OVERFLOW


def test_malformed_requests_are_refused_and_the_agent_carries_on(model):
    with adder(model) as running, open_device(running.port) as device:
        for kind, length in ((7, 4), (POLICY, 3), (POLICY, 6), (POLICY | SWEEP, 4)):
            with pytest.raises(InkloopError, match="refused a request"):
                device.link.exchange([Request(kind, bytes(length), 2)])
        with pytest.raises(InkloopError, match="resetting"):
            device.link.exchange([Request(STEP, bytes(4), 3)])
        assert np.array_equal(device.policy([[5, 3]]), [[6]])


PROBE = """#include "probe.h"
static int16_t ballast[100] = {1};
__attribute__((noinline)) static void nothing(void) { __asm__ volatile(""); }
__attribute__((noinline)) static void deep(void)
{
    uint8_t room[64];
    for (uint8_t i = 0; i < 64; i++) room[i] = i;
    __asm__ volatile("" :: "r"(room) : "memory");
}
int main(void)
{
    uint32_t found[5];
    uint8_t byte;
    PROBE_COUNT(found[0], );
    PROBE_COUNT(found[1], __asm__ volatile("nop\\nnop\\nnop"));
    PROBE_COUNT(found[2], nothing());
    PROBE_STACK(found[3], deep());
    for (found[4] = 0; probe_read(&byte, 1);) found[4] += byte * ballast[byte]++;
    probe_write(found, sizeof found);
    if (found[4] == 0) for (;;) __asm__ volatile("nop");
    return found[4] == 1;
}
"""


@pytest.mark.parametrize("board", EMULATED)
def test_run_c_passes_bytes_and_measures_exactly(board):
    run = run_c(board, {"main.c": PROBE}, "-O2", given=bytes([7, 7, 7]))
    empty, nops, call, stack, total = struct.unpack("<5I", run.output)
    assert (empty, nops, call, total) == (0, 3, 8 if board == "sim-uno" else 2, 21)
    assert 64 <= stack <= 80
    assert 200 <= run.ram_bytes < 220 < run.flash_bytes


@pytest.mark.parametrize("board", ["sim-m0", "sim-uno"])
def test_run_c_reports_a_failure_and_a_hang(board):
    with pytest.raises(InkloopError, match="main returned 1"):
        run_c(board, {"main.c": PROBE}, "-O2", given=bytes([1, 1]))
    with pytest.raises(InkloopError, match="did not return within"):
        run_c(board, {"main.c": PROBE}, "-O2", seconds=0.5)


def test_a_compiler_error_is_quoted():
    with pytest.raises(InkloopError, match=r"main.c:1:.*error"):
        run_c("sim-m0", {"main.c": "int main(void) { return missing; }"})
