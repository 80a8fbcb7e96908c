"""The ufuncs, and the other functions that work entry by entry."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import isnan
from fermiac.graph.maths import complex_plane as plane
from fermiac.graph.maths import complex_special
from fermiac.graph.maths.complex_plane import Pair
from fermiac.graph.nodes import INT, Node, cast, elementwise
from fermiac.tracing.complex.registry import as_complex, extends, on_pairs, refusal
from fermiac.tracing.rules import Rule
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    as_tracer,
    holds_complex,
    raise_if_any,
    traced,
)

_ONE = Pair.of(1.0)


def _is_nan(z: Pair) -> Node:
    return isnan(z.x) | isnan(z.y)


def _equal(a: Pair, b: Pair) -> Node:
    return a.x.eq(b.x) & a.y.eq(b.y)


def _if_finite(formula: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """For a formula that doesn't give C's limits at infinity."""

    def checked(z: Pair) -> Pair:
        is_infinite = abs(z.x).eq(math.inf) | abs(z.y).eq(math.inf)
        raise_if_any(is_infinite, InexactError("a complex number is infinite"))
        return formula(z)

    return checked


_FORMULAS: dict[str, Callable[..., Pair | Node]] = {
    "add": Pair.__add__,
    "subtract": Pair.__sub__,
    "multiply": Pair.__mul__,
    "divide": Pair.__truediv__,
    "negative": Pair.__neg__,
    "absolute": Pair.__abs__,
    "conjugate conj": Pair.conjugate,
    "positive": lambda z: z,
    "square": lambda z: z * z,
    "reciprocal": lambda z: (_ONE / z.conjugate()).conjugate(),
    "rint": lambda z: Pair(elementwise("rint", z.x), elementwise("rint", z.y)),
    "exp2": lambda z: plane.exp(z.scaled(math.log(2))),
    "log2": lambda z: plane.log(z).scaled(1 / math.log(2)),
    "log10": lambda z: plane.log(z).scaled(1 / math.log(10)),
    "log1p": lambda z: plane.log(z.shifted(1.0)),
    **{
        name: getattr(plane, name)
        for name in ("exp", "expm1", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    **{
        name: _if_finite(getattr(plane, name))
        for name in ("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh", "sign")
    },
    "isnan": _is_nan,
    "isinf": lambda z: abs(z.x).eq(math.inf) | abs(z.y).eq(math.inf),
    "isfinite": Pair.is_finite,
    "equal": _equal,
    "not_equal": lambda a, b: ~_equal(a, b),
    "less": plane.less,
    "less_equal": lambda a, b: plane.less(a, b, or_equal=True),
    "greater": lambda a, b: plane.less(b, a),
    "greater_equal": lambda a, b: plane.less(b, a, or_equal=True),
    "maximum": lambda a, b: plane.choose(_is_nan(a) | plane.less(b, a, or_equal=True), a, b),
    "minimum": lambda a, b: plane.choose(_is_nan(a) | plane.less(a, b, or_equal=True), a, b),
}


def _ufunc(function: Rule) -> Rule:
    def rule(ufunc: Any, *inputs: Array, dtype: Any = None) -> Array:
        if dtype is not None and np.dtype(dtype) != complex:
            raise refusal(ufunc)
        return function(*inputs)

    return rule


for _names, _formula in _FORMULAS.items():
    extends(_names)(_ufunc(on_pairs(_formula)))


@extends("power float_power")
@_ufunc
def _power(z: Array, exponent: Array) -> Array:
    if holds_complex([exponent]):
        return on_pairs(plane.power)(z, exponent)
    if type(exponent) is float and exponent == 0.5:
        return on_pairs(plane.sqrt)(z)
    is_whole = as_tracer(exponent).dtype.kind != "f"
    return on_pairs(lambda z, n: plane.real_power(z, cast(n.x, INT) if is_whole else n.x))(
        z, exponent
    )


extends("complex128")(lambda _, z: traced(np.array, z))
extends("real")(lambda _, z: as_complex(z).real)
extends("imag")(lambda _, z: as_complex(z).imag)
extends("isreal")(lambda _, z: as_complex(z).imag == 0)
extends("iscomplex")(lambda _, z: as_complex(z).imag != 0)


@extends("real_if_close")
def _real_if_close(_: Any, a: Array, tol: float = 100) -> Array:
    z, limit = as_complex(a), tol * np.finfo(float).eps if tol > 1 else tol
    raise_if_any(~(abs(z.imag) < limit).all(), InexactError("a complex number is not nearly real"))
    return z.real


@extends("sinc")
def _sinc(_: Any, x: Array) -> Array:
    angle = math.pi * np.where(x == 0, 1e-20, x)
    return np.sin(angle) / angle


@extends("isclose allclose")
def _isclose(function: Any, a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8) -> Array:
    a, b = as_complex(a), as_complex(b)
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close if function is np.isclose else close.all()


@extends("array_equal")
def _array_equal(_: Any, a1: Array, a2: Array) -> Array:
    a, b = as_complex(a1), as_complex(a2)
    return a.shape == b.shape and (a == b).all()


extends("wofz", "scipy.special")(_ufunc(on_pairs(complex_special.wofz)))
extends("erfcx", "scipy.special")(_ufunc(on_pairs(lambda z: complex_special.wofz(z.turned()))))


@extends("lambertw", "scipy.special")
def _lambertw(_: Any, z: Array, k: Array = 0, tol: float = 1e-8) -> Array:
    """To full precision, whatever the tolerance."""
    branch = traced(np.asarray, k, int)
    return on_pairs(lambda z, k: complex_special.lambertw(z, k.x))(z, branch)
