"""Python's operators, on numbers, arrays, containers and objects that define their own."""

from __future__ import annotations

import functools
import operator
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.nodes import BOOL, FLOAT, Node, cast, known
from fermiac.tracing.complex.values import Complex
from fermiac.tracing.kinds import PYTHON, as_python, kind_of, with_kind
from fermiac.tracing.python import bitsets, complex_numbers, containers, numbers, prelude
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.arrays import array_item, changes_nothing, store_in_array
from fermiac.tracing.python.bitsets import Bits, as_number
from fermiac.tracing.python.bytecode import ARITHMETIC
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.python.heap import CONTAINERS, check_shape, keeps_state
from fermiac.tracing.python.iteration import Range, Stream, extent_of, listed
from fermiac.tracing.python.labels import labelled, selected_labels
from fermiac.tracing.python.numbers import is_number
from fermiac.tracing.python.origins import class_attribute, python_method
from fermiac.tracing.python.stacked import is_stacked, place_of
from fermiac.tracing.python.tables import assign_column, assigned_column, is_table
from fermiac.tracing.python.text import text_of
from fermiac.tracing.python.values import (
    ATOMS,
    SPOILED,
    UNBOUND,
    Raised,
    Undecided,
    is_array,
    is_pandas,
    undecided,
)
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of, traced

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_COMPLEX = frozenset([complex, Complex])
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def truth(machine: Machine, x: Any) -> bool | Node:
    """`bool(x)`, as a node if it depends on the parameters."""
    if type(x) in ATOMS:
        return bool(x)
    if isinstance(x, Undecided):
        raise undecided()
    if isinstance(x, Bits):
        return truth(machine, x.any())
    if is_stacked(x):
        return truth(machine, extent_of(x)[0])
    if isinstance(x, Tracer | np.ndarray):
        x = Arguments(machine).ready(numbers.real(x))
    if isinstance(x, Tracer):
        x = x != 0 if type(x) is Complex else x
        if x.node.size != 1:
            raise Raised(ValueError("the truth value of an array is ambiguous"))
        node = cast(x.reshape(()).node if x.ndim else x.node, BOOL)
        return node if known(node) is None else bool(known(node))
    if method := python_method(x, "__bool__") or python_method(x, "__len__"):
        return truth(machine, machine.call(method, x))
    if type(x) is set and SPOILED in x:  # its members may be traced
        return truth(machine, machine.call(len, x))
    if isinstance(x, CONTAINERS):
        check_shape(x)
        machine.heap.read(x)
    return bool(machine.natively(bool, x))


@handles(bool, operator.truth)
def _bool(machine: Machine, x: Any = False) -> Any:
    value = truth(machine, x)
    return with_kind(value, PYTHON) if isinstance(value, Node) else value


@handles(operator.not_)
def _not(machine: Machine, x: Any) -> Any:
    value = truth(machine, x)
    return with_kind(~value, PYTHON) if isinstance(value, Node) else not value


@handles(operator.is_)
def _is(machine: Machine, a: Any, b: Any) -> bool:
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Undecided):
            raise undecided()
        if isinstance(one, Tracer) and not one.ndim and one is not other:
            kind = {BOOL: bool, FLOAT: float}.get(one.node.dtype)
            if type(other) is kind:
                raise UntraceableError("`is` compares a traced value with a number")
    return a is b


