"""What follows from which moves are possible, however unlikely.

States that can reach each other form a class. A class that no move leaves is closed, and its states
are recurrent; all others are transient. The period of a class is the greatest common divisor of the
lengths of its cycles.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fermiac.markov.common import (
    Indices,
    Mask,
    Matrix,
    entries,
    is_dense,
    reordered,
    restricted,
    sparse,
)
from fermiac.markov.settings import SETTINGS

_FEW_CLASSES = 4


@dataclass(frozen=True)
class Classes:
    """The communicating classes, numbered in the order of their first states."""

    matrix: Matrix
    of_state: Indices
    is_closed: Mask

    @staticmethod
    def find(matrix: Matrix) -> "Classes":
        if is_dense(matrix) and _is_irreducible(matrix):
            return Classes(matrix, np.zeros(len(matrix), np.intp), np.ones(1, bool))
        graph = matrix if matrix.shape[0] <= SETTINGS.dense_reach else sparse(matrix)
        count, found = components(graph)
        if count == 1:
            return Classes(matrix, found, np.ones(1, bool))
        first = np.full(count, len(found))
        np.minimum.at(first, found, np.arange(len(found)))
        of_state = np.argsort(np.argsort(first))[found]
        is_closed = np.ones(count, bool)
        rows, columns, _ = entries(graph)
        sources = found.take(rows)
        is_closed[sources[sources != found.take(columns)]] = False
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
        return reordered(self.matrix, self._grouped[0])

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
            depth = depths(self.matrix, self.firsts()[self.closed])
            rows, columns, _ = entries(self.matrix)
            np.gcd.at(periods, self.of_state[rows], depth[rows] + 1 - depth[columns])
        return periods[self.closed]


def _is_irreducible(matrix: Matrix) -> bool:
    """Settles most dense chains in less time than it takes to list their moves."""
    if matrix[0].all() and matrix[:, 0].all():
        return True
    possible, first = matrix > 0, np.zeros(1, np.intp)
    return all(depths(graph, first).min() >= 0 for graph in (possible, possible.T))


def components(graph: Matrix) -> tuple[int, Indices]:
    """The number of strongly connected components, and that of each state."""
    if is_dense(graph):
        reach = np.sign(graph + np.eye(len(graph)))
        for _ in range(len(graph).bit_length()):
            reach = np.sign(reach @ reach)
        firsts, found = np.unique((reach * reach.T).argmax(axis=1), return_inverse=True)
        return len(firsts), found

    from scipy.sparse.csgraph import connected_components

    count, found = connected_components(graph, connection="strong")
    return count, found


def search(graph: Matrix, sources: Indices) -> tuple[Indices, Indices]:
    """A sparse graph's states in breadth-first order, and the state that each was reached from.

    The sources are reached from an imaginary state, numbered after the last.
    """
    from scipy.sparse.csgraph import breadth_first_order

    size = graph.shape[0]
    columns = np.concatenate([graph.indices, sources], dtype=np.int32)
    starts = np.concatenate([graph.indptr, [len(columns)]], dtype=np.int32)
    joined = sparse((np.broadcast_to(1.0, len(columns)), columns, starts), (size + 1, size + 1))
    order, parent = breadth_first_order(joined, size)
    return order[1:], parent


def depths(graph: Matrix, sources: Indices) -> Indices:
    """The number of moves from the nearest source; -1 where there is no way."""
    depth = np.full(graph.shape[0], -1)
    if is_dense(graph):
        front, level, unseen = sources, 0, len(depth)
        while len(front):
            depth[front], level, unseen = level, level + 1, unseen - len(front)
            if not unseen:
                break
            [front] = (graph[front].any(axis=0) & (depth < 0)).nonzero()
        return depth

    order, parent = search(graph, sources)
    position = np.zeros(len(parent), np.intp)
    position[order] = np.arange(1, len(order) + 1)
    above = np.append(0, position[parent[order]])
    length = np.minimum(np.arange(len(above), dtype=np.int32), 1)
    while above[-1]:  # each pass doubles the distance covered; the last state is the deepest
        length += length[above]
        above = above[above]
    depth[order] = length[1:] - 1
    return depth


def can_reach(matrix: Matrix, goal: Mask, through: Mask) -> Mask:
    """The goal, and the states with a way there that stays in ``through`` until it arrives."""
    if is_dense(matrix):
        return depths((matrix > 0).T & through, np.flatnonzero(goal)) >= 0
    rows, columns, values = entries(matrix)
    usable = through[rows]
    backwards = sparse((values[usable], (columns[usable], rows[usable])), matrix.shape)
    return search(backwards, np.flatnonzero(goal))[1][:-1] >= 0
