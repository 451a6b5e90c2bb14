"""The generated C equals the reference on every input, with no undefined behaviour."""

import re
import subprocess
import sys

import numpy as np
import pytest
from random_models import hard_rows, odd_table, random_program

from inkloop.base.files import write_files
from inkloop.codegen.c.emit import headers
from inkloop.codegen.c.names import identifier
from inkloop.codegen.ir.reference import Reference
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.lower.style import Style
from inkloop.hil.build.elf import read_contents
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.politree.tree import Politree

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]
_ZIG = [sys.executable, "-m", "ziglang", "cc", "-Os", "-fno-sanitize=all", "-target"]
COMPILERS = {
    "gcc": ["gcc", "-O2"],
    "avr-gcc": ["avr-gcc", "-mmcu=atmega328p", "-Os"],
    "avr-gcc, no multiplier": ["avr-gcc", "-mmcu=attiny85", "-Os"],
    "zig, Cortex-M0": [*_ZIG, "thumb-freestanding-eabi", "-mcpu=cortex_m0"],
    "zig, Cortex-M4": [*_ZIG, "thumb-freestanding-eabi", "-mcpu=cortex_m4"],
}
ROWS = 1500
DRIVER = """
#include <stdio.h>
#define PASS(type, n, m, call) for (int row = 0; row < ROWS; row++) { \\
    type in[n], out[m + 1]; \\
    if (fread(in, sizeof in, 1, stdin) != 1) return 1; \\
    out[m] = (type)(call); fwrite(out, sizeof out, 1, stdout); }
#define RUN(name, NAME) { name##_state_t state; name##_init(&state); \\
    PASS(int16_t, NAME##_FEATURES, NAME##_ACTIONS, (name##_policy(in, out), 0)) \\
    PASS(int16_t, NAME##_INPUTS, NAME##_OUTPUTS, name##_step(&state, in, out)) \\
    PASS(float, NAME##_INPUTS, NAME##_OUTPUTS, name##_step_float(&state, in, out)) }
"""


def hard_readings(rng, signals):
    columns = []
    for signal in signals:
        first, last = signal.count_range
        count = (signal.high - signal.low) / abs(last - first)
        ties = signal.low + (rng.integers(0, abs(last - first), ROWS) + 0.5) * count
        odd = rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-42, -0.0, signal.low], ROWS)
        usual = signal.centre + signal.half_width * rng.uniform(-1.2, 1.2, ROWS)
        columns.append(np.choose(rng.choice(3, ROWS, p=[0.6, 0.3, 0.1]), [usual, ties, odd]))
    return np.stack(columns, axis=1).astype(np.float32)


def compare(folder, programs, compiler):
    rng, given, wanted = np.random.default_rng(0), [], []
    source = f"#define ROWS {ROWS}\n{DRIVER}"
    for number, program in enumerate(programs):
        write_files({folder / n: text for n, text in headers(program, f"m{number}").items()})
        source += f'#include "m{number}.h"\n'
        source += f"static int run{number}(void) {{ RUN(m{number}, M{number}) return 0; }}\n"
        reference = Reference(program)
        features = hard_rows(rng, ROWS, program.edges)
        ranges = [np.linspace(*s.count_range, 200).astype(int) for s in program.inputs]
        counts, readings = hard_rows(rng, ROWS, ranges), hard_readings(rng, program.inputs)
        given += [features.astype(np.int16), counts.astype(np.int16), readings]
        answers = [
            (np.zeros(ROWS), reference.policy(features)),
            reference.steps(counts),
            reference.steps_float(readings),
        ]
        for (faults, out), rows in zip(answers, given[-3:], strict=True):
            wanted.append(np.column_stack([out, faults]).astype(rows.dtype))
    calls = " || ".join(f"run{number}()" for number in range(len(programs)))
    (folder / "main.c").write_text(f"{source}int main(void) {{ return {calls}; }}\n")
    subprocess.run([*compiler, *STRICT, "main.c", "-o", "main"], cwd=folder, check=True)
    stream = b"".join(rows.tobytes() for rows in given)
    got = subprocess.run([folder / "main"], input=stream, stdout=subprocess.PIPE, check=True).stdout
    for number, rows in enumerate(wanted):
        found = np.frombuffer(got, rows.dtype, rows.size).reshape(rows.shape)
        bits = f"u{rows.itemsize}"
        np.testing.assert_array_equal(found.view(bits), rows.view(bits), str(divmod(number, 3)))
        got = got[rows.nbytes :]


@pytest.mark.parametrize("first", [0, 40])
def test_c_equals_the_reference_on_random_models_under_sanitizers(tmp_path, first):
    sanitized = ["gcc", "-std=c99", "-fsanitize=undefined,address", "-fno-sanitize-recover=all"]
    compare(tmp_path, [odd_table(first), *map(random_program, range(first, first + 40))], sanitized)


