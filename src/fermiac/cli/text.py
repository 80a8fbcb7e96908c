"""Keeps what a user wrote from acting on a terminal."""


def printable(text: str, keep: str = "\n") -> str:
    """With escape codes and other invisible characters spelled out."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)
