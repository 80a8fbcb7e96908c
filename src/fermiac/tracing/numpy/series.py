"""`numpy.polynomial`: sums of a family of polynomials, each defined by a three-term recurrence."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from fermiac.tracing.numpy.creation import array, asarray
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import Array

_Recurrence = Callable[[int, Array], tuple[Array, float]]
"""The `a` and `b` in p[k + 1] = a p[k] - b p[k - 1], given `k` and `x`; p[0] is 1."""

_FAMILIES: dict[Any, tuple[Any, Any, _Recurrence]] = {
    polynomial.Polynomial: (polynomial.polyval, polynomial.polyvander, lambda k, x: (x, 0)),
    chebyshev.Chebyshev: (
        chebyshev.chebval,
        chebyshev.chebvander,
        lambda k, x: (2 * x if k else x, 1),
    ),
    legendre.Legendre: (
        legendre.legval,
        legendre.legvander,
        lambda k, x: (x * ((2 * k + 1) / (k + 1)), k / (k + 1)),
    ),
    hermite.Hermite: (hermite.hermval, hermite.hermvander, lambda k, x: (2 * x, 2 * k)),
    hermite_e.HermiteE: (hermite_e.hermeval, hermite_e.hermevander, lambda k, x: (x, k)),
    laguerre.Laguerre: (
        laguerre.lagval,
        laguerre.lagvander,
        lambda k, x: ((2 * k + 1 - x) * (1 / (k + 1)), k / (k + 1)),
    ),
}


def _value(recurrence: _Recurrence, x: Array, c: Array, tensor: bool = True) -> Array:
    """Clenshaw's sum, which for plain powers is Horner's."""
    x, c = asarray(x, float), array(c, float, ndmin=1)
    if tensor and c.ndim > 1:
        c = c.reshape(c.shape + (1,) * x.ndim)
    total, previous = c[-1] + np.zeros_like(x), None
    for k in range(len(c) - 1)[::-1]:
        a, b = recurrence(k, x)[0], recurrence(k + 1, 0.0)[1]
        step = c[k] + a * total
        total, previous = step - b * previous if b and previous is not None else step, total
    return total


def _vander(recurrence: _Recurrence, x: Array, deg: int) -> Array:
    x = array(x, float, ndmin=1)
    members = [np.ones_like(x)]
    for k in range(deg):
        a, b = recurrence(k, x)
        members.append(a * members[k] - b * members[k - 1] if b and k else a * members[k])
    return np.stack(members, -1)


def _call(family: Any, series: Any, x: Array) -> Array:
    (start, end), (low, high) = series.domain, series.window
    mapped = (asarray(x) - start) * ((high - low) / (end - start)) + low
    unchanged = series.domain is series.window
    return _value(_FAMILIES[family][2], x if unchanged else mapped, series.coef)


class _Series:
    """An instance of one of the classes, with traced coefficients."""

    def __init__(
        self, family: Any, coef: Array, domain: Array = None, window: Array = None
    ) -> None:
        self._family, self.coef = family, array(coef, float, ndmin=1)
        self.window = family.window if window is None else window
        self.domain = family.window if domain is None else domain

    def __call__(self, x: Array) -> Array:
        return _call(self._family, self, x)


implements(polynomial.Polynomial.__call__)(lambda series, x: _call(type(series), series, x))
for _family, (_val, _matrix, _recurrence) in _FAMILIES.items():
    implements(_family)(functools.partial(_Series, _family))
    implements(_val)(functools.partial(_value, _recurrence))
    implements(_matrix)(functools.partial(_vander, _recurrence))
