"""Imports run one way, and the commands that should feel instant load nothing heavy."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from stored_models import MODELS

ROOT = Path(__file__).parents[2]
LAYERS = ["inkloop/base", "firmware", "trainer", "codegen", "hil", "inkloop"]
MODULES = {
    ".".join(("inkloop", *parts[parts[0] == "inkloop" :])).removesuffix(".__init__"): path
    for layer in LAYERS
    for path in (ROOT / layer).rglob("*.py")
    for parts in [path.relative_to(ROOT).with_suffix("").parts]
}


def imported(nodes):
    """Our modules that these statements import."""
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            parent = getattr(node, "module", None)
            names = [f"{parent}.{alias.name}", parent] if parent else [alias.name]
            yield from [name for name in names if name in MODULES][:1]


def layer(module):
    return next(n for n, name in enumerate(LAYERS) if MODULES[module].is_relative_to(ROOT / name))


def test_imports_run_one_way():
    pairs = [
        (module, other)
        for module, path in MODULES.items()
        for other in imported(ast.walk(ast.parse(path.read_text())))
    ]
    assert ("inkloop.codegen.ir.proof", "inkloop.trainer.controller.signals") in pairs
    assert [pair for pair in pairs if layer(pair[0]) < layer(pair[1])] == []
    cli = {module for module, path in MODULES.items() if path.is_relative_to(ROOT / "inkloop/cli")}
    assert [pair for pair in pairs if pair[1] in cli and pair[0] not in cli] == [
        ("inkloop.__main__", "inkloop.cli")
    ]


def test_no_modules_import_each_other_in_a_circle():
    graph = {m: set(imported(ast.parse(path.read_text()).body)) for m, path in MODULES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)


@pytest.mark.parametrize(
    ("words", "heavy"),
    [
        (["--help"], {"numpy", "pydantic", "jinja2"}),
        (["export", MODELS[0], "-o", "out"], {"numba", "scipy", "matplotlib"}),
        (["explain", MODELS[0]], {"numba", "scipy", "matplotlib"}),
    ],
)
def test_a_quick_command_loads_nothing_heavy(words, heavy, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "inkloop", *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and not heavy & loaded
