"""The builtins, and the helpers of the standard library, that make and advance iterators."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.python import prelude
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.containers import as_dict
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.python.heap import keeps_state
from fermiac.tracing.python.iteration import (
    Source,
    Stream,
    backwards,
    counted,
    listed,
    source_of,
    traced_range,
    zipped,
)
from fermiac.tracing.python.numbers import exact
from fermiac.tracing.python.origins import is_open, python_method
from fermiac.tracing.python.values import Raised, tuple_like, undecided
from fermiac.tracing.tracer import (
    Tracer,
    UntraceableError,
    may_raise,
    node_of,
    raise_if_any,
)

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_ABSENT: Any = object()


def _stream(machine: Machine, source: Source) -> Any:
    return machine.heap.born(Stream(lambda: source))


@handles(functools.reduce)
def _reduce(machine: Machine, function: Any, iterable: Any, initial: Any = _ABSENT) -> Any:
    stream = _iter(machine, iterable)
    if initial is _ABSENT:
        is_empty = stream.opened().extent()[0] <= stream.position
        raise_if_any(is_empty, TypeError("reduce() of empty iterable with no initial value"))
    start = _next(machine, stream) if initial is _ABSENT else initial
    return machine.call(prelude.folded, function, stream, start)


@handles(itertools.accumulate)
def _accumulate(machine: Machine, iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    stream = _iter(machine, iterable)
    start = _next(machine, stream) if initial is None else initial
    return machine.call(prelude.accumulated, func or operator.add, stream, start)


@handles(map)
def _map(machine: Machine, function: Any, *iterables: Any) -> Any:
    return machine.call(prelude.mapped, function, _zip(machine, *iterables))


@handles(itertools.starmap)
def _starmap(machine: Machine, function: Any, rows: Any) -> Any:
    return machine.call(prelude.mapped, function, rows)


@handles(filter)
def _filter(machine: Machine, function: Any, iterable: Any) -> Any:
    return machine.call(prelude.filtered, function, iterable)


@handles(itertools.chain)
def _chain(machine: Machine, *parts: Any) -> Any:
    return machine.call(prelude.chained, parts)


@handles(zip)
def _zip(machine: Machine, *iterables: Any, strict: bool = False) -> Any:
    sources = [source_of(machine, x) for x in iterables]
    lengths = [source.extent()[0] for source in sources] if strict else []
    unequal = ValueError("the arguments of zip() differ in length")
    if any(isinstance(length, Tracer) for length in lengths):
        for length in lengths[1:]:
            may_raise(node_of(length != lengths[0]), unequal)
    elif len(set(lengths)) > 1:
        raise Raised(unequal)
    return _stream(machine, zipped(sources) if sources else counted(0, 1, 0))


@handles(enumerate)
def _enumerate(machine: Machine, iterable: Any, start: Any = 0) -> Any:
    return _zip(machine, _count(machine, start), iterable)


@handles(itertools.count)
def _count(machine: Machine, start: Any = 0, step: Any = 1) -> Any:
    return _stream(machine, counted(start, step, math.inf))


@handles(itertools.repeat)
def _repeat(machine: Machine, item: Any, times: Any = math.inf) -> Any:
    return _stream(machine, Source(lambda: (times, times), lambda _: item))


@handles(itertools.pairwise)
def _pairwise(machine: Machine, iterable: Any) -> Any:
    extent, item = source_of(machine, iterable)
    pairs = Source(lambda: tuple(n - 1 for n in extent()), lambda i: (item(i), item(i + 1)))
    return _stream(machine, pairs)


@handles(itertools.islice)
def _islice(machine: Machine, iterable: Any, *ends: Any) -> Any:
    with machine.running_ahead():
        extent, item = source_of(machine, iterable)
    length = extent()[0]
    if isinstance(length, Tracer):
        raise undecided()
    chosen = range(sys.maxsize if length == math.inf else length)[slice(*ends)]
    return _stream(
        machine, Source(lambda: (len(chosen),) * 2, lambda i: item(chosen.start + i * chosen.step))
    )


@handles(reversed)
def _reversed(machine: Machine, x: Any) -> Any:
    method = python_method(x, "__reversed__")
    return machine.call(method, x) if method else _stream(machine, backwards(source_of(machine, x)))


@handles(range)
def _range(machine: Machine, *ends: Any) -> Any:
    if any(isinstance(end, Tracer) for end in ends):
        return traced_range(*map(exact, ends))
    return machine.natively(range, *ends)


@handles(iter)
def _iter(machine: Machine, x: Any) -> Any:
    return x if isinstance(x, Stream) else _stream(machine, source_of(machine, x))


@handles(next)
def _next(machine: Machine, iterator: Any, *default: Any) -> Any:
    if not machine.heap.birth(iterator):
        raise keeps_state()
    if not machine.heap.exclusive(iterator):
        raise UntraceableError("an iterator is advanced on only some branches")
    if not isinstance(iterator, Stream):
        method = python_method(iterator, "__next__")
        return (
            machine.call(method, iterator) if method else machine.natively(next, iterator, *default)
        )
    with machine.running_ahead():
        source, position = iterator.opened(), iterator.position
    iterator.position += 1
    length, most = source.extent()
    if position >= most:
        return machine.natively(next, iter(()), *default)
    return machine.call(prelude.item_if, position < length, source.item, position, default)


@handles(np.apply_along_axis)
def _apply_along_axis(machine: Machine, *args: Any, **kwargs: Any) -> Any:
    given = (*args, *kwargs.values())
    if any(map(is_open, given)) or Arguments(machine).holds_traced(given):
        return machine.call(prelude.along_axis, *args, **kwargs)
    return NotImplemented


@handles(tuple)
def _tuple(machine: Machine, x: Any = ()) -> Any:
    return x if type(x) is tuple else tuple(machine.lists.plain(listed(machine, x)))


@handles(tuple.__new__)
def _new_tuple(machine: Machine, cls: type, items: Any = ()) -> Any:
    return tuple_like(cls, _tuple(machine, items))


handles(dict)(as_dict)
