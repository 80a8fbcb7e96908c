"""Sorting, order statistics, searching and counting."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fermiac.graph import ordering
from fermiac.graph.arrays import scatter, zeros
from fermiac.graph.nodes import FLOAT, INT, known
from fermiac.tracing.numpy.creation import array
from fermiac.tracing.numpy.masked import Masked, entrywise, selected
from fermiac.tracing.numpy.ranges import bounds
from fermiac.tracing.numpy.rearranging import take_along_axis
from fermiac.tracing.numpy.shapes import along, ravel
from fermiac.tracing.numpy.ufuncs import choose
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    as_tracer,
    may_raise,
    node_of,
    raise_if_any,
    traced,
    writable,
)


@implements(np.argsort, np.ndarray.argsort)
def _argsort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    x, axis = (ravel(a), 0) if axis is None else (as_tracer(a), axis)
    return Tracer(ordering.argsort(x.swapaxes(axis, -1).node)).swapaxes(axis, -1)


@implements(np.sort)
def _sort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    x, axis = (ravel(a), 0) if axis is None else (as_tracer(a), axis)
    if isinstance(x, Masked) and x.ndim == 1 and x.dtype.kind == "f":
        return _sort(choose(x.mask, x.full, math.nan))[: x.length]
    if not isinstance(x, Masked) and x.shape[axis] == 2 and x.dtype.kind == "f":
        first, second = along(x, axis, 0), along(x, axis, 1)
        kept = (first <= second) | (second != second)
        return np.stack([choose(kept, first, second), choose(kept, second, first)], axis)
    return take_along_axis(x, _argsort(x, axis), axis)


@implements(np.unique)
def _unique(ar: Array) -> Array:
    x = ravel(ar)
    whole = x.full if isinstance(x, Masked) else x
    order, kept = _argsort(whole), True
    if isinstance(x, Masked):  # the selected entries come first
        order = order[_argsort(Tracer(~x.mask)[order].astype(int))]
        kept = Tracer(x.mask)[order]
    ordered = whole[order]
    new = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
    return ordered[np.concatenate([[True], new]) & kept]


def _partition(sort: Any, a: Array, kth: Array, axis: int | None = -1) -> Array:
    """A full sort is one of the orders that a partition may give."""
    x, kth = as_tracer(a), as_tracer(kth)
    n = x.size if axis is None else x.shape[axis]
    raise_if_any((kth >= n) | (kth < -n), ValueError("kth is out of bounds"))
    return sort(x, axis)


implements(np.partition)(functools.partial(_partition, _sort))
implements(np.argpartition)(functools.partial(_partition, _argsort))


@implements(np.ndarray.sort)
def _sort_in_place(a: Array, axis: int = -1, kind: Any = None) -> None:
    x = writable(a)
    x.assign(_sort(x, axis))


def _quantile(
    a: Array, q: Array, axis: Any, keepdims: bool, skip_nan: bool, is_median: bool = False
) -> Array:
    x, q = array(a, float), array(q, float)
    if isinstance(x, Masked) and axis is None:
        result = _quantile(choose(x.mask, x.full, math.nan), q, axis, keepdims, True, is_median)
        return result if skip_nan else choose(np.isnan(x).any(), math.nan, result)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    rest = [n for i, n in enumerate(x.shape) if i not in axes]
    ordered = _sort(np.moveaxis(x, axes, range(len(axes))).reshape(-1, *rest), 0)
    last = (ordered == ordered).sum(0) - 1 if skip_nan else len(ordered) - 1
    place = q.reshape(-1, *(1,) * len(rest)) * last
    # NumPy's quantiles always look at the next value, which makes them NaN beside an infinity.
    above = np.ceil(place) if is_median else np.minimum(np.floor(place) + 1, last)
    low, high = (take_along_axis(ordered, x.astype(int), 0) for x in (np.floor(place), above))
    share, gap = place - np.floor(place), high - low
    between = choose(share < 0.5, low + gap * share, high - gap * (1 - share))  # as NumPy rounds
    result = choose(low == high, low, (low + high) / 2) if is_median else between
    if not skip_nan:
        result = choose(np.isnan(ordered[-1]), math.nan, result)
    kept = [1 if i in axes else n for i, n in enumerate(x.shape)]
    return result.reshape([*q.shape, *(kept if keepdims else rest)])


def _order_statistics(skip_nan: bool, median: Any, quantile: Any, percentile: Any) -> None:
    def rule(a: Array, q: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
        q = as_tracer(q)
        raise_if_any(~((q >= 0) & (q <= 1)), ValueError("Quantiles must be in the range [0, 1]"))
        if isinstance(a, Masked) and not skip_nan:
            raise_if_any(a.length == 0, InexactError("a quantile of nothing"))
        return _quantile(a, q, axis, keepdims, skip_nan)

    def middle(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
        return _quantile(a, 0.5, axis, keepdims, skip_nan, is_median=True)

    implements(quantile)(rule)
    implements(median)(middle)
    implements(percentile)(lambda a, q, *args, **options: rule(a, array(q) / 100, *args, **options))


_order_statistics(False, np.median, np.quantile, np.percentile)
_order_statistics(True, np.nanmedian, np.nanquantile, np.nanpercentile)


@implements(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    if isinstance(a, Masked) and a.ndim == 1 and a.dtype == FLOAT:
        places = np.arange(len(a.full))
        packed = a.full[Tracer(selected(a.mask))[:-1] % len(places)]
        padded = np.where(places < a.length, packed, math.inf)
        return np.minimum(searchsorted(padded, v, side), a.length)
    table = node_of(a)
    return entrywise(lambda v: Tracer(ordering.searchsorted(table, node_of(v), side == "right")))(v)


@implements(np.digitize)
def _digitize(x: Array, bins: Array, right: bool = False) -> Array:
    edges, side = as_tracer(bins), "left" if right else "right"
    steps = np.diff(edges)
    mixed = (steps < 0).any() & (steps > 0).any()
    may_raise(node_of(mixed), ValueError("bins must be monotonically increasing or decreasing"))
    rising = edges[0] <= edges[-1]
    found = searchsorted(choose(rising, edges, edges[::-1]), x, side)
    return choose(rising, found, len(edges) - found)


def _tally(bins: Array, weights: Array, count: int) -> Tracer:
    values = node_of(1 if weights is None else weights)
    totals = zeros((count,), INT if weights is None else FLOAT)
    return Tracer(scatter(totals, node_of(bins), values, add=True))


@implements(np.bincount)
def _bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    bins = node_of(x)
    if (values := known(bins)) is not None:
        return _tally(bins, weights, len(np.bincount(values, minlength=minlength)))
    low, high = bounds(bins)
    if low < 0 or high >= minlength:
        raise UntraceableError("the length of this bincount depends on the parameters")
    return _tally(bins, weights, minlength)


@implements(np.histogram)
def _histogram(
    a: Array, bins: Array = 10, range: Any = None, density: bool = False, weights: Array = None
) -> tuple[Array, Array]:
    x = ravel(a)
    if not np.ndim(bins):
        low, high = (x.min(), x.max()) if range is None else range
        low, high = as_tracer(low), as_tracer(high)
        raise_if_any(~(np.isfinite(low) & np.isfinite(high)), ValueError("the range is not finite"))
        margin = 0.5 * (low == high)
        bins = traced(np.linspace, low - margin, high + margin, bins + 1)
    edges = as_tracer(bins)
    raise_if_any(edges[:-1] > edges[1:], ValueError("bins must increase monotonically"))
    places = searchsorted(edges, x, "right") - (x == edges[-1])
    totals = _tally(places, None if weights is None else ravel(weights), len(edges) + 1)[1:-1]
    return totals / np.diff(edges) / totals.sum() if density else totals, bins
