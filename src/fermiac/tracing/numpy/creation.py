"""New arrays, conversions, and questions about an array's shape and type."""

import operator
from typing import Any

import numpy as np

from fermiac.graph.arrays import arange, reshape
from fermiac.graph.nodes import INT, Node, Shape, as_node, broadcast, c_strides, cast
from fermiac.tracing import kinds
from fermiac.tracing.numpy.masked import Masked, counted_by, entrywise
from fermiac.tracing.numpy.ranges import bounds
from fermiac.tracing.numpy.ufuncs import graph_type
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import (
    Array,
    Tracer,
    UntraceableError,
    as_tracer,
    node_of,
    raise_if_any,
    traced,
    writable,
)


def shape_of(shape: Any) -> Shape:
    """A `shape=` argument as a tuple of ints."""
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


@entrywise
def _copied(x: Array, dtype: str | None) -> Tracer:
    node = node_of(x)
    return Tracer(cast(node, dtype or node.dtype))


@implements(np.array)
def array(
    object: Array, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0, order: Any = None
) -> Array:
    wanted = None if dtype is None else graph_type(dtype)
    if not copy and isinstance(object, Tracer) and wanted in (None, object.dtype.name):
        result = object
    else:
        result = _copied(object, wanted)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def asarray(a: Array, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Array:
    return as_tracer(a) if dtype is None and not copy else array(a, dtype, copy=copy)


@implements(np.ascontiguousarray)
def _contiguous(a: Array, dtype: Any = None) -> Array:
    x = array(a, dtype, copy=None, ndmin=1)
    steps = zip(x.layout.strides, c_strides(x.shape), strict=True)
    return x if all(actual == wanted or not wanted for actual, wanted in steps) else x.copy()


implements(np.asfortranarray)(lambda a, dtype=None: _contiguous(as_tracer(a).T, dtype).T)


@implements(np.copy, np.ndarray.copy)
def _copy(a: Array, order: Any = None) -> Array:
    return array(a)


@implements(np.astype, np.ndarray.astype)
def _astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    return array(x, dtype, copy=copy or None)


@implements(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Array:
    items: Array = iter if isinstance(iter, Tracer) else list(iter)
    return array(items[: None if count < 0 else count], dtype)


for _type in {np.dtype(code).type for code in "?bBhHiIpPefdg"}:
    implements(_type)(lambda x, dtype=_type: array(x, dtype))


@implements(np.full)
def _full(shape: Any, fill_value: Array, dtype: Any = None, order: Any = None) -> Array:
    first, *rest = shape if isinstance(shape, tuple | list) and shape else [shape]
    if isinstance(first, Tracer) and (mask := counted_by(first.node)) is not None:
        whole = _full((mask.size, *rest), fill_value, dtype)
        return Masked(whole, reshape(mask, (mask.size, *(1,) * len(rest))))
    return Tracer(broadcast(array(fill_value, dtype).node, shape_of(shape)))


implements(np.zeros, np.empty)(lambda shape, dtype=None: _full(shape, 0, dtype or float))
implements(np.ones)(lambda shape, dtype=None: _full(shape, 1, dtype or float))


@implements(np.full_like)
def _full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    a = as_tracer(a)
    if isinstance(a, Masked) and shape is None:
        return Masked(_full_like(a.full, fill_value, dtype), a.mask)
    return _full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )


@implements(np.zeros_like, np.empty_like)
def _zeros_like(a: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    return _full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def _ones_like(a: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    return _full_like(a, 1, dtype, shape=shape)


@implements(np.ndarray.fill)
def _fill(a: Array, value: Array) -> None:
    writable(a).assign(value)


@implements(np.copyto)
def _copyto(dst: Array, src: Array, casting: Any = None, where: Array = True) -> None:
    target = writable(dst)
    target.assign(src if where is True else np.where(where, src, target))


@implements(np.arange)
def _arange(start: Array, stop: Array = None, step: int = 1, dtype: Any = None) -> Array:
    first: Node = as_node(0) if stop is None else node_of(start)
    span = node_of(start if stop is None else stop) - first
    least, most = bounds(span) if span.dtype == INT else (0, 1)
    if least != most:
        raise UntraceableError("the length of this range depends on the parameters")
    return array(first + arange(len(range(0, int(least), step))) * step, dtype)


@implements(np.linspace)
def _linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = float,
    axis: int = 0,
) -> Array:
    start, stop = asarray(start, float), asarray(stop, float)
    step = (stop - start) / max(num - endpoint, 1)
    counts = np.arange(float(num)).reshape(-1, *(1,) * step.ndim)
    points = counts * step + start
    if endpoint and num > 1:
        points = np.where(counts == num - 1, stop, points)
    if np.dtype(dtype).kind != "f":
        points = np.floor(points).astype(dtype)
    points = np.moveaxis(points, 0, axis)
    return (points, step) if retstep else points


@implements(np.logspace)
def _logspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, base: Array = 10.0
) -> Array:
    return base ** _linspace(start, stop, num, endpoint)


@implements(np.geomspace)
def _geomspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True) -> Array:
    start, stop = as_tracer(start), as_tracer(stop)
    raise_if_any((start == 0) | (stop == 0), ValueError("Geometric sequence cannot include zero"))
    return start * np.exp(_linspace(0.0, np.log(asarray(stop) / start), num, endpoint))


@implements(np.ndarray.item)
def _item(a: Array, *index: Any) -> Array:
    return a[index] if len(index) > 1 else a.ravel()[index[0]] if index else a.reshape(())


@implements(np.ndarray.tolist)
def _tolist(a: Array) -> Any:
    return [_tolist(row) for row in a] if a.ndim else a


implements(np.shape)(lambda a: as_tracer(a).shape)
implements(np.ndim)(lambda a: as_tracer(a).ndim)
implements(np.size)(lambda a, axis=None: as_tracer(a).size if axis is None else a.shape[axis])
implements(np.isscalar)(lambda x: isinstance(x, Tracer) and not x.ndim)
implements(np.iterable)(lambda x: not isinstance(x, Tracer) or x.ndim > 0)
implements(np.iscomplexobj)(lambda x: kinds.real_dtype(as_tracer(x)).kind == "c")
implements(np.isrealobj)(lambda x: kinds.real_dtype(as_tracer(x)).kind != "c")
implements(np.isreal)(lambda x: _full_like(x, True, bool))
implements(np.iscomplex)(lambda x: _full_like(x, False, bool))
implements(np.real, np.ndarray.real, np.real_if_close, np.ndarray.conj, np.ndarray.conjugate)(
    as_tracer
)
implements(np.imag, np.ndarray.imag)(_zeros_like)
implements(np.complex128)(lambda x: traced(np.array, x, complex))
implements(np.angle)(
    lambda z, deg=False: (
        np.arctan2(traced(np.imag, z), traced(np.real, z)) * (180 / np.pi if deg else 1)
    )
)
implements(np.result_type)(
    lambda *xs: np.result_type(*(kinds.real_dtype(x) if isinstance(x, Tracer) else x for x in xs))
)
