"""The models that every release must open, and what their C gave when they were stored."""

import json
import subprocess
from pathlib import Path

import numpy as np

import inkloop

FOLDER = Path(__file__).parents[1] / "models"
MODELS = sorted(path for path in FOLDER.glob("format-*/*.json") if "expected" not in path.name)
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


def run_in_c(model, case, folder):
    """Rows of fault and outputs: for the case's readings, and then for its counts."""
    inkloop.export(model, folder, name="m", force=True)
    (folder / "main.c").write_text(DRIVER)
    subprocess.run(["gcc", "main.c", "-o", "main"], cwd=folder, check=True)
    script = ""
    for kind, rows in (("f", case["readings"]), ("c", case["counts"])):
        script += f"i s {case['set_point_counts']}\n"
        script += "".join(f"{kind} {' '.join(map(str, row))}\n" for row in rows)
    said = subprocess.check_output([folder / "main"], input=script, text=True)
    rows = np.loadtxt(said.splitlines(), ndmin=2)
    return rows[: len(case["readings"])].tolist(), rows[len(case["readings"]) :].astype(
        int
    ).tolist()
