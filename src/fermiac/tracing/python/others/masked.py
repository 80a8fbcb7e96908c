"""NumPy's masked arrays, as data and a mask, either of which may be traced.

Operators, `np.ma`'s functions and plain ufuncs each mask somewhat different results, and leave
different data under the mask. `np.asarray` and `np.dot` show those, so all three are followed.
"""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.ma import core

from fermiac.tracing.kinds import as_python, kind_of
from fermiac.tracing.python import prelude
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.origins import module_of
from fermiac.tracing.python.others import Method, arrays
from fermiac.tracing.python.others.arrays import IN_PLACE, check_plain, is_traced
from fermiac.tracing.python.others.masked_methods import METHODS, OF_NUMPY, average, method_of
from fermiac.tracing.python.others.masks import (
    Fill,
    MaskedArray,
    fill_of,
    fill_value_for,
    is_masked,
    made,
    parts_of,
    taken_apart,
)
from fermiac.tracing.python.promotion import ufunc_of
from fermiac.tracing.tracer import InexactError, Tracer, UntraceableError, raise_if_any

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_MA: Any = core
_DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.fmod)
_OWN_OPERATORS = (np.add, np.subtract, np.multiply, np.divide, np.floor_divide)
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_ON_DATA = (np.array, np.asarray, np.shape, np.ndim, np.size, np.where, np.interp, np.linalg.norm)
_TESTS = {
    "masked_less": operator.lt, "masked_less_equal": operator.le, "masked_greater": operator.gt,
    "masked_greater_equal": operator.ge, "masked_not_equal": operator.ne,
}  # fmt: skip


def attribute(machine: Machine, x: Any, name: str) -> Any:
    if (whole := taken_apart(x)) is None:
        return NotImplemented
    if name in METHODS or not is_traced(machine, (x,), {}):
        return arrays.other_attribute(x, name, METHODS)
    if name in ("data", "mask"):
        return whole.parts[name == "mask"]
    if name in arrays.SHAPE:
        return machine.call(getattr, whole.parts[0], name)
    if name == "fill_value":
        return fill_value_for(whole.parts[0], whole.detail)
    if name == "T":
        return method_of(machine, "transpose", whole)
    return arrays.other_attribute(whole, name, METHODS)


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
        return machine.call(len, parts_of(machine, args[0])[0])
    if function is operator.getitem:
        return _item(machine, *args)
    if isinstance(function, Method):
        return method_of(machine, function.name, *args, **kwargs)
    if ufunc:
        is_usual = len(args) == ufunc.nin and ufunc.nout == 1 and not (ufunc.signature or kwargs)
        return _entrywise(machine, function, ufunc, args) if is_usual else NotImplemented
    name = str(getattr(function, "__name__", "")).replace("amin", "min").replace("amax", "max")
    if module.startswith("numpy.ma"):
        return _of_np_ma(machine, name, function, args, kwargs)
    if module == "numpy" and args and is_masked(args[0]):
        if name in (*OF_NUMPY, "clip"):
            return method_of(machine, name, *args, **kwargs)
        if name == "diff":
            return _of_np_ma(machine, name, function, args, kwargs)
        if name in ("zeros_like", "ones_like", "full_like"):
            data, mask = parts_of(machine, args[0])
            filled = machine.call(function, data, *args[1:], **kwargs)
            return made(machine, filled, mask, fill_of(args[0]))
        if name == "nansum":
            data, mask = parts_of(machine, args[0])
            x = MaskedArray((machine.call(np.where, data != data, 0, data), mask), None)
            return method_of(machine, "sum", x, *args[1:], **kwargs)
    is_inner = function is np.dot and all(np.ndim(parts_of(machine, x)[0]) == 1 for x in args)
    if is_inner or any(function is f for f in _ON_DATA):
        return machine.call(function, *(_data(machine, x) for x in args), **kwargs)
    return NotImplemented


def _is_indexed(args: tuple[Any, ...]) -> bool:
    return isinstance(args[0], MaskedArray | np.ndarray | Tracer)


