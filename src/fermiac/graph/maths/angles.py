"""The inverse trigonometric functions, each the angle of some point."""

import math

import numpy as np

from fermiac.graph.arithmetic import fma, sqrt, where
from fermiac.graph.maths.coefficients import ARCTAN, HALF_PI
from fermiac.graph.maths.routines import bits_of, copysign, inside_domain, polynomial, routine
from fermiac.graph.nodes import Node, as_node


def _angle(y: Node, x: Node) -> Node:
    """A multiple of π/4, give or take the arctangent of a ratio of at most 1/2."""
    steep = abs(y) > abs(x)
    short, long = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    diagonal = short + short > long
    scale = where(long > 1.0, 0.5, 1.0)  # the sum below must not overflow
    t = where(diagonal, scale * (short - long), short) / where(
        diagonal, fma(scale, short, scale * long), long
    )
    t, quarters = where(short.eq(long), 0.0, t), where(diagonal, 0.5, 0.0)
    quarters = where(short.eq(math.inf), 0.5, quarters)
    rest = fma(t * (t * t), polynomial(t * t, ARCTAN), t)
    for mirrored, about in ((steep, 1.0), (bits_of(x) >= bits_of(-0.0), 2.0)):
        quarters, rest = where(mirrored, about - quarters, quarters), where(mirrored, -rest, rest)
    return copysign(fma(quarters, HALF_PI[0], fma(quarters, HALF_PI[1], rest)), y)


def _over_squared_radius(size: Node, y: Node, x: Node) -> Node:
    """At the origin the angle has no slope, but its product with a squared radius has: 0."""
    steep = abs(y) > abs(x)
    short, long = where(steep, x, y), where(steep, y, x)  # their squares may be out of range
    slope = (size / long) / fma(short, short / long, long)
    return where(size.eq(0.0) | abs(long).eq(math.inf), 0.0, slope)


@routine(
    np.arctan2,
    lambda _, y, x: _over_squared_radius(x, y, x),
    lambda _, y, x: -_over_squared_radius(y, y, x),
)
def arctan2(y: Node, x: Node) -> Node:
    return _angle(y, x)


@routine(np.arctan, lambda _, x: 1.0 / (1.0 + x * x))
def arctan(x: Node) -> Node:
    return _angle(x, as_node(1.0))


def _other_side(x: Node) -> Node:
    return sqrt(fma(-x, x, 1.0))


@routine(np.arcsin, lambda _, x: inside_domain(1.0 / _other_side(x)))
def arcsin(x: Node) -> Node:
    return _angle(x, _other_side(x))


@routine(np.arccos, lambda _, x: inside_domain(-1.0 / _other_side(x)))
def arccos(x: Node) -> Node:
    return _angle(_other_side(x), x)
