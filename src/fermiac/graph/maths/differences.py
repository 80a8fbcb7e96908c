"""Derivatives that have no closed form, such as those of a tail area in its shape."""

from collections.abc import Callable

from fermiac.graph.arithmetic import sqrt, where
from fermiac.graph.maths.exponential import log
from fermiac.graph.nodes import Node

_STEP = 2e-5  # about the cube root of the routines' rounding error


def slope_of_positive(function: Callable[[Node], Node], x: Node, scale: Node) -> Node:
    """A central difference, good to about 8 digits, for a function that bends on this scale.

    It is taken of the logarithm, which is nearly straight even where a tail falls steeply.
    """
    low, high = x - _STEP * scale, x + _STEP * scale
    before, after = function(low), function(high)
    slope = sqrt(before) * sqrt(after) * log(after / before) / (high - low)
    return where(before.eq(0.0) | after.eq(0.0), 0.0, slope)
