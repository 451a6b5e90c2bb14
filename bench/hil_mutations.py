"""Does HIL catch every single change to a two-input model's C that alters an output?

python bench/hil_mutations.py MODEL [--count 200]

Each change keeps the model's hash. The judge is a run on the host over all 2^32 inputs.
"""

import argparse
import random
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from inkloop.base.errors import InkloopError
from inkloop.codegen.c.emit import headers
from inkloop.codegen.ir.program import Program
from inkloop.codegen.model import read_model
from inkloop.hil.boards import find_board
from inkloop.hil.build import project
from inkloop.hil.build.agent import agent_project
from inkloop.hil.build.cache import write
from inkloop.hil.build.install import start_emulator
from inkloop.hil.checks import checks
from inkloop.hil.checks.device import open_device

_JUDGE = Path(__file__).resolve().with_suffix(".c")
# With no fused multiply-add to guard against, dropping volatile lets the loops be vectorised.
_COMPILER = ["cc", "-O3", "-march=native", "-ffp-contract=off", "-Dvolatile=", "-w"]
_COMMENT = re.compile(r"/\*.*?\*/|^[ \t]*#[^\n]*", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(r"\w+(?:\.\d*f)?|->|<<|>>|[<>=!]=|\+\+|--|[-+*<>&|^]")
_OPERATORS = {
    "+": ["-"],
    "-": ["+"],
    "*": ["+"],
    "<": ["<=", ">"],
    ">": [">=", "<"],
    "<=": ["<"],
    ">=": [">"],
    "==": ["!="],
    "!=": ["=="],
    "<<": [">>"],
    ">>": ["<<"],
    "&": ["|"],
    "|": ["&"],
    "^": ["|"],
}


@dataclass(frozen=True)
class Mutant:
    kind: str
    change: str
    files: dict[str, str]


def _replacements(token: str, text: str, draw: random.Random) -> list[str]:
    if number := re.fullmatch(r"(\d+|0x[0-9A-F]+)(u?l?)", token):
        value = int(number[1], 0)
        near = [value + 1, value - 1, value ^ 1 << draw.randrange(max(1, value.bit_length()))]
        return [f"{other}{number[2]}" for other in near if other >= 0]
    if re.fullmatch(r"\d+\.\d*f", token):
        return [f"{float(token[:-1]) * 1.0001 + 0.0001:.8e}f"]
    if local := re.fullmatch(r"([a-z]+)_\d+", token):
        return sorted(set(re.findall(rf"\b{local[1]}_\d+", text)) - {token})
    return _OPERATORS.get(token, [])


def _blank(text: str) -> str:
    return _COMMENT.sub(lambda found: " " * len(found[0]), text)


def _reachable(files: dict[str, str]) -> Iterator[tuple[str, int, int]]:
    """The bodies of the model's functions, and of the integer primitives that they reach."""
    wanted, seen = ["model_policy", "model_step", "model_step_float"], set()
    while wanted:
        name = wanted.pop()
        for file, text in files.items():
            either = name.replace("inkloop_", "inkloop_(?:c_)?")
            pattern = rf"^INKLOOP_\w+ [^\n(]*\b{either}\([^;{{]*\n(\{{.*?^\}})"
            found = re.search(pattern, _blank(text), re.DOTALL | re.MULTILINE)
            if found and (file, found.start()) not in seen:
                seen.add((file, found.start()))
                if name != "model_step_float":
                    wanted += re.findall(r"\b((?:inkloop|model)_\w+)\(", found[1])
                yield file, *found.span(1)


def _compiles(files: dict[str, str], folder: Path) -> bool:
    write(folder, files)
    command = ["cc", "-fsyntax-only", "-Werror", "-x", "c", str(folder / "model.h")]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def mutants(program: Program, seed: int, folder: Path) -> Iterator[Mutant]:
    """Distinct changes that compile: to a table entry and to the code by turns."""
    files, draw = headers(program, "model"), random.Random(seed)
    made: set[tuple[str, int, str]] = set()
    tables = re.finditer(r"INKLOOP_FLASH = (\{.*?^\});", _blank(files["model.h"]), re.S | re.M)
    places = {"table": [("model.h", *table.span(1)) for table in tables], "code": _reachable(files)}
    tokens = {
        kind: [
            (file, token)
            for file, start, end in spans
            for token in _TOKEN.finditer(_blank(files[file]), start, end)
            if kind == "code" or token[0].isdigit()
        ]
        for kind, spans in places.items()
    }
    kinds = [kind for kind in tokens if tokens[kind]]  # a small tree has no table
    for _ in range(100_000):
        kind = kinds[len(made) % len(kinds)]
        file, token = draw.choice(tokens[kind])
        text = files[file]
        choices = _replacements(token[0], text, draw)
        if choices and (key := (file, token.start(), new := draw.choice(choices))) not in made:
            changed = files | {file: text[: token.start()] + new + text[token.end() :]}
            if _compiles(changed, folder):
                made.add(key)
                line = text.count("\n", 0, token.start()) + 1
                yield Mutant(kind, f"{file}:{line}: {token[0]} to {new}", changed)


@cache
def _machine_code(function: str, files: tuple[tuple[str, str], ...]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), dict(files))
        return subprocess.check_output(
            [*_COMPILER, _JUDGE, f"-D{function}", f"-I{folder}", "-S", "-o-"], text=True
        )


def alters_output(program: Program, mutant: Mutant, folder: Path) -> bool:
    """By trying every input, of each function whose machine code has changed."""
    sides = {"original": headers(program, "model"), "mutant": mutant.files}
    tried: set[tuple[str, ...]] = set()
    for function in ("POLICY", "STEP", "STEP_FLOAT"):
        code = tuple(_machine_code(function, tuple(files.items())) for files in sides.values())
        # step_float only converts around step, so a harmless change to step is harmless to it.
        if code[0] == code[1] or code in tried or (tried and function == "STEP_FLOAT"):
            continue
        tried.add(code)
        listings = {
            f"{side}.s": re.sub(r"\bline\b", side, text)
            for side, text in zip(sides, code, strict=True)
        }
        write(folder, listings)
        subprocess.check_call([*_COMPILER, _JUDGE, *listings, "-o", "judge"], cwd=folder)
        if subprocess.run([folder / "judge"], check=False).returncode:
            return True
    return False


def hil_verdict(program: Program, mutant: Mutant) -> str:
    """What the default checks, less the closed loop, make of the mutant on sim-m0."""
    board = find_board("sim-m0")
    files = {f"include/{name}": text for name, text in mutant.files.items()}
    build = project.build(board, agent_project(program, board) | files)
    with start_emulator(build) as running, open_device(running.port) as device:
        assert device.identity.hash == program.hash
        try:
            for name in checks.applicable(device, program, checks.Plan()):
                if checks.run_checks(device, program, checks.Plan(), [name])[0].mismatches:
                    return "mismatch"
        except InkloopError:
            return "crash"
    return "pass"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    program = read_model(options.model).program
    tally: Counter[tuple[str, str, str]] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for mutant in islice(mutants(program, options.seed, Path(folder)), options.count):
            truth = "alters" if alters_output(program, mutant, Path(folder)) else "harmless"
            verdict = hil_verdict(program, mutant)
            tally[mutant.kind, truth, verdict] += 1
            print(f"{mutant.change}: {truth}, {verdict}", flush=True)
    for (kind, truth, verdict), count in sorted(tally.items()):
        print(f"{count:4} {kind} changes: {truth}, {verdict}")


if __name__ == "__main__":
    main()