@handles(operator.call)
def _call(machine: Machine, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return machine.call(function, *args, **kwargs)


def _by_own_methods(machine: Machine, a: Any, b: Any, names: list[str], mirror: str) -> Any:
    """Python's protocol for an operator, when either operand's class has code for it."""
    attempts = [*((a, name, b) for name in names), (b, mirror, a)]
    for x, name, y in attempts:
        if method := python_method(x, name):
            if (result := machine.call(method, x, y)) is not NotImplemented:
                return result
        elif isinstance(x, Tracer | np.ndarray) and x.ndim and not hasattr(y, "__array_ufunc__"):
            raise UntraceableError(f"an array is combined with a {type(y).__name__}")
    return NotImplemented


def _on_lists(machine: Machine, name: str, a: Any, b: Any, in_place: bool) -> Any:
    if name == "add" and (in_place or isinstance(b, list)):
        result = a if in_place else listed(machine, a)
        containers.extend_list(machine, result, b)
        return result
    if in_place:
        raise UntraceableError("this change to a list can't be compiled")
    return NotImplemented


def _is_count(x: Any) -> bool:
    """Whether multiplying a list by it repeats the list."""
    if isinstance(x, Tracer):
        return not x.ndim and x.dtype.kind in "iu"
    return isinstance(x, int | np.integer)


def _binary(function: Any, name: str, in_place: bool, machine: Machine, a: Any, b: Any) -> Any:
    if type(a) in ATOMS and type(b) in ATOMS:
        return machine.natively(function, a, b)
    if name in _MIRRORED:
        machine.ties.check(a, b)
    if Bits in (type(a), type(b)):
        if (result := bitsets.binary(name, a, b)) is NotImplemented:
            return machine.call(function, as_number(a), as_number(b))
        return result
    if not _COMPLEX.isdisjoint((type(a), type(b))) and complex_numbers.are_numbers(a, b):
        by_numpy = functools.partial(machine.by_numpy, function)
        return complex_numbers.binary(machine, name, a, b, by_numpy)
    if is_number(a) and is_number(b):
        if not (isinstance(a, Tracer) or isinstance(b, Tracer)):
            return machine.natively(function, a, b)
        return numbers.binary(machine, name, a, b, functools.partial(machine.by_numpy, function))
    if not all(type(x) in ATOMS or isinstance(x, Tracer | np.ndarray) for x in (a, b)):
        names = [f"__i{name}__"] * in_place + [f"__{name}__"]
        mirror = f"__{_MIRRORED[name]}__" if name in _MIRRORED else f"__r{name}__"
        if any(map(python_method, (a, a, b), (names[0], names[-1], mirror))):
            return _by_own_methods(machine, a, b, names, mirror)
        sequences = any(isinstance(a, kind) and isinstance(b, kind) for kind in (list, tuple))
        if sequences and name in _MIRRORED and Arguments(machine).holds_traced((a, b)):
            return machine.call(prelude.compared, function, a, b)
        for items, times in ((a, b), (b, a)) if name == "mul" and not in_place else ():
            if isinstance(items, list | tuple) and _is_count(times):
                items = (
                    machine.lists.plain(listed(machine, items)) if type(items) is list else items
                )
                return machine.natively(operator.mul, items, operator.index(times))
        if isinstance(a, list) and (in_place or not isinstance(b, Tracer | np.ndarray)):
            return _on_lists(machine, name, a, b, in_place)
        if isinstance(a, tuple) and name == "add" and isinstance(b, tuple):
            return machine.natively(function, a, b)
        if isinstance(a, dict) and isinstance(b, dict) and name == "or":
            result = a if in_place else containers.as_dict(machine, a)
            machine.call(dict.update, result, b)
            return result
        if in_place and isinstance(a, set | deque):
            machine.heap.read(a)
            machine.heap.write(a)
        elif in_place and is_pandas(a):
            return _changed_table(machine, name, a, b)
        if name == "mul" and type(a).__name__.endswith("_matrix") and is_array(b):
            return machine.call(operator.matmul, a, b)  # SciPy's sparse matrices
    if in_place and changes_nothing(machine, function, a, b):
        return a
    if isinstance(a, str) and name == "mod":
        return text_of(machine, b)
    return NotImplemented


def _changed_table(machine: Machine, name: str, table: Any, other: Any) -> Any:
    """Only the name that is assigned to sees the change, so the table must be this call's."""
    if not machine.heap.birth(table):
        raise keeps_state()
    return machine.call(getattr(operator, f"__{name}__"), table, other)


def _unary(name: str, machine: Machine, x: Any) -> Any:
    if isinstance(x, Bits):  # only `~` is given one
        return Bits(x.words, not x.inverted)
    if isinstance(x, Tracer) and x.python is not False:
        by_numpy = functools.partial(machine.by_numpy, getattr(operator, name))
        return numbers.unary(machine, name, x, by_numpy)
    method = python_method(x, f"__{name}__")
    return machine.call(method, x) if method else NotImplemented


for _name in [*ARITHMETIC, *_MIRRORED]:
    for _in_place in [False, True][: 1 + (_name in ARITHMETIC)]:
        _function = getattr(operator, f"__{'i' * _in_place}{_name}__")
        handles(_function)(functools.partial(_binary, _function, _name, _in_place))
for _name in ("neg", "pos", "invert", "abs"):
    handles(getattr(operator, _name))(functools.partial(_unary, _name))


@handles(operator.getitem, np.ndarray.__getitem__)
def _getitem(machine: Machine, x: Any, index: Any) -> Any:
    if isinstance(x, Undecided) or isinstance(index, Undecided):
        raise undecided()
    if isinstance(x, np.ndarray) and x.dtype.kind in "OSU" and isinstance(index, Tracer):
        machine.memory.read(x)
        x = tuple(x)
    if isinstance(x, Tracer | np.ndarray):
        return array_item(machine, x, index)
    if method := python_method(x, "__getitem__"):
        return machine.call(method, x, index)
    if isinstance(x, dict):
        if (missing := python_method(x, "__missing__")) and index not in x:
            return machine.call(missing, x, index)
        return containers.mapping_item(machine, x, index)
    if isinstance(x, list | tuple | deque):
        return containers.sequence_item(machine, x, index)
    if is_table(x) and (column := assigned_column(machine, x, index)) is not UNBOUND:
        return column
    given = Arguments(machine)
    ready = given.ready(index)
    if not given.traced:
        return machine.natively(operator.getitem, x, ready)
    if is_pandas(x):
        is_iloc = getattr(x, "name", None) == "iloc" and hasattr(x, "obj")
        column = x.obj if is_iloc else x
        labels = selected_labels(column, ready, True) if column.ndim == 1 else None
        return labelled(traced(operator.getitem, x, ready), labels)
    if type(x).__name__ in ("RClass", "CClass"):
        return machine.call(x.__getitem__, ready)
    if type(x).__name__ == "IndexExpression":
        return x[ready]
    raise UntraceableError(f"a {type(x).__name__} is indexed by a traced value")


@handles(operator.setitem, np.ndarray.__setitem__)
def _setitem(machine: Machine, x: Any, index: Any, value: Any) -> None:
    if isinstance(x, Tracer | np.ndarray):
        store_in_array(machine, x, index, value)
    elif method := python_method(x, "__setitem__"):
        machine.call(method, x, index, value)
    elif isinstance(x, dict):
        containers.store_in_dict(machine, x, index, value)
    elif isinstance(x, list | deque):
        containers.store_in_list(machine, x, index, value)
    elif isinstance(x, np.flatiter):
        store_in_array(
            machine, machine.call(np.ndarray.reshape, _contiguous(x.base), -1), index, value
        )
    else:
        given = Arguments(machine)
        index, value = given.ready(index), given.ready(value)
        private = not given.traced and machine.heap.exclusive(getattr(x, "obj", x))
        if private and not machine.heap.shadow(x):
            machine.natively(operator.setitem, x, index, value)
        elif is_table(x) and isinstance(index, str):
            assign_column(machine, x, index, value)
        else:
            raise UntraceableError(f"assigning to part of a {type(x).__name__} can't be compiled")


def _contiguous(array: Any) -> Any:
    if not array.flags.c_contiguous:
        raise UntraceableError("assigning to .flat of this array can't be compiled")
    return array


@handles(operator.delitem)
def _delitem(machine: Machine, x: Any, index: Any) -> Any:
    if not (isinstance(x, CONTAINERS) or python_method(x, "__delitem__")):
        raise UntraceableError(f"deleting part of a {type(x).__name__} can't be compiled")
    return machine.call(class_attribute(type(x), "__delitem__"), x, index)


@handles(operator.contains)
def _contains(machine: Machine, x: Any, item: Any) -> Any:
    if method := python_method(x, "__contains__"):
        return _bool(machine, machine.call(method, x, item))
    if isinstance(x, dict):
        return machine.call(dict.__contains__, x, item)
    if is_stacked(x) and is_number(item) and not (rows := machine.lists.packed(x)).exact:
        is_flat = rows.form is None and rows.columns[0].ndim == 1
        if is_flat and rows.kind.dtype is None and kind_of(item).dtype is None:
            count = node_of(rows.length)
            return with_kind(place_of(node_of(item), rows.columns[0].node, count) < count, PYTHON)
    given = Arguments(machine)
    if kind_of(x).labels and (isinstance(x, Tracer) or isinstance(item, Tracer)):
        raise UntraceableError("`in` looks among the labels of a Series")
    if isinstance(x, Stream | Range) or given.holds_traced(x) or isinstance(item, Tracer):
        items = x if isinstance(x, Tracer | np.ndarray) else listed(machine, x)
        if isinstance(item, Tracer | int | float | np.number):
            return as_python(machine.call(np.any, machine.call(np.equal, items, item)))
        x = machine.lists.plain(items)
    check_shape(x)
    machine.heap.read(x)
    return machine.natively(operator.contains, x, item)
