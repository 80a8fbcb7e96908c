"""Eigenvalues and eigenvectors of a symmetric matrix, by Jacobi's rotations.

Every lane rotates the same pairs in the same order, which QR iterations would not.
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
    update,
)
from fermiac.graph.control import while_loop
from fermiac.graph.linalg.tiles import Index, loop
from fermiac.graph.linalg.triangular import below_diagonal
from fermiac.graph.nodes import FLOAT, Node, Op, cast, define, make, view
from fermiac.graph.ordering import argsort
from fermiac.graph.products import entries, matmul

if TYPE_CHECKING:
    from fermiac.graph.gradient import Pullback

_MOST_SWEEPS = 40  # convergence is quadratic, and takes about ten


def eigh(a: Node) -> tuple[Node, Node]:
    """Ascending eigenvalues, and eigenvectors of either sign, from the lower triangle."""
    n = a.shape[0]
    symmetric = cast(where(below_diagonal(n) >= 0, a, transpose(a)), FLOAT)
    both = make("eigh", (symmetric,), (), (n + 1, n), FLOAT)
    return row(both, n), view(both, (n, n), (n, 1))


def _value(step: Node, a: NDArray[Any]) -> NDArray[Any]:
    finite = np.isfinite(a).all((1, 2), keepdims=True)
    values, vectors = np.linalg.eigh(np.where(finite, a, 0.0))
    return np.where(finite, np.concatenate([vectors, values[:, None]], 1), np.nan)


def rotation(first: Node, second: Node, off: Node) -> tuple[Node, Node]:
    """The cosine and sine of the smaller turn that makes a symmetric 2 by 2 matrix diagonal."""
    gap = 0.5 * (second - first)
    radius = sqrt(gap * gap + off * off)
    tangent = where(radius.eq(0.0), 0.0, off / (gap + where(gap < 0.0, -radius, radius)))
    cosine = 1.0 / sqrt(1.0 + tangent * tangent)
    return cosine, tangent * cosine


def _rotated(work: Node, p: Index, q: Index) -> Node:
    """`work` holds the matrix above the eigenvectors so far; this zeroes its entry (p, q)."""
    n, read = work.shape[1], entries(work)
    cosine, sine = rotation(read(p, p), read(q, q), read(p, q))

    def turn(x: Node, first: Index, second: Index) -> Node:
        a, b = view(x, (), (), first), view(x, (), (), second)
        return update(
            update(x, cosine * a - sine * b, (), first), sine * a + cosine * b, (), second
        )

    work = loop(2 * n, lambda k, x: turn(x, k * n + p, k * n + q), work)
    return loop(n, lambda k, x: turn(x, p * n + k, q * n + k), work)


def _expand(step: Node, a: Node) -> Node:
    n = a.shape[0]
    on_diagonal, largest = below_diagonal(n).eq(0), reduce("max", abs(a))
    scale = where(largest > 0.0, largest, 1.0)

    def sweep(i: Node, state: list[Node]) -> list[Node]:
        work = loop(n, lambda q, x: loop(q, lambda p, x: _rotated(x, p, q), x), state[0])
        off = reduce("max", where(on_diagonal, 0.0, abs(view(work, (n, n), (n, 1)))))
        return [(off > 1e-17) & (i < _MOST_SWEEPS), work]

    [work] = while_loop(True, sweep, [concatenate([a / scale, on_diagonal])])
    values = view(work, (1, n), (0, n + 1)) * scale
    both = concatenate([view(work, (n, n), (n, 1), n * n), values])
    ordered = gather(both, reshape(arange(n + 1) * n, (n + 1, 1)) + argsort(values))
    return where(isfinite(largest), ordered, math.nan)


def _pull(back: Pullback, node: Node, cotangent: Node) -> None:
    n, both = node.shape[1], back.finite(node)
    vectors, values = view(both, (n, n), (n, 1)), row(both, n)
    mixed = matmul(transpose(vectors), view(cotangent, (n, n), (n, 1)))
    # Equal eigenvalues do no harm if the vectors are not used.
    coupling = where(mixed.eq(0.0), 0.0, mixed / (values - reshape(values, (n, 1))))
    inner = where(below_diagonal(n).eq(0), row(cotangent, n), coupling)
    back.add(node.args[0], matmul(matmul(vectors, inner), transpose(vectors)))


define(Op("eigh", _value, _pull, _expand))
