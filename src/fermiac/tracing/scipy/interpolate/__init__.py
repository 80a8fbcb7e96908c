"""`scipy.interpolate`. Importing a module registers its rules."""

from fermiac.tracing.scipy.interpolate import curves, points

__all__ = ["curves", "points"]
