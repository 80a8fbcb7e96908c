"""NumPy's masked arrays, as data and a mask, either of which may be traced.

Operators, `np.ma`'s functions and plain ufuncs each mask somewhat different results, and leave
different data under the mask. `np.asarray` and `np.dot` show those, so all three are followed.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.ma import core

from fermiac.tracing.kinds import as_python, kind_of, real_dtype
from fermiac.tracing.python import prelude
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.origins import module_of
from fermiac.tracing.python.others import Method, StandIn, arrays
from fermiac.tracing.python.others.arrays import IN_PLACE, check_plain, is_traced
from fermiac.tracing.python.promotion import ufunc_of
from fermiac.tracing.tracer import InexactError, Tracer, UntraceableError, raise_if_any

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_MA: Any = core
_DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.fmod)
_OWN_OPERATORS = (np.add, np.subtract, np.multiply, np.divide, np.floor_divide)
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_NEUTRAL = {"sum": 0, "prod": 1, "any": False, "all": True, "cumsum": 0, "cumprod": 1}
_EXTREMES = {"min": math.inf, "max": -math.inf, "argmin": math.inf, "argmax": -math.inf}
_MOMENTS = ("mean", "var", "std")
_REARRANGEMENTS = ("reshape", "ravel", "flatten", "transpose", "squeeze", "swapaxes", "copy")
_OF_NUMPY = {*_NEUTRAL, *_EXTREMES, *_MOMENTS, *_REARRANGEMENTS} - {"copy"}
_METHODS = {*_OF_NUMPY, "copy", "count", "filled", "compressed", "dot"}
_ON_DATA = (np.array, np.asarray, np.shape, np.ndim, np.size, np.where, np.interp)
_TESTS = {
    "masked_less": operator.lt, "masked_less_equal": operator.le, "masked_greater": operator.gt,
    "masked_greater_equal": operator.ge, "masked_not_equal": operator.ne,
}  # fmt: skip


class MaskedArray(StandIn):
    """Its detail is its fill value. The mask always has the data's shape."""

    __slots__ = ()
    real = np.ma.MaskedArray


def taken_apart(x: Any) -> MaskedArray | None:
    if isinstance(x, MaskedArray):
        return x
    if x is np.ma.masked or x.dtype.kind not in "biuf" or x.hardmask:
        return None
    return MaskedArray((np.asarray(x), np.ma.getmaskarray(x)), _Fill(x.view().fill_value))


