"""The models that every release must open, and what their C gave when they were stored."""

import json
import subprocess
from pathlib import Path

import numpy as np

import inkloop

FOLDER = Path(__file__).parents[1] / "models"
MODELS = sorted(path for path in FOLDER.glob("format-*/*.json") if "expected" not in path.name)
GUARDED = FOLDER / "format-2/chain-guarded.json"
DRIVER = """
#include <stdio.h>
#include "m.h"
int main(void)
{
    m_state_t state;
    float in[M_INPUTS], out[M_OUTPUTS];
    int16_t counts[M_INPUTS], drives[M_OUTPUTS], aim;
    char kind;
    while (scanf(" %c", &kind) == 1) {
        if (kind == 'i') m_init(&state);
        if (kind == 's' && scanf("%hd", &aim) == 1) m_set_point(&state, 0, aim);
        if (kind == 'f') {
            for (int i = 0; i < M_INPUTS; i++) if (scanf("%f", in + i) != 1) return 1;
            printf("%d", m_step_float(&state, in, out));
            for (int o = 0; o < M_OUTPUTS; o++) printf(" %.17g", out[o]);
            puts("");
        }
        if (kind == 'g') {
            for (int i = 0; i < M_INPUTS; i++) if (scanf("%f", in + i) != 1) return 1;
            for (int o = 0; o < M_OUTPUTS; o++) if (scanf("%f", out + o) != 1) return 1;
            printf("%d\\n", m_guard_float(&state, in, out));
        }
        if (kind == 'c') {
            for (int i = 0; i < M_INPUTS; i++) if (scanf("%hd", counts + i) != 1) return 1;
            printf("%d", m_step(&state, counts, drives));
            for (int o = 0; o < M_OUTPUTS; o++) printf(" %d", drives[o]);
            puts("");
        }
    }
}
"""


def expected(model):
    return json.loads(model.with_suffix(".expected.json").read_text())


def _run(model, script, folder, flags=()):
    inkloop.export(model, folder, name="m", force=True)
    (folder / "main.c").write_text(DRIVER)
    subprocess.run(["gcc", *flags, "main.c", "-o", "main"], cwd=folder, check=True)
    said = subprocess.check_output([folder / "main"], input=script, text=True)
    return np.loadtxt(said.splitlines(), ndmin=2)


def _lines(kind, rows):
    return "".join(f"{kind} {' '.join(map(str, row))}\n" for row in rows)


def run_in_c(model, case, folder):
    """Rows of fault and outputs: for the case's readings, and then for its counts."""
    start, count = f"i s {case['set_point_counts']}\n", len(case["readings"])
    script = start + _lines("f", case["readings"]) + start + _lines("c", case["counts"])
    rows = _run(model, script, folder)
    return rows[:count].tolist(), rows[count:].astype(int).tolist()


def guard_in_c(model, runs, folder, flags=()):
    """The guard's code for each row of readings and outputs, in runs that each follow an init."""
    script = "".join("i\n" + _lines("g", rows) for rows in runs)
    return _run(model, script, folder, flags).reshape(len(runs), -1).astype(int).tolist()
