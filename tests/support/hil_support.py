"""Models, firmware and a command line for the tests of boards."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np

from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model
from inkloop.hil.boards import find_board
from inkloop.hil.build import project
from inkloop.hil.build.agent import agent_project
from inkloop.hil.build.install import start_emulator
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.plants import open_plant

INKLOOP = [sys.executable, "-c", "from inkloop.cli import main; main()"]
QUICK = {"vectors": 300, "sweep": 2000}

# A controller with memory, whose outputs are easy to work out by hand.
ADDER = """#include <stdint.h>
#define MODEL_HASH UINT32_C(0xadde0001)
#define MODEL_INPUTS 2
#define MODEL_OUTPUTS 1
#define MODEL_FEATURES 2
#define MODEL_ACTIONS 1
typedef struct { uint16_t sum; } model_state_t;
static inline void model_init(model_state_t *s) { s->sum = 0; }
static inline void model_set_point(model_state_t *s, uint8_t i, int16_t c) { s->sum += c * i; }
static inline void model_policy(const int16_t in[], int16_t out[]) { POLICY_BODY }
static inline uint8_t model_step(model_state_t *s, const int16_t in[], int16_t out[])
{
    s->sum += (uint16_t)in[0];
    out[0] = (int16_t)s->sum;
    return (uint8_t)in[1];
}
static inline uint8_t model_step_float(model_state_t *s, const float in[], float out[])
{
    out[0] = in[0];
    return 0;
}
"""


def model_of(controller, plant=None):
    return make_model(controller, lower(controller), Origin(learner="test", plant=plant))


def pendulum_model(gain=1.0):
    """A curved, slightly uneven PD law that holds the pendulum."""
    planes = Planes(sets=(1, 3), knots=(9, 5))
    angle, rate = np.tanh(1.5 * np.linspace(-1, 1, 9)), np.linspace(-1, 1, 5)
    values = gain * np.concatenate([0.9 * angle, angle, 1.1 * angle, 0.8 * rate])[:, None]
    return model_of(
        FloatController(open_plant("pendulum").chain, Policy(planes, values)), "pendulum"
    )


def build_agent(model, board="sim-m0", changes=()):
    """Each change is a file and a function from its text to new text."""
    target = find_board(board)
    files = agent_project(model.program, target)
    for name, change in changes:
        before, files[name] = files[name], change(files[name])
        assert files[name] != before
    return project.build(target, files)


@contextmanager
def altered(model, name, change, board="sim-m0"):
    with start_emulator(build_agent(model, board, [(name, change)]), upload=False) as running:
        yield running


def adder(model, board="sim-m0", policy="out[0] = in[0] ^ in[1];"):
    return altered(model, "include/model.h", lambda _: ADDER.replace("POLICY_BODY", policy), board)


def cli(*arguments, **options):
    command = [*INKLOOP, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
