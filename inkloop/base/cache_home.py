"""Somewhere to keep caches for a user whose home cannot be written to, as in many containers."""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path


def ensure_cache_home() -> None:
    """numba, matplotlib and the build cache all follow XDG_CACHE_HOME."""
    if sys.platform != "linux":
        return
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    nearest = next(filter(os.path.exists, (usual, *usual.absolute().parents)))
    if os.access(nearest, os.W_OK | os.X_OK):
        return
    with suppress(OSError):
        private = Path(tempfile.gettempdir(), f"inkloop-{os.getuid()}")
        private.mkdir(0o700, exist_ok=True)
        # What is cached is later run, so nobody else may have been able to put it there.
        if (found := private.lstat()).st_uid == os.getuid() and not found.st_mode & 0o077:
            os.environ["XDG_CACHE_HOME"] = str(private)
