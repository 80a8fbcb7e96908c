"""The modified Bessel functions of any real order.

K is the integral of exp(v t - x cosh t) / 2 over all t. The trapezoidal rule, run outwards from the
peak, gives it to full precision. I follows from their Wronskian and Perron's continued fraction.
"""

import math
from collections.abc import Callable

from fermiac.graph.arithmetic import fma, isnan, sqrt, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.bessel import i0, i0e, i1, i1e, scaled_slope
from fermiac.graph.maths.coefficients import EXP
from fermiac.graph.maths.differences import central_difference
from fermiac.graph.maths.exponential import exp, log1p
from fermiac.graph.maths.routines import (
    Function,
    at_least,
    continued_fraction,
    copysign,
    is_odd,
    is_whole,
    polynomial,
    rarely,
    routine,
)
from fermiac.graph.maths.trigonometric import sinpi
from fermiac.graph.nodes import Node


def _above_tangent(u: Node, exponential: Node) -> Node:
    """exp(u) - 1 - u."""
    return where(abs(u) < 0.34, u * u * polynomial(u, EXP), exponential - 1.0 - u)


def _integrals(v: Node, x: Node) -> tuple[Node, Node, Node]:
    """E, and then K(v, x) and x K(v + 1, x) in units of exp(E - x), for v ≥ 0 and x > 0."""
    larger = at_least(x, v)
    radius = larger * sqrt((x / larger) * (x / larger) + (v / larger) * (v / larger))
    rising, spacing = 0.5 * radius + 0.5 * v, 0.6 / sqrt(radius + 9.0)
    falling = 0.25 * x * (x / rising)

    def add_pair(_: Node, state: list[Node]) -> list[Node]:
        k, total, tilted = state
        u = k * spacing
        growth = exp(u)
        ahead, behind = _above_tangent(u, growth), _above_tangent(-u, 1.0 / growth)
        right = exp(-fma(rising, ahead, falling * behind))
        left = exp(-fma(rising, behind, falling * ahead))
        more = (fma(right, growth, left) > 1e-17) & (u < 709.0)
        return [more, k + 1.0, total + (left + right), tilted + fma(right, growth, left / growth)]

    _, total, tilted = while_loop(x > 0.0, add_pair, [1.0, 1.0, 1.0])
    excess = v * (v / (radius + x))
    exponent = fma(v, log1p((v + excess) / x), -excess)
    return exponent, 0.5 * spacing * total, spacing * rising * tilted


def _times_exp(factor: Node, exponent: Node) -> Node:
    root = exp(0.5 * exponent)
    return factor * root * root


def _k(v: Node, x: Node, scaled: bool) -> Node:
    exponent, k, _ = _integrals(abs(v), x)
    value = _times_exp(k, exponent if scaled else exponent - x)
    return where(isnan(v), v, where(x.eq(0.0), math.inf, where(x > 0.0, value, math.nan)))


def _i(v: Node, x: Node, scaled: bool) -> Node:
    order, size = abs(v), abs(x)
    exponent, k, next_k = _integrals(order, size)

    def terms(m: Node) -> tuple[Node, Node]:
        return -fma(order + m, 2.0, 1.0) * size, fma(order + size, 2.0, m + 2.0)

    ratio = size / continued_fraction(size > 0.0, fma(order, 2.0, 2.0 + size), terms)
    value = _times_exp(1.0 / fma(size * ratio, k, next_k), -exponent if scaled else size - exponent)
    value = where(x.eq(0.0), where(order > 0.0, 0.0, 1.0 + v), value)

    def of_negative_order() -> Node:
        other = _times_exp(k, exponent - (2.0 * size if scaled else size))
        return fma((2 / math.pi) * sinpi(order), where(x.eq(0.0), math.inf, other), value)

    value = rarely((v < 0.0) & ~is_whole(v), of_negative_order, value)
    return where(x < 0.0, where(is_whole(v), where(is_odd(v), -value, value), math.nan), value)


def _in_order(function: Function, v: Node, x: Node) -> Node:
    return central_difference(lambda v: function(v, x), v, 0.5)


def _neighbours(function: Function, v: Node, x: Node) -> Node:
    return 0.5 * (function(v - 1.0, x) + function(v + 1.0, x))


def _if_order_0_or_1(*functions: Function) -> Callable[[Node, Node], Node | None]:
    def simplify(v: Node, x: Node) -> Node | None:
        fixed = v.op == "const" and not v.shape and v.attrs[0] in (0, 1)
        return functions[int(v.attrs[0])](x) if fixed else None

    return simplify


@routine(None, lambda _, v, x: _in_order(kv, v, x), lambda _, v, x: -_neighbours(kv, v, x))
def kv(v: Node, x: Node) -> Node:
    return where(x.eq(math.inf), 0.0, _k(v, x, scaled=False))


@routine(
    None,
    lambda _, v, x: _in_order(kve, v, x),
    lambda y, v, x: scaled_slope(y - _neighbours(kve, v, x), y, x, v, -1),
)
def kve(v: Node, x: Node) -> Node:
    return _k(v, x, scaled=True)


@routine(
    None,
    lambda _, v, x: _in_order(iv, v, x),
    lambda _, v, x: _neighbours(iv, v, x),
    simplify=_if_order_0_or_1(i0, i1),
)
def iv(v: Node, x: Node) -> Node:
    return _i(v, x, scaled=False)


@routine(
    None,
    lambda _, v, x: _in_order(ive, v, x),
    lambda y, v, x: scaled_slope(_neighbours(ive, v, x) - copysign(1.0, x) * y, y, x, v),
    simplify=_if_order_0_or_1(i0e, i1e),
)
def ive(v: Node, x: Node) -> Node:
    return _i(v, x, scaled=True)
