"""Train a small fuzzy controller, export it as integer-only C, and prove it on the chip.

Every command of the CLI is a function here, under the same name. Each is imported on first use.
"""

from importlib import import_module as _import
from types import ModuleType as _Module
from typing import TYPE_CHECKING, Any

from inkloop.cache_home import ensure_cache_home as _ensure_cache_home
from inkloop.trainer.errors import CheckFailed, InkloopError

if TYPE_CHECKING:
    from inkloop.api.compiling import compile as compile
    from inkloop.api.demo import demo as demo
    from inkloop.api.describing import init as init
    from inkloop.api.drawing import draw as draw
    from inkloop.api.evaluation import eval as eval
    from inkloop.api.explaining import explain as explain
    from inkloop.api.exporting import export as export
    from inkloop.api.fitting import fit as fit
    from inkloop.api.flashing import emulate as emulate
    from inkloop.api.flashing import flash as flash
    from inkloop.api.identifying import identify as identify
    from inkloop.api.machine import boards as boards
    from inkloop.api.machine import doctor as doctor
    from inkloop.api.operating import connect as connect
    from inkloop.api.operating import run as run
    from inkloop.api.operating import simulate as simulate
    from inkloop.api.recording import record as record
    from inkloop.api.reporting import report as report
    from inkloop.api.running import Controller as Controller
    from inkloop.api.running import load as load
    from inkloop.api.sweeping import sweep as sweep
    from inkloop.api.training import train as train

_HOMES = {
    "Controller": "running",
    "boards": "machine",
    "compile": "compiling",
    "connect": "operating",
    "demo": "demo",
    "doctor": "machine",
    "draw": "drawing",
    "emulate": "flashing",
    "eval": "evaluation",
    "explain": "explaining",
    "export": "exporting",
    "fit": "fitting",
    "flash": "flashing",
    "identify": "identifying",
    "init": "describing",
    "load": "running",
    "record": "recording",
    "run": "operating",
    "simulate": "operating",
    "report": "reporting",
    "sweep": "sweeping",
    "train": "training",
}
__all__ = ["CheckFailed", "InkloopError"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return _import("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'inkloop' has no attribute {name!r}")
    return getattr(_import(f"inkloop.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, *_HOMES, "hil"])


class _CallablePackage(_Module):
    """`inkloop.hil` names both a package and a command, so calling the package runs the command."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return _import("inkloop.api.hardware").hil(*args, **options)


_ensure_cache_home()
_import("inkloop.hil").__class__ = _CallablePackage
