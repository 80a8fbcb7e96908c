"""Cholesky's factorisation of a sparse matrix, for one lane, with its reverse derivative.

A matrix Q and a vector b are one array of *entries*, column by column in the order of elimination:
the diagonal, the rows below it, and then b as one more row. Factorising turns those into 1 / L_jj,
the column of L, and L⁻¹ b.
"""

from __future__ import annotations

import heapq
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.tracing.control import Wrapped, empty, get_row, repeat, set_row
from fermiac.tracing.tracer import Array

Indices = NDArray[np.intp]


class Pattern(NamedTuple):
    """Where the entries are. Arrays are `padded`, so that similar patterns share their code."""

    order: Any
    """The coordinate of each column."""
    starts: Any
    """The first entry of each column, and then the number of entries."""
    rows: Any
    """The coordinate of each entry's row; that of b is the dimension."""
    targets: Any
    """For each entry below a diagonal, those that lose its products with itself and the later
    entries of its column."""
    first_target: Any

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    @property
    def products(self) -> int:
        """The multiplications of one factorisation."""
        return int(self.first_target[self.size - 1])

    def places(self, rows: Indices, columns: Indices) -> Indices:
        """The entries of these pairs of coordinates."""
        size, rank = len(self.order), np.argsort(np.append(self.order, len(self.order)))
        keys = np.repeat(np.arange(size), np.diff(self.starts)) * (size + 1)
        earlier, later = np.sort([rank[rows], rank[columns]], axis=0)
        keys += rank[self.rows[: self.size]]
        return np.asarray(np.searchsorted(keys, earlier * (size + 1) + later))


def padded(values: NDArray[Any]) -> NDArray[Any]:
    """With zeros after them, up to a power of two. No values make one zero."""
    room = max(1 << (len(values) - 1).bit_length(), 64) if len(values) else 1
    return np.pad(values, [(0, room - len(values))] + [(0, 0)] * (values.ndim - 1))


def minimum_degree(size: int, pairs: Indices, most_products: float) -> Pattern | None:
    """The pattern for a matrix with these pairs off its diagonal, or None if it costs too much.

    It always eliminates the coordinate with the fewest neighbours (Tinney and Walker 1967).
    """
    if len(pairs) ** 2 / (2 * size) > most_products:  # as if all columns were equally full
        return None
    neighbours: list[set[int]] = [set() for _ in range(size)]
    for i, j in pairs.tolist():
        neighbours[i].add(j)
        neighbours[j].add(i)
    queue = sorted((len(others), i) for i, others in enumerate(neighbours))
    below: dict[int, set[int]] = {}
    while queue:
        degree, i = heapq.heappop(queue)
        if i in below or degree != len(neighbours[i]):
            continue
        below[i] = clique = neighbours[i]
        if (most_products := most_products - degree * (degree + 3) / 2) < 0:
            return None
        for j in clique:
            neighbours[j] |= clique
            neighbours[j] -= {i, j}
            heapq.heappush(queue, (len(neighbours[j]), j))
    return _laid_out(below)


def _laid_out(below: dict[int, set[int]]) -> Pattern:
    size, order = len(below), np.array([*below, len(below)])
    rank = np.argsort(order)
    counts = np.array([len(rows) + 2 for rows in below.values()])
    rows = rank[[row for i, rows in below.items() for row in (i, *rows, size)]]
    keys = np.sort(np.repeat(np.arange(size), counts) * (size + 1) + rows)
    columns, rows = np.divmod(keys, size + 1)
    starts = np.r_[0, counts.cumsum()]
    later = np.where(
        (rows > columns) & (rows < size), starts[columns + 1] - np.arange(len(keys)), 0
    )
    first_target = later.cumsum() - later
    left = np.repeat(np.arange(len(keys)), later)
    right = left + np.arange(len(left)) - first_target[left]
    targets = np.searchsorted(keys, rows[left] * (size + 1) + rows[right])
    return Pattern(order[:-1], starts, padded(order[rows]), padded(targets), padded(first_target))


def factorised(pattern: Pattern, entries: Array, least_pivots: Array) -> Array:
    """Traced. A pivot is raised to its column's least, so that any matrix has a factor."""

    def column(j: Array, entries: Array) -> Array:
        first, end = _span(pattern, j)
        scale = 1 / np.sqrt(np.maximum(at(entries, first), at(least_pivots, j)))
        put(entries, first, scale)

        def rescale(k: Array, entries: Array) -> Array:
            put(entries, first + 1 + k, scale * at(entries, first + 1 + k))
            return entries

        def eliminate(k: Array, entries: Array) -> Array:
            left = first + 1 + k
            value, targets = at(entries, left), at(pattern.first_target, left)

            def subtract(i: Array, entries: Array) -> Array:
                target = at(pattern.targets, targets + i)
                return add_to(entries, target, -value * at(entries, left + i))

            return repeat(end - left, subtract, entries)

        return repeat(end - first - 2, eliminate, repeat(end - first - 1, rescale, entries))

    return repeat(len(pattern.order), column, entries)


