"""Arrays of random length, such as `rng.exponential(size=rng.poisson(20))`.

Work entry by entry is put off until a reduction or a loop reads the result. For anything else the
entries are stored, in an array of limited length.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.numpy.masked import same_value
from fermiac.tracing.python import float_errors
from fermiac.tracing.python.iteration import Source, source_of
from fermiac.tracing.python.numbers import exact, is_number
from fermiac.tracing.python.origins import module_of
from fermiac.tracing.python.others import Method, StandIn
from fermiac.tracing.python.others.arrays import IN_PLACE, other_attribute
from fermiac.tracing.python.others.columns import (
    Column,
    Entries,
    applied,
    same,
)
from fermiac.tracing.python.others.folds import folded, reduced
from fermiac.tracing.python.promotion import ufunc_of
from fermiac.tracing.python.values import Undecided, undecided
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    may_raise,
    node_of,
    raise_if_any,
)

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_METHODS = {
    name for name in dir(np.ndarray) if name[0] != "_" and callable(getattr(np.ndarray, name))
}
_ENTRYWISE = {"clip": np.clip, "round": np.round, "where": np.where}
_RUNNING = {"cumsum": np.add, "cumprod": np.multiply}
_BUILTINS = (sum, max, min, any, all, len)


class Drawn(StandIn):
    """Its detail is a dict, so that each path sees its own changes to the "entries"."""

    __slots__ = ()
    real, family = np.ndarray, "drawn"

    def now(self) -> Any:
        """`Entries`, or an ordinary selection once they have been stored."""
        if isinstance(entries := self.detail["entries"], Undecided):
            raise undecided()
        return entries

    def source(self, machine: Machine, x: Any) -> Source:
        if not isinstance(entries := self.now(), Entries):
            return source_of(machine, entries)
        machine.heap.frozen[id(self.detail)] = self.detail  # the loop would miss a change
        length = entries.length()
        return Source(lambda: (length, math.inf), entries.item)


def taken_apart(x: Drawn) -> Drawn:
    return x


def made(entries: Entries) -> Drawn:
    return Drawn((), entries.machine.heap.born({"entries": entries}))


def _replace(machine: Machine, x: Drawn, entries: Any) -> None:
    machine.heap.write(x.detail)
    x.detail["entries"] = entries


def _stored(machine: Machine, x: Any) -> Any:
    if type(x) in (list, tuple) and any(isinstance(item, Drawn) for item in x):
        return type(x)(_stored(machine, item) for item in x)
    if not isinstance(x, Drawn):
        return x
    if not isinstance(entries := x.now(), Entries):
        return entries
    selection = entries.in_memory()
    if machine.heap.exclusive(x.detail) and id(x.detail) not in machine.heap.frozen:
        _replace(machine, x, selection)
    else:  # a change to either would miss the other
        machine.memory.freeze(selection)
        machine.heap.frozen[id(x.detail)] = x.detail
    return selection


def aligned(operands: Any) -> tuple[Entries, list[Any]] | None:
    """If all are single numbers, or entries in the same places: some such, and each as a source."""
    now = [x.now() if isinstance(x, Drawn) else x for x in operands]
    found = [x for x in now if isinstance(x, Entries)]
    if not (found and all(isinstance(x, Entries) or is_number(x) for x in now)):
        return None
    first = found[0]
    if not all(same(x.kept, first.kept) for x in found):
        return None
    for x in found:
        check_size(x.size, first.size)
    return first, [x.column if isinstance(x, Entries) else x for x in now]


def check_size(a: Array, b: Array) -> None:
    if not same_value(a.node, b.node):
        raise_if_any(a != b, InexactError("arrays of two random lengths are combined"))


def attribute(machine: Machine, x: Drawn, name: str) -> Any:
    if not isinstance(entries := x.now(), Entries):
        return machine.call(getattr, entries, name)
    if name in ("size", "shape"):
        return entries.length() if name == "size" else (entries.length(),)
    if name in ("ndim", "dtype"):
        return 1 if name == "ndim" else entries.column.dtype
    return other_attribute(x, name, _METHODS)


def call(machine: Machine, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    module, name = module_of(function), getattr(function, "__name__", "")
    is_draw = isinstance(getattr(function, "__self__", None), Generator) or name == "rvs"
    if is_draw and name not in ("choice", "permutation", "shuffle"):
        return NotImplemented  # `draw` is asked in its turn
    if isinstance(function, Method):
        name = function.name
    elif not (is_draw or module.startswith(("numpy", "scipy", "math")) or ufunc_of(function)):
        known = (*_BUILTINS, list, sorted, operator.getitem, operator.setitem, operator.contains)
        if not any(function is f for f in known):
            return NotImplemented
        if function in known[-3:] and not isinstance(args[0], Drawn | Tracer | np.ndarray):
            return NotImplemented
    result = NotImplemented
    if machine.settings == float_errors.DEFAULTS and not module.startswith("numpy.ma"):
        result = _entry_by_entry(machine, function, name, args, kwargs)
    if result is not NotImplemented:
        return result
    stored = [_stored(machine, x) for x in (*args, *kwargs.values())]
    if all(map(operator.is_, stored, (*args, *kwargs.values()))):
        return NotImplemented
    function = getattr(np.ndarray, name) if isinstance(function, Method) else function
    named = dict(zip(kwargs, stored[len(args) :], strict=True))
    return machine.call(function, *stored[: len(args)], **named)


def _entry_by_entry(machine: Machine, function: Any, name: str, args: Any, kwargs: Any) -> Any:
    ufunc, first = ufunc_of(function), args[0] if args else None
    x = first.now() if isinstance(first, Drawn) else None
    of_numpy = isinstance(function, Method) or function is getattr(np, name, None)
    if (
        isinstance(x, Entries)
        and len(args) == 1
        and not ufunc
        and (of_numpy or function in _BUILTINS)
    ):
        if name in _RUNNING and not kwargs:
            return made(x.running(_RUNNING[name]))
        if name in ("copy", "array", "round") and not kwargs:
            column = applied(machine, np.round, x.column) if name == "round" else x.column
            return made(x.holding(column))
        return reduced(x, name, not of_numpy, **kwargs)
    if kwargs:
        return NotImplemented
    if function is operator.getitem and isinstance(x, Entries) and is_number(args[1]):
        return _item(x, exact(args[1]))
    if of_numpy and name == "astype" and isinstance(x, Entries) and len(args) == 2:
        return made(
            x.holding(applied(machine, functools.partial(np.array, dtype=args[1]), x.column))
        )
    if (lined_up := aligned(args)) is None:
        return NotImplemented
    entries, sources = lined_up
    if function is operator.getitem or function is operator.setitem:
        return _by_mask(machine, first, entries, *sources)
    if (ufunc is np.matmul or (of_numpy and name == "dot")) and not any(map(is_number, args)):
        return folded(entries.holding(applied(machine, np.multiply, *sources)), np.add)
    if ufunc and not ufunc.signature and (len(args), 1) == (ufunc.nin, ufunc.nout):
        column = applied(machine, IN_PLACE.get(id(function), function), *sources)
        if id(function) not in IN_PLACE or x is None:
            return made(entries.holding(column))
        if column.dtype != x.column.dtype:
            return NotImplemented
        _replace(machine, args[0], entries.holding(column))
        return first
    if of_numpy and name in _ENTRYWISE and len(args) <= 3 and (name != "where" or len(args) == 3):
        return made(entries.holding(applied(machine, _ENTRYWISE[name], *sources)))
    return NotImplemented


def _item(x: Entries, index: Any) -> Any:
    if node_of(index).dtype != "int64":
        return NotImplemented
    length = x.length()
    may_raise(node_of((index >= length) | (index < -length)), IndexError("index is out of bounds"))
    return x.item(np.where(Tracer(node_of(index < 0)), index + length, index))


def _by_mask(machine: Machine, target: Any, x: Entries, column: Any, mask: Any, *new: Any) -> Any:
    """`target[mask]`, or `target[mask] = number`."""
    if not (isinstance(column, Column) and isinstance(mask, Column) and mask.dtype == bool):
        return NotImplemented
    if not new:
        kept = mask if x.kept is None else applied(machine, np.logical_and, x.kept, mask)
        return made(Entries(machine, x.size, column, kept))
    if not is_number(new[0]):
        return NotImplemented
    changed = applied(machine, np.where, mask, new[0], column)
    if changed.dtype != column.dtype:
        return NotImplemented
    return _replace(machine, target, x.holding(changed))
