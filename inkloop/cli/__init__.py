"""The command line. Only this package prints."""

import atexit
import gc
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import cast

from typer import Typer

from inkloop.cli.app import app

_COMMANDS = (
    "demo",
    "init",
    "train",
    "sweep",
    "fit",
    "identify",
    "compile",
    "eval",
    "export",
    "explain",
    "report",
    "draw",
    "hil",
    "flash",
    "emulate",
    "boards",
    "doctor",
    "record",
    "run",
    "simulate",
)
"""In the order of --help."""


def commands() -> Typer:
    """The application, with every command registered."""
    for name in _COMMANDS:
        import_module(f"{__name__}.{name}")
    return app


def main() -> None:
    # Read when numpy loads. Idle BLAS threads spin, and take the cores that rollouts need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Loading numba makes millions of lasting objects. Scanning them, then and at exit, is wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A pipe on Windows cannot carry every name or unit.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    commands()(prog_name="inkloop")
