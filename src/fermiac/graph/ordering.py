"""Sorting and searching, with the same comparisons in every lane. NaN comes last, as in NumPy."""

from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import isnan, minimum, where
from fermiac.graph.arrays import arange, gather, reduce, reshape, row, zeros
from fermiac.graph.control import scan
from fermiac.graph.nodes import (
    FLOAT,
    INT,
    Node,
    Op,
    broadcast,
    cast,
    common_dtype,
    const,
    define,
    elementwise,
    known,
)

_FEW = 16  # up to this many entries, comparing with them all beats anything cleverer
_GREATEST = 2**63 - 1

marks_ranks = ContextVar("marks_ranks", default=False)
"""Whether `searchsorted` gives a "rank" of (count, table, x), to show a solver where it jumps."""


def _keys(x: Node) -> Node:
    """Integers in the same order. They have no gradient, so loops over them keep no tape."""
    if x.dtype != FLOAT:
        return cast(x, INT)
    size = elementwise("bits_of", abs(x))
    return where(isnan(x), _GREATEST, where(x < 0.0, -size, size))


def argsort(x: Node) -> Node:
    """The stable order along the last axis."""
    if (value := known(x)) is not None:
        return const(np.argsort(value, kind="stable"))
    n, keys = x.shape[-1], _keys(x)
    places = arange(n)
    if n <= _FEW:
        column = reshape(places, (n, 1))
        mine, others = reshape(keys, (*x.shape, 1)), reshape(keys, (*x.shape[:-1], 1, n))
        ranks = reduce("sum", (others < mine) | (others.eq(mine) & (places < column)), [x.ndim])
        return reduce("sum", where(reshape(ranks, others.shape).eq(column), places, 0), [x.ndim])
    # Batcher's bitonic network. Each merge opens by mirroring, so every comparison points the same
    # way and those with entries past the end can be left out.
    merges = range((n - 1).bit_length())
    flips = const([f for m in merges for f in [(2 << m) - 1, *(1 << k for k in range(m)[::-1])]])
    starts = reshape(arange(x.size // n) * n, (*x.shape[:-1], 1))

    def stage(i: Node, state: list[Node]) -> list[Node]:
        partners = places ^ row(flips, i)
        partners = where(partners < n, partners, places)
        key, origin = (gather(part, starts + partners) for part in state)
        earlier = (key < state[0]) | (key.eq(state[0]) & (origin < state[1]))
        taken = earlier.eq(places < partners)
        return [where(taken, key, state[0]), where(taken, origin, state[1])]

    return scan(flips.size, stage, [keys, broadcast(places, x.shape)])[1]


def _even_step(grid: NDArray[Any]) -> float:
    """The spacing of a grid that is even to within a quarter of it, and otherwise 0."""
    step = float(grid[-1] - grid[0]) / (len(grid) - 1)
    even = 0 < step < np.inf and np.ptp(grid - step * np.arange(len(grid))) < step / 4
    return step if even else 0.0


def searchsorted(table: Node, x: Node, right: bool = False) -> Node:
    """How many entries of an ascending table lie below each `x`; with `right`, or at it."""
    count = _count_below(table, x, right)
    if not marks_ranks.get() or count.op == "const":
        return count
    return Node("rank", (count, cast(table, FLOAT), cast(x, FLOAT)), (), *count.type)


define(Op("rank", lambda _, count, *__: count, expand=lambda _, count, *__: count))


def _count_below(table: Node, x: Node, right: bool) -> Node:
    dtype, n = common_dtype([table.dtype, x.dtype]), table.size
    table, x = cast(table, dtype), cast(x, dtype)
    grid, points = known(table), known(x)
    if grid is not None and points is not None:
        return const(np.searchsorted(grid, points, "right" if right else "left"))
    keys, key = _keys(table), _keys(x)

    def passed(entry: Node, key: Node) -> Node:
        return entry <= key if right else entry < key

    if n <= _FEW:
        return reduce("sum", passed(keys, reshape(key, (*x.shape, 1))), [x.ndim])
    if grid is not None and (step := _even_step(grid)):
        # Only the nearest entry is in doubt.
        steps = (x - grid[0]) * (1 / step) + 0.5
        nearest = cast(where(steps < n - 1, where(steps < 0.0, 0.0, steps), n - 1), INT)
        return nearest + passed(gather(keys, nearest), key)

    def halve(i: Node, state: list[Node]) -> list[Node]:
        further = minimum(state[0] + (const(1 << (n.bit_length() - 1)) >> i), n)
        return [where(passed(gather(keys, further - 1), key), further, state[0])]

    return scan(n.bit_length(), halve, [zeros(x.shape, INT)])[0]
