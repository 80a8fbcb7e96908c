"""The functions of `scipy.special` that are composed from others.

A ufunc that is not listed here is compiled if the graph has an entry of its name.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from fermiac.graph.maths.gamma import riemann_zeta
from fermiac.graph.maths.logistic import shift_by
from fermiac.graph.maths.zeta import hurwitz_zeta
from fermiac.graph.nodes import known
from fermiac.tracing.numpy.masked import Masked, entrywise
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.scipy import special_polynomials, special_rare  # noqa: F401
from fermiac.tracing.tracer import (
    Array,
    Tracer,
    UntraceableError,
    as_tracer,
    may_raise,
    node_of,
    traced,
)


def _real(x: Array) -> Array:
    return traced(np.asarray, x, float)


def _within(domain: Array, value: Array) -> Array:
    return np.where(domain, value, math.nan)


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (np.floor(x) == x)


def _binomial_tail(k: Array, n: Array, p: Array, upper: bool) -> Array:
    k, n = np.floor(k), np.trunc(n)
    tail = (special.betainc if upper else special.betaincc)(k + 1, np.maximum(n - k, 1), p)
    return _within((k >= 0) & (k <= n) & (p >= 0) & (p <= 1), np.where(k < n, tail, not upper))


def _negative_binomial_tail(area: Rule) -> Rule:
    return lambda k, n, p: _within(k >= 0, area(np.trunc(n), np.trunc(k) + 1, p))


def _poisson_tail(area: Rule) -> Rule:
    return lambda k, m: _within(k >= 0, area(np.floor(k) + 1, m))


def _f_tail(m: Array, n: Array, odds: Array) -> Array:
    """By whichever of the odds' two shares is the smaller, and so the more exact."""
    low = odds < 1
    share = np.where(low, odds, 1.0) / (1 + odds)
    below, above = special.betainc(m / 2, n / 2, share), special.betaincc(n / 2, m / 2, share)
    return _within((m > 0) & (n > 0) & (odds >= 0), np.where(low, below, above))


def _log_of_inverse_boxcox(y: Array, power: Array) -> Array:
    """Near a power of 0, a series keeps the derivative in the power right."""
    u = power * y
    series = y * (1 - u * (1 / 2 - u * (1 / 3 - u / 4)))
    return np.where(abs(u) < 1e-4, series, np.log1p(u) / power)


def _huber(delta: Array, r: Array) -> Array:
    value = np.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))
    return np.where(delta < 0, math.inf, value)


def _pseudo_huber(delta: Array, r: Array) -> Array:
    value = np.where(r == 0, 0.0, r * (r / (delta + np.hypot(delta, r))) * delta)
    return np.where(delta < 0, math.inf, value)


def _jv(order: Array, x: Array) -> Array:
    value = known(node_of(order))
    if value is None or value.shape or value not in (0, 1):
        raise UntraceableError("jv is compiled for orders 0 and 1 only")
    return special.j1(x) if value else special.j0(x)


def _dawson(x: Array) -> Array:
    return np.where(np.isinf(x), 1 / x, special.wofz(x).imag * (math.sqrt(math.pi) / 2))


def _erfi(x: Array) -> Array:
    return np.where(np.isinf(x), x, np.exp(x * x) * special.wofz(x).imag)


_COMPOSED: dict[Any, Callable[..., Array]] = {
    special.loggamma: lambda x: _within(x >= 0, special.gammaln(x)),
    special.rgamma: lambda x: np.where(_is_pole(x), 0.0, 1 / special.gamma(x)),
    special.exp10: lambda x: 10.0**x,
    special.cosm1: lambda x: -2 * np.sin(x / 2) ** 2,
    special.softplus: lambda x: np.logaddexp(0.0, x),
    special.chdtr: lambda df, x: special.gammainc(df / 2, x / 2),
    special.chdtrc: lambda df, x: special.gammaincc(df / 2, x / 2),
    special.gdtr: lambda rate, shape, x: _within(x >= 0, special.gammainc(shape, rate * x)),
    special.gdtrc: lambda rate, shape, x: _within(x >= 0, special.gammaincc(shape, rate * x)),
    special.pdtr: _poisson_tail(special.gammaincc),
    special.pdtrc: _poisson_tail(special.gammainc),
    special.bdtr: lambda k, n, p: _binomial_tail(k, n, p, upper=False),
    special.bdtrc: lambda k, n, p: np.where(k < 0, 1.0, _binomial_tail(k, n, p, upper=True)),
    special.nbdtr: _negative_binomial_tail(special.betainc),
    special.nbdtrc: _negative_binomial_tail(special.betaincc),
    special.fdtr: lambda m, n, x: _f_tail(m, n, m * x / n),
    special.fdtrc: lambda m, n, x: _f_tail(n, m, n / (m * x + 0.0)),
    special.kl_div: lambda x, y: special.rel_entr(x, y) + (y - x),
    special.huber: _huber,
    special.pseudo_huber: _pseudo_huber,
    special.inv_boxcox: lambda y, power: np.exp(_log_of_inverse_boxcox(y, power)),
    special.inv_boxcox1p: lambda y, power: np.expm1(_log_of_inverse_boxcox(y, power)),
    special.dawsn: _dawson,
    special.erfi: _erfi,
    special.jv: _jv,
    special.k0: lambda x: special.kv(0, x),
    special.k1: lambda x: special.kv(1, x),
    special.k0e: lambda x: special.kve(0, x),
    special.k1e: lambda x: special.kve(1, x),
    special.kn: lambda n, x: special.kv(np.trunc(n), x),
}


