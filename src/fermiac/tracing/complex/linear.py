"""Functions that move entries about, add them up or multiply arrays: the real rules do the work."""

import functools
import itertools
from typing import Any

import numpy as np

from fermiac.tracing.complex.registry import as_complex, extends, parts, refusal
from fermiac.tracing.complex.values import Complex
from fermiac.tracing.rules import Rule, rule_for
from fermiac.tracing.tracer import Array, Tracer, as_tracer, holds_complex, traced, writable

Given = dict[Any, Any]
"""The arguments of a call, by position or name."""

_MOST_FACTORS = 6  # that are complex, in one product; each doubles the work


def _called(function: Any, given: Given) -> Any:
    named = {key: x for key, x in given.items() if isinstance(key, str)}
    if holds_complex(given.values()):
        raise refusal(function)
    return traced(function, *(x for key, x in given.items() if key not in named), **named)


def _joined(function: Any, real: Any, imag: Any) -> Any:
    if isinstance(real, list | tuple):
        return type(real)(_joined(function, *pair) for pair in zip(real, imag, strict=True))
    if real is None:
        return None
    if real is imag or real.dtype != float:  # it was written to a real array, or converted
        raise refusal(function)
    return Complex(real, imag)


def _floats(x: Any) -> Any:
    """A real part, which must not share its entries with a real array, or take its type."""
    if isinstance(x, list | tuple):
        return type(x)(map(_floats, x))
    return x if x is None else traced(np.array, x, float)


def linear(*values: int | str, dtype: int | None = None) -> Rule:
    """For a function that is linear in some of its arguments together, given their positions and
    names, and the position of `dtype`."""

    def rule(function: Any, *args: Any, **kwargs: Any) -> Any:
        given: Given = {**dict(enumerate(args)), **kwargs}
        sides = [dict(given), dict(given)]
        for key, x in given.items():
            if key in values:
                real, imag = parts(x)
                sides[0][key] = real if isinstance(x, Complex | np.ndarray) else _floats(real)
                sides[1][key] = imag
            elif isinstance(x, type | np.dtype) or (key in ("dtype", dtype) and x is not None):
                if np.dtype(x) != complex:
                    raise refusal(function)
                sides[0][key] = sides[1][key] = float
        return _joined(function, *(_called(function, side) for side in sides))

    return rule


extends("""
    T mT transpose swapaxes moveaxis rollaxis matrix_transpose squeeze expand_dims flip fliplr
    flipud rot90 diagonal broadcast_to reshape ravel flatten flat copy tile repeat delete resize
    roll take take_along_axis tril triu diag diagflat split array_split hsplit vsplit dsplit
    concatenate stack hstack vstack dstack column_stack block r_.__getitem__ c_.__getitem__
    trace gradient polyder polyint round around
""")(linear(0))
extends("append polyadd polysub")(linear(0, 1))
extends("cumsum cumulative_sum add.accumulate")(linear(0, dtype=2))
extends("sum add.reduce")(linear(0, 5, "initial", dtype=2))
# NumPy divides by a complex count, which spreads NaN from one part to the other.
extends("mean")(lambda *args, **kwargs: linear(0, dtype=2)(*args, **kwargs) / 1)
extends("diff")(linear(0, 3, 4, "prepend", "append"))
extends("compress extract")(linear(1))
extends("where")(linear(1, 2))
extends("select")(linear(1, 2, "choicelist", "default"))
extends("interp")(linear(2, 3, 4, "fp", "left", "right"))
extends("linspace")(linear(0, 1, "start", "stop"))
extends("nan_to_num")(linear(0))
extends("__getitem__")(linear(0))
extends("getitem", "operator")(linear(0))
extends("trace diagonal", "numpy.linalg")(linear(0))
extends("simpson cumulative_trapezoid", "scipy.integrate")(linear(0, "y", "initial"))
extends("block_diag", "scipy.linalg")(linear(*range(32)))
extends("lfilter", "scipy.signal")(linear(2, 4, "x", "zi"))
extends("circulant", "scipy.linalg")(linear(0))
extends("gaussian_filter gaussian_filter1d", "scipy.ndimage")(linear(0, "cval"))

extends("atleast_1d atleast_2d atleast_3d")(lambda function, z: linear(0)(function, z))
extends("average")(
    lambda function, a, axis=None, weights=None: linear(0)(function, a, axis, weights)
)

_converted = linear(0, dtype=1)


@extends("array asarray asanyarray ascontiguousarray asfortranarray astype fromiter")
def _conversion(function: Any, x: Array, *args: Any, **kwargs: Any) -> Array:
    return _converted(function, x if holds_complex([x]) else as_complex(x), *args, **kwargs)


