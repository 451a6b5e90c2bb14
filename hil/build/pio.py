"""Running PlatformIO: the user's own installation, or an offline one for emulated boards."""

import json
import os
import site
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from inkloop.base.seal import digest
from inkloop.hil.build import cache, process

_QUIET = {
    "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no",
    "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
    "PLATFORMIO_NO_ANSI": "true",
    "PYTHONIOENCODING": "utf-8",
}
# These would move the files that we read back, or choose a port for us.
_OURS = ("BUILD_DIR", "WORKSPACE_DIR", "SRC_DIR", "INCLUDE_DIR", "DEFAULT_ENVS", "UPLOAD_PORT")


def call(
    arguments: Sequence[object], environment: Mapping[str, str], timeout: float | None = None
) -> tuple[int, str]:
    return process.run([sys.executable, "-P", "-m", "platformio", *arguments], environment, timeout)


def environment() -> dict[str, str]:
    """For real boards, whose platforms PlatformIO downloads into the user's installation."""
    ours = {f"PLATFORMIO_{name}" for name in _OURS}
    return {name: value for name, value in os.environ.items() if name not in ours} | _QUIET


def offline_environment() -> dict[str, str]:
    """For emulated boards, untouched by the user's PlatformIO settings."""
    clean = {name: value for name, value in os.environ.items() if "PLATFORMIO" not in name}
    # PlatformIO runs xdg-user-dir as it starts, which fails on a home with an apostrophe.
    homeless = {"HOME": os.devnull, "PYTHONUSERBASE": site.getuserbase()}
    return clean | _QUIET | homeless | {"PLATFORMIO_CORE_DIR": str(offline_core())}


def offline_core() -> Path:
    """A core folder that already holds our platform and SCons, so nothing is downloaded."""
    import platformio

    platform = cache.sources("platform")
    key = digest(platform, platformio.__version__)
    return cache.made_once("platformio", key, lambda core: _furnish(core, platform))


def _furnish(core: Path, platform: dict[str, str]) -> None:
    from platformio.dependencies import get_core_dependencies

    manifest = json.loads(platform["platform.json"])
    name = manifest["name"]
    receipt = _receipt("platform", name, manifest["version"])
    cache.write(core / "platforms" / name, {**platform, ".piopm": receipt})

    version = get_core_dependencies()["tool-scons"].lstrip("~^")
    scons = {
        "package.json": json.dumps({"name": "tool-scons", "version": version}),
        # This folder comes first on the path, where a blind file system takes scons for SCons.
        "scons.py": "import sys\n\ndel sys.path[0]\nimport SCons.Script\n\nSCons.Script.main()\n",
        ".piopm": _receipt("tool", "tool-scons", version),
    }
    cache.write(core / "packages" / "tool-scons", scons)


def _receipt(kind: str, name: str, version: str) -> str:
    spec = {"owner": "platformio", "id": None, "name": name, "requirements": None, "uri": None}
    return json.dumps({"type": kind, "name": name, "version": version, "spec": spec})
