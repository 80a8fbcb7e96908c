"""The discrete families, under SciPy's names."""

import math

import numpy as np
from numpy import floor, log, log1p, sqrt, where
from scipy.special import betaln, gammainc, gammaincc, gammaln, ive, zeta

from fermiac.tracing.scipy.stats.family import Family, beta_area, inf, log_of
from fermiac.tracing.tracer import Array, traced


def _times(count: Array, log_base: Array) -> Array:
    """`count * log_base`, and 0 for a count of 0."""
    return count * where(count == 0, 0.0, log_base)


def _log_choose(n: Array, k: Array) -> Array:
    return -log1p(n) - betaln(n - k + 1, k + 1)


def _is_count(n: Array) -> Array:
    return (n >= 0) & (floor(n) == n)


def _is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def _bernoulli(k: Array, p: Array) -> list[Array]:
    """Two logarithms of a shared p, or else one for each observation."""
    value = where(k == 1, log(p), log1p(-p)) if p.size < k.size else log(where(k == 1, p, 1 - p))
    return [where(k == k, value, math.nan)]


DISCRETE = {
    "bernoulli": Family(
        _bernoulli,
        (0, 1),
        valid=_is_probability,
        cdf=lambda k, p: k + (1 - p),
        sf=lambda k, p: k + p,
        quantile=lambda u, p: where(u.q < p, 1.0, 0.0),
        discrete=True,
    ),
    "binom": Family(
        lambda k, n, p: [_log_choose(n, k), _times(k, log(p)), _times(n - k, log1p(-p))],
        lambda n, p: (0, n),
        valid=lambda n, p: _is_count(n) & _is_probability(p),
        cdf=lambda k, n, p: beta_area(n - k, k + 1, 1 - p, p),
        sf=lambda k, n, p: beta_area(k + 1, n - k, p, 1 - p),
        draw=lambda rng, size, n, p: rng.binomial(n, p, size),
        discrete=True,
    ),
    "poisson": Family(
        lambda k, mu: [_times(k, log_of(mu)), -mu, -gammaln(k + 1)],
        (0, inf),
        valid=lambda mu: mu >= 0,
        cdf=lambda k, mu: gammaincc(k + 1, mu),
        sf=lambda k, mu: gammainc(k + 1, mu),
        draw=lambda rng, size, mu: rng.poisson(mu, size),
        discrete=True,
    ),
    "nbinom": Family(
        lambda k, n, p: [
            gammaln(n + k),
            -gammaln(n),
            -gammaln(k + 1),
            n * log(p),
            _times(k, log1p(-p)),
        ],
        (0, inf),
        valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
        cdf=lambda k, n, p: beta_area(n, k + 1, p, 1 - p),
        sf=lambda k, n, p: beta_area(k + 1, n, 1 - p, p),
        draw=lambda rng, size, n, p: rng.negative_binomial(n, p, size),
        discrete=True,
    ),
    "geom": Family(
        lambda k, p: [_times(k - 1, log1p(-p)), log(p)],
        (1, inf),
        valid=lambda p: (p > 0) & (p <= 1),
        logsf=lambda k, p: k * log1p(-p),
        quantile=lambda u, p: np.maximum(np.ceil(u.log_q / log1p(-p)), 1.0),
        discrete=True,
    ),
    "betabinom": Family(
        lambda k, n, a, b: [_log_choose(n, k), betaln(k + a, n - k + b), -betaln(a, b)],
        lambda n, a, b: (0, n),
        valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
        draw=lambda rng, size, n, a, b: rng.binomial(n, rng.beta(a, b, size)),
        discrete=True,
    ),
    "hypergeom": Family(
        lambda k, total, good, drawn: [
            _log_choose(good, k),
            _log_choose(total - good, drawn - k),
            -_log_choose(total, drawn),
        ],
        lambda total, good, drawn: (np.maximum(drawn - total + good, 0), np.minimum(good, drawn)),
        valid=lambda total, good, drawn: (
            (total > 0)
            & _is_count(good)
            & _is_count(drawn)
            & _is_count(total - good)
            & (drawn <= total)
        ),
        discrete=True,
    ),
    "skellam": Family(
        lambda k, a, b: [
            0.5 * k * log(a / b),
            -((sqrt(a) - sqrt(b)) ** 2),
            log(ive(abs(k), 2 * sqrt(a * b))),
        ],
        draw=lambda rng, size, a, b: rng.poisson(a, size) - rng.poisson(b, size),
        discrete=True,
    ),
    "zipf": Family(
        lambda k, a: [-a * log(k), -log(traced(zeta, a))],
        (1, inf),
        valid=lambda a: a > 1,
        discrete=True,
        draw=lambda rng, size, a: rng.zipf(a, size),
    ),
    "logser": Family(
        lambda k, p: [k * log(p), -log(k), -log(-log1p(-p))],
        (1, inf),
        valid=lambda p: (p > 0) & (p < 1),
        discrete=True,
    ),
    "randint": Family(
        lambda k, low, high: [-log(high - low), where(k == k, 0.0, math.nan)],
        lambda low, high: (low, high - 1),
        valid=lambda low, high: (floor(low) == low) & _is_count(high - low - 1),
        cdf=lambda k, low, high: (k - low + 1) / (high - low),
        sf=lambda k, low, high: (high - 1 - k) / (high - low),
        quantile=lambda u, low, high: np.maximum(np.ceil(u.p * (high - low)), 1) + (low - 1),
        draw=lambda rng, size, low, high: rng.integers(low, high, size),
        discrete=True,
    ),
}