def _data(machine: Machine, x: Any) -> Any:
    return parts_of(machine, x)[0] if is_masked(x) else x


def _item(machine: Machine, x: Any, index: Any) -> Any:
    index = _data(machine, index)
    if not is_masked(x):
        return machine.call(operator.getitem, x, index)
    data, mask = (machine.call(operator.getitem, part, index) for part in parts_of(machine, x))
    if getattr(data, "ndim", 0):
        return MaskedArray((data, mask), fill_of(x))
    return machine.call(prelude.one_of, mask, np.ma.masked, data)


def _entrywise(machine: Machine, function: Any, ufunc: np.ufunc, args: tuple[Any, ...]) -> Any:
    """An operator or a plain ufunc. One of NumPy's scalars on the left applies the ufunc."""
    first = args[0]
    if isinstance(first, Tracer) and not isinstance(first.python, bool):
        raise UntraceableError("whether a number is Python's or NumPy's isn't known")
    is_scalar = not (is_masked(first) or np.ndim(first) or kind_of(first).python)
    if function is not ufunc and not is_scalar:
        if ufunc is np.power:
            return _power(machine, *args)
        if ufunc in _OWN_OPERATORS:
            return _as_np_ma_does(machine, ufunc, *args)
    values, masks = zip(*(parts_of(machine, x) for x in args), strict=True)
    result, mask = machine.call(ufunc, *values), functools.reduce(operator.or_, masks)
    if function is not ufunc and not is_scalar and ufunc in (np.equal, np.not_equal):
        result = machine.call(np.where, mask, ufunc(*masks), result)
    if (outside := _outside_domain(ufunc, values)) is not None:
        fill = np.ravel(_MA.ufunc_fills[ufunc])[-1].item()
        if ufunc not in _DIVISIONS:
            outside = outside | mask
        result, mask = machine.call(np.where, outside, fill, result), mask | outside
    return made(machine, result, mask, None if ufunc in _COMPARISONS else fill_of(*args))


def _outside_domain(ufunc: np.ufunc, values: Any) -> Any:
    if ufunc in _DIVISIONS:
        return abs(values[0]) * np.finfo(float).tiny >= abs(values[1])
    domain = _MA.ufunc_domain.get(ufunc)
    return domain and domain(*values)


def _as_np_ma_does(machine: Machine, ufunc: np.ufunc, *args: Any) -> Any:
    values, masks = zip(*(parts_of(machine, x) for x in args), strict=True)
    result, mask = machine.call(ufunc, *values), functools.reduce(operator.or_, masks)
    if (outside := _outside_domain(ufunc, values)) is not None:
        mask = mask | outside | ~np.isfinite(result)
    if getattr(result, "ndim", 0):
        first = machine.call(np.asarray, values[0], machine.call(getattr, result, "dtype"))
        result = machine.call(np.where, mask, first, result)
    return made(machine, result, mask, fill_of(*args))


def _power(machine: Machine, a: Any, b: Any) -> Any:
    (x, first), (y, second), fill = parts_of(machine, a), parts_of(machine, b), fill_of(a)
    result = machine.call(np.where, first | second, x, machine.call(operator.pow, x, y))
    if result.dtype.kind != "f":
        return made(machine, result, first | second, fill)
    invalid = ~np.isfinite(result)
    filler = float(fill_value_for(result, fill if fill and fill.value.dtype.kind == "f" else None))
    result = machine.call(np.where, invalid, filler, result)
    return made(machine, result, first | second | invalid, fill)


def _changed(machine: Machine, function: Any, target: Any, *operands: Any) -> Any:
    """Assignment to part of an array, or an operator that works in place."""
    if not isinstance(target, MaskedArray) and not is_traced(machine, (target, *operands), {}):
        return NotImplemented
    if not is_masked(target):
        return machine.call(function, target, *(_data(machine, x) for x in operands))
    whole, (value, extra) = taken_apart(target), parts_of(machine, operands[-1])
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
        extra = extra | _outside_domain(ufunc, (parts_of(machine, target)[0], value))
    if adds_mask:
        machine.call(operator.ior, mask, extra)
    neutral = int(ufunc in (np.multiply, np.divide))
    machine.call(function, data, machine.call(np.where, mask, neutral, value))
    return target


