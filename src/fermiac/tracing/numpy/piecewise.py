"""The functions that work entry by entry but aren't ufuncs: choices, limits and tests."""

import functools
import math
from typing import Any

import numpy as np

from fermiac.tracing.numpy.indexing import nonzero
from fermiac.tracing.numpy.ufuncs import choose, deliver
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, as_tracer, node_of, traced


@implements(np.where)
def _where(condition: Array, *choices: Array) -> Array:
    return choose(condition, *choices) if choices else nonzero(condition)


@implements(np.clip, np.ndarray.clip)
def _clip(
    a: Array, a_min: Array = None, a_max: Array = None, out: Array = None, **ends: Any
) -> Any:
    result = traced(np.positive, a)
    a_min, a_max = ends.pop("lower", a_min), ends.pop("upper", a_max)  # as pandas names them
    for ufunc, end in ((np.maximum, ends.pop("min", a_min)), (np.minimum, ends.pop("max", a_max))):
        result = result if end is None else traced(ufunc, result, end)
    if ends:
        raise UntraceableError(f"clip can't be compiled with {', '.join(ends)}")
    return deliver(result, out)


@implements(np.round, np.around, np.ndarray.round)
def _round(a: Array, decimals: int = 0) -> Array:
    a = as_tracer(a)
    if a.dtype.kind != "f" and decimals >= 0:
        return +a
    scale = 10.0 ** abs(decimals)
    if decimals >= 0:
        return np.rint(a * scale) / scale
    return (np.rint(a / scale) * scale).astype(a.dtype)


@implements(np.nan_to_num)
def _nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Array:
    x = as_tracer(x)
    if x.dtype.kind != "f":
        return +x if copy else x
    most = np.finfo(float).max
    result = choose(x == math.inf, most if posinf is None else posinf, choose(x != x, nan, x))
    result = choose(x == -math.inf, -most if neginf is None else neginf, result)
    return result if copy or not x.ndim else deliver(result, x)


@implements(np.isclose)
def _isclose(
    a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False
) -> Array:
    a, b = traced(np.asarray, a, float), traced(np.asarray, b, float)
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | ((a != a) & (b != b)) if equal_nan else close


@implements(np.allclose)
def _allclose(*args: Any, **kwargs: Any) -> Array:
    return _isclose(*args, **kwargs).all()


@implements(np.array_equal)
def _array_equal(a1: Array, a2: Array) -> Array:
    a, b = Tracer(node_of(a1)), Tracer(node_of(a2))
    return a.shape == b.shape and (a == b).all()


@implements(np.select)
def _select_first(condlist: Array, choicelist: Array, default: Array = 0) -> Array:
    cases = list(zip(condlist, choicelist, strict=True))
    return functools.reduce(lambda rest, case: choose(*case, rest), reversed(cases), default)


@implements(np.piecewise)
def _piecewise(x: Array, condlist: Array, funclist: Any, *args: Any, **kwargs: Any) -> Array:
    x = traced(np.asarray, x)
    single = not isinstance(condlist, list | tuple) and np.ndim(condlist) == x.ndim
    conditions = [traced(np.asarray, c, bool) for c in ([condlist] if single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(np.logical_or, conditions))
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not x.ndim:
            value = piece(x, *args, **kwargs) if callable(piece) else piece
            result = choose(condition, value, result).astype(x.dtype)
        else:
            result[condition] = piece(x[condition], *args, **kwargs) if callable(piece) else piece
    return result


@implements(np.sinc)
def _sinc(x: Array) -> Array:
    angle = math.pi * choose(as_tracer(x) == 0, 1e-20, x)
    return np.sin(angle) / angle


@implements(np.i0)
def _i0(x: Array) -> Array:
    import scipy.special

    return scipy.special.i0(x)


@implements(np.isin)
def _isin(element: Array, test_elements: Array, *, invert: bool = False) -> Array:
    found = traced(np.equal.outer, element, traced(np.ravel, test_elements)).any(-1)
    return ~found if invert else found
