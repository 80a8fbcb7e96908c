"""The Cholesky factor `L` of `A = L @ L.T`, in n³/6 multiplications, and its gradient in n³/3.

Since dA = dL L' + L dL', the gradient in a symmetric `A` is half the symmetric `W` for which
`W @ L` and the cotangent of `L` have one lower triangle. That gives `W` from its last entry back.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import isfinite, sqrt, where
from fermiac.graph.arrays import empty, row, update
from fermiac.graph.linalg.tiles import (
    Band,
    Index,
    Tile,
    band,
    band_width,
    bands,
    flipped,
    less,
    loop,
    remainders,
    stored,
    substituted,
    transposed,
)
from fermiac.graph.linalg.triangular import below_diagonal, diagonal, substitute
from fermiac.graph.nodes import FLOAT, Node, Op, cast, const, define, make, view
from fermiac.graph.products import entries

if TYPE_CHECKING:
    from fermiac.graph.gradient import Pullback


def cholesky(a: Node) -> Node:
    """The lower factor, from the lower triangle. If there is none, its last entry is NaN."""
    return make("cholesky", (cast(a, FLOAT),), (), a.shape, FLOAT)


def _value(step: Node, a: NDArray[Any]) -> NDArray[Any]:
    try:
        return np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        if len(a) == 1:
            return np.tril(np.full(a.shape, np.nan))
        return np.concatenate([_value(step, one[None]) for one in a])


def _expand(step: Node, a: Node) -> Node:
    """The work array has one more row, for the reciprocals of the diagonal."""
    n, given, zero = a.shape[0], entries(a), const(0.0)

    def beside(rows: Band, columns: Band, work: Node) -> Node:
        found = entries(work)
        sums = remainders(transposed(given), found, transposed(found), columns, rows, columns.start)
        tile = substituted(sums, found, columns, lambda j: found(n, j))
        work = stored(work, tile, rows.start * n + columns.start, 1, n)
        return stored(work, dict.fromkeys(tile, zero), columns.start * n + rows.start, n, 1)

    def factored(rows: Band, work: Node) -> Node:
        work = loop(rows.number, lambda j, work: beside(rows, band(j, band_width(n)), work), work)
        found = entries(work)
        tile = remainders(given, found, transposed(found), rows, rows, rows.start, lower=True)
        for b, j in enumerate(rows.indices):
            for a in range(b, len(rows.indices)):
                rest = less(tile[a, b], (tile[a, k] * tile[b, k] for k in range(b)))
                if a == b:
                    tile[b, b] = sqrt(where(rest > 0.0, rest, math.nan))
                    scale = 1.0 / tile[b, b]
                    work = update(work, scale, (), n * n + j)
                else:
                    tile[a, b], tile[b, a] = rest * scale, zero
        return stored(work, tile, rows.start * (n + 1), n, 1)

    return view(bands(n, factored, empty((n + 1, n))), (n, n), (n, 1))


def _pullback_value(_: Node, factor: NDArray[Any], cotangent: NDArray[Any]) -> NDArray[Any]:
    upper = factor.mT
    half = np.tril(upper @ np.tril(cotangent))
    return substitute(upper, substitute(upper, half + np.tril(half, -1).mT, False).mT, False)


def _expand_pullback(step: Node, factor: Node, cotangent: Node) -> Node:
    """Counted from the last entry, this is a forward substitution with a symmetric solution."""
    n = factor.shape[0]
    weights, given = (transposed(flipped(entries(x), n, n)) for x in (factor, cotangent))
    scales = 1.0 / diagonal(factor)

    def scale(i: Index) -> Node:
        return row(scales, n - 1 - i)

    def sums(rows: Band, columns: Band, w: Node) -> Tile:
        found = transposed(flipped(entries(w), n, n))
        return remainders(given, weights, found, rows, columns, rows.start, rows is columns)

    def beside(rows: Band, columns: Band, w: Node) -> Node:
        tile = substituted(sums(rows, columns, w), weights, rows, scale)
        w = stored(w, tile, n * n - 1 - (rows.start * n + columns.start), -n, -1)
        return stored(w, tile, n * n - 1 - (columns.start * n + rows.start), -1, -n)

    def solved(rows: Band, w: Node) -> Node:
        w = loop(rows.number, lambda j, w: beside(rows, band(j, band_width(n)), w), w)
        tile = sums(rows, rows, w)
        for a, i in enumerate(rows.indices):
            along, factor = [weights(i, k) for k in rows.indices[:a]], scale(i)
            for b in range(a + 1):
                terms = (weight * tile[k, b] for k, weight in enumerate(along))
                tile[a, b] = tile[b, a] = less(tile[a, b], terms) * factor
        return stored(w, tile, n * n - 1 - rows.start * (n + 1), -n, -1)

    return bands(n, solved, empty((n, n)))


def _pull(back: Pullback, node: Node, cotangent: Node) -> None:
    n = node.shape[0]
    w = make("cholesky_pullback", (node, cotangent), (), node.shape, FLOAT)
    depth, exists = below_diagonal(n), isfinite(entries(node)(n - 1, n - 1))
    back.add(node.args[0], where(exists & (depth >= 0), w * where(depth > 0, 1.0, 0.5), 0.0))


define(
    Op("cholesky", _value, _pull, _expand),
    Op("cholesky_pullback", _pullback_value, expand=_expand_pullback),
)
