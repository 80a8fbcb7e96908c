"""How each kind of callable is called: interpreted, replaced by a rule, or left to Python."""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.kinds import as_python, is_big, kind_of, relabelled, unboxed
from fermiac.tracing.python import effects, float_errors, prelude
from fermiac.tracing.python.arguments import Arguments, bound
from fermiac.tracing.python.arrays import with_target
from fermiac.tracing.python.bitsets import Bits, as_number, keeps_bits
from fermiac.tracing.python.bytecode import YIELDED
from fermiac.tracing.python.containers import container_method
from fermiac.tracing.python.handlers import HANDLERS, load_handlers
from fermiac.tracing.python.heap import CONTAINERS
from fermiac.tracing.python.iteration import Stream, generator, listed
from fermiac.tracing.python.labels import as_pandas_does
from fermiac.tracing.python.numbers import is_number, letter, real
from fermiac.tracing.python.objects import instance
from fermiac.tracing.python.origins import (
    NUMERICAL,
    Origin,
    class_attribute,
    is_open,
    module_of,
    origin_of,
    package_of,
    python_method,
)
from fermiac.tracing.python.others import StandIn, call_by, family_in_call, family_of
from fermiac.tracing.python.promotion import typed, ufunc_of
from fermiac.tracing.python.solvers import is_solver, solved
from fermiac.tracing.python.stacked import is_mixed
from fermiac.tracing.python.tables import mapped_series
from fermiac.tracing.python.values import LocatedError, Raised
from fermiac.tracing.random import Generator
from fermiac.tracing.random.generator import drawn
from fermiac.tracing.rules import rule_for
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

load_handlers()

_ON_INTEGERS = (math.factorial, math.comb, math.perm, math.floor, math.ceil, math.trunc)
_DRAWS_ON_INTEGERS = ("integers", "choice", "permutation", "binomial", "multinomial")
_KEEP_KIND = (np.real, np.imag)
_GIVE_PYTHON_NUMBERS = {
    *map(id, (np.ndarray.item, np.ndarray.tolist, np.allclose, np.array_equal, np.size)),
    *[id(np.count_nonzero)] * (not hasattr(np.count_nonzero([1]), "dtype")),
}


def name_of(function: Any) -> str:
    function = function.func if isinstance(function, functools.partial) else function
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def call(machine: Machine, function: Any, args: Args, kwargs: Kwargs) -> Any:
    kind = type(function)
    if (
        Bits in map(type, args)
        and not (kind is FunctionType and is_open(function))
        and not keeps_bits(function)
    ):
        args = tuple(map(as_number, args))
    if family := family_in_call(function, args, kwargs):
        result = call_by(family, machine, function, args, kwargs)
        if result is not NotImplemented:
            return result
    if handler := HANDLERS.get(id(function)):
        result = handler(machine, *args, **kwargs)
        return library(machine, function, args, kwargs) if result is NotImplemented else result
    if kind is FunctionType:
        if inner := machine.callbacks.get(function):
            return call(machine, inner, args, kwargs)
        if block := float_errors.decorating(machine, function):
            return call(machine, prelude.within, (block, function.__wrapped__, *args), kwargs)
        if machine.is_users(function) or machine.heap.birth(function) or _is_prelude(function):
            return _interpreted(machine, function, args, kwargs)
    elif kind is MethodType and _shuffles_list(function, args):
        return call(machine, prelude.shuffled, (function.__self__, *args), kwargs)
    elif kind is MethodType and _is_transparent(machine, function):
        return call(machine, function.__func__, (function.__self__, *args), kwargs)
    elif kind in (BuiltinMethodType, MethodWrapperType) and (unbound := _unbound(function)):
        return call(machine, unbound, (function.__self__, *args), kwargs)
    elif isinstance(function, functools.partial):
        return call(machine, function.func, (*function.args, *args), function.keywords | kwargs)
    elif isinstance(function, type):
        if (made := instance(machine, function, args, kwargs)) is not NotImplemented:
            return made
    elif issubclass(getattr(function, "__objclass__", object), CONTAINERS):
        return container_method(machine, function, args, kwargs)
    elif method := _stand_in(function):
        return call(machine, method, args, kwargs)
    return library(machine, function, args, kwargs)


def _shuffles_list(method: MethodType, args: Args) -> bool:
    """The traced generator can't change a list, as only the interpreter can undo that."""
    return method.__func__ is Generator.shuffle and bool(args) and isinstance(args[0], list)


def _is_prelude(function: FunctionType) -> bool:
    return origin_of(function) is Origin.INSTALLED and module_of(function).startswith("fermiac.")


