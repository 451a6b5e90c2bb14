"""Users' names, made safe as C identifiers and inside C comments."""

import re
import unicodedata

MAX_LENGTH = 48

# A controller's name is also its header's, which must not hide one that its neighbours include.
_TAKEN = re.compile(
    "inkloop|arduino|assert|complex|ctype|errno|features|fenv|float|inttypes|limits|locale|main|"
    "math|memory|new|print|setjmp|signal|std(arg|bool|def|int|io|lib)|stream|strings?|time|"
    "unistd|wchar|binary|endian|sched|alloca|"
    "auto|bool|break|case|char|class|const|continue|default|delete|do|double|else|enum|extern|for|"
    "goto|if|inline|int|long|namespace|operator|private|public|register|restrict|return|short|"
    "signed|sizeof|static|struct|switch|template|this|try|typedef|union|unsigned|void|volatile|"
    "while",
    re.IGNORECASE,
)


def identifier(text: str) -> str:
    """A C name for a controller. A name that is already fit for that is returned unchanged."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9]+", "_", plain).strip("_")
    if not name[:1].isalpha() or _TAKEN.fullmatch(name) or name.lower().startswith("inkloop_"):
        name = f"controller_{name}"
    return name[:MAX_LENGTH].rstrip("_")


def string_literal(text: str) -> str:
    """Every byte but a letter, a digit, a space or an underscore is escaped."""
    raw = text.encode(errors="replace")
    return '"' + re.sub(rb"[^\w ]", lambda found: b"\\%03o" % found[0][0], raw).decode() + '"'


def comment(text: str) -> str:
    """One line that cannot end a comment, open another, form a trigraph or join the next line."""
    shown = "".join(c if c.isprintable() and c != "\\" else f"<U+{ord(c):04X}>" for c in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", shown)
