"""Solves, inverses and determinants of any square matrix, by LU with partial pivoting.

The factorisation itself is never differentiated: each result passes through an operation that
changes nothing and knows the derivative in the matrix. Cheaper ways are taken for a constant, a
Cholesky factor and a matrix of one or two rows.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import (
    arange,
    concatenate,
    gather,
    reduce,
    reshape,
    scatter,
    stack,
    transpose,
    update,
    zeros,
)
from fermiac.graph.control import scan, when
from fermiac.graph.linalg.tiles import (
    Band,
    Index,
    bands,
    loop,
    reciprocal,
    remainders,
    stored,
    substituted,
)
from fermiac.graph.linalg.triangular import (
    below_diagonal,
    diagonal,
    solve_triangular,
    unless_unused,
)
from fermiac.graph.maths.exponential import exp, log
from fermiac.graph.nodes import (
    FLOAT,
    INT,
    Node,
    Op,
    cast,
    const,
    define,
    known,
    make,
    view,
)
from fermiac.graph.products import entries, matmul

if TYPE_CHECKING:
    from fermiac.graph.gradient import Pullback


def _lu(a: Node) -> Node:
    """Both triangles in one, with a further column that says where each row came from."""
    return make("lu", (a,), (), (a.shape[0], a.shape[0] + 1), FLOAT)


def _parts(lu: Node) -> tuple[Node, Node]:
    n = lu.shape[0]
    return view(lu, (n, n), (n + 1, 1)), cast(view(lu, (n, 1), (n + 1, 1), n), INT)


def _lu_value(step: Node, a: NDArray[Any]) -> NDArray[Any]:
    n, lanes = a.shape[1], np.arange(len(a))
    work = np.concatenate([a, np.broadcast_to(np.arange(n)[:, None], (len(a), n, 1))], 2)
    for j in range(n):
        best = j + np.abs(work[:, j:, j]).argmax(1)
        work[lanes, best], work[:, j] = work[:, j].copy(), work[lanes, best]
        work[:, j + 1 :, j] /= np.where(work[:, j, j] == 0, np.inf, work[:, j, j])[:, None]
        work[:, j + 1 :, j + 1 : n] -= work[:, j + 1 :, j, None] * work[:, j, None, j + 1 : n]
    return work


def _pivoted(work: Node, j: Index) -> Node:
    """With the row that has the largest entry in column `j`, from there down, moved to row `j`."""
    (n, width), read = work.shape, entries(work)

    def compare(i: Node, state: list[Node]) -> list[Node]:
        size = abs(read(j + 1 + i, j))
        return [where(size > state[0], size, state[0]), where(size > state[0], j + 1 + i, state[1])]

    def swap(state: list[Node]) -> list[Node]:
        def entry(k: Index, x: Node) -> Node:
            here, there = j * width + k, best * width + k
            a, b = view(x, (), (), here), view(x, (), (), there)
            return update(update(x, a, (), there), b, (), here)

        return [loop(width, entry, state[0])]

    best = scan(n - 1 - j, compare, [abs(read(j, j)), j])[1]
    return when(best.ne(j), swap, [work])[0]


def _expand_lu(step: Node, a: Node) -> Node:
    """Crout's order: a band of columns is brought up to date and factored, then its rows."""
    n, width = step.shape

    def eliminate(j: Index, end: Index, work: Node) -> Node:
        work = _pivoted(work, j)
        pivot = entries(work)(j, j)
        scale = where(pivot.eq(0.0), 0.0, 1.0 / pivot)

        def one_row(i: Index, work: Node) -> Node:
            factor = entries(work)(i, j) * scale

            def one_entry(k: Index, x: Node) -> Node:
                return update(x, entries(x)(i, k) - factor * entries(x)(j, k), (), i * width + k)

            work = update(work, factor, (), i * width + j)
            return loop(end - j, lambda k, x: one_entry(j + 1 + k, x), work)

        return loop(n - 1 - j, lambda i, work: one_row(j + 1 + i, work), work)

    def factored(panel: Band, work: Node) -> Node:
        def tile(rows: Band, columns: Band, work: Node) -> Node:
            read = entries(work)
            sums = remainders(read, read, read, rows, columns, panel.start)
            sums = substituted(sums, read, panel, None) if rows is panel else sums
            return stored(work, sums, rows.start * width + columns.start, width, 1)

        start, end = panel.start, panel.indices[-1]
        work = bands(n, lambda rows, work: tile(rows, panel, work), work, panel.number)
        work = loop(len(panel.indices), lambda j, work: eliminate(start + j, end, work), work)
        return bands(n, lambda columns, work: tile(panel, columns, work), work, panel.number + 1)

    origins = reshape(cast(arange(n), FLOAT), (n, 1))
    return bands(n, factored, concatenate([a, origins], 1))


def _factor_side(a: Node) -> bool | None:
    """True for a Cholesky factor, False for its transpose, and otherwise None."""
    if a.op == "view" and a.args[0].op == "cholesky" and a.shape == a.args[0].shape:
        return False if a.attrs[0] == (1, a.shape[0]) else None
    return True if a.op == "cholesky" else None


def _small_determinant(a: Node) -> Node:
    read = entries(a)
    return read(0, 0) if a.size == 1 else read(0, 0) * read(1, 1) - read(0, 1) * read(1, 0)


