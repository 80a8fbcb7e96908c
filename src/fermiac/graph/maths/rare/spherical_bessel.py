"""The spherical Bessel function of the first kind, for whole orders from 0.

Its recurrence (DLMF 10.51.1) is stable upwards while the order is below x. The rest of the way is a
product of ratios, which are found downwards from a higher order (Gautschi, SIAM Review 9, 1967).
"""

import math

from fermiac.graph.arithmetic import fma, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.powers import cbrt
from fermiac.graph.maths.routines import (
    MOST_TERMS,
    at_least,
    floor,
    is_odd,
    rarely,
    routine,
    special,
)
from fermiac.graph.maths.trigonometric import cos, sin
from fermiac.graph.nodes import Node


def spherical_jn_slope(n: Node, x: Node) -> Node:
    below, above = spherical_jn(at_least(n - 1.0, 0.0), x), spherical_jn(n + 1.0, x)
    return (n * below - (n + 1.0) * above) / (2.0 * n + 1.0)


@routine(lambda n, x: special().spherical_jn(n, x), None, lambda _, n, x: spherical_jn_slope(n, x))
def spherical_jn(n: Node, x: Node) -> Node:
    size = abs(x)
    turn, reciprocal = where(size < n, floor(size), n), 1.0 / size

    def up(i: Node, state: list[Node]) -> list[Node]:
        k, before, j = state
        more = (k + 1.0 < turn) & (i < MOST_TERMS)
        return [more, k + 1.0, j, fma(fma(k, 2.0, 1.0) * reciprocal, j, -before)]

    def down(i: Node, state: list[Node]) -> list[Node]:
        k, ratio, product = state
        ratio = size / fma(-size, ratio, fma(k, 2.0, 1.0))
        more = (k - 1.0 > turn) & (i < MOST_TERMS)
        return [more, k - 1.0, ratio, where(k <= n, product * ratio, product)]

    def rest() -> Node:
        return while_loop(turn < n, down, [n + floor(fma(cbrt(n), 7.5, 4.0)), 0.0, 1.0])[2]

    first = where(size.eq(0.0), 1.0, sin(size) / size)
    value = while_loop(turn > 0.0, up, [0.0, cos(size) * reciprocal, first])[2]
    value = where(size.eq(math.inf), 0.0, value * rarely(turn < n, rest, 1.0))
    return where((x < 0.0) & is_odd(n), -value, value)
