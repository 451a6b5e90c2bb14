import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from inkloop.hil.build import cache

ROOT = Path(__file__).parents[2]
LAYERS = ["trainer", "codegen", "hil", "inkloop"]


def test_the_wheel_runs_the_demo_with_neither_its_folder_nor_a_home_to_write_to(tmp_path):
    """bench/install.py does this in fresh environments, and from the sdist and git too."""
    source, site = tmp_path / "source", tmp_path / "site packages"
    for folder in [*LAYERS, "firmware", "examples"]:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, source], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-compile", "-t", site, *tmp_path.glob("*.whl")],
        check=True,
    )
    for path in source.glob("*/**/*.py"):
        parts = path.relative_to(source).parts
        if parts[0] in LAYERS:
            assert site.joinpath("inkloop", *parts[parts[0] == "inkloop" :]).exists(), path

    # A file in a folder's place stops root too.
    for folder in {path.parent for path in site.rglob("*.py")}:
        (folder / "__pycache__").touch()
    places = {"PYTHONPATH": site, "TMPDIR": tmp_path, "INKLOOP_CACHE": cache.folder()}
    env = {"PATH": os.defpath, "HOME": source / "LICENSE", **places}

    def python(*words):
        return subprocess.check_output([sys.executable, *words], cwd=tmp_path, env=env, text=True)

    assert str(site) in python("-c", "import inkloop.firmware as f; print(f.__file__)")
    result = json.loads(python("-m", "inkloop", "demo", "-o", "my demo", "--json"))
    assert (result["passed"], result["mismatches"]) == (True, 0) and result["success_rate"] >= 0.98
    assert list(tmp_path.glob("inkloop-*/numba/*/*.nbc"))
    assert result["vectors"] >= 10_000 and (tmp_path / "my demo" / "pendulum.h").exists()