def factorised_slopes(pattern: Pattern, factor: Array, least_pivots: Array, slopes: Array) -> Array:
    """Traced: slopes in the matrix's entries, from those in the factor's.

    The factor's slope on a diagonal is in the logarithm of that entry.
    """

    def column(step: Array, slopes: Array) -> Array:
        j = len(pattern.order) - 1 - step
        first, end = _span(pattern, j)
        scale = at(factor, first)

        def entry(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            left = first + 1 + k
            value, targets = at(factor, left), at(pattern.first_target, left)

            def product(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
                slope = at(state[0], at(pattern.targets, targets + i))
                total = state[1] - slope * at(factor, left + i)
                return add_to(state[0], left + i, -slope * value), total

            slopes, slope = repeat(
                np.where(left + 1 < end, end - left, 0), product, (state[0], 0.0)
            )
            slope = slope + at(slopes, left)
            put(slopes, left, slope * scale)
            return slopes, state[1] + slope * value

        slopes, total = repeat(end - first - 1, entry, (slopes, at(slopes, first)))
        is_raised = scale * scale * at(least_pivots, j) > 1 - 1e-9
        put(slopes, first, np.where(is_raised, 0.0, -0.5 * scale * scale * total))
        return slopes

    return repeat(len(pattern.order), column, slopes)


def solved(pattern: Pattern, factor: Array, z: Array) -> Array:
    """Traced: L⁻ᵀ (z + L⁻¹ b), and after it a -1, which stands in b's row."""

    def column(step: Array, u: Array) -> Array:
        j = len(z) - 1 - step
        i, first = at(pattern.order, j), at(pattern.starts, j)
        put(u, i, at(factor, first) * (at(z, i) - _below(pattern, factor, j, u)))
        return u

    return repeat(len(z), column, np.append(z, -1.0))


def unsolved(pattern: Pattern, factor: Array, u: Array) -> Array:
    """Traced: the z for which `solved` gives u."""
    extended = np.append(u, -1.0)

    def column(j: Array, z: Array) -> Array:
        i, first = at(pattern.order, j), at(pattern.starts, j)
        put(z, i, at(u, i) / at(factor, first) + _below(pattern, factor, j, extended))
        return z

    return repeat(len(u), column, empty(u.shape))


def solved_slopes(pattern: Pattern, factor: Array, u: Array, slopes: Array) -> tuple[Array, Array]:
    """Traced: slopes in z and in the factor, given those in u, with that of `log_determinant`."""

    def column(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (first, end), i = _span(pattern, j), at(pattern.order, j)
        slope = at(state[0], i)
        in_z = slope * at(factor, first)
        put(state[0], i, in_z)
        put(state[1], first, 1 + slope * at(u, i))

        def entry(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            row = at(pattern.rows, first + 1 + k)
            put(state[1], first + 1 + k, -in_z * at(u, row))
            return add_to(state[0], row, -in_z * at(factor, first + 1 + k)), state[1]

        return repeat(end - first - 1, entry, state)

    in_z, in_factor = repeat(len(slopes), column, (np.append(slopes, 0.0), empty(factor.shape)))
    return in_z[:-1], in_factor


def log_scales(pattern: Pattern, factor: Array) -> Array:
    """Traced: log(1 / L_jj) for each column. Their sum is the log Jacobian of `solved`."""
    return np.log(factor[pattern.starts[:-1]])


def at(values: Array, index: Array) -> Array:
    return get_row(values, _kept_inside(values, index))


def put(values: Array, index: Array, value: Array) -> None:
    set_row(values, _kept_inside(values, index), value)


def _kept_inside(values: Array, index: Array) -> Array:
    """Clamping every index would double the time of a factorisation."""
    return Wrapped(index) if len(values).bit_count() == 1 else index


def add_to(values: Array, index: Array, change: Array) -> Array:
    put(values, index, at(values, index) + change)
    return values


def _span(pattern: Pattern, j: Array) -> tuple[Array, Array]:
    return at(pattern.starts, j), at(pattern.starts, j + 1)


def _below(pattern: Pattern, factor: Array, j: Array, u: Array) -> Array:
    """The product with u of the entries under a diagonal."""
    first, end = _span(pattern, j)

    def entry(k: Array, total: Array) -> Array:
        return total + at(factor, first + 1 + k) * at(u, at(pattern.rows, first + 1 + k))

    return repeat(end - first - 1, entry, 0.0)
