"""The methods of a masked array: reductions, rearrangements and ways to drop the mask."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.python.others.masks import (
    MaskedArray,
    fill_of,
    fill_value_for,
    is_masked,
    made,
    parts_of,
)
from fermiac.tracing.tracer import InexactError, UntraceableError, raise_if_any

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_NEUTRAL = {"sum": 0, "prod": 1, "any": False, "all": True, "cumsum": 0, "cumprod": 1}
_EXTREMES = {"min": math.inf, "max": -math.inf, "argmin": math.inf, "argmax": -math.inf}
_MOMENTS = ("mean", "var", "std")
_REARRANGEMENTS = ("reshape", "ravel", "flatten", "transpose", "squeeze", "swapaxes", "copy")
OF_NUMPY = {*_NEUTRAL, *_EXTREMES, *_MOMENTS, *_REARRANGEMENTS} - {"copy"}
METHODS = {*OF_NUMPY, "copy", "count", "filled", "compressed", "dot", "astype", "clip"}


def method_of(machine: Machine, name: str, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    (data, mask), fill = parts_of(machine, x), fill_of(x)
    if name in _REARRANGEMENTS:
        method = getattr(np.ndarray, name)
        parts = [machine.call(method, part, *args, **kwargs) for part in (data, mask)]
        return MaskedArray(tuple(parts), fill)
    if name == "filled":
        [value] = [*args, *kwargs.values()] or [None]
        value = fill_value_for(data, fill) if value is None else value
        value = machine.call(np.asarray, value, machine.call(getattr, data, "dtype"))
        return machine.call(np.where, mask, value, data)
    if name == "compressed":
        return machine.call(operator.getitem, machine.call(np.ravel, data), ~mask.ravel())
    if name in ("astype", "clip"):
        if any(map(is_masked, (*args, *kwargs.values()))):
            raise UntraceableError("masked limits can't be compiled")
        changed = machine.call(getattr(np, name), data, *args, **kwargs)
        return made(machine, changed, mask, fill)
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
        return made(machine, result, empty, None)
    if name in _EXTREMES and data.dtype.kind != "f":
        raise UntraceableError(f"{name} of masked integers can't be compiled")
    filled = machine.call(np.where, mask, (_NEUTRAL | _EXTREMES)[name], data)
    result = machine.call(getattr(np, name), filled, axis, **options)
    if name.startswith("arg"):
        return result
    if name.startswith("cum"):
        return made(machine, result, mask.ravel() if axis is None else mask, None)
    if name in _EXTREMES and result.ndim:
        result = machine.call(np.where, count == 0, float(fill_value_for(result, None)), result)
    return made(machine, result, count == 0, None)


def _dot(machine: Machine, a: Any, b: Any) -> Any:
    parts = [parts_of(machine, x) for x in (a, b)]
    product = machine.call(np.dot, *(machine.call(np.where, mask, 0, x) for x, mask in parts))
    pairs = np.dot(*(np.ones_like(x, float) * ~mask for x, mask in parts))
    return made(machine, product, pairs == 0, None)


def average(machine: Machine, a: Any, axis: Any = None, weights: Any = None) -> Any:
    (data, mask), (weight, unweighted) = (
        parts_of(machine, x) for x in (a, 1.0 if weights is None else weights)
    )
    if axis is not None or np.ndim(weight) not in (0, data.ndim):
        raise UntraceableError("np.ma.average along an axis can't be compiled")
    mask = np.zeros_like(data, bool) | mask | unweighted
    total, scale = (np.where(mask, 0.0, x).sum() for x in (data * weight, weight))
    return made(machine, total / scale, mask.all(), None)
