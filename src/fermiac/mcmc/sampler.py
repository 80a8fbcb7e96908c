"""A set of running chains, as the loop that decides when to stop sees them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.move import Chunk
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.results.estimate import Estimate
from fermiac.storage.state import Stateful
from fermiac.tracing.control import Cell, when
from fermiac.tracing.tracer import Array


class Sampler(Stateful, ABC):
    def __init__(self, name: str, target: Target, chains: int) -> None:
        self.name, self.target, self.chains = name, target, chains
        self.notes: list[str] = []
        """What was done, for the summary."""
        self.evaluations = 0
        self.work_per_evaluation = target.cost
        """Rough arithmetic. Limits are set in these terms, so that no result depends on a clock."""
        self.counts_calls = not target.compiled
        """Whether each evaluation takes Python's time, so that limits are set in calls instead."""
        self.steps_per_draw = 1
        self.walls = 0
        """How many evaluations found no density, in the last stretch."""
        self.nan_at: Floats | None = None

    @abstractmethod
    def warm_up(self, length: int | None, progress: Callable[[int], None]) -> None:
        """Tune for that many steps, or for as long as it takes, and then freeze all tuning."""

    @abstractmethod
    def advance(self, count: int, thin: int) -> Chunk:
        """At least one draw for each chain and at most `count`, each the last of `thin` steps.

        It returns within a fraction of a second where it can, and how it divides a run between
        calls doesn't change the draws.
        """

    def prepare_retry(self, diverged: bool) -> str:
        """After a failed run: get ready for a surer one, and say how; or return "" if it can't."""
        return ""

    def log_evidence(self) -> Estimate | None:
        return None

    def shortfall(self, draws: Chunk, goal: float) -> list[tuple[float, str]]:
        """Faults that a longer run may mend, each after the factor by which it must grow."""
        return []

    def path(self) -> Floats | None:
        """The positions after each single update, by chain and step, if they were recorded."""
        return None

    def may_miss_a_neck(self) -> bool:
        """Whether the chains could all stay out of a funnel's neck and show no sign of it."""
        return False

    def problems(self) -> list[str]:
        """Faults that only the method can see, in plain sentences."""
        return []

    def new_log(self, lanes: int) -> Log:
        counts = np.zeros(lanes, dtype=int)
        return Log(counts, counts, np.zeros(lanes), np.zeros((lanes, self.target.space.dimension)))

    def read_log(self, log: Log) -> None:
        self.evaluations += int(log.evaluations.sum())
        self.walls = int(log.walls.sum())
        self.target.refuse_infinity(log.odd_position, log.odd_value)
        nans = log.odd_position[np.isnan(log.odd_value)]
        if len(nans):
            self.nan_at = nans[abs(nans).max(axis=1).argmin()]


class Log(NamedTuple):
    evaluations: Any
    walls: Any
    odd_value: Any
    """The last NaN or +inf that the density gave, if any."""
    odd_position: Any


class Logged(Cell):
    """The target as moves see it: NaN and +inf count as -inf. Keep it `ambient` while in use."""

    def __init__(self, target: Target, log: Log) -> None:
        super().__init__(log)
        self._target = target

    def log_density(self, position: Array) -> Array:
        return self._noted(position, self._target.log_density(position))

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        value, gradient = self._target.with_gradient(position)
        return self._noted(position, value), gradient

    def _noted(self, position: Array, value: Array) -> Array:
        log, finite = self.value, np.isfinite(value)
        odd = when(~(value < np.inf), lambda _: (value, position), log[2:])
        self.value = Log(log.evaluations + 1, log.walls + ~finite, *odd)
        return np.where(finite, value, -np.inf)
