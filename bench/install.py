"""Install the last commit as a stranger would, in fresh environments, and use it there.

    python bench/install.py [CASE ...] [--user nobody] [--python PATH] [--newest PATH] [--uv PATH]

Every path has a space in it, and the environment is read-only while inkloop runs. `--user` needs
root, and Pythons which that user can read. `newest` runs only with `--newest`, and `lowest`, which
takes the oldest dependencies that pyproject.toml allows, only with uv. It needs a package index.
"""

import argparse
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

ROOT = Path(__file__).parents[1]
EXTRAS = {
    "sim": ["demo"],
    "gym": ["train", "gym:CartPole-v1", "-o", "cart.json"],
    "cluster": ["sweep", "pendulum", "-o", "swept", "--cluster", "inproc://nowhere"],
}
"""A command that needs each. None gets further than looking for its packages."""


@dataclass(frozen=True)
class Stranger:
    venv: Path
    user: str | None
    home: Path
    work: Path
    variables: dict[str, str] = field(default_factory=dict)

    def run(self, *words: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            [self.venv / "bin" / "inkloop", *words],
            cwd=self.work,
            env={"PATH": os.defpath, "HOME": str(self.home), "LANG": "C.UTF-8", **self.variables},
            user=self.user,
            group=self.work.stat().st_gid if self.user else None,
            extra_groups=[] if self.user else None,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )

    def succeed(self, *words: str) -> str:
        run = self.run(*words)
        assert run.returncode == 0 and "Traceback" not in run.stderr, run.stderr + run.stdout
        return run.stdout

    def verify(self, *words: str) -> Any:
        result = json.loads(self.succeed(*words, "--json"))
        assert result["passed"] and result["vectors"] > 10_000 and not result["mismatches"]
        return result

    def moved(self, name: str) -> "Stranger":
        """The same user, with a new home, a new working folder and a new temporary one."""
        home, work, scratch = (self.venv.parent / f"{name} {x}" for x in ("home", "work", "tmp"))
        for folder in (home, work, scratch):
            folder.mkdir()
            if self.user:
                shutil.chown(folder, self.user, 65534)
        return replace(self, home=home, work=work, variables={"TMPDIR": str(scratch)})


def call(*words: object) -> None:
    run = subprocess.run([*map(str, words)], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


failures: list[str] = []


@contextmanager
def row(name: str) -> Iterator[None]:
    """Print whether the block passed, and the CPU time of the commands that it ran."""
    before, verdict = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), "ok"
    try:
        yield
    except AssertionError as error:
        failures.append(name)
        verdict = f"FAILED\n{str(error)[-2000:]}"
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"  {name:<56}{seconds:6.1f} s  {verdict}", flush=True)


def at_once(stranger: Stranger, *commands: list[str]) -> list[Any]:
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda words: stranger.verify(*words), commands))


def add_extras(stranger: Stranger) -> None:
    """Run what each refusal says to run."""
    for extra, words in EXTRAS.items():
        with row(f"the missing {extra} extra is named before any work"):
            run = stranger.run(*words)
            advice = re.search(r"error: .*; run (.* install .*)\n$", run.stderr)
            assert run.returncode == 2 and advice and not any(stranger.work.iterdir()), run.stderr
        with row("  and that command installs it"):
            assert advice
            call("sh", "-c", advice[1])
    call(stranger.venv / "bin" / "python", "-c", "import distributed, gymnasium, unicorn, ziglang")


def first_use(stranger: Stranger) -> None:
    with row("demo, cold"):
        stranger.verify("demo")
    with row("demo, warm: nothing is compiled"):
        compiled = _compiled(stranger)
        stranger.verify("demo")
        assert {path.suffix for path in compiled} == {".nbc", ".elf"}
        assert _compiled(stranger) == compiled
    with row("hil --board sim-uno"):
        stranger.verify("hil", "inkloop-demo/pendulum.json", "--board", "sim-uno")


def _compiled(stranger: Stranger) -> dict[Path, float]:
    found = stranger.home.rglob("*")
    return {path: path.stat().st_mtime for path in found if path.suffix in (".nbc", ".elf")}


