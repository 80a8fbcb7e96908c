"""A NumPy generator that puts chosen draws far out in their tails, or in a narrow window."""

from __future__ import annotations

import functools
import inspect
import math
import statistics
import sys
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

Site = tuple[CodeType, int]
"""The instruction of the user's code that asks for a draw."""

RAREST = 1e-15
_LOG = -math.log(RAREST)
_NORMAL = 8.0  # the quantile of that chance
_MOST_NUMBERS = 10**8  # in one draw, whose size may itself be a forced draw
_MOST_THRESHOLDS = 16


class Law(NamedTuple):
    tail: Callable[[float, bool], Any]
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


def _symmetric(name: str, high: Callable[[float], float]) -> Callable[..., Law]:
    return lambda loc=0.0, scale=1.0: Law(
        lambda q, is_high: loc + scale * high(q) * (1 if is_high else -1),
        lambda s: getattr(s, name)(loc, scale),
    )


def _from_exponential(value: Callable[[float], Any], exact: Callable[[Any], Any]) -> Law:
    """Of an increasing function of a standard exponential draw."""
    return Law(lambda q, is_high: value(-math.log(q) if is_high else -math.log1p(-q)), exact)


def _uniform(low: Any = 0.0, high: Any = 1.0) -> Law:
    width = high - low
    return _from_exponential(
        lambda e: low - width * math.expm1(-e), lambda s: s.uniform(low, width)
    )


def _exponential(scale: Any = 1.0) -> Law:
    return _from_exponential(lambda e: scale * e, lambda s: s.expon(0, scale))


def _integers(low: Any, high: Any = None, endpoint: bool = False) -> Law:
    low, high = (0, low) if high is None else (low, high)
    return _rough(low, high - 1 + endpoint, lambda s: s.randint(low, high + endpoint))


def _choice(count: int, p: Any) -> Law:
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


_normal = _symmetric("norm", lambda q: -statistics.NormalDist().inv_cdf(q))

