"""SciPy's interpolants of data, at traced points."""

import itertools
import math
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import BSpline, PPoly

from fermiac.graph.arrays import reshape
from fermiac.tracing.numpy.creation import asarray
from fermiac.tracing.numpy.masked import Masked, in_common
from fermiac.tracing.numpy.numerical import interval, polyval
from fermiac.tracing.numpy.sorting import searchsorted
from fermiac.tracing.numpy.ufuncs import choose
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import Array, UntraceableError, may_raise, node_of


def _beside(x: Array, values: Array) -> Array:
    """Points, with an axis added for each that the values have of their own."""
    return x[(..., *(None,) * (values.ndim - x.ndim))] if values.ndim > x.ndim else x


def _placed(values: Array, x: Array, axis: int) -> Array:
    """Put the axes of the points where the data's own axis was."""
    return np.moveaxis(values, range(x.ndim), range(axis, axis + x.ndim)) if axis else values


def pieces(knots: Array, coefficients: Array, x: Array, extrapolate: Any = True) -> Array:
    knots = asarray(knots)
    if knots[0] > knots[-1]:
        raise UntraceableError("a piecewise polynomial with falling knots can't be compiled")
    if extrapolate == "periodic":
        x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
    j = interval(knots, x) if len(coefficients) > 1 else searchsorted(knots[1:-1], x, "right")
    rows = [row[j] for row in asarray(coefficients)]
    values = polyval(rows, _beside(x - knots[j], rows[0]))
    inside = True if extrapolate else _beside((x >= knots[0]) & (x <= knots[-1]), values)
    return choose(inside, values, math.nan)


