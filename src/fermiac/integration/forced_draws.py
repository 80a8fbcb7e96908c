"""A NumPy generator that puts chosen draws far out in their tails, or in a narrow window."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

Instruction = tuple[CodeType, int]
Site = tuple[Instruction, ...]
"""The instruction of the user's code that asks for a draw, and the calls that led to it."""

RAREST = 1e-15
_LOG = -math.log(RAREST)
_NORMAL = 8.0  # the quantile of that chance
_NUMBERS_PER_CALL = 200  # of an array, that take as long to draw as a call of a single one
_CALLS_PER_LAW = 30  # that take as long as making one of SciPy's distributions
_DEPTH = 3  # of the calls that tell sites apart; a recursion would give sites without end
_MOST_THRESHOLDS = 16
_WRAPPERS = ("scipy.", "numpy.", __name__)
_erfc = np.vectorize(math.erfc, [float])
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


_normal = _symmetric("norm", lambda q: -_normal_quantile(q))

# Each takes the arguments of NumPy's method that come before `size`.
_LAWS: dict[str, Callable[..., Law]] = {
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


class Forcing(NamedTuple):
    """For the numbers `first` to `last` of all that one site draws in a trial."""

    where: str | tuple[Any, Any]
    """The "low" or "high" tail, the "middle", or a window, whose ends are equal for a count."""
    level: float | None = None
    """The chance of a tail. None is the `RAREST` or beyond, with no chance worked out."""
    first: int = 0
    last: float = math.inf
    shift: float | None = None
    """In place of a level: they are still random, with normal scores moved this far to the tail."""


class ForcedGenerator(np.random.Generator):
    """Other draws are those of the seed. A site's `Forcing` is that of None if it has no own."""

    class TooLong(BaseException):
        """It was called over `most` times. No handler of the trial's may catch that."""

    def __init__(self, seed: int, forcings: Mapping[Any, Forcing | None], most: float) -> None:
        super().__init__(bits := np.random.SFC64(seed))
        self._numpy, self._forcings, self._seed = np.random.Generator(bits), forcings, seed
        self.calls, self._most = 0, most
        self.counts: dict[Site, int] = {}
        """How many numbers each site has drawn."""
        self.tests: dict[Site, Tests] = {}
        self.rough: set[Site] = set()
        """The forced sites whose chances only SciPy knows."""
        self.log_chance = 0.0
        """That of all the forced draws being at least as far out, or in their windows.

        Shifted draws contribute their importance weight.
        """
        self._scores: dict[Site, np.random.Generator] = {}

    @property
    def chance(self) -> float:
        return math.exp(min(self.log_chance, 0))

    def choice(  # type: ignore[override]
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        **rest: Any,
    ) -> Any:
        if not replace and size is not None and np.prod(size) > 1:  # forcing would repeat one
            return self._numpy.choice(a, size, replace, p, axis, **rest)
        if not np.ndim(a):
            return self._draw("choice", a=a, size=size, p=p)
        pool = np.asarray(a)
        return pool.take(self._draw("choice", a=pool.shape[axis], size=size, p=p), axis)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        if size is not None or np.ndim(n) or np.ndim(pvals) > 1 or n > _NUMBERS_PER_CALL**2:
            return self._numpy.multinomial(n, pvals, size)
        chances = np.append(pvals[:-1], max(1 - np.sum(pvals[:-1]), 0))
        return np.bincount(self.choice(len(chances), n, p=chances), minlength=len(chances))

    def _spend(self, calls: int) -> None:
        if self.calls + calls > self._most:
            self.calls = int(self._most) + 1
            raise self.TooLong
        self.calls += calls

    def _draw(self, name: str, *args: Any, **kwargs: Any) -> Any:
        site, given = _site(), dict(zip(_parameters(name), args, strict=False)) | kwargs
        # The size may itself be a forced draw, so it is paid for first.
        size = 1 if given.get("size") is None else np.prod(given["size"], dtype=float)
        self._spend(1 + int(size // _NUMBERS_PER_CALL))
        drawn = getattr(self._numpy, name)(*args, **kwargs)
        start = self.counts.get(site, 0)
        self.counts[site] = end = start + getattr(drawn, "size", 1)
        if site not in self.tests:
            self.tests[site] = Tests(_whole_numbers(name, given, site))
        forcing = self._forcings.get(site, self._forcings.get(None))
        if forcing is not None and forcing.first < end and start < forcing.last:
            chosen = slice(max(forcing.first - start, 0), int(min(forcing.last, end)) - start)
            forced = self._forced(site, name, given, forcing, np.shape(drawn), chosen)
            if isinstance(drawn, np.ndarray):
                drawn.flat[chosen] = forced
            else:
                drawn = type(drawn)(forced)
        if name == "choice" and given["p"] is not None:
            return drawn  # its windows are of ranks, and not of values
        return _noting(drawn, self.tests[site], follows_arithmetic=not start)

    def _forced(
        self, site: Site, name: str, given: Any, forcing: Forcing, shape: Any, chosen: slice
    ) -> Any:
        if (law := _law(name, given)).is_rough:
            self.rough.add(site)
        level: Any = forcing.level
        if forcing.shift is not None:
            if site not in self._scores:  # its own, so that freeing one site changes no other
                self._scores[site] = np.random.default_rng([self._seed, *(x for _, x in site)])
            scores = self._scores[site].normal(forcing.shift, size=shape)
            self._spend(scores.size * 20 // _NUMBERS_PER_CALL)
            level = np.clip(_erfc(scores / math.sqrt(2)) / 2, RAREST, 1 - RAREST)
        if level is not None and (law.is_rough or not isinstance(forcing.where, str)):
            self._spend(_CALLS_PER_LAW)
        values, chances = _values(law, forcing.where, level)
        if forcing.shift is not None:
            chances = np.exp(forcing.shift * (forcing.shift / 2 - scores))
        if level is not None:
            self.log_chance += float(np.log(np.broadcast_to(chances, shape).flat[chosen]).sum())
        if name == "choice" and given["p"] is not None:
            values = np.argsort(given["p"])[np.asarray(values, int)]
        return np.broadcast_to(values, shape).flat[chosen] if shape and np.ndim(values) else values


def _site() -> Site:
    site: Site = ()
    frame: Any = sys._getframe(2)
    while frame and len(site) < _DEPTH:
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(_WRAPPERS):
            if site and module.startswith("fermiac."):
                break
            site += ((frame.f_code, frame.f_lasti),)
        frame = frame.f_back
    return site


def _law(name: str, given: dict[str, Any]) -> Law:
    if name == "choice":
        return _choice(given["a"], given["p"])
    given = {k: given[k] for k in _law_parameters(name) if k in given}
    return _LAWS[name](
        **{k: np.asarray(x) if isinstance(x, list | tuple) else x for k, x in given.items()}
    )


def _whole_numbers(name: str, given: dict[str, Any], site: Site) -> list[float]:
    """Those worth forcing although no test is seen, as when a draw is an index or a key.

    They are the rarest of unequal choices, or else the possible ones that the code mentions.
    """
    if name not in ("choice", "integers"):
        return []
    law = _law(name, given)
    low, high = int(np.max(law.tail(RAREST, False))), int(np.min(law.tail(RAREST, True)))
    numbers: Any = range(low, high)
    if given.get("p") is None:
        constants = (x for code, _ in site for x in code.co_consts)
        numbers = (y for x in constants for y in (x if isinstance(x, tuple | frozenset) else [x]))
    possible = sorted({x for x in numbers if type(x) is int and low < x < high})
    return [float(x) for x in possible[:_MOST_THRESHOLDS]]


@functools.cache
def _law_parameters(name: str) -> list[str]:
    return list(inspect.signature(_LAWS[name]).parameters)


@functools.cache
def _parameters(name: str) -> list[str]:
    """Of NumPy's method, in order."""
    if name == "choice":  # which is given them by name
        return []
    return ["low", "high", "size"] if name == "integers" else [*_law_parameters(name), "size"]


def _values(law: Law, where: str | tuple[Any, Any], level: Any) -> tuple[Any, Any]:
    """The forced values and, if there is a level, the chance of each."""
    if where == "middle":  # as for a test on the square of a draw, or on a distance from 0
        return law.tail(0.5 - (level or RAREST) / 2, True), 0.0 if law.is_rough else level
    if level is None:
        is_tail = isinstance(where, str)
        return law.tail(RAREST, where == "high") if is_tail else np.add(*where) / 2, None
    if isinstance(where, str) and not law.is_rough:
        return law.tail(level, where == "high"), level
    from scipy import stats

    exact = law.exact(stats)
    is_count = hasattr(exact, "pmf")
    if not isinstance(where, str):
        (low, high), middle = where, np.add(*where) / 2
        if is_count:
            return middle, exact.pmf(np.trunc(middle))
        return middle, np.maximum(exact.cdf(high) - exact.cdf(low), exact.sf(low) - exact.sf(high))
    if where == "low":
        return (values := exact.ppf(level)), exact.cdf(values)
    values = np.fmin(exact.isf(level), law.tail(RAREST, True))
    return values, exact.sf(values - is_count)


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self._draw(name, *args, **kwargs)


for _name in _LAWS:
    setattr(ForcedGenerator, _name, _method(_name))


# Draws that note what the trial compares them with.

Lines = tuple[tuple[float, float], ...]
"""A value is slope × draw + intercept, by one of these. Taking `abs` makes two of one."""

_NUMBER = (int, float, np.integer, np.floating)
_ARITHMETIC: dict[str, Callable[[float, float, float], tuple[float, float]]] = {
    "add": lambda slope, intercept, x: (slope, intercept + x),
    "radd": lambda slope, intercept, x: (slope, intercept + x),
    "sub": lambda slope, intercept, x: (slope, intercept - x),
    "rsub": lambda slope, intercept, x: (-slope, x - intercept),
    "mul": lambda slope, intercept, x: (slope * x, intercept * x),
    "rmul": lambda slope, intercept, x: (slope * x, intercept * x),
    "truediv": lambda slope, intercept, x: (slope / x, intercept / x) if x else (0, 0),
}


class Tests:
    """Those that a trial made of one site's draws."""

    def __init__(self, whole_numbers: list[float]) -> None:
        self._whole_numbers = whole_numbers
        self.thresholds: set[float] = set()
        """The draws at which a test changes its outcome."""
        self.ticket: tuple[int, ...] = ()
        """The whole numbers that an array of draws was matched against."""
        self.outcomes: set[tuple[Instruction, bool]] = set()

    def windows(self) -> Iterator[tuple[Any, Any]]:
        """Each whole number, every stretch between thresholds, and one beyond each end."""
        cuts = sorted(self.thresholds)
        yield from ((x, x) for x in cuts or self._whole_numbers if x.is_integer())
        if self.ticket:
            yield self.ticket, self.ticket
        if cuts:
            ends = [cuts[0] - abs(cuts[0]) / 2, *cuts, cuts[-1] + abs(cuts[-1]) / 2]
            yield from ((low, high) for low, high in itertools.pairwise(ends) if low < high)


def _noting(value: Any, tests: Tests, follows_arithmetic: bool, lines: Lines = ((1, 0),)) -> Any:
    """The same value, whose comparisons are added to `tests` if it is a number or an array.

    Only a site's first draw need follow arithmetic: a running total has a new threshold each step.
    """
    if (kind := _NOTING.get(type(value))) is None:
        return value
    value = value.view(kind) if kind is _Array else kind(value)
    value.origin = tests, follows_arithmetic, lines
    return value


def _comparison(compare: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, other: Any) -> Any:
        result = compare(self, other)
        if self.origin is None:
            return result
        (tests, _, lines), caller = self.origin, sys._getframe(1)
        if not isinstance(other, _NUMBER):
            is_row = np.ndim(self) == 1 and self.dtype.kind == "i" and np.shape(other) == self.shape
            if is_row and np.asarray(other).dtype.kind == "i":
                tests.ticket = tuple(map(int, np.asarray(other)))
            return result
        if len(tests.thresholds) < _MOST_THRESHOLDS and -1e300 < float(other) < 1e300:
            draws = ((float(other) - intercept) / slope for slope, intercept in lines if slope)
            tests.thresholds.update(filter(math.isfinite, draws))
        if isinstance(result, np.ndarray):
            outcomes = {bool(result.any()), bool(result.all())}
        else:  # an int leaves a float to do the comparing
            outcomes = set() if result is NotImplemented else {bool(result)}
        tests.outcomes.update(((caller.f_code, caller.f_lasti), x) for x in outcomes)
        return result

    return method


def _arithmetic(operate: Callable[..., Any], line: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, other: Any) -> Any:
        result = operate(self, other)
        if not (self.origin and self.origin[1] and isinstance(other, _NUMBER)):
            return result
        if hasattr(other, "origin") or (isinstance(other, int) and other.bit_length() > 1000):
            return result
        tests, _, lines = self.origin
        return _noting(result, tests, True, tuple(line(*x, float(other)) for x in lines))

    return method


def _noting_kind(kind: Any) -> Any:
    def absolute(self: Any) -> Any:
        result = kind.__abs__(self)
        if self.origin is None or len(self.origin[2]) > 1:
            return result
        tests, follows, [(slope, intercept)] = self.origin
        return _noting(result, tests, follows, ((slope, intercept), (-slope, -intercept)))

    members = {"origin": None, "__hash__": kind.__hash__, "__abs__": absolute}
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        members[f"__{name}__"] = _comparison(getattr(kind, f"__{name}__"))
    for name, line in _ARITHMETIC.items():
        members[f"__{name}__"] = _arithmetic(getattr(kind, f"__{name}__"), line)
    return type(kind.__name__, (kind,), members)


class _Array(_noting_kind(np.ndarray)):  # type: ignore[misc]
    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What NumPy makes of it is plain."""
        return np.asarray(array) if array.ndim else array[()]

    def __getitem__(self, index: Any) -> Any:
        part = self.view(np.ndarray)[index]
        return part if self.origin is None else _noting(part, *self.origin)


_NOTING: dict[type, Any] = {kind: _noting_kind(kind) for kind in (float, int, np.float64, np.int64)}
_NOTING[np.ndarray] = _Array
