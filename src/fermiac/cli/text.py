"""Keeps what a user wrote from acting on a terminal or a spreadsheet."""

import re

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def printable(text: str, keep: str = "\n") -> str:
    """With escape codes and other invisible characters spelled out."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)


def cell(label: object) -> str:
    """For CSV. A leading apostrophe tells a spreadsheet that what follows is no formula."""
    text = str(label)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
