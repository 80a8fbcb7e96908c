"""Arrays that are linear in a few coefficients, and short equivalents of sums over them.

With r = D c, where the columns D hold only data, and D = Q R, the sum of r² equals that of (R c)².
Unlike the normal equations, this loses no more digits than summing the residuals directly. The
columns of a group's effect are zero outside its rows, so they are factored a group at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arrays import reduce, row
from fermiac.graph.nodes import Node, const
from fermiac.graph.products import matmul

_MOST_COLUMNS = 400
_MOST_ENTRIES = 50_000_000
_THIN = 8  # columns
_BAND = 6000  # entries; with more, BLAS wakes threads that then spin beside the sampler

Columns = NDArray[np.float64]


class Term(NamedTuple):
    """`columns @ coefficients`; or with `groups`, the one column times `coefficients[groups]`."""

    columns: Columns
    coefficients: Node
    groups: NDArray[np.intp] | None = None

    def total(self, weights: Columns) -> Node:
        if self.groups is None:
            return matmul(const(weights @ self.columns), self.coefficients)
        sums = np.bincount(self.groups, weights * self.columns[:, 0], self.coefficients.size)
        return matmul(const(sums), self.coefficients)

    def written_out(self) -> Columns:
        if self.groups is None:
            return self.columns
        return np.where(
            self.groups[:, None] == np.arange(self.coefficients.size), self.columns, 0.0
        )

    def is_grouped_like(self, other: Term) -> bool:
        if self.groups is None or other.groups is None:
            return self.groups is other.groups
        sizes_agree = self.coefficients.size == other.coefficients.size
        return sizes_agree and np.array_equal(self.groups, other.groups)


def fits(rows: int, columns: int) -> bool:
    return 3 * columns <= rows and columns <= _MOST_COLUMNS and rows * columns <= _MOST_ENTRIES


def inner_product(a: list[Term], b: list[Term], weights: Columns) -> Node | None:
    """The sum of `weights * sum(a) * sum(b)`, if it can be made shorter."""
    sign = -1.0 if (weights <= 0).all() else 1.0
    if (sign * weights < 0).any():
        return None
    same = a is b or (len(a) == len(b) and all(map(_have_equal_data, a, b)))
    if (blocks := _triangular_blocks(a if same else a + b, np.sqrt(sign * weights))) is None:
        return None
    total = const(0.0)
    for block in blocks:
        first = _times(block[: len(a)], a)
        second = first if a is b else _times(block[-len(b) :], b)
        if first is not None and second is not None:
            total = total + reduce("sum", first * second)
    return sign * total


def _have_equal_data(a: Term, b: Term) -> bool:
    return a.is_grouped_like(b) and np.array_equal(a.columns, b.columns)


def _times(block: Sequence[Columns | None], terms: list[Term]) -> Node | None:
    """A vector in the block is a diagonal matrix, and None is one of zeros."""
    products = []
    for part, (_, c, _) in zip(block, terms, strict=True):
        if part is None:
            continue
        if part.ndim == 1:
            products.append(const(part) * c)
        elif part.shape[1] <= _THIN and len(part) > _THIN**2:  # these join the pass over the groups
            products += [const(column) * row(c, i) for i, column in enumerate(part.T)]
        else:
            products.append(matmul(const(part), c))
    return sum(products[1:], products[0]) if products else None


def _triangular_blocks(terms: list[Term], scale: Columns) -> list[list[Columns | None]] | None:
    """R as blocks of rows, each with a part for each term. Only the finest grouping is kept."""
    finest = max(terms, key=lambda term: (term.groups is not None) * term.coefficients.size)
    groups, count, rows = finest.groups, finest.coefficients.size, len(scale)
    grouped = [i for i, t in enumerate(terms) if groups is not None and t.is_grouped_like(finest)]
    others = [i for i in range(len(terms)) if i not in grouped]
    width = sum(terms[i].coefficients.size for i in others)
    before = rows * sum(term.columns.shape[1] for term in terms)
    after = len(grouped) * count * (len(grouped) + width) + width**2
    if after > before or rows * width > 2 * _MOST_ENTRIES:
        return None
    left = {i: terms[i].columns * scale[:, None] for i in grouped}
    left |= {i: terms[i].written_out() * scale[:, None] for i in others}
    if not all(np.isfinite(columns).all() for columns in left.values()):
        return None
    blocks = []
    for pivot in grouped:
        assert groups is not None
        block = _projected_out(left, pivot, groups, count)
        blocks.append({i: x[:, 0] if i in grouped else x for i, x in block.items()})
    if others:
        factor = _triangle(list(left.values()))
        ends = np.cumsum([columns.shape[1] for columns in left.values()])
        blocks.append(dict(zip(left, np.split(factor, ends[:-1], axis=1), strict=True)))
    return [[block.get(i) for i in range(len(terms))] for block in blocks]


def _triangle(parts: list[Columns]) -> Columns:
    """R for these columns side by side, a band of rows at a time so that it stays in the cache."""
    width = sum(x.shape[1] for x in parts)
    factor, step = np.empty((0, width)), max(_BAND // width, 8 * width)
    for start in range(0, len(parts[0]), step):
        band = np.hstack([x[start : start + step] for x in parts])
        factor = np.asarray(np.linalg.qr(np.vstack([factor, band]), mode="r"))
    return factor


def _projected_out(
    left: dict[int, Columns], pivot: int, groups: NDArray[np.intp], count: int
) -> dict[int, Columns]:
    """Modified Gram-Schmidt in each group: takes the pivot, and its shares, out of `left`."""
    column = left[pivot][:, 0]
    column = column / (abs(column).max() or 1.0)  # so that its squares stay in range
    lengths = np.sqrt(np.bincount(groups, column**2, count))
    unit = column / np.where(lengths > 0, lengths, 1.0)[groups]
    shares: dict[int, Columns] = {}
    for i, columns in left.items():
        shares[i] = np.column_stack([np.bincount(groups, unit * x, count) for x in columns.T])
        columns -= unit[:, None] * shares[i][groups]
    del left[pivot]
    return shares
