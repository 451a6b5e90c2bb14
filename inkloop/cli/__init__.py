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

_GROUPS = (
    "demo",
    "describing",
    "training",
    "sweeping",
    "fitting",
    "identifying",
    "compiling",
    "models",
    "explaining",
    "reporting",
    "hardware",
    "operating",
)


def commands() -> Typer:
    """The application, with every command registered."""
    for group in _GROUPS:
        import_module(f"{__name__}.{group}")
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