def _on_reals(function: Callable[..., Array]) -> Rule:
    return entrywise(lambda *inputs: function(*map(_real, inputs)))


for _function, _composition in _COMPOSED.items():
    implements(_function)(_on_reals(_composition))


def _of_complex(function: Any) -> Rule:
    return lambda z, *args, **kwargs: traced(
        function, traced(np.asarray, z, complex), *args, **kwargs
    )


for _function in (special.wofz, special.lambertw):
    implements(_function)(_of_complex(_function))


def _refuse(**options: Any) -> None:
    for name, value in options.items():
        if value:
            raise UntraceableError(f"the option {name} can't be compiled")


@implements(special.zeta)
@entrywise
def _zeta(x: Array, q: Array = None) -> Array:
    if q is not None:
        return Tracer(hurwitz_zeta(node_of(x), node_of(q)))
    return Tracer(riemann_zeta(node_of(x)))


@implements(special.polygamma)
@entrywise
def _polygamma(n: Array, x: Array) -> Array:
    higher = (-1.0) ** (n + 1) * special.gamma(n + 1.0) * _zeta(n + 1.0, x)
    return np.where(as_tracer(n) == 0, special.psi(x), higher)


@implements(special.comb)
@entrywise
def _comb(N: Array, k: Array, *, exact: bool = False, repetition: bool = False) -> Array:
    _refuse(exact=exact)
    n, k = _real(N), _real(k)
    if repetition:
        return np.where((k == 0) & (n >= 0), 1.0, _comb(n + k - 1, k))
    return np.where((k <= n) & (k >= 0), special.binom(n, k), 0.0)


@implements(special.perm)
@entrywise
def _perm(N: Array, k: Array, exact: bool = False) -> Array:
    _refuse(exact=exact)
    n, k = _real(N), _real(k)
    return np.where((k <= n) & (k >= 0), special.poch(n - k + 1, k), 0.0)


@implements(special.factorial)
@entrywise
def _factorial(n: Array, exact: bool = False, extend: str = "zero") -> Array:
    _refuse(exact=exact, extend=extend != "zero")
    return np.where(n < 0, 0.0, special.gamma(n + 1.0))


@implements(special.multigammaln)
def _multigammaln(a: Array, d: int) -> Array:
    a, halves = _real(a), np.arange(int(d)) / 2
    may_raise(node_of(np.any(a <= halves[-1])), ValueError("condition a > 0.5 * (d-1) not met"))
    return special.gammaln(a[..., None] - halves).sum(-1) + d * (d - 1) / 4 * math.log(math.pi)


def _shift(x: Array, axis: Any) -> Array:
    top = x.max(axis, keepdims=True, initial=-math.inf if isinstance(x, Masked) else None)
    return entrywise(lambda top: Tracer(shift_by(top.node)))(top)


@implements(special.logsumexp)
def _logsumexp(
    a: Array, axis: Any = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Array:
    a = _real(a)
    if b is not None:
        b = _real(b)
        a = np.where(b == 0, -math.inf, a)
    elif not (return_sign or isinstance(a, Masked)) and type(axis) is int and a.shape[axis] == 2:
        pair = np.moveaxis(a, axis, 0)  # a mixture of two needs one exponential only
        total = np.logaddexp(pair[0], pair[1])
        return np.expand_dims(total, axis) if keepdims else total
    shift = _shift(a, axis)
    terms = np.exp(a - shift)
    total = np.sum(terms if b is None else b * terms, axis, keepdims=keepdims)
    shift = shift if keepdims else np.sum(shift, axis)
    return (np.log(abs(total)) + shift, np.sign(total)) if return_sign else np.log(total) + shift


@implements(special.softmax)
def _softmax(x: Array, axis: Any = None) -> Array:
    x = _real(x)
    terms = np.exp(x - _shift(x, axis))
    return terms / np.sum(terms, axis, keepdims=True)


@implements(special.log_softmax)
def _log_softmax(x: Array, axis: Any = None) -> Array:
    x = _real(x)
    x = x - _shift(x, axis)
    return x - np.log(np.sum(np.exp(x), axis, keepdims=True))
