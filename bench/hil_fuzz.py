"""Fuzz the agent with libFuzzer under ASan and UBSan. Needs clang.

python bench/hil_fuzz.py MODEL [SECONDS]
"""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from inkloop.codegen.c.emit import headers
from inkloop.codegen.ir.program import Program
from inkloop.codegen.model import read_model
from inkloop.hil.build import cache


def build(program: Program, folder: Path, compiler: Sequence[str]) -> Path:
    cache.write(folder, cache.sources("agent") | headers(program, "model"))
    sources = [Path(__file__).with_suffix(".c"), *folder.glob("*.c")]
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(
        [*compiler, "-g", "-O1", *checks, "-I", folder, *sources, "-o", folder / "fuzz"], check=True
    )
    return folder / "fuzz"


def main(model: str, seconds: str = "600") -> int:
    with tempfile.TemporaryDirectory() as folder:
        fuzzer = build(read_model(model).program, Path(folder), ["clang", "-fsanitize=fuzzer"])
        limits = [f"-max_total_time={seconds}", "-max_len=1024", "-seed=1", "-print_final_stats=1"]
        return subprocess.run([fuzzer, *limits], check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
