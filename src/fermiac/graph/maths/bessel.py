"""Bessel functions of orders 0 and 1: a polynomial in x² near zero, and one in 1 / x beyond."""

import math
from collections.abc import Sequence

from fermiac.graph.arithmetic import fma, sqrt, where
from fermiac.graph.maths import coefficients as c
from fermiac.graph.maths.exponential import exp
from fermiac.graph.maths.routines import copysign, polynomial, routine
from fermiac.graph.maths.trigonometric import cos, sin
from fermiac.graph.nodes import Node

_I_FAR, _J_FAR = 12.0, 4.0


def _i_parts(order: int, x: Node) -> tuple[Node, Node]:
    """The function for a small x, and the scaled function for a large one."""
    u = 1.0 / abs(x)
    if order == 0:
        return polynomial(x * x, c.I0), polynomial(u, c.I0_FAR) * sqrt(u)
    return x * polynomial(x * x, c.I1), copysign(polynomial(u, c.I1_FAR) * sqrt(u), x)


def _scaled_i(order: int, x: Node) -> Node:
    near, far = _i_parts(order, x)
    return where(abs(x) < _I_FAR, near * exp(-abs(x)), far)


def _i(order: int, x: Node) -> Node:
    near, far = _i_parts(order, x)
    return where(abs(x) < _I_FAR, near, far * exp(abs(x)))


def _over(y: Node, x: Node) -> Node:
    """y / x for a function of order 1."""
    return where(x.eq(0.0), 0.5, y / x)


@routine(None, lambda _, x: i1(x))
def i0(x: Node) -> Node:
    return _i(0, x)


@routine(None, lambda y, x: i0(x) - _over(y, x))
def i1(x: Node) -> Node:
    return _i(1, x)


def scaled_slope(near: Node, y: Node, x: Node, order: Node | float, sign: int = 1) -> Node:
    """The slope of a scaled I, or with a sign of -1 of a scaled K. Far out, `near` cancels."""
    far = -0.5 * y / x * (1.0 - sign * (order * order - 0.25) / abs(x))
    return where(abs(x) > 1e5 * (1.0 + order * order), far, near)


@routine(None, lambda y, x: scaled_slope(i1e(x) - copysign(y, x), y, x, 0.0))
def i0e(x: Node) -> Node:
    return _scaled_i(0, x)


@routine(None, lambda y, x: scaled_slope(i0e(x) - _over(y, x) - abs(y), y, x, 1.0))
def i1e(x: Node) -> Node:
    return _scaled_i(1, x)


def _hankel(x: Node, *fits: Sequence[float]) -> tuple[Node, Node]:
    """(P + iQ) exp(i (x - π/4)) √(2 / πx), in real and imaginary parts, for positive x."""
    u = 1.0 / x
    p_above, p_below, q_above, q_below = (polynomial(u * u, fit) for fit in fits)
    p, q = p_above / p_below, u * q_above / q_below
    sine, cosine, scale = sin(x), cos(x), sqrt(u * (1 / math.pi))
    real, imaginary = scale * (sine + cosine), scale * (sine - cosine)
    return fma(p, real, -q * imaginary), fma(p, imaginary, q * real)


@routine(None, lambda _, x: -j1(x))
def j0(x: Node) -> Node:
    far, _ = _hankel(abs(x), c.J0_P_ABOVE, c.J0_P_BELOW, c.J0_Q_ABOVE, c.J0_Q_BELOW)
    return where(abs(x) < _J_FAR, polynomial(x * x, c.J0), far)


@routine(None, lambda y, x: j0(x) - _over(y, x))
def j1(x: Node) -> Node:
    _, far = _hankel(abs(x), c.J1_P_ABOVE, c.J1_P_BELOW, c.J1_Q_ABOVE, c.J1_Q_BELOW)
    return where(abs(x) < _J_FAR, x * polynomial(x * x, c.J1), where(x < 0.0, -far, far))