class _Fill:
    """A fill value that equals itself even if it is NaN."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fill) and repr(self.value) == repr(other.value)


def _is_masked(x: Any) -> bool:
    return isinstance(x, MaskedArray | np.ma.MaskedArray)


def _parts(machine: Machine, x: Any) -> tuple[Any, Any]:
    """The data and the mask of any operand, fit to be read."""
    if x is np.ma.masked:
        return 0.0, np.True_
    if not _is_masked(x):
        x = Arguments(machine).ready(check_plain(x))
        return machine.call(np.array, x) if isinstance(x, list | tuple) else x, np.False_
    if (whole := taken_apart(x)) is None:
        raise UntraceableError("a hard mask, or masked data that aren't numbers, can't be compiled")
    data, mask = Arguments(machine).ready(whole.parts)
    return data, mask


def _fill_of(*operands: Any) -> _Fill | None:
    wholes = [taken_apart(x) for x in operands if _is_masked(x)]
    return next((x.detail for x in wholes if x is not None), None)


def _fill_value(data: Any, fill: _Fill | None) -> Any:
    dtype = real_dtype(data) if isinstance(data, Tracer) else data.dtype
    if fill is not None and fill.value.dtype.kind != dtype.kind:
        raise UntraceableError("the fill value of a masked array isn't known")
    return np.ma.array(np.zeros(1, dtype), fill_value=fill.value if fill else None).fill_value


def _made(machine: Machine, data: Any, mask: Any, fill: _Fill | None) -> Any:
    """A new masked array, or for a single number that number or `masked`."""
    if getattr(data, "ndim", 0):
        blank = machine.call(np.zeros_like, data, bool)
        return MaskedArray((data, machine.call(np.logical_or, blank, mask)), fill)
    if isinstance(mask, Tracer):
        raise_if_any(mask, InexactError("a single number is masked"))
        return data
    return np.ma.masked if mask else data


def attribute(machine: Machine, x: Any, name: str) -> Any:
    if (whole := taken_apart(x)) is None:
        return NotImplemented
    if name in _METHODS or not is_traced(machine, (x,), {}):
        return arrays.other_attribute(x, name, _METHODS)
    if name in ("data", "mask"):
        return whole.parts[name == "mask"]
    if name in arrays.SHAPE:
        return machine.call(getattr, whole.parts[0], name)
    if name == "fill_value":
        return _fill_value(whole.parts[0], whole.detail)
    if name == "T":
        return _method(machine, "transpose", whole)
    return arrays.other_attribute(whole, name, _METHODS)


def call(machine: Machine, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    module, ufunc = module_of(function), ufunc_of(function)
    if function is operator.setitem or id(function) in IN_PLACE:
        if getattr(args[0], "ndim", 0) or isinstance(args[0], MaskedArray):
            return _changed(machine, function, *args)
        function = IN_PLACE.get(id(function), function)
    is_known = isinstance(function, Method) or ufunc or module.startswith(("numpy", "scipy"))
    if not (is_known or (function in (len, operator.getitem) and _is_indexed(args))):
        return NotImplemented
    if not is_traced(machine, args, kwargs):
        is_method = isinstance(function, Method)
        return machine.natively(function, *args, **kwargs) if is_method else NotImplemented
    if "out" in kwargs:
        return NotImplemented
    if function is len:
        return machine.call(len, _parts(machine, args[0])[0])
    if function is operator.getitem:
        return _item(machine, *args)
    if isinstance(function, Method):
        return _method(machine, function.name, *args, **kwargs)
    if ufunc:
        is_usual = len(args) == ufunc.nin and ufunc.nout == 1 and not (ufunc.signature or kwargs)
        return _entrywise(machine, function, ufunc, args) if is_usual else NotImplemented
    name = str(getattr(function, "__name__", "")).replace("amin", "min").replace("amax", "max")
    if module.startswith("numpy.ma"):
        return _of_np_ma(machine, name, function, args, kwargs)
    if module == "numpy" and args and _is_masked(args[0]):
        if name in _OF_NUMPY:
            return _method(machine, name, *args, **kwargs)
        if name == "nansum":
            data, mask = _parts(machine, args[0])
            x = MaskedArray((machine.call(np.where, data != data, 0, data), mask), None)
            return _method(machine, "sum", x, *args[1:], **kwargs)
    is_inner = function is np.dot and all(np.ndim(_parts(machine, x)[0]) == 1 for x in args)
    if is_inner or any(function is f for f in _ON_DATA):
        return machine.call(function, *(_data(machine, x) for x in args), **kwargs)
    return NotImplemented


def _is_indexed(args: tuple[Any, ...]) -> bool:
    return isinstance(args[0], MaskedArray | np.ndarray | Tracer)


def _data(machine: Machine, x: Any) -> Any:
    return _parts(machine, x)[0] if _is_masked(x) else x


def _item(machine: Machine, x: Any, index: Any) -> Any:
    index = _data(machine, index)
    if not _is_masked(x):
        return machine.call(operator.getitem, x, index)
    data, mask = (machine.call(operator.getitem, part, index) for part in _parts(machine, x))
    if getattr(data, "ndim", 0):
        return MaskedArray((data, mask), _fill_of(x))
    return machine.call(prelude.one_of, mask, np.ma.masked, data)


def _entrywise(machine: Machine, function: Any, ufunc: np.ufunc, args: tuple[Any, ...]) -> Any:
    """An operator or a plain ufunc. One of NumPy's scalars on the left applies the ufunc."""
    first = args[0]
    if isinstance(first, Tracer) and not isinstance(first.python, bool):
        raise UntraceableError("whether a number is Python's or NumPy's isn't known")
    is_scalar = not (_is_masked(first) or np.ndim(first) or kind_of(first).python)
    if function is not ufunc and not is_scalar:
        if ufunc is np.power:
            return _power(machine, *args)
        if ufunc in _OWN_OPERATORS:
            return _as_np_ma_does(machine, ufunc, *args)
    values, masks = zip(*(_parts(machine, x) for x in args), strict=True)
    result, mask = machine.call(ufunc, *values), functools.reduce(operator.or_, masks)
    if function is not ufunc and not is_scalar and ufunc in (np.equal, np.not_equal):
        result = machine.call(np.where, mask, ufunc(*masks), result)
    if (outside := _outside_domain(ufunc, values)) is not None:
        fill = np.ravel(_MA.ufunc_fills[ufunc])[-1].item()
        if ufunc not in _DIVISIONS:
            outside = outside | mask
        result, mask = machine.call(np.where, outside, fill, result), mask | outside
    return _made(machine, result, mask, None if ufunc in _COMPARISONS else _fill_of(*args))


