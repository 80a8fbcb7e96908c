"""The singular value decomposition, by one-sided Jacobi rotations (Hestenes 1958).

The matrix is never squared, so small singular values keep their digits.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import isfinite, sqrt, where
from fermiac.graph.arrays import (
    arange,
    concatenate,
    gather,
    reduce,
    reshape,
    row,
    transpose,
    with_row,
)
from fermiac.graph.control import scan, while_loop
from fermiac.graph.linalg.eigen import rotation
from fermiac.graph.linalg.triangular import below_diagonal
from fermiac.graph.nodes import FLOAT, Node, Op, cast, const, define, make, view
from fermiac.graph.ordering import argsort
from fermiac.graph.products import matmul

if TYPE_CHECKING:
    from fermiac.graph.gradient import Pullback

_MOST_SWEEPS = 40  # convergence is quadratic, and takes about ten
_LAST_SWEEP = 1e-10  # once no cosine between columns is larger, a sweep leaves only rounding


def svd(a: Node) -> tuple[Node, Node, Node]:
    """U, descending s and V, with a = U diag(s) Vᵀ, for a matrix that is not wide.

    A pair of vectors has either sign. Where a value is exactly 0, so may be its column of U.
    """
    m, n = a.shape
    return _parts(make("svd", (cast(a, FLOAT),), (), (m + n + 1, n), FLOAT))


def _parts(stacked: Node) -> tuple[Node, Node, Node]:
    n = stacked.shape[1]
    m = stacked.shape[0] - n - 1
    return view(stacked, (m, n), (n, 1)), row(stacked, m + n), view(stacked, (n, n), (n, 1), m * n)


def _value(step: Node, a: NDArray[Any]) -> NDArray[Any]:
    finite = np.isfinite(a).all((1, 2), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0.0), full_matrices=False)
    return np.where(finite, np.concatenate([u, vh.swapaxes(1, 2), s[:, None]], 1), np.nan)


def _expand(step: Node, a: Node) -> Node:
    """Each row of `work` is a column of the matrix, and then the same column of V so far."""
    (m, n), largest = a.shape, reduce("max", abs(a))
    scale = where(largest > 0.0, largest, 1.0)

    def rotated(p: Node, q: Node, state: list[Node]) -> list[Node]:
        work, unsettled = state
        first, second = row(work, p), row(work, q)
        x, y = view(first, (m,), (1,)), view(second, (m,), (1,))
        xx, yy, xy = (reduce("sum", terms) for terms in (x * x, y * y, x * y))
        cosine, sine = rotation(xx, yy, xy)
        work = with_row(work, p, cosine * first - sine * second)
        work = with_row(work, q, sine * first + cosine * second)
        return [work, unsettled | (abs(xy) > _LAST_SWEEP * sqrt(xx) * sqrt(yy))]

    def sweep(i: Node, state: list[Node]) -> list[Node]:
        work, unsettled = scan(
            n, lambda q, x: scan(q, lambda p, y: rotated(p, q, y), x), [state[0], const(False)]
        )
        return [unsettled & (i < _MOST_SWEEPS), work]

    start = concatenate([transpose(a) / scale, cast(below_diagonal(n).eq(0), FLOAT)], 1)
    [work] = while_loop(True, sweep, [start])
    columns, v = view(work, (m, n), (1, m + n)), view(work, (n, n), (1, m + n), m)
    s = reshape(sqrt(reduce("sum", columns * columns, [0])), (1, n))
    stacked = concatenate([columns / where(s > 0.0, s, 1.0), v, s * scale])
    ordered = gather(stacked, reshape(arange(m + n + 1) * n, (m + n + 1, 1)) + argsort(-s))
    return where(isfinite(largest), ordered, math.nan)


def _pull(back: Pullback, node: Node, cotangent: Node) -> None:
    """Townsend 2016, "Differentiating the singular value decomposition"."""
    (u, s, v), (du, ds, dv) = _parts(back.finite(node)), _parts(cotangent)
    n = s.size
    left, right = matmul(transpose(u), du), matmul(transpose(v), dv)
    down = reshape(s, (n, 1))
    mixed = (left - transpose(left)) * s + down * (right - transpose(right))
    # Equal or zero values do no harm if the vectors are not used.
    coupling = where(mixed.eq(0.0), 0.0, mixed / ((s - down) * (s + down)))
    inside = matmul(u, where(below_diagonal(n).eq(0), ds, coupling))
    if u.shape[0] > n:
        outside = du - matmul(u, left)
        inside = inside + where(outside.eq(0.0), 0.0, outside / s)
    back.add(node.args[0], matmul(inside, transpose(v)))


define(Op("svd", _value, _pull, _expand))
