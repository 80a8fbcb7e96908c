"""Makes an infinite range, or one with break points, into finite ones."""

from __future__ import annotations

import numpy as np

from fermiac.graph.control import map_rows
from fermiac.graph.nodes import FLOAT, Node, known
from fermiac.graph.program import ancestors
from fermiac.tracing.callback import Callback
from fermiac.tracing.scipy.functions import Function, composed
from fermiac.tracing.scipy.quadrature.adaptive import Scheme
from fermiac.tracing.scipy.quadrature.integral import Result, integral
from fermiac.tracing.scipy.quadrature.kronrod import GK15
from fermiac.tracing.tracer import Array, Tracer, as_tracer, node_of

_MOVES = ("view", "gather", "update", "concatenate", "where", "negative")


def is_infinite(limit: Array) -> Array:
    """Plainly False unless it may be an infinity in the code or data. One by overflow gives NaN."""
    sources = map(known, ancestors([node_of(limit)], lambda node: node.op not in _MOVES))
    may_be = any(x is not None and np.isinf(x).any() for x in sources)
    return np.isinf(limit) if may_be else as_tracer(False)


def _is_never(condition: Array) -> bool:
    value = known(node_of(condition))
    return value is not None and not value


def over_range(
    scheme: Scheme, integrand: Callback, a: Array, b: Array, points: Array, *tolerances: Array
) -> Result:
    """An infinite range is folded if it has two sides, and mapped by x = bound ± (1 - t) / t."""
    open_a, open_b = is_infinite(a), is_infinite(b)
    is_open, is_folded = open_a | open_b, open_a & open_b
    if not _is_never(is_open):
        bound = np.where(open_a, np.where(open_b, 0.0, b), a)
        direction = np.sign(np.where(open_a, a, b))

        def mapped(f: Function, t: Array) -> Array:
            x = np.where(is_open, bound + direction * (1 - t) / t, t)
            value = f(x) if _is_never(is_folded) else f(x) + np.where(is_folded, f(-x), 0.0)
            return np.where(is_open, value / t / t, value)

        if points is not None:
            points = np.where(is_open, 1 / (1 + abs(points - bound)), points)
        integrand = composed(integrand, mapped)
        scheme = scheme._replace(rule=GK15) if _is_never(~is_open) else scheme
        a, b = np.where(is_open, 1.0 * (a >= b), a), np.where(is_open, 1.0 * (a <= b), b)
    if points is None:
        return integral(scheme, integrand, a, b, *tolerances)
    return _by_panels(scheme, integrand, a, b, points, *tolerances)


def _by_panels(
    scheme: Scheme,
    integrand: Callback,
    a: Array,
    b: Array,
    points: Array,
    epsabs: Array,
    epsrel: Array,
) -> Result:
    low, high = np.where(a < b, a, b), np.where(a < b, b, a)
    edges = np.concatenate([[low], np.clip(np.sort(points), low, high), [high]]).astype(FLOAT)

    def panel(left: Node, right: Node) -> list[Node]:
        found = integral(scheme, integrand, left, right, epsabs / (len(edges) - 1), epsrel)
        return list(map(node_of, found))

    panels = Result(*map(Tracer, map_rows(panel, node_of(edges[:-1]), node_of(edges[1:]))))
    value = np.where(a < b, 1.0, -1.0) * panels.value.sum(axis=0)
    failed, diverges = panels.has_failed.any(), panels.diverges.any()
    return Result(value, panels.error.sum(), failed, panels.rows.sum(), diverges)
