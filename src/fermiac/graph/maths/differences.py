"""Derivatives that have no closed form, such as those of a tail area in its shape."""

from collections.abc import Callable

from fermiac.graph.arithmetic import sqrt, where
from fermiac.graph.maths.exponential import log
from fermiac.graph.nodes import Node

_STEP = 2e-5  # about the cube root of the routines' rounding error


def central_difference(function: Callable[[Node], Node], x: Node, scale: Node | float) -> Node:
    """Good to about 8 digits, for a function that bends on this scale."""
    low, high = x - _STEP * scale, x + _STEP * scale
    return (function(high) - function(low)) / (high - low)


def slope_of_positive(function: Callable[[Node], Node], x: Node, scale: Node) -> Node:
    """As above, but of the logarithm, which is nearly straight even where a tail falls steeply."""
    low, high = x - _STEP * scale, x + _STEP * scale
    before, after = function(low), function(high)
    slope = sqrt(before) * sqrt(after) * log(after / before) / (high - low)
    return where(before.eq(0.0) | after.eq(0.0), 0.0, slope)
