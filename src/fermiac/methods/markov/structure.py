"""What follows from which moves are possible, however unlikely.

States that can reach each other form a class. A class that no move leaves is closed, and its states
are recurrent; all others are transient. The period of a class is the greatest common divisor of the
lengths of its cycles.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fermiac.methods.markov.common import (
    Indices,
    Mask,
    Matrix,
    entries,
    is_dense,
    restricted,
    sparse,
)

_QUICK_SWEEPS = 32
_FEW_CLASSES = 4


@dataclass(frozen=True)
class Classes:
    """The communicating classes, numbered in the order of their first states."""

    matrix: Matrix
    of_state: Indices
    is_closed: Mask

    @staticmethod
    def find(matrix: Matrix) -> "Classes":
        if is_dense(matrix) and _plainly_irreducible(matrix > 0):
            return Classes(matrix, np.zeros(len(matrix), np.intp), np.ones(1, bool))
        graph = sparse(matrix)
        count, found = components(graph)
        first = np.full(count, len(found))
        np.minimum.at(first, found, np.arange(len(found)))
        of_state = np.argsort(np.argsort(first))[found]
        is_closed = np.ones(count, bool)
        if count > 1:
            rows, columns, _ = entries(graph)
            is_closed[found[rows[found[rows] != found[columns]]]] = False
        return Classes(matrix, of_state, is_closed[np.argsort(first)])

    @cached_property
    def closed(self) -> Indices:
        return np.flatnonzero(self.is_closed)

    @cached_property
    def recurrent(self) -> Mask:
        return self.is_closed[self.of_state]

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.of_state)

    @cached_property
    def _grouped(self) -> tuple[Indices, Indices]:
        return np.argsort(self.of_state, kind="stable"), np.cumsum(self.sizes) - self.sizes

    def members(self, number: int | np.integer) -> Indices:
        states, starts = self._grouped
        return states[starts[number] : starts[number] + self.sizes[number]]

    @cached_property
    def _by_class(self) -> Matrix:
        return self.matrix[self._grouped[0]][:, self._grouped[0]]

    def block(self, number: int | np.integer) -> Matrix:
        """The moves within a class, at a cost that doesn't grow with the number of classes."""
        if len(self.sizes) <= _FEW_CLASSES or 2 * self.sizes[number] > len(self.of_state):
            return restricted(self.matrix, self.members(number))
        start = self._grouped[1][number]
        span = slice(start, start + self.sizes[number])
        return self._by_class[span, span]

    def firsts(self) -> Indices:
        """The first state of each class."""
        states, starts = self._grouped
        return np.asarray(states[starts])

    def absorbing(self) -> Indices:
        return self.firsts().compress(self.is_closed & (self.sizes == 1))

    @cached_property
    def periods(self) -> Indices:
        """The period of each closed class."""
        periods = np.zeros(len(self.is_closed), np.int64)
        periods[self.of_state[self.matrix.diagonal() > 0]] = 1
        if not periods[self.closed].all():
            graph = sparse(self.matrix)
            depth = search(graph, self.firsts()[self.closed]).depths()
            rows, columns, _ = entries(graph)
            np.gcd.at(periods, self.of_state[rows], depth[rows] + 1 - depth[columns])
        return periods[self.closed]


def _plainly_irreducible(possible: Mask) -> bool:
    """Settles most dense chains in less time than it takes to list their moves."""
    for graph in (possible, possible.T):
        seen = front = np.arange(len(graph)) == 0
        for _ in range(_QUICK_SWEEPS):
            front = graph[front].any(axis=0) & ~seen
            seen = seen | front
            if seen.all() or not front.any():
                break
        if not seen.all():
            return False
    return True


def components(graph: Matrix) -> tuple[int, Indices]:
    """The number of strongly connected components, and that of each state."""
    from scipy.sparse.csgraph import connected_components

    count, found = connected_components(graph, connection="strong")
    return count, found


@dataclass(frozen=True)
class Search:
    """The states in the order of a breadth-first search, and the state that each was reached from.

    The sources are reached from an imaginary state numbered ``len(parent)``.
    """

    order: Indices
    parent: Indices

    def reached(self) -> Mask:
        return self.parent >= 0

    def depths(self) -> Indices:
        """The number of moves from the nearest source; -1 where there is no way."""
        size = len(self.parent)
        position = np.zeros(size + 1, np.intp)
        position[self.order] = np.arange(1, len(self.order) + 1)
        above = np.append(0, position[self.parent[self.order]])
        length = np.minimum(np.arange(len(above), dtype=np.int32), 1)
        while above[-1]:  # each pass doubles the distance covered; the last state is the deepest
            length += length[above]
            above = above[above]
        depth = np.full(size, -1)
        depth[self.order] = length[1:] - 1
        return depth


def search(graph: Matrix, sources: Indices) -> Search:
    from scipy.sparse.csgraph import breadth_first_order

    size = graph.shape[0]
    columns = np.concatenate([graph.indices, sources], dtype=np.int32)
    starts = np.concatenate([graph.indptr, [len(columns)]], dtype=np.int32)
    joined = sparse((np.broadcast_to(1.0, len(columns)), columns, starts), (size + 1, size + 1))
    order, parent = breadth_first_order(joined, size)
    return Search(order[1:], parent[:-1])


def can_reach(matrix: Matrix, goal: Mask, through: Mask) -> Mask:
    """The goal, and the states with a way there that stays in ``through`` until it arrives."""
    rows, columns, values = entries(matrix)
    usable = through[rows]
    backwards = sparse((values[usable], (columns[usable], rows[usable])), matrix.shape)
    return search(backwards, np.flatnonzero(goal)).reached()