def test_fast_math_and_fused_multiply_add_change_nothing(tmp_path):
    fast = ["g++", "-std=c++11", "-O3", "-march=native", "-ffast-math", "-ffp-contract=fast"]
    compare(tmp_path, [random_program(seed) for seed in range(100, 112)], fast)


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_headers_compile_without_a_warning(tmp_path, compiler, language):
    source = ""
    for n, program in enumerate([odd_table(0), *map(random_program, range(200, 208))]):
        write_files({tmp_path / name: text for name, text in headers(program, f"m{n}").items()})
        source += f"""#include "m{n}.h"
        uint8_t use{n}(m{n}_state_t *state, const float *in, float *out) {{
            m{n}_init(state); m{n}_set_point(state, 0, 0); return m{n}_step_float(state, in, out);
        }}\n"""
    (tmp_path / "use.c").write_text(source)
    command = [*COMPILERS[compiler], *language, *STRICT, "-c", "use.c", "-o", "use.o"]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_two_controllers_link_into_one_program_from_two_files(tmp_path):
    for name, seed in (("left", 1), ("right", 2)):
        write_files({tmp_path / n: t for n, t in headers(random_program(seed), name).items()})
    both = '#include "left.h"\n#include "right.h"\n'
    call = "int16_t x[8] = {0}; left_policy(x, x); right_policy(x, x);"
    (tmp_path / "a.c").write_text(f"{both}int other(void) {{ {call} return x[0]; }}\n")
    (tmp_path / "b.c").write_text(
        f"{both}int other(void);\nint main(void) {{ {call} return x[0] != other(); }}\n"
    )
    subprocess.run(["gcc", *STRICT, "a.c", "b.c", "-o", "both"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "both"]).returncode == 0


@pytest.mark.parametrize("optimise", ["-O0", "-Os"])
def test_a_bare_avr_image_has_no_division_no_float_and_nothing_in_ram(tmp_path, optimise):
    for seed in range(300, 312):
        write_files({tmp_path / n: t for n, t in headers(random_program(seed), "m").items()})
        (tmp_path / "main.c").write_text(
            '#include "m.h"\nint main(void) { m_state_t s; m_init(&s);'
            " return m_step(&s, (const int16_t *)0x200, (int16_t *)0x300); }\n"
        )
        sections = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
        command = ["avr-gcc", "-mmcu=atmega2560", optimise, *sections, "main.c", "-o", "main.elf"]
        subprocess.run(command, cwd=tmp_path, check=True)
        contents = read_contents(tmp_path / "main.elf")
        assert contents.ram_bytes == 0
        assert not [s.name for s in contents.symbols if re.match(r"__.*(div|sf|fp_)", s.name)]


def test_a_header_refuses_primitives_of_another_version(tmp_path):
    files = headers(random_program(0), "m")
    files["inkloop.h"] = files["inkloop.h"].replace("INKLOOP_VERSION ", "INKLOOP_VERSION 9")
    write_files({tmp_path / name: text for name, text in files.items()})
    done = subprocess.run(["gcc", "-fsyntax-only", "m.h"], cwd=tmp_path, capture_output=True)
    assert b"export the model again" in done.stderr


HOSTILE = [
    "*/ int x; /*",
    "a\\",
    "??/",
    "line\n#error no",
    "角度",
    "\u202eint",
    "\0",
    "*",
    "/",
    "{{ x }}",
]


def test_names_stay_text(tmp_path):
    signals = [Signal(name=name, unit=name, low=0, high=1, counts=(0, 99)) for name in HOSTILE]
    chain = Chain(inputs=signals[:5], outputs=signals[5:])
    rng, programs = np.random.default_rng(0), []
    for structure, style in [
        (Planes(sets=(2, 4, 2, 1, 2), knots=(2, 0, 0, 2, 0)), Style()),
        (Politree.simplest(5), Style()),
        (Politree.simplest(5), Style(walked=True)),
    ]:
        policy = Policy(structure, rng.uniform(-1, 1, (structure.size, 5)))
        programs.append(lower(FloatController(chain, policy), style))
    compare(tmp_path, programs, ["gcc", "-std=c99", "-trigraphs"])
    assert "角度" in (tmp_path / "m0.h").read_text()


def test_any_file_name_gives_a_header_that_compiles(tmp_path):
    names = [
        *HOSTILE,
        "",
        "9lives",
        "int",
        "stdint",
        "inkloop",
        "inkloop_c",
        "_X",
        "ünï",
        "x" * 300,
    ]
    for number, name in enumerate(names):
        clean, folder = identifier(name), tmp_path / str(number)
        assert identifier(clean) == clean
        write_files({folder / n: t for n, t in headers(odd_table(0), name).items()})
        (folder / "use.c").write_text(f'#include "{clean}.h"\n{clean}_state_t state;\n')
        subprocess.run(["gcc", *STRICT, "-I.", "-fsyntax-only", "use.c"], cwd=folder, check=True)
