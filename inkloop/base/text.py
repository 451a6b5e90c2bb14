"""Pieces of messages: users' text inside ours, and numbers with their nouns."""


def one_line(text: str) -> str:
    """With an escape, as Python writes it, for each line break or other unprintable character."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