def _outside_domain(ufunc: np.ufunc, values: Any) -> Any:
    if ufunc in _DIVISIONS:
        return abs(values[0]) * np.finfo(float).tiny >= abs(values[1])
    domain = _MA.ufunc_domain.get(ufunc)
    return domain and domain(*values)


def _as_np_ma_does(machine: Machine, ufunc: np.ufunc, *args: Any) -> Any:
    values, masks = zip(*(_parts(machine, x) for x in args), strict=True)
    result, mask = machine.call(ufunc, *values), functools.reduce(operator.or_, masks)
    if (outside := _outside_domain(ufunc, values)) is not None:
        mask = mask | outside | ~np.isfinite(result)
    if getattr(result, "ndim", 0):
        first = machine.call(np.asarray, values[0], machine.call(getattr, result, "dtype"))
        result = machine.call(np.where, mask, first, result)
    return _made(machine, result, mask, _fill_of(*args))


def _power(machine: Machine, a: Any, b: Any) -> Any:
    (x, first), (y, second), fill = _parts(machine, a), _parts(machine, b), _fill_of(a)
    result = machine.call(np.where, first | second, x, machine.call(operator.pow, x, y))
    if result.dtype.kind != "f":
        return _made(machine, result, first | second, fill)
    invalid = ~np.isfinite(result)
    filler = float(_fill_value(result, fill if fill and fill.value.dtype.kind == "f" else None))
    result = machine.call(np.where, invalid, filler, result)
    return _made(machine, result, first | second | invalid, fill)


def _changed(machine: Machine, function: Any, target: Any, *operands: Any) -> Any:
    """Assignment to part of an array, or an operator that works in place."""
    if not isinstance(target, MaskedArray) and not is_traced(machine, (target, *operands), {}):
        return NotImplemented
    if not _is_masked(target):
        return machine.call(function, target, *(_data(machine, x) for x in operands))
    whole, (value, extra) = taken_apart(target), _parts(machine, operands[-1])
    if whole is None:
        return NotImplemented
    (data, mask), ufunc = whole.parts, ufunc_of(function)
    has_mask = isinstance(target, MaskedArray) or target.mask is not np.ma.nomask
    adds_mask = ufunc is np.divide or extra is not np.False_
    if (adds_mask and not has_mask) or ufunc not in (None, *_OWN_OPERATORS[:4]):
        raise UntraceableError("this change to a masked array can't be compiled")
    if function is operator.setitem:
        index = _data(machine, operands[0])
        if operands[1] is not np.ma.masked:
            machine.call(function, data, index, value)
        return machine.call(function, mask, index, extra) if has_mask else None
    if ufunc is np.divide:
        extra = extra | _outside_domain(ufunc, (_parts(machine, target)[0], value))
    if adds_mask:
        machine.call(operator.ior, mask, extra)
    neutral = int(ufunc in (np.multiply, np.divide))
    machine.call(function, data, machine.call(np.where, mask, neutral, value))
    return target


