"""Bare 32-bit chips, built by the clang inside the ziglang wheel."""

import shutil
from pathlib import Path

import ziglang
from SCons.Script import Default, DefaultEnvironment

env = DefaultEnvironment()
board = env.BoardConfig()
# Commands go to a shell unquoted. A path inside the project is relative, and so plain.
bare = Path(env.subst("$BUILD_DIR"), "chip")
shutil.copytree(Path(env.PioPlatform().get_dir(), "bare"), bare, dirs_exist_ok=True)
machine = ["-target", board.get("build.target"), "-mcpu=" + board.get("build.cpu")]

env.PrependENVPath("PATH", str(Path(ziglang.__file__).parent))
env["ENV"]["ZIG_LOCAL_CACHE_DIR"] = env.subst("$BUILD_DIR/zig")
env.Replace(CC="zig cc", CXX="zig c++", LINK="zig cc", AR="zig ar", RANLIB="zig ranlib")
# SCons would otherwise take a checksum of the compiler, which is over 100 MB, on every build.
env.Replace(IMPLICIT_COMMAND_DEPENDENCIES=False)
# Without -g, zig strips the symbols that sizes are read from.
env.Append(
    CCFLAGS=[*machine, "-g", "-fno-sanitize=all", "-fomit-frame-pointer", "-fno-unwind-tables"],
    CPPPATH=[str(bare)],
    LINKFLAGS=[*machine, "-Os", "-g", "-T", env.File(str(bare / "chip.ld"))],
)
env.BuildSources("$BUILD_DIR/bare", str(bare))
Default(env.BuildProgram())
