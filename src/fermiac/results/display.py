"""Numbers, tables and remarks as text and as HTML, shared by every kind of result."""

import math
from collections.abc import Sequence

MISSING = "-"
_MOST_NAMED = 5


def printable(label: object) -> str:
    """One line, with any control character spelled out."""
    return str(label) if str(label).isprintable() else repr(str(label))


def name_some(labels: Sequence[str]) -> str:
    """A list for a sentence, cut short when long."""
    rest = len(labels) - _MOST_NAMED
    return ", ".join(labels[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def rounded(value: float, error: float) -> str:
    """``value`` to the last digit that ``error`` leaves meaningful."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.6g}"
    # An error that starts with 1 or 2 keeps a second digit, or rounding would distort it.
    place = math.floor(math.log10(error) - math.log10(2.95))
    leading = math.floor(math.log10(max(abs(value), error)))
    if -5 <= leading < 9 and place < 4:
        return f"{value:z.{min(max(-place, 0), 15 - leading)}f}"
    if abs(value) < 10.0**place:
        return "0"
    digits = math.floor(math.log10(abs(value))) - place
    return f"{value:.{min(max(digits, 0), 15)}e}"


def remarks(notes: Sequence[str], problems: Sequence[str]) -> list[str]:
    """The lines that go under a result."""
    return [*(f"Note: {note}" for note in notes), *(f"Problem: {text}" for text in problems)]


def as_text(title: str, table: Sequence[Sequence[str]], footer: Sequence[str]) -> str:
    """A title, a table whose first row and column are headings, and lines below."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in table
    ]
    return "\n".join(filter(None, [title, *lines, *footer]))


def as_html(title: str, table: Sequence[Sequence[str]], footer: Sequence[str]) -> str:
    """What ``as_text`` shows, for a notebook."""
    from html import escape  # only a notebook needs it

    def cells(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    heading, *rows = table
    body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in rows)
    # The classes stop notebooks from reading dollar signs in names as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{cells("p", [title] if title else [])}'
        f"<table><thead><tr>{cells('th', heading)}</tr></thead><tbody>{body}</tbody></table>"
        f"{cells('p', footer)}</div>"
    )
