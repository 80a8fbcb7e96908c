"""A NumPy generator that puts chosen draws far out in their tails, or in a narrow window."""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fermiac.integration.noting_draws import MOST_THRESHOLDS, Instruction, Tests, noting
from fermiac.integration.tails import LAWS, RAREST, Law, choice_law

Site = tuple[Instruction, ...]
"""The instruction of the user's code that asks for a draw, and the calls that led to it."""

_NUMBERS_PER_CALL = 200  # of an array, that take as long to draw as a call of a single one
_CALLS_PER_LAW = 30  # that take as long as making one of SciPy's distributions
_DEPTH = 3  # of the calls that tell sites apart; a recursion would give sites without end
_WRAPPERS = ("scipy.", "numpy.", __name__)
_erfc = np.vectorize(math.erfc, [float])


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
        return noting(drawn, self.tests[site], follows_arithmetic=not start)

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
        return choice_law(given["a"], given["p"])
    given = {k: given[k] for k in _law_parameters(name) if k in given}
    return LAWS[name](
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
    return [float(x) for x in possible[:MOST_THRESHOLDS]]


@functools.cache
def _law_parameters(name: str) -> list[str]:
    return list(inspect.signature(LAWS[name]).parameters)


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


for _name in LAWS:
    setattr(ForcedGenerator, _name, _method(_name))
