"""The continuous families, under SciPy's names and in its standard forms."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import exp, expm1, log, log1p, sqrt, where
from scipy import special
from scipy.special import betaln, gammainc, gammaincc, gammaln, log_ndtr, ndtr

from fermiac.tracing.scipy.stats.family import (
    NEARLY_NORMAL,
    Family,
    Level,
    Point,
    beta_area,
    inf,
    log1mexp,
    log_power,
)
from fermiac.tracing.tracer import Array

LOG_2, LOG_PI, LOG_ROOT_2PI = math.log(2), math.log(math.pi), 0.5 * math.log(2 * math.pi)
POSITIVE, UNIT = (0, inf), (0, 1)


def _finite(x: Array) -> Array:
    return abs(x) < inf


def _bell(z: Array) -> Array:
    return -0.5 * z * z


def _symmetric(u: Level, lower_half: Any) -> Array:
    """A quantile of a symmetric law, from a formula for levels up to a half."""
    z = lower_half(np.minimum(u.p, u.q))
    return where(u.p <= u.q, z, -z)


def _normal_quantile(u: Level) -> Array:
    return _symmetric(u, special.ndtri)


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


def _t(x: Point, df: Array) -> list[Array]:
    df = np.minimum(df, NEARLY_NORMAL)
    return [-0.5 * (df + 1) * log1p(x.z * x.z / df), -betaln(0.5 * df, 0.5), -0.5 * log(df)]


def _skewnorm_draw(rng: Any, size: Any, a: Array) -> Array:
    return (a * abs(rng.standard_normal(size)) + rng.standard_normal(size)) / sqrt(1 + a * a)


def _log1p_over(c: Array, z: Array) -> Array:
    """log(1 + c z) / c. The series gives the value and the derivative around c = 0."""
    w = c * z
    return where(abs(w) < 1e-5, z * (1 - w * (0.5 - w / 3)), log1p(w) / c)


def _expm1_over(c: Array, z: Array) -> Array:
    w = c * z
    return where(abs(w) < 1e-5, z * (1 + w * (0.5 + w / 6)), expm1(w) / c)


def _genextreme(x: Point, c: Array) -> list[Array]:
    t = _log1p_over(-c, x.z)
    return [where(t == -inf, -inf, log_power(c - 1, t, t == inf) - exp(-t))]


def _genpareto(x: Point, c: Array) -> list[Array]:
    t = _log1p_over(c, x.z)
    return [log_power(-1 - c, t, t == inf)]


def _exponnorm_excess(x: Point, k: Array) -> Array:
    """The logarithm of k times the density, which is also the normal's cdf less this one."""
    return (0.5 / k - x.z) / k + log_ndtr(x.z - 1 / k)


def _invgauss_parts(x: Point, mu: Array) -> tuple[Array, Array]:
    root = exp(-0.5 * x.log)
    return root * (x.z / mu - 1), 2 / mu + log_ndtr(-root * (x.z / mu + 1))


def _invgauss_logcdf(x: Point, mu: Array) -> Array:
    w, mirrored = _invgauss_parts(x, mu)
    return np.logaddexp(log_ndtr(w), mirrored)


def _invgauss_logsf(x: Point, mu: Array) -> Array:
    w, mirrored = _invgauss_parts(x, mu)
    return log_ndtr(-w) + log1mexp(mirrored - log_ndtr(-w))


def _gennorm_power(z: Array, beta: Array) -> Array:
    return where(z == 0, 0.0, abs(z) ** beta)


def _gennorm_sf(z: Array, beta: Array) -> Array:
    half = 0.5 * gammaincc(1 / beta, _gennorm_power(z, beta))
    return where(z > 0, half, 1 - half)


def _gennorm_draw(rng: Any, size: Any, beta: Array) -> Array:
    return rng.uniform(-1, 1, size) * rng.standard_gamma(1 + 1 / beta, size) ** (1 / beta)


def _laplace_logcdf(z: Array) -> Array:
    return where(z < 0, z - LOG_2, log1p(-0.5 * exp(-z)))


