"""Differences, integrals, interpolation, convolution, covariances and plain polynomials."""

import math
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import without_gradient
from fermiac.graph.arrays import row, zeros
from fermiac.graph.control import scan
from fermiac.graph.nodes import FLOAT, Node, c_strides, const, known, view
from fermiac.tracing.numpy.creation import array, asarray
from fermiac.tracing.numpy.shapes import along, concatenate, ravel
from fermiac.tracing.numpy.sorting import searchsorted
from fermiac.tracing.numpy.ufuncs import choose
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import Array, Tracer, as_tracer, node_of, traced

_LATER, _EARLIER = slice(1, None), slice(None, -1)


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Any:
    x = as_tracer(a)
    if n and (prepend is not None or append is not None):
        edge = along(x, axis, slice(1)).shape
        parts = [as_tracer(part) for part in (prepend, x, append) if part is not None]
        x = concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in parts], axis)
    for _ in range(n):
        later, earlier = along(x, axis, _LATER), along(x, axis, _EARLIER)
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x


@implements(np.ediff1d)
def _ediff1d(ary: Array, to_end: Array = (), to_begin: Array = ()) -> Array:
    steps = diff(ravel(ary))
    return concatenate([to_begin, steps, to_end], None, dtype=steps.dtype)


@implements(np.unwrap)
def _unwrap(p: Array, *, axis: int = -1, period: float = 2 * math.pi) -> Array:
    x = asarray(p, float)
    turns = diff(x, axis=axis, prepend=along(x, axis, slice(1))) / period
    return x - period * (np.sign(turns) * np.ceil(abs(turns) - 0.5)).cumsum(axis)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis, the slope of the parabola through each point and its neighbours."""
    spacing = as_tracer(spacing)
    h = diff(spacing) if spacing.ndim else np.broadcast_to(spacing, f.shape[-1] - 1)
    chords = diff(f) / h
    bends = diff(chords) / (h[1:] + h[:-1])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - h[0] * bends[..., :1], last + h[-1] * bends[..., -1:]
    return concatenate([first, chords[..., :-1] + h[:-1] * bends, last], -1)


@implements(np.gradient)
def _gradient(f: Array, *spacings: Array, axis: Any = None, edge_order: int = 1) -> Array:
    x = asarray(f, float)
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis).tolist()
    steps = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    slopes = tuple(
        _slopes(x.swapaxes(a, -1), step, edge_order).swapaxes(a, -1)
        for a, step in zip(axes, steps, strict=True)
    )
    return slopes if len(slopes) > 1 else slopes[0]


def widths(y: Tracer, x: Array, dx: Array, axis: int) -> Array:
    """The steps between samples, to go with `y` once that axis is moved last."""
    if x is None:
        return dx
    return diff(x) if as_tracer(x).ndim == 1 else np.moveaxis(diff(x, axis=axis), axis, -1)


def trapezia(y: Array, x: Array, dx: Array, axis: int) -> Array:
    """The area over each step, along the last axis."""
    heights = np.moveaxis(asarray(y, float), axis, -1)
    return 0.5 * widths(heights, x, dx, axis) * (heights[..., 1:] + heights[..., :-1])


@implements(np.trapezoid, getattr(np, "trapz", np.trapezoid))
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    return trapezia(y, x, dx, axis).sum(-1)


def interval(knots: Array, x: Array) -> Array:
    """Which of the intervals between some knots holds each point, the outer ones extended.

    It is for a continuous function. Quadrature looks for no jumps behind a value without gradient.
    """

    def held(node: Node) -> Node:
        return without_gradient(node) if node.dtype == FLOAT and known(node) is None else node

    return searchsorted(as_tracer(knots)[1:-1].mapped(held), as_tracer(x).mapped(held), "right")


@implements(np.interp)
def _interp(
    x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None, period: Any = None
) -> Array:
    x, xp, fp = (asarray(part, float) for part in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError("fp and xp are not of the same length")
    if period is not None:
        x, xp, order = x % period, xp % period, np.argsort(xp % period)
        xp, fp = xp[order], fp[order]
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    inside = fp[0]
    if len(xp) > 1:
        j = interval(xp, x)
        start, height = xp[j], fp[j]
        line = height + (diff(fp) / diff(xp))[j] * (x - start)
        # With an infinite neighbour the line is NaN, and NumPy takes what the other end gives.
        level = choose(x == start, height, choose(abs(height) == math.inf, height, line))
        inside = choose(x == xp[-1], fp[-1], choose((line == line) | (x != x), line, level))
    inside = choose(x > xp[-1], fp[-1] if right is None else right, inside)
    return choose(x < xp[0], fp[0] if left is None else left, inside)


def sliding_sums(signal: Array, weights: Array) -> Array:
    """The convolution in any number of axes, wherever the weights lie wholly inside the signal."""
    x, w = node_of(signal), ravel(weights)[::-1].node
    shape = tuple(n - m + 1 for n, m in zip(x.shape, weights.shape, strict=True))
    strides = c_strides(x.shape)
    corners = const(np.tensordot(strides, np.indices(weights.shape), 1).ravel())

    def add(k: Node, total: list[Node]) -> list[Node]:
        corner = k if x.ndim == 1 else row(corners, k)
        return [total[0] + row(w, k) * view(x, shape, strides, corner)]

    return Tracer(scan(w.size, add, [zeros(shape, (x * row(w, 0)).dtype)])[0])


def convolution(signal: Array, weights: Array, mode: str) -> Array:
    """With zeros beyond the ends. In the mode "same", it has the shape of the signal."""
    reach = [
        {"full": (m - 1, m - 1), "same": (m // 2, (m - 1) // 2), "valid": (0, 0)}[mode]
        for m in weights.shape
    ]
    return sliding_sums(np.pad(signal, reach), weights)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    short, long = sorted((array(v, ndmin=1), array(a, ndmin=1)), key=len)
    if short.ndim != 1 or long.ndim != 1:
        raise ValueError("object too deep for desired array")
    return convolution(long, short, mode)


@implements(np.correlate)
def _correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    x, y = as_tracer(a), as_tracer(v)
    return convolve(x, y[::-1], mode) if len(x) >= len(y) else convolve(y, x[::-1], mode)[::-1]


@implements(np.cov)
def _cov(
    m: Array, y: Array = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Array:
    given = [array(part, float) for part in (m, y) if part is not None]
    x = concatenate([np.atleast_2d(part if rowvar else part.T) for part in given])
    centred = x - x.mean(1, keepdims=True)
    return (
        centred @ centred.T / (x.shape[1] - (int(not bias) if ddof is None else ddof))
    ).squeeze()


@implements(np.corrcoef)
def _corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    c = _cov(x, y, rowvar)
    scales = np.sqrt(c.diagonal() if c.ndim else c)
    return (c / np.multiply.outer(scales, scales)).clip(-1, 1)


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = as_tracer(x)
    total = np.zeros_like(x)
    for i, coefficient in enumerate(p):
        total = (total * x if i else total) + coefficient
    return total


implements(np.poly1d.__call__)(lambda p, x: polyval(p.coeffs, x))


@implements(np.polyder)
def _polyder(p: Array, m: int = 1) -> Array:
    x = as_tracer(p)
    return x[: max(len(x) - m, 0)] * np.polyder(np.ones(len(x), int), m)


@implements(np.polyint)
def _polyint(p: Array) -> Array:
    return concatenate([as_tracer(p) / np.arange(len(p), 0, -1), [0.0]])


@implements(np.polyadd)
def _polyadd(a1: Array, a2: Array) -> Array:
    x, y = array(a1, ndmin=1), array(a2, ndmin=1)
    n = max(len(x), len(y))
    return np.pad(x, (n - len(x), 0)) + np.pad(y, (n - len(y), 0))


implements(np.polysub)(lambda a1, a2: _polyadd(a1, -array(a2)))
implements(np.polymul)(lambda a1, a2: convolve(a1, a2))


@implements(np.polyfit)
def _polyfit(x: Array, y: Array, deg: int, *, w: Array = None) -> Array:
    weights = asarray(1.0 if w is None else w)
    design = (_vander(x, deg + 1).T * weights).T
    scales = np.sqrt((design**2).sum(0))
    return (np.linalg.lstsq(design / scales, (as_tracer(y).T * weights).T)[0].T / scales).T


@implements(np.poly1d)
class _Poly1d:
    """A polynomial with traced coefficients."""

    def __init__(self, c_or_r: Array) -> None:
        self.coeffs = self.coef = self.c = self.coefficients = array(c_or_r, ndmin=1)

    def __call__(self, x: Array) -> Array:
        return traced(np.polyval, self.coeffs, x)

    def deriv(self, m: int = 1) -> "_Poly1d":
        return _Poly1d(_polyder(self.coeffs, m))


@implements(np.vander)
def _vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    x = as_tracer(x)
    powers = [x**k for k in range(len(x) if N is None else N)]
    return np.stack(powers if increasing else powers[::-1], 1)
