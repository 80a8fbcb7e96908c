"""Slices whose ends are traced integers.

One of constant length that provably lies inside its array is a plain view. Any other is a view of
the longest stretch that it can cover, with a mask.
"""

import operator
from typing import Any, NamedTuple

from fermiac.graph.arithmetic import maximum, quotient, where
from fermiac.graph.arrays import arange, clamped
from fermiac.graph.nodes import INT, Node, as_node, cast, known
from fermiac.tracing.numpy.ranges import bounds
from fermiac.tracing.tracer import Tracer


class Chunk(NamedTuple):
    start: Node | int
    length: int
    step: int
    mask: Node | None = None


class Span(NamedTuple):
    """A slice as counted in its own direction: from the end, if that is backwards."""

    first: Node
    stop: Node
    step: int

    def covers(self, places: Node) -> Node:
        inside = (places >= self.first) & (places < self.stop)
        if abs(self.step) == 1:
            return inside
        distance = places - maximum(self.first, 0)
        return inside & distance.eq(quotient(distance, self.step) * self.step)


def _is_computed(end: Any) -> bool:
    return isinstance(end, Tracer) and known(end.node) is None


def _from_start(end: Any, n: Node | int) -> Node:
    if _is_computed(end) and (end.shape or end.dtype.kind not in "iu"):
        raise TypeError("slice indices must be integers")
    index = cast(end.node if _is_computed(end) else operator.index(end), INT)
    low, high = bounds(index)
    return index if low >= 0 else index + n if high < 0 else where(index < 0, index + n, index)


def span(item: slice, n: Node | int) -> Span:
    step = 1 if item.step is None else operator.index(item.step)

    def counted(end: Any, default: Node | int) -> Node:
        if end is None:
            return as_node(default)
        return _from_start(end, n) if step > 0 else n - 1 - _from_start(end, n)

    return Span(counted(item.start, 0), counted(item.stop, n), step)


def stretch(item: slice, n: int) -> Chunk:
    """What a slice takes from an axis of length `n`."""
    if not (_is_computed(item.start) or _is_computed(item.stop)):
        chosen = range(*item.indices(n))
        return Chunk(chosen.start if chosen else 0, len(chosen), chosen.step)
    first, stop, step = whole = span(item, n)
    least, most = bounds(stop - first)
    if least == most and bounds(first)[0] >= 0 and bounds(stop)[1] <= n:
        length = len(range(0, int(most), abs(step)))
        return Chunk(first if step > 0 else n - 1 - first, length, step)
    width = int(min(max(most, 1), n))
    start = clamped(first, n - width + 1) if width < n else 0
    mask = whole.covers(arange(width) + start)
    return Chunk(start, width, 1, mask) if step > 0 else Chunk(n - 1 - start, width, -1, mask)
