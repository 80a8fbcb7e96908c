"""Things to loop over, as sequences that can be read at a traced position."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fermiac.graph.nodes import INT
from fermiac.tracing.kinds import as_python, kind_of, relabelled, unboxed
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.numpy.ranges import bounds
from fermiac.tracing.python.heap import check_shape, keeps_state
from fermiac.tracing.python.origins import python_method
from fermiac.tracing.python.others import taken_apart
from fermiac.tracing.python.stacked import is_stacked
from fermiac.tracing.python.values import Raised, Undecided, is_array, is_pandas, undecided
from fermiac.tracing.tracer import Tracer, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

MOST_ITEMS = 1_000_000  # taken from an iterator of unknown length


class Source(NamedTuple):
    extent: Callable[[], tuple[Any, Any]]
    """The length, which may be traced, and a bound on it. Either may be infinite."""
    item: Callable[[Any], Any]


class Cursor:
    """What a `for` loop keeps on the stack."""

    def __init__(self, source: Source, position: Any) -> None:
        self.source, self.position = source, position


SPENT = Cursor(Source(lambda: (0, 0), lambda _: None), 0)
"""Stands for the cursor of a loop that has been left, until it is dropped from the stack."""


class Stream:
    """An iterator, such as a generator or what `zip` returns. One loop can take what is left."""

    def __init__(self, start: Callable[[], Source]) -> None:
        self.start, self.position, self.taken = start, 0, False
        self.source: Source | None = None
        self.run: Callable[[Any], None] | None = None
        """For a generator: sends all it yields to a list, or adds it to the "total" of a dict."""

    def take_generator(self) -> Callable[[Any], None] | None:
        """`run`, if it is a generator that hasn't started."""
        if self.taken or self.source or not self.run:
            return None
        self.taken = True
        return self.run

    def opened(self) -> Source:
        if self.taken:
            raise UntraceableError("an iterator is used again after a loop over it")
        self.source = self.source or self.start()
        return self.source


class Range:
    """A range with traced ends."""

    def __init__(self, source: Source) -> None:
        self.source = source


def counted(start: Any, step: Any, length: Any) -> Source:
    most = length
    if isinstance(length, Tracer):
        least, most = (end if math.isinf(end) else max(int(end), 0) for end in bounds(length.node))
        length = most if least == most else length
    python = all(kind_of(x).python is True for x in (start, step))

    def item(i: Any) -> Any:
        return as_python(start + i * step) if python else start + i * step

    return Source(lambda: (length, most), item)


