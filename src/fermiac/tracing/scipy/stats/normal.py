"""The normal family and those made from it."""

import math
from typing import Any

import numpy as np
from numpy import exp, log, log1p, sqrt, where
from scipy import special
from scipy.special import gammaincc, gammaln, log_ndtr, ndtr

from fermiac.tracing.scipy.stats.family import Family, Level, Point, inf, log1mexp
from fermiac.tracing.scipy.stats.formulas import (
    LOG_2,
    LOG_ROOT_2PI,
    POSITIVE,
    bell,
    is_finite,
    softplus,
    symmetric,
)
from fermiac.tracing.tracer import Array


def _normal_quantile(u: Level) -> Array:
    return symmetric(u, special.ndtri)


def _log_ndtr_of_bound(z: Array) -> Array:
    """The select keeps an infinite bound out of the gradient."""
    return where(abs(z) == inf, np.minimum(z, 0.0), log_ndtr(z))


def _log_normal_mass(a: Array, b: Array) -> Array:
    """log P(a < Z < b), from whichever tail is the smaller."""
    low, high = (_log_ndtr_of_bound(where(a > 0, -x, y)) for x, y in ((b, a), (a, b)))
    return high + log1mexp(low - high)


def _truncnorm_tail(low: Array, high: Array, a: Array, b: Array) -> Array:
    return _log_normal_mass(low, high) - _log_normal_mass(a, b)


def _truncnorm_quantile(u: Level, a: Array, b: Array) -> Array:
    mass = _log_normal_mass(a, b)
    below = np.logaddexp(_log_ndtr_of_bound(a), u.log_p + mass)
    above = np.logaddexp(_log_ndtr_of_bound(-b), u.log_q + mass)
    z = special.ndtri_exp(np.minimum(below, above))
    return np.clip(where(below <= above, z, -z), a, b)


def _skewnorm_draw(rng: Any, size: Any, a: Array) -> Array:
    return (a * abs(rng.standard_normal(size)) + rng.standard_normal(size)) / sqrt(1 + a * a)


def _exponnorm_excess(x: Point, k: Array) -> Array:
    """The logarithm of k times the density, which is also the normal's cdf less this one."""
    return where(x.z == -math.inf, x.z, (0.5 / k - x.z) / k) + log_ndtr(x.z - 1 / k)


def _gennorm_power(z: Array, beta: Array) -> Array:
    return where(z == 0, 0.0, abs(z) ** beta)


def _gennorm_sf(z: Array, beta: Array) -> Array:
    half = 0.5 * gammaincc(1 / beta, _gennorm_power(z, beta))
    return where(z > 0, half, 1 - half)


def _gennorm_draw(rng: Any, size: Any, beta: Array) -> Array:
    return rng.uniform(-1, 1, size) * rng.standard_gamma(1 + 1 / beta, size) ** (1 / beta)


NORMAL = {
    "norm": Family(
        lambda x: [bell(x.z), -LOG_ROOT_2PI],
        cdf=lambda x: ndtr(x.z),
        sf=lambda x: ndtr(-x.z),
        logcdf=lambda x: log_ndtr(x.z),
        logsf=lambda x: log_ndtr(-x.z),
        quantile=_normal_quantile,
        draw=lambda rng, size: rng.standard_normal(size),
    ),
    "halfnorm": Family(
        lambda x: [bell(x.z), LOG_2 - LOG_ROOT_2PI],
        POSITIVE,
        cdf=lambda x: special.erf(x.z * math.sqrt(0.5)),
        logsf=lambda x: LOG_2 + log_ndtr(-x.z),
        quantile=lambda u: where(
            u.p < 1e-5, u.p * math.sqrt(math.pi / 2), -special.ndtri(0.5 * u.q)
        ),
        draw=lambda rng, size: abs(rng.standard_normal(size)),
    ),
    "truncnorm": Family(
        lambda x, a, b: [bell(x.z), -LOG_ROOT_2PI, -_log_normal_mass(a, b)],
        lambda a, b: (a, b),
        valid=lambda a, b: a < b,
        logcdf=lambda x, a, b: _truncnorm_tail(a, x.z, a, b),
        logsf=lambda x, a, b: _truncnorm_tail(x.z, b, a, b),
        quantile=_truncnorm_quantile,
    ),
    "foldnorm": Family(
        lambda x, c: [
            bell(x.z - c),
            softplus(where(x.is_infinite, 0.0, -2 * c * x.z)),
            -LOG_ROOT_2PI,
        ],
        POSITIVE,
        valid=lambda c: c >= 0,
        cdf=lambda x, c: ndtr(x.z - c) - ndtr(-x.z - c),
        sf=lambda x, c: ndtr(c - x.z) + ndtr(-x.z - c),
        draw=lambda rng, size, c: abs(rng.normal(c, 1, size)),
    ),
    "lognorm": Family(
        lambda x, s: [bell(x.log / s), -x.log, -log(s), -LOG_ROOT_2PI],
        POSITIVE,
        open=True,
        logcdf=lambda x, s: log_ndtr(x.log / s),
        logsf=lambda x, s: log_ndtr(-x.log / s),
        quantile=lambda u, s: exp(s * _normal_quantile(u)),
        draw=lambda rng, size, s: rng.lognormal(0, s, size),
    ),
    "skewnorm": Family(
        lambda x, a: [
            bell(x.z),
            log_ndtr(where(x.is_infinite, 0.0, a * x.z)),
            LOG_2 - LOG_ROOT_2PI,
        ],
        valid=is_finite,
        draw=_skewnorm_draw,
    ),
    "exponnorm": Family(
        lambda x, k: [_exponnorm_excess(x, k), -log(k)],
        cdf=lambda x, k: ndtr(x.z) - exp(_exponnorm_excess(x, k)),
        sf=lambda x, k: ndtr(-x.z) + exp(_exponnorm_excess(x, k)),
        draw=lambda rng, size, k: rng.standard_normal(size) + rng.exponential(k, size),
    ),
    "gennorm": Family(
        lambda x, beta: [-_gennorm_power(x.z, beta), log(0.5 * beta), -gammaln(1 / beta)],
        cdf=lambda x, beta: _gennorm_sf(-x.z, beta),
        sf=lambda x, beta: _gennorm_sf(x.z, beta),
        draw=_gennorm_draw,
    ),
    "johnsonsu": Family(
        lambda x, a, b: [
            bell(a + b * np.arcsinh(x.z)),
            -0.5 * log1p(x.z * x.z),
            log(b),
            -LOG_ROOT_2PI,
        ],
        valid=lambda a, b: (b > 0) & (a == a),
        logcdf=lambda x, a, b: log_ndtr(a + b * np.arcsinh(x.z)),
        logsf=lambda x, a, b: log_ndtr(-a - b * np.arcsinh(x.z)),
        quantile=lambda u, a, b: np.sinh((_normal_quantile(u) - a) / b),
    ),
}
