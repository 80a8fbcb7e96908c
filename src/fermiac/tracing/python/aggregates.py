"""The builtins that take all the items of an iterable: sums, extremes, sorting and lists."""

from __future__ import annotations

import bisect
import builtins
import functools
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.arrays import concatenate, reduce
from fermiac.graph.nodes import broadcast
from fermiac.tracing.kinds import (
    BIG,
    PYTHON,
    Kind,
    as_python,
    check_size,
    kind_of,
    real_dtype,
    relabelled,
    with_kind,
)
from fermiac.tracing.narrow import held_as
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python import prelude
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.python.iteration import (
    Stream,
    listed,
)
from fermiac.tracing.python.stacked import is_stacked, whole
from fermiac.tracing.python.totals import COMPENSATES, final_total, new_total
from fermiac.tracing.python.values import ATOMS, undecided
from fermiac.tracing.tracer import (
    InexactError,
    Tracer,
    UntraceableError,
    node_of,
    raise_if_any,
)

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_LONG = 100  # a list of this many traced numbers is made as a rolled loop would make it


def _items(machine: Machine, x: Any) -> Any:
    """A traced array if the items are numbers that can be treated all at once, or else a list."""
    if isinstance(x, Tracer | np.ndarray) and x.ndim:
        x = Arguments(machine).ready(x)
        if isinstance(x, Tracer):
            return relabelled(x, python=True) if x.labels and x.ndim == 1 else x
    items = listed(machine, x)
    if not (is_stacked(items) and items[0].form is None):
        return items
    array, kind = machine.lists.array(items), machine.lists.packed(items).kind
    assert isinstance(array, Tracer)
    return (
        items
        if kind.dtype is BIG
        else relabelled(array, kind.labels and (None, *kind.labels), kind.python)
    )


def _entry(items: Tracer, value: Any) -> Any:
    """A value of the same kind as the entries of what `_items` gave."""
    labels = items.labels and items.labels[1:]
    return with_kind(value, kind_of(items)._replace(labels=labels or None))


def _added(order: str, items: Any, start: Any = 0) -> Any:
    """The sum of floats in one of the graph's `SUMS`."""
    if isinstance(items, Masked):
        if items.axis:
            raise undecided()
        items = np.where(Tracer(items.mask), items.full, 0.0)
    terms = (
        []
        if type(start) is int and not start
        else [broadcast(node_of(start), (1, *items.shape[1:]))]
    )
    return Tracer(reduce(order, concatenate([*terms, items.node]), [0]))


def _total(items: Any) -> Any:
    """Adding one entry after another keeps a narrow type, which NumPy's own sum would widen."""
    kind = kind_of(items)
    total = _added(_order_for(items), items) if items.dtype.kind == "f" else items.sum(0)
    if kind.dtype is not None:
        total = Tracer(held_as(total.node, kind.dtype))
    elif kind.python is not False and items.dtype.kind == "i":
        check_size(abs(items.astype(float)).sum(0))
    total = _entry(items, total)
    if isinstance(items, Masked) and kind.python is False and not total.ndim:
        total.python = items.length == 0
    return total


def _order_for(items: Tracer) -> str:
    return "compensated" if items.python is True and COMPENSATES else "in_turn"


def _are_atoms(items: Any) -> bool:
    return type(items) is list and ATOMS.issuperset(map(type, items))


