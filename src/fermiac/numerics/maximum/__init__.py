"""The highest point of a density."""

from fermiac.numerics.maximum.search import mode

__all__ = ["mode"]
