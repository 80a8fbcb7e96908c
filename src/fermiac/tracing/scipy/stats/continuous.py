"""The continuous families, under SciPy's names and in its standard forms."""

import math

import numpy as np
from numpy import exp, expm1, log, log1p, sqrt, where
from scipy import special
from scipy.special import betaln, gammainc, gammaincc, gammaln

from fermiac.tracing.scipy.stats.family import (
    NEARLY_NORMAL,
    Family,
    Level,
    Point,
    beta_area,
    inf,
    log_power,
)
from fermiac.tracing.scipy.stats.formulas import (
    LOG_2,
    LOG_PI,
    LOG_ROOT_2PI,
    POSITIVE,
    UNIT,
    is_finite,
    softplus,
    symmetric,
)
from fermiac.tracing.scipy.stats.normal import NORMAL
from fermiac.tracing.scipy.stats.positive import ON_HALF_LINE
from fermiac.tracing.tracer import Array


def _t(x: Point, df: Array) -> list[Array]:
    df = np.minimum(df, NEARLY_NORMAL)
    return [-0.5 * (df + 1) * log1p(x.z * x.z / df), -betaln(0.5 * df, 0.5), -0.5 * log(df)]


def _log1p_over(c: Array, z: Array) -> Array:
    """log(1 + c z) / c. The series gives the value and the derivative around c = 0."""
    w = c * z
    return where(abs(w) < 1e-5, z * (1 - w * (0.5 - w / 3)), log1p(w) / c)


def _expm1_over(c: Array, z: Array) -> Array:
    w = c * z
    return where(abs(w) < 1e-5, z * (1 + w * (0.5 + w / 6)), expm1(w) / c)


def _genextreme(x: Point, c: Array) -> list[Array]:
    t = _log1p_over(-c, x.z)
    at_an_end = (abs(t) == inf) | x.is_infinite
    return [where(at_an_end, where(c == 1, where(t > 0, 0.0, -inf), -inf), (c - 1) * t - exp(-t))]


def _genpareto(x: Point, c: Array) -> list[Array]:
    t = _log1p_over(c, x.z)
    return [where(x.is_infinite, -inf, log_power(-1 - c, t, t == inf))]


def _laplace_logcdf(z: Array) -> Array:
    return where(z < 0, z - LOG_2, log1p(-0.5 * exp(-z)))


def _skewed_laplace_logcdf(z: Array, kappa: Array) -> Array:
    left = z / kappa - log1p(kappa**-2)
    return where(z < 0, left, log1p(-exp(-kappa * z) / (1 + kappa**2)))


def _skewed_laplace_quantile(u: Level, kappa: Array) -> Array:
    left = kappa * (u.log_p + log1p(kappa**-2))
    return where(left < 0, left, -(u.log_q + log1p(kappa**2)) / kappa)


def _triang_cdf(z: Array, c: Array) -> Array:
    return where(z < c, z * z / c, (z * (2 - z) - c) / (1 - c))


CONTINUOUS = {
    **NORMAL,
    **ON_HALF_LINE,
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
        quantile=lambda u: symmetric(u, lambda p: -1 / np.tan(math.pi * p)),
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
        quantile=lambda u: symmetric(u, lambda p: log(2 * p)),
    ),
    "logistic": Family(
        lambda x: [-abs(x.z) - 2 * log1p(exp(-abs(x.z)))],
        cdf=lambda x: special.expit(x.z),
        sf=lambda x: special.expit(-x.z),
        logcdf=lambda x: -softplus(-x.z),
        logsf=lambda x: -softplus(x.z),
        quantile=lambda u: log(u.p / u.q),
    ),
    "hypsecant": Family(
        lambda x: [-abs(x.z) - log1p(exp(-2 * abs(x.z))), LOG_2 - LOG_PI],
        cdf=lambda x: np.arctan(exp(x.z)) * (2 / math.pi),
        sf=lambda x: np.arctan(exp(-x.z)) * (2 / math.pi),
        quantile=lambda u: symmetric(u, lambda p: log(np.tan(0.5 * math.pi * p))),
    ),
    "laplace_asymmetric": Family(
        lambda x, kappa: [x.z * where(x.z < 0, 1 / kappa, -kappa), -log(kappa + 1 / kappa)],
        logcdf=lambda x, kappa: _skewed_laplace_logcdf(x.z, kappa),
        logsf=lambda x, kappa: _skewed_laplace_logcdf(-x.z, 1 / kappa),
        quantile=_skewed_laplace_quantile,
    ),
    "loggamma": Family(
        lambda x, c: [c * x.z - exp(x.z), -gammaln(c)],
        cdf=lambda x, c: gammainc(c, exp(x.z)),
        sf=lambda x, c: gammaincc(c, exp(x.z)),
    ),
    "moyal": Family(
        lambda x: [-0.5 * (x.z + exp(-x.z)), -LOG_ROOT_2PI],
        cdf=lambda x: special.erfc(exp(-0.5 * (x.z + LOG_2))),
        sf=lambda x: special.erf(exp(-0.5 * (x.z + LOG_2))),
        draw=lambda rng, size: -2 * log(abs(rng.standard_normal(size))),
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
        valid=is_finite,
        logcdf=lambda x, c: -exp(-_log1p_over(-c, x.z)),
        quantile=lambda u, c: -_expm1_over(c, log(-u.log_p)),
    ),
    "genpareto": Family(
        _genpareto,
        lambda c: (0, where(c < 0, -1 / c, inf)),
        valid=is_finite,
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
