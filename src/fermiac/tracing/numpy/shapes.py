"""Views, reshaping, joining and splitting."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

from fermiac.graph import arrays
from fermiac.graph.nodes import c_strides
from fermiac.tracing.numpy.creation import array, shape_of
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.numpy.ufuncs import deliver
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.tracer import Array, Layout, Tracer, UntraceableError, as_tracer

_BYTE = np.zeros(1, np.int8)
_PERMUTING = ("transpose", "swapaxes", "moveaxis", "flip", "flipud", "fliplr")


def _viewed(x: Tracer, layout: Layout) -> Tracer:
    """Scalars share memory with nothing."""
    if x.shape and layout.shape:
        return Tracer.over(x.storage, layout)
    return Tracer(x.storage.read(layout))


def _by_strides(function: Callable[..., Any]) -> Rule:
    """The rule for a function that only changes strides: NumPy applies it to an array with the
    same ones, whose entries are never read."""

    def rule(a: Array, *args: Any, **kwargs: Any) -> Tracer:
        x = as_tracer(a)
        if isinstance(x, Masked) and x.mask.size > 1 and function.__name__ in _PERMUTING:
            mask = rule(array(x.mask, ndmin=x.ndim), *args, **kwargs)
            kept = mask.shape[mask.shape.index(mask.size) :]
            return Masked(rule(x.full, *args, **kwargs), arrays.reshape(mask.node, kept))
        shape, strides, offset = x.layout
        before = as_strided(_BYTE, shape, strides)
        after = function(before, *args, **kwargs)
        moved = after.ctypes.data - before.ctypes.data if after.size and after.ndim else 0
        return _viewed(x, Layout(after.shape, after.strides, offset + moved))

    return rule


for _function in (
    *(np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose, np.squeeze),
    *(np.flip, np.fliplr, np.flipud, np.rot90, np.diagonal, np.broadcast_to),
    *(np.ndarray.transpose, np.ndarray.swapaxes, np.ndarray.squeeze, np.ndarray.diagonal),
):
    implements(_function)(_by_strides(_function))
implements(np.ndarray.mT)(_by_strides(np.matrix_transpose))


@implements(np.ndarray.T)
def _transposed(x: Tracer) -> Tracer:
    if x.ndim < 2:
        return x
    if isinstance(x, Masked):
        return as_tracer(np.transpose(x))
    shape, strides, offset = x.layout
    return Tracer.over(x.storage, Layout(shape[::-1], strides[::-1], offset))


def _restrided(layout: Layout, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Strides that read the same entries in another shape, if there are any."""
    runs: list[list[int]] = []  # the length and stride of each evenly spaced stretch, inmost first
    for n, stride in zip(layout.shape[::-1], layout.strides[::-1], strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= n
        elif n > 1:
            runs.append([n, stride])
    strides = []
    for n in shape[::-1]:
        if n > 1 and runs[0][0] % n:
            return None
        strides.append(runs[0][1] if n > 1 else 0)
        if n > 1:
            runs[:1] = [[runs[0][0] // n, runs[0][1] * n]] if runs[0][0] > n else []
    return tuple(strides[::-1])


@implements(np.reshape)
def reshape(a: Array, shape: Any = None, order: str = "C", *, newshape: Any = None) -> Tracer:
    x, sizes = as_tracer(a), shape_of(newshape if shape is None else shape)
    if order == "F":
        return _transposed(reshape(_transposed(x), sizes[::-1]))
    if order != "C":
        raise UntraceableError(f"order={order!r} depends on how an array lies in memory")
    if isinstance(x, Masked) and x.ndim == 1 and sizes in ((-1,), (-1, 1)):
        return x if len(sizes) == 1 else as_tracer(x[:, None])
    layout = x.layout
    sizes = tuple(x.size // max(-math.prod(sizes), 1) if n == -1 else n for n in sizes)
    if math.prod(sizes) != x.size:
        raise ValueError(f"cannot reshape array of size {x.size} into shape {shape}")
    strides = _restrided(layout, sizes) if x.size else None
    if strides is None:
        return Tracer(arrays.reshape(x.node, sizes))
    return _viewed(x, Layout(sizes, strides, layout.offset))


@implements(np.ndarray.reshape)
def _reshape_method(a: Array, *shape: Any, order: str = "C") -> Tracer:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@implements(np.ravel, np.ndarray.ravel)
def ravel(a: Array, order: str = "C") -> Tracer:
    flat = reshape(a, -1, order)
    if isinstance(flat, Masked) or flat.layout.strides == c_strides(flat.shape):
        return flat
    return Tracer(flat.node)


@implements(np.ndarray.flatten)
def _flatten(a: Array, order: str = "C") -> Array:
    return array(ravel(a, order))


@implements(np.ndarray.flat)
def _flat(a: Tracer) -> Tracer:
    flat = reshape(a, -1)
    flat.storage.borrowed |= flat.storage is not a.storage
    return flat


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Tracer:
    x = as_tracer(a)
    ndim = x.ndim + np.size(axis)
    new = normalize_axis_tuple(axis, ndim)
    return as_tracer(x[tuple(None if i in new else slice(None) for i in range(ndim))])


def _at_least(ndim: int) -> Rule:
    def one(a: Array) -> Tracer:
        x = as_tracer(a)
        if x.ndim >= ndim:
            return x
        if ndim == 3:
            return expand_dims(_at_least(2)(x), -1)
        return expand_dims(x, tuple(range(ndim - x.ndim)))

    return lambda *arrays: one(arrays[0]) if len(arrays) == 1 else tuple(map(one, arrays))


_1d = implements(np.atleast_1d)(_at_least(1))
_2d = implements(np.atleast_2d)(_at_least(2))
_3d = implements(np.atleast_3d)(_at_least(3))


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Array) -> tuple[Array, ...]:
    tracers = [as_tracer(x) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in tracers))
    return tuple(np.broadcast_to(x, shape) for x in tracers)


def _joined_selections(parts: list[Tracer]) -> Masked:
    if any(part.ndim != 1 for part in parts):
        raise UntraceableError("selections can be joined only as vectors")
    pairs = [
        (x.full, x.mask) if isinstance(x, Masked) else (x, np.ones(x.shape, bool)) for x in parts
    ]
    full, mask = map(concatenate, zip(*pairs, strict=True))
    return Masked(full, mask.node)


@implements(np.concatenate)
def concatenate(parts: Array, axis: int | None = 0, out: Array = None, dtype: Any = None) -> Array:
    if type(parts) is Tracer:  # its rows, as after a loop that filled a list
        rows: Array = parts.reshape(len(parts), -1) if axis is None else parts
        at = normalize_axis_index(axis or 0, rows.ndim - 1)
        shape = (*rows.shape[1 : at + 1], len(rows) * rows.shape[at + 1], *rows.shape[at + 2 :])
        return deliver(array(np.moveaxis(rows, 0, at).reshape(shape), dtype), out)
    parts = [ravel(part) if axis is None else as_tracer(part) for part in parts]
    if any(isinstance(part, Masked) for part in parts):
        return deliver(array(_joined_selections(parts), dtype), out)
    nodes = [part.node for part in parts]
    joined = arrays.concatenate(nodes, normalize_axis_index(axis or 0, nodes[0].ndim))
    return deliver(array(joined, dtype), out)


def _each(widened: Callable[[Tracer], Tracer], parts: Array) -> Array:
    """Every part with axes of length 1 added. The rows of one array are done all at once."""
    if type(parts) is Tracer:
        return parts.reshape(len(parts), *widened(parts[0]).shape)
    return [widened(as_tracer(part)) for part in parts]


@implements(np.stack)
def _stack(arrays: Array, axis: int = 0, out: Array = None, *, dtype: Any = None) -> Array:
    return concatenate(_each(lambda x: expand_dims(x, axis), arrays), axis, out, dtype)


@implements(np.hstack)
def _hstack(tup: Array, *, dtype: Any = None) -> Array:
    parts = _each(_1d, tup)
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Array, *, dtype: Any = None) -> Array:
    return concatenate(_each(_2d, tup), dtype=dtype)


@implements(np.dstack)
def _dstack(tup: Array) -> Array:
    return concatenate(_each(_3d, tup), 2)


@implements(np.column_stack)
def _column_stack(tup: Array) -> Array:
    return concatenate(_each(lambda x: x if x.ndim > 1 else _2d(x).T, tup), 1)


@implements(np.append)
def _append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


@implements(np.block)
def _block(arrays: Array) -> Array:
    def depth(x: Array) -> int:
        return 1 + depth(x[0]) if isinstance(x, list) else 0

    def rank(x: Array) -> int:
        return max(map(rank, x)) if isinstance(x, list) else as_tracer(x).ndim

    def joined(x: Array, ndim: int) -> Array:
        if not isinstance(x, list):
            return array(x, ndmin=ndim)
        return concatenate([joined(part, ndim) for part in x], -depth(x))

    return joined(arrays, max(depth(arrays), rank(arrays)))


@implements(type(np.r_).__getitem__)
def _concatenator(joiner: Any, key: Any) -> Array:
    """`np.r_[...]` and `np.c_[...]`."""
    items = key if isinstance(key, tuple) else (key,)
    parts = [np.r_[item] if isinstance(item, slice) else item for item in items]
    return _column_stack(parts) if joiner is np.c_ else concatenate([_1d(x) for x in parts])


def along(x: Array, axis: int, index: Any) -> Array:
    """Index one axis."""
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (index,)]


@implements(np.array_split)
def _array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> Sequence[Array]:
    ary = as_tracer(ary)
    pieces = np.array_split(np.arange(ary.shape[axis]), indices_or_sections)
    return [along(ary, axis, slice(p[0], p[-1] + 1) if p.size else slice(0)) for p in pieces]


@implements(np.split)
def _split(ary: Array, indices_or_sections: Any, axis: int = 0) -> Sequence[Array]:
    if not np.ndim(indices_or_sections) and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return _array_split(ary, indices_or_sections, axis)


implements(np.vsplit)(_split)
implements(np.hsplit)(lambda ary, sections: _split(ary, sections, int(ary.ndim > 1)))
implements(np.dsplit)(lambda ary, sections: _split(ary, sections, 2))
