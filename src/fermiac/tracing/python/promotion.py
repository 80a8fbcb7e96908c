"""The type of what NumPy returns, where narrow types take part (NEP 50).

A rule works in 64 bits. The installed NumPy is asked for the real result's type, and the value is
wrapped or rounded to it. Integers that wrap once at the end of a sum or product equal those that
wrap at every step.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.nodes import dtype_for
from fermiac.tracing.kinds import EXACT, Kind, is_big, kind_of, real_dtype, relabelled, with_kind
from fermiac.tracing.narrow import held_as, narrow_type
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python.origins import module_of
from fermiac.tracing.python.values import ATOMS, Raised, tuple_like
from fermiac.tracing.tracer import (
    InexactError,
    Tracer,
    UntraceableError,
    as_tracer,
    holds_complex,
    may_raise,
    node_of,
    traced,
)

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_OPERATORS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift,
    "rshift": np.right_shift, "lt": np.less, "le": np.less_equal, "eq": np.equal,
    "ne": np.not_equal, "gt": np.greater, "ge": np.greater_equal, "neg": np.negative,
    "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}  # fmt: skip
_UFUNCS = {
    id(getattr(operator, name)): ufunc
    for stem, ufunc in _OPERATORS.items()
    for name in (f"__{stem}__", f"__i{stem}__")
    if hasattr(operator, name)
}
_WEAK = {"f": float, "i": int, "b": np.dtype(bool)}


def ufunc_of(function: Any) -> np.ufunc | None:
    """The ufunc that a callable is, or that it applies as an operator."""
    return function if isinstance(function, np.ufunc) else _UFUNCS.get(id(function))


def typed(
    machine: Machine, function: Any, rule: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """`rule(*args, **kwargs)`, in the type that the real function gives."""
    ufunc, leaves = ufunc_of(function), list(_leaves((*args, *kwargs.values())))
    declared = [dtype for x in (function, *leaves) if (dtype := _declared(x)) is not None]
    if holds_complex((*args, *kwargs.values())):
        _check_double_precision(leaves)
        return function(*args) if rule is function else traced(function, *args, **kwargs)
    if ufunc and (declared or _is_unusual(args[: ufunc.nin])):
        return _by_signature(machine, ufunc, rule, args, kwargs)
    arrays = [
        x for x in leaves if isinstance(x, Tracer | np.ndarray) and kind_of(x).python is not True
    ]
    if any(x.dtype == np.uint64 for x in arrays) and any(x.dtype.kind == "i" for x in arrays):
        raise UntraceableError("uint64 can't be compiled together with signed integers")
    result = rule(*args, **kwargs)
    owner = getattr(function, "__self__", None)
    converts = isinstance(function, type) or function is np.array or function is np.asarray
    if converts and isinstance(result, Tracer) and result.dtype.kind in "iu" and not declared:
        for x in leaves:
            if isinstance(x, Tracer) and x.python is not False:
                _check_range(x, result.dtype)
    if declared and (module_of(function).startswith("numpy") or isinstance(owner, np.ufunc)):
        return _by_example(machine, function, result, args, kwargs)
    return result


def _check_double_precision(leaves: list[Any]) -> None:
    """Narrow floats make a complex result narrow too, unless wide ones take part."""
    arrays = [x for x in leaves if isinstance(x, Tracer | np.ndarray | np.generic)]
    types = {
        (real_dtype(x) if isinstance(x, Tracer) else x.dtype).char
        for x in arrays
        if kind_of(x).python is not True
    }
    if types & set("efF") and not types & set("dD") and not any(x is complex for x in leaves):
        raise UntraceableError("complex64 can't be compiled")


def check_assigned(target: Tracer, value: Any) -> None:
    """NumPy refuses to put most scalars in an array of integers that has no room for them."""
    if real_dtype(target).kind in "iu":
        for x in _leaves((value,), every=True):
            if not getattr(x, "ndim", 0):
                _check_range(x, real_dtype(target))


def _check_range(x: Any, dtype: np.dtype[Any]) -> None:
    info, node = np.iinfo(dtype), node_of(x)
    if node.dtype != "float64" and narrow_type(dtype) is None:
        return
    outside = ~((node > float(info.min) - 1) & (node < float(info.max) + 1))
    message = f"a value is out of bounds for {dtype}"
    if kind_of(x).python is not True:
        may_raise(outside, InexactError(message))
        return
    may_raise(node.ne(node), ValueError("cannot convert float NaN to integer"))
    may_raise(outside, OverflowError(message))


def _leaves(items: Any, every: bool = False) -> Iterator[Any]:
    for x in items:
        if not isinstance(x, list | tuple):
            yield x
        elif every or not ATOMS.issuperset(map(type, x)):
            yield from _leaves(x, every)


def _declared(x: Any) -> np.dtype[Any] | None:
    """The narrow type that a value has, or names."""
    if type(x) in (float, int):
        return None
    if isinstance(x, np.dtype | str) or (isinstance(x, type) and issubclass(x, np.generic)):
        try:
            return narrow_type(np.dtype(x))
        except (TypeError, SyntaxError, ValueError):
            return None
    return kind_of(x).dtype


def _is_unusual(inputs: Any) -> bool:
    """Whether NumPy promotes these wide values otherwise than the graph does."""
    letters = {
        x.dtype.kind if isinstance(x, Tracer | np.ndarray | np.generic) else type(x).__name__[0]
        for x in inputs
    }
    if "f" in letters:
        return False
    return letters == {"b"} or "u" in letters or any(map(is_big, inputs))


def _possible_types(x: Any) -> list[Any]:
    if type(x) in (float, int, bool):
        return [_WEAK[type(x).__name__[0]]]
    if not isinstance(x, Tracer):
        is_traced = any(isinstance(leaf, Tracer) for leaf in _leaves((x,)))
        return [np.asarray(_example(x) if is_traced else x).dtype]
    weak = [] if x.python is False else [_WEAK[x.dtype.kind.replace("u", "i")]]
    return weak if x.python is True else [real_dtype(x), *weak]


def _by_signature(
    machine: Machine, ufunc: np.ufunc, rule: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    count, outputs = ufunc.nin, (None,) * ufunc.nout
    wanted = {} if kwargs.get("dtype") is None else {"casting": "unsafe"}
    if wanted:
        wanted["signature"] = (None,) * count + (np.dtype(kwargs["dtype"]),) * ufunc.nout  # type: ignore[assignment]
    choices = list(itertools.product(*map(_possible_types, args[:count])))
    try:
        found = [ufunc.resolve_dtypes((*types, *outputs), **wanted) for types in choices]  # type: ignore[arg-type]
    except TypeError as error:
        raise Raised(error) from None
    signature = max(found, key=lambda dtypes: [dtype.itemsize for dtype in dtypes])
    if any(a != b and a.kind != "f" for x in found for a, b in zip(x[count:], signature[count:])):  # noqa: B905
        raise UntraceableError("the size of an integer's type depends on the parameters")
    inputs, compares = list(args[:count]), signature[-1].kind == "b"
    for i, (x, dtype) in enumerate(zip(args[:count], signature, strict=False)):
        if kind_of(x).python is not False and dtype.kind in "iu" and not compares:
            if is_big(x) and not np.iinfo(dtype).min <= x <= np.iinfo(dtype).max:
                raise Raised(OverflowError("Python int too large to convert to C long"))
            _check_range(x, dtype)
        elif dtype.kind == "f" and (kind_of(x).python is not False or wanted):
            inputs[i] = Tracer(held_as(node_of(x), dtype)) if not isinstance(x, Masked) else x
        elif compares and {"i", "u"} == {t.kind for t in signature[:count]}:
            inputs[i] = as_tracer(x).astype(float)  # no integer type holds both
            may_raise(node_of(np.any(abs(inputs[i]) > EXACT)), InexactError("signs are mixed"))
        elif (
            isinstance(x, Tracer | np.ndarray | np.generic)
            and x.dtype.kind in "bu"
            and dtype.kind in "if"
        ):
            inputs[i] = x.astype(dtype_for(dtype))
    result = rule(*inputs, *args[count:], **kwargs)
    if ufunc.nout > 1:
        return tuple(
            _as_type(machine, x, t) for x, t in zip(result, signature[count:], strict=True)
        )
    given = any(result is x for x in (*args, *_leaves(kwargs.values())))
    return result if given and result.ndim else _as_type(machine, result, signature[-1])


def _example(x: Any) -> Any:
    if isinstance(x, list | tuple):
        items = [_example(item) for item in x]
        return tuple_like(x, items) if isinstance(x, tuple) else items
    if callable(x) and not isinstance(x, type | np.ufunc):
        raise TypeError("the user's functions aren't called with made-up values")
    if not isinstance(x, Tracer):
        return x
    shape = (x.full if isinstance(x, Masked) else x).shape
    value = np.full(shape, x.dtype.kind not in "iu", real_dtype(x))[()]
    return value.item() if x.python is True else value


def _by_example(machine: Machine, function: Any, result: Any, args: Any, kwargs: Any) -> Any:
    """Learn the types from a real call on made-up values."""
    parts = [x for x in _leaves((result,)) if isinstance(x, Tracer)]
    if not parts or function is np.ndarray.tolist or function is np.ndarray.item:
        return result
    try:
        given = list(_example(args))
        if getattr(function, "__objclass__", None) is np.ndarray:
            given[0] = np.asarray(given[0])
        model = function(*given, **{key: _example(x) for key, x in kwargs.items()})
    except Exception:
        if all(x.dtype.kind == "f" for x in parts):  # as for a matrix of ones, which is singular
            return result
        raise UntraceableError("this can't be compiled for a narrow type of integer") from None
    if (dtype := narrow_type(getattr(model, "dtype", None))) is not None and dtype.kind != "f":
        converts = isinstance(function, type) or function in (np.array, np.asarray)
        for x in _leaves(args):
            if isinstance(x, Tracer) and x.python is not False:
                _check_range(x if converts else relabelled(x), dtype)
    return _like(machine, result, model)


def _like(machine: Machine, result: Any, model: Any) -> Any:
    if isinstance(result, list | tuple):
        items = [_like(machine, x, y) for x, y in zip(result, model, strict=True)]
        return tuple_like(result, items) if isinstance(result, tuple) else items
    dtype = getattr(model, "dtype", None)
    is_typed = isinstance(result, Tracer) and isinstance(dtype, np.dtype)
    return _as_type(machine, result, dtype) if is_typed else result


def _as_type(machine: Machine, x: Tracer, dtype: Any) -> Any:
    if real_dtype(x) == dtype and x.python is False:
        return x
    if isinstance(x, Masked):
        return Masked(_as_type(machine, x.full, dtype), x.mask)
    if dtype.kind == "c":
        raise UntraceableError(f"{dtype} can't be compiled")
    fits = False
    if dtype.kind in "iu" and x.dtype == np.int64 and narrow_type(dtype):
        low, high, _ = machine.intervals.of(x.node)
        fits = np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max
    return with_kind(x if fits else held_as(x.node, dtype), Kind(dtype=narrow_type(dtype)))