@extends("full")
def _full(_: Any, shape: Any, fill_value: Array, dtype: Any = None) -> Array:
    return np.broadcast_to(_conversion(np.asarray, fill_value, dtype), shape).copy()


@extends("full_like")
def _full_like(function: Any, a: Array, fill_value: Array, dtype: Any = None, **shape: Any) -> Any:
    like = as_complex(a).real
    if np.dtype(dtype or (complex if holds_complex([a]) else float)) != complex:
        return _called(function, {0: like, 1: fill_value, 2: dtype, **shape})
    return Complex(*(traced(function, like, x, **shape) for x in parts(fill_value)))


for _names, _fill in {"zeros_like empty_like": 0.0, "ones_like": 1.0}.items():
    extends(_names)(
        lambda _, a, *args, fill=_fill, **kwargs: _full_like(np.full_like, a, fill, *args, **kwargs)
    )


def _putting(*values: int | str, in_place: bool = True) -> Rule:
    """For a function that puts some of its other arguments into its first, or into a copy."""

    def rule(function: Any, target: Array, *args: Any, **kwargs: Any) -> Any:
        if not holds_complex([target]):
            raise refusal(function)
        target = writable(target) if in_place else target
        return linear(0, *values)(function, target, *args, **kwargs)

    return rule


extends("setitem", "operator")(_putting(2))
extends("__setitem__ put putmask put_along_axis add.at subtract.at")(_putting(2))
extends("fill fill_diagonal copyto")(_putting(1))
extends("pad")(_putting("constant_values", in_place=False))
extends("insert")(_putting(2, "values", in_place=False))


def product(*factors: int | str, conjugated: int | None = None) -> Rule:
    """For a function that is linear in each of some arguments, one of which it may conjugate."""

    def rule(function: Any, *args: Any, **kwargs: Any) -> Array:
        given: Given = {**dict(enumerate(args)), **kwargs}
        split = {key: parts(x) for key, x in given.items() if key in factors and holds_complex([x])}
        if not 0 < len(split) <= _MOST_FACTORS:
            raise refusal(function)
        totals: dict[int, Array] = {}
        for sides in itertools.product((0, 1), repeat=len(split)):
            chosen = dict(zip(split, sides, strict=True))
            term = _called(function, given | {key: split[key][i] for key, i in chosen.items()})
            half_turns, side = divmod(
                sum(-i if k == conjugated else i for k, i in chosen.items()), 2
            )
            term = -term if half_turns % 2 else term
            totals[side] = totals[side] + term if side in totals else term
        return Complex(totals[0], totals[1])

    return rule


extends("matmul dot inner outer kron tensordot cross convolve polymul matvec")(product(0, 1))
extends("vdot vecdot vecmat")(product(0, 1, conjugated=0))
extends("correlate")(product(0, 1, conjugated=1))
extends("einsum")(product(*range(1, 32)))
extends("matmul", "operator")(product(0, 1))
extends("matmul outer cross", "numpy.linalg")(product(0, 1))
extends("vecdot", "numpy.linalg")(product(0, 1, conjugated=0))
extends("convolve fftconvolve oaconvolve convolve2d", "scipy.signal")(product(0, 1))
_along_a_contour = product(0, 1, 2, "y", "x", "dx")
extends("trapezoid trapz")(_along_a_contour)
extends("trapezoid", "scipy.integrate")(_along_a_contour)


def _as_written(function: Any, *args: Any, **kwargs: Any) -> Any:
    """For a real rule that is written in operators and in functions that take complex numbers."""

    def traceable(x: Any) -> Any:
        return as_complex(x) if holds_complex([x]) and not isinstance(x, type | np.dtype) else x

    rule = rule_for(function)
    assert rule is not None
    return rule(*map(traceable, args), **kwargs)


extends("""
    shape ndim size isscalar iterable iscomplexobj isrealobj result_type item tolist angle polyval
    vander broadcast_arrays add.outer subtract.outer multiply.outer divide.outer power.outer
""")(_as_written)


extends("poly1d")(lambda p, x: traced(np.polyval, p.coeffs, x))


@extends("polyval", "numpy.polynomial.polynomial")
def _polyval(function: Any, x: Array, c: Array) -> Array:
    if (coefficients := as_complex(c)).ndim != 1:
        raise refusal(function)
    return traced(np.polyval, coefficients[::-1], x)


@extends("multi_dot", "numpy.linalg")
def _multi_dot(_: Any, arrays: Array) -> Array:
    factors = (as_complex(x) if holds_complex([x]) else as_tracer(x) for x in arrays)
    return functools.reduce(Tracer.__matmul__, factors)


@extends("matrix_power", "numpy.linalg")
def _matrix_power(function: Any, a: Array, n: int) -> Array:
    return _as_written(function, a if n >= 0 else traced(np.linalg.inv, a), abs(n))
