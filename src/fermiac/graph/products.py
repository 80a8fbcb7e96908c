"""The matrix product. With a replica in each lane it is small, so it is blocked for registers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from fermiac.graph.arrays import empty, reduce, reshape, transpose, update, zeros
from fermiac.graph.control import scan
from fermiac.graph.nodes import (
    INT,
    Node,
    Op,
    c_strides,
    cast,
    common_dtype,
    define,
    known,
    make,
    view,
)

if TYPE_CHECKING:
    from fermiac.graph.gradient import Pullback

_SUMS_IN_FLIGHT = 8  # enough independent sums to hide the latency of a fused multiply-add
_CACHED_TERMS = 1024  # long sums go a chunk at a time, so that the blocks share one read of memory


def matmul(a: Node, b: Node) -> Node:
    """`a @ b` for vectors and matrices."""
    if not (0 < a.ndim <= 2 and 0 < b.ndim <= 2 and a.shape[-1] == b.shape[0]):
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    shape, inner = a.shape[:-1] + b.shape[1:], b.shape[0]
    rows, columns = (*a.shape[:-1], 1)[0], (*b.shape[1:], 1)[0]
    if rows == columns == 1:
        return reshape(reduce("sum", reshape(a, (inner,)) * reshape(b, (inner,))), shape)
    dtype = common_dtype([a.dtype, b.dtype, INT])
    a, b = reshape(cast(a, dtype), (rows, inner)), reshape(cast(b, dtype), (inner, columns))
    if _has_gaps(a, b) or _has_gaps(b, a):  # term by term, so that a zero cotangent cancels them
        return reshape(reduce("sum", reshape(a, (rows, inner, 1)) * b, [1]), shape)
    product = a * b if inner == 1 else make("matmul", (a, b), (), (rows, columns), dtype)
    return reshape(product, shape)


def _has_gaps(x: Node, other: Node) -> bool:
    """Whether x is data with an infinity or NaN, and the other factor isn't data."""
    value = known(x.args[0] if x.op == "view" else x)
    return value is not None and other.op != "const" and not np.isfinite(value).all()


def entries(x: Node) -> Callable[[Node | int, Node | int], Node]:
    """A reader of a matrix's entries, at indices known to be in range."""
    base, offset = x.args if x.op == "view" else (x, 0)
    down, across = x.attrs[0] if x.op == "view" else c_strides(x.shape)
    return lambda i, j: view(base, (), (), offset + i * down + j * across)


def _blocks(n: int, most: int, body: Callable[[Node, Node | int, int], Node], c: Node) -> Node:
    """`c = body(c, first, size)` for blocks that cover range(n), as evenly as they can."""
    size = -(-n // -(-n // most))
    if n > size:
        [c] = scan(n // size, lambda i, state: [body(state[0], i * size, size)], [c])
    rest = n % size if n > size else n
    return body(c, n - rest, rest) if rest else c


def _expand(step: Node, a: Node, b: Node) -> Node:
    (rows, inner), columns = a.shape, b.shape[1]
    left, right = entries(a), entries(b)
    wide = min(columns, _SUMS_IN_FLIGHT // min(rows, 4))
    chunked = inner > 2 * _CACHED_TERMS

    def chunk(c: Node, first: Node | int, terms: int) -> Node:
        def block(c: Node, i: Node | int, height: int, j: Node | int, width: int) -> Node:
            places = [(i + di, j + dj) for di in range(height) for dj in range(width)]

            def accumulate(k: Node, sums: list[Node]) -> list[Node]:
                products = [left(i, first + k) * right(first + k, j) for i, j in places]
                return [total + product for total, product in zip(sums, products, strict=True)]

            sums = scan(terms, accumulate, [cast(0, step.dtype)] * len(places))
            for total, (i, j) in zip(sums, places, strict=True):
                c = update(c, total, (), i * columns + j, add=chunked)
            return c

        def band(c: Node, i: Node | int, height: int) -> Node:
            return _blocks(columns, wide, lambda c, j, width: block(c, i, height, j, width), c)

        return _blocks(rows, _SUMS_IN_FLIGHT // wide, band, c)

    if chunked:
        return _blocks(inner, _CACHED_TERMS, chunk, zeros(step.shape, step.dtype))
    return chunk(empty(step.shape, step.dtype), 0, inner)


def is_long(a: Node, b: Node) -> bool:
    """Whether one axis of a product is much longer than the others, as the rows of data are."""
    _, middle, longest = sorted((*a.shape, b.shape[1]))
    return longest > 2 * max(middle, _SUMS_IN_FLIGHT * 2)


def product_by_rows(a: Node, b: Node) -> Node:
    """`a @ b` as a sum of terms whose leading axis is the longest one.

    Then `X @ beta`, the likelihood of its rows and `X.T @ slopes` can be one pass over X.
    """
    (rows, inner), columns = a.shape, b.shape[1]
    if columns > max(rows, inner):
        return transpose(product_by_rows(transpose(b), transpose(a)))
    if rows >= inner:
        return reduce("sum", reshape(a, (rows, inner, 1)) * b, [1])
    return reduce(
        "sum", reshape(transpose(a), (inner, rows, 1)) * reshape(b, (inner, 1, columns)), [0]
    )


def _pull(back: Pullback, node: Node, cotangent: Node) -> None:
    a, b = node.args
    if back.wants(a):
        back.add(a, matmul(cotangent, transpose(back.finite(b))))
    if back.wants(b):
        back.add(b, matmul(transpose(back.finite(a)), cotangent))


define(Op("matmul", lambda _, a, b: a @ b, _pull, _expand))