def _is_transparent(machine: Machine, method: MethodType) -> bool:
    """Whether no rule can depend on the object that the method is bound to."""
    function = method.__func__
    if type(function) is not FunctionType or is_open(function):
        return not effects.is_generator(method.__self__)
    return id(function) in HANDLERS or function in machine.callbacks


def _unbound(method: Any) -> Any:
    """The function behind a method, written in C, of an array, container or other object."""
    owner = method.__self__
    if owner is None or isinstance(owner, ModuleType | type):
        return None
    for cls in type(owner).__mro__:
        function = cls.__dict__.get(method.__name__)
        if inspect.ismethoddescriptor(function):
            ours = cls is object or issubclass(cls, (np.ndarray, str, *CONTAINERS))
            return function if ours else None
    return None


def _stand_in(function: Any) -> Any:
    """The Python code that a callable object runs, or has compiled."""
    if isinstance(function, np.vectorize):
        return functools.partial(prelude.vectorized, function)
    if isinstance(function, staticmethod):
        return function.__func__
    if type(function).__module__.startswith("numba") and hasattr(function, "py_func"):
        return function.py_func
    method = python_method(function, "__call__")
    return method and MethodType(method, function)


def _interpreted(machine: Machine, function: FunctionType, args: Args, kwargs: Kwargs) -> Any:
    locals, flags = bound(machine, function, args, kwargs), function.__code__.co_flags
    if flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise UntraceableError("asynchronous code can't be compiled")
    if flags & inspect.CO_GENERATOR:
        return generator(
            machine, lambda sink: machine.interpreted(function, locals | {YIELDED: sink})
        )
    return machine.interpreted(function, locals)


