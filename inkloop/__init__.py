"""Train a small fuzzy controller, export it as integer-only C, and prove it on the chip.

Every command of the CLI is a function here, under the same name. Each is imported on first use.
"""

from importlib import import_module as _import
from types import ModuleType as _Module
from typing import TYPE_CHECKING, Any

from inkloop.base.cache_home import ensure_cache_home as _ensure_cache_home
from inkloop.base.errors import CheckFailed, InkloopError

if TYPE_CHECKING:
    from inkloop.api.boards import boards as boards
    from inkloop.api.compile import compile as compile
    from inkloop.api.connect import connect as connect
    from inkloop.api.demo import demo as demo
    from inkloop.api.doctor import doctor as doctor
    from inkloop.api.draw import draw as draw
    from inkloop.api.emulate import emulate as emulate
    from inkloop.api.eval import eval as eval
    from inkloop.api.explain import explain as explain
    from inkloop.api.export import export as export
    from inkloop.api.fit import fit as fit
    from inkloop.api.flash import flash as flash
    from inkloop.api.identify import identify as identify
    from inkloop.api.init import init as init
    from inkloop.api.load import Controller as Controller
    from inkloop.api.load import load as load
    from inkloop.api.record import record as record
    from inkloop.api.report import report as report
    from inkloop.api.run import run as run
    from inkloop.api.simulate import simulate as simulate
    from inkloop.api.sweep import sweep as sweep
    from inkloop.api.train import train as train

_FUNCTIONS = (
    "boards",
    "compile",
    "connect",
    "demo",
    "doctor",
    "draw",
    "emulate",
    "eval",
    "explain",
    "export",
    "fit",
    "flash",
    "identify",
    "init",
    "load",
    "record",
    "report",
    "run",
    "simulate",
    "sweep",
    "train",
)
_HOMES = {name: name for name in _FUNCTIONS} | {"Controller": "load"}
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
        return _import("inkloop.api.hil").hil(*args, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can be sent to another process, as a function can."""
        return _import, (self.__name__,)


_ensure_cache_home()
_import("inkloop.hil").__class__ = _CallablePackage
