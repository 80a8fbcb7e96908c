"""The builtins, and the helpers of the standard library, that take or make iterables."""

from __future__ import annotations

import bisect
import builtins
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
from fermiac.tracing.python.origins import is_open, python_method
from fermiac.tracing.python.stacked import is_stacked, whole
from fermiac.tracing.python.values import ATOMS, Raised, tuple_like, undecided
from fermiac.tracing.tracer import Tracer, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_ABSENT: Any = object()
_LONG = 100  # a list of this many traced numbers is made as a rolled loop would make it


def _stream(machine: Machine, source: Source) -> Any:
    return machine.heap.born(Stream(lambda: source))


def _items(machine: Machine, x: Any) -> Any:
    """A traced array if the items are numbers that can be treated all at once, or else a list."""
    if isinstance(x, Tracer | np.ndarray) and x.ndim:
        x = Arguments(machine).ready(x)
        if isinstance(x, Tracer):
            return x
    items = listed(machine, x)
    array = machine.lists.array(items) if is_stacked(items) and items[0].form is None else None
    return items if array is None else array


def _are_atoms(items: Any) -> bool:
    return type(items) is list and ATOMS.issuperset(map(type, items))


@handles(sum)
def _sum(machine: Machine, iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(iterable, Stream) and (run := iterable.take_generator()):
        run(sink := machine.heap.born({"total": start}))
        return sink["total"]
    items = _items(machine, iterable)
    if isinstance(items, Tracer):
        return machine.call(operator.add, start, items.sum(0))
    if _are_atoms(items) and type(start) in ATOMS:
        return machine.natively(sum, items, start)
    return machine.call(prelude.folded, operator.add, items, start)


@handles(math.prod)
def _prod(machine: Machine, iterable: Any, /, *, start: Any = 1) -> Any:
    return machine.call(prelude.folded, operator.mul, iterable, start)


@handles(math.fsum)
def _fsum(machine: Machine, iterable: Any) -> Any:
    items = _items(machine, iterable)
    return machine.natively(math.fsum, items) if _are_atoms(items) else _sum(machine, items, 0.0)


def _bisect(side: str, machine: Machine, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 2 or kwargs or not Arguments(machine).holds_traced(args):
        return NotImplemented
    return machine.call(np.searchsorted, *args, side)


handles(bisect.bisect_left)(functools.partial(_bisect, "left"))
handles(bisect.bisect_right)(functools.partial(_bisect, "right"))


def _extreme(name: str, machine: Machine, *args: Any, key: Any = None, **default: Any) -> Any:
    items = _items(machine, args[0] if len(args) == 1 else args)
    if isinstance(items, Tracer) and key is None and not default:
        return getattr(items, name)()
    if type(items) is list and (not items or (_are_atoms(items) and key is None)):
        return machine.natively(getattr(builtins, name), items, **default)
    beats = operator.gt if name == "max" else operator.lt
    return machine.call(prelude.extreme, beats, items, key, *default.values())


handles(max)(functools.partial(_extreme, "max"))
handles(min)(functools.partial(_extreme, "min"))


@handles(any)
def _any(machine: Machine, iterable: Any) -> Any:
    items = _items(machine, iterable)
    return items.any() if isinstance(items, Tracer) else machine.call(prelude.any_is, True, items)


@handles(all)
def _all(machine: Machine, iterable: Any) -> Any:
    items = _items(machine, iterable)
    if isinstance(items, Tracer):
        return items.all()
    return machine.call(operator.not_, machine.call(prelude.any_is, False, items))


@handles(sorted)
def _sorted(machine: Machine, iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = _items(machine, iterable) if key is None else listed(machine, iterable)
    if isinstance(items, Tracer):
        if items.ndim > 1:
            raise UntraceableError("the rows of an array can't be sorted without a key")
        return _list(machine, np.sort(items)[:: -1 if reverse else 1])
    items = machine.lists.plain(items)
    scores = items if key is None else [machine.call(key, item) for item in items]
    if not any(isinstance(score, Tracer) for score in scores):
        order = machine.natively(sorted, range(len(items)), key=scores.__getitem__, reverse=reverse)
        return machine.heap.born([items[i] for i in order])
    values = machine.call(np.array, scores)
    order = machine.call(np.argsort, -values if reverse else values, kind="stable")
    return machine.call(prelude.reordered, items, order)


@handles(functools.reduce)
def _reduce(machine: Machine, function: Any, iterable: Any, initial: Any = _ABSENT) -> Any:
    stream = _iter(machine, iterable)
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
    if strict and len({source.extent()[1] for source in sources}) > 1:
        raise Raised(ValueError("the arguments of zip() differ in length"))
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
        return traced_range(*ends)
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
    source, position = iterator.opened(), iterator.position
    iterator.position += 1
    length, most = source.extent()
    if position >= most:
        return machine.natively(next, iter(()), *default)
    return machine.call(prelude.item_if, position < length, source.item, position, default)


@handles(list)
def _list(machine: Machine, x: Any = ()) -> Any:
    if type(x) is Tracer and x.ndim == 1 and len(x) >= max(_LONG, machine.shortest_rolled):
        machine.rolled.append(len(x))
        return machine.heap.born([whole(None, [machine.memory.node(x)])])
    return listed(machine, x)


@handles(np.ndarray.tolist)
def _tolist(machine: Machine, x: Any) -> Any:
    return _list(machine, x) if type(x) is Tracer and x.ndim == 1 else NotImplemented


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