def library(machine: Machine, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Call code that isn't the user's."""
    module = module_of(function)
    arithmetic = module in ("_operator", "math", "cmath") or isinstance(function, np.ufunc)
    if not arithmetic and effects.is_skipped(function):
        return None
    args = tuple([listed(machine, x) if isinstance(x, Stream) else x for x in args])
    if args and is_mixed(args[0]) and module.startswith(NUMERICAL):
        array = machine.lists.array(args[0])
        return call(machine, prelude.applied, (function, array, args[1:], kwargs), {})
    if any(map(is_big, args)) and _takes_floats(function, module, args):
        args = tuple(map(real, args))
    given = Arguments(machine)
    ready, named = with_target(given, function, args, kwargs)
    rng = named.get("random_state", getattr(function, "__self__", None))
    if isinstance(rng, Generator) and any(map(_may_be_a_size, (*args, *kwargs.values()))):
        from fermiac.tracing.python.others.draws import draw

        result = _by_rule(function, functools.partial(draw, machine, function), (args, kwargs), {})
        if result is not NotImplemented:
            return result
    family = family_of(np.ma.MaskedArray) if module.startswith("numpy.ma.") else given.family
    if family and given.traced:
        result = call_by(family, machine, function, args, kwargs)
        if result is not NotImplemented:
            return result
    if isinstance(getattr(function, "__self__", None), Generator):
        return _by_rule(function, functools.partial(drawn, function), ready, named)
    if module.startswith("fermiac."):
        return _by_rule(function, function, ready, named)
    if arithmetic:
        if not given.traced:
            return machine.natively(function, *ready, **named)
        if module in ("math", "cmath"):
            return as_python(_by_rule(function, rule_for(function) or function, ready, named))
        result = _as_numpy_does(machine, function, rule_for(function) or function, ready, named)
        if result is ready[0]:
            return args[0]
        float_errors.report(machine, function, result, ready)
        return result
    traced = given.traced or any(
        map(given.holds_traced, (function, getattr(function, "__self__", None)))
    )
    if traced and (rule := rule_for(function)):
        result = _as_numpy_does(machine, function, rule, ready, named)
        if module.startswith("numpy"):
            float_errors.doubt(machine, result, ready)
        return result
    if traced and name_of(function) == "Series.map" and isinstance(ready[0], dict | Tracer):
        mapping = ready[0] if isinstance(ready[0], dict) else args[0]
        return mapped_series(machine, function.__self__, mapping, *ready[1:], **named)
    effects.check_call(machine.heap, function, args, kwargs)
    if is_solver(function, ready, named) and (rule := rule_for(function)):
        by_rule = functools.partial(_as_numpy_does, machine, function, rule, ready, named)
        return solved(machine, function, by_rule, ready, named)
    code = _python_code(function)
    if not (traced or (code and is_open(code[0]) and machine.heap.has_scratch)):
        return _concretely(given, function, ready, named)
    if code:
        return _borrowed(machine, function, code, args, kwargs)
    if module.partition(".")[0] in sys.stdlib_module_names:
        return machine.natively(_by_rule, function, function, ready, named)
    raise UntraceableError(f"{name_of(function)} can't be compiled")


def _may_be_a_size(x: Any) -> bool:
    """Whether it is a traced integer, or an array whose length is one."""
    x = x[0] if type(x) is tuple and x else x
    return isinstance(x, StandIn) or (isinstance(x, Tracer) and letter(x) == "i")


def _takes_floats(function: Any, module: str, args: Args) -> bool:
    """Whether a function would make floats of the integers that it is given."""
    if ufunc := ufunc_of(function):
        has_floats = any(letter(x) == "f" for x in args if hasattr(x, "dtype") or type(x) is float)
        return has_floats or not any(types.startswith("l") for types in ufunc.types)
    if isinstance(getattr(function, "__self__", None), Generator):
        return function.__name__ not in _DRAWS_ON_INTEGERS
    return module.startswith("scipy.stats") or (module == "math" and function not in _ON_INTEGERS)


def _as_numpy_does(
    machine: Machine, function: Any, rule: Callable[..., Any], args: Args, kwargs: Kwargs
) -> Any:
    """Apply a rule, and give its result the real one's kind."""

    def run(*args: Any, **kwargs: Any) -> Any:
        return typed(machine, function, rule, args, kwargs)

    if any(kind_of(x).labels for x in (getattr(function, "__self__", None), *args)):
        run = functools.partial(_with_labels, function, run)
    result = _by_rule(function, run, args, kwargs)
    if not isinstance(result, Tracer | list):
        return result
    machine.ties.note(function, (*args, *kwargs.values()), result)
    is_count = name_of(function).endswith(".rvs") and letter(result) == "i" and is_number(result)
    if is_count or (id(function) in _GIVE_PYTHON_NUMBERS and getattr(result, "ndim", 0) == 0):
        return unboxed(result)
    if isinstance(result, Tracer) and result.python is not False and function not in _KEEP_KIND:
        return relabelled(result)  # the rule passed its argument on
    return result


def _with_labels(function: Any, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return as_pandas_does(function, ufunc_of(function), run, args, kwargs)


def _concretely(given: Arguments, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """A call on data alone, unless a function that it is given turns out to be traced."""
    try:
        return given.machine.natively(function, *args, **kwargs)
    except UntraceableError as error:
        if isinstance(error, LocatedError) or given.machine.exhausted:
            raise
        if not (given.calls_back and (rule := rule_for(function))):
            raise UntraceableError(f"{name_of(function)} can't be compiled") from error
    args = tuple([Tracer(node_of(x)) if isinstance(x, np.ndarray) else x for x in args])
    return _by_rule(function, rule, args, kwargs)


def _by_rule(function: Any, rule: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
    """An exception here may be the tracer's own, so the interpreted code must never catch it."""
    try:
        return rule(*args, **kwargs)
    except (UntraceableError, Raised, RecursionError):
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise UntraceableError(f"{name_of(function)} can't be compiled here ({reason})") from error


def _python_code(function: Any) -> tuple[FunctionType, Args] | None:
    """The Python function that a library's callable runs, and the arguments that it puts first."""
    if type(function) is FunctionType:
        return function, ()
    if type(function) is MethodType:
        code = _python_code(function.__func__)
        return code and (code[0], (*code[1], function.__self__))
    # What a function of `scipy.fft` wraps only picks out the arguments that choose a backend.
    if isinstance(function, type) or hasattr(function, "arg_extractor"):
        return None
    if type(method := class_attribute(type(function), "__call__")) is FunctionType:
        return method, (function,)
    inner = getattr(function, "__wrapped__", None)  # as for NumPy's dispatchers and `lru_cache`
    return inner and _python_code(inner)


def _borrowed(
    machine: Machine, function: Any, code: tuple[FunctionType, Args], args: Args, kwargs: Kwargs
) -> Any:
    """Interpret a library's function that has no rule."""
    numerical = package_of(code[0]) in NUMERICAL
    try:
        return _interpreted(machine, code[0], (*code[1], *args), kwargs)
    except (UntraceableError, Raised) as error:
        its_own = isinstance(error, Raised) and is_open(code[0])
        if its_own or isinstance(error, LocatedError) or machine.exhausted:
            raise
        cause = "" if numerical else f" ({error})"
        raise UntraceableError(f"{name_of(function)} can't be compiled{cause}") from error
