"""Sets that are given traced numbers, or tuples of them.

Such a set holds its `Members` in place of its items, beside the mark that makes the rest of the
interpreter refuse it. A loop over it is refused too, since its order depends on Python's hashes.
"""

from __future__ import annotations

import copy
import functools
import operator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fermiac.graph.arithmetic import minimum
from fermiac.graph.arrays import empty, stack
from fermiac.graph.nodes import FLOAT, Node, cast, const
from fermiac.tracing.kinds import EXACT, as_python, is_big
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.heap import check_shape
from fermiac.tracing.python.iteration import Range, Stream, listed
from fermiac.tracing.python.numbers import exact, is_number
from fermiac.tracing.python.others import StandIn, prelude
from fermiac.tracing.python.paths import Path
from fermiac.tracing.python.stacked import is_stacked, place_of
from fermiac.tracing.python.values import SPOILED
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    is_traced,
    may_raise,
    node_of,
)

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_ROOM = 1024  # members; they are searched in turn
_ON_AN_ITEM = (set.add, set.discard, set.remove, operator.contains, set.__contains__)


def _width(item: Any) -> int | None:
    return len(item) if isinstance(item, tuple) else None


def _numbers(item: Any, width: int | None) -> list[Any]:
    parts = list(item) if isinstance(item, tuple) else [item]
    if _width(item) != width or not (parts and all(map(is_number, parts))):
        raise UntraceableError("a set with traced members can hold only numbers, or like tuples")
    if any(not isinstance(x, Tracer) and (is_big(x) or abs(x) >= EXACT) for x in parts):
        raise UntraceableError("a set with traced members is given a huge number")
    return parts


class Members:
    """The first `count` rows are the members, in no order."""

    def __init__(self, items: set[Any], width: int | None, birth: Path) -> None:
        self.width, shape = width, (max(_ROOM, len(items)) + 1, width or 1)
        start = np.zeros(shape)
        for k, item in enumerate(items):
            start[k] = _numbers(item, width)
        self.rows: Array = Tracer(const(start) if items else empty(shape))
        self.count: Array = Tracer(const([len(items)]))
        self.rows.storage.birth = self.count.storage.birth = birth

    def _found(self, item: Any) -> tuple[Node, Node]:
        """An item's row, and its place, which is `count` if it isn't a member."""
        nodes = [node_of(exact(x)) for x in _numbers(item, self.width)]
        for x in nodes:
            unlike = x.ne(x) if x.dtype == FLOAT else abs(cast(x, FLOAT)) >= EXACT
            may_raise(unlike, InexactError("NaN or a huge integer is looked for in a set"))
        wanted = stack([cast(x, FLOAT) for x in nodes])
        return wanted, place_of(wanted, self.rows.node, self.size.node)

    @property
    def size(self) -> Array:
        return as_python(self.count[0])

    def item(self, k: Array) -> Any:
        return self.rows[k, 0] if self.width is None else tuple(self.rows[k].copy())

    def __deepcopy__(self, _: Any) -> NoReturn:
        raise UntraceableError("a set with traced members is copied")

    def has(self, item: Any) -> Array:
        return as_python(self.size > self._found(item)[1])

    def add(self, item: Any) -> None:
        wanted, place = self._found(item)
        last = len(self.rows) - 1
        may_raise(place >= last, InexactError(f"a set has over {last:,} members"))
        self.rows[Tracer(minimum(place, last))] = wanted
        self.count[0] = np.minimum(self.size + (self.size == place), last)

    def discard(self, item: Any, error: Exception | None = None) -> None:
        place, size = Tracer(self._found(item)[1]), self.size
        if error:
            may_raise(node_of(place == size), error)
        self.rows[place] = self.rows[np.maximum(size - 1, 0)]
        self.count[0] = size - (place < size)


def taken_apart(x: Any) -> None:
    return None


def attribute(machine: Machine, x: Any, name: str) -> Any:
    return NotImplemented


def _members(x: set[Any]) -> Members | None:
    if len(x) != 2 or SPOILED not in x:
        return None
    return next((item for item in x if isinstance(item, Members)), None)


def _opened(machine: Machine, x: set[Any], item: Any) -> Members:
    """From now on, and on every path, the set's items are its `Members`."""
    birth = machine.heap.birth(x)
    if birth is None or id(x) in machine.heap.touched:
        raise UntraceableError("a traced value is put in a set that was changed or made elsewhere")
    members = Members(x, _width(item), birth)
    x.clear()
    x.update((SPOILED, members))
    return members


def call(machine: Machine, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = NotImplemented
    if function is set and len(args) == 1 and not isinstance(args[0], set):
        result = _made(machine, args[0])
    elif args and type(args[0]) is set and not kwargs:
        result = _method(machine, function, *args)
    looks_inside = getattr(function, "__objclass__", None) in (set, frozenset)
    if result is NotImplemented and (looks_inside or function in (copy.copy, copy.deepcopy)):
        for x in args:
            check_shape(x)
    return result


def _made(machine: Machine, items: Any) -> Any:
    items = listed(machine, items) if isinstance(items, Stream) else items
    if not _holds_traced(machine, items):
        return machine.natively(set, listed(machine, items))
    _update(machine, made := machine.heap.born(set()), items)
    return made


def _update(machine: Machine, x: set[Any], items: Any) -> None:
    add = functools.partial(set.add, x)
    if type(items) is set and (members := _members(items)):
        machine.call(prelude.for_each_index, add, members.item, members.size)
    else:
        machine.call(prelude.for_each, add, items)


def _method(machine: Machine, function: Any, x: set[Any], *others: Any) -> Any:
    members = _members(x)
    if members and function is len:
        return members.size
    if len(others) != 1:
        return NotImplemented
    [other] = others
    if function is set.update or (function is operator.ior and type(other) is set):
        if members is None and not _holds_traced(machine, other):
            return NotImplemented
        _update(machine, x, other)
        return None if function is set.update else x
    if members and function in (operator.eq, operator.ne) and type(other) is set:
        equal = members.size == len(items := listed(machine, other))
        for item in items:
            equal &= members.has(item)
        return as_python(equal if function is operator.eq else ~equal)
    if not any(function is f for f in _ON_AN_ITEM):
        return NotImplemented
    is_test = function in _ON_AN_ITEM[3:]
    if members is None:
        if not is_traced(other) or (is_test and not isinstance(other, tuple)):
            return NotImplemented
        check_shape(x)
        machine.heap.read(x)
        members = Members(x, len(other), machine.path) if is_test else _opened(machine, x, other)
    if is_test:
        return members.has(other)
    if function is set.add:
        members.add(other)
    else:
        members.discard(other, KeyError("a traced key") if function is set.remove else None)
    return None


def _holds_traced(machine: Machine, items: Any) -> bool:
    if isinstance(items, StandIn | Range) or is_stacked(items):
        return True
    if type(items) is set and _members(items):
        return True
    return not isinstance(items, Stream) and Arguments(machine).holds_traced(items)
