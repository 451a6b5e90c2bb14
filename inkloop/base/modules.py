"""Importing a user's modules as they are now, not as this process first saw them."""

import importlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from inkloop.base.seal import digest

_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_loaded: dict[str, tuple[Path, bytes]] = {}
"""The file and the source of each of the user's modules that a plant has imported."""


@contextmanager
def fresh_imports(folder: Path | None = None) -> Iterator[dict[Path, bytes]]:
    """Gives the source of each of the user's modules that the block imports, by file.

    With a `folder`, its files can be imported, as a script's neighbours can, and each module is run
    anew. Without one, modules are run again only if some file has changed.
    """
    changed = any(not path.is_file() or path.read_bytes() != old for path, old in _loaded.values())
    if folder or changed:
        for name in [*_loaded, *(_neighbours(folder) if folder else ())]:
            sys.modules.pop(name, None)
        _loaded.clear()
    importlib.invalidate_caches()
    finder, sources = _Finder(), dict[Path, bytes]()
    before, added = set(_loaded), [str(folder.resolve())] if folder else []
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    sys.path[:0] = added
    try:
        yield sources
    finally:
        sys.meta_path.remove(finder)
        for entry in added:
            sys.path.remove(entry)
        sources |= dict(_loaded[name] for name in sorted(_loaded.keys() - before))


def source_digest(source: bytes) -> str:
    return digest(source.splitlines())


def package_sources(name: str) -> list[list[bytes]]:
    """The lines of a user's loaded module, and of those that it holds or takes names from."""
    found, waiting = (
        dict[str, list[bytes]](),
        [n for n in sys.modules if f"{n}.".startswith(f"{name}.")],
    )
    while waiting:
        module = sys.modules.get(each := waiting.pop())
        file = getattr(module, "__file__", None)
        if file and each not in found and _is_users(each, file):
            found[each] = Path(file).read_bytes().splitlines()
            homes = (inspect.getmodule(value) for value in vars(module).values())
            waiting += [home.__name__ for home in homes if home]
    return [found[each] for each in sorted(found)]


def _neighbours(folder: Path) -> Iterator[str]:
    """The user's loaded modules that a file in the folder has the name of."""
    names = {path.stem for path in folder.iterdir() if path.suffix == ".py" or path.is_dir()}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in names and _is_users(name, getattr(module, "__file__", None)):
            yield name


def _is_users(name: str, file: str | None) -> bool:
    ours = name.partition(".")[0] in ("inkloop", "__main__")
    return bool(file and file.endswith(".py") and not ours and not file.startswith(_INSTALLED))


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and _is_users(name, spec.origin):
            spec.loader = _SourceLoader(name, spec.origin)
        return spec


class _SourceLoader(SourceFileLoader):
    """Cached bytecode misses an edit that keeps the file's size and falls in the same second."""

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        _loaded[fullname] = Path(self.path), source
        return compile(source, self.path, "exec", dont_inherit=True)
