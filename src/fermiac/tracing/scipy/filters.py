"""Linear filters, from `scipy.signal` and `scipy.ndimage`."""

from typing import Any

import numpy as np
import scipy.ndimage
import scipy.signal

from fermiac.graph.arrays import reduce, update
from fermiac.graph.control import scan
from fermiac.graph.nodes import Node, view
from fermiac.tracing.numpy.creation import array, asarray
from fermiac.tracing.numpy.numerical import convolution, convolve, sliding_sums
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    may_raise,
    node_of,
    traced,
)

_ROOM = (32, 128)  # limits on the radius that is allowed for, when it depends on the parameters
_PADDING: dict[str, Any] = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
}


def _vector(x: Array) -> Array:
    vector = array(x, float, ndmin=1)
    if vector.ndim > 1:
        raise UntraceableError("only vectors can be filtered")
    return vector


@implements(scipy.signal.convolve, scipy.signal.fftconvolve, scipy.signal.oaconvolve)
def _convolve(in1: Array, in2: Array, mode: str = "full", method: Any = None) -> Array:
    x, y = array(in1, float, ndmin=1), array(in2, float, ndmin=1)
    x, y = (y, x) if mode != "same" and x.size < y.size else (x, y)
    if mode == "valid" and any(n < m for n, m in zip(x.shape, y.shape, strict=True)):
        raise UntraceableError("neither array of this convolution lies inside the other")
    return convolution(x, y, mode)


@implements(scipy.signal.convolve2d)
def _convolve2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Array = 0
) -> Array:
    if mode == "valid" or (boundary == "fill" and type(fillvalue) is int and not fillvalue):
        return _convolve(in1, in2, mode)
    x, y = asarray(in1, float), asarray(in2, float)
    reach = [(m - 1, m - 1) if mode == "full" else (m // 2, (m - 1) // 2) for m in y.shape]
    edges = {"fill": "constant", "symm": "reflect", "wrap": "wrap"}[boundary]
    return sliding_sums(_padded(x, reach, edges, fillvalue), y)


@implements(scipy.signal.lfilter)
def _lfilter(b: Array, a: Array, x: Array) -> Array:
    a, x = _vector(a), _vector(x)
    n, order, feedback = len(x), len(a) - 1, (-a[:0:-1] / a[0]).node
    driven = np.pad(convolve(x, _vector(b) / a[0])[:n], (order, 0))

    def step(t: Node, state: list[Node]) -> list[Node]:
        echo = reduce("sum", feedback * view(state[0], (order,), (1,), t))
        return [update(state[0], echo, (), t + order, add=True)]

    return Tracer(scan(n, step, [node_of(driven)])[0])[order:] if order else driven


@implements(scipy.signal.hilbert)
def _hilbert(x: Array, N: int | None = None, axis: int = -1) -> Array:
    """The analytic signal: positive frequencies are doubled, and negative ones dropped."""
    spectrum = np.fft.fft(np.moveaxis(asarray(x, float), axis, -1), N)
    k = np.arange(n := spectrum.shape[-1])
    return np.moveaxis(np.fft.ifft(spectrum * (1 + np.sign(k * (n - 2 * k)))), -1, axis)


def _padded(x: Array, widths: Any, mode: str, cval: Array) -> Array:
    if mode == "constant":
        return np.pad(x, widths, constant_values=cval)
    return np.pad(x, widths, _PADDING[mode])


@implements(scipy.ndimage.convolve)
def _filtered(input: Array, weights: Array, *, mode: str = "reflect", cval: Array = 0.0) -> Array:
    x, w = asarray(input), asarray(weights, float)
    if x.dtype.kind != "f":
        raise UntraceableError("ndimage rounds the result of filtering integers")
    return sliding_sums(_padded(x, [((m - 1) // 2, m // 2) for m in w.shape], mode, cval), w)


@implements(scipy.ndimage.convolve1d)
def _convolve1d(input: Array, weights: Array, axis: int = -1, **edges: Any) -> Array:
    along_first = array(_vector(weights), ndmin=asarray(input).ndim).T
    return _filtered(input, np.moveaxis(along_first, 0, axis), **edges)


@implements(scipy.ndimage.gaussian_filter1d)
def _gaussian_filter1d(
    input: Array,
    sigma: Array,
    axis: int = -1,
    *,
    truncate: float = 4.0,
    radius: int | None = None,
    **edges: Any,
) -> Array:
    reach = most = np.floor(truncate * sigma + 0.5) if radius is None else radius
    if isinstance(
        reach, Tracer
    ):  # the longest filter is used, with zeros beyond the real one's end
        most = np.clip(np.shape(input)[axis], *_ROOM)
        fits = (reach <= most) & (sigma > 1e-15) & np.isfinite(input).all()
        may_raise(node_of(~fits), InexactError("a Gaussian filter is very wide or meets a NaN"))
    steps = np.arange(-int(most), int(most) + 1)
    weights = np.where(abs(steps) <= reach, np.exp(-0.5 * (steps / sigma) ** 2), 0.0)
    return _convolve1d(input, weights / weights.sum(), axis, **edges)


@implements(scipy.ndimage.gaussian_filter)
def _gaussian_filter(input: Array, sigma: Array, **options: Any) -> Array:
    x = array(input)
    for axis, width in enumerate(sigma if traced(np.ndim, sigma) else [sigma] * x.ndim):
        if isinstance(width, Tracer) or width > 0:
            x = _gaussian_filter1d(x, width, axis, **options)
    return x
