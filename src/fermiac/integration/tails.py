"""The far tails of the distributions that a NumPy generator draws from."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

RAREST = 1e-15
_LOG = -math.log(RAREST)
_NORMAL = 8.0  # the quantile of that chance
_normal_quantile = np.vectorize(statistics.NormalDist().inv_cdf, [float])


class Law(NamedTuple):
    tail: Callable[[Any, bool], Any]
    """The value beyond which lies that chance, on the high side or not."""
    exact: Callable[[Any], Any]
    """Given `scipy.stats`, its law. That takes longer to import than most runs last."""
    is_rough: bool = False
    """If so, `tail` ignores the chance, and is at least as far out as the `RAREST`."""


def _rough(low: Any, high: Any, exact: Callable[[Any], Any]) -> Law:
    return Law(lambda _, is_high: high if is_high else low, exact, is_rough=True)


def _counts(mean: Any, spread: Any, most: Any, exact: Callable[[Any], Any]) -> Law:
    high = np.minimum(np.ceil(mean + 2 * _LOG * spread + 12), most)
    return _rough(np.maximum(np.floor(mean - _NORMAL * spread), 0), high, exact)


def _symmetric(name: str, high: Callable[[Any], Any]) -> Callable[..., Law]:
    return lambda loc=0.0, scale=1.0: Law(
        lambda q, is_high: loc + scale * high(q) * (1 if is_high else -1),
        lambda s: getattr(s, name)(loc, scale),
    )


def _from_exponential(value: Callable[[Any], Any], exact: Callable[[Any], Any]) -> Law:
    """Of an increasing function of a standard exponential draw."""
    return Law(lambda q, is_high: value(-np.log(q) if is_high else -np.log1p(-q)), exact)


def _uniform(low: Any = 0.0, high: Any = 1.0) -> Law:
    width = high - low
    return _from_exponential(lambda e: low - width * np.expm1(-e), lambda s: s.uniform(low, width))


def _exponential(scale: Any = 1.0) -> Law:
    return _from_exponential(lambda e: scale * e, lambda s: s.expon(0, scale))


def _integers(low: Any, high: Any = None, endpoint: bool = False) -> Law:
    low, high = (0, low) if high is None else (low, high)
    return _rough(low, high - 1 + endpoint, lambda s: s.randint(low, high + endpoint))


def choice_law(count: int, p: Any) -> Law:
    """Of positions. Unequal ones are ranked by their chance, so that the rarest is the lowest."""
    if p is None:
        return _integers(count)
    chances = np.sort(np.extract(np.asarray(p) > 0, p))
    ranks = np.arange(count - len(chances), count)
    return _rough(
        ranks[0], ranks[-1], lambda s: s.rv_discrete(values=(ranks, chances / chances.sum()))
    )


def _gamma(shape: Any, scale: Any = 1.0) -> Law:
    high = shape + _NORMAL * np.sqrt(shape) + _LOG
    return _rough(1e-300 * scale, high * scale, lambda s: s.gamma(shape, scale=scale))


_normal = _symmetric("norm", lambda q: -_normal_quantile(q))

# Each takes the arguments of NumPy's method that come before `size`.
LAWS: dict[str, Callable[..., Law]] = {
    "random": lambda: _uniform(),
    "uniform": _uniform,
    "standard_normal": lambda: _normal(),
    "normal": _normal,
    "laplace": _symmetric("laplace", lambda q: -np.log(2 * q)),
    "logistic": _symmetric("logistic", lambda q: np.log(1 / q - 1)),
    "standard_cauchy": lambda: _symmetric("cauchy", lambda q: 1 / np.tan(math.pi * q))(),
    "standard_exponential": lambda: _exponential(),
    "exponential": _exponential,
    "lognormal": lambda mean=0.0, sigma=1.0: Law(
        lambda *tail: np.exp(_normal(mean, sigma).tail(*tail)),
        lambda s: s.lognorm(sigma, scale=np.exp(mean)),
    ),
    "gumbel": lambda loc=0.0, scale=1.0: _from_exponential(
        lambda e: loc - scale * np.log(-np.log(-np.expm1(-e))),
        lambda s: s.gumbel_r(loc, scale),
    ),
    "rayleigh": lambda scale=1.0: _from_exponential(
        lambda e: scale * np.sqrt(2 * e), lambda s: s.rayleigh(0, scale)
    ),
    "weibull": lambda a: _from_exponential(lambda e: e ** (1 / a), lambda s: s.weibull_min(a)),
    "pareto": lambda a: _from_exponential(lambda e: np.expm1(e / a), lambda s: s.lomax(a)),
    "power": lambda a: _rough(1e-300, 1 - RAREST, lambda s: s.powerlaw(a)),
    "beta": lambda a, b: _rough(1e-300, 1 - RAREST, lambda s: s.beta(a, b)),
    "standard_t": lambda df: _rough(-(far := 9 * RAREST ** (-1 / df)), far, lambda s: s.t(df)),
    "standard_gamma": lambda shape: _gamma(shape),
    "gamma": _gamma,
    "chisquare": lambda df: _gamma(df / 2, 2.0),
    "triangular": lambda left, mode, right: _rough(
        left, right, lambda s: s.triang((mode - left) / (right - left), left, right - left)
    ),
    "integers": _integers,
    "poisson": lambda lam=1.0: _counts(lam, np.sqrt(lam), np.inf, lambda s: s.poisson(lam)),
    "binomial": lambda n, p: _counts(n * p, np.sqrt(n * p * (1 - p)), n, lambda s: s.binom(n, p)),
    "negative_binomial": lambda n, p: _counts(
        n * (1 - p) / p, np.sqrt(np.maximum(n, 1) * (1 - p)) / p, np.inf, lambda s: s.nbinom(n, p)
    ),
    "hypergeometric": lambda ngood, nbad, nsample: _rough(
        np.maximum(nsample - nbad, 0),
        np.minimum(nsample, ngood),
        lambda s: s.hypergeom(ngood + nbad, ngood, nsample),
    ),
    "geometric": lambda p: _rough(1, np.ceil(_LOG / p), lambda s: s.geom(p)),
}
