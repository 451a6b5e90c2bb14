"""Following a page of the manual as its reader would, with emulators in place of real boards."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tomli_w

from inkloop.trainer.rigs.toml import read_rig

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "examples/regression/README.md",
]
PORT = re.compile(r"/dev/(ttyACM0|pts/3)")
REAL_BOARD = re.compile(r"(?<=board )(uno|esp32dev)\b")
# Added to the commands, where a later option wins, to keep the test short.
ALWAYS = {"record": "--seconds 2", "run": "--seconds 2"}
HURRIED = {
    "train": "--steps 300000 --workers 1",
    "sweep": "--steps 100000 --workers 1",
    "hil": "--vectors 200 --sweep 200",
    "pytest": "-k 'approved or the_controller'",
}
if "INKLOOP_EXHAUSTIVE" in os.environ:
    HURRIED = {}
C_AROUND = """
static float read_angle(void) {{ return 0.05f; }}
static float read_rate(void) {{ return 0.0f; }}
static int pushed, alarms;
static void set_force(float force) {{ pushed = force > 0; }}
static void raise_alarm(void) {{ alarms++; }}
{code}
int main(void) {{ start(); every_sample(); return !pushed || alarms; }}
"""


def blocks(page):
    """Each block's language and text."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


class Reader:
    """Works in the current folder. `port` is that of the board on the desk, if there is one."""

    def __init__(self, cli, spawn):
        self.cli, self.spawn, self.port = cli, spawn, None
        self.names = {}
        """What the page's Python may take as given."""
        self.rig = None
        """Gives the description that one of the page's pieces of TOML belongs in."""
        self.after = {}
        """For a command, what to do once it has run."""

    def follow(self, page):
        for language, code in blocks(page):
            getattr(self, language)(PORT.sub(lambda _: str(self.port), code) if self.port else code)

    def text(self, code):
        assert not re.search(r"^(\$ )?inkloop ", code, re.MULTILINE), "mark it as sh or console"

    def sh(self, code):
        for line in code.splitlines():
            words = shlex.split(REAL_BOARD.sub("sim-uno", line), comments=True)
            program, *words = (PORT.sub(str(self.port), word) for word in words)
            getattr(self, program.replace("python", "bench"))(*words)

    def console(self, code):
        """Every line shown must be printed."""
        for command, shown in re.findall(r"^\$ inkloop (.*)\n([^$]*)", code, re.MULTILINE):
            printed = self.inkloop(*shlex.split(command)).splitlines()
            assert [line for line in shown.splitlines() if line not in [*printed, "..."]] == []

    def python(self, code):
        if code.startswith("def test_"):
            Path("test_page.py").write_text(code)
            self.pytest("--inkloop-model", "pendulum.json")
        else:
            exec("import inkloop\n" + code, self.names)

    def c(self, code):
        if "#include" not in code:
            Path("main.c").write_text(f"#include <stdint.h>\n{code}\nint main(void) {{}}")
        else:
            Path("main.c").write_text(C_AROUND.format(code=code) if "main" not in code else code)
        folders = [f"-I{path.parent}" for path in Path().glob("*/pendulum.h")]
        subprocess.run(["gcc", "-Wall", "-Werror", *folders, "main.c", "-o", "main"], check=True)
        subprocess.run(["./main"], check=True)

    def cmake(self, code):
        """Zephyr and ESP-IDF are not here, so `app` and their one function are stood in for."""
        Path("main.c").write_text('#include "pendulum.h"\nint main(void) { return 0; }\n')
        target = "app" if "(app " in code else "firmware"
        Path("CMakeLists.txt").write_text(
            f"cmake_minimum_required(VERSION 3.13)\nproject(p C)\nadd_executable({target} main.c)\n"
            "function(idf_component_register key folder)\n"
            f"target_include_directories({target} PRIVATE controller/${{folder}})\nendfunction()\n"
            + code
        )
        for step in (["-B", "build"], ["--build", "build"]):
            subprocess.run(["cmake", *step], check=True, capture_output=True)

    def toml(self, code):
        """A whole description becomes rig.toml. A piece must be valid within one."""
        piece = tomllib.loads(code)
        path = Path("rig.toml" if "period" in piece else "pieced.toml")
        path.write_text(code if "period" in piece else tomli_w.dumps(self.rig(piece)))
        read_rig(path)

    def inkloop(self, command, *words):
        if command == "emulate":
            self.port = self.spawn(command, *words).stdout.readline().strip()
            return ""
        words = [word.replace("~/", "home/") for word in words]
        words, saved = (words[:-2], words[-1]) if ">" in words else (words, None)
        if self.port and "--board" in words and "--port" not in words:
            words += ["--port", self.port]
        done = self.cli(command, *words, *(ALWAYS | HURRIED).get(command, "").split())
        hurried = command == "train" and HURRIED and "missed the" in done.stdout.lower()
        assert done.exit_code == 0 or hurried, (command, words, done.output)
        if saved:
            Path(saved).write_text(done.stdout)
        self.after.get(command, lambda: None)()
        return done.stdout

    def pytest(self, *words):
        words = [*words, *shlex.split(HURRIED.get("pytest", ""))]
        done = subprocess.run([sys.executable, "-m", "pytest", *words], capture_output=True)
        assert done.returncode == pytest.ExitCode.OK, done.stdout.decode()

    # These would install things or run for minutes, so they are only checked against the project.

    def make(self, target):
        subprocess.run(["make", "--dry-run", target], cwd=ROOT, check=True, capture_output=True)

    def bench(self, script, *words):
        compile((ROOT / script).read_text(), script, "exec")

    def pip(self, verb, *words):
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        named = re.search(r"\[(.*)\]", " ".join(words))[1].split(",")
        assert verb == "install" and set(named) <= set(extras["optional-dependencies"])

    def sudo(self, program, verb, *packages):
        known = {*(ROOT / "Makefile").read_text().split(), "libopenblas-serial-dev"}
        assert (program[:3], verb) == ("apt", "install") and set(packages) <= known
