"""Interpolants: those of data at traced points, and splines of traced values."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import BSpline, PPoly

from fermiac.graph.nodes import known
from fermiac.tracing.numpy.creation import array, asarray
from fermiac.tracing.numpy.numerical import interval, polyval
from fermiac.tracing.numpy.sorting import searchsorted
from fermiac.tracing.numpy.ufuncs import choose
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, may_raise, node_of, traced


def _beside(x: Array, values: Array) -> Array:
    """Points, with an axis added for each that the values have of their own."""
    return x[(..., *(None,) * (values.ndim - x.ndim))] if values.ndim > x.ndim else x


def _placed(values: Array, x: Array, axis: int) -> Array:
    """Put the axes of the points where the data's own axis was."""
    return np.moveaxis(values, range(x.ndim), range(axis, axis + x.ndim)) if axis else values


def _pieces(knots: Array, coefficients: Array, x: Array, extrapolate: Any = True) -> Array:
    knots = asarray(knots)
    if knots[0] > knots[-1]:
        raise UntraceableError("a piecewise polynomial with falling knots can't be compiled")
    if extrapolate == "periodic":
        x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
    j = interval(knots, x)
    rows = [row[j] for row in asarray(coefficients)]
    values = polyval(rows, _beside(x - knots[j], rows[0]))
    inside = True if extrapolate else _beside((x >= knots[0]) & (x <= knots[-1]), values)
    return choose(inside, values, math.nan)


@implements(PPoly.__call__)
def _ppoly(poly: Any, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
    if not isinstance(poly, PPoly):
        raise UntraceableError(f"{type(poly).__name__} can't be compiled")
    x, wanted = asarray(x, float), poly.derivative(nu) if nu else poly
    values = _pieces(
        wanted.x, wanted.c, x, poly.extrapolate if extrapolate is None else extrapolate
    )
    return _placed(values, x, poly.axis)


def _taylor(spline: Any) -> tuple[Array, Array]:
    """The knots of a B-spline, and the coefficients of its pieces, highest first."""
    knots, k = np.unique(spline.t[spline.k : len(spline.t) - spline.k]), spline.k
    plain = BSpline.construct_fast(spline.t, spline.c, k)
    return knots, np.array([plain(knots[:-1], n) / math.factorial(n) for n in range(k, -1, -1)])


@implements(BSpline.__call__)
def _bspline(spline: Any, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
    knots, coefficients = _taylor(spline)
    poly = PPoly.construct_fast(coefficients, knots, spline.extrapolate, spline.axis)
    return _ppoly(poly, x, nu, extrapolate)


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


def _linear(knots: Array, heights: Array, x: Array) -> Array:
    knots, heights = asarray(knots), asarray(heights)
    slopes = np.diff(heights, axis=0) / _beside(np.diff(knots), heights)
    j = interval(knots, x)
    return heights[j] + slopes[j] * _beside(x - knots[j], heights[j])


def _filled(values: Array, x: Array, knots: Array, fill: Any, bounds_error: bool) -> Array:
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
    if f._kind == "linear":
        values = _linear(f.x, heights, x)
    elif f._kind in ("spline", "cubic"):
        values = _pieces(*_taylor(f._spline), x)
        values = (
            values[..., 0] if heights.ndim == 1 else values.reshape(x.shape + heights.shape[1:])
        )
    else:
        edges = {"previous": f.x[1:], "next": f.x[:-1]}.get(f._kind, (f.x[1:] + f.x[:-1]) / 2)
        side = "right" if f._kind in ("previous", "nearest-up") else "left"
        values = asarray(heights)[searchsorted(edges, x, side)]
    return _placed(_filled(values, x, f.x, f.fill_value, f.bounds_error), x, f.axis)


@implements(interpolate.RegularGridInterpolator.__call__)
def _on_a_grid(f: Any, xi: Array, method: str | None = None) -> Array:
    method, size = method or f.method, len(f.grid)
    if method not in ("linear", "nearest") or min(map(len, f.grid)) < 2:
        raise UntraceableError(f"{method} interpolation on this grid can't be compiled")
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
    values: Array = 0
    for corner in itertools.product(*sides):
        place, weights = zip(*corner, strict=True)
        values = values + heights[place] * _beside(math.prod(weights), heights[place])
    if f.bounds_error:
        may_raise(node_of(np.any(outside)), ValueError("One of the requested xi is out of bounds"))
    fill = math.nan if f.bounds_error else f.fill_value
    return values if fill is None else choose(_beside(outside, values), fill, values)


def _data(x: Array) -> Any:
    value = known(node_of(x))
    if value is None:
        raise UntraceableError("a spline whose knots depend on the parameters can't be compiled")
    return value


def _combination(basis: Any, weights: Array) -> Callable[..., Array]:
    """A spline is linear in its data, so SciPy makes one for each unit vector."""
    weights = array(weights, float)

    def spline(x: Array, *args: Any, **options: Any) -> Array:
        if not isinstance(x, Tracer):
            return np.tensordot(basis(x, *args, **options), weights, 1)
        return np.tensordot(traced(basis, x, *args, **options), weights, 1)

    return spline


for _maker in (interpolate.CubicSpline, interpolate.make_interp_spline):

    @implements(_maker)
    def _through(x: Array, y: Array, *, maker: Any = _maker, **options: Any) -> Any:
        if options.get("axis") or not isinstance(options.get("bc_type") or "", str):
            raise UntraceableError("a spline of parameters can't be compiled with these options")
        return _combination(maker(_data(x), np.eye(len(y)), **options), y)


@implements(BSpline)
def _with_coefficients(t: Array, c: Array, k: int, extrapolate: Any = True) -> Any:
    return _combination(BSpline(_data(t), np.eye(len(c)), k, extrapolate), c)


@implements(interpolate.interp1d)
def _interp1d_through(
    x: Array,
    y: Array,
    kind: Any = "linear",
    *,
    bounds_error: bool | None = None,
    fill_value: Any = math.nan,
    assume_sorted: bool = False,
    copy: bool = True,
) -> Callable[[Array], Array]:
    knots, heights = array(x, float), array(y, float)
    if heights.ndim != 1:
        raise UntraceableError("interp1d of parameters can be compiled for one curve only")
    if not assume_sorted:
        order = np.argsort(knots)
        knots, heights = knots[order], heights[order]

    def curve(points: Array) -> Array:
        if kind == "linear":
            values = _linear(knots, heights, asarray(points, float))
        else:
            identity = np.eye(len(knots))
            basis = interpolate.interp1d(_data(knots), identity, kind, 0, fill_value="extrapolate")
            values = _combination(basis, heights)(points)
        return _filled(values, asarray(points, float), knots, fill_value, bounds_error is not False)

    return curve
