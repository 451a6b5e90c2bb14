"""Optional packages, and the command that adds them to the Python that is running."""

import os
import shlex
import subprocess
import sys
from importlib.util import find_spec


def install_command(*packages: str) -> str:
    """It names the packages themselves, since pip cannot find inkloop again to add an extra."""
    words = [sys.executable, "-m", "pip", "install", *packages]
    if find_spec("pip") is None:  # uv's environments have none
        words = ["uv", "pip", "install", "--python", sys.executable, *packages]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