@implements(PPoly.__call__)
def _ppoly(poly: Any, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
    if not isinstance(poly, PPoly):
        raise UntraceableError(f"{type(poly).__name__} can't be compiled")
    x, wanted = asarray(x, float), poly.derivative(nu) if nu else poly
    values = pieces(wanted.x, wanted.c, x, poly.extrapolate if extrapolate is None else extrapolate)
    return _placed(values, x, poly.axis)


def as_pieces(spline: Any) -> Any:
    """A B-spline as a `PPoly`."""
    knots, k = np.unique(spline.t[spline.k : len(spline.t) - spline.k]), spline.k
    plain = BSpline.construct_fast(spline.t, spline.c, k)
    coefficients = np.array([plain(knots[:-1], n) / math.factorial(n) for n in range(k, -1, -1)])
    return PPoly.construct_fast(coefficients, knots, spline.extrapolate, spline.axis)


@implements(BSpline.__call__)
def _bspline(spline: Any, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
    return _ppoly(as_pieces(spline), x, nu, extrapolate)


@implements(interpolate.splev)
def _splev(x: Array, tck: Any, der: int = 0, ext: Any = 0) -> Array:
    spline = tck if isinstance(tck, BSpline) else BSpline(*tck)
    x, low, high = asarray(x, float), spline.t[spline.k], spline.t[-spline.k - 1]
    outside = (x < low) | (x > high)
    if ext in (2, "raise"):
        may_raise(node_of(outside.any()), ValueError("Found x value not in the domain"))
    values = _bspline(spline, x.clip(low, high) if ext in (3, "const") else x, der, True)
    return choose(outside, 0.0, values) if ext in (1, "zeros") else values


@implements(interpolate.UnivariateSpline.__call__)
def _univariate(spline: Any, x: Array, nu: int = 0, ext: Any = None) -> Array:
    ends = spline.get_knots()
    k = len(spline.get_coeffs()) - len(ends) + 1
    tck = np.pad(ends, k, "edge"), spline.get_coeffs(), k
    return _splev(x, tck, nu, spline.ext if ext is None else ext)


def joined(kind: str, knots: Array, heights: Array, x: Array) -> Array:
    """Points joined by lines or by steps, as `interp1d` names them."""
    knots, heights = asarray(knots), asarray(heights)
    if kind != "linear":
        edges = {"previous": knots[1:], "next": knots[:-1]}.get(kind, (knots[1:] + knots[:-1]) / 2)
        side = "right" if kind in ("previous", "nearest-up") else "left"
        beyond = x < knots[0] if kind == "previous" else x > knots[-1] if kind == "next" else x != x
        values = heights[searchsorted(edges, x, side)]
        return choose(_beside(beyond, values), math.nan, values)
    slopes = np.diff(heights, axis=0) / _beside(np.diff(knots), heights)
    j = interval(knots, x)
    return heights[j] + slopes[j] * _beside(x - knots[j], heights[j])


def filled(values: Array, x: Array, knots: Array, fill: Any, bounds_error: bool) -> Array:
    """What `interp1d` does beyond its data."""
    if isinstance(fill, str):
        return values
    below, above = x < knots[0], x > knots[-1]
    if bounds_error:
        may_raise(node_of((below | above).any()), ValueError("A value in x_new is out of range."))
    low, high = fill if isinstance(fill, tuple) else (fill, fill)
    return choose(_beside(below, values), low, choose(_beside(above, values), high, values))


@implements(interpolate.interp1d.__call__)
def _interp1d(f: Any, x: Array) -> Array:
    if not isinstance(f, interpolate.interp1d):
        raise UntraceableError(f"{type(f).__name__} can't be compiled")
    x, heights = asarray(x, float), np.moveaxis(f.y, f.axis, 0)
    if f._kind in ("spline", "cubic"):
        values = _bspline(f._spline, x, 0, True)
        own = heights.shape[1:]
        values = values.reshape(x.shape + own) if own else values[..., 0]
    else:
        values = joined(f._kind, f.x, heights, x)
    return _placed(filled(values, x, f.x, f.fill_value, f.bounds_error), x, f.axis)


@implements(interpolate.RegularGridInterpolator.__call__)
def _on_a_grid(f: Any, xi: Array, method: str | None = None) -> Array:
    method, size = method or f.method, len(f.grid)
    if method not in ("linear", "nearest") or min(map(len, f.grid)) < 2:
        raise UntraceableError(f"{method} interpolation on this grid can't be compiled")
    if isinstance(xi, Masked) and xi.ndim > 1 and xi.axis < xi.ndim - 1:
        inside = choose(xi.mask, xi.full, [knots[0] for knots in f.grid])
        values = _on_a_grid(f, inside, method)
        return Masked(values, reshape(xi.mask, (xi.mask.size, *(1,) * (values.ndim - xi.axis - 1))))
    if isinstance(xi, tuple) and Masked in map(type, xi):
        whole, mask = in_common(xi)
        stacked: Array = np.stack(np.broadcast_arrays(*map(asarray, whole)), axis=-1)
        return _on_a_grid(f, Masked(stacked, reshape(mask, (*mask.shape, 1))), method)
    if isinstance(xi, tuple):
        xi = np.stack(np.broadcast_arrays(*(asarray(x, float) for x in xi)), axis=-1)
    xi = asarray(xi, float)
    points, heights = xi.reshape(-1, size) if xi.ndim < 2 else xi, asarray(f.values, float)
    sides, outside = [], False
    for knots, x in zip(map(asarray, f.grid), np.moveaxis(points, -1, 0), strict=True):
        j = interval(knots, x)
        share = (x - knots[j]) / (knots[j + 1] - knots[j])
        linear = [(j, 1 - share), (j + 1, share)]
        sides.append(linear if method == "linear" else [(j + (share > 0.5), 1 + 0 * x)])
        outside = outside | (x < knots[0]) | (x > knots[-1])
    values = 0
    for corner in itertools.product(*sides):
        place, weights = zip(*corner, strict=True)
        values = values + heights[place] * _beside(math.prod(weights), heights[place])
    if f.bounds_error:
        may_raise(node_of(np.any(outside)), ValueError("One of the requested xi is out of bounds"))
    fill = math.nan if f.bounds_error else f.fill_value
    return values if fill is None else choose(_beside(outside, values), fill, values)


@implements(interpolate.interpn)
def _interpn(points: Any, values: Array, xi: Array, *args: Any, **options: Any) -> Array:
    return _on_a_grid(interpolate.RegularGridInterpolator(points, values, *args, **options), xi)
