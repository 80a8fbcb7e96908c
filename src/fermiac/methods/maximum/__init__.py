"""The highest point of a density."""

from fermiac.methods.maximum.search import mode

__all__ = ["mode"]
