"""The families of positive values: the gamma and its kin, lifetimes and power laws."""

from functools import partial
from typing import Any

import numpy as np
from numpy import exp, expm1, log, log1p, sqrt, where
from scipy import special
from scipy.special import betaln, gammainc, gammaincc, gammaln, log_ndtr

from fermiac.tracing.scipy.special_rare import gamma_inverse
from fermiac.tracing.scipy.stats.family import Family, Level, Point, beta_area, inf, log1mexp
from fermiac.tracing.scipy.stats.formulas import LOG_2, LOG_ROOT_2PI, POSITIVE, bell, softplus
from fermiac.tracing.tracer import Array


def _invgauss_parts(x: Point, mu: Array) -> tuple[Array, Array]:
    root = exp(-0.5 * x.log)
    return root * (x.z / mu - 1), 2 / mu + log_ndtr(-root * (x.z / mu + 1))


def _invgauss_logcdf(x: Point, mu: Array) -> Array:
    w, mirrored = _invgauss_parts(x, mu)
    return np.logaddexp(log_ndtr(w), mirrored)


def _invgauss_logsf(x: Point, mu: Array) -> Array:
    w, mirrored = _invgauss_parts(x, mu)
    return log_ndtr(-w) + log1mexp(mirrored - log_ndtr(-w))


def _gengamma_tail(x: Point, a: Array, c: Array, upper: bool) -> Array:
    w = exp(c * x.log)
    return where((c > 0) == upper, gammaincc(a, w), gammainc(a, w))


def _gamma_quantile(a: Array, below: Array, above: Array) -> Array:
    tail = where(above < below, above, below)
    return gamma_inverse(where(a > 0, a, np.nan), np.maximum(tail, 0.0), above < below)


def _gamma_of(transform: Any, inverse: Any) -> dict[str, Any]:
    """The tails of a family for which `a, w = transform(x, *shapes)` makes w gamma with shape a.

    `inverse(w, *shapes)` is x again, given the function from a to the quantile of w.
    """

    def quantile(u: Level, *shapes: Array) -> Array:
        return inverse(lambda a: _gamma_quantile(a, u.p, u.q), *shapes)

    return {
        "quantile": quantile,
        "by_search": True,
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


ON_HALF_LINE = {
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
        **_gamma_of(lambda x, a: (a, x.z), lambda w, a: w(a)),
    ),
    "invgamma": Family(
        lambda x, a: [-(a + 1) * x.log, -1 / x.z, -gammaln(a)],
        POSITIVE,
        open=True,
        cdf=lambda x, a: gammaincc(a, 1 / x.z),
        sf=lambda x, a: gammainc(a, 1 / x.z),
        quantile=lambda u, a: 1 / _gamma_quantile(a, u.q, u.p),
        by_search=True,
        draw=lambda rng, size, a: 1 / rng.standard_gamma(a, size),
    ),
    "gengamma": Family(
        lambda x, a, c: [
            where(x.is_zero & (c < 0), -inf, x.log_power(c * a - 1) - exp(c * x.log)),
            log(abs(c)) - gammaln(a),
        ],
        POSITIVE,
        valid=lambda a, c: (a > 0) & (c != 0),
        cdf=partial(_gengamma_tail, upper=False),
        sf=partial(_gengamma_tail, upper=True),
        draw=lambda rng, size, a, c: rng.standard_gamma(a, size) ** (1 / c),
    ),
    "chi2": Family(
        lambda x, df: [x.log_power(0.5 * df - 1), -0.5 * x.z, -gammaln(df / 2) - df / 2 * LOG_2],
        draw=lambda rng, size, df: rng.chisquare(df, size),
        **_gamma_of(lambda x, df: (0.5 * df, 0.5 * x.z), lambda w, df: 2 * w(0.5 * df)),
    ),
    "chi": Family(
        lambda x, df: [x.log_power(df - 1), bell(x.z), (1 - df / 2) * LOG_2 - gammaln(df / 2)],
        draw=lambda rng, size, df: sqrt(rng.chisquare(df, size)),
        **_gamma_of(lambda x, df: (0.5 * df, -bell(x.z)), lambda w, df: sqrt(2 * w(0.5 * df))),
    ),
    "maxwell": Family(
        lambda x: [2 * x.log, bell(x.z), LOG_2 - LOG_ROOT_2PI],
        draw=lambda rng, size: sqrt(rng.chisquare(3, size)),
        **_gamma_of(lambda x: (1.5, -bell(x.z)), lambda w: sqrt(2 * w(1.5))),
    ),
    "nakagami": Family(
        lambda x, nu: [x.log_power(2 * nu - 1), -nu * x.z * x.z, nu * log(nu) - gammaln(nu), LOG_2],
        draw=lambda rng, size, nu: sqrt(rng.standard_gamma(nu, size) / nu),
        **_gamma_of(lambda x, nu: (nu, nu * x.z * x.z), lambda w, nu: sqrt(w(nu) / nu)),
    ),
    "rayleigh": Family(
        lambda x: [x.log, bell(x.z)],
        POSITIVE,
        open=True,
        logsf=lambda x: bell(x.z),
        quantile=lambda u: sqrt(-2 * u.log_q),
    ),
    "rice": Family(
        lambda x, b: [x.log, bell(x.z - b), log(special.i0e(x.z * b))],
        POSITIVE,
        valid=lambda b: b >= 0,
        draw=lambda rng, size, b: np.hypot(rng.normal(b, 1, size), rng.standard_normal(size)),
    ),
    "invgauss": Family(
        lambda x, mu: [bell(x.z / mu - 1) / x.z, -1.5 * x.log, -LOG_ROOT_2PI],
        POSITIVE,
        open=True,
        logcdf=_invgauss_logcdf,
        logsf=_invgauss_logsf,
        draw=lambda rng, size, mu: rng.wald(mu, 1, size),
    ),
    "wald": Family(
        lambda x: [bell(x.z - 1) / x.z, -1.5 * x.log, -LOG_ROOT_2PI],
        POSITIVE,
        open=True,
        logcdf=lambda x: _invgauss_logcdf(x, 1.0),
        logsf=lambda x: _invgauss_logsf(x, 1.0),
        draw=lambda rng, size: rng.wald(1, 1, size),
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
        lambda x, c: [
            where(x.is_infinite, -inf, x.log_power(c - 1)),
            -2 * softplus(c * x.log),
            log(c),
        ],
        POSITIVE,
        logcdf=lambda x, c: -softplus(-c * x.log),
        logsf=lambda x, c: -softplus(c * x.log),
        quantile=lambda u, c: exp((u.log_p - u.log_q) / c),
    ),
    "burr12": Family(
        lambda x, c, d: [x.log_power(c - 1), -(d + 1) * softplus(c * x.log), log(c * d)],
        POSITIVE,
        logsf=lambda x, c, d: -d * softplus(c * x.log),
        quantile=lambda u, c, d: expm1(-u.log_q / d) ** (1 / c),
    ),
}
