"""Hurwitz's zeta function, by the Euler–Maclaurin formula. It also gives the polygammas."""

import math

from fermiac.graph.arithmetic import fma, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.coefficients import EULER_MACLAURIN
from fermiac.graph.maths.differences import slope_of_positive
from fermiac.graph.maths.powers import power
from fermiac.graph.maths.routines import at_most, is_whole, routine, special
from fermiac.graph.nodes import Node, as_node

_DIRECT_TERMS = 10
_LEAST_OFFSET = -1e5  # every term up to zero is added singly, so the result is NaN below this


def zeta_sum(needed: Node, s: Node, q: Node) -> Node:
    """The sum of (q + k)⁻ˢ over k from 0, continued to any s that is not far below 0."""

    def add_term(i: Node, state: list[Node]) -> list[Node]:
        base, total = state
        more = (i < _DIRECT_TERMS) | (base < _DIRECT_TERMS)
        return [more, base + 1.0, total + power(base, -s)]

    base, total = while_loop(needed, add_term, [q, 0.0])
    series, shrink = as_node(0.0), 1.0 / (base * base)
    for k, coefficient in reversed(list(enumerate(EULER_MACLAURIN))):
        series = fma(series, (s + (2 * k + 1)) * (s + (2 * k + 2)) * shrink, coefficient)
    scale = power(base, 1.0 - s)
    tail = scale * (1.0 / (s - 1.0) + 0.5 / base + s * shrink * series)
    return where(scale.eq(0.0), total, total + tail)


@routine(
    lambda s, q: special().zeta(s, q),
    lambda _, s, q: slope_of_positive(lambda s: hurwitz_zeta(s, q), s, at_most(s - 1.0, 1.0)),
    lambda _, s, q: -s * hurwitz_zeta(s + 1.0, q),
)
def hurwitz_zeta(s: Node, q: Node) -> Node:
    defined = (s > 1.0) & (q > _LEAST_OFFSET)
    value = where(defined, zeta_sum(defined, s, q), math.nan)
    return where(s.eq(1.0) | ((s > 1.0) & (q <= 0.0) & is_whole(q)), math.inf, value)