def _constructed(
    machine: Machine,
    data: Any,
    mask: Any = False,
    dtype: Any = None,
    copy: bool = False,
    *,
    fill_value: Any = None,
) -> Any:
    values, own = parts_of(machine, data)
    values = machine.call(np.array, values, dtype, copy=copy or None)
    if not values.ndim or isinstance(fill_value, Tracer):
        raise UntraceableError("this masked array can't be compiled")
    fill = fill_of(data)
    if fill_value is not None:
        fill = Fill(np.array(fill_value, values.dtype)[()])
    mask = machine.call(np.asarray, False if mask is None else parts_of(machine, mask)[0], bool)
    if mask.ndim not in (0, values.ndim):
        raise UntraceableError("a mask has another shape than its data")
    return made(machine, values, Arguments(machine).ready(mask) | own, fill)


def _of_np_ma(machine: Machine, name: str, function: Any, args: Any, kwargs: Any) -> Any:
    if isinstance(ufunc := getattr(function, "f", None), np.ufunc) and not kwargs:
        return _as_np_ma_does(machine, ufunc, *args) if len(args) == ufunc.nin else NotImplemented
    if function is np.ma.MaskedArray or name in ("array", "asarray", "asanyarray"):
        if len(args) > 1 and function is not np.ma.MaskedArray:
            return NotImplemented
        return _constructed(machine, *args, **kwargs)
    if not args or (kwargs and name not in (*METHODS, "average", "concatenate")):
        return NotImplemented
    x = args[0]
    if name == "concatenate":
        pairs = [parts_of(machine, y) for y in x]
        data = machine.call(np.concatenate, [y for y, _ in pairs], *args[1:], **kwargs)
        masks = [np.zeros_like(y, bool) | mask for y, mask in pairs]
        return made(machine, data, np.concatenate(masks, *args[1:], **kwargs), None)
    if name == "average":
        return average(machine, *args, **kwargs)
    if name in METHODS:
        x = x if is_masked(x) else _constructed(machine, x)
        return method_of(machine, name, x, *args[1:], **kwargs)
    data, mask = parts_of(machine, x)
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
    if name == "diff" and len(args) == 1:
        later, earlier = (_item(machine, x, (..., part)) for part in (np.s_[1:], np.s_[:-1]))
        return machine.call(np.subtract, later, earlier) if data.dtype != bool else NotImplemented
    if name == "median" and len(args) == 1:
        raise_if_any(np.any(np.isnan(data) & ~mask), InexactError("the median of NaN is taken"))
        return made(machine, np.nanmedian(np.where(mask, np.nan, data)), np.all(mask), None)
    if name in ("masked_inside", "masked_outside") and len(args) == 3:
        low, high = (f(*map(check_plain, args[1:])) for f in (np.minimum, np.maximum))
        inside, outside = (data >= low) & (data <= high), (data < low) | (data > high)
        return _constructed(machine, x, inside if name == "masked_inside" else outside, copy=True)
    if name == "masked_equal":
        return _constructed(machine, x, data == args[1], copy=True, fill_value=args[1])
    if name == "masked_invalid":
        return _constructed(machine, x, ~np.isfinite(data), copy=True)
    if name in _TESTS:
        return _constructed(machine, x, _TESTS[name](data, check_plain(args[1])), copy=True)
    if name == "where" and len(args) == 3:
        holds = np.logical_and(data, ~mask)
        (a, first), (b, second) = (parts_of(machine, y) for y in args[1:])
        chosen = machine.call(np.where, holds, a, b)
        return made(machine, chosen, mask | np.where(holds, first, second), None)
    return NotImplemented
