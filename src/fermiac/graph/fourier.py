"""The discrete Fourier transform, by the method of Cooley and Tukey (Math. Comp. 19, 1965).

With a replica in each lane, one line at a time is transformed by scalar loops, in a buffer that
stays in the cache. Passes of one radix share a loop, so the code hardly grows with the length.
"""

from __future__ import annotations

import cmath
import itertools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arrays import empty, row, update
from fermiac.graph.linalg.tiles import Index, loop
from fermiac.graph.maths.complex_plane import Pair
from fermiac.graph.nodes import (
    FLOAT,
    Node,
    Op,
    as_node,
    c_strides,
    const,
    define,
    elementwise,
    make,
    view,
)

if TYPE_CHECKING:
    from fermiac.graph.gradient import Pullback

_RADICES = (4, 2, 3, 5, 7, 11, 13)


def _radices(n: int) -> list[int]:
    """As many factors of `n` as have butterflies."""
    found = []
    for radix in _RADICES:
        while n % radix == 0:
            found.append(radix)
            n //= radix
    return found


def is_smooth(n: int) -> bool:
    """Whether `transform` takes this length."""
    return math.prod(_radices(n)) == n


def transform(x: Node, y: Node) -> Pair:
    """Of x + iy, along the second of three axes."""
    n, order = x.shape[1], np.zeros(1, int)
    for radix in _radices(n):  # the digits of each position, reversed
        order = (np.arange(radix)[:, None] + radix * order).ravel()
    roots = np.exp(np.arange(n) * (-2j * np.pi / n)).view(float)
    both = make("fourier", (x, y, const(order), const(roots)), (), (2, *x.shape), FLOAT)
    return Pair(row(both, 0), row(both, 1))


def _butterfly(z: list[Pair]) -> list[Pair]:
    """The transform of a few numbers. For an odd count, opposite frequencies share products."""
    n = len(z)
    if n == 2:
        return [z[0] + z[1], z[0] - z[1]]
    if n == 4:
        (a, b), (c, d) = _butterfly(z[::2]), _butterfly(z[1::2])
        return [a + c, b - d.turned(), a - c, b + d.turned()]
    half = range(1, (n + 1) // 2)
    sums, differences = zip(*(_butterfly([z[j], z[-j]]) for j in half), strict=True)
    result = [sum(sums, z[0])] * n
    for k in half:
        roots = [cmath.exp(2j * math.pi * (j * k % n) / n) for j in half]
        even = sum((x.scaled(root.real) for x, root in zip(sums, roots, strict=True)), z[0])
        first, *rest = (x.scaled(root.imag) for x, root in zip(differences, roots, strict=True))
        odd = sum(rest, first).turned()
        result[k], result[-k] = even - odd, even + odd
    return result


def _read(pairs: Node, at: Index) -> Pair:
    return Pair(view(pairs, (), (), 2 * at), view(pairs, (), (), 2 * at + 1))


def _written(pairs: Node, at: Index, z: Pair) -> Node:
    return update(update(pairs, z.x, (), 2 * at), z.y, (), 2 * at + 1)


def _passes(line: Node, roots: Node, radix: int, count: int, done: int) -> Node:
    """Join transforms of length `done`, `radix` at a time, and do so `count` times."""

    def one_pass(number: Index, line: Node) -> Node:
        # Not carried from pass to pass, or it couldn't be seen to be the same in every lane.
        spans = {i: done * radix**i for i in range(count)}
        span = sum((as_node(number).eq(i) * n for i, n in spans.items()), as_node(0))
        groups = elementwise("quotient", line.size // 2 // radix, span)

        def at_frequency(group: Index, k: Index, line: Node) -> Node:
            places = [(group * radix + j) * span + k for j in range(radix)]
            z = [_read(line, place) for place in places]
            z[1:] = [x * _read(roots, j * k * groups) for j, x in enumerate(z[1:], 1)]
            for place, value in zip(places, _butterfly(z), strict=True):
                line = _written(line, place, value)
            return line

        return loop(groups, lambda g, x: loop(span, lambda k, x: at_frequency(g, k, x), x), line)

    return loop(count, one_pass, line)


def _entry(x: Node, *index: Index) -> Node:
    for i in index:
        x = row(x, i)
    return x


def _expand(step: Node, x: Node, y: Node, order: Node, roots: Node) -> Node:
    (outer, n, inner), strides = x.shape, c_strides(step.shape)

    def one_line(i: Index, k: Index, result: Node) -> Node:
        def load(j: Index, line: Node) -> Node:
            return _written(line, j, Pair(*(_entry(part, i, row(order, j), k) for part in (x, y))))

        line, done = loop(n, load, empty((2 * n,))), 1
        for radix, same in itertools.groupby(_radices(n)):
            count = len(list(same))
            line, done = _passes(line, roots, radix, count, done), done * radix**count

        def store(j: Index, result: Node) -> Node:
            z, at = _read(line, j), i * strides[1] + j * strides[2] + k * strides[3]
            return update(update(result, z.x, (), at), z.y, (), at + strides[0])

        return loop(n, store, result)

    return loop(
        outer, lambda i, z: loop(inner, lambda k, z: one_line(i, k, z), z), empty(step.shape)
    )


def _value(step: Node, x: NDArray[Any], y: NDArray[Any], *tables: Any) -> NDArray[Any]:
    z = np.fft.fft(x + 1j * y, axis=2)
    return np.stack([z.real, z.imag], 1)


def _pull(back: Pullback, node: Node, cotangent: Node) -> None:
    """The adjoint is the same transform, with the two parts exchanged before and after."""
    x, y, *tables = node.args
    both = make("fourier", (row(cotangent, 1), row(cotangent, 0), *tables), (), node.shape, FLOAT)
    back.add(x, row(both, 1))
    back.add(y, row(both, 0))


define(Op("fourier", _value, _pull, _expand))