# Each takes the arguments of NumPy's method that come before `size`.
_LAWS: dict[str, Callable[..., Law]] = {
    "random": lambda: _uniform(),
    "uniform": _uniform,
    "standard_normal": lambda: _normal(),
    "normal": _normal,
    "laplace": _symmetric("laplace", lambda q: -math.log(2 * q)),
    "logistic": _symmetric("logistic", lambda q: math.log(1 / q - 1)),
    "standard_cauchy": lambda: _symmetric("cauchy", lambda q: 1 / math.tan(math.pi * q))(),
    "standard_exponential": lambda: _exponential(),
    "exponential": _exponential,
    "lognormal": lambda mean=0.0, sigma=1.0: Law(
        lambda *tail: np.exp(_normal(mean, sigma).tail(*tail)),
        lambda s: s.lognorm(sigma, scale=np.exp(mean)),
    ),
    "gumbel": lambda loc=0.0, scale=1.0: _from_exponential(
        lambda e: loc - scale * math.log(-math.log(-math.expm1(-e))),
        lambda s: s.gumbel_r(loc, scale),
    ),
    "rayleigh": lambda scale=1.0: _from_exponential(
        lambda e: scale * math.sqrt(2 * e), lambda s: s.rayleigh(0, scale)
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
    "geometric": lambda p: _rough(1, np.ceil(_LOG / p), lambda s: s.geom(p)),
}


class Forcing(NamedTuple):
    """For the numbers `first` to `last` of all that one site draws in a trial."""

    where: str | tuple[float, float]
    """The "low" or the "high" tail, or a window between two values, which are equal for a count."""
    level: float | None = None
    """The chance of a tail. None is the `RAREST` or beyond, with no chance worked out."""
    first: int = 0
    last: float = math.inf


class ForcedGenerator(np.random.Generator):
    """Other draws are those of the seed. A site's `Forcing` is that of None if it has no own."""

    class TooLong(BaseException):
        """It was called over `most` times. No handler of the trial's may catch that."""

    def __init__(self, seed: int, forcings: Mapping[Any, Forcing | None], most: float) -> None:
        super().__init__(bits := np.random.SFC64(seed))
        self._numpy, self._forcings = np.random.Generator(bits), forcings
        self.calls, self._most = 0, most
        self.counts: dict[Site, int] = {}
        """How many numbers each site has drawn."""
        self.thresholds: dict[Site, set[Any]] = {}
        """What its draws were compared with, if none is forced."""
        self.chance = 1.0
        """That of all the forced draws being at least as far out, or in their windows."""

    def _draw(self, name: str, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(2)
        while caller.f_back and caller.f_globals.get("__name__", "").startswith("scipy."):
            caller = caller.f_back
        site, self.calls = (caller.f_code, caller.f_lasti), self.calls + 1
        if self.calls > self._most:
            raise self.TooLong
        if (size := kwargs.get("size")) is not None and np.prod(size, dtype=float) > _MOST_NUMBERS:
            raise MemoryError
        drawn = getattr(self._numpy, name)(*args, **kwargs)
        start = self.counts.get(site, 0)
        self.counts[site] = end = start + getattr(drawn, "size", 1)
        if not self._forcings and name != "choice" and type(drawn) in _COMPARED:
            drawn = _COMPARED[type(drawn)](drawn)
            drawn.thresholds = self.thresholds.setdefault(site, set())
        forcing = self._forcings.get(site, self._forcings.get(None))
        if forcing is None or not (forcing.first < end and start < forcing.last):
            return drawn
        chosen = slice(max(forcing.first - start, 0), int(min(forcing.last, end)) - start)
        values = drawn if isinstance(drawn, np.ndarray) else np.array(drawn)
        values.flat[chosen] = self._forced(name, args, kwargs, forcing, values.shape, chosen)
        return drawn if values is drawn else type(drawn)(values)

    def _forced(
        self, name: str, args: Any, kwargs: Any, forcing: Forcing, shape: Any, chosen: slice
    ) -> Any:
        if name == "choice":
            given = dict(zip(("a", "size", "replace", "p"), args, strict=False)) | kwargs
            a, p = given["a"], given.get("p")
            ranks, chances = _values(_choice(len(a) if np.ndim(a) else a, p), forcing)
            positions = ranks if p is None else np.argsort(p)[int(ranks)]
            values = np.asarray(a)[int(positions)] if np.ndim(a) else positions
        else:
            names = _parameters(name)
            given = dict(zip(names[:2] if name == "integers" else names, args, strict=False))
            given |= {k: kwargs[k] for k in names if k in kwargs}
            given = {
                k: np.asarray(x) if isinstance(x, list | tuple) else x for k, x in given.items()
            }
            values, chances = _values(_LAWS[name](**given), forcing)
        if forcing.level is not None:
            self.chance *= float(np.broadcast_to(chances, shape).flat[chosen].prod())
        return np.broadcast_to(values, shape).flat[chosen] if np.ndim(values) else values


@functools.cache
def _parameters(name: str) -> list[str]:
    return list(inspect.signature(_LAWS[name]).parameters)


def _values(law: Law, forcing: Forcing) -> tuple[Any, Any]:
    """The forced values, and the chance of each."""
    where, level = forcing[:2]
    if isinstance(where, str) and not (level and law.is_rough):
        return law.tail(level or RAREST, where == "high"), level or RAREST
    if not isinstance(where, str) and not level:
        return sum(where) / 2, RAREST
    from scipy import stats

    exact = law.exact(stats)
    is_count = hasattr(exact, "pmf")
    if not isinstance(where, str):
        low, high = where
        return sum(where) / 2, exact.pmf(low) if is_count else exact.cdf(high) - exact.cdf(low)
    if where == "low":
        return (values := exact.ppf(level)), exact.cdf(values)
    values = np.fmin(exact.isf(level), law.tail(RAREST, True))
    return values, exact.sf(values - is_count)


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self._draw(name, *args, **kwargs)


for _name in (*_LAWS, "choice"):
    setattr(ForcedGenerator, _name, _method(_name))


def _noting_comparisons(kind: type) -> type:
    def noted(compare: Callable[..., Any]) -> Callable[..., Any]:
        def method(self: Any, other: Any) -> Any:
            if (
                isinstance(other, int | float | np.number)
                and len(self.thresholds) < _MOST_THRESHOLDS
            ):
                self.thresholds.add(float(other))
            return compare(self, other)

        return method

    methods = {
        f"__{x}__": noted(getattr(kind, f"__{x}__")) for x in ("lt", "le", "gt", "ge", "eq", "ne")
    }
    return type(kind.__name__, (kind,), {**methods, "__hash__": kind.__hash__})


_COMPARED = {kind: _noting_comparisons(kind) for kind in (float, int, np.int64)}
