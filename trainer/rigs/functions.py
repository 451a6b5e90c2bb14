"""The Python functions that a description names. Only this module runs a file of the user's."""

import inspect
import os
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from inkloop.base.arrays import Vector
from inkloop.base.errors import InkloopError, unknown
from inkloop.base.modules import fresh_imports, source_digest
from inkloop.base.text import one_line
from inkloop.trainer.plants.errors import exception_text, named


class Fault(Exception):
    """What a function did wrong, as a phrase that opens with its verb."""


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    call: Callable[..., Any]
    arguments: tuple[str, ...]
    """Those that the description supplies. Any other keeps its default."""
    results: tuple[str, ...]

    def checked(self, values: Mapping[str, float]) -> Vector:
        """Call it in the interpreter, where a mistake is easy to read. One number stays 0-d."""
        given = {name: np.float64(values[name]) for name in self.arguments}
        when = f"when {self.name} was given {named(given, given.values()) or 'nothing'}"
        try:
            with np.errstate(all="ignore"):
                answer = self.call(**given)
            found = np.asarray(answer, dtype=object)
        except (Exception, SystemExit) as error:
            raise Fault(f"raised {exception_text(error)}, {when}") from error
        numbers = all(isinstance(value, Real) for value in found.flat)
        if not numbers or found.ndim > 1 or found.size != len(self.results):
            wanted = f"a number for each of {', '.join(self.results)}"
            raise Fault(f"returned {answer!s:.60} in place of {wanted}, {when}")
        found = found.astype(np.float64)
        for wrong in np.flatnonzero(~np.isfinite(found))[:1]:
            raise Fault(f"returned {found.flat[wrong]} for {self.results[wrong]}, {when}")
        return found


class Loader:
    """Runs each file once, and finds functions in it that take some of the `known` names."""

    def __init__(self, description: str | Path, known: Sequence[str]) -> None:
        self._description, self._known = description, known
        self._modules: dict[Path, dict[str, Any]] = {}
        self.sources: dict[str, str] = {}
        """A digest of each file that was run or imported, by its path from the description."""

    def function(self, key: str, text: str, results: Sequence[str]) -> Function:
        """`text` is the value of `key` in [dynamics]: FILE.py:NAME."""
        file, _, name = text.rpartition(":")
        if not file.endswith(".py"):
            raise self.error(key, f'is "{text}"; write it as "FILE.py:NAME"')
        found = {k: value for k, value in self._module(key, file).items() if callable(value)}
        if name not in found:
            raise self.error(key, f"names an {unknown(f'function of {file}', name, found)}")
        call = getattr(found[name], "py_func", found[name])
        try:
            arguments = inspect.signature(call).parameters
        except ValueError:
            raise self.error(key, f"names {name}, which is built in; write your own") from None
        for each, argument in arguments.items():
            if each not in self._known and argument.default is argument.empty:
                raise self.error(key, f"takes an {unknown('argument', each, self._known)}")
        return Function(name, call, tuple(a for a in arguments if a in self._known), tuple(results))

    def error(self, key: str, cause: str) -> InkloopError:
        return InkloopError(one_line(f"{self._description}, [dynamics]: {key} {cause}"))

    def _module(self, key: str, file: str) -> dict[str, Any]:
        source = Path(self._description).parent / file
        if not os.path.isfile(source):  # noqa: PTH113 (Path.is_file raises on a long name)
            raise self.error(key, f"names {source}, which does not exist; put it beside the .toml")
        if source not in self._modules:
            try:
                with fresh_imports(source.parent) as imported:
                    self._modules[source] = runpy.run_path(str(source))
            except (Exception, SystemExit) as error:
                cause = f"cannot be loaded: {exception_text(error)}; fix that"
                raise self.error(key, cause) from None
            folder = Path(self._description).parent.resolve()
            for path, text in {
                source.parent.resolve() / source.name: source.read_bytes(),
                **imported,
            }.items():
                name = os.path.relpath(path, folder) if path.anchor == folder.anchor else path
                self.sources[Path(name).as_posix()] = source_digest(text)
        return self._modules[source]
