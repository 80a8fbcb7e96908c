"""The complete elliptic integrals, by Gauss's arithmetic-geometric mean (DLMF 19.8)."""

import math

from fermiac.graph.arithmetic import fma, sqrt, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.routines import composite, inside_domain, routine, special
from fermiac.graph.nodes import Node


def _by_means(m: Node, p: Node) -> tuple[Node, Node]:
    """K and (K - E) / m, where p is 1 - m. Nothing cancels at m = 0."""

    def step(_: Node, state: list[Node]) -> list[Node]:
        arithmetic, geometric, weight, total = state
        mean, gap = 0.5 * (arithmetic + geometric), 0.5 * (arithmetic - geometric)
        total = fma(weight, gap * (gap / m), total)
        return [abs(gap) > 1e-8 * mean, mean, sqrt(arithmetic * geometric), 2.0 * weight, total]

    start = (p > 0.0) & (p < math.inf) & m.ne(0.0)
    mean, _, _, total = while_loop(start, step, [1.0, sqrt(p), 1.0, 0.5])
    k = where(p.eq(0.0), math.inf, where(p >= 0.0, 0.5 * math.pi / mean, math.nan))
    k = where(p.eq(math.inf), 0.0, k)
    return k, k * total


@routine(lambda p: special().elliprd(0.0, p, 1.0) / 3, None)
def _legendre_d(p: Node) -> Node:
    return _by_means(1.0 - p, p)[1]


@routine(None, lambda k, p: where(p.eq(0.0), 0.0, (_legendre_d(p) - k) / (2.0 * p)))
def ellipkm1(p: Node) -> Node:
    return _by_means(1.0 - p, p)[0]


@composite
def ellipk(m: Node) -> Node:
    return ellipkm1(1.0 - m)


@routine(None, lambda _, m: inside_domain(-0.5 * _legendre_d(1.0 - m)))
def ellipe(m: Node) -> Node:
    k, d = _by_means(m, 1.0 - m)
    return where(m.eq(1.0), 1.0, where(m.eq(-math.inf), math.inf, fma(-m, d, k)))
