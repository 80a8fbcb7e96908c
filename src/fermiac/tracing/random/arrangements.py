"""Choosing from an array, and putting one in random order."""

import math
from typing import Any

import numpy as np

from fermiac.graph.arrays import arange, gather, scatter
from fermiac.graph.control import scan
from fermiac.graph.nodes import Node, known
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.random.core import Core, marked, reals, refuse, shape_of
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, node_of, writable

_SUM_TOLERANCE = math.sqrt(np.finfo(float).eps)  # NumPy's
_MOST_COMPARED = 32  # up to here, comparing with every cumulative sum beats bisection


def _population(a: Any, axis: int) -> tuple[int, Array]:
    """How many there are to choose from, and which (None for 0, 1, 2, ...)."""
    try:
        node = node_of(a)
    except TypeError:
        raise UntraceableError("only numbers can be chosen or shuffled in compiled code") from None
    if node.shape:
        return node.shape[axis], Tracer(node)
    if (count := known(node)) is None:
        raise UntraceableError("the number of things to choose from must be fixed")
    return int(count), None


def _taken(values: Array, positions: Array, axis: int) -> Array:
    return positions if values is None else np.take(values, positions, axis)


class Arrangements(Core):
    def _first_of_shuffle(self, n: int, count: int) -> Array:
        """The first `count` of 0, ..., n - 1 after Fisher and Yates's shuffle."""
        partners = self.integers(Tracer(arange(count)), n).node

        def swap(i: Node, state: list[Node]) -> list[Node]:
            [order], j = state, gather(partners, i)
            return [scatter(scatter(order, i, gather(order, j)), j, gather(order, i))]

        return Tracer(scan(count, swap, [arange(n)])[0] if count else arange(0))[:count]

    def permutation(self, x: Any, axis: int = 0) -> Array:
        n, values = _population(x, axis)
        return _taken(values, self._first_of_shuffle(n, n), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        writable(x).assign(self.permutation(x, axis))

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Array:
        shape = shape_of(size)
        if isinstance(a, Masked) and p is None and replace and not (shape or axis or a.axis):
            return a[self.integers(a.length)]
        if p is None and replace and not isinstance(a, list | tuple) and np.shape(a) == ():
            return self.integers(a, size=shape)
        (n, values), count = _population(a, axis), math.prod(shape)
        if not replace and count > n:
            raise ValueError("cannot take a larger sample than the population without replacement")
        if p is None:
            chosen = self.integers(n, size=count) if replace else self._first_of_shuffle(n, count)
            return _taken(values, chosen.reshape(shape), axis)
        _, p = reals(None, p)
        if p.shape != (n,):
            raise ValueError("a and p must have the same size")
        invalid = np.any(p < 0) | ~(abs(np.sum(p) - 1) <= _SUM_TOLERANCE)
        message = "the probabilities must be non-negative and sum to 1"
        by_clocks = not replace and count > 1
        if by_clocks:
            invalid = invalid | (np.sum(p > 0) < count)
            message += f", with {count} or more above 0"
        refuse(invalid, message)
        if by_clocks:
            # Exponential clocks ring in the order of successive weighted draws.
            chosen = np.argsort(self.standard_exponential(n) / p)[:count].reshape(shape)
        else:
            cumulative = np.cumsum(p)
            level = self.random(shape) * cumulative[-1]
            if n <= _MOST_COMPARED:
                chosen = np.sum(cumulative[:-1] < level[..., None], axis=-1)
            else:
                chosen = np.searchsorted(cumulative[:-1], level)
        return marked(invalid, _taken(values, chosen, axis))
