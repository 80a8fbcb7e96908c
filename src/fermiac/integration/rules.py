"""What every way of placing points shares, and the plainest way: independent random trials."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from fermiac.backends.kernel import Streams
from fermiac.integration.accumulator import Accumulator, Sums, Trial, power_of_two, summing_kernel
from fermiac.integration.settings import SETTINGS
from fermiac.model.budget import Budget
from fermiac.model.parameters import Floats
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

PASSES = 256  # the most, of the inner loop and of the outer


class NotFiniteError(Exception):
    def __init__(self, point: Any, value: Floats) -> None:
        self.point, self.value = point, value


class Rule(ABC):
    """`budget` has the price of a point, and `size` the number of values at it."""

    is_balanced = False
    """Whether its error may fall faster than 1 / sqrt(n)."""

    def __init__(self, name: str, trial: Trial, tables: Any, budget: Budget, size: int) -> None:
        self.name, self.tables, self.budget = name, tables, budget
        self.lanes = 1024 if size <= 256 else 256
        self.centre = np.zeros(size)
        """A typical value, from which the size of the extreme ones is measured."""
        self._centred = False
        self._kernel = summing_kernel(trial)

    def fresh(self, name: str, tables: Any) -> Self:
        """The same kernel with other tables."""
        other = copy.copy(self)
        other.name, other.tables, other._centred = name, tables, False
        return other

    @abstractmethod
    def run(self, n: int, seed: np.random.SeedSequence, stepwise: bool) -> Iterator[Accumulator]:
        """The sums of n fresh points after each launch; if `stepwise`, after each doubling."""

    def _counts(self, total: int, stepwise: bool) -> Iterator[tuple[int, int]]:
        """A lane's points so far, and the next launch's: a power of two that divides them."""
        usual = self.budget.on_the_device().evaluations(SETTINGS.launch) / self.lanes
        done, stepwise = 0, stepwise or not self._centred
        while done < total:
            # Longer launches lose less to a cluster's round trips. They grow with or without one,
            # so that the sums are the same.
            most = power_of_two(min(np.clip(done / 16, usual, 16 * usual), PASSES**2))
            count = power_of_two(min(total - done, most, done if stepwise else most))
            yield done, count
            done += count

    def _launch(self, streams: Streams | None, own: Any, count: int, tables: Any) -> Sums:
        inner = min(count, PASSES)
        sums: Sums = self._kernel(streams, own, (count // inner, inner, self.centre, tables))
        if not np.isfinite(sums.largest + sums.magnitude).all():
            lane = np.argmin(np.isfinite(sums.largest + sums.magnitude).all(axis=1))
            raise NotFiniteError(sums.where[lane], sums.total[lane])
        if not self._centred:
            self.centre, self._centred = np.sort(sums.total, axis=0)[len(sums.total) // 2], True
            sums = sums._replace(largest=abs(sums.total - self.centre))
        return sums


class Independent(Rule):
    """`draw(rng, tables)` gives a point and its values."""

    def __init__(
        self,
        name: str,
        draw: Callable[[Generator, Any], tuple[Array, Array]],
        tables: Any,
        budget: Budget,
        size: int,
    ) -> None:
        super().__init__(name, lambda rng, _, tables, __: draw(rng, tables), tables, budget, size)

    def run(self, n: int, seed: np.random.SeedSequence, stepwise: bool) -> Iterator[Accumulator]:
        lanes = min(n, self.lanes)
        streams, accumulator = Streams.new(seed, lanes), None
        for _, count in self._counts(n // lanes, stepwise):
            sums = self._launch(streams, None, count, self.tables)
            accumulator = (
                accumulator.plus(sums, count)
                if accumulator
                else Accumulator(sums, np.full(lanes, count))
            )
            yield accumulator
        if accumulator and (rest := n % lanes):
            streams = Streams(streams.counter[:rest], streams.increment[:rest])
            yield accumulator.plus(self._launch(streams, None, 1, self.tables), 1)
