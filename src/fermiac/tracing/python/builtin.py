"""The builtins that work on one value: its length and type, conversions, copies and `eval`."""

from __future__ import annotations

import builtins
import copy
import functools
import math
import operator
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.containers import as_dict
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.python.heap import CONTAINERS, instance_dict
from fermiac.tracing.python.iteration import Range, Stream, extent_of, listed
from fermiac.tracing.python.objects import real_type
from fermiac.tracing.python.origins import python_method
from fermiac.tracing.python.values import ATOMS, Undecided, is_array, is_plain_object, undecided
from fermiac.tracing.tracer import Tracer, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine


def _holding(function: Any, machine: Machine, /, *args: Any, **kwargs: Any) -> Any:
    """For callables that keep their arguments and don't look into them."""
    return machine.natively(function, *args, **kwargs)


for _function in (
    *(slice, super, callable, issubclass, builtins.__build_class__, types.SimpleNamespace),
    *(functools.partial, functools.wraps, functools.update_wrapper, np.vectorize),
):
    handles(_function)(functools.partial(_holding, _function))


@handles(len)
def _len(machine: Machine, x: Any) -> Any:
    if isinstance(x, Undecided):
        raise undecided()
    if method := python_method(x, "__len__"):
        return machine.call(method, x)
    if isinstance(x, Masked):
        return x.shape[0]
    if isinstance(x, Range):
        return np.maximum(x.source.extent()[0], 0)
    if isinstance(x, dict | set):
        machine.heap.read(x)
    return extent_of(x)[0] if isinstance(x, CONTAINERS) else machine.natively(len, x)


@handles(type)
def _type(machine: Machine, x: Any, *definition: Any) -> Any:
    if isinstance(x, Undecided) or definition:
        raise undecided()
    return real_type(x)


@handles(isinstance)
def _isinstance(machine: Machine, x: Any, kinds: Any) -> Any:
    if isinstance(x, Stream):
        return issubclass(types.GeneratorType, kinds)
    if not isinstance(x, Tracer | Range | Undecided):
        return machine.natively(isinstance, x, kinds)
    real = _type(machine, x)
    # A traced integer or truth value may stand for Python's own.
    python = {np.int64: int, np.bool_: bool}.get(real, real)
    if issubclass(real, kinds) != issubclass(python, kinds):
        raise UntraceableError("whether this value is Python's or NumPy's isn't known")
    return issubclass(real, kinds)


def _conversion(kind: type, machine: Machine, /, *args: Any, **kwargs: Any) -> Any:
    x = args[0] if args else None
    if method := python_method(x, f"__{kind.__name__}__"):
        return machine.call(method, x)
    x = Arguments(machine).ready(x) if is_array(x) else x
    if not (isinstance(x, Tracer) and x.size == 1):
        return NotImplemented
    rounds = kind is int and x.dtype.kind == "f"
    return machine.call(math.trunc, x) if rounds else x.reshape(()).astype(kind)


handles(float)(functools.partial(_conversion, float))
handles(int)(functools.partial(_conversion, int))


@handles(abs)
def _abs(machine: Machine, x: Any) -> Any:
    return machine.call(operator.abs, x)


@handles(pow)
def _pow(machine: Machine, base: Any, exp: Any, mod: Any = None) -> Any:
    return machine.call(operator.pow, base, exp) if mod is None else NotImplemented


@handles(id)
def _id(machine: Machine, x: Any) -> int:
    if isinstance(x, Tracer):
        raise UntraceableError("a traced value was used as a key")
    return id(x)


@handles(vars)
def _vars(machine: Machine, x: Any) -> Any:
    return machine.call(getattr, x, "__dict__")


@handles(copy.copy)
def _copy(machine: Machine, x: Any, memo: dict[int, Any] | None = None) -> Any:
    """With a memo, the copy is deep."""
    if memo is not None and id(x) in memo:
        return memo[id(x)]
    if isinstance(x, Tracer | np.ndarray):
        return machine.call(np.copy, x) if x.ndim else x
    fields = instance_dict(x) if is_plain_object(x) else None
    custom = hasattr(type(x), "__copy__" if memo is None else "__deepcopy__")
    if custom or not (
        fields or isinstance(x, dict | types.SimpleNamespace) or type(x) in (list, tuple)
    ):
        return (
            x
            if type(x) in ATOMS
            else machine.natively(copy.copy if memo is None else copy.deepcopy, x)
        )

    def part(item: Any) -> Any:
        return item if memo is None else _copy(machine, item, memo)

    if type(x) in (list, tuple):
        return machine.heap.born(type(x)(map(part, listed(machine, x))))
    result = machine.heap.born(copy.copy(x))
    if memo is not None:
        memo[id(x)] = result
    source, target = (y if isinstance(y, dict) else vars(y) for y in (x, result))
    target.update({key: part(item) for key, item in as_dict(machine, source).items()})
    return result


@handles(copy.deepcopy)
def _deepcopy(machine: Machine, x: Any, memo: Any = None) -> Any:
    return _copy(machine, x, {})


@handles(eval)
def _eval(machine: Machine, source: Any, globals: dict[str, Any], locals: Any = None) -> Any:
    code = (
        machine.natively(compile, source, "<string>", "eval") if isinstance(source, str) else source
    )
    names = as_dict(machine, globals) | as_dict(machine, locals or {})
    return machine.call(types.FunctionType(code, names))


@handles(exec)
def _exec(machine: Machine, *args: Any, **kwargs: Any) -> Any:
    raise UntraceableError("exec inside the function can't be compiled")