def other_commands(stranger: Stranger) -> None:
    """Between them, these use every dependency."""
    shutil.copy(ROOT / "examples" / "motor.toml", stranger.work)
    for command in (
        "--help",
        "doctor",
        "train gym:CartPole-v1 -o cart.json --seconds 60",
        "record motor.toml --board sim-uno --excite drive=-200:200 --seconds 5 -o log.csv",
        "identify log.csv --plant motor.toml -o found.toml",
        "fit log.csv --inputs time --outputs position -o fitted.json",
        "explain fitted.json",
    ):
        with row(" ".join(command.split()[:2])):
            stranger.succeed(*command.split())


def odd_places(stranger: Stranger) -> None:
    uno = ["hil", "inkloop-demo/pendulum.json", "--board", "sim-uno"]
    with row("other scripts in every path, and LANG=C"):
        other = stranger.moved("Jürgen's (模型) & co")
        other.variables["LANG"] = "C"
        other.succeed("demo", "-o", "été")
        other.verify("hil", "été/pendulum.json", "--board", "sim-uno")
    with row("a read-only home"):
        other = stranger.moved("locked")
        other.home.chmod(0o555)
        other.verify("demo")
        other.verify(*uno)
    with row("no home"):
        replace(other, home=other.home / "absent").verify("demo")


def two_at_once(stranger: Stranger) -> None:
    other = stranger.moved("busy")
    with row("two cold demos that share caches and a folder"):
        first, second = at_once(other, ["demo"], ["demo"])
        assert first["verified"]["hash"] == second["verified"]["hash"]
    with row("  leave a model and caches that work"):
        assert other.verify("demo")["verified"]["hash"] == first["verified"]["hash"]
    for seed in "12":
        other.succeed("train", "pendulum", "--seed", seed, "-o", f"{seed}.json")
    for board in ("sim-uno", "sim-rv32"):
        with row(f"three cold hil runs of two models on {board}"):
            runs = at_once(other, *(["hil", f"{n}.json", "--board", board] for n in "112"))
            assert runs[0]["hash"] == runs[1]["hash"] != runs[2]["hash"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--user")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--newest", metavar="PYTHON")
    parser.add_argument("--uv", default=shutil.which("uv"))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="inkloop install ") as name:
        scratch = Path(name)
        scratch.chmod(0o755)
        call("git", "clone", ROOT, scratch / "clone")
        call(sys.executable, "-m", "build", "--outdir", scratch / "dist", scratch / "clone")
        (wheel,), (sdist,) = (scratch.glob(f"dist/*.{end}") for end in ("whl", "tar.gz"))
        url = f"inkloop[sim] @ git+file://localhost{quote(str(scratch))}/clone"
        cases: dict[str, tuple[str | None, str, list[Callable[[Stranger], None]]]] = {
            "wheel": (given.python, str(wheel), [first_use, odd_places, two_at_once]),
            "sdist": (given.python, f"{sdist}[sim]", [first_use]),
            "git": (given.python, url, [first_use]),
            "newest": (given.newest, f"{wheel}[sim,gym]", [first_use, other_commands]),
            "lowest": (given.uv and given.python, str(wheel), [first_use, other_commands]),
        }
        for case in given.cases or cases:
            python, source, uses = cases[case]
            if python is None:
                continue
            print(case, flush=True)
            venv = scratch / case / "my venv"
            call(python, "-m", "venv", venv)
            stranger = Stranger(venv, given.user, Path(), Path()).moved("my")
            with row("install"):
                installer = [venv / "bin" / "python", "-m", "pip", "install"]
                if case == "lowest":
                    installer = [given.uv, "pip", "install", "--python", installer[0]]
                    installer += ["--resolution", "lowest-direct", "--compile-bytecode"]
                    installer += ["--extra", "sim", "--extra", "gym"]
                    installer += ["--extra", "cluster", "-r", scratch / "clone" / "pyproject.toml"]
                call(*installer, source)
            if case == "wheel":
                add_extras(stranger)
            call("chmod", "-R", "a-w", venv)
            for use in uses:
                use(stranger)
            call("chmod", "-R", "u+w", venv.parent)
            shutil.rmtree(venv.parent)
    sys.exit(f"{len(failures)} failed" if failures else 0)


if __name__ == "__main__":
    main()
