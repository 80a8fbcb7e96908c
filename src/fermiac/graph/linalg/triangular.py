"""Solving against a triangular matrix, of which the other triangle is never read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import arange, empty, reduce, reshape, row, transpose
from fermiac.graph.linalg.tiles import (
    Band,
    bands,
    flipped,
    reciprocal,
    remainders,
    stored,
    substituted,
)
from fermiac.graph.nodes import FLOAT, Node, Op, cast, define, make, view
from fermiac.graph.products import entries, matmul

if TYPE_CHECKING:
    from fermiac.graph.gradient import Pullback


def diagonal(x: Node) -> Node:
    return view(x, x.shape[:1], (x.shape[1] + 1,))


def below_diagonal(n: int) -> Node:
    """The row less the column, for each entry of a square matrix."""
    return reshape(arange(n), (n, 1)) - arange(n)


def solve_triangular(t: Node, b: Node, lower: bool = True, unit: bool = False) -> Node:
    """`x` in `t @ x = b`, a vector or matrix. With `unit`, the diagonal is taken to be ones."""
    n = b.shape[0] if b.shape else -1
    if t.shape != (n, n) or b.ndim > 2:
        raise ValueError(f"shapes {t.shape} and {b.shape} are incompatible in a solve")
    columns = reshape(cast(b, FLOAT), (n, (*b.shape, 1)[1]))
    x = make("solve_triangular", (cast(t, FLOAT), columns), (lower, unit), columns.shape, FLOAT)
    return reshape(x, b.shape)


def substitute(t: NDArray[Any], b: NDArray[Any], lower: bool, unit: bool = False) -> NDArray[Any]:
    """The same in NumPy, for stacks of matrices."""
    x = np.empty((max(len(t), len(b)), *b.shape[1:]))
    t, b, ordered = (t, b, x) if lower else (t[:, ::-1, ::-1], b[:, ::-1], x[:, ::-1])
    for i in range(b.shape[1]):
        pivot = 1.0 if unit else np.where(t[:, i, i] == 0, np.nan, t[:, i, i])[:, None]
        ordered[:, i] = (b[:, i] - (t[:, i, None, :i] @ ordered[:, :i])[:, 0]) / pivot
    return x


def _expand(step: Node, t: Node, b: Node) -> Node:
    (n, m), (lower, unit) = b.shape, step.attrs
    weights = entries(t) if lower else flipped(entries(t), n, n)
    given = entries(b) if lower else flipped(entries(b), n)
    scales = reciprocal(diagonal(t))
    scale = None if unit else lambda i: row(scales, i if lower else n - 1 - i)

    def tile(rows: Band, columns: Band, x: Node) -> Node:
        found = entries(x) if lower else flipped(entries(x), n)
        sums = remainders(given, weights, found, rows, columns, rows.start)
        corner = (rows.start if lower else n - 1 - rows.start) * m + columns.start
        return stored(x, substituted(sums, weights, rows, scale), corner, m if lower else -m, 1)

    return bands(n, lambda rows, x: bands(m, lambda c, x: tile(rows, c, x), x), empty((n, m)))


def unless_unused(cotangent: Node, x: Node) -> Node:
    """`x`, or zeros if the cotangent is all zero, as when a solve that failed is passed over."""
    return where(reduce("sum", cotangent.ne(0.0)) > 0, x, 0.0)


def _pull(back: Pullback, node: Node, cotangent: Node) -> None:
    (t, b), (lower, unit) = node.args, node.attrs
    pulled = unless_unused(cotangent, solve_triangular(transpose(t), cotangent, not lower, unit))
    back.add(b, pulled)
    if back.wants(t):
        depth = below_diagonal(t.shape[0])
        read = (depth if lower else -depth) >= int(unit)
        back.add(t, where(read, matmul(-pulled, transpose(back.finite(node))), 0.0))


define(Op("solve_triangular", lambda step, t, b: substitute(t, b, *step.attrs), _pull, _expand))