@handles(sum)
def _sum(machine: Machine, iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(iterable, Stream) and (run := iterable.take_generator()):
        run(sink := new_total(machine, start))
        return final_total(machine, sink)
    items = _items(machine, iterable)
    if isinstance(items, Tracer):
        result = machine.call(operator.add, start, _total(items))
        if type(start) is float and start and real_dtype(items).char == "d":  # it is added first
            return with_kind(_added(_order_for(items), items, start), kind_of(result))
        return result
    if _are_atoms(items) and type(start) in ATOMS:
        return machine.natively(sum, items, start)
    if COMPENSATES:
        return machine.call(prelude.summed, items, start)
    return machine.call(prelude.folded, operator.add, items, start)


@handles(math.prod)
def _prod(machine: Machine, iterable: Any, /, *, start: Any = 1) -> Any:
    return machine.call(prelude.folded, operator.mul, iterable, start)


@handles(math.fsum)
def _fsum(machine: Machine, iterable: Any) -> Any:
    items = _items(machine, iterable)
    if _are_atoms(items):
        return machine.natively(math.fsum, items)
    terms = machine.call(np.asarray, items, float)
    if not isinstance(terms, Tracer):
        return machine.natively(math.fsum, terms)
    total, size = _added("compensated", terms), abs(terms).max(initial=0.0)
    raise_if_any(np.isnan(total) & (size == math.inf), ValueError("-inf + inf in fsum"))
    raise_if_any(~np.isfinite(total) & (size < math.inf), OverflowError("overflow in fsum"))
    return as_python(total)


def _bisect(side: str, machine: Machine, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 2 or kwargs or not Arguments(machine).holds_traced(args):
        return NotImplemented
    return as_python(machine.call(np.searchsorted, *args, side))


handles(bisect.bisect_left)(functools.partial(_bisect, "left"))
handles(bisect.bisect_right)(functools.partial(_bisect, "right"))


def _extreme(name: str, machine: Machine, *args: Any, key: Any = None, **default: Any) -> Any:
    items = _items(machine, args[0] if len(args) == 1 else args)
    if isinstance(items, Tracer) and items.ndim == 1 and key is None and not default:
        if items.dtype.kind != "f":
            return _entry(items, getattr(items, name)())
        # Nothing beats NaN, and it beats nothing: so it is the result only if it comes first.
        others = np.where(np.isnan(items), -math.inf if name == "max" else math.inf, items)
        best = getattr(others, name)()
        return _entry(items, np.where(np.isnan(items[0]), math.nan, best))
    if type(items) is list and (not items or (_are_atoms(items) and key is None)):
        return machine.natively(getattr(builtins, name), items, **default)
    beats = operator.gt if name == "max" else operator.lt
    return machine.call(prelude.extreme, beats, items, key, *default.values())


handles(max)(functools.partial(_extreme, "max"))
handles(min)(functools.partial(_extreme, "min"))


@handles(any)
def _any(machine: Machine, iterable: Any) -> Any:
    with machine.running_ahead():
        items = _items(machine, iterable)
    if isinstance(items, Tracer):
        return as_python(items.any())
    return machine.call(prelude.any_is, True, items)


@handles(all)
def _all(machine: Machine, iterable: Any) -> Any:
    with machine.running_ahead():
        items = _items(machine, iterable)
    if isinstance(items, Tracer):
        return as_python(items.all())
    return machine.call(operator.not_, machine.call(prelude.any_is, False, items))


@handles(sorted)
def _sorted(machine: Machine, iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = _items(machine, iterable) if key is None else listed(machine, iterable)
    if isinstance(items, Tracer):
        if items.ndim > 1:
            raise UntraceableError("the rows of an array can't be sorted without a key")
        raise_if_any(np.isnan(items), InexactError("NaN is sorted"))
        return _entries(machine, np.sort(items)[:: -1 if reverse else 1], kind_of(items))
    items = machine.lists.plain(items)
    scores = items if key is None else [machine.call(key, item) for item in items]
    if not any(isinstance(score, Tracer) for score in scores):
        order = machine.natively(sorted, range(len(items)), key=scores.__getitem__, reverse=reverse)
        return machine.heap.born([items[i] for i in order])
    values = machine.call(np.array, scores)
    raise_if_any(np.isnan(values), InexactError("NaN is sorted"))
    order = machine.call(np.argsort, -values if reverse else values, kind="stable")
    return machine.call(prelude.reordered, items, order)


@handles(list)
def _list(machine: Machine, x: Any = ()) -> Any:
    if type(x) is Tracer and x.ndim == 1:
        return _entries(machine, x, PYTHON if x.labels else kind_of(x))
    return listed(machine, x)


def _entries(machine: Machine, x: Any, kind: Kind) -> Any:
    """A list of a vector's entries."""
    if kind is PYTHON and x.dtype.kind in "iu":
        check_size(x)
    if type(x) is Tracer and len(x) >= max(_LONG, machine.shortest_rolled):
        machine.rolled.append(len(x))
        return machine.heap.born([whole(None, [machine.memory.node(x)], kind)])
    return machine.heap.born([with_kind(item, kind) for item in listed(machine, relabelled(x))])


@handles(np.ndarray.tolist)
def _tolist(machine: Machine, x: Any) -> Any:
    return _entries(machine, x, PYTHON) if type(x) is Tracer and x.ndim == 1 else NotImplemented
