"""Attributes and classes, with any Python code behind them interpreted."""

from __future__ import annotations

import functools
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.kinds import as_python, real_dtype, relabelled
from fermiac.tracing.python import prelude
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.arrays import array_item, store_in_array
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.python.heap import check_shape, instance_dict, keeps_state
from fermiac.tracing.python.iteration import Range, Stream
from fermiac.tracing.python.labels import labelled_like
from fermiac.tracing.python.origins import class_attribute, is_open, python_method
from fermiac.tracing.python.others import family_of
from fermiac.tracing.python.tables import assigned_column, is_table, made_by_pandas
from fermiac.tracing.python.values import (
    ATOMS,
    LOST,
    UNBOUND,
    Raised,
    Undecided,
    is_array,
    is_pandas,
    undecided,
)
from fermiac.tracing.rules import rule_for
from fermiac.tracing.tracer import Tracer, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine


def _column_attribute(machine: Machine, array: Tracer, name: str) -> Any:
    """What only a Series or DataFrame has."""
    if name == "values":
        return relabelled(array)
    if name == "to_numpy":
        return functools.partial(np.array, relabelled(array), copy=None)
    if name == "iloc":
        read = functools.partial(array_item, machine, by_position=True)
        return machine.heap.born(prelude.Positions(read, array))
    if name == "groupby":
        return functools.partial(prelude.Groups, labelled_like, array)
    method = None if name.startswith("_") else getattr(prelude.Column, name, None)
    if method is None or not (array.ndim == 1 or isinstance(method, np.ufunc)):
        raise UntraceableError(f".{name} of a traced value can't be compiled")
    return functools.partial(prelude.column_method, method, labelled_like, array)


def _array_attribute(machine: Machine, array: Tracer, name: str) -> Any:
    member = class_attribute(np.ndarray, name)
    if callable(member) and not name.startswith("_"):
        return MethodType(member, array)
    if name == "__class__":
        return real_type(array)
    if name == "is_integer":
        return functools.partial(bool, array % 1 == 0)
    if name == "dtype":
        return real_dtype(array)
    if name in ("real", "imag") and array.python is False:
        return machine.call(getattr(np, name), array)
    if member is None and array.labels:
        return _column_attribute(machine, array, name)
    try:
        value = getattr(array, name)
    except AttributeError:
        raise UntraceableError(f".{name} of a traced value can't be compiled") from None
    if name == "T" and array.labels:
        return relabelled(value, array.labels[::-1])
    return as_python(value) if name == "size" else value


def real_type(x: Any) -> type:
    """The type that a value has when the function is really called."""
    if isinstance(x, Tracer):
        if x.python is True:
            return type(real_dtype(x).type().item())
        return np.ndarray if x.ndim else real_dtype(x).type
    return range if isinstance(x, Range) else type(x)


def attribute(machine: Machine, obj: Any, name: str) -> Any:
    cls = type(obj)
    if cls is ModuleType:
        machine.heap.read(shadow := machine.heap.shadow(obj.__dict__), name)
        return shadow[name] if name in shadow else machine.natively(getattr, obj, name)
    family = family_of(cls)
    if family and (value := family.attribute(machine, obj, name)) is not NotImplemented:
        return value
    if isinstance(obj := machine.memory.current(obj), Tracer):
        return _array_attribute(machine, obj, name)
    if isinstance(obj, Undecided):
        raise undecided()
    if isinstance(obj, Stream | Range):
        raise UntraceableError(f".{name} of an iterator can't be compiled")
    if is_table(obj) and name not in ("shape", "index"):
        column = assigned_column(machine, obj, None if hasattr(cls, name) else name)
        if column is not UNBOUND:
            return column
    if cls in ATOMS or isinstance(obj, type | np.ndarray | super):
        return machine.natively(getattr, obj, name)
    try:
        if method := python_method(obj, "__getattribute__"):
            return machine.call(method, obj, name)
        return _plain_attribute(machine, obj, name)
    except Raised as raised:
        fallback = class_attribute(cls, "__getattr__")
        if fallback is None and cls.__module__.startswith("fermiac.tracing."):  # a stand-in's gap
            raise UntraceableError(f".{name} of a traced value can't be compiled") from None
        if fallback is None or not isinstance(raised.exception, AttributeError):
            raise
    return (
        machine.call(fallback, obj, name)
        if is_open(fallback)
        else machine.natively(getattr, obj, name)
    )


def _holder(obj: Any, name: str) -> Any:
    """The container that the heap knows an attribute by."""
    in_slot = isinstance(class_attribute(type(obj), name), MemberDescriptorType)
    return obj if in_slot else instance_dict(obj)


