"""Interpolants through traced values."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate, sparse
from scipy.interpolate import BSpline

from fermiac.graph.nodes import known
from fermiac.tracing.numpy.creation import array, asarray
from fermiac.tracing.numpy.ufuncs import choose
from fermiac.tracing.rules import implements
from fermiac.tracing.scipy.interpolate.points import as_pieces, filled, joined, pieces
from fermiac.tracing.tracer import Array, UntraceableError, is_traced, node_of, traced

_FEW = 32  # up to here, a spline at fixed points is one product with a matrix
_SPARSE = 0.1  # the share of a matrix's entries below which they are stored singly
_JOINS = ("linear", "previous", "next", "nearest", "nearest-up")


def _data(x: Array) -> Any:
    value = known(node_of(x))
    if value is None:
        raise UntraceableError("a spline whose knots depend on the parameters can't be compiled")
    return value


class _Spline:
    """A spline is linear in its data, so SciPy makes one for each unit vector: the `basis`."""

    def __init__(self, basis: Any, weights: Array) -> None:
        self._basis, self._weights = basis, array(weights, float)

    def __call__(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        basis, weights = self._basis, self._weights
        if not is_traced(x) and len(weights) <= _FEW:
            return np.tensordot(basis(x, nu, extrapolate), weights, 1)
        poly = (as_pieces(basis) if isinstance(basis, BSpline) else basis).derivative(nu)
        matrix = poly.c.reshape(-1, len(weights))
        if (kept := abs(matrix) > 1e-18 * abs(matrix).max(1, keepdims=True)).mean() < _SPARSE:
            matrix = sparse.coo_array(matrix * kept)
        rows = traced(np.matmul, matrix, weights.reshape(len(weights), -1))
        coefficients = rows.reshape(poly.c.shape[:2] + weights.shape[1:])
        extrapolate = basis.extrapolate if extrapolate is None else extrapolate
        return pieces(poly.x, coefficients, asarray(x, float), extrapolate)

    def derivative(self, nu: int = 1) -> "_Spline":
        return _Spline(self._basis.derivative(nu), self._weights)

    def antiderivative(self, nu: int = 1) -> "_Spline":
        return _Spline(self._basis.antiderivative(nu), self._weights)

    def integrate(self, a: float, b: float) -> Array:
        return np.tensordot(self._basis.integrate(float(a), float(b)), self._weights, 1)


def _through(maker: Any, x: Array, y: Array, **options: Any) -> _Spline:
    if options.get("axis") or not isinstance(options.get("bc_type") or "", str):
        raise UntraceableError("a spline of parameters can't be compiled with these options")
    return _Spline(maker(_data(x), np.eye(len(y)), **options), y)


for _maker in (interpolate.CubicSpline, interpolate.make_interp_spline):
    implements(_maker)(functools.partial(_through, _maker))


@implements(interpolate.InterpolatedUnivariateSpline)
def _interpolated(x: Array, y: Array, *, k: int = 3) -> Callable[..., Array]:
    return _through(interpolate.make_interp_spline, x, y, k=k).__call__


@implements(BSpline)
def _with_coefficients(t: Array, c: Array, k: int, extrapolate: Any = True) -> _Spline:
    return _Spline(BSpline(_data(t), np.eye(len(c)), k, extrapolate), c)


@implements(interpolate.PchipInterpolator)
def _monotone(x: Array, y: Array, *, extrapolate: bool = True) -> Callable[[Array], Array]:
    """Fritsch and Butland's slopes (1984), and Moler's at the ends."""
    knots, heights = _data(x), array(y, float)
    if heights.ndim != 1 or len(heights) < 3:
        raise UntraceableError("a monotone curve of parameters needs a vector of 3 or more")
    h = np.diff(knots)
    chords = np.diff(heights) / h

    def at_end(near: int, far: int) -> Array:
        a, b = chords[near], chords[far]
        slope = a + (a - b) * (h[near] / (h[near] + h[far]))
        return choose(slope * a <= 0, 0.0, choose(abs(slope) > 3 * abs(a), 3 * a, slope))

    a, b, share = chords[:-1], chords[1:], (2 * h[1:] + h[:-1]) / (3 * (h[1:] + h[:-1]))
    inner = choose(a * b > 0, a * b / (share * b + (1 - share) * a), 0.0)
    slopes = np.hstack([at_end(0, 1), inner, at_end(-1, -2)])
    bend = (slopes[:-1] + slopes[1:] - 2 * chords) / h
    cubics = np.stack([bend / h, (chords - slopes[:-1]) / h - bend, slopes[:-1], heights[:-1]])
    return lambda points: pieces(knots, cubics, asarray(points, float), extrapolate is not False)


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
    inside: Callable[[Array], Array] = functools.partial(joined, kind, knots, heights)
    if kind not in _JOINS:
        degree = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}.get(kind, kind)
        inside = _through(interpolate.make_interp_spline, knots, heights, k=degree)

    def curve(points: Array) -> Array:
        values = inside(asarray(points, float) if kind in _JOINS else points)
        return filled(values, asarray(points, float), knots, fill_value, bounds_error is not False)

    return curve
