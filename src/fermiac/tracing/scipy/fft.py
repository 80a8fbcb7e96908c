"""`scipy.fft`: the Fourier transforms are NumPy's, and the cosine and sine ones follow."""

import functools
import operator
from typing import Any

import numpy as np
import scipy.fft

from fermiac.tracing.complex.fourier import register
from fermiac.tracing.numpy.creation import asarray
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import Array

register("scipy.fft")


def _along_one(
    name: str,
    x: Array,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    orthogonalize: Any = None,
) -> Array:
    """Each type sums 2 x[j] times the cosine or sine of π (j + a)(k + b) / m."""
    is_inverse, is_sine = name.startswith("i"), "dst" in name
    x = np.moveaxis(asarray(x, float), axis, -1)
    n = x.shape[-1] if n is None else operator.index(n)
    whole = float(is_sine)
    a, b = {1: (whole, whole), 2: (0.5, whole), 3: (whole, 0.5), 4: (0.5, 0.5)}[type]
    a, b = (b, a) if is_inverse else (a, b)
    m = n + (type == 1) * (1 if is_sine else -1)
    if min(n, m) < 1:
        raise ValueError("there are too few points")
    x = x[..., :n]
    j, k = np.arange(x.shape[-1]), np.arange(n)
    # Points on an axis of symmetry have no mirror image.
    root = 2**0.5 if (norm == "ortho" if orthogonalize is None else orthogonalize) else 1.0
    before = np.where((j + a) % m, 2.0, root) * np.exp(-1j * np.pi * j * b / m)
    after = np.where((k + b) % m, 1.0, 1 / root) * np.exp(-1j * np.pi * a * (k + b) / m)
    power = {None: is_inverse, "backward": is_inverse, "ortho": 0.5, "forward": not is_inverse}
    sums = np.fft.fft(x * before, 2 * m)[..., :n] * (after / (2 * m) ** power[norm])
    return np.moveaxis(-sums.imag if is_sine else sums.real, -1, axis)


def _along_many(
    name: str, x: Array, type: int = 2, s: Any = None, axes: Any = None, norm: Any = None
) -> Array:
    x, sizes = asarray(x, float), None if s is None else np.atleast_1d(s)
    if axes is None:
        axes = range(x.ndim) if sizes is None else range(-len(sizes), 0)
    axes = np.lib.array_utils.normalize_axis_tuple(axes, x.ndim)
    for axis, n in zip(axes, [None] * len(axes) if sizes is None else sizes, strict=True):
        x = _along_one(name, x, type, n, axis, norm)
    return x


for _name in ("dct", "idct", "dst", "idst"):
    implements(getattr(scipy.fft, _name))(functools.partial(_along_one, _name))
    implements(getattr(scipy.fft, _name + "n"))(functools.partial(_along_many, _name))
