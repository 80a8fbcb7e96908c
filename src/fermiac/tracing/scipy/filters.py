"""Linear filters along one axis, from `scipy.signal` and `scipy.ndimage`."""

from typing import Any

import numpy as np
import scipy.ndimage
import scipy.signal

from fermiac.graph.arrays import reduce, update
from fermiac.graph.control import scan
from fermiac.graph.nodes import Node, view
from fermiac.tracing.numpy.creation import array, asarray
from fermiac.tracing.numpy.numerical import convolve
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, node_of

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
    x, y = _vector(in1), _vector(in2)
    if mode != "same" or len(x) >= len(y):
        return convolve(x, y, mode)
    return convolve(x, y)[(len(y) - 1) // 2 :][: len(x)]


@implements(scipy.signal.lfilter)
def _lfilter(b: Array, a: Array, x: Array) -> Array:
    a, x = _vector(a), _vector(x)
    n, order, feedback = len(x), len(a) - 1, (-a[:0:-1] / a[0]).node
    driven = np.pad(convolve(x, _vector(b) / a[0])[:n], (order, 0))

    def step(t: Node, state: list[Node]) -> list[Node]:
        echo = reduce("sum", feedback * view(state[0], (order,), (1,), t))
        return [update(state[0], echo, (), t + order, add=True)]

    return Tracer(scan(n, step, [node_of(driven)])[0])[order:] if order else driven


@implements(scipy.ndimage.convolve1d)
def _convolve1d(input: Array, weights: Array, *, mode: str = "reflect", cval: Array = 0.0) -> Array:
    if asarray(input).dtype.kind != "f":
        raise UntraceableError("ndimage rounds the result of filtering integers")
    x, w = _vector(input), _vector(weights)
    widths = (len(w) - 1) // 2, len(w) // 2
    if mode == "constant":
        return convolve(np.pad(x, widths, constant_values=cval), w, "valid")
    return convolve(np.pad(x, widths, _PADDING[mode]), w, "valid")


@implements(scipy.ndimage.gaussian_filter1d, scipy.ndimage.gaussian_filter)
def _gaussian_filter(
    input: Array, sigma: Array, *, truncate: float = 4.0, radius: int | None = None, **edges: Any
) -> Array:
    if radius is None and isinstance(sigma, Tracer):
        raise UntraceableError(
            "the length of this filter depends on the parameters: give `radius=`"
        )
    reach = int(truncate * sigma + 0.5) if radius is None else radius
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return _convolve1d(input, weights / weights.sum(), **edges)
