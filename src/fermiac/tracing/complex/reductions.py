"""The reductions that aren't linear, and NumPy's order: by real parts, then by imaginary ones."""

import math
from typing import Any

import numpy as np

from fermiac.graph.arrays import row, with_row
from fermiac.graph.control import scan
from fermiac.graph.maths.complex_plane import Pair
from fermiac.graph.nodes import Node
from fermiac.tracing.complex.linear import linear
from fermiac.tracing.complex.registry import as_complex, extends, from_pair, refusal
from fermiac.tracing.complex.values import Complex
from fermiac.tracing.tracer import Array, InexactError, raise_if_any, traced


@extends("cumprod")
def _cumprod(_: Any, a: Array, axis: int | None = None) -> Array:
    z: Array = np.ravel(as_complex(a)) if axis is None else as_complex(a)
    z = z.swapaxes(0, axis or 0)
    rows = [z.real.node, z.imag.node]

    def step(i: Node, totals: list[Node]) -> list[Node]:
        total = Pair(*(row(x, i) for x in totals)) * Pair(*(row(x, i + 1) for x in rows))
        return [with_row(x, i + 1, part) for x, part in zip(totals, total, strict=True)]

    result: Array = Complex(
        *from_pair(Pair(*(scan(len(z) - 1, step, rows) if len(z) > 1 else rows)))
    )
    return result.swapaxes(0, axis or 0)


@extends("prod")
def _prod(_: Any, a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    z: Array = as_complex(a)
    rows = np.ravel(z) if axis is None else np.moveaxis(z, axis, 0)
    while len(rows) > 1:  # by halves, which needs no loop
        half = len(rows) // 2
        rows = np.concatenate([rows[:half] * rows[half : 2 * half], rows[2 * half :]])
    total = rows[0].copy()
    return total.reshape(z.real.sum(axis, keepdims=True).shape) if keepdims else total


extends("multiply.reduce")(lambda function, a, axis=0: _prod(function, a, axis))


@extends("nansum nanmean")
def _skipping_nan(function: Any, a: Array, *args: Any, **kwargs: Any) -> Array:
    z = as_complex(a)
    z = traced(np.where, np.isnan(z), complex(math.nan, math.nan), z)
    return linear(0, dtype=2)(function, z, *args, **kwargs)


@extends("var std")
def _spread(function: Any, a: Array, *args: Any, **kwargs: Any) -> Array:
    if len(args) > 1 or "dtype" in kwargs:
        raise refusal(function)
    z = as_complex(a)
    variance = np.var(z.real, *args, **kwargs) + np.var(z.imag, *args, **kwargs)
    return variance if function.__name__ == "var" else np.sqrt(variance)


@extends("any all count_nonzero nonzero flatnonzero")
def _of_truths(function: Any, a: Array, *args: Any, **kwargs: Any) -> Array:
    return traced(function, as_complex(a) != 0, *args, **kwargs)


def _ordered(a: Array) -> Complex:
    z = as_complex(a)
    raise_if_any(np.isnan(z).any(), InexactError("complex NaN is put in order"))
    return z


@extends("max amax min amin")
def _extreme(function: Any, a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    z, worst = _ordered(a), -math.inf if "max" in function.__name__ else math.inf
    ties = np.where(z.real == traced(function, z.real, axis, keepdims=True), z.imag, worst)
    return Complex(*(traced(function, x, axis, keepdims=keepdims) for x in (z.real, ties)))


@extends("sort")
def _sort(function: Any, a: Array, axis: int = -1) -> Array:
    if function is not np.sort:
        raise refusal(function)
    z: Array = _ordered(a)
    z = np.take_along_axis(z, np.argsort(z.imag, axis, kind="stable"), axis)
    return np.take_along_axis(z, np.argsort(z.real, axis, kind="stable"), axis)
