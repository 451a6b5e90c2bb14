"""Commands that are printed for the user to run."""

import os
import shlex
from collections.abc import Iterable


def command_line(command: str, file: object, options: Iterable[object] = ()) -> str:
    """One line, which a shell reads back as these very words."""
    name = f"./{file}" if str(file).startswith("-") else file
    return " ".join(_quoted(str(word)) for word in ("inkloop", command, name, *options))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    escapes = (chr(b) if b < 128 and chr(b).isalnum() else f"\\{b:03o}" for b in os.fsencode(word))
    return f"$'{''.join(escapes)}'"
