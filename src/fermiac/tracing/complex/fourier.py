"""`numpy.fft`, `scipy.fft`, and those functions of `scipy.fftpack` that are the same."""

import functools
import importlib
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fermiac.graph.arrays import reshape
from fermiac.graph.fourier import is_smooth, transform
from fermiac.tracing.complex.registry import as_complex, extends
from fermiac.tracing.complex.values import Complex
from fermiac.tracing.numpy.shapes import along
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, as_tracer, holds_complex

_HINTS = ("overwrite_x", "workers")


def _lengthwise(values: Any, axis: int, ndim: int) -> Any:
    return values.reshape(-1, *(1,) * (ndim - 1 - axis))


def _resized(z: Array, n: int, axis: int) -> Array:
    """Cut short, or padded with zeros."""
    widths = [(0, max(n - z.shape[axis], 0) * (i == axis)) for i in range(z.ndim)]
    return np.pad(z, widths) if n > z.shape[axis] else along(z, axis, slice(n))


def _forward(z: Array, axis: int) -> Array:
    n = z.shape[axis]
    if not is_smooth(n):
        return _by_chirps(z, axis)
    lines = (math.prod(z.shape[:axis]), n, math.prod(z.shape[axis + 1 :]))
    result = transform(reshape(z.real.node, lines), reshape(z.imag.node, lines))
    return Complex(*(Tracer(reshape(part, z.shape)) for part in result))


def _backward(z: Array, axis: int) -> Array:
    result = _forward(Complex(z.imag, z.real), axis)
    return Complex(result.imag, result.real)


def _by_chirps(z: Array, axis: int) -> Array:
    """As a convolution, of a length that has small factors (Bluestein, 1970)."""
    n = z.shape[axis]
    size = min(factor << ((2 * n - 2) // factor).bit_length() for factor in (1, 3, 5))
    chirp = np.exp(np.arange(n) ** 2 % (2 * n) * (-1j * np.pi / n))
    kernel = np.concatenate([chirp, np.zeros(size - 2 * n + 1), chirp[:0:-1]]).conj()
    chirp, response = (_lengthwise(x, axis, z.ndim) for x in (chirp, np.fft.fft(kernel) / size))
    spectrum = _forward(_resized(z * chirp, size, axis), axis) * response
    return _resized(_backward(spectrum, axis), n, axis) * chirp


def _of_complex(z: Array, n: int, axis: int, inverse: bool) -> Array:
    result = (_backward if inverse else _forward)(_resized(as_complex(z), n, axis), axis)
    if holds_complex([z]):
        return result
    # The angle of a negative sum must not be left to rounding.
    is_real = _lengthwise(2 * np.arange(n) % n == 0, axis, result.ndim)
    return Complex(result.real, as_tracer(np.where(is_real, 0.0, result.imag)))


def _of_real(x: Array, n: int, axis: int, inverse: bool) -> Array:
    if holds_complex([x]):
        raise UntraceableError("the transform of a real array is given a complex one")
    return along(_of_complex(x, n, axis, inverse), axis, slice(n // 2 + 1))


def _to_real(z: Array, n: int, axis: int, inverse: bool) -> Array:
    """Each frequency that has a mirror image counts twice."""
    k = np.arange(n // 2 + 1)
    half = _resized(as_complex(z), len(k), axis)
    twice = _lengthwise(2 * k % n != 0, axis, half.ndim)
    half = Complex(half.real * (1.0 + twice), half.imag * (2.0 * twice))
    return _of_complex(half, n, axis, inverse).real


def _transformed(last: Rule, inverse: bool, a: Array, sizes: Any, axes: Any, norm: Any) -> Array:
    """`last` is for the last of the axes, and the others are complex on both sides."""
    z = as_complex(a) if holds_complex([a]) else as_tracer(a)
    if axes is None:
        axes = range(z.ndim) if sizes is None else range(-len(sizes), 0)
    axes = [normalize_axis_index(axis, z.ndim) for axis in np.atleast_1d(axes).tolist()]
    if sizes is None:
        sizes = [z.shape[axis] for axis in axes]
        sizes[-1] = 2 * (sizes[-1] - 1) if last is _to_real else sizes[-1]
    sizes = list(map(operator.index, sizes))
    if min(sizes) < 1 or len(set(axes)) < len(axes):
        raise UntraceableError("a transform can't be compiled for these lengths and axes")
    kinds = [*[_of_complex] * (len(axes) - 1), last]
    steps = list(zip(kinds, sizes, axes, strict=True))
    for step, n, axis in steps if last is _to_real else steps[::-1]:
        z = step(z, n, axis, inverse)
    power = {None: inverse, "backward": inverse, "ortho": 0.5, "forward": not inverse}[norm]
    scale = math.prod(sizes) ** -power if power else 1
    return z.mapped(lambda part: part * scale)


def _rules(last: Rule, inverse: bool) -> dict[str, Rule]:
    """By the ending of the function's name."""

    def along_one(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
        return _transformed(last, inverse, a, None if n is None else [n], [axis], norm)

    def along_many(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
        return _transformed(last, inverse, a, s, axes, norm)

    def along_two(a: Array, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Array:
        return along_many(a, s, axes, norm)

    return {"": along_one, "2": along_two, "n": along_many}


def _shifted(sign: int, x: Array, axes: Any = None) -> Array:
    x = as_complex(x) if holds_complex([x]) else as_tracer(x)
    for axis in range(x.ndim) if axes is None else np.atleast_1d(axes).tolist():
        cut = -sign * (x.shape[axis] // 2)
        x = np.concatenate([along(x, axis, slice(cut, None)), along(x, axis, slice(cut))], axis)
    return x


_RULES: dict[str, Rule] = {
    "fftshift": functools.partial(_shifted, 1),
    "ifftshift": functools.partial(_shifted, -1),
}
for _stem, _last in {
    **dict.fromkeys(("fft", "ifft"), _of_complex),
    **dict.fromkeys(("rfft", "ihfft"), _of_real),
    **dict.fromkeys(("irfft", "hfft"), _to_real),
}.items():
    _RULES |= {_stem + end: rule for end, rule in _rules(_last, _stem[0] == "i").items()}


def _call(function: Any, *args: Any, **kwargs: Any) -> Array:
    options = {key: x for key, x in kwargs.items() if key not in _HINTS}
    given = args or [options.pop("a" if "a" in options else "x")]  # SciPy's name differs
    return _RULES[function.__name__](*given, **options)


def register(package: str) -> None:
    """The real transforms of `scipy.fftpack` pack their results otherwise."""
    names = [name for name in _RULES if not (package == "scipy.fftpack" and "rfft" in name)]
    extends(" ".join(names), package)(_call)
    for function in filter(
        None, (getattr(importlib.import_module(package), name, None) for name in names)
    ):
        implements(function)(functools.partial(_call, function))


register("numpy.fft")
