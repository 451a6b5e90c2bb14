"""Each assembly primitive equals its portable twin, on the emulated chip."""

import os
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from inkloop.codegen.c.emit import primitives
from inkloop.hil.probe import run_c

EDGES = [-32768, -32767, -256, -255, -1, 0, 1, 127, 128, 255, 256, 32767]


def run_twins(board, header, cells=None, flags=()):
    rng = np.random.default_rng(0)
    words = [*np.ravel(list(product(EDGES, EDGES))), *rng.integers(-32768, 32768, 2049 - 288)]
    spans = [(a, b - a) for a, b in product(EDGES, EDGES) if abs(b - a) < 32768]
    spans += [(a, b - a) for a, b in rng.integers(-32768, 32768, (2000, 2)) if abs(b - a) < 32768]
    if cells is None:
        extremes = np.ravel(list(product([-128, -127, -1, 0, 1, 127], repeat=2)))
        cells = [*extremes, *rng.integers(-128, 128, 4097 - len(extremes))]
    tables = {
        "int16_t words": words,
        "int8_t bytes": cells,
        "inkloop_slope_cell_t slopes": [f"{{{a}, {rise}}}" for a, rise in spans[:1024]],
    }
    files = {
        "main.c": Path(__file__).with_name("twins.c").read_text(),
        "inkloop.h": header,
        "tables.h": "".join(
            f"static const {name}[] INKLOOP_FLASH = {{{', '.join(map(str, numbers))}}};\n"
            for name, numbers in tables.items()
        ),
    }
    output = run_c(board, files, "-O2", flags=flags, seconds=900).output
    return np.frombuffer(output, "<u4").tolist()


@pytest.mark.parametrize("board", ["sim-uno", "sim-m4"])
def test_assembly_equals_c_on_edges_and_a_million_random_cases(board):
    cases, failed_at = run_twins(board, primitives())
    assert cases >= 1_000_000
    assert failed_at == 0, f"see line {failed_at} of twins.c"


def test_a_twin_that_is_off_by_one_is_caught():
    broken = primitives().replace("0xFFFFu + 256", "0xFFFFu + 255")
    assert run_twins("sim-m4", broken)[1] != 0


@pytest.mark.skipif("INKLOOP_EXHAUSTIVE" not in os.environ, reason="set INKLOOP_EXHAUSTIVE=1")
@pytest.mark.parametrize("quarter", range(4))
def test_primitives_with_24_bits_of_input_agree_on_all_of_them(quarter):
    # In this de Bruijn sequence every pair of bytes stands side by side.
    every = [n for a in range(256) for b in range(a, 256) for n in ([a] if a == b else [a, b])]
    cells = np.array([*every, 0])[quarter * 16384 :][:16385] - 128
    flags = [f"-DEXHAUSTIVE={quarter}"]
    assert run_twins("sim-uno", primitives(), cells, flags) == [2**23, 0]
