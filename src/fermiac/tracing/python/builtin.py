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

from fermiac.tracing.complex.values import Complex
from fermiac.tracing.kinds import (
    PYTHON,
    PYTHON_BIG,
    as_python,
    is_big,
    kind_of,
    relabelled,
    with_kind,
)
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.containers import as_dict
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.python.heap import CONTAINERS, instance_dict
from fermiac.tracing.python.iteration import Range, Stream, extent_of, listed
from fermiac.tracing.python.numbers import exact, letter, rounded
from fermiac.tracing.python.objects import real_type
from fermiac.tracing.python.origins import python_method
from fermiac.tracing.python.others import Method, taken_apart
from fermiac.tracing.python.values import ATOMS, Undecided, is_array, is_plain_object, undecided
from fermiac.tracing.tracer import InexactError, Tracer, UntraceableError, may_raise, node_of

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
    return as_python(_length(machine, x))


def _length(machine: Machine, x: Any) -> Any:
    if isinstance(x, Undecided):
        raise undecided()
    if method := python_method(x, "__len__"):
        return machine.call(method, x)
    if isinstance(x.real if isinstance(x, Complex) else x, Masked):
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
    python = real
    if isinstance(x, Tracer) and not isinstance(x.python, bool):
        python = real_type(relabelled(x, python=True))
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
    if kind is int:
        if is_big(x):  # it is a fraction if it came of a negative power
            return with_kind(np.trunc(x), PYTHON_BIG)
        return x if real_type(x) is int else machine.call(math.trunc, x)
    return with_kind(x.reshape(()).astype(float), PYTHON)


handles(float)(functools.partial(_conversion, float))
handles(int)(functools.partial(_conversion, int))


@handles(round)
def _round(machine: Machine, number: Any, ndigits: Any = None) -> Any:
    if method := python_method(number, "__round__"):
        return machine.call(method, number, *[ndigits] * (ndigits is not None))
    if not isinstance(number, Tracer) or number.ndim:
        return NotImplemented
    if ndigits is None:
        return machine.call(int, np.rint(number) if letter(number) == "f" else number)
    if number.python is False:
        return machine.call(np.round, number, ndigits)
    number, ndigits = exact(number), operator.index(ndigits)
    value = np.round(number, ndigits)
    if letter(number) == "f":
        python = rounded(number, ndigits)
        if number.python is None:
            may_raise(node_of(abs(python - value) > 0), InexactError("a tie is rounded"))
        value = np.where(True if number.python is None else number.python, python, value)
    return with_kind(value, kind_of(number))


@handles(divmod)
def _divmod(machine: Machine, a: Any, b: Any) -> Any:
    if not (isinstance(a, Tracer) or isinstance(b, Tracer)):
        return NotImplemented
    return machine.call(operator.floordiv, a, b), machine.call(operator.mod, a, b)


@handles(abs)
def _abs(machine: Machine, x: Any) -> Any:
    return machine.call(operator.abs, x)


@handles(pow)
def _pow(machine: Machine, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is not None and any(isinstance(x, Tracer) for x in (base, exp, mod)):
        raise UntraceableError("pow with a modulus can't be compiled")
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
    if taken_apart(x) is not None:
        return machine.call(Method("copy"), x)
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
