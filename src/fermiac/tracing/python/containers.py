"""Lists, tuples, dicts and sets: their items and their methods."""

from __future__ import annotations

import math
import operator
from collections import defaultdict, deque
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.arrays import clamped, row, stack
from fermiac.graph.nodes import FLOAT, INT, Node, const, known
from fermiac.tracing.complex.values import Complex, is_complex_value
from fermiac.tracing.kinds import joint_kind, kind_of, numbers_kind, with_kind
from fermiac.tracing.numpy.indexing import in_range
from fermiac.tracing.numpy.ranges import bounds
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.heap import builtin_base, check_shape, instance_dict
from fermiac.tracing.python.iteration import listed
from fermiac.tracing.python.numbers import exact
from fermiac.tracing.python.stacked import is_stacked
from fermiac.tracing.python.values import (
    ATOMS,
    LOST,
    Choice,
    Raised,
    RealOrComplex,
    is_numeric,
    is_plain_object,
    tuple_like,
)
from fermiac.tracing.tracer import Tracer, UntraceableError, may_raise, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_MOST_KINDS = 8
_READERS = {
    *("get", "keys", "values", "items", "copy", "index", "count", "__len__", "__contains__"),
    *("union", "intersection", "difference", "issubset", "issuperset", "__iter__"),
}


def decided(x: Any) -> Any:
    """A traced number whose value is known, as that number; anything else as it is."""
    if isinstance(x := exact(x), Tracer) and not x.ndim and (value := known(x.node)) is not None:
        return value[()]
    return x


def _position(items: Any, index: Any) -> Any:
    """How the heap knows an entry of a list."""
    plain = isinstance(index, int | np.integer) and items and not is_stacked(items)
    return index % len(items) if plain else ...


def _picked(machine: Machine, items: list[Any], position: Node) -> Any:
    """`items[position]`, for items that are alike in all but their numbers."""
    first, kinds = items[0], set(map(type, items))
    if all(item is first for item in items):
        return first
    if kinds <= ATOMS and all(map(is_numeric, items)):
        kind, values = numbers_kind(items)
        return with_kind(row(values, position), kind)
    if all(map(is_numeric, items)):
        if len({getattr(item, "shape", ()) for item in items}) > 1:
            return LOST
        nodes = [machine.memory.node(item) for item in items]
        joint = joint_kind([(kind_of(x), node.dtype) for x, node in zip(items, nodes, strict=True)])
        if joint is None:
            return LOST
        return machine.memory.link(with_kind(row(stack(nodes), position), joint), *items)
    if all(map(is_complex_value, items)):
        parts = _picked(machine, [(z.real, z.imag) for z in items], position)
        return Complex.of(*parts) if all(map(is_numeric, parts)) else LOST
    if len(kinds) > 1 or not (isinstance(first, tuple | list | dict) or is_plain_object(first)):
        return _picked_by_kind(machine, items, position)
    return LOST if any(map(is_stacked, items)) else _picked_by_parts(machine, items, position)


def _category(x: Any) -> Any:
    if isinstance(x, str):
        return x
    return float if is_numeric(x) else complex if is_complex_value(x) else id(x)


def _picked_by_kind(machine: Machine, items: list[Any], position: Node) -> Any:
    """For labels, or numbers with gaps: one choice for each of a few distinct things."""
    kinds = list(map(_category, items))
    examples = dict(zip(kinds, items, strict=True))
    if len(examples) > _MOST_KINDS:
        return LOST
    for kind in (kind for kind in (float, complex) if kind in examples):
        numbers = [x if _category(x) is kind else examples[kind] for x in items]
        examples[kind] = _picked(machine, numbers, position)
    if examples.keys() == {float, complex}:
        is_real = Tracer(row(const([kind is float for kind in kinds]), position))
        return RealOrComplex(is_real, examples[float], examples[complex])
    codes = row(const([list(examples).index(kind) for kind in kinds]), position)
    result, *others = examples.values()
    for code, example in enumerate(others, 1):
        result = Choice(codes.eq(code), example, result)
    return result


def _picked_by_parts(machine: Machine, items: list[Any], position: Node) -> Any:
    heap = machine.heap
    cls: Any = type(items[0])
    is_object = is_plain_object(items[0]) and instance_dict(items[0])
    if not (is_object or cls in (list, dict) or issubclass(cls, tuple)):
        return LOST
    parts = [instance_dict(item) for item in items] if is_object else items
    keys = [list(x) if isinstance(x, dict) else range(len(x)) for x in parts]
    if any(other != keys[0] for other in keys):
        return LOST
    values = [_picked(machine, [x[key] for x in parts], position) for key in keys[0]]
    if issubclass(cls, tuple):
        return tuple_like(cls, values)
    for x in parts:
        heap.read(x)
    copy = values if cls is list else dict(zip(keys[0], values, strict=True))
    heap.frozen.update({id(x): x for x in (copy, *parts)})
    if is_object:
        fields, copy = copy, cls.__new__(cls)
        instance_dict(copy).update(fields)
        heap.frozen[id(instance_dict(copy))] = copy
    return heap.born(copy)