def traced_range(*ends: Any) -> Range:
    ends = tuple(as_python(x if isinstance(x, Tracer) else operator.index(x)) for x in ends)
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    if any(isinstance(x, Tracer) and (x.shape or x.node.dtype != INT) for x in ends):
        raise UntraceableError("a range needs integers")
    step = operator.index(step)
    span = stop - start if step > 0 else start - stop
    return Range(counted(start, step, span if abs(step) == 1 else -(-span // abs(step))))


def zipped(sources: list[Source]) -> Source:
    def extent() -> tuple[Any, Any]:
        lengths, limits = zip(*(source.extent() for source in sources), strict=True)
        length = most = min(limits)
        for other in lengths:
            if isinstance(other, Tracer):
                length = other if length is math.inf else np.minimum(length, other)
        return length, most

    return Source(extent, lambda i: tuple([source.item(i) for source in sources]))


def backwards(source: Source) -> Source:
    length, most = source.extent()
    return Source(lambda: (length, most), lambda i: source.item(length - 1 - i))


def extent_of(items: Any) -> tuple[Any, Any]:
    """The length of a list, tuple or array, and a bound on it."""
    check_shape(items)
    if is_stacked(items):
        return items[0].length + (len(items) - 1), items[0].most + len(items) - 1
    return len(items), len(items)


def _rest(source: Source, done: int) -> Source:
    if not done:
        return source
    return Source(lambda: tuple(n - done for n in source.extent()), lambda i: source.item(i + done))


def source_of(machine: Machine, x: Any) -> Source:
    if isinstance(x, Undecided):
        raise undecided()
    if isinstance(x, Masked):
        return _selected(x)
    if type(x) is range:
        return counted(x.start, x.step, len(x))
    if isinstance(x, Range):
        return x.source
    if isinstance(x, Cursor):
        return _rest(x.source, x.position)
    if isinstance(x, Stream):
        source, x.taken = x.opened(), True
        return _rest(source, x.position)
    if (whole := taken_apart(x)) is not None:
        return whole.source(machine, x)
    if method := python_method(x, "__iter__"):
        iterator = machine.call(method, x)
        return source_of(machine, _drained(machine, x) if iterator is x else iterator)
    if isinstance(x, Tracer) and not x.ndim:
        raise Raised(TypeError("a number is not iterable"))
    if isinstance(x, Tracer) and x.labels and x.ndim > 1:
        raise UntraceableError("a loop over a DataFrame of traced values can't be compiled")
    unboxes = getattr(x, "ndim", 0) == 1 and bool(
        kind_of(x).labels
    )  # pandas gives Python's numbers
    if isinstance(x, Tracer):
        x = relabelled(x) if unboxes else x
    elif not (isinstance(x, list | tuple) or is_array(x)):
        x = _listed(machine, x)

    def item(i: Any) -> Any:
        value = machine.call(operator.getitem, x, i)
        if not (unboxes and is_array(x)):
            return value
        return value.item() if isinstance(value, np.generic) else unboxed(value)

    return Source(lambda: extent_of(x), item)


def _selected(x: Masked) -> Source:
    if x.axis:
        raise undecided()
    rows = x.full[np.argsort(Tracer(~x.mask).ravel().astype(int), kind="stable")]
    length = x.length
    return Source(lambda: (length, len(rows)), rows.__getitem__)


def _drained(machine: Machine, iterator: Any) -> list[Any]:
    items: list[Any] = machine.heap.born([])
    while True:
        try:
            items.append(machine.call(type(iterator).__next__, iterator))
        except Raised as raised:
            if not isinstance(raised.exception, StopIteration):
                raise
            return items


def _listed(machine: Machine, x: Any) -> Any:
    if is_pandas(x) and getattr(x, "ndim", 0) == 1 and x.dtype.kind in "biuf":
        return x.to_numpy()
    if isinstance(x, Iterator) and not machine.heap.exclusive(x):
        raise keeps_state()
    check_shape(x)
    if not isinstance(x, dict):
        machine.heap.read(x)
    if isinstance(x, itertools.groupby):  # a group is gone once the next has been asked for
        x = ((key, list(group)) for key, group in x)
    items = machine.natively(lambda: list(itertools.islice(x, MOST_ITEMS)))
    if len(items) == MOST_ITEMS:
        raise UntraceableError(f"an iterator has {MOST_ITEMS:,} items or more")
    return items


def listed(machine: Machine, x: Any) -> list[Any]:
    """A new list of the items of anything, which may be stacked."""
    if isinstance(x, Stream) and (run := x.take_generator()):
        return _yields(machine, run)
    if type(x) in (list, tuple):
        check_shape(x)
        machine.heap.read(x)
        return machine.heap.born(list(x))  # type: ignore[no-any-return]
    source = source_of(machine, x)
    length, _ = source.extent()
    if not isinstance(length, int):
        raise undecided()
    machine.spend(length)
    return machine.heap.born([source.item(i) for i in range(length)])  # type: ignore[no-any-return]


def generator(machine: Machine, run: Callable[[Any], None]) -> Stream:
    """A generator runs to its end as soon as its first item is wanted."""

    def start() -> Source:
        # A loop over it may stop early, and a handler could show how far it had got.
        unsure = machine.catches or any(frame.flow.stops_early for frame in machine.frames[-1:])
        with machine.running_ahead() if unsure else contextlib.nullcontext():
            items = _yields(machine, run)
        return source_of(machine, items)

    stream: Stream = machine.heap.born(Stream(start))
    stream.run = run
    return stream


def _yields(machine: Machine, run: Callable[[Any], None]) -> list[Any]:
    items: list[Any] = machine.heap.born([])
    run(items)
    return items
