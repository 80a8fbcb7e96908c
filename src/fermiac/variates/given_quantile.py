"""A distribution given by its quantile function, which is inverted for the cdf and the density."""

import functools
from typing import Any

import numpy as np

from fermiac.errors import InputError
from fermiac.graph.nodes import elementwise
from fermiac.model.pointwise import Pointwise
from fermiac.tracing.control import loop, repeat
from fermiac.tracing.tracer import Array, Tracer
from fermiac.variates.formula import Formula
from fermiac.variates.sampler import Law, entrywise, interval_text, without_caches

_TINY = 2.0**-53
_ONE = int(np.float64(1).view(np.int64))
_TAIL = 2.0 ** -np.arange(53, 11, -1)
_LEVELS = np.concatenate([_TAIL, (np.arange(1024) + 0.5) / 1024, 1 - _TAIL[::-1]])


class GivenQuantile:
    """A support that leaves out some of the values truncates the distribution."""

    def __init__(self, formula: Formula, support: tuple[float, float]) -> None:
        self._formula, self._support = formula, support
        x = formula(_LEVELS)
        formula.check(_LEVELS[len(_TAIL) : -len(_TAIL)])
        _refuse_faults(formula, x)
        self._start, self._span = 0.0, 1.0
        if x[0] < support[0] or x[-1] > support[1]:
            ends = np.array([np.nextafter(support[0], -np.inf), support[1]])
            start, stop = Pointwise(self._level)(ends).tolist()
            self._start, self._span = start, stop - start
            if not self._span > 1e-6 * stop:
                raise InputError(
                    f"ppf puts a probability of only {self._span:.3g} in {interval_text(support)}, "
                    "which rounding would swamp: give pdf= or logpdf= instead"
                )
        low, high = formula(np.array([0.0, 1.0]))
        self._ends = (
            max(float(low) + 0.0, support[0]) if low <= x[0] else support[0],
            min(float(high), support[1]) if high >= x[-1] else support[1],
        )

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    @functools.cached_property
    def ppf(self) -> Pointwise:
        return Pointwise(self.quantile)

    @functools.cached_property
    def cdf(self) -> Pointwise:
        return Pointwise(lambda x: np.clip((self._level(x) - self._start) / self._span, 0.0, 1.0))

    @functools.cached_property
    def logpdf(self) -> Pointwise:
        return Pointwise(self._log_density)

    def within(self, _: tuple[float, float]) -> tuple[float, float]:
        return self._ends

    def law(self, support: tuple[float, float]) -> Law:
        return Law(
            support,
            lambda rng: self.quantile(rng.random()),
            entrywise(self.logpdf.routine),
            entrywise(self.quantile),
            compiled=self._formula.compiled,
        )

    def quantile(self, u: Array) -> Array:
        if self._span == 1:
            return self._formula.traced(u)
        level = np.minimum(self._start + self._span * u, 1 - _TINY)
        return np.clip(self._formula.traced(level), *self._support)

    def _level(self, x: Array) -> Array:
        """The greatest u whose quantile is at most x, by bisection on the bits of u."""

        def as_float(bits: Array) -> Array:
            return Tracer(elementwise("from_bits", bits.node))

        def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) >> 1
            above = self._formula.traced(as_float(middle)) > x
            return np.where(above, ends[0], middle), np.where(above, middle, ends[1])

        u = as_float(repeat(62, halve, (0, _ONE))[0])
        return np.where(u >= 1 - _TINY, 1.0, u)

    def _log_density(self, x: Array) -> Array:
        """From a central difference, widened until rounding no longer matters."""
        u = self._level(x)

        def widen(_: Array, state: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
            step = state[0]
            low, high = np.maximum(u - step, u / 2), np.minimum(u + step, 1 - _TINY)
            below, above = self._formula.traced(low), self._formula.traced(high)
            rough = ~(above - below > 1e-8 * abs(x)) & (step < 1e-4)
            return rough, (8 * step, (high - low) / (above - below), below, above)

        first = np.maximum(1e-5 * np.minimum(u, 1 - u), 4 * _TINY * u + 1e-300)
        _, density, below, above = loop(widen, (first, 0.0, 0.0, 0.0))
        near = above - below
        inside = (
            (x >= self._ends[0]) & (x <= self._ends[1]) & (x >= below - near) & (x <= above + near)
        )
        return np.where(inside, np.log(density / self._span), -np.inf)


def _refuse_faults(formula: Formula, x: Any) -> None:
    # At the outermost levels, an infinity is only rounding.
    wrong = np.flatnonzero(np.isnan(x) | np.isinf(x) & (abs(_LEVELS - 0.5) < 0.5 - 1e-14))
    if len(wrong):
        i = wrong[len(wrong) // 2]
        formula.call_once(_LEVELS[i])
        raise InputError(
            f"ppf must be finite between 0 and 1, but ppf({_LEVELS[i]:.16g}) is {x[i]}"
        )
    spread = x[-len(_TAIL) - 1] - x[len(_TAIL)]
    with np.errstate(invalid="ignore"):
        falls = np.flatnonzero(np.diff(x) < -1e-9 * (abs(x[1:]) + abs(spread)))
    if len(falls):
        i = falls[len(falls) // 2]
        raise InputError(
            f"ppf must never fall, but ppf({_LEVELS[i]:.16g}) = {x[i]:.10g} and "
            f"ppf({_LEVELS[i + 1]:.16g}) = {x[i + 1]:.10g}. If it falls throughout, put 1 - u for u"
        )
