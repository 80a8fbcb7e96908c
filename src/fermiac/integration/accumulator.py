"""Sums that are kept inside the compiled loop, and the mean and error that follow from them.

Every rule's error comes from the scatter of independent replicates, each one lane or a few. So no
value is ever squared, and sums stay short: an inner loop's total is added to an outer loop's.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import Kernel
from fermiac.model.parameters import Floats
from fermiac.results.tails import FEWEST_HITS, UNSEEN, tail_weight
from fermiac.tracing.control import rehearse, repeat, when
from fermiac.tracing.tracer import Array

Trial = Callable[[Any, Any, Any, tuple[Array, Array]], tuple[Array, Array]]
"""(rng, own, tables, the outer and inner loop counters) to a point and a vector of values."""

MOST_NUMBERS = 2**19  # in the points or the values of one batch
_ROUNDING = 2e-15  # of a mean, as a share of the mean absolute value


class Sums(NamedTuple):
    total: Any
    magnitude: Any
    """The sum of absolute values."""
    largest: Any
    """The greatest distance of a value from a given centre; inf if any was not finite."""
    where: Any
    """The point that last raised `largest`."""


def summing_kernel(trial: Trial) -> Kernel:
    """Its shared values are (outer passes, inner passes, centre, tables)."""

    def lane(rng: Any, own: Any, shared: Any, piece: tuple[Array, Array] | None) -> Sums:
        outer, inner, centre, tables = shared
        first: tuple[Array, Array] = (0, 0)
        if piece is not None:
            outer, inner, first = _share(outer, inner, *piece)

        def block(j: Array, sums: Sums) -> Sums:
            def step(i: Array, sums: Sums) -> Sums:
                x, values = trial(
                    rng, own, tables, (j + first[0], i + first[1]) if piece else (j, i)
                )
                distance = abs(values - centre)

                def record(old: tuple[Array, Array]) -> tuple[Array, Array]:
                    largest = np.where(distance < np.inf, np.maximum(distance, old[0]), np.inf)
                    return largest, np.where(np.max(old[0]) < np.inf, x, old[1])

                is_record = ~np.all(distance <= sums.largest)
                extreme = when(is_record, record, (sums.largest, sums.where))
                return Sums(sums.total + values, sums.magnitude + abs(values), *extreme)

            part = repeat(inner, step, Sums(zeros, zeros, sums.largest, sums.where))
            return Sums(sums.total + part.total, sums.magnitude + part.magnitude, *part[2:])

        zeros = np.zeros(len(centre))
        x = rehearse(lambda: trial(rng, own, tables, (0, 0)))[0]
        return repeat(outer, block, Sums(zeros, zeros, zeros - 1, np.zeros(x.shape, x.dtype)))

    return Kernel(lane, merge=_merged)


def _share(outer: Array, inner: Array, index: Array, parts: Array) -> tuple[Array, Array, Any]:
    """One part's outer and inner passes, and the counters at which they begin."""
    each = np.maximum(outer * inner // parts, 1)
    start, own = index * each, np.minimum(each, inner)
    return np.where(start < outer * inner, each // own, 0), own, (start // inner, start % inner)


def _merged(a: Sums, b: Sums) -> Sums:
    where = np.where(np.max(b.largest) > np.max(a.largest), b.where, a.where)
    largest = np.maximum(a.largest, b.largest)
    return Sums(a.total + b.total, a.magnitude + b.magnitude, largest, where)


@dataclass(frozen=True)
class Accumulator:
    """A run so far. Every `chunks` lanes make a replicate; a stratum begins at each of `strata`."""

    sums: Sums
    counts: NDArray[np.int64]
    chunks: int = 1
    strata: tuple[int, ...] = (0,)
    spare: int = 0
    """Points that were only looked at for NaN, as they would have unbalanced a net."""

    def plus(self, sums: Sums, count: int) -> Accumulator:
        """With `count` more points in each of the first lanes."""
        merged, counts = Sums(*(x.copy() for x in self.sums)), self.counts.copy()
        part = Sums(*(x[: len(sums.total)] for x in merged))
        higher = (sums.largest > part.largest).any(axis=1)
        part.where[higher] = sums.where[higher]
        np.maximum(part.largest, sums.largest, out=part.largest)
        np.add(part.total, sums.total, out=part.total)
        np.add(part.magnitude, sums.magnitude, out=part.magnitude)
        counts[: len(higher)] += count
        return replace(self, sums=merged, counts=counts)

    @functools.cached_property
    def points(self) -> int:
        return int(self.counts.sum())

    @functools.cached_property
    def value(self) -> Floats:
        return self._mean(self.sums.total)

    @functools.cached_property
    def magnitude(self) -> Floats:
        return self._mean(self.sums.magnitude)

    @functools.cached_property
    def _spread(self) -> tuple[Floats, Floats]:
        """Each stratum's variance of the mean, in units of the magnitude, and its replicates."""
        counts = self.counts.reshape(-1, self.chunks).sum(axis=1)[:, None]
        totals = self.sums.total.reshape(len(counts), self.chunks, -1).sum(axis=1)
        totals = totals / np.where(self.magnitude > 0, self.magnitude, 1)
        sizes = np.diff([*self.strata, len(counts)])
        means = np.add.reduceat(totals, self.strata) / np.add.reduceat(counts, self.strata)
        squares = ((totals - counts * np.repeat(means, sizes, axis=0)) / self.points) ** 2
        unbiased = (sizes / np.maximum(sizes - 1, 1))[:, None]
        return np.add.reduceat(squares, self.strata) * unbiased, sizes[:, None]

    @functools.cached_property
    def error(self) -> Floats:
        scatter = np.sqrt(self._spread[0].sum(axis=0))
        # Replicates that agree exactly on a step function could each have had a hit more or less.
        largest = self.sums.largest
        is_stepped = ((largest == largest.max(axis=0)) | (largest == 0)).mean(axis=0) > 0.01
        step = np.maximum(largest.max(axis=0), self.magnitude) * is_stepped
        counted = np.where(scatter < _ROUNDING / 100, UNSEEN * step / self.points, 0)
        return np.asarray(np.maximum(np.hypot(scatter, _ROUNDING) * self.magnitude, counted))

    @property
    def degrees_of_freedom(self) -> float:
        """Of the error, by Satterthwaite's formula."""
        variances, sizes = self._spread
        if len(sizes) == 1:
            return float(sizes[0, 0] - 1)
        shares = variances / np.maximum(variances.sum(axis=0), 1e-300)
        return float(1 / max((shares**2 / (sizes - 1)).sum(axis=0).max(), 1 / sizes.sum()))

    @functools.cached_property
    def tails(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Each value's Pareto k, and whether that is too heavy for its error to be trusted."""
        largest = self.sums.largest
        largest = np.where(largest > 1e-9 * self.magnitude, largest, 0)
        shapes, is_heavy = tail_weight(largest / self.points, self.points, self.error)
        if is_heavy.any():  # but a rare event of one size, such as a fixed loss, is no tail
            top = np.sort(largest, axis=0)[-FEWEST_HITS:]
            is_heavy &= top[0] < 0.9 * top[-1]
        return shapes, is_heavy

    @property
    def hits(self) -> NDArray[np.int64]:
        """How many lanes have met a value other than 0."""
        return np.asarray(np.count_nonzero(self.sums.magnitude, axis=0))

    @property
    def has_few_hits(self) -> NDArray[np.bool_]:
        """Which values were other than 0 at some points, but at too few to give an error."""
        return np.asarray((self.hits > 0) & (self.hits < min(FEWEST_HITS, len(self.counts) / 2)))

    @property
    def is_reliable(self) -> bool:
        """Whether nothing in the run itself shows its error to be wrong."""
        return not (self.tails[1].any() or self.has_few_hits.any())

    @property
    def unseen_step(self) -> float:
        """The error from an event that never happened, of the size of the values that did."""
        return float(UNSEEN * ((self.sums.largest + self.magnitude).max() or 1) / self.points)

    def extremes(self, count: int) -> NDArray[Any]:
        order = np.argsort(-self.sums.largest.max(axis=1), kind="stable")
        return np.asarray(self.sums.where[order[:count]])

    def _mean(self, sums: Floats) -> Floats:
        return np.asarray(np.ascontiguousarray(sums.T / self.points).sum(axis=1))


def power_of_two(most: float) -> int:
    """The greatest that is at most this, and 1 at least."""
    return 1 << (max(math.floor(most), 1).bit_length() - 1)
