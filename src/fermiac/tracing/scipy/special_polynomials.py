"""The classical orthogonal polynomials of a fixed degree, by their recurrences (DLMF 18.9)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from fermiac.graph.nodes import known
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    UntraceableError,
    node_of,
    raise_if_any,
    traced,
)

HIGHEST_DEGREE = 200

Recurrence = Callable[..., tuple[Array, Array]]
"""`u, v = recurrence(k, *parameters, x)`, such that P(k + 1) = u P(k) - v P(k - 1)."""


def _jacobi(k: int, a: Array, b: Array, x: Array) -> tuple[Array, Array]:
    if k == 0:
        return (a - b) / 2 + (a + b + 2) / 2 * x, 0.0
    s = 2 * k + a + b
    below = 2 * (k + 1) * (k + a + b + 1) * s
    u = (s + 1) * (s + 2) * s / below * x + (s + 1) * (a - b) * (a + b) / below
    return u, 2 * (k + a) * (k + b) * (s + 2) / below


def _gegenbauer(k: int, a: Array, x: Array) -> tuple[Array, Array]:
    return 2 * (k + a) / (k + 1) * x, (k - 1 + 2 * a) / (k + 1)


def _laguerre(k: int, a: Array, x: Array) -> tuple[Array, Array]:
    return (2 * k + 1 + a - x) * (1 / (k + 1)), (k + a) / (k + 1)


_RECURRENCES: dict[Any, Recurrence] = {
    special.eval_legendre: lambda k, x: _gegenbauer(k, 0.5, x),
    special.eval_chebyt: lambda k, x: (2 * x if k else x, 1),
    special.eval_chebyu: lambda k, x: (2 * x, 1),
    special.eval_hermite: lambda k, x: (2 * x, 2 * k),
    special.eval_hermitenorm: lambda k, x: (x, k),
    special.eval_laguerre: lambda k, x: _laguerre(k, 0, x),
    special.eval_genlaguerre: _laguerre,
    special.eval_gegenbauer: _gegenbauer,
    special.eval_jacobi: _jacobi,
}
_OUTSIDE: dict[Any, Callable[..., Array]] = {
    special.eval_gegenbauer: lambda a: (a <= -0.5) | (a == 0),
    special.eval_jacobi: lambda a, b: (a <= -1) | (b <= -1),
}


def _degrees(function: Any, n: Array) -> Any:
    degrees = known(node_of(n))
    if degrees is None or not np.isin(degrees, range(HIGHEST_DEGREE + 1)).all():
        raise UntraceableError(
            f"{function.__name__} is compiled for fixed whole degrees from 0 to {HIGHEST_DEGREE}"
        )
    if degrees.dtype.kind == "f" and function in (special.eval_hermite, special.eval_hermitenorm):
        raise UntraceableError(f"the degree of {function.__name__} must be an integer")
    return degrees


def _rule(function: Any, recurrence: Recurrence) -> Rule:
    def rule(n: Array, *inputs: Array) -> Array:
        degrees, args = _degrees(function, n), [traced(np.asarray, x, float) for x in inputs]
        shape = np.broadcast_shapes(degrees.shape, *(x.shape for x in args))
        before: Array = 0
        latest: Array = 1
        value = traced(np.asarray, np.ones(shape), float)
        for k in range(int(degrees.max(initial=0))):
            u, v = recurrence(k, *args)
            before, latest = latest, u * latest - v * before if k else 1.0 * u
            if (wanted := degrees == k + 1).any():
                value = traced(np.where, wanted, latest, value)
        # SciPy's answers to infinities, and to NaN at degree 0, vary from one family to the next.
        total = sum(args[1:], args[0])
        unsure = ~np.isfinite(value) & ~np.isnan(args[-1])
        if not degrees.all():
            unsure = unsure | ~np.isfinite(total)
        if function in _OUTSIDE:
            unsure = unsure | _OUTSIDE[function](*args[:-1])
        raise_if_any(unsure, InexactError(f"{function.__name__} is out of its compiled range"))
        if function is special.eval_genlaguerre:
            return np.where(args[0] <= -1, math.nan, value)
        return value

    return rule


for _function, _recurrence in _RECURRENCES.items():
    implements(_function)(_rule(_function, _recurrence))


@implements(type(special.chebyt(0)).__call__)  # the class is not public
def _call(polynomial: Any, x: Array) -> Array:
    """What `legendre(n)` and its kin return calls one of the functions above."""
    if polynomial._eval_func is None:
        return traced(np.polyval, polynomial.coeffs, x)
    return polynomial._eval_func(x if hasattr(x, "__array_ufunc__") else traced(np.asarray, x))
