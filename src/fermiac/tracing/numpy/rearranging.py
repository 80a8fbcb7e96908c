"""The rarer ways of moving entries about. Most are one gather, whose positions NumPy works out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fermiac.graph.arrays import zeros
from fermiac.graph.nodes import const
from fermiac.tracing.numpy.creation import array
from fermiac.tracing.numpy.indexing import simplest
from fermiac.tracing.numpy.shapes import along, concatenate, ravel
from fermiac.tracing.numpy.ufuncs import choose
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.tracer import (
    Array,
    Tracer,
    UntraceableError,
    as_tracer,
    is_traced,
    node_of,
    raise_if_any,
    traced,
    writable,
)


def by_positions(function: Callable[..., Any]) -> Rule:
    """The rule for a function that only picks entries of its first argument."""

    def rule(a: Array, *args: Any, **kwargs: Any) -> Tracer:
        if is_traced([*args, *kwargs.values()]):
            raise UntraceableError("these positions or counts must not depend on the parameters")
        x = Tracer(node_of(a))
        positions = function(np.arange(x.size).reshape(x.shape), *args, **kwargs)
        return Tracer(x.storage.read(simplest(const(positions), repeats=True)))

    return rule


for _function in (np.tile, np.repeat, np.ndarray.repeat, np.delete, np.resize, sliding_window_view):
    implements(_function)(by_positions(_function))


@implements(np.roll)
def _roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if not isinstance(shift, Tracer):
        return by_positions(np.roll)(a, shift, axis)
    x = as_tracer(a)
    n = x.size if axis is None else x.shape[axis]
    return _take(x, np.arange(n) - shift, axis, mode="wrap").reshape(x.shape)


@implements(np.take, np.ndarray.take)
def _take(a: Array, indices: Array, axis: int | None = None, *, mode: str = "raise") -> Array:
    x, index = ravel(a) if axis is None else as_tracer(a), array(indices, int)
    n = x.shape[axis or 0]
    if mode != "raise":
        index = index % n if mode == "wrap" else index.clip(0, n - 1)
    return along(x, axis or 0, index).copy()


def _along_axis(x: Tracer, indices: Array, axis: int) -> tuple[Array, ...]:
    grids: list[Array] = list(np.indices(x.shape, sparse=True))
    grids[axis] = indices
    return tuple(grids)


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    x = ravel(arr) if axis is None else as_tracer(arr)
    return x[_along_axis(x, indices, axis or 0)]


@implements(np.put_along_axis)
def _put_along_axis(arr: Array, indices: Array, values: Array, axis: int) -> None:
    x = writable(arr)
    x[_along_axis(x, indices, axis)] = values


@implements(np.put, np.ndarray.put)
def _put(a: Array, ind: Array, v: Array) -> None:
    index = ravel(ind)
    writable(a).flat[index] = np.resize(as_tracer(v), index.shape)


@implements(np.putmask)
def _putmask(a: Array, mask: Array, values: Array) -> None:
    x = writable(a)
    x.assign(choose(mask, np.resize(as_tracer(values), x.shape), x))


@implements(np.compress)
def _compress(condition: Array, a: Array, axis: int | None = None) -> Array:
    return along(ravel(a) if axis is None else as_tracer(a), axis or 0, array(condition, bool))


implements(np.extract)(lambda condition, arr: _compress(ravel(condition), arr))


@implements(np.choose, np.ndarray.choose)
def _choose(a: Array, choices: Array) -> Array:
    index, *options = traced(np.broadcast_arrays, a, *choices)
    raise_if_any((index < 0) | (index >= len(options)), ValueError("invalid entry in choice array"))
    return take_along_axis(array(options), index[None].astype(int), 0)[0]


@implements(np.insert)
def _insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    x = as_tracer(arr)
    new = array(values, x.dtype)

    if is_traced(obj):
        raise UntraceableError("the place of an insertion must not depend on the parameters")

    def inserted(positions: Array) -> Array:
        old, added = np.split(positions, [x.size])
        return np.insert(old.reshape(x.shape), obj, added.reshape(new.shape), axis)

    return by_positions(inserted)(concatenate([x, new], None))


@implements(np.pad)
def _pad(
    array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Array = 0
) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return by_positions(np.pad)(array, pad_width, mode)
    if mode != "constant":
        raise UntraceableError(f"pad can't be compiled with mode={mode!r}")
    x = as_tracer(array).copy()
    fills = np.broadcast_to(as_tracer(constant_values).astype(x.dtype), (x.ndim, 2))
    for axis, widths in enumerate(np.broadcast_to(pad_width, (x.ndim, 2))):
        before, after = (
            np.broadcast_to(fill, (*x.shape[:axis], width, *x.shape[axis + 1 :]))
            for fill, width in zip(fills[axis], widths, strict=True)
        )
        x = concatenate([before, x, after], axis)
    return x


@implements(np.tril)
def _tril(m: Array, k: int = 0) -> Array:
    x = as_tracer(m)
    return choose(np.tri(x.shape[-2], x.shape[-1], k, bool), x, x.dtype.type(0))


@implements(np.triu)
def _triu(m: Array, k: int = 0) -> Array:
    return _tril(as_tracer(m).mT, -k).mT


@implements(np.diagflat)
def _diagflat(v: Array, k: int = 0) -> Array:
    x = ravel(v)
    square = Tracer(zeros((x.size + abs(k),) * 2, x.dtype.name))
    square.diagonal(k).assign(x)
    return Tracer(square.node)


@implements(np.diag)
def _diag(v: Array, k: int = 0) -> Array:
    x = as_tracer(v)
    if x.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return _diagflat(x, k) if x.ndim == 1 else x.diagonal(k)


@implements(np.fill_diagonal)
def _fill_diagonal(a: Array, val: Array) -> None:
    x = writable(a)
    n = min(x.shape)
    x[(np.arange(n),) * x.ndim] = np.resize(as_tracer(val), n)


implements(np.diag_indices_from)(lambda arr: np.diag_indices(len(arr), arr.ndim))
implements(np.tril_indices_from)(lambda arr, k=0: np.tril_indices(len(arr), k, arr.shape[1]))
implements(np.triu_indices_from)(lambda arr, k=0: np.triu_indices(len(arr), k, arr.shape[1]))


@implements(np.meshgrid)
def _meshgrid(*xi: Array, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> Any:
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        ravel(x).reshape([-1 if i == axis else 1 for i in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    return tuple(grid.copy() for grid in (grids if sparse else np.broadcast_arrays(*grids)))


@implements(np.ix_)
def _ix(*args: Array) -> Any:
    indices = [np.flatnonzero(x) if x.dtype.kind == "b" else x for x in map(as_tracer, args)]
    return _meshgrid(*indices, indexing="ij", sparse=True)


@implements(np.unravel_index)
def _unravel_index(indices: Array, shape: Any) -> tuple[Array, ...]:
    outside = (indices < 0) | (indices >= int(np.prod(shape)))
    raise_if_any(outside, ValueError("an index is out of bounds"))
    return tuple(indices // int(np.prod(shape[axis + 1 :])) % n for axis, n in enumerate(shape))
