"""Many programs in one image for an emulated chip, each checked and counted."""

from dataclasses import dataclass

import numpy as np
from random_models import hard_rows

from inkloop.codegen.c.emit import headers
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.optimize.costs import cost
from inkloop.hil.probe import run_c

UNO_ROOM = 27_000
MAIN = """
#include "probe.h"
static int16_t in[32], out[16];
static uint32_t state[256];
#define SUBJECT(n, inputs, outputs) \\
    uint8_t m##n##_subject(void *, const int16_t[], int16_t[]); \\
    __attribute__((noinline)) static uint32_t count##n(void) { \\
        uint32_t ticks; PROBE_COUNT(ticks, m##n##_subject(state, in, out)); return ticks; } \\
    static void run##n(void) { for (int i = 0; i < 256; i++) state[i] = 0; \\
        for (int row = 0; row < ROWS; row++) { \\
        probe_read(in, 2 * inputs); \\
        uint32_t ticks = count##n(); \\
        probe_write(out, 2 * outputs); probe_write(&ticks, 4); } }
"""


@dataclass(frozen=True)
class Counted:
    ticks: int
    flash: int


def count_steps(programs, board, optimise="-Os", rows=300, flags=()):
    """Each program's worst `step`, call included. Every output must equal the reference's."""
    batches, size = [[]], 0
    for program in programs:
        flash = cost(program).flash + 250
        size += flash
        if board == "sim-uno" and size > UNO_ROOM and batches[-1]:
            batches, size = [*batches, []], flash
        batches[-1].append(program)
    return [each for batch in batches for each in _run(batch, board, optimise, rows, flags)]


def _run(programs, board, optimise, rows, flags):
    rng, files, given = np.random.default_rng(0), {}, []
    main = f"#define ROWS {rows}\n{MAIN}"
    for n, program in enumerate(programs):
        files |= headers(program, f"m{n}")
        files[f"m{n}.c"] = (
            f"#define inkloop_walk m{n}_walk\n#define inkloop_membership m{n}_membership\n"
            f'#include "m{n}.h"\nuint8_t m{n}_subject(void *s, const int16_t in[], int16_t out[])\n'
            f"{{ return m{n}_step((m{n}_state_t *)s, in, out); }}\n"
        )
        main += f"SUBJECT({n}, {len(program.inputs)}, {len(program.outputs)})\n"
        first, last = np.array([signal.count_range for signal in program.inputs]).T
        edges = [()] * len(program.inputs) if program.slots else program.edges
        features = hard_rows(rng, rows, edges) * rng.choice([1, 1, 1.1, 0.1], (rows, 1))
        counts = np.rint(first + (features + 32768) / 65535 * (last - first))
        given.append(counts.clip(-32768, 32767).astype("<i2"))
    calls = "".join(f"run{n}(); " for n in range(len(programs)))
    files["main.c"] = f"{main}int main(void) {{ {calls}return 0; }}\n"
    run = run_c(board, files, optimise, flags=flags, given=b"".join(g.tobytes() for g in given))
    offset = 0
    for n, (program, counts) in enumerate(zip(programs, given, strict=True)):
        record = np.dtype([("out", "<i2", (len(program.outputs),)), ("ticks", "<u4")])
        found = np.frombuffer(run.output, record, rows, offset)
        offset += found.nbytes
        wanted = Reference(program).steps(counts)[1]
        np.testing.assert_array_equal(found["out"], wanted, f"{program.summary} on {board}")
        flash = sum(symbol.size for symbol in run.symbols if symbol.name.startswith(f"m{n}_"))
        # Three arguments take two instructions each to load; hil's figure leaves them out too.
        yield Counted(int(found["ticks"].max()) - (6 if board == "sim-uno" else 3), flash)
