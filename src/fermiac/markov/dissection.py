"""Elimination of a sparse chain in the order of nested dissection (George, 1973).

A level of a breadth-first search cuts the graph of moves in two, and each part is cut again. The
parts are eliminated before the cut between them, so that each needs only a small dense matrix, its
front, over itself and its neighbours. Fronts of one depth and like size are stacked.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fermiac.backends import memory
from fermiac.markov.common import (
    Floats,
    Indices,
    Mask,
    Matrix,
    Unsolved,
    moves,
    ranges,
    restricted,
    sparse,
)
from fermiac.markov.elimination import Blocks, eliminate
from fermiac.markov.settings import SETTINGS
from fermiac.markov.structure import components, depths, search

_MOST_LEVELS = 200


@dataclass
class _Level:
    """The fronts at one depth. Front ``f`` eliminates ``states[front == f]``."""

    states: Indices
    front: Indices
    parent: Indices  # of each front, in the level above
    boundary: Indices  # sorted ``front * size + state``, over the neighbours that remain


def _cut(graph: Matrix, part: Indices, count: int) -> Mask:
    """The states that split each connected part, or all of a part that is not worth splitting."""
    everyone = np.arange(len(part))
    sizes = np.bincount(part)
    start = np.empty(count, np.intp)
    start[part] = everyone
    order, _ = search(graph, start)
    start[part[order]] = order  # the last one found lies at an edge, where levels are short
    depth = depths(graph, start)

    heights = np.zeros(count, np.intp)
    np.maximum.at(heights, part, depth + 1)
    firsts = np.cumsum(heights) - heights
    level = firsts[part] + depth
    owner = np.repeat(np.arange(count), heights)
    width = np.bincount(level)
    after = np.cumsum(sizes)[owner] - np.cumsum(width)
    before = sizes[owner] - after - width
    with np.errstate(divide="ignore"):
        cost = width / np.minimum(before, after)
    least = np.minimum.reduceat(cost, firsts)
    best = np.empty(count, np.intp)
    ties = np.flatnonzero(cost == least[owner])
    best[owner[ties]] = ties
    cut = level == best[part]

    # A state with moves to everywhere brings all others close together, so it goes first.
    degree = np.diff(graph.indptr)
    hubs = degree > 10 * degree.mean() + 20
    if hubs.any():
        cut = np.where(np.isin(part, part[hubs]), hubs, cut)
    return np.asarray(cut | ((sizes <= SETTINGS.leaf_size) | np.isinf(least))[part])


def _dissect(rates: Matrix, root: int) -> list[_Level]:
    states = np.delete(np.arange(rates.shape[0]), root)
    graph = restricted(sparse(rates + rates.T), states)
    above: Indices = np.zeros(len(states), np.intp)
    levels: list[_Level] = []
    while len(states):
        if len(levels) == _MOST_LEVELS:
            raise Unsolved("its states do not fall into parts with short borders")
        count, part = components(graph)
        cut = _cut(graph, part, count)
        own = np.bincount(part[cut]).astype(float)
        _check_cost((own**2).sum(), (own**3).sum())
        parent = np.empty(count, np.intp)
        parent[part] = above
        levels.append(_Level(states[cut], part[cut].astype(np.int64), parent, states[:0]))
        left = np.flatnonzero(~cut)
        graph, states, above = restricted(graph, left), states[left], part[left]
    return levels


def _check_cost(numbers: float, operations: float) -> None:
    if 8 * numbers > memory.limit() or operations > SETTINGS.most_operations:
        raise Unsolved(
            f"elimination would take at least {memory.describe(8 * numbers)} "
            f"and {operations:.0e} operations"
        )


def _padded(sizes: Indices) -> Indices:
    """Round up to one of four sizes in each octave."""
    step = 2 ** np.maximum(np.frexp(sizes)[1] - 3, 0).astype(np.int64)
    return np.asarray(-(-sizes // step) * step)


class Dissection:
    """An order of elimination for a sparse matrix, with the shape of every front."""

    def __init__(self, rates: Matrix, root: int) -> None:
        self._size = size = rates.shape[0]
        self._levels = levels = _dissect(rates, root)
        self._depth = np.full(size, -1, np.int16)
        self._front = np.zeros(size, np.int64)
        for depth, level in enumerate(levels):
            self._depth[level.states], self._front[level.states] = depth, level.front

        # A move joins the front of whichever of its ends is eliminated first.
        rows, columns, values = moves(rates)
        joins = np.maximum(self._depth[rows], self._depth[columns])
        groups = np.split(np.argsort(joins, kind="stable"), np.cumsum(np.bincount(joins)))
        self._moves = [(rows[group], columns[group], values[group]) for group in groups]

        kept = widest = operations = 0.0
        inherited = np.zeros(0, np.int64)
        for depth, level in reversed(list(enumerate(levels))):
            rows, columns, _ = self._moves[depth]
            base = self._fronts_of(rows, columns, depth) * size
            keys = np.concatenate([inherited, base + rows, base + columns])
            keys = np.sort(keys[self._depth[keys % size] < depth])
            level.boundary = keys[np.diff(keys, prepend=-1) > 0]
            front, state = np.divmod(level.boundary, size)
            inherited = level.parent[front] * size + state
            own, rest = (_padded(count).astype(float) for count in self._counts(level))
            kept += (own * rest).sum()
            widest = max(widest, ((own + rest) ** 2).sum())
            operations += 2 * (own * (own + rest) ** 2).sum()
        _check_cost(kept + 3 * widest, operations)

    def _fronts_of(self, rows: Indices, columns: Indices, depth: int) -> Indices:
        return self._front[np.where(self._depth[rows] == depth, rows, columns)]

    def _counts(self, level: _Level) -> tuple[Indices, Indices]:
        fronts = len(level.parent)
        return np.bincount(level.front), np.bincount(level.boundary // self._size, None, fronts)

    def blocks(self) -> Iterator[Blocks]:
        """Eliminate all but the root, from the smallest parts up."""
        passed_up: list[tuple[Indices, Indices, Floats]] = []
        for depth, level in reversed(list(enumerate(self._levels))):
            layout = _Layout(level, *self._counts(level), self._size)
            rows, columns, values = self._moves[depth]
            front = self._fronts_of(rows, columns, depth)
            store = np.zeros(layout.total)
            store[layout.row_start(front, rows) + layout.position(front, columns)] = values
            while passed_up:
                front, rest, rates = passed_up.pop()
                where = layout.position(front, rest)
                starts = layout.offset[front] + layout.side[front] * where
                np.add.at(store, (starts[:, :, None] + where[:, None, :]).ravel(), rates.ravel())
            for stack in layout.stacks():
                own, rest = layout.states(stack)
                count, side = own.shape[1], layout.side[stack[0]]
                fronts = store[layout.offset[stack[0]] :][: len(stack) * side**2]
                fronts = fronts.reshape(-1, side, side)
                fronts[:, :count, count][own < 0] = 1  # padding needs a way out
                visits, exits, inflow, rates = eliminate(fronts, count)
                passed_up.append((level.parent[stack, None], rest, rates))
                yield Blocks(own, rest, visits, exits, inflow)


class _Layout:
    """Where the fronts of a level lie in one flat array, and where each state lies in a front."""

    def __init__(self, level: _Level, own: Indices, rest: Indices, size: int) -> None:
        self._size, self._boundary = size, level.boundary
        self._counts = own, rest
        self._own = _padded(own)
        self.side = self._own + _padded(rest)
        self._order = np.lexsort((self.side, self._own))
        areas = self.side[self._order] ** 2
        self.total = int(areas.sum())
        self.offset = np.empty_like(self.side)
        self.offset[self._order] = np.cumsum(areas) - areas
        self._members = level.states[np.argsort(level.front, kind="stable")]
        self._rank = np.full(size + 1, -1)
        self._rank[self._members] = ranges(np.zeros_like(own), own)
        self._rank[-1] = 0  # padding carries only zeros, which may be added anywhere
        self._starts = np.cumsum(own) - own, np.cumsum(rest) - rest

    def position(self, front: Indices, state: Indices) -> Indices:
        outer = np.searchsorted(self._boundary, front * self._size + state)
        rank = self._rank[state]
        return np.where(rank >= 0, rank, outer - self._starts[1][front] + self._own[front])

    def row_start(self, front: Indices, state: Indices) -> Indices:
        return self.offset[front] + self.side[front] * self.position(front, state)

    def stacks(self) -> Iterator[Indices]:
        changes = np.diff(self._own[self._order]) | np.diff(self.side[self._order])
        for alike in np.split(self._order, np.flatnonzero(changes) + 1):
            height = max(1, 16 * SETTINGS.cached // int(self.side[alike[0]]) ** 2)
            yield from np.split(alike, range(height, len(alike), height))

    def states(self, stack: Indices) -> Iterator[Indices]:
        """The eliminated and the remaining states of each front, padded with -1."""
        widths = self._own[stack[0]], self.side[stack[0]] - self._own[stack[0]]
        lists = self._members, self._boundary
        for listed, starts, counts, width in zip(
            lists, self._starts, self._counts, widths, strict=True
        ):
            slots = np.arange(width)
            found = listed.take(starts[stack, None] + slots, mode="clip") % self._size
            yield np.where(slots < counts[stack, None], found, -1)