def _method(machine: Machine, name: str, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    (data, mask), fill = _parts(machine, x), _fill_of(x)
    if name in _REARRANGEMENTS:
        method = getattr(np.ndarray, name)
        parts = [machine.call(method, part, *args, **kwargs) for part in (data, mask)]
        return MaskedArray(tuple(parts), fill)
    if name == "filled":
        [value] = [*args, *kwargs.values()] or [None]
        value = _fill_value(data, fill) if value is None else value
        value = machine.call(np.asarray, value, machine.call(getattr, data, "dtype"))
        return machine.call(np.where, mask, value, data)
    if name == "compressed":
        return machine.call(operator.getitem, machine.call(np.ravel, data), ~mask.ravel())
    if name == "dot":
        return _dot(machine, x, *args, **kwargs)
    if len(args) > 1 or kwargs.keys() - {"axis", "keepdims", "ddof"}:
        raise UntraceableError(f"these options of a masked array's {name} can't be compiled")
    return _reduced(machine, name, data, mask, *args, **kwargs)


def _reduced(
    machine: Machine, name: str, data: Any, mask: Any, axis: Any = None, **options: Any
) -> Any:
    ddof = options.pop("ddof", 0)
    count = np.sum(~mask, axis, **options)
    if name == "count":
        return count
    if name in _MOMENTS:
        total = machine.call(np.sum, machine.call(np.where, mask, 0, data), axis, keepdims=True)
        result = total / np.maximum(np.sum(~mask, axis, keepdims=True), 1)
        if name != "mean":
            squares = np.where(mask, 0.0, data - result) ** 2
            result = squares.sum(axis, keepdims=True).reshape(np.shape(count)) / (count - ddof)
        result, empty = result.reshape(np.shape(count)), count <= ddof
        raise_if_any(np.any(~(empty | np.isfinite(result))), InexactError("a moment is masked"))
        result = np.where(empty, 0.0, np.sqrt(result) if name == "std" else result)
        return _made(machine, result, empty, None)
    if name in _EXTREMES and data.dtype.kind != "f":
        raise UntraceableError(f"{name} of masked integers can't be compiled")
    filled = machine.call(np.where, mask, (_NEUTRAL | _EXTREMES)[name], data)
    result = machine.call(getattr(np, name), filled, axis, **options)
    if name.startswith("arg"):
        return result
    if name.startswith("cum"):
        return _made(machine, result, mask.ravel() if axis is None else mask, None)
    if name in _EXTREMES and result.ndim:
        result = machine.call(np.where, count == 0, float(_fill_value(result, None)), result)
    return _made(machine, result, count == 0, None)


def _dot(machine: Machine, a: Any, b: Any) -> Any:
    parts = [_parts(machine, x) for x in (a, b)]
    product = machine.call(np.dot, *(machine.call(np.where, mask, 0, x) for x, mask in parts))
    pairs = np.dot(*(np.ones_like(x, float) * ~mask for x, mask in parts))
    return _made(machine, product, pairs == 0, None)


def _constructed(
    machine: Machine,
    data: Any,
    mask: Any = False,
    dtype: Any = None,
    copy: bool = False,
    *,
    fill_value: Any = None,
) -> Any:
    values, own = _parts(machine, data)
    values = machine.call(np.array, values, dtype, copy=copy or None)
    if not values.ndim or isinstance(fill_value, Tracer):
        raise UntraceableError("this masked array can't be compiled")
    fill = _fill_of(data)
    if fill_value is not None:
        fill = _Fill(np.array(fill_value, values.dtype)[()])
    mask = machine.call(np.asarray, False if mask is None else _parts(machine, mask)[0], bool)
    if mask.ndim not in (0, values.ndim):
        raise UntraceableError("a mask has another shape than its data")
    return _made(machine, values, Arguments(machine).ready(mask) | own, fill)


def _of_np_ma(machine: Machine, name: str, function: Any, args: Any, kwargs: Any) -> Any:
    if isinstance(ufunc := getattr(function, "f", None), np.ufunc) and not kwargs:
        return _as_np_ma_does(machine, ufunc, *args) if len(args) == ufunc.nin else NotImplemented
    if function is np.ma.MaskedArray or name in ("array", "asarray", "asanyarray"):
        if len(args) > 1 and function is not np.ma.MaskedArray:
            return NotImplemented
        return _constructed(machine, *args, **kwargs)
    if not args or (kwargs and name not in _METHODS):
        return NotImplemented
    x = args[0]
    if name in _METHODS:
        x = x if _is_masked(x) else _constructed(machine, x)
        return _method(machine, name, x, *args[1:], **kwargs)
    data, mask = _parts(machine, x)
    if name == "power":
        return _power(machine, *args)
    if name == "getdata":
        return data
    if name == "getmaskarray":
        return np.zeros_like(data, bool) | mask
    if name == "is_masked":
        return as_python(np.any(mask)) if isinstance(mask, Tracer) else bool(np.any(mask))
    if name == "masked_where":
        return _constructed(machine, args[1], data | mask, copy=True)
    if name == "masked_invalid":
        return _constructed(machine, x, ~np.isfinite(data), copy=True)
    if name in _TESTS:
        return _constructed(machine, x, _TESTS[name](data, check_plain(args[1])), copy=True)
    if name == "where" and len(args) == 3:
        holds = np.logical_and(data, ~mask)
        (a, first), (b, second) = (_parts(machine, y) for y in args[1:])
        chosen = machine.call(np.where, holds, a, b)
        return _made(machine, chosen, mask | np.where(holds, first, second), None)
    return NotImplemented
