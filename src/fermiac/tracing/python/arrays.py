"""Indexing of arrays, and the NumPy calls that write into one of their arguments."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.kinds import kind_of, same_labels
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.bytecode import ARITHMETIC
from fermiac.tracing.python.labels import labelled, selected_labels
from fermiac.tracing.python.memory import base_of
from fermiac.tracing.python.numbers import letter, real
from fermiac.tracing.python.promotion import check_assigned
from fermiac.tracing.python.values import is_array
from fermiac.tracing.tracer import Tracer, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_ARRAY = np.ndarray
_OVERWRITE = {id(f) for f in (_ARRAY.fill, np.copyto)}
_IN_PLACE = (getattr(operator, f"__i{name}__") for name in ARITHMETIC)
_REARRANGE = (_ARRAY.sort, _ARRAY.partition, _ARRAY.resize)
_PUT = (_ARRAY.put, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal)
_CHANGE = {id(f) for f in (*_IN_PLACE, *_REARRANGE, *_PUT)}
_LIKE = (np.zeros_like, np.ones_like, np.empty_like, np.full_like)
_SHAPE_ONLY = {id(f) for f in (*_LIKE, np.shape, np.ndim, np.size, _ARRAY.view, _ARRAY.transpose)}


def with_target(
    given: Arguments, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of a library call, with any array that it writes made safe to write."""
    memory, key = given.machine.memory, id(function)
    outputs: list[Any] = []  # positions or names
    changes = key in _CHANGE
    if isinstance(function, np.ufunc):
        outputs += range(function.nin, len(args))
    elif isinstance(getattr(function, "__self__", None), np.ufunc) and function.__name__ == "at":
        changes = True
    elif key in _OVERWRITE:
        outputs.append(0)
    elif function is np.nan_to_num:
        changes = not kwargs.get("copy", True)
    if kwargs.get("inplace") is True:
        raise UntraceableError("a table is changed in place")
    values: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    if "out" in values:
        outputs.append("out")
        [values["out"]] = values["out"] if type(values["out"]) is tuple else [values["out"]]
    partly = changes or "where" in kwargs
    ready = {
        place: given.ready(x, read=(place not in outputs or partly) and key not in _SHAPE_ONLY)
        for place, x in values.items()
    }
    for place in [*outputs, *[0] * changes]:
        if is_array(x := values.get(place)) and (given.traced or not memory.is_private(x)):
            ready[place], given.traced = memory.target(x), True
    return tuple(ready.pop(i) for i in range(len(args))), ready


def array_item(machine: Machine, array: Any, index: Any, by_position: bool = False) -> Any:
    given, memory = Arguments(machine), machine.memory
    x, index = given.ready(array, read=False), given.ready(index)
    labels = selected_labels(x, index, by_position)
    if given.traced:
        result = _indexed(
            operator.getitem, x if isinstance(x, Tracer) else memory.snapshot(x), index
        )
        is_view = isinstance(x, Tracer) and result.storage is x.storage
    else:
        result = machine.natively(operator.getitem, x, index)
        is_view = isinstance(result, np.ndarray) and base_of(result) is base_of(x)
    if not is_view:
        memory.read(x, index)
    return labelled(result, labels) if labels else result


def changes_nothing(machine: Machine, function: Any, array: Any, *operands: Any) -> bool:
    """Whether a write leaves captured data as they are, as `y[y < 0] = 0` does after one call."""
    if type(array) is not np.ndarray or not machine.memory.is_unwritten_data(array):
        return False
    given = Arguments(machine)
    operands = given.ready(operands)
    if given.traced or not array.flags.writeable or array.dtype.hasobject:
        return False
    machine.memory.read(array)
    machine.natively(function, trial := array.copy(), *operands)
    return trial.tobytes() == array.tobytes()


def store_in_array(machine: Machine, array: Any, index: Any, value: Any) -> None:
    # An array that hasn't been read may be scratch space.
    was_read = type(array) is np.ndarray and machine.heap.was_read(base_of(array))
    if was_read and changes_nothing(machine, operator.setitem, array, index, value):
        return
    given = Arguments(machine)
    index, value = given.ready(index), given.ready(real(value) if letter(array) == "f" else value)
    if not given.traced and machine.memory.is_private(array):
        machine.natively(operator.setitem, array, index, value)
    else:
        target, labels = machine.memory.target(array, index), selected_labels(array, index)
        if labels and (theirs := kind_of(value).labels) and not same_labels(labels[0], theirs[0]):
            raise UntraceableError("a Series is assigned to one whose labels differ")
        check_assigned(target, value)
        _indexed(operator.setitem, target, index, value)


def _indexed(function: Any, *args: Any) -> Any:
    try:
        return function(*args)
    except (IndexError, ValueError, TypeError) as error:
        raise UntraceableError(f"this indexing can't be compiled ({error})") from error