def sequence_item(machine: Machine, items: Any, index: Any) -> Any:
    check_shape(items)
    index, lists = decided(index), machine.lists
    if isinstance(items, list | deque):
        machine.heap.read(items, _position(items, index))
    if is_stacked(items):
        if isinstance(index, int) and -len(items) < index < 0:
            return items[index]
        if not isinstance(index, slice):
            return lists.item(lists.packed(items), index)
        part = lists.sliced(lists.packed(items), Arguments(machine).ready(index))
        return machine.heap.born([part] if part.most else [])
    if not isinstance(index, Tracer):
        return machine.natively(operator.getitem, items, index)
    if not items:
        raise Raised(IndexError("list index out of range"))
    if index.ndim or index.node.dtype == FLOAT:
        raise UntraceableError("a list needs an integer as its index")
    return _picked(machine, list(items), node_of(in_range(index.node + 0, len(items))))


def store_in_list(machine: Machine, items: Any, index: Any, value: Any) -> None:
    check_shape(items)
    index, lists = decided(index), machine.lists
    machine.heap.write(items, _position(items, index))
    if isinstance(index, slice):
        items[:] = lists.plain(items)
        value = lists.plain(listed(machine, value))
    if is_stacked(items) or (isinstance(index, Tracer) and type(items) is list):
        items[:] = [lists.with_item(lists.packed(items), index, value)]
    else:
        machine.natively(operator.setitem, items, index, value)


def mapping_item(machine: Machine, mapping: dict[Any, Any], key: Any) -> Any:
    if isinstance(key := decided(key), Tracer):
        return _looked_up(machine, mapping, key)
    machine.natively(hash, key)
    machine.heap.read(mapping, key)
    if isinstance(mapping, defaultdict) and key not in mapping and mapping.default_factory:
        check_shape(mapping)
        store_in_dict(machine, mapping, key, machine.call(mapping.default_factory))
    return machine.natively(dict.__getitem__, mapping, key)


def _looked_up(machine: Machine, mapping: dict[Any, Any], key: Tracer) -> Any:
    """A dict whose keys are consecutive integers can be read like a list."""
    check_shape(mapping)
    machine.heap.read(mapping)
    keys = sorted(mapping) if all(isinstance(k, int | np.integer) for k in mapping) else []
    if not keys or keys[-1] - keys[0] != len(keys) - 1 or key.ndim:
        raise UntraceableError("a traced value was used as a key")
    low, high = bounds(key.node) if key.node.dtype == INT else (-math.inf, math.inf)
    if low < keys[0] or high > keys[-1]:
        if hasattr(mapping, "__missing__"):
            raise UntraceableError("a traced value was used as a key that may be missing")
        present = (key >= keys[0]) & (key <= keys[-1]) & (np.floor(key) == key)
        may_raise(node_of(~present), KeyError("a traced key"))
    position = clamped(key.astype(int).node - int(keys[0]), len(keys))
    return _picked(machine, [mapping[k] for k in keys], position)


def store_in_dict(machine: Machine, mapping: dict[Any, Any], key: Any, value: Any) -> None:
    machine.natively(hash, key := decided(key))
    machine.heap.write(mapping, key, same=dict.get(mapping, key, LOST) is value)
    builtin_base(mapping).__setitem__(mapping, key, value)


def extend_list(machine: Machine, items: list[Any], more: Any) -> None:
    more = listed(machine, more)
    machine.heap.read(items)
    machine.heap.write(items)
    if is_stacked(more):
        lists = machine.lists
        items[:] = [lists.joined(lists.packed(items), lists.packed(more))]
    else:
        list.extend(items, more)


def as_dict(machine: Machine, source: Any = (), /, **named: Any) -> dict[Any, Any]:
    """What `dict(source, **named)` holds."""
    if isinstance(source, dict):
        check_shape(source)
        machine.heap.read(source)
        pairs = list(source.items())
    elif hasattr(source, "keys"):
        keys = listed(machine, machine.call(source.keys))
        pairs = [(key, machine.call(operator.getitem, source, key)) for key in keys]
    else:
        plain = machine.lists.plain
        pairs = [tuple(plain(listed(machine, pair))) for pair in plain(listed(machine, source))]
    return machine.natively(dict, pairs, **named)  # type: ignore[no-any-return]


def container_method(
    machine: Machine, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    (container, *rest), name, heap = args, method.__name__, machine.heap
    is_dict, is_list = isinstance(container, dict), isinstance(container, list)
    if name == "__getitem__":
        return (mapping_item if is_dict else sequence_item)(machine, container, *rest)
    if name == "__setitem__":
        return (store_in_dict if is_dict else store_in_list)(machine, container, *rest)
    if is_list and name == "extend":
        return extend_list(machine, container, *rest)
    if is_dict and name in ("update", "__init__"):
        for key, value in as_dict(machine, *rest, **kwargs).items():
            store_in_dict(machine, container, key, value)
        return None
    if name not in ("append", "clear"):
        check_shape(container)
    if is_dict and name in ("get", "pop", "setdefault", "__contains__") and rest:
        rest[0] = decided(rest[0])
        machine.natively(hash, rest[0])
        heap.read(container, rest[0])
    elif name not in ("clear", "keys"):
        heap.read(container)
    if name not in _READERS and not (name == "setdefault" and rest[0] in container):
        heap.write(container)
    if is_list and name == "sort":
        container[:] = machine.call(sorted, container, **kwargs)
        return None
    pops_own_item = name == "pop" and not rest and len(container) > 1
    if is_stacked(container) and name not in ("append", "clear", "copy") and not pops_own_item:
        heap.write(container)
        container[:] = machine.lists.plain(container)
    if name in ("update", "extend", "extendleft", "union", "intersection", "difference"):
        rest = [machine.lists.plain(listed(machine, x)) for x in rest]
    return machine.natively(method, container, *rest, **kwargs)