def _identity(n: int) -> Node:
    return cast(below_diagonal(n).eq(0), FLOAT)


def is_singular(a: Node) -> Node:
    """Whether a pivot is exactly zero, which is when LAPACK refuses."""
    if _factor_side(a) is not None:
        return const(False)
    return slogdet(a)[0].eq(0.0)


def solve(a: Node, b: Node, turned: bool = False) -> Node:
    """`x` in `a @ x = b`, a vector or matrix; if `turned`, in `a.T @ x = b`."""
    a, n = cast(a, FLOAT), a.shape[0]
    if b.shape[:1] != (n,):
        raise ValueError(f"shapes {a.shape} and {b.shape} are incompatible in a solve")
    matrix = transpose(a) if turned else a
    if (lower := _factor_side(matrix)) is not None:
        return solve_triangular(matrix, b, lower)
    if n <= 2 or known(a) is not None:
        return matmul(inverse(matrix), b)
    columns, lu = reshape(cast(b, FLOAT), (n, b.size // n)), _lu(a)
    x = _solved(lu, columns, turned)
    return reshape(make("solution", (x, a, lu, columns), (turned,), x.shape, FLOAT), b.shape)


def _solved(lu: Node, b: Node, turned: bool) -> Node:
    (triangles, origins), m = _parts(lu), b.shape[1]
    positions = origins * m + arange(m)
    if not turned:
        return _substituted(triangles, gather(b, positions))
    t = transpose(triangles)
    x = solve_triangular(t, solve_triangular(t, b), lower=False, unit=True)
    return scatter(zeros(b.shape), positions, x)


def _substituted(triangles: Node, b: Node) -> Node:
    return solve_triangular(triangles, solve_triangular(triangles, b, unit=True), lower=False)


def _inverse_from(lu: Node) -> Node:
    triangles, origins = _parts(lu)
    return _substituted(triangles, origins.eq(arange(lu.shape[0])))


def inverse(a: Node) -> Node:
    a, n = cast(a, FLOAT), a.shape[0]
    if (value := known(a)) is not None:
        return const(np.linalg.inv(value) if np.linalg.slogdet(value)[0] else value * math.nan)
    if n <= 2:
        read = entries(a)
        cofactors = [1.0] if n == 1 else [read(1, 1), -read(0, 1), -read(1, 0), read(0, 0)]
        return reshape(stack(cofactors), (n, n)) * reciprocal(_small_determinant(a))
    lower = _factor_side(a)
    x = _inverse_from(_lu(a)) if lower is None else solve_triangular(a, _identity(n), lower)
    return make("inverse", (x, a), (), a.shape, FLOAT)


def inverted(x: Node) -> Node | None:
    """The matrix that `x` was computed as the inverse of, so that a product can become a solve."""
    return x.args[1] if x.op == "inverse" else None


def slogdet(a: Node) -> tuple[Node, Node]:
    """The sign of the determinant, and the logarithm of its size."""
    a, n = cast(a, FLOAT), a.shape[0]
    if (value := known(a)) is not None:
        sign, size = np.linalg.slogdet(value)
        return const(sign), const(size)
    if _factor_side(a) is not None:
        return const(1.0), reduce("sum", log(diagonal(a)))
    if n <= 2:
        det = _small_determinant(a)
        return where(det < 0.0, -1.0, cast(det.ne(0.0), FLOAT)), log(abs(det))
    lu = _lu(a)
    origins, pivots = _parts(lu)[1], diagonal(lu)
    exchanges = (origins < reshape(origins, (n,))) & (below_diagonal(n) > 0)
    odd = (reduce("sum", exchanges) + reduce("sum", pivots < 0.0)) & 1
    sign = where(reduce("sum", pivots.eq(0.0)) > 0, 0.0, where(odd, -1.0, 1.0))
    return sign, make("log_determinant", (reduce("sum", log(abs(pivots))), a, lu), (), (), FLOAT)


def determinant(a: Node) -> Node:
    if a.shape[0] <= 2:
        return _small_determinant(cast(a, FLOAT))
    sign, size = slogdet(a)
    return sign * exp(size)


def _pull_solution(back: Pullback, node: Node, cotangent: Node) -> None:
    (_, a, lu, b), [turned] = node.args, node.attrs
    pulled = unless_unused(cotangent, _solved(lu, cotangent, not turned))
    back.add(b, pulled)
    left, right = (back.finite(node), -pulled) if turned else (-pulled, back.finite(node))
    back.add(a, matmul(left, transpose(right)))


def _pull_inverse(back: Pullback, node: Node, cotangent: Node) -> None:
    turned = transpose(back.finite(node))
    back.add(node.args[1], -matmul(matmul(turned, cotangent), turned))


def _pull_log_determinant(back: Pullback, node: Node, cotangent: Node) -> None:
    _, a, lu = node.args
    back.add(a, unless_unused(cotangent, cotangent * transpose(_inverse_from(lu))))


def _first(step: Node, x: Any, *others: Any) -> Any:
    return x


define(
    Op("lu", _lu_value, expand=_expand_lu),
    Op("solution", _first, _pull_solution, _first),
    Op("inverse", _first, _pull_inverse, _first),
    Op("log_determinant", _first, _pull_log_determinant, _first),
)