def _triang_cdf(z: Array, c: Array) -> Array:
    return where(z < c, z * z / c, (z * (2 - z) - c) / (1 - c))


def _gamma_of(transform: Any) -> dict[str, Any]:
    """The tails of a family for which `a, w = transform(x, *shapes)` makes w gamma with shape a."""
    return {
        "support": POSITIVE,
        "cdf": lambda *args: gammainc(*transform(*args)),
        "sf": lambda *args: gammaincc(*transform(*args)),
    }


def _odds_of_beta(transform: Any) -> dict[str, Any]:
    """Likewise, where `a, b, w = transform(x, *shapes)` makes w / (1 + w) beta."""

    def tail(upper: bool, *args: Any) -> Array:
        a, b, w = transform(*args)
        below, above = w / (1 + w), 1 / (1 + w)
        return beta_area(b, a, above, below) if upper else beta_area(a, b, below, above)

    return {"support": POSITIVE, "cdf": partial(tail, False), "sf": partial(tail, True)}


def _softplus(x: Array) -> Array:
    return np.logaddexp(0.0, x)


CONTINUOUS = {
    "norm": Family(
        lambda x: [_bell(x.z), -LOG_ROOT_2PI],
        cdf=lambda x: ndtr(x.z),
        sf=lambda x: ndtr(-x.z),
        logcdf=lambda x: log_ndtr(x.z),
        logsf=lambda x: log_ndtr(-x.z),
        quantile=_normal_quantile,
        draw=lambda rng, size: rng.standard_normal(size),
    ),
    "halfnorm": Family(
        lambda x: [_bell(x.z), LOG_2 - LOG_ROOT_2PI],
        POSITIVE,
        cdf=lambda x: special.erf(x.z * math.sqrt(0.5)),
        logsf=lambda x: LOG_2 + log_ndtr(-x.z),
        quantile=lambda u: where(
            u.p < 1e-5, u.p * math.sqrt(math.pi / 2), -special.ndtri(0.5 * u.q)
        ),
        draw=lambda rng, size: abs(rng.standard_normal(size)),
    ),
    "truncnorm": Family(
        lambda x, a, b: [_bell(x.z), -LOG_ROOT_2PI, -_log_normal_mass(a, b)],
        lambda a, b: (a, b),
        valid=lambda a, b: a < b,
        logcdf=lambda x, a, b: _truncnorm_tail(a, x.z, a, b),
        logsf=lambda x, a, b: _truncnorm_tail(x.z, b, a, b),
        quantile=_truncnorm_quantile,
    ),
    "foldnorm": Family(
        lambda x, c: [_bell(x.z - c), _softplus(-2 * c * x.z), -LOG_ROOT_2PI],
        POSITIVE,
        valid=lambda c: c >= 0,
        cdf=lambda x, c: ndtr(x.z - c) - ndtr(-x.z - c),
        sf=lambda x, c: ndtr(c - x.z) + ndtr(-x.z - c),
        draw=lambda rng, size, c: abs(rng.normal(c, 1, size)),
    ),
    "lognorm": Family(
        lambda x, s: [_bell(x.log / s), -x.log, -log(s), -LOG_ROOT_2PI],
        POSITIVE,
        open=True,
        logcdf=lambda x, s: log_ndtr(x.log / s),
        logsf=lambda x, s: log_ndtr(-x.log / s),
        quantile=lambda u, s: exp(s * _normal_quantile(u)),
        draw=lambda rng, size, s: rng.lognormal(0, s, size),
    ),
    "skewnorm": Family(
        lambda x, a: [_bell(x.z), log_ndtr(a * x.z), LOG_2 - LOG_ROOT_2PI],
        valid=_finite,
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
            _bell(a + b * np.arcsinh(x.z)),
            -0.5 * log1p(x.z * x.z),
            log(b),
            -LOG_ROOT_2PI,
        ],
        valid=lambda a, b: (b > 0) & (a == a),
        logcdf=lambda x, a, b: log_ndtr(a + b * np.arcsinh(x.z)),
        logsf=lambda x, a, b: log_ndtr(-a - b * np.arcsinh(x.z)),
        quantile=lambda u, a, b: np.sinh((_normal_quantile(u) - a) / b),
    ),
    "t": Family(
        _t,
        cdf=lambda x, df: special.stdtr(np.minimum(df, NEARLY_NORMAL), x.z),
        sf=lambda x, df: special.stdtr(np.minimum(df, NEARLY_NORMAL), -x.z),
        draw=lambda rng, size, df: rng.standard_t(df, size),
    ),
    "cauchy": Family(
        lambda x: [-log1p(x.z * x.z), -LOG_PI],
        cdf=lambda x: np.arctan2(1.0, -x.z) / math.pi,
        sf=lambda x: np.arctan2(1.0, x.z) / math.pi,
        quantile=lambda u: _symmetric(u, lambda p: -1 / np.tan(math.pi * p)),
    ),
    "halfcauchy": Family(
        lambda x: [-log1p(x.z * x.z), LOG_2 - LOG_PI],
        POSITIVE,
        cdf=lambda x: np.arctan(x.z) * (2 / math.pi),
        sf=lambda x: np.arctan2(1.0, x.z) * (2 / math.pi),
        quantile=lambda u: np.sin(0.5 * math.pi * u.p) / np.sin(0.5 * math.pi * u.q),
    ),
    "laplace": Family(
        lambda x: [-abs(x.z), -LOG_2],
        logcdf=lambda x: _laplace_logcdf(x.z),
        logsf=lambda x: _laplace_logcdf(-x.z),
        quantile=lambda u: _symmetric(u, lambda p: log(2 * p)),
    ),
    "logistic": Family(
        lambda x: [-abs(x.z) - 2 * log1p(exp(-abs(x.z)))],
        cdf=lambda x: special.expit(x.z),
        sf=lambda x: special.expit(-x.z),
        logcdf=lambda x: -_softplus(-x.z),
        logsf=lambda x: -_softplus(x.z),
        quantile=lambda u: log(u.p / u.q),
    ),
    "gumbel_r": Family(
        lambda x: [-x.z - exp(-x.z)],
        logcdf=lambda x: -exp(-x.z),
        quantile=lambda u: -log(-u.log_p),
    ),
    "gumbel_l": Family(
        lambda x: [x.z - exp(x.z)], logsf=lambda x: -exp(x.z), quantile=lambda u: log(-u.log_q)
    ),
    "genextreme": Family(
        _genextreme,
        lambda c: (where(c < 0, 1 / c, -inf), where(c > 0, 1 / c, inf)),
        valid=_finite,
        logcdf=lambda x, c: -exp(-_log1p_over(-c, x.z)),
        quantile=lambda u, c: -_expm1_over(c, log(-u.log_p)),
    ),
    "genpareto": Family(
        _genpareto,
        lambda c: (0, where(c < 0, -1 / c, inf)),
        valid=_finite,
        logsf=lambda x, c: -_log1p_over(c, x.z),
        quantile=lambda u, c: _expm1_over(c, -u.log_q),
    ),
    "uniform": Family(
        lambda x: [where(x.z == x.z, 0.0, math.nan)],
        UNIT,
        cdf=lambda x: x.z,
        sf=lambda x: 1 - x.z,
        quantile=lambda u: u.p,
    ),
    "loguniform": Family(
        lambda x, a, b: [-x.log, -log(log(b) - log(a))],
        lambda a, b: (a, b),
        valid=lambda a, b: (a > 0) & (b > a),
        cdf=lambda x, a, b: (x.log - log(a)) / (log(b) - log(a)),
        sf=lambda x, a, b: (log(b) - x.log) / (log(b) - log(a)),
        quantile=lambda u, a, b: exp(u.q * log(a) + u.p * log(b)),
    ),
    "triang": Family(
        lambda x, c: [log(where((x.z < c) | (c == 1), x.z / c, (1 - x.z) / (1 - c))), LOG_2],
        UNIT,
        valid=lambda c: (c >= 0) & (c <= 1),
        cdf=lambda x, c: _triang_cdf(x.z, c),
        sf=lambda x, c: _triang_cdf(1 - x.z, 1 - c),
        quantile=lambda u, c: where(u.p < c, sqrt(c * u.p), 1 - sqrt((1 - c) * u.q)),
    ),
    "powerlaw": Family(
        lambda x, a: [where(x.is_zero & (a < 1), -inf, x.log_power(a - 1)), log(a)],
        UNIT,
        logcdf=lambda x, a: a * x.log,
        quantile=lambda u, a: exp(u.log_p / a),
    ),
    "beta": Family(
        lambda x, a, b: [
            x.log_power(a - 1),
            log_power(b - 1, log1p(-x.z), x.z == 1),
            -betaln(a, b),
        ],
        UNIT,
        cdf=lambda x, a, b: beta_area(a, b, x.z, 1 - x.z),
        sf=lambda x, a, b: beta_area(b, a, 1 - x.z, x.z),
        draw=lambda rng, size, a, b: rng.beta(a, b, size),
    ),
    "betaprime": Family(
        lambda x, a, b: [x.log_power(a - 1), -(a + b) * log1p(x.z), -betaln(a, b)],
        open=True,
        draw=lambda rng, size, a, b: rng.f(2 * a, 2 * b, size) * (a / b),
        **_odds_of_beta(lambda x, a, b: (a, b, x.z)),
    ),
    "f": Family(
        lambda x, m, n: [
            x.log_power(0.5 * m - 1),
            -0.5 * (m + n) * log1p(x.z * (m / n)),
            0.5 * m * log(m / n) - betaln(0.5 * m, 0.5 * n),
        ],
        draw=lambda rng, size, m, n: rng.f(m, n, size),
        **_odds_of_beta(lambda x, m, n: (0.5 * m, 0.5 * n, x.z * (m / n))),
    ),
    "expon": Family(lambda x: [-x.z], POSITIVE, logsf=lambda x: -x.z, quantile=lambda u: -u.log_q),
    "truncexpon": Family(
        lambda x, b: [-x.z, -log(-expm1(-b))],
        lambda b: (0, b),
        cdf=lambda x, b: expm1(-x.z) / expm1(-b),
        sf=lambda x, b: exp(-x.z) * expm1(x.z - b) / expm1(-b),
        quantile=lambda u, b: -where(u.p < 0.5, log1p(u.p * expm1(-b)), log(u.q + u.p * exp(-b))),
    ),
    "gamma": Family(
        lambda x, a: [x.log_power(a - 1), -x.z, -gammaln(a)],
        draw=lambda rng, size, a: rng.standard_gamma(a, size),
        **_gamma_of(lambda x, a: (a, x.z)),
    ),
    "invgamma": Family(
        lambda x, a: [-(a + 1) * x.log, -1 / x.z, -gammaln(a)],
        POSITIVE,
        open=True,
        cdf=lambda x, a: gammaincc(a, 1 / x.z),
        sf=lambda x, a: gammainc(a, 1 / x.z),
        draw=lambda rng, size, a: 1 / rng.standard_gamma(a, size),
    ),
    "chi2": Family(
        lambda x, df: [x.log_power(0.5 * df - 1), -0.5 * x.z, -gammaln(df / 2) - df / 2 * LOG_2],
        draw=lambda rng, size, df: rng.chisquare(df, size),
        **_gamma_of(lambda x, df: (0.5 * df, 0.5 * x.z)),
    ),
    "chi": Family(
        lambda x, df: [x.log_power(df - 1), _bell(x.z), (1 - df / 2) * LOG_2 - gammaln(df / 2)],
        draw=lambda rng, size, df: sqrt(rng.chisquare(df, size)),
        **_gamma_of(lambda x, df: (0.5 * df, -_bell(x.z))),
    ),
    "maxwell": Family(
        lambda x: [2 * x.log, _bell(x.z), LOG_2 - LOG_ROOT_2PI],
        draw=lambda rng, size: sqrt(rng.chisquare(3, size)),
        **_gamma_of(lambda x: (1.5, -_bell(x.z))),
    ),
    "nakagami": Family(
        lambda x, nu: [x.log_power(2 * nu - 1), -nu * x.z * x.z, nu * log(nu) - gammaln(nu), LOG_2],
        draw=lambda rng, size, nu: sqrt(rng.standard_gamma(nu, size) / nu),
        **_gamma_of(lambda x, nu: (nu, nu * x.z * x.z)),
    ),
    "rayleigh": Family(
        lambda x: [x.log, _bell(x.z)],
        POSITIVE,
        logsf=lambda x: _bell(x.z),
        quantile=lambda u: sqrt(-2 * u.log_q),
    ),
    "rice": Family(
        lambda x, b: [x.log, _bell(x.z - b), log(special.i0e(x.z * b))],
        POSITIVE,
        valid=lambda b: b >= 0,
        draw=lambda rng, size, b: np.hypot(rng.normal(b, 1, size), rng.standard_normal(size)),
    ),
    "invgauss": Family(
        lambda x, mu: [_bell(x.z / mu - 1) / x.z, -1.5 * x.log, -LOG_ROOT_2PI],
        POSITIVE,
        open=True,
        logcdf=_invgauss_logcdf,
        logsf=_invgauss_logsf,
        draw=lambda rng, size, mu: rng.wald(mu, 1, size),
    ),
    "weibull_min": Family(
        lambda x, c: [x.log_power(c - 1), -exp(c * x.log), log(c)],
        POSITIVE,
        logsf=lambda x, c: -exp(c * x.log),
        quantile=lambda u, c: (-u.log_q) ** (1 / c),
    ),
    "invweibull": Family(
        lambda x, c: [-(c + 1) * x.log, -exp(-c * x.log), log(c)],
        POSITIVE,
        open=True,
        logcdf=lambda x, c: -exp(-c * x.log),
        quantile=lambda u, c: (-u.log_p) ** (-1 / c),
    ),
    "gompertz": Family(
        lambda x, c: [x.z - c * expm1(x.z), log(c)],
        POSITIVE,
        logsf=lambda x, c: -c * expm1(x.z),
        quantile=lambda u, c: log1p(-u.log_q / c),
    ),
    "pareto": Family(
        lambda x, b: [-(b + 1) * x.log, log(b)],
        (1, inf),
        logsf=lambda x, b: -b * x.log,
        quantile=lambda u, b: exp(-u.log_q / b),
    ),
    "lomax": Family(
        lambda x, c: [-(c + 1) * log1p(x.z), log(c)],
        POSITIVE,
        logsf=lambda x, c: -c * log1p(x.z),
        quantile=lambda u, c: expm1(-u.log_q / c),
    ),
    "fisk": Family(
        lambda x, c: [x.log_power(c - 1), -2 * _softplus(c * x.log), log(c)],
        POSITIVE,
        logcdf=lambda x, c: -_softplus(-c * x.log),
        logsf=lambda x, c: -_softplus(c * x.log),
        quantile=lambda u, c: exp((u.log_p - u.log_q) / c),
    ),
    "burr12": Family(
        lambda x, c, d: [x.log_power(c - 1), -(d + 1) * _softplus(c * x.log), log(c * d)],
        POSITIVE,
        logsf=lambda x, c, d: -d * _softplus(c * x.log),
        quantile=lambda u, c, d: expm1(-u.log_q / d) ** (1 / c),
    ),
    # SciPy's density repeats along the whole line.
    "vonmises": Family(
        lambda x, kappa: [
            -2 * kappa * np.square(np.sin(0.5 * x.z)),
            -log(2 * math.pi * special.i0e(kappa)),
        ],
        valid=lambda kappa: kappa >= 0,
    ),
}
CONTINUOUS["reciprocal"] = CONTINUOUS["loguniform"]
CONTINUOUS["erlang"] = CONTINUOUS["gamma"]
