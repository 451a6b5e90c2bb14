"""The Python functions that a description names. Only this module runs a file of the user's."""

import ast
import inspect
import os
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, cast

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
        """Call it in the interpreter, where a mistake is easy to read."""
        answer, when = self.answer(values)
        by_name = _named(answer, self.results)
        if by_name is not None and set(by_name) != set(self.results):
            given, wanted = (", ".join(map(str, names)) for names in (by_name, self.results))
            raise Fault(f"returned values for {given:.200} in place of {wanted}, {when}")
        parts = answer if by_name is None else [by_name[name] for name in self.results]
        try:
            found = np.asarray(parts, dtype=object)
        except ValueError:
            found = np.asarray(None)
        numbers = all(isinstance(value, Real) for value in found.flat)
        if not numbers or found.ndim > 1 or found.size != len(self.results):
            each = "each of " * (len(self.results) > 1)
            wanted = f"a number for {each}{', '.join(self.results)}"
            raise Fault(f"returned {answer!s:.60} in place of {wanted}, {when}")
        found = found.astype(np.float64)
        for wrong in np.flatnonzero(~np.isfinite(found))[:1]:
            raise Fault(f"returned {found.flat[wrong]} for {self.results[wrong]}, {when}")
        return found

    def answer(self, values: Mapping[str, float]) -> tuple[object, str]:
        """What it returns, and a phrase that says for which arguments."""
        given = {name: np.float64(values[name]) for name in self.arguments}
        when = f"when {self.name} was given {named(given, given.values()) or 'nothing'}"
        try:
            with np.errstate(all="ignore"):
                return self.call(**given), when
        except (Exception, SystemExit) as error:
            raise Fault(f"raised {exception_text(error)}, {when}") from error

    def to_compile(self, values: Mapping[str, float]) -> tuple[Callable[..., Any], list[str]]:
        """A function, and the subscript that picks each result from what it returns."""
        scalar, answer = self.checked(values).ndim == 0, self.answer(values)[0]
        by_name, places = _named(answer, self.results), range(len(self.results))
        if not isinstance(answer, Mapping):
            order = [list(by_name).index(name) for name in self.results] if by_name else places
            return self.call, [""] if scalar else [f"[{i}]" for i in order]
        if in_order := _returning_tuples(self.call, self.results):
            return in_order, [f"[{i}]" for i in places]
        return self.call, [f"[{name!r}]" for name in self.results]


def _named(answer: object, results: Sequence[str]) -> Mapping[str, object] | None:
    """A named tuple with other names is taken in its order, like any tuple."""
    if isinstance(answer, tuple) and set(fields := getattr(answer, "_fields", ())) == set(results):
        return dict(zip(fields, answer, strict=True))
    return answer if isinstance(answer, Mapping) else None


def _returning_tuples(call: Any, names: Sequence[str]) -> Callable[..., Any] | None:
    """A copy, if each of its returns spells out a dictionary. numba would allocate one at every
    call."""
    if not inspect.isfunction(call) or call.__closure__ or hasattr(call, "__wrapped__"):
        return None
    code = call.__code__
    module = ast.parse(Path(code.co_filename).read_bytes())
    found = [
        node
        for node in module.body
        if isinstance(node, ast.FunctionDef)
        and code.co_firstlineno == min([node.lineno, *(d.lineno for d in node.decorator_list)])
    ]
    for node in (node for each in found for node in ast.walk(each) if isinstance(node, ast.Return)):
        match node.value:
            case ast.Dict(keys, values):
                parts = {getattr(k, "value", None): v for k, v in zip(keys, values, strict=True)}
            case ast.Call(ast.Name("dict"), [], keywords):
                parts = {keyword.arg: keyword.value for keyword in keywords}
            case _:
                return None
        if set(parts) != set(names):
            return None
        node.value = ast.Tuple([parts[name] for name in names], ast.Load())
    for each in found:
        each.decorator_list, scope = [], dict[str, Any]()
        rewritten = ast.fix_missing_locations(ast.Module([each], []))
        exec(compile(rewritten, code.co_filename, "exec"), call.__globals__, scope)
        return cast(Callable[..., Any], scope[each.name])
    return None


class Loader:
    """Runs each file once, and finds functions in it that take some of the `known` names."""

    def __init__(self, description: str | Path, known: Sequence[str], table: str) -> None:
        self._description, self._known, self._table = description, known, table
        self._modules: dict[Path, dict[str, Any]] = {}
        self.sources: dict[str, str] = {}
        """A digest of each file that was run or imported, by its path from the description."""

    def function(self, key: str, text: str, results: Sequence[str]) -> Function:
        """`text` is the value of `key` in the table: FILE.py:NAME."""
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
        return InkloopError(one_line(f"{self._description}, [{self._table}]: {key} {cause}"))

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