@handles(object.__getattribute__)
def _plain_attribute(machine: Machine, obj: Any, name: str) -> Any:
    member, holder = class_attribute(type(obj), name), _holder(obj, name)
    if isinstance(member, property) and member.fget:
        if is_open(member.fget) or Arguments(machine).holds_traced(obj):
            return machine.call(member.fget, obj)
    elif holder is not None:
        machine.heap.read(holder, name)
    if (
        isinstance(member, functools.cached_property)
        and name not in holder
        and is_open(member.func)
    ):
        return machine.call(member.func, obj)
    if method := python_method(member, "__get__"):
        return machine.call(method, member, obj, type(obj))
    native = class_attribute(type(obj), "__getattribute__")
    return machine.natively(object.__getattribute__ if is_open(native) else native, obj, name)


@handles(getattr)
def _getattr(machine: Machine, obj: Any, name: str, *default: Any) -> Any:
    if default and isinstance(obj, Tracer) and not hasattr(real_type(obj), name):
        return default[0]
    try:
        return attribute(machine, obj, name)
    except Raised as raised:
        if not (default and isinstance(raised.exception, AttributeError)):
            raise
        return default[0]


@handles(hasattr)
def _hasattr(machine: Machine, obj: Any, name: str) -> bool:
    if isinstance(obj, Tracer):
        return hasattr(real_type(obj), name)
    check_shape(instance_dict(obj))
    missing = object()
    return _getattr(machine, obj, name, missing) is not missing


@handles(setattr)
def store_attribute(machine: Machine, obj: Any, name: str, value: Any) -> None:
    if type(obj) is ModuleType:
        machine.heap.write(shadow := machine.heap.shadow(obj.__dict__), name)
        shadow[name] = value
    elif method := python_method(obj, "__setattr__"):
        machine.call(method, obj, name, value)
    elif isinstance(obj, type):
        raise keeps_state()
    elif name in ("real", "imag") and is_array(obj) and obj.dtype.kind == "c":
        store_in_array(machine, attribute(machine, obj, name), ..., value)
    elif isinstance(obj, Tracer | np.ndarray) or is_pandas(obj):
        traced = any(map(Arguments(machine).holds_traced, (value, obj)))
        if traced or not machine.heap.exclusive(obj):
            raise UntraceableError(f"setting .{name} can't be compiled")
        machine.natively(setattr, obj, name, value)
    else:
        _plain_store(machine, obj, name, value)


@handles(object.__setattr__)
def _plain_store(machine: Machine, obj: Any, name: str, value: Any) -> None:
    member, holder = class_attribute(type(obj), name), _holder(obj, name)
    if isinstance(member, property) and member.fset:
        machine.call(member.fset, obj, value)
    elif method := python_method(member, "__set__"):
        machine.call(method, member, obj, value)
    else:
        if holder is not None:
            machine.heap.write(
                holder, name, same=holder is not obj and holder.get(name, LOST) is value
            )
        elif not machine.heap.exclusive(obj):
            raise UntraceableError(f"setting .{name} can't be compiled")
        machine.natively(object.__setattr__, obj, name, value)


@handles(object.__init__)
def _nothing_to_set_up(machine: Machine, obj: Any) -> None:
    return None


def instance(machine: Machine, cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`cls(*args, **kwargs)`, or NotImplemented if the class is best left to Python or a rule."""
    if method := python_method(cls, "__call__"):
        return machine.call(method, cls, *args, **kwargs)
    if (cls.__module__, cls.__name__) == ("scipy.integrate._ode", "ode"):
        from fermiac.tracing.scipy.ode.prelude import Ode

        machine.call(Ode.__init__, solver := machine.natively(object.__new__, Ode), *args, **kwargs)
        return solver
    new, init = cls.__new__, class_attribute(cls, "__init__")
    written = [f for f in (new, init) if type(f) is FunctionType]
    if not any(machine.is_users(f) for f in written):
        given = Arguments(machine)
        traced = any(map(given.holds_traced, (*args, *kwargs.values())))
        if not (written and traced) or cls.__module__.startswith("fermiac.") or rule_for(cls):
            return NotImplemented
        if cls.__module__.startswith("pandas"):
            made = made_by_pandas(machine, cls, *given.ready(args), **given.ready(dict(kwargs)))
            if made is not NotImplemented:
                return made
    if type(new) is FunctionType:
        obj = machine.call(new, cls, *args, **kwargs)
    else:
        obj = machine.natively(new, cls, *(args if issubclass(cls, tuple | BaseException) else ()))
    if isinstance(obj, cls) and init is not object.__init__:
        machine.call(init, obj, *args, **kwargs)
    return obj
